"""Inference by trying at random."""

from __future__ import annotations

import math
import random
import warnings

from .choices import Handler, Program, Stop, running
from .posterior import Estimate, NotFound, Posterior, frozen, tally


def rejection(model: Program, samples: int, max_tries: int, rng: random.Random) -> Posterior:
    """Run the model forwards, and keep each run with probability exp(score).

    Its samples are independent, so each is a replicate of its own.
    """
    handler, kept, tries = Handler(rng.random), [], 0
    with running(handler):
        for tries in range(1, max_tries + 1):  # noqa: B007
            handler.score = 0.0
            try:
                value = model()
            except Stop:
                continue
            if handler.score > 0:
                raise ValueError(
                    f"A run scored {handler.score:g}, and rejection needs scores of 0 or less: "
                    "subtract the largest possible score, or use another method"
                )
            if rng.random() < math.exp(handler.score):
                kept.append(frozen(value))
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
    found = Estimate(tally(kept, [0] * len(kept))[0], math.log(rate), len(kept))
    return Posterior("rejection", [found], {"tries": tries, "acceptance rate": rate})
