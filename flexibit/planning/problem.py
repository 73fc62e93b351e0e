"""A planning problem: a prior over plans, and a score for where each one ends.

Every planner in the chapter *Planning as inference* targets the same posterior:
P(plan) is proportional to P(its length) * P(each move | its state) * exp(score(its end)).
"""

import math
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol

from .language.choices import condition, draw, factor, uniform_draw
from .language.distributions import Weighted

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


def optional_method(world: PlanWorld, name: str) -> Callable[..., Any] | None:
    """One of a world's optional methods. An attribute of that name is the world's own affair."""
    attribute = getattr(world, name, None)
    return attribute if callable(attribute) else None


@dataclass(frozen=True)
class Problem:
    """What a planner is asked.

    Attributes:
        world: the one to plan in.
        target: as the world's ``distance`` understands it.
        lengths: the numbers of moves that a plan may have, in rising order. All are equally likely.
        weight: a miss scores ``-weight * distance``, so an infinite weight conditions on a hit.
    """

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
        """A problem from a user's arguments, checked, and by default with the world's lengths."""
        check_target = optional_method(world, "target")
        if check_target:
            target = check_target(target)
        if lengths is None:
            default = getattr(world, "lengths", None)
            if default is None:
                raise ValueError("Say how many moves a plan may have, such as lengths=range(10)")
            lengths = default(target) if callable(default) else default
        return Problem(world, target, _checked_lengths(lengths), weight)

    @cached_property
    def log_length_prior(self) -> float:
        """The log-probability of any one of the lengths."""
        return -math.log(len(self.lengths))

    def options(self, state: Any) -> Weighted[Any] | None:
        """The prior over moves, or None at a dead end."""
        moves = self.world.moves(state)
        if isinstance(moves, Weighted):
            return moves
        count = len(moves)
        if not count:
            return None
        if isinstance(moves, Mapping):
            return Weighted.of(moves)
        return Weighted(moves, [1] * count)

    def prior(self, state: Any) -> dict[Any, float]:
        """The same as ``{move: probability}``."""
        options = self.options(state)
        return options.by_item if options else {}

    def score(self, state: Any) -> float:
        """The log weight of a plan that ends in this state."""
        distance = self.world.distance(state, self.target)
        if not distance >= 0:
            raise ValueError(f"A distance must be 0 or more, but {state!r} is at {distance!r}")
        if not distance:  # an infinite weight times 0 would be NaN
            return 0.0
        return -self.weight * distance

    def model(self) -> tuple[Moves, Any]:
        """The problem as a probabilistic program. It returns the plan, and where that ends."""
        state = self.world.start
        moves = []
        length = uniform_draw(self.lengths)
        for _ in range(length):
            options = self.options(state)
            condition(options)  # a dead end has none
            move = draw(options)
            moves.append(move)
            state = self.world.apply(state, move)
        factor(self.score(state))
        return tuple(moves), state

    def follow(self, plan: Iterable[Any]) -> tuple[Any, float]:
        """Where a plan ends, and the log of its prior probability."""
        moves = tuple(plan)
        state = self.world.start
        log_prior = self.log_length_prior if len(moves) in self.lengths else -math.inf
        for move in moves:
            p = self.prior(state).get(move)
            if not p:
                return state, -math.inf
            log_prior += math.log(p)
            state = self.world.apply(state, move)
        return state, log_prior

    def hits(self, state: Any) -> bool:
        return self.world.distance(state, self.target) == 0


def _checked_lengths(lengths: Any) -> tuple[int, ...]:
    """One length or several, as distinct whole numbers in rising order."""
    listed = [lengths]
    if isinstance(lengths, Iterable):
        listed = sorted(set(lengths))
    are_counts = all(length >= 0 and length % 1 == 0 for length in listed)
    if not listed or not are_counts:
        raise ValueError(f"lengths={lengths!r} must be one or more whole numbers, 0 or more")
    return tuple(map(int, listed))
