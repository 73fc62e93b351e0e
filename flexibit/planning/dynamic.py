"""The exact posterior over plans, by dynamic programming: plans that meet in a state are merged."""

from __future__ import annotations

import heapq
import itertools
import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from .plans import Plans
from .posterior import NotFound, tally
from .problem import Plan, Problem

MAX_TRANSITIONS = 1_000_000

Layer = dict[Any, list[tuple[Any, Any, float]]]
"""For each state after t moves, the ways in: the state before, the move and its probability."""


def unroll(problem: Problem) -> list[Layer]:
    """Every state that a plan can be in after each number of moves."""
    world, longest, transitions = problem.world, problem.lengths[-1], 0
    bound = getattr(world, "fewest_moves", None) if problem.weight == math.inf else None
    layers: list[Layer] = [{world.start: []}]
    for left in reversed(range(longest)):
        layer: Layer = defaultdict(list)
        for state in layers[-1]:
            options = problem.options(state)
            for move, p in options.by_item.items() if options else ():
                layer[world.apply(state, move)].append((state, move, p))
                transitions += 1
            if transitions > MAX_TRANSITIONS:
                raise ValueError(
                    f"This problem is too large for the exact method: the limit is "
                    f"{MAX_TRANSITIONS:,} transitions. Use method='smc'."
                )
        hopeful = (s for s in layer if bound is None or bound(s, problem.target) <= left)
        layers.append({state: layer[state] for state in hopeful})
    return layers


def forward(layers: list[Layer], merge: Any) -> list[dict[Any, float]]:
    """The probability of being in each state (``sum``), or of the likeliest way there (``max``)."""
    reach = [dict.fromkeys(layers[0], 1.0)]
    for layer in layers[1:]:
        before = reach[-1]
        reach.append({s: merge([before[b] * p for b, _, p in ways]) for s, ways in layer.items()})
    return reach


def ranked(
    problem: Problem, layers: list[Layer], likeliest: list[dict[Any, float]]
) -> Iterator[Plan]:
    """All plans, most probable first. Each grows backwards from its end, best first."""
    tie = itertools.count(0, -1)  # the newest of equals first, so that plans get finished
    heap: list[tuple[float, int, float, int, Any, Plan]] = []

    def push(rest: float, t: int, state: Any, moves: Plan) -> None:
        if rest > -math.inf and likeliest[t][state]:
            best = round(rest + math.log(likeliest[t][state]), 9)
            heapq.heappush(heap, (-best, next(tie), rest, t, state, moves))

    for length in problem.lengths:
        for state in layers[length]:
            push(problem.score(state), length, state, ())
    while heap:
        _, _, rest, t, state, moves = heapq.heappop(heap)
        if t == 0:
            yield moves
        for before, move, p in layers[t][state]:
            push(rest + math.log(p), t - 1, before, (move, *moves))


def exact(problem: Problem, listed: int) -> Plans:
    layers = unroll(problem)
    reach, likeliest = forward(layers, sum), forward(layers, max)
    ends = [
        (length, math.log(p / len(problem.lengths)) + score)
        for length in problem.lengths
        for state, p in reach[length].items()
        if p and (score := problem.score(state)) > -math.inf
    ]
    if not ends:
        raise NotFound(
            f"No plan of {problem.lengths[0]} to {problem.lengths[-1]} moves reaches "
            f"{problem.target!r}. Allow other lengths=, or ask for soft=True."
        )
    lengths, log_evidence = tally(*zip(*ends, strict=True))
    solution = next(ranked(replace(problem, weight=math.inf), layers, likeliest), None)
    diagnostics: dict[str, float] = {"states": sum(map(len, layers))}
    found = Plans(
        problem, "exact", {}, dict(sorted(lengths.items())), solution, log_evidence, diagnostics
    )
    top = itertools.islice(ranked(problem, layers, likeliest), listed)
    return replace(found, probabilities={plan: found.probability(plan) for plan in top})
