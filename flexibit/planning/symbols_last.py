"""The list world's exact posterior at any length: plan the kinds of move, and the symbols last."""

from __future__ import annotations

import itertools
import math
import random
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from . import dynamic
from .listworld import ListWorld
from .problem import Moves, Problem

CHANGES = {"push": 1, "pop": -1, "swap": 0}


class Sizes:
    """The list world with its symbols left out. A state is the list's size, and a move its kind."""

    start = 0

    def moves(self, size: int) -> list[str]:
        return ["push", "pop", "swap"][: size + 1]

    def apply(self, size: int, kind: str) -> int:
        return size + CHANGES[kind]

    def distance(self, size: int, target: int) -> int:
        return abs(size - target)

    fewest_moves = distance


def options(kinds: Sequence[str], symbols: str) -> list[Sequence[Any]]:
    """What each move is free to name: any symbol, any place, or nothing."""
    sizes = itertools.accumulate(CHANGES[kind] for kind in kinds)
    return [
        {"push": symbols, "pop": [None], "swap": range(size - 1)}[kind]
        for kind, size in zip(kinds, sizes, strict=True)
    ]


def survivors(kinds: Sequence[str], named: Sequence[Any]) -> list[int]:
    """Follow the pushes, and not their symbols: which of them ends up in each place?"""
    pushes: deque[int] = deque()
    for t, (kind, i) in enumerate(zip(kinds, named, strict=True)):
        if kind == "push":
            pushes.append(t)
        elif kind == "pop":
            pushes.popleft()
        else:
            pushes[i], pushes[i + 1] = pushes[i + 1], pushes[i]
    return list(pushes)


def spell(kinds: Sequence[str], named: Sequence[Any], target: str) -> Moves:
    """Each push that survives takes its symbol from the target. The others keep their own."""
    fixed = dict(zip(survivors(kinds, named), target, strict=True))
    return tuple((kind, fixed.get(t, named[t])) for t, kind in enumerate(kinds))


def applies(problem: Problem) -> bool:
    world = problem.world
    return type(world) is ListWorld and not world.start and problem.weight == math.inf


def solve(problem: Problem) -> dynamic.Solution:
    symbols, target = problem.world.symbols, problem.target  # type: ignore[attr-defined]

    def variants(size: int, kind: str) -> int:
        return {"push": len(symbols), "pop": 1, "swap": size - 1}[kind]

    sized = dynamic.solve(Problem(Sizes(), len(target), problem.lengths), variants)

    def draw(rng: random.Random) -> Moves:
        kinds = sized.draw(rng)
        return spell(kinds, [rng.choice(each) for each in options(kinds, symbols)], target)

    def ranked(hits_only: bool) -> Iterator[Moves]:
        for kinds in sized.ranked(hits_only):
            free = options(kinds, symbols)
            for swaps in itertools.product(*([None] if each is symbols else each for each in free)):
                kept = set(survivors(kinds, swaps))
                lost = (
                    e if e is symbols and t not in kept else [swaps[t]] for t, e in enumerate(free)
                )
                yield from (spell(kinds, named, target) for named in itertools.product(*lost))

    # Whatever the kinds of move, each surviving push names the right symbol one time in five.
    log_evidence = sized.log_evidence - len(target) * math.log(len(symbols))
    return replace(sized, log_evidence=log_evidence, ranked=ranked, draw=draw)
