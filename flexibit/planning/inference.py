"""The one entry point, and the two simplest methods: try everything, and try at random."""

from __future__ import annotations

import math
import random
import warnings
from numbers import Integral
from typing import Any

from .choices import Program, Run, Stop, Weighted, chance, running
from .mcmc import mcmc
from .posterior import NotFound, Posterior, tally
from .smc import smc

MAX_CHOICES = 3_000_000
MAX_TRIES = 1_000_000
SAMPLES = {"enumerate": 1, "rejection": 30, "mcmc": 50_000, "smc": 1000}


def infer(
    model: Program,
    method: str = "enumerate",
    *,
    samples: int | None = None,
    burn: int = 0,
    max_tries: int = MAX_TRIES,
    seed: int = 0,
) -> Posterior:
    """The distribution of what ``model()`` returns, given its conditions and factors.

    Args:
        method: ``"enumerate"``, ``"rejection"``, ``"mcmc"`` or ``"smc"``.
        samples: the runs that rejection accepts (30 by default), the steps that MCMC keeps
            (50,000), or SMC's particles (1,000).
        burn: the steps that MCMC takes first, and throws away.
        max_tries: the most runs for rejection, and for finding MCMC's first trace.
    """
    if method not in SAMPLES:
        raise ValueError(f"Unknown method {method!r}; choose from {', '.join(SAMPLES)}")
    samples = SAMPLES[method] if samples is None else samples
    check_counts(samples, burn, max_tries)
    rng = random.Random(int(seed))
    if method == "enumerate":
        return enumerate_runs(model)
    if method == "rejection":
        return rejection(model, samples, max_tries, rng)
    if method == "mcmc":
        return mcmc(model, samples, burn, max_tries, rng)
    return smc(model, samples, rng)


def check_counts(samples: int, burn: int, max_tries: int) -> None:
    for name, value, least in (
        ("samples", samples, 1),
        ("burn", burn, 0),
        ("max_tries", max_tries, 1),
    ):
        if not isinstance(value, Integral) or value < least:
            raise ValueError(f"{name} must be a whole number, {least} or more, not {value!r}")


def rejection(model: Program, samples: int, max_tries: int, rng: random.Random) -> Posterior:
    """Run the model forwards, and keep each run with probability exp(score)."""
    run, kept, tries = Run(rng.random), [], 0
    with running(run):
        for tries in range(1, max_tries + 1):  # noqa: B007
            run.score = 0.0
            try:
                value = model()
            except Stop:
                continue
            if run.score > 0:
                raise ValueError(
                    f"A run scored {run.score:g}, and rejection needs scores of 0 or less: "
                    "subtract the largest possible score, or use another method"
                )
            if rng.random() < math.exp(run.score):
                kept.append(value)
                if len(kept) == samples:
                    break
    advice = "Raise max_tries, or use method='smc'."
    if not kept:
        raise NotFound(
            f"None of {tries:,} tries met the conditions; they may be impossible. {advice}"
        )
    if len(kept) < samples:
        message = f"{tries:,} tries gave only {len(kept):,} of {samples:,} samples. {advice}"
        warnings.warn(message, stacklevel=3)
    rate = len(kept) / tries
    diagnostics = {"tries": tries, "acceptance rate": rate, "effective sample size": len(kept)}
    return Posterior("rejection", tally(kept, [0] * len(kept))[0], math.log(rate), diagnostics)


class _Branch(Run):
    """Follows ``path``. Past its end it takes first options, and notes the others for later."""

    def __init__(self) -> None:
        self.path: list[int] = []
        self.untried: list[list[int]] = []  # for each choice on the path
        self.at = self.made = 0

    def choose(self, n: int, weighted: Weighted[Any] | None) -> int:
        self.made += n if self.at == len(self.path) else 1
        if self.made > MAX_CHOICES:
            raise ValueError(
                f"This model is too large to enumerate: the limit is {MAX_CHOICES:,} choices "
                "over all its runs. Use a sampling method, such as method='smc'."
            )
        if self.at == len(self.path):
            self.untried.append([i for i in reversed(range(int(n))) if chance(i, n, weighted)])
            self.path.append(self.untried[-1].pop())
        index = self.path[self.at]
        self.at += 1
        self.score += math.log(chance(index, n, weighted))
        return index

    def turn(self) -> bool:
        """Move to the next path, as an odometer does. False when there is none."""
        while self.path and not self.untried[-1]:
            del self.path[-1], self.untried[-1]
        if self.path:
            self.path[-1] = self.untried[-1].pop()
        return bool(self.path)


def enumerate_runs(model: Program) -> Posterior:
    """Run the model once for every combination of its choices."""
    run, values, scores, runs = _Branch(), [], [], 0
    with running(run):
        while runs == 0 or run.turn():
            run.at, run.score, runs = 0, 0.0, runs + 1
            try:
                values.append(model())
            except Stop:
                continue
            scores.append(run.score)
    if not values:
        raise NotFound(f"The conditions are impossible: none of the {runs:,} runs meets them")
    return Posterior("enumerate", *tally(values, scores), {"runs": runs})
