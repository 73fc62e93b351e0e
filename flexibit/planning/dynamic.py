"""The exact posterior over plans, by dynamic programming: plans that meet in a state are merged."""

from __future__ import annotations

import heapq
import itertools
import math
import random
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from .language.posterior import NotFound, TooLarge, tally
from .problem import Moves, Problem, method_of

MAX_TRANSITIONS = 1_000_000

Layer = dict[Any, list[tuple[Any, Any, float]]]
"""For each state after t moves, the ways in: the state before, the move and its log-probability."""


@dataclass(frozen=True)
class Solution:
    """An exact posterior, whose plans may be far too many to list.

    Attributes:
        ranked: gives the plans, most probable first; if told True, only those that hit.
        draw: gives one plan, drawn from the posterior.
    """

    lengths: dict[int, float]
    log_evidence: float
    ranked: Callable[[bool], Iterator[Moves]]
    draw: Callable[[random.Random], Moves]
    states: int


def unroll(problem: Problem) -> list[Layer]:
    """Every state that a plan can be in after each number of moves."""
    world, longest, transitions = problem.world, problem.lengths[-1], 0
    bound = method_of(world, "fewest_moves") if problem.weight == math.inf else None
    layers: list[Layer] = [{world.start: []}]
    for left in reversed(range(longest)):
        layer: Layer = defaultdict(list)
        for state in layers[-1]:
            options = problem.options(state)
            for move, p in options.by_item.items() if options else ():
                layer[world.apply(state, move)].append((state, move, math.log(p)))
                transitions += 1
            if transitions > MAX_TRANSITIONS:
                raise TooLarge(
                    f"This problem is too large for the exact method: the limit is "
                    f"{MAX_TRANSITIONS:,} transitions. Use method='smc'."
                )
        hopeful = (s for s in layer if bound is None or bound(s, problem.target) <= left)
        layers.append({state: layer[state] for state in hopeful})
    return layers


def _log_sum(logs: list[float]) -> float:
    top = max(logs)
    return top + math.log(sum([math.exp(each - top) for each in logs]))


def forward(layers: list[Layer], merge: Callable[[list[float]], float]) -> list[dict[Any, float]]:
    """The log-probability of being in each state, or with ``max`` of the likeliest way there."""
    reach = [dict.fromkeys(layers[0], 0.0)]
    for layer in layers[1:]:
        before = reach[-1]
        reach.append({s: merge([before[b] + p for b, _, p in ways]) for s, ways in layer.items()})
    return reach


def best_first(
    layers: list[Layer], likeliest: list[dict[Any, float]], ends: dict[tuple[int, Any], float]
) -> Iterator[Moves]:
    """All plans to these scored ends, most probable first. Each grows backwards from its end."""
    tie = itertools.count(0, -1)  # the newest of equals first, so that plans get finished
    heap: list[tuple[float, int, float, int, Any, Moves]] = []

    def push(rest: float, t: int, state: Any, moves: Moves) -> None:
        best = round(rest + likeliest[t][state], 7)
        heapq.heappush(heap, (-best, next(tie), rest, t, state, moves))

    for (length, state), score in ends.items():
        push(score, length, state, ())
    while heap:
        _, _, rest, t, state, moves = heapq.heappop(heap)
        if t == 0:
            yield moves
        for before, move, p in layers[t][state]:
            push(rest + p, t - 1, before, (move, *moves))


def solve(problem: Problem, variants: Callable[[Any, Any], int] | None = None) -> Solution:
    """Where a move stands for several equally likely ``variants``, plans rank as one of those."""
    layers = each = unroll(problem)
    scores = {(n, state): problem.score(state) for n in problem.lengths for state in layers[n]}
    if not (ends := {end: score for end, score in scores.items() if score > -math.inf}):
        raise NotFound(
            f"No plan of {problem.lengths[0]} to {problem.lengths[-1]} moves reaches the target. "
            "Allow other lengths=, or ask for soft=True."
        )
    if variants is not None:
        each = [
            {
                s: [(b, m, p - math.log(variants(b, m))) for b, m, p in ways]
                for s, ways in layer.items()
            }
            for layer in layers
        ]
    reach, likeliest = forward(layers, _log_sum), forward(each, max)
    weights = [
        reach[n][state] + score - math.log(len(problem.lengths))
        for (n, state), score in ends.items()
    ]
    lengths, log_evidence = tally((n for n, _ in ends), weights)
    listed, edges = (
        list(ends),
        list(itertools.accumulate(math.exp(w - log_evidence) for w in weights)),
    )

    def ranked(hits_only: bool) -> Iterator[Moves]:
        wanted = {end: s for end, s in ends.items() if not hits_only or problem.hits(end[1])}
        return best_first(each, likeliest, wanted)

    def draw(rng: random.Random) -> Moves:
        """Draw the end, and then each way in, given where it leads."""
        (length, state), moves = rng.choices(listed, cum_weights=edges)[0], []
        for t in range(length, 0, -1):
            ways = layers[t][state]
            chances = [
                math.exp(reach[t - 1][before] + p - reach[t][state]) for before, _, p in ways
            ]
            state, move, _ = rng.choices(ways, chances)[0]
            moves.append(move)
        return tuple(reversed(moves))

    return Solution(
        dict(sorted(lengths.items())), log_evidence, ranked, draw, sum(map(len, layers))
    )
