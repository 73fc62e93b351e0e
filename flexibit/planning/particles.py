"""SMC over plans: sample move by move, with partial credit for how things stand."""

import math
import random
from bisect import bisect
from collections.abc import Callable, Iterator
from functools import cache
from itertools import islice
from statistics import fmean
from typing import Any

from .language.posterior import Estimate, weigh
from .language.progress import counted
from .language.smc import generations
from .problem import Moves, Problem, method_of

Particle = tuple[Any, float, Any]
"""A state, its credit, and its past: the last move, paired with the past before that."""
GOLDEN = (5**0.5 - 1) / 2


def default_credit(problem: Problem) -> Callable[[Any, Any], float]:
    """Minus the distance, in units of what one move typically changes it by."""
    world, target, rng, changes = problem.world, problem.target, random.Random(0), []
    for _ in range(20):
        state = world.start
        for _ in range(problem.lengths[-1]):
            if options := problem.options(state):
                before = world.distance(state, target)
                state = world.apply(state, options.items[bisect(options.edges, rng.random())])
                changes.append(abs(world.distance(state, target) - before))
    real = [change for change in changes if 0 < change < math.inf]
    unit = fmean(real) if real else world.distance(world.start, target)
    return lambda state, _: -world.distance(state, target) / (unit if 0 < unit < math.inf else 1)


def _stages(problem: Problem, n: int, rng: random.Random) -> Iterator[tuple[Any, ...]]:
    guess = method_of(problem.world, "credit") or default_credit(problem)
    apply, options_in, target = problem.world.apply, cache(problem.options), problem.target
    last: Particle | None = None
    number = 0.0

    @cache
    def credit(state: Any) -> float:
        found = guess(state, target)
        return found if found > -1e6 else -1e6  # an infinite one could not be taken back

    def advance(particle: Particle) -> tuple[Particle, float]:
        nonlocal last, number
        # Copies of one particle lie side by side. Steps of the golden ratio keep each one's number
        # uniform, but spread them out, so that the copies share out its moves and miss few.
        number = (number + GOLDEN) % 1 if particle is last else rng.random()
        state, before, past = last = particle
        if (options := options_in(state)) is None:
            return particle, -math.inf
        move = options.items[bisect(options.edges, number)]
        earned = credit(state := apply(state, move))
        return (state, earned, (move, past)), earned - before

    stages = generations((problem.world.start, 0.0, ()), advance, n, rng)
    return islice(stages, problem.lengths[-1] + 1)


def sweep(problem: Problem, n: int, rng: random.Random) -> Iterator[tuple[Any, ...]]:
    """The particles and their log weights after 0, 1, 2, ... moves, credit included."""
    return (stage[:2] for stage in _stages(problem, n, rng))


def _moves(past: Any) -> Moves:
    moves = []
    while past:
        move, past = past
        moves.append(move)
    return tuple(reversed(moves))


def smc_plans(problem: Problem, n: int, rng: random.Random) -> Estimate:
    """One sweep serves every length: after t moves, each particle is also a finished plan."""
    score, prior = cache(problem.score), -math.log(len(problem.lengths))
    lengths = counted(problem.lengths[-1] + 1, "moves")
    # Taking the credit back here is what keeps the posterior exact.
    finished = [
        (_moves(past), weight - credit + score(state) + prior, ancestor)
        for length, stage in zip(lengths, _stages(problem, n, rng), strict=False)
        if length in problem.lengths
        for (state, credit, past), weight, ancestor in zip(*stage, strict=True)
        if score(state) > -math.inf
    ]
    return weigh(finished, {"particles": n})
