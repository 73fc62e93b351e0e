"""SMC over plans: sample move by move, with partial credit for how things stand."""

from __future__ import annotations

import math
import random
from bisect import bisect
from collections.abc import Iterator
from functools import cache
from itertools import chain, islice
from typing import Any

import numpy as np

from .posterior import NotFound, Posterior, effective_size, tally
from .problem import Plan, Problem
from .smc import generations

Particle = tuple[Any, float, Any, Any]
"""A state, its credit, the move that led there, and the particle that made the move."""


def sweep(
    problem: Problem, n: int, rng: random.Random
) -> Iterator[tuple[list[Particle], np.ndarray]]:
    """The particles and their log weights after 0, 1, 2, ... moves, credit included."""
    world, target = problem.world, problem.target
    guess = getattr(world, "credit", lambda state, target: -world.distance(state, target))

    @cache
    def credit(state: Any) -> float:
        return max(guess(state, target), -1e6)  # an infinite one could not be taken back

    options_in = cache(problem.options)

    def advance(particle: Particle) -> tuple[Particle, float]:
        if (options := options_in(particle[0])) is None:
            return particle, -math.inf
        move = options.items[bisect(options.edges, rng.random())]
        state = world.apply(particle[0], move)
        earned = credit(state)
        return (state, earned, move, particle), earned - particle[1]

    first = world.start, 0.0, None, None
    start = [first] * n, np.full(n, -math.log(n))
    return chain([start], islice(generations(first, advance, n, rng), problem.lengths[-1]))


def moves_of(particle: Particle) -> Plan:
    moves = []
    while particle[3] is not None:
        moves.append(particle[2])
        particle = particle[3]
    return tuple(reversed(moves))


def smc_plans(problem: Problem, n: int, rng: random.Random) -> Posterior:
    """One sweep serves every length: after t moves, each particle is also a finished plan."""
    found, log_weights, score = [], [], cache(problem.score)
    for length, (particles, weights) in enumerate(sweep(problem, n, rng)):
        if length in problem.lengths:
            for particle, weight in zip(particles, weights.tolist(), strict=True):
                # Taking the credit back here is what keeps the posterior exact.
                weight += score(particle[0]) - particle[1]
                if weight > -math.inf:
                    found.append((moves_of(particle), particle[0]))
                    log_weights.append(weight - math.log(len(problem.lengths)))
    if not found:
        raise NotFound(
            f"None of {n:,} particles reached {problem.target!r}. It may be out of reach; if not, "
            "raise samples, or give the world a better credit(state, target)."
        )
    diagnostics = {"particles": n, "effective sample size": effective_size(log_weights)}
    return Posterior("smc", *tally(found, log_weights), diagnostics)
