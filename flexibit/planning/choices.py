"""What a model is written with. Each call is passed on to whichever method is running it."""

from __future__ import annotations

import math
from bisect import bisect
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cached_property
from itertools import accumulate
from typing import Any, Generic, TypeVar

T = TypeVar("T")
Program = Callable[[], Any]
"""A model: a function of no arguments, whose only randomness is the choices that it asks for."""


class Weighted(Generic[T]):
    """Items with their probabilities, checked once so that they can be drawn from many times."""

    def __init__(self, items: Iterable[T], weights: Iterable[float]) -> None:
        self.items, given = tuple(items), [float(weight) for weight in weights]
        total = sum(given)
        if len(given) != len(self.items) or not 0 < total < math.inf or min(given) < 0:
            raise ValueError(
                f"Each of the {len(self.items)} items needs a finite weight, none below 0 and "
                f"at least one above, but the weights are {given}"
            )
        self.probabilities = [weight / total for weight in given]
        running = list(accumulate(given))
        self.edges = [edge / running[-1] for edge in running]

    @cached_property
    def by_item(self) -> dict[T, float]:
        """The probability of each distinct item that has any."""
        totals: dict[T, float] = {}
        for item, p in zip(self.items, self.probabilities, strict=True):
            if p:
                totals[item] = totals.get(item, 0) + p
        return totals


class Stop(BaseException):
    """Ends a run early. It is no ``Exception``, so that a model's own ``except`` lets it by."""


class Run:
    """Runs a model forwards. The other methods change how it chooses, or when it stops."""

    def __init__(self, random: Callable[[], float]) -> None:
        self.random, self.score = random, 0.0

    def choose(self, n: int, weighted: Weighted[Any] | None) -> int:
        """The index of one of n options, which are equally likely unless ``weighted``."""
        return int(self.random() * n) if weighted is None else bisect(weighted.edges, self.random())

    def factor(self, score: float) -> None:
        self.score += score

    def credit(self, score: float) -> None:
        """Only SMC has a use for partial credit."""


def chance(index: int, n: int, weighted: Weighted[Any] | None) -> float:
    """The probability of an option, which is 0 if it is out of range."""
    return 0.0 if index >= n else 1 / n if weighted is None else weighted.probabilities[index]


class _Outside(Run):
    def choose(self, *_: Any, **__: Any) -> Any:
        raise RuntimeError("Choices and factors work only inside a model: pass it to infer()")

    factor = credit = choose


_run: ContextVar[Run] = ContextVar("run", default=_Outside(float))  # noqa: B039
_current = _run.get


@contextmanager
def running(run: Run) -> Iterator[None]:
    token = _run.set(run)
    try:
        yield
    finally:
        _run.reset(token)


def random_integer(n: int) -> int:
    """One of 0 to n - 1, uniformly."""
    if n < 1 or n % 1:
        raise ValueError(f"random_integer needs a whole number, 1 or more, not {n!r}")
    return _current().choose(n, None)


def uniform_draw(items: Sequence[T]) -> T:
    """One of the items, uniformly."""
    if n := len(items):
        return items[_current().choose(n, None)]
    raise ValueError("uniform_draw was given nothing to draw from")


def flip(p: float = 0.5) -> bool:
    """True with probability p."""
    if not 0 <= p <= 1:
        raise ValueError(f"flip needs a probability between 0 and 1, not {p!r}")
    return _current().choose(2, Weighted((False, True), (1 - p, p))) == 1


def categorical(items: Sequence[T], weights: Sequence[float]) -> T:
    """One of the items, in proportion to its weight."""
    return items[_current().choose(len(items), Weighted(items, weights))]


def draw(weighted: Weighted[T]) -> T:
    """One item of a :class:`Weighted`. This is :func:`categorical` without the set-up."""
    return weighted.items[_current().choose(len(weighted.items), weighted)]


def condition(holds: object) -> None:
    """Keep only the runs in which this holds."""
    if not holds:
        _current().factor(-math.inf)
        raise Stop


def factor(score: float) -> None:
    """Multiply this run's probability by exp(score)."""
    if not score < math.inf:
        raise ValueError(f"factor needs a number below infinity, not {score!r}")
    _current().factor(score)
    if score == -math.inf:
        raise Stop


def partial_credit(score: float) -> None:
    """Tell SMC how promising this run looks so far, on a log scale.

    Each credit replaces the one before and the last is taken back at the end, so the posterior is
    the same with or without them.
    """
    if not math.isfinite(score):
        raise ValueError(f"partial_credit needs a finite number, not {score!r}")
    _current().credit(score)
