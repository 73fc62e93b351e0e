"""SMC over plans: sample move by move, with partial credit for how things stand."""

from __future__ import annotations

import math
import random
from bisect import bisect
from collections.abc import Callable, Iterator
from functools import cache
from itertools import chain, islice
from typing import Any

import numpy as np

from .language.posterior import Estimate, NotFound, Posterior, effective_size, tally
from .language.smc import generations
from .problem import Moves, Problem, method_of

Particle = tuple[Any, float, Any, Any]
"""A state, its credit, the move that led there, and the particle that made the move."""


def default_credit(problem: Problem) -> Callable[[Any, Any], float]:
    """Minus the distance, in units of what one move typically changes it by."""
    world, rng, changes = problem.world, random.Random(0), []
    for _ in range(20):
        state = world.start
        for _ in range(problem.lengths[-1]):
            if (options := problem.options(state)) is None:
                break
            before, state = (
                state,
                world.apply(state, options.items[bisect(options.edges, rng.random())]),
            )
            changes.append(
                abs(world.distance(state, problem.target) - world.distance(before, problem.target))
            )
    real = [change for change in changes if 0 < change < math.inf]
    unit = float(np.mean(real)) if real else world.distance(world.start, problem.target)
    return lambda state, target: (
        -world.distance(state, target) / (unit if 0 < unit < math.inf else 1)
    )


def _generations(
    problem: Problem, n: int, rng: random.Random
) -> Iterator[tuple[list[Particle], np.ndarray, np.ndarray]]:
    world, guess = problem.world, method_of(problem.world, "credit") or default_credit(problem)

    @cache
    def credit(state: Any) -> float:
        return max(guess(state, problem.target), -1e6)  # an infinite one could not be taken back

    options_in = cache(problem.options)

    def advance(particle: Particle) -> tuple[Particle, float]:
        if (options := options_in(particle[0])) is None:
            return particle, -math.inf
        move = options.items[bisect(options.edges, rng.random())]
        state = world.apply(particle[0], move)
        earned = credit(state)
        return (state, earned, move, particle), earned - particle[1]

    first = world.start, 0.0, None, None
    start = [first] * n, np.full(n, -math.log(n)), np.arange(n)
    return chain([start], islice(generations(first, advance, n, rng), problem.lengths[-1]))


def sweep(
    problem: Problem, n: int, rng: random.Random
) -> Iterator[tuple[list[Particle], np.ndarray]]:
    """The particles and their log weights after 0, 1, 2, ... moves, credit included."""
    return (stage[:2] for stage in _generations(problem, n, rng))


def moves_of(particle: Particle) -> Moves:
    moves = []
    while particle[3] is not None:
        moves.append(particle[2])
        particle = particle[3]
    return tuple(reversed(moves))


def _estimate(problem: Problem, n: int, rng: random.Random) -> Estimate:
    """One sweep serves every length: after t moves, each particle is also a finished plan."""
    found, log_weights, families, score = [], [], [], cache(problem.score)
    for length, (particles, weights, ancestors) in enumerate(_generations(problem, n, rng)):
        if length in problem.lengths:
            for particle, weight, ancestor in zip(
                particles, weights.tolist(), ancestors, strict=True
            ):
                # Taking the credit back here is what keeps the posterior exact.
                weight += score(particle[0]) - particle[1]
                if weight > -math.inf:
                    found.append((moves_of(particle), particle[0]))
                    log_weights.append(weight - math.log(len(problem.lengths)))
                    families.append(ancestor)
    return Estimate(*tally(found, log_weights), effective_size(log_weights, families))


def smc_plans(problem: Problem, n: int, replicates: int, rng: random.Random) -> Posterior:
    estimates = [_estimate(problem, n, rng) for _ in range(replicates)]
    if not any(estimate.shares for estimate in estimates):
        raise NotFound(
            f"None of {n:,} particles reached {problem.target!r}. It may be out of reach; if not, "
            "raise samples, or give the world a better credit(state, target)."
        )
    return Posterior("smc", estimates, {"particles": n})
