"""The one entry point to the four methods."""

from __future__ import annotations

import random
from collections.abc import Sequence
from typing import Any

import numpy as np

from ...data.schema import whole
from .choices import Handler, Program, Stop, Weighted, running
from .enumeration import enumerate_runs
from .mcmc import mcmc
from .posterior import REPLICATES, NotFound, Posterior, frozen
from .rejection import rejection
from .smc import smc

MAX_TRIES = 1_000_000
SAMPLES = {"enumerate": 1, "rejection": 30, "mcmc": 50_000, "smc": 1000}


def infer(
    model: Program,
    method: str = "enumerate",
    *,
    samples: int | None = None,
    burn: int = 0,
    max_tries: int = MAX_TRIES,
    check: bool = True,
    seed: int = 0,
) -> Posterior:
    """The distribution of what a model returns, given its conditions and factors.

    Args:
        model: a function of no arguments, whose only randomness is the choices that it asks for.
        method: ``"enumerate"``, ``"rejection"``, ``"mcmc"`` or ``"smc"``.
        samples: the runs that rejection accepts (30 by default), the steps that each MCMC chain
            keeps (50,000), or the particles in each of SMC's sweeps (1,000).
        burn: the steps that MCMC takes first, and throws away.
        max_tries: the most runs for rejection, and for finding MCMC's first trace.
        check: run MCMC and SMC at least eight times over, and refuse numbers that have not
            converged. Without it there is one run, whose numbers may be wrong.
        seed: of the sampler.

    Returns:
        The posterior.

    Example:
        >>> from flexibit.planning import condition, flip, infer
        >>> def two_coins():
        ...     first, second = flip(), flip()
        ...     condition(first or second)
        ...     return first
        >>> round(infer(two_coins).probability(True), 3)
        0.667
    """
    if method not in SAMPLES:
        raise ValueError(f"Unknown method {method!r}; choose from {', '.join(SAMPLES)}")
    samples = whole("samples", SAMPLES[method] if samples is None else samples)
    burn, max_tries = whole("burn", burn, 0), whole("max_tries", max_tries)
    _check_repeatable(model)
    rng, replicates = random.Random(int(seed)), REPLICATES if check else 1
    if method == "enumerate":
        found = enumerate_runs(model)
    elif method == "rejection":
        found = rejection(model, samples, max_tries, rng)
    elif method == "mcmc":
        found = mcmc(model, samples, burn, max_tries, replicates, rng)
    else:
        estimates = [smc(model, samples, rng) for _ in range(replicates)]
        if not any(estimate.shares for estimate in estimates):
            raise NotFound(
                f"All {samples:,} particles died. The conditions may be impossible; "
                "if not, raise samples, or call partial_credit() along the way."
            )
        found = Posterior("smc", estimates, {"particles": samples})
        while check and found.doubt and len(estimates) < 3 * REPLICATES:
            estimates += [smc(model, samples, rng) for _ in range(REPLICATES)]
            found = Posterior("smc", estimates, {"particles": samples})
    found.check = check
    return found


class _Witness(Handler):
    """Notes all that a run asks for and gives."""

    def __init__(self, model: Program, seed: int) -> None:
        super().__init__(random.Random(seed).random)
        self.seen: list[Any] = []
        with running(self):
            try:
                value = frozen(model())
                self.seen.append(repr(value) if _is_plain(value) else None)
            except Stop:
                self.seen.append("stopped")
        self.seen.append(self.score)

    def choose(self, items: Sequence[Any], weighted: Weighted[Any] | None) -> int:
        self.seen.append((len(items), weighted and weighted.edges))
        if len(self.seen) > 10_000:
            raise Stop
        return super().choose(items, weighted)


def _is_plain(value: Any) -> bool:
    if isinstance(value, tuple):
        return all(map(_is_plain, value))
    return isinstance(value, str | int | float | np.generic | None)


def _check_repeatable(model: Program) -> None:
    """Every method assumes that the same choices give the same run."""

    def global_generators() -> Any:
        return random.getstate(), np.random.get_state(legacy=False)["state"]["pos"]  # noqa: NPY002

    work, _ = 0, _Witness(model, 0)
    before = global_generators()
    for seed in range(64):
        seen = _Witness(model, seed).seen
        if seen != _Witness(model, seed).seen or (seed % 8 == 7 and global_generators() != before):
            raise ValueError(
                "The model has randomness of its own, or remembers earlier runs: the same choices "
                "gave two different runs. Make every random choice with flip, uniform_draw, "
                "random_integer, categorical or draw."
            )
        if (work := work + len(seen)) > 2000:
            break
