"""Inference by trying at random."""

import math
import random
import warnings

from .choices import STOPPED, Handler, Program, running, tally
from .posterior import Estimate
from .progress import counted


def rejection(model: Program, samples: int, max_tries: int, rng: random.Random) -> Estimate:
    """Run the model forwards, and keep each run with probability exp(score).

    Its samples are independent, so each is a replicate of its own.
    """
    handler, kept = Handler(rng.random), []
    with running(handler):
        for tries in counted(max_tries, "tries"):  # noqa: B007
            if (value := handler.run(model)) is STOPPED:
                continue
            if handler.score > 0:
                raise ValueError(
                    f"A run scored {handler.score:g}, and rejection needs scores of 0 or less: "
                    "subtract the largest possible score, or use another method"
                )
            if rng.random() < math.exp(handler.score):
                kept.append(value)
                if len(kept) == samples:
                    break
    if 0 < len(kept) < samples:
        message = f"{max_tries:,} tries gave only {len(kept):,} of {samples:,} samples."
        warnings.warn(f"{message} Raise max_tries, or use method='smc'.", stacklevel=3)
    rate, shares = len(kept) / (tries + 1), tally((value, 1) for value in kept)
    facts = {"tries": tries + 1, "acceptance rate": rate}
    return Estimate(shares, math.log(rate) if rate else None, len(kept), facts)
