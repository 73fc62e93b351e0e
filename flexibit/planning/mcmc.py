"""Single-site Metropolis-Hastings over traces (Wingate, Stuhlmüller and Goodman, 2011)."""

from __future__ import annotations

import math
import random
import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any, NamedTuple

from ..schema import as_label
from .choices import Program, Run, Stop, Weighted, chance, running
from .posterior import NotFound, Posterior, tally

Choice = tuple[int, int, Weighted[Any] | None]
"""The index that was chosen, out of how many, and with what weights."""
Address = int
"""A choice is known by its line of code, and by how many choices that line has made before it."""
LINES = 1 << 20


class Trace(NamedTuple):
    choices: dict[Address, Choice]
    score: float
    value: Any


class _Rerun(Run):
    """Runs the model again, keeping as many of the ``old`` choices as still make sense."""

    def __call__(self, model: Program, old: dict[Address, Choice]) -> Trace | None:
        self.old, self.score = old, 0.0
        self.new: dict[Address, Choice] = {}
        self.ratio = 1.0  # how much likelier the kept choices are now than they were
        self.drew = False
        self.latest: dict[int, Address] = {}
        try:
            value = model()
        except Stop:
            return None
        return Trace(self.new, self.score, value)

    def choose(self, n: int, weighted: Weighted[Any] | None) -> int:
        line = sys._getframe(2).f_lineno
        address = self.latest[line] = self.latest.get(line, line) + LINES
        old = self.old.get(address)
        if old is not None:
            if old[1] == n and old[2] is weighted:
                self.new[address] = old
                return old[0]
            if now := chance(old[0], n, weighted):
                self.ratio *= now / chance(*old)
                self.new[address] = old[0], n, weighted
                return old[0]
        index, self.drew = super().choose(n, weighted), True
        if old is not None and chance(index, old[1], old[2]):
            raise Stop  # the way back would keep this value, so it could never undo the step
        self.new[address] = index, n, weighted
        return index


def length_correction(old: Trace, new: Trace) -> float:
    """The changed choice was picked as one of the old trace's; the way back, one of the new's."""
    return len(old.choices) / len(new.choices)


def walk(model: Program, rerun: _Rerun, trace: Trace) -> Iterator[tuple[Trace, bool]]:
    """Redraw one choice, run again, and accept or reject. Gives each trace, and if it is new."""
    uniform, redraw = rerun.random, Run(rerun.random).choose
    while True:
        sites = list(trace.choices.items())
        # A change that needed no other new choice will always turn out the same.
        known: dict[tuple[Address, int], tuple[Trace, float]] = {}
        while True:
            address, (index, n, weighted) = sites[int(uniform() * len(sites))]
            change = address, redraw(n, weighted)
            if change[1] != index:
                if (outcome := known.get(change)) is None:
                    new = rerun(model, {**trace.choices, address: (change[1], n, weighted)})
                    outcome = trace, 0.0
                    if new is not None:
                        gain = math.exp(min(new.score - trace.score, 700))
                        outcome = new, gain * rerun.ratio * length_correction(trace, new)
                    if not rerun.drew:
                        known[change] = outcome
                if uniform() < outcome[1]:
                    break
            yield trace, False
        trace = outcome[0]
        yield trace, True


def mcmc(model: Program, samples: int, burn: int, max_tries: int, rng: random.Random) -> Posterior:
    rerun = _Rerun(rng.random)
    with running(rerun):
        trace = next(filter(None, (rerun(model, {}) for _ in range(max_tries))), None)
        if trace is None:
            raise NotFound(
                f"None of {max_tries:,} tries met the conditions, so MCMC has nowhere to start. "
                "Soften them with factor(), or raise max_tries."
            )
        chain: list[Any] = []
        accepted, value = 0, None
        steps = walk(model, rerun, trace) if trace.choices else iter([(trace, False)] * (burn + 1))
        for trace, moved in islice(steps, burn, burn + samples):
            if moved or not chain:
                value = as_label(trace.value)
            chain.append(value)
            accepted += moved
    shares = tally(chain, [0] * len(chain))[0]
    diagnostics = {
        "steps": burn + len(chain),
        "acceptance rate": accepted / len(chain),
        "effective sample size": effective_length(chain),
    }
    return Posterior("mcmc", shares, None, diagnostics, chain)


def effective_length(chain: Sequence[Any], batches: int = 20) -> float:
    """The independent draws that a chain is worth, judged by how much its stretches disagree.

    A chain cannot know of values that it never reached, so this flatters one that is stuck.
    """
    size = len(chain) // batches
    counts = [Counter(chain[i * size : (i + 1) * size]) for i in range(batches)]
    pooled = Counter(chain[: size * batches])
    if len(pooled) < 2:
        return 1.0
    # Summed over the values: the variance of one draw, and that of a stretch's frequencies.
    overall = sum((count / (size * batches)) ** 2 for count in pooled.values())
    within = sum((count / size) ** 2 for each in counts for count in each.values()) / batches
    between = (within - overall) / (batches - 1)
    return min((1 - overall) / max(between, 1e-12), len(chain))
