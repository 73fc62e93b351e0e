"""The note's world: a list that grows at the back, shrinks at the front, and swaps neighbours.

The chapter *Planning as inference* plans in it by every method.
"""

import json
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from operator import sub
from typing import Any

from rapidfuzz.distance import Indel, Prefix

from .language.distributions import Weighted

Move = tuple[str, Any]
"""A kind of move, and its argument: the symbol to push, the index to swap, or None for a pop."""
MAX_TARGET = 300  # symbols; the exact method's work grows faster than their number squared
EMPTY_PLAN = "the empty plan"


@cache
def _moves(symbols: str, size: int) -> Weighted[Move]:
    """The kind of move is uniform over those that apply, and then its symbol or index is."""
    weights: dict[Move, float] = {}
    for symbol in symbols:
        weights["push", symbol] = 1 / len(symbols)
    if size:
        weights["pop", None] = 1
    pairs = size - 1
    for index in range(pairs):
        weights["swap", index] = 1 / pairs
    return Weighted.of(weights)


@lru_cache
def _symbol_counts(target: str, symbols: str) -> tuple[int, ...]:
    return tuple(map(target.count, symbols))


def apply_move(state: str, move: Move) -> str:
    kind, argument = move
    if kind == "push":
        return state + argument
    if kind == "pop":
        return state[1:]
    if kind != "swap" or not 0 <= argument < len(state) - 1:
        raise ValueError(f"{move!r} is not a move that {state!r} allows")
    left = state[argument]
    right = state[argument + 1]
    return state[:argument] + right + left + state[argument + 2 :]


def _as_json(state: str) -> str:
    return json.dumps(list(state), separators=(",", ":"))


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
        available = tuple(self.symbols + self.start)
        for symbol in given:
            if symbol not in available:
                raise ValueError(
                    f"No plan can reach {given!r}: {symbol!r} is not one of this world's symbols, "
                    f"{self.symbols!r}. Change the target, or pass symbols= to ListWorld."
                )
        return "".join(given)

    def lengths(self, target: str) -> range:
        """0 to 2n - 1 moves for n symbols, as in the note, and enough to clear the start."""
        from_empty = max(2 * len(target), 1)
        return range(from_empty + len(self.start))

    def credit(self, state: str, target: str) -> float:
        """For each leading symbol that is right, a little more than the odds against that push.

        Part of it is paid for a right symbol in any place, which keeps plans with swaps alive. That
        part shrinks as the target grows, since chance can only sort out a few symbols.
        """
        sortable = 2  # symbols that chance can put in order; credit for more keeps hopeless plans
        push_odds = 5 * len(self.symbols)  # 3 would be exact; 5 lets good pushes pull ahead
        leading = Prefix.similarity(state, target)
        missing = self.fewest_moves(state, target)
        size = len(target)
        share_anywhere = sortable / size if size > 2 * sortable else 0.5
        progress = (1 - share_anywhere) * leading - share_anywhere * missing
        return progress * math.log(push_odds)

    def fewest_moves(self, state: str, target: str) -> int:
        """A lower bound: each missing symbol needs a push, and each spare one a pop."""
        held = map(state.count, self.symbols)
        wanted = _symbol_counts(target, self.symbols)
        differences = map(sub, held, wanted, strict=True)
        return sum(map(abs, differences))

    def show(self, moves: Iterable[Move]) -> str:
        """The note's printout, a line for each move. With no moves, it says so."""
        before = self.start
        lines = []
        for kind, argument in moves:
            after = self.apply(before, (kind, argument))
            name = kind if argument is None else f"{kind} {argument}"
            lines.append(f"{_as_json(before)} --{{{name}}}--> {_as_json(after)}")
            before = after
        return "\n".join(lines) or EMPTY_PLAN

    def log_evidence(self, symbols: int) -> float:
        """log P(a random plan reaches a given target of that many symbols), in closed form.

        Whatever the kinds of move, each symbol that survives was drawn on its own. So the chance is
        that of ending at the right length, times one in five for each symbol.
        """
        from .symbols_last import solve  # not at the top, as the book's page loads no planner

        if self.start:
            raise ValueError("The closed form holds only for an empty start")
        lengths = self.lengths("." * symbols)
        _, log_evidence = solve(self.symbols, symbols, lengths)
        return log_evidence
