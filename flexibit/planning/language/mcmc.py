"""Metropolis-Hastings over traces (Wingate, Stuhlmüller and Goodman, 2011).

A choice whose options have changed is made again from the same uniform random number. Those numbers
are as likely in one run as in any other, so such a choice needs no correction.
"""

import math
import random
from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import islice

from .choices import Program, pick, running, tally
from .posterior import Estimate, NotFound
from .progress import counted
from .replay import Rerun, Trace

AFRESH = 0.05  # the share of proposals that redraw every choice, and so can leave any mode


def length_correction(old: Trace, new: Trace) -> float:
    """The changed choice was picked as one of the old trace's; the way back, one of the new's."""
    return len(old.choices) / len(new.choices)


def walk(model: Program, rerun: Rerun, trace: Trace) -> Iterator[Trace]:
    """Redraw one choice or all, and accept or reject. Gives the trace after each step."""
    uniform, known = rerun.random, defaultdict[tuple[int, int], dict](dict)
    while True:
        odds = 0.0
        if not (choices := trace.choices) or uniform() < AFRESH:
            new, odds = rerun(model, [], [], {}), 1.0
        else:
            old, options, line = choices[at := math.floor(uniform() * len(choices))]
            if (index := pick(uniform(), options)) != old:
                same = [*choices[:at], (index, options, line)]
                new = rerun(model, same, choices[at + 1 :], known[at, index])
                odds = length_correction(trace, new)
        if odds and uniform() < odds * math.exp(min(new.score - trace.score, 700)):
            trace = new
            known.clear()
        yield trace


def mcmc(model: Program, samples: int, burn: int, max_tries: int, rng: random.Random) -> Estimate:
    """One chain. It is worth no more samples than the number of times that it moves."""
    with running(rerun := Rerun(rng.random)):
        tries = (rerun(model, [], [], {}) for _ in counted(max_tries, "tries"))
        if not (last := next((trace for trace in tries if trace.score > -math.inf), None)):
            raise NotFound(
                f"None of {max_tries:,} tries met the conditions, so MCMC has nowhere to start. "
                "Soften them with factor(), or raise max_tries."
            )
        steps = zip(counted(burn + samples, "steps"), walk(model, rerun, last), strict=False)
        chain, moves = [], 0
        for _, trace in islice(steps, burn, None):
            chain.append(trace.value)
            moves, last = moves + (trace is not last), trace
    shares = tally(Counter(chain).items())
    facts = {"steps": burn + samples, "acceptance rate": moves / samples}
    return Estimate(shares, None, min(1 + moves, samples), facts, chain)
