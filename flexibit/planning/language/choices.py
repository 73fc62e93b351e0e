"""What a model is written with. Each call is passed on to whichever method is running it."""

from __future__ import annotations

import math
from bisect import bisect
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cached_property
from itertools import accumulate
from typing import Any, Generic, Protocol, TypeVar

T = TypeVar("T")
Program = Callable[[], Any]
"""A model: a function of no arguments, whose only randomness is the choices that it asks for."""


class Weighted(Generic[T]):
    """Items with their probabilities, checked once so that they can be drawn from many times.

    Args:
        items: what can be drawn.
        weights: one for each item, by position. They need not sum to 1.
    """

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


class Distribution(Protocol):
    """Anything that can be drawn from, such as a :class:`Posterior`."""

    @property
    def weighted(self) -> Weighted[Any]: ...


class Stop(BaseException):
    """Ends a run early. It is no ``Exception``, so that a model's own ``except`` lets it by."""


class Handler:
    """Runs a model forwards. The other methods change how it chooses, or when it stops."""

    def __init__(self, random: Callable[[], float]) -> None:
        self.random, self.score = random, 0.0
        self.is_plain = type(self) is Handler  # then a uniform choice can skip a call

    def choose(self, items: Sequence[Any], weighted: Weighted[Any] | None) -> int:
        """The index of one of the items, which are equally likely unless ``weighted``."""
        if weighted is None:
            return int(self.random() * len(items))
        return bisect(weighted.edges, self.random())

    def factor(self, score: float) -> None:
        self.score += score

    def credit(self, score: float) -> None:
        """Only SMC has a use for partial credit."""


def chance(index: int, items: Sequence[Any], weighted: Weighted[Any] | None) -> float:
    return 1 / len(items) if weighted is None else weighted.probabilities[index]


class _Outside(Handler):
    def choose(self, *_: Any, **__: Any) -> Any:
        raise RuntimeError("Choices and factors work only inside a model: pass it to infer()")

    factor = credit = choose


_handler: ContextVar[Handler] = ContextVar("handler", default=_Outside(float))  # noqa: B039
_current = _handler.get
_UNCHANGING = {tuple, str, range}


@contextmanager
def running(handler: Handler) -> Iterator[None]:
    token = _handler.set(handler)
    try:
        yield
    finally:
        _handler.reset(token)


def random_integer(n: int) -> int:
    """Choose a whole number.

    Args:
        n: how many there are to choose from.

    Returns:
        One of 0 to n - 1, uniformly.
    """
    if n < 1 or n % 1:
        raise ValueError(f"random_integer needs a whole number, 1 or more, not {n!r}")
    handler = _current()
    return int(handler.random() * n) if handler.is_plain else handler.choose(range(int(n)), None)


def uniform_draw(items: Sequence[T]) -> T:
    """Choose among equally likely items.

    Args:
        items: one or more.

    Returns:
        One of them.
    """
    if type(items) not in _UNCHANGING:
        items = tuple(items)
    if not items:
        raise ValueError("uniform_draw was given nothing to draw from")
    if (handler := _current()).is_plain:
        return items[int(handler.random() * len(items))]
    return items[handler.choose(items, None)]


def flip(p: float = 0.5) -> bool:
    """Toss a coin.

    Args:
        p: the chance of True.

    Returns:
        True or False.
    """
    if not 0 <= p <= 1:
        raise ValueError(f"flip needs a probability between 0 and 1, not {p!r}")
    return _current().choose((False, True), Weighted((False, True), (1 - p, p))) == 1


def categorical(items: Sequence[T], weights: Sequence[float]) -> T:
    """Choose among items that are not equally likely.

    Args:
        items: one or more.
        weights: one for each item, by position.

    Returns:
        One of the items, in proportion to its weight.
    """
    weighted = Weighted(items, weights)
    return weighted.items[_current().choose(weighted.items, weighted)]


def draw(weighted: Weighted[T] | Distribution) -> T:
    """Choose from a distribution that has been set up already.

    Args:
        weighted: a :class:`Weighted`, or a :class:`Posterior`.

    Returns:
        One of its values.
    """
    weighted = weighted if isinstance(weighted, Weighted) else weighted.weighted
    return weighted.items[_current().choose(weighted.items, weighted)]


def condition(holds: object) -> None:
    """Keep only some runs.

    Args:
        holds: whether to keep this one.
    """
    if not holds:
        _current().factor(-math.inf)
        raise Stop


def factor(score: float) -> None:
    """Weigh this run.

    Args:
        score: its probability is multiplied by exp(score).
    """
    if not score < math.inf:
        raise ValueError(f"factor needs a number below infinity, not {score!r}")
    _current().factor(score)
    if score == -math.inf:
        raise Stop


def observe(distribution: Any, value: Any) -> None:
    """Condition on a draw having given this value, without making the draw.

    Args:
        distribution: a :class:`Weighted`, a :class:`Posterior`, ``{value: weight}``, or one of
            SciPy's frozen distributions.
        value: what was seen.
    """
    if isinstance(distribution, Mapping):
        distribution = Weighted(distribution, distribution.values())
    if isinstance(distribution, Weighted):
        p = distribution.by_item.get(value, 0)
    elif hasattr(distribution, "probability"):
        p = distribution.probability(value)
    elif log_p := getattr(distribution, "logpmf", getattr(distribution, "logpdf", None)):
        return factor(float(log_p(value)))
    else:
        raise TypeError(f"observe needs a distribution first, not {distribution!r}")
    return factor(math.log(p) if p else -math.inf)


def partial_credit(score: float) -> None:
    """Tell SMC how promising this run looks so far, on a log scale.

    Each credit replaces the one before and the last is taken back at the end, so the posterior is
    the same with or without them.

    Args:
        score: the credit.
    """
    if not math.isfinite(score):
        raise ValueError(f"partial_credit needs a finite number, not {score!r}")
    _current().credit(score)
