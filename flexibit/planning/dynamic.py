"""The exact posterior over plans, by dynamic programming: plans that meet in a state are merged."""

import heapq
import math
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import cache
from typing import Any

from .language.choices import Weighted, draw, uniform_draw
from .language.posterior import TooLarge, log_sum
from .language.progress import counted
from .problem import Moves, Problem, method_of

MAX_TRANSITIONS = 1_000_000

Way = tuple[int, float, Moves]
"""Into a node: the node before, the step's log-probability, and the moves that share it equally."""


class Lattice:
    """Every plan, as a path through numbered nodes. A node is a state after some number of moves.

    Args:
        problem: the one to solve.
        variants: the equally likely moves that one of the world's stands for, in a given state.

    Attributes:
        ways: by node, the ways in. Node 0 is the start, which has none.
        total: by node, the log-probability of all the plans that reach it.
        best: by node, that of the likeliest.
        end: one more node, where all plans meet. The step into it scores the plan, and in place
            of a move it gives the plan's length.
        hits: the same, for only the plans that hit the target.
    """

    def __init__(self, problem: Problem, variants: Callable[..., Any] = lambda _, m: (m,)) -> None:
        world, longest, transitions = problem.world, problem.lengths[-1], 0
        bound = method_of(world, "fewest_moves") if problem.weight == math.inf else None
        self.ways: list[tuple[Way, ...]] = [()]
        self.total, self.best, layers = [0.0], [0.0], [{world.start: 0}]
        for made in counted(longest, "moves planned"):
            ways = defaultdict(list)
            for state, node in layers[-1].items():
                for move, p in problem.prior(state).items():
                    way = node, math.log(p), variants(state, move)
                    ways[world.apply(state, move)].append(way)
                    transitions += 1
                if transitions > MAX_TRANSITIONS:
                    raise TooLarge(
                        f"This problem is too large for the exact method: the limit is "
                        f"{MAX_TRANSITIONS:,} transitions. Use method='smc'."
                    )
            hopeful = (s for s in ways if not bound or bound(s, problem.target) < longest - made)
            layers.append({state: self.add(ways[state]) for state in hopeful})
        ends = [(s, node, n) for n in problem.lengths for s, node in layers[n].items()]
        prior = -math.log(len(problem.lengths))
        scored = ((node, problem.score(s) + prior, (n,)) for s, node, n in ends)
        self.end = self.add([way for way in scored if way[1] > -math.inf])
        self.hits = self.add([(node, 0, (n,)) for s, node, n in ends if problem.hits(s)])
        self.way_in, self.last_moves = cache(self._way_in), cache(self._last_moves)

    def add(self, ways: list[Way]) -> int:
        bests = [self.best[node] + p - math.log(len(moves)) for node, p, moves in ways]
        self.best.append(max(bests or [-math.inf]))
        self.total.append(log_sum([self.total[node] + p for node, p, _ in ways]))
        self.ways.append(tuple(ways))
        return len(self.ways) - 1

    def _way_in(self, node: int) -> Weighted[Way]:
        logs = (self.total[before] + p - self.total[node] for before, p, _ in self.ways[node])
        return Weighted(self.ways[node], map(math.exp, logs))

    def _last_moves(self, node: int) -> list[tuple[float, int, Any]]:
        """The moves that lead here, best first, each after its cost and the node that it leaves."""
        costs = [(math.log(len(ms)) - p - self.best[n], n, ms) for n, p, ms in self.ways[node]]
        costs.sort(key=lambda way: way[0])
        return [(cost, before, move) for cost, before, moves in costs for move in moves]

    def draw(self) -> Moves:
        """A program that draws a plan: first its end, and then each way in, back to the start."""
        node, moves = self.end, []
        while node:
            node, _, variants = draw(self.way_in(node))
            moves.append(uniform_draw(variants))
        return tuple(moves[:0:-1])

    def best_first(self, end: int) -> Iterator[tuple[Moves, float]]:
        """Every plan and its probability, most probable first. Each grows back from its end."""
        heap: list[tuple[float, int, int, int, Moves]] = [(-self.best[end], 0, end, 0, ())]
        tie = 0
        while heap and self.ways[end]:
            cost, _, node, nth, moves = heapq.heappop(heap)
            while node:  # take the nth best way in, and leave the next best for later
                options, tie = self.last_moves(node), tie + 1
                if nth + 1 < len(options):
                    worse = cost + (options[nth + 1][0] - options[nth][0])
                    heapq.heappush(heap, (worse, tie, node, nth + 1, moves))
                node, nth, moves = options[nth][1], 0, (options[nth][2], *moves)
            yield moves[:-1], math.exp(-cost - self.total[end])
