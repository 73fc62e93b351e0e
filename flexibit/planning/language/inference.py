"""The one entry point to the four methods."""

import math
import random

from .choices import Program
from .enumeration import enumerate_runs
from .mcmc import mcmc
from .posterior import REPLICATES, Posterior, borrowed, whole
from .progress import counted
from .rejection import rejection
from .replay import check_repeatable
from .smc import replicated, smc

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

    A call that takes more than a few seconds shows its progress.

    Args:
        model: a function of no arguments, whose only randomness is the choices that it asks for.
            It is refused if the same choices give two different runs.
        method: ``"enumerate"``, ``"rejection"``, ``"mcmc"`` or ``"smc"``. SMC replays a run from
            its start at each factor, so ten times the factors can cost a hundred times as much.
        samples: the runs that rejection accepts (30 by default), the steps that each MCMC chain
            keeps (50,000), or the particles in each of SMC's sweeps (1,000).
        burn: the steps that MCMC takes first, and throws away.
        max_tries: the most runs for rejection, and for finding MCMC's first trace.
        check: run MCMC and SMC at least eight times over, and refuse numbers that have not
            converged. SMC stops sooner if it is plain that they will not. Without the check there
            is one run, whose numbers may be wrong.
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
    rng, token = random.Random(int(seed)), borrowed.set(read := {math.inf})
    try:
        check_repeatable(model)
        if method == "enumerate":
            found = [enumerate_runs(model)]
        elif method == "rejection":
            found = [rejection(model, samples, max_tries, rng)]
        elif method == "mcmc":
            chains = counted(REPLICATES if check else 1, "chains")
            found = [mcmc(model, samples, burn, max_tries, rng) for _ in chains]
        else:
            found = replicated(lambda: smc(model, samples, rng), 3 * REPLICATES if check else 1)
    finally:
        borrowed.reset(token)
    if (worth := min(read)) < math.inf:  # no answer is better than the estimates that it rests on
        method += ", from an estimate"
        found = [each._replace(size=min(each.size, worth / len(found))) for each in found]
    return Posterior(method, found, check)
