"""The list world's exact posterior at any length: plan the list's size, and its symbols last."""

import math
from collections.abc import Iterable
from functools import cache
from typing import Any

from .dynamic import Lattice
from .problem import Moves, Problem


class Sizes:
    """The list world with its symbols left out. A state is the list's size, and a move its kind."""

    start = 0

    def moves(self, size: int) -> list[str]:
        return ["push", "pop", "swap"][: size + 1]

    def apply(self, size: int, kind: str) -> int:
        return size + {"push": 1, "pop": -1, "swap": 0}[kind]

    def distance(self, size: int, target: int) -> int:
        return abs(size - target)

    fewest_moves = distance


def survivors(moves: Moves) -> tuple[list[int], dict[int, str]]:
    """Follow the pushes: which ends up in each place, and what was each of the others named?"""
    pushes, popped = [], {}
    for t, (kind, data) in enumerate(moves):
        if kind == "push":
            pushes.append(t)
        elif kind == "pop":
            popped[pushes.pop(0)] = data
        else:
            pushes[data], pushes[data + 1] = pushes[data + 1], pushes[data]
    return pushes, popped


def spell(moves: Moves, target: str) -> Moves:
    """A push that survives takes its symbol from the target, and any other from its pop."""
    pushes, symbols = survivors(moves)
    symbols.update(zip(pushes, target, strict=True))
    return tuple(
        (kind, data if kind == "swap" else symbols.get(t)) for t, (kind, data) in enumerate(moves)
    )


def solve(symbols: str, size: int, lengths: Iterable[int]) -> tuple[Lattice, float]:
    """The plans that end at this size, and the log of the chance that one spells a given target."""

    @cache
    def variants(size: int, kind: str) -> Moves:
        """A symbol is named when it is popped, since only then is it known not to survive."""
        free: Any = {"push": [None], "pop": symbols, "swap": range(size - 1)}[kind]
        return tuple((kind, each) for each in free)

    lattice = Lattice(Problem.of(Sizes(), size, lengths), variants)
    return lattice, lattice.total[lattice.end] - size * math.log(len(symbols))
