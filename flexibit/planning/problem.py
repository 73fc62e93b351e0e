"""A planning problem: a prior over plans, and a score for where each one ends."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from .language.choices import Weighted, condition, draw, factor, uniform_draw

Moves = tuple[Any, ...]


class PlanWorld(Protocol):
    """What :func:`plan` needs of a world. States and moves must be hashable.

    A move must always lead to the same state, so a world with randomness of its own is refused.

    It may also have any of ``lengths(target)``, the plan lengths to consider;
    ``credit(state, target)``, SMC's partial credit, which is otherwise minus the distance
    in typical moves;
    ``fewest_moves(state, target)``, a lower bound that lets the exact method skip hopeless
    states; ``target(given)``, to check a target; and ``show(moves)``, to print a plan.
    """

    @property
    def start(self) -> Hashable: ...

    def moves(self, state: Any) -> Sequence[Any] | Mapping[Any, float] | Weighted[Any]:
        """The moves that apply: a list of equally likely ones, or ``{move: weight}``."""
        ...

    def apply(self, state: Any, move: Any) -> Hashable:
        """The next state."""
        ...

    def distance(self, state: Any, target: Any) -> float:
        """0 where the target is hit, and more the further off it is."""
        ...


def method_of(world: PlanWorld, name: str) -> Callable[..., Any] | None:
    """One of a world's optional methods. An attribute of that name is the world's own affair."""
    found = getattr(world, name, None)
    return found if callable(found) else None


@dataclass(frozen=True)
class Problem:
    """A miss scores ``-weight * distance``, so an infinite weight conditions on a hit."""

    world: PlanWorld
    target: Any
    lengths: tuple[int, ...]
    weight: float = math.inf

    @staticmethod
    def of(
        world: PlanWorld,
        target: Any,
        lengths: int | Iterable[int] | None = None,
        weight: float = math.inf,
    ) -> Problem:
        target = check(target) if (check := method_of(world, "target")) else target
        if lengths is None:
            if (own := getattr(world, "lengths", None)) is None:
                raise ValueError("Say how many moves a plan may have, such as lengths=range(10)")
            lengths = own(target) if callable(own) else own
        listed = sorted(set(lengths)) if isinstance(lengths, Iterable) else [lengths]
        if not listed or not all(length >= 0 and length % 1 == 0 for length in listed):
            raise ValueError(f"lengths={lengths!r} must be one or more whole numbers, 0 or more")
        return Problem(world, target, tuple(map(int, listed)), weight)

    def options(self, state: Any) -> Weighted[Any] | None:
        """The prior over moves, or None at a dead end."""
        moves = self.world.moves(state)
        if isinstance(moves, Weighted):
            return moves
        weights = moves.values() if isinstance(moves, Mapping) else [1] * len(moves)
        return Weighted(moves, weights) if len(moves) else None

    def prior(self, state: Any) -> dict[Any, float]:
        """The same as ``{move: probability}``."""
        return options.by_item if (options := self.options(state)) else {}

    def score(self, state: Any) -> float:
        distance = self.world.distance(state, self.target)
        if not distance >= 0:
            raise ValueError(f"A distance must be 0 or more, but {state!r} is at {distance!r}")
        return -self.weight * distance if distance else 0.0

    def model(self) -> tuple[Moves, Any]:
        """The problem as a probabilistic program. It returns the plan, and where that ends."""
        state, moves = self.world.start, []
        for _ in range(uniform_draw(self.lengths)):
            condition(options := self.options(state))
            moves.append(move := draw(options))
            state = self.world.apply(state, move)
        factor(self.score(state))
        return tuple(moves), state

    def follow(self, plan: Iterable[Any]) -> tuple[Any, float]:
        """Where a plan ends, and the log of its prior probability."""
        state, moves = self.world.start, tuple(plan)
        log_prior = -math.log(len(self.lengths)) if len(moves) in self.lengths else -math.inf
        for move in moves:
            if not (p := self.prior(state).get(move)):
                return state, -math.inf
            state, log_prior = self.world.apply(state, move), log_prior + math.log(p)
        return state, log_prior

    def hits(self, state: Any) -> bool:
        return self.world.distance(state, self.target) == 0
