"""The note's world: a list that grows at the back, shrinks at the front, and swaps neighbours."""

import json
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from operator import sub
from typing import Any

from rapidfuzz.distance import Indel, Prefix

from .language.choices import Weighted

Move = tuple[str, Any]
MAX_TARGET = 300


@cache
def _moves(symbols: str, size: int) -> Weighted[Move]:
    """The kind of move is uniform over those that apply, and then its symbol or index is."""
    pushes = {("push", symbol): 1 / len(symbols) for symbol in symbols}
    pops = {("pop", None): 1.0} if size else {}
    swaps = {("swap", i): 1 / (size - 1) for i in range(size - 1)}
    return Weighted.of({**pushes, **pops, **swaps})


@lru_cache
def _counts(target: str, symbols: str) -> tuple[int, ...]:
    return tuple(map(target.count, symbols))


def apply_move(state: str, move: Move) -> str:
    kind, data = move
    if kind == "push":
        return state + data
    if kind == "pop":
        return state[1:]
    if kind != "swap" or not 0 <= data < len(state) - 1:
        raise ValueError(f"{move!r} is not a move that {state!r} allows")
    return state[:data] + state[data + 1] + state[data] + state[data + 2 :]


@dataclass(frozen=True)
class ListWorld:
    """A state is a string of ``symbols``, one character each.

    Args:
        symbols: those that can be pushed.
        start: the list before the first move.
    """

    symbols: str = "abcde"
    start: str = ""

    def __post_init__(self) -> None:
        if not self.symbols or len(set(self.symbols)) < len(self.symbols):
            raise ValueError(f"symbols={self.symbols!r} must be one or more distinct characters")

    def moves(self, state: str) -> Weighted[Move]:
        return _moves(self.symbols, len(state))

    apply = staticmethod(apply_move)

    def distance(self, state: Sequence[str], target: Sequence[str]) -> int:
        """The fewest insertions and deletions that turn one list into the other."""
        return Indel.distance(state, target)

    def target(self, given: Sequence[str]) -> str:
        """The target as a state. One that no plan could reach is refused."""
        if len(given) > MAX_TARGET:
            raise ValueError(f"The target has {len(given):,} symbols; the limit is {MAX_TARGET}")
        for symbol in given:
            if symbol not in tuple(self.symbols + self.start):
                raise ValueError(
                    f"No plan can reach {given!r}: {symbol!r} is not one of this world's symbols, "
                    f"{self.symbols!r}. Change the target, or pass symbols= to ListWorld."
                )
        return "".join(given)

    def lengths(self, target: str) -> range:
        """0 to 2n - 1 moves for n symbols, as in the note, and enough to clear the start."""
        return range(max(2 * len(target), 1) + len(self.start))

    def credit(self, state: str, target: str) -> float:
        """For each leading symbol that is right, a little more than the odds against that push.

        Part of it is paid for a right symbol in any place, which keeps plans with swaps alive. That
        part shrinks as the target grows, since chance can only sort out a few symbols.
        """
        anywhere = 2 / len(target) if len(target) > 4 else 1 / 2
        leading, missing = Prefix.similarity(state, target), self.fewest_moves(state, target)
        return ((1 - anywhere) * leading - anywhere * missing) * math.log(5 * len(self.symbols))

    def fewest_moves(self, state: str, target: str) -> int:
        """A lower bound: each missing symbol needs a push, and each spare one a pop."""
        counts = map(state.count, self.symbols)
        return sum(map(abs, map(sub, counts, _counts(target, self.symbols))))

    def show(self, moves: Iterable[Move]) -> str:
        """The note's printout, a line for each move."""
        state, lines = self.start, []
        for kind, data in moves:
            states = state, self.apply(state, (kind, data))
            before, after = (json.dumps(list(s), separators=(",", ":")) for s in states)
            lines.append(f"{before} --{{{kind}{'' if data is None else f' {data}'}}}--> {after}")
            state = states[1]
        return "\n".join(lines)

    def log_evidence(self, symbols: int) -> float:
        """log P(a random plan reaches a given target of that many symbols), in closed form.

        Whatever the kinds of move, each symbol that survives was drawn on its own. So the chance is
        that of ending at the right length, times one in five for each symbol.
        """
        from .symbols_last import solve  # not at the top, as the book's page loads no planner

        if self.start:
            raise ValueError("The closed form holds only for an empty start")
        return solve(self.symbols, symbols, self.lengths("." * symbols))[1]
