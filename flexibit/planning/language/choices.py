"""What a model is written with. Each call is passed on to whichever method is running it."""

from __future__ import annotations

import math
from bisect import bisect
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cached_property, lru_cache, wraps
from itertools import accumulate
from math import floor
from operator import itemgetter
from typing import Any, Generic, TypeVar

T = TypeVar("T")
Program = Callable[[], Any]
"""A model: a function of no arguments, whose only randomness is the choices that it asks for."""
STOPPED = object()
"""The value of a run that was ended early."""
MAX_OPTIONS = 2**40  # a choice is made with 53 random bits, which must be plenty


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

    @staticmethod
    def of(given: Weighted[Any] | Mapping[Any, float]) -> Weighted[Any]:
        if not isinstance(given, (Weighted, Mapping)):
            raise TypeError(f"Expected a distribution, such as {{value: weight}}, not {given!r}")
        return given if isinstance(given, Weighted) else Weighted(given, given.values())

    @cached_property
    def by_item(self) -> dict[T, float]:
        """The probability of each distinct item that has any."""
        return tally(zip(self.items, self.probabilities, strict=True))


Options = int | Weighted[Any]
"""What a choice is between: so many equally likely options, or weighted ones."""


def pick(number: float, options: Options) -> int:
    """The index of the option that a uniform random number chooses."""
    return floor(number * options) if isinstance(options, int) else bisect(options.edges, number)


def tally(weighted: Iterable[tuple[T, float]]) -> dict[T, float]:
    """From values and their weights: each distinct value's share, largest first."""
    totals: dict[T, float] = defaultdict(float)
    for value, weight in weighted:
        totals[value] += weight
    total, ranked = sum(totals.values()), sorted(totals.items(), key=itemgetter(1), reverse=True)
    return {value: weight / total for value, weight in ranked if weight}


def frozen(value: Any) -> Hashable:
    """What a model returned, in a form that it cannot change later."""
    try:
        hash(value := tuple(value) if isinstance(value, list) else value)
    except TypeError:
        if isinstance(value, tuple):
            return tuple(map(frozen, value))
        if hasattr(value, "tolist"):  # an array
            return frozen(value.tolist())
        raise TypeError(f"Expected numbers, strings, lists or tuples, not {value!r}") from None
    return value


class Stop(BaseException):
    """Ends a run early. It is no ``Exception``, so that a model's own ``except`` lets it by."""


class Handler:
    """Runs a model forwards. The other methods change how it chooses, or when it stops."""

    def __init__(self, random: Callable[[], float]) -> None:
        self.random, self.score = random, 0.0
        self.is_plain = type(self).choose is Handler.choose  # then a uniform choice skips a call
        # What mem has settled in the run around this one holds in here too.
        self.inherited: dict[Any, Any] = _current().memory if in_a_model() else {}
        self.memory: dict[Any, Any] = self.inherited

    def run(self, model: Program) -> Any:
        """The value of one run, or ``STOPPED``. Its weight is left in ``score``."""
        self.score, self.memory = 0.0, self.inherited.copy()
        try:
            return frozen(model())
        except Stop:
            return STOPPED

    def choose(self, options: Options) -> int:
        return pick(self.random(), options)

    def factor(self, score: float) -> None:
        self.score += score

    def credit(self, score: float) -> None:
        """Only SMC has a use for partial credit."""


class _Outside:
    def __getattr__(self, *_: Any) -> Any:
        raise RuntimeError("A random choice or a factor works only inside a model, under infer()")

    __setattr__ = __getattr__


_handler: ContextVar[Any] = ContextVar("handler", default=_Outside())  # noqa: B039
_current: Callable[[], Handler] = _handler.get
_SEQUENCES = {tuple, str, list}


def in_a_model() -> bool:
    return isinstance(_current(), Handler)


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
    if not 1 <= n <= MAX_OPTIONS or n % 1:
        raise ValueError(f"random_integer needs a whole number from 1 to 2**40, not {n!r}")
    handler = _current()
    return floor(handler.random() * n) if handler.is_plain else handler.choose(int(n))


def uniform_draw(items: Sequence[T]) -> T:
    """Choose among equally likely items.

    Args:
        items: one or more.

    Returns:
        One of them.
    """
    if type(items) not in _SEQUENCES or not items:
        if not isinstance(items, range):
            items = tuple(items)  # a table's column is then indexed by position
        if not 0 < len(items) <= MAX_OPTIONS:
            raise ValueError(f"uniform_draw needs 1 to 2**40 items, and was given {len(items):,}")
    if (handler := _current()).is_plain:
        return items[floor(handler.random() * len(items))]
    return items[handler.choose(len(items))]


@lru_cache
def _indices(n: int, weights: tuple[float, ...]) -> Weighted[int]:
    """A model asks for the same few weights in run after run, so each is set up only once."""
    return Weighted(range(n), weights)


def flip(p: float = 0.5) -> bool:
    """Toss a coin.

    Args:
        p: the chance of True.

    Returns:
        True or False.
    """
    if not 0 <= p <= 1:
        raise ValueError(f"flip needs a probability between 0 and 1, not {p!r}")
    return _current().choose(_indices(2, (1 - float(p), float(p)))) == 1


def categorical(items: Sequence[T], weights: Sequence[float]) -> T:
    """Choose among items that are not equally likely.

    Args:
        items: one or more.
        weights: one for each item, by position.

    Returns:
        One of the items, in proportion to its weight.
    """
    items = tuple(items)
    return items[_current().choose(_indices(len(items), tuple(map(float, weights))))]


def draw(weighted: Any) -> Any:
    """Choose from a distribution that has been set up already.

    Args:
        weighted: a :class:`Weighted`, a :class:`Posterior`, or ``{value: weight}``.

    Returns:
        One of its values.
    """
    if hasattr(weighted, "program"):
        return weighted.program()
    weighted = Weighted.of(weighted)
    return weighted.items[_current().choose(weighted)]


def mem(function: Callable[..., T]) -> Callable[..., T]:
    """Make a random function keep its answers: one for each argument, until the run ends.

    ``functools.cache`` would keep them for all later runs too. That suits a function whose choices
    are all inside a call to :func:`infer`, and no other.

    Args:
        function: one that makes random choices.

    Returns:
        The same function, with a memory.

    Example:
        >>> from flexibit.planning import flip, infer, mem
        >>> rains = mem(lambda day: flip(0.25))
        >>> round(infer(lambda: rains("Monday") and rains("Monday")).probability(True), 3)
        0.25
    """

    @wraps(function)
    def remembering(*args: Any, **options: Any) -> T:
        memory, key = _current().memory, frozen((remembering, args, sorted(options.items())))
        if key not in memory:
            memory[key] = function(*args, **options)
        return memory[key]

    return remembering


def condition(holds: object) -> None:
    """Keep only some runs.

    Args:
        holds: whether to keep this one.
    """
    if not holds:
        _current().score = -math.inf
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
    if log_p := getattr(distribution, "logpmf", getattr(distribution, "logpdf", None)):
        return factor(float(log_p(value)))
    if hasattr(distribution, "probability"):
        p = distribution.probability(value)
    else:
        p = Weighted.of(distribution).by_item.get(frozen(value), 0)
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
