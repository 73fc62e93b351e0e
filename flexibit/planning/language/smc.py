"""Sequential Monte Carlo: advance many runs a stage at a time, and copy the promising ones."""

from __future__ import annotations

import math
import random
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from .choices import Handler, Program, Stop, Weighted, running
from .posterior import Estimate, effective_size, frozen, tally

P = TypeVar("P")
MAX_STAGES = 200


def generations(
    first: P, advance: Callable[[P], tuple[P, float]], n: int, rng: random.Random
) -> Iterator[tuple[list[P], np.ndarray, np.ndarray]]:
    """After each stage, while any is alive: n particles, their log weights and first ancestors.

    ``advance`` gives a particle's successor and the log of the weight that it gains. The weights
    are never normalised, so their sum is an unbiased estimate of the evidence so far.
    """
    particles, log_weights, ancestors = [first] * n, np.full(n, -math.log(n)), np.arange(n)
    while True:
        moved = [advance(particle) for particle in particles]
        particles = [particle for particle, _ in moved]
        log_weights = log_weights + [gain for _, gain in moved]
        if (top := log_weights.max()) == -math.inf:
            return
        yield particles, log_weights, ancestors
        if log_weights.min() == -math.inf or effective_size(log_weights) < n / 2:
            edges = np.exp(log_weights - top).cumsum()
            comb = (rng.random() + np.arange(n)) / n * edges[-1]  # systematic resampling
            picks = edges.searchsorted(comb, "right")
            particles, ancestors = [particles[i] for i in picks.tolist()], ancestors[picks]
            log_weights = np.full(n, top + math.log(edges[-1] / n))


class _Paused(NamedTuple):
    """Python cannot copy a running function, so a particle is the choices that lead back to it."""

    choices: list[int]
    stages: int = 0
    total: float = 0.0
    done: bool = False
    value: Any = None


class _Replay(Handler):
    """Replays a particle's choices, then carries on to its next factor or credit."""

    def advance(self, model: Program, old: _Paused) -> tuple[_Paused, float]:
        if old.done:
            return old, 0.0
        self.choices, self.at, self.stages_left = list(old.choices), 0, old.stages
        self.score = self.owed = 0.0
        try:
            value = frozen(model())
        except Stop:
            total = self.score + self.owed
            return _Paused(self.choices, old.stages + 1, total), total - old.total
        return _Paused([], done=True, value=value), self.score - old.total  # the credit goes back

    def choose(self, items: Sequence[Any], weighted: Weighted[Any] | None) -> int:
        if self.at == len(self.choices):
            self.choices.append(super().choose(items, weighted))
        self.at += 1
        return self.choices[self.at - 1]

    def factor(self, score: float) -> None:
        self.score += score
        self.credit(self.owed)

    def credit(self, score: float) -> None:
        self.owed = score
        self.stages_left -= 1
        if self.stages_left == -1:
            raise Stop


def smc(model: Program, n: int, rng: random.Random) -> Estimate:
    replay = _Replay(rng.random)
    with running(replay):
        sweep = generations(_Paused([]), lambda particle: replay.advance(model, particle), n, rng)
        for stage, (particles, log_weights, ancestors) in enumerate(sweep, 1):
            alive = np.flatnonzero(log_weights > -math.inf)
            if all(particles[i].done for i in alive):
                found = tally((particles[i].value for i in alive), log_weights[alive])
                return Estimate(*found, effective_size(log_weights, ancestors))
            if stage > MAX_STAGES:
                raise ValueError(
                    f"A run has more than {MAX_STAGES} factors and credits, and SMC replays it for "
                    "each one. Merge some, or write it as a world for plan(), which never replays."
                )
    return Estimate({}, -math.inf, 0)
