"""Metropolis-Hastings over traces (Wingate, Stuhlmüller and Goodman, 2011)."""

from __future__ import annotations

import math
import random
import sys
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from typing import Any, NamedTuple

from ...data.schema import as_label
from .choices import Handler, Program, Stop, Weighted, chance, running
from .posterior import Estimate, NotFound, Posterior, frozen

Choice = tuple[int, Sequence[Any], Weighted[Any] | None]
"""The index that was chosen, out of which items, and with what weights."""
Address = int
"""A choice is known by its line of code, and by how many choices that line has made before it."""
LINES = 1 << 20
AFRESH = 0.05  # the share of proposals that redraw every choice, and so can leave any mode


class Trace(NamedTuple):
    choices: dict[Address, Choice]
    score: float
    value: Any


def _counterpart(index: int, old: Sequence[Any], new: Sequence[Any]) -> int | None:
    """Where the same value lies among other items. Equal values pair off in order."""
    if old is new:
        return index
    if isinstance(old, range) and isinstance(new, range):
        return new.index(old[index]) if old[index] in new else None
    try:
        places = [i for i, item in enumerate(new) if item == old[index]]
        nth = sum(item == old[index] for item in old[:index])
    except ValueError:  # arrays cannot say whether they are equal, but their tuples can
        return _counterpart(index, [*map(as_label, old)], [*map(as_label, new)])
    return places[nth] if nth < len(places) else None


class _Rerun(Handler):
    """Runs the model again, keeping the value of each ``old`` choice that can still have it."""

    def __call__(
        self, model: Program, old: dict[Address, Choice], changed: Address | None
    ) -> Trace | None:
        self.old, self.changed, self.score = old, changed, 0.0
        self.new: dict[Address, Choice] = {}
        self.ratio = 1.0  # how much likelier the kept choices are now than they were
        self.drew = False
        self.latest: dict[int, Address] = {}
        try:
            value = frozen(model())
        except Stop:
            return None
        return Trace(self.new, self.score, value)

    def choose(self, items: Sequence[Any], weighted: Weighted[Any] | None) -> int:
        line = sys._getframe(2).f_lineno
        address = self.latest[line] = self.latest.get(line, line) + LINES
        if (old := self.old.get(address)) is not None:
            # Up to the changed choice, the run is the old one over again.
            if self.changed is not None or (old[1] is items and old[2] is weighted):
                self.changed = None if address == self.changed else self.changed
                self.new[address] = old
                return old[0]
            kept = _counterpart(old[0], old[1], items)
            if kept is not None and (now := chance(kept, items, weighted)):
                self.ratio *= now / chance(*old)
                self.new[address] = kept, items, weighted
                return kept
        index, self.drew = super().choose(items, weighted), True
        if old is not None:
            back = _counterpart(index, items, old[1])
            if back is not None and chance(back, old[1], old[2]):
                raise Stop  # the way back would keep this value, so it could never undo the step
        self.new[address] = index, items, weighted
        return index


def length_correction(old: Trace, new: Trace) -> float:
    """The changed choice was picked as one of the old trace's; the way back, one of the new's."""
    return len(old.choices) / len(new.choices)


def walk(model: Program, rerun: _Rerun, trace: Trace) -> Iterator[tuple[Trace, bool]]:
    """Redraw one choice or all, and accept or reject. Gives each trace, and if it is new."""
    uniform, redraw = rerun.random, Handler(rerun.random).choose

    def gain(new: Trace) -> float:
        return math.exp(min(new.score - trace.score, 700))

    while True:
        sites = list(trace.choices.items())
        # A change that needed no other new choice will always turn out the same.
        known: dict[tuple[Address, int], tuple[Trace | None, float]] = {}
        while True:
            if not sites or uniform() < AFRESH:
                new = rerun(model, {}, None)
                odds = gain(new) if new else 0.0
            else:
                address, (index, items, weighted) = sites[int(uniform() * len(sites))]
                change = address, redraw(items, weighted)
                new, odds = known.get(change, (None, 0.0))
                if change[1] != index and change not in known:
                    new = rerun(
                        model, {**trace.choices, address: (change[1], items, weighted)}, address
                    )
                    odds = gain(new) * rerun.ratio * length_correction(trace, new) if new else 0.0
                    if not rerun.drew:
                        known[change] = new, odds
            if new and uniform() < odds:
                break
            yield trace, False
        trace = new
        yield trace, True


def mcmc(
    model: Program,
    samples: int,
    burn: int,
    max_tries: int,
    chains: int,
    rng: random.Random,
    keep: Callable[[Any], bool] | None = None,
) -> Posterior:
    """Chains from independent starts. With ``keep``, only the values that it allows are counted."""
    rerun, estimates, accepted = _Rerun(rng.random), [], 0
    first: list[Any] = []
    with running(rerun):
        for _ in range(chains):
            trace = next(filter(None, (rerun(model, {}, None) for _ in range(max_tries))), None)
            if trace is None:
                estimates.append(Estimate({}, None, 0))
                break
            chain, moves = [], 0
            for step, moved in islice(walk(model, rerun, trace), burn, burn + samples):
                chain.append(step.value)
                moves += moved
            counts = {v: n for v, n in Counter(chain).most_common() if keep is None or keep(v)}
            total, first, accepted = sum(counts.values()), first or chain, accepted + moves
            size = min(1 + moves, total)
            estimates.append(Estimate({v: n / total for v, n in counts.items()}, None, size))
    if not first:
        raise NotFound(
            f"None of {max_tries:,} tries met the conditions, so MCMC has nowhere to start. "
            "Soften them with factor(), or raise max_tries."
        )
    if not any(estimate.shares for estimate in estimates):
        raise NotFound(
            f"MCMC never hit the target in {samples:,} steps. "
            "Raise samples, lower the weight, or use method='smc'."
        )
    diagnostics = {"steps": burn + samples, "acceptance rate": accepted / samples / len(estimates)}
    return Posterior("mcmc", estimates, diagnostics, first)
