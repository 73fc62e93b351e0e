"""What a model is written with: random choices, and the conditions and factors that weigh a run.

The names are those of WebPPL (Goodman and Stuhlmüller, 2014). Each call is passed on to the
handler that is running the model. The chapter *Planning as inference* introduces them.
"""

import math
import warnings
from collections.abc import Callable, Sequence
from functools import lru_cache, wraps
from math import floor
from typing import Any

from .distributions import Weighted
from .handler import Stop, call_in_outer_run, current_handler
from .values import frozen

MAX_OPTIONS = 2**40  # a choice is made with 53 random bits, so any more would be drawn unevenly
_INDEXED_BY_POSITION = {tuple, str, list}
DRAWN_TWICE = (
    "An inner infer called this mem function first, so it drew an answer of its own, and the outer "
    "model now gets another. For them to share one, call mem inside the outer model."
)


def random_integer(n: int) -> int:
    """Choose a whole number.

    Args:
        n: how many there are to choose from.

    Returns:
        One of 0 to n - 1, uniformly.
    """
    if not 1 <= n <= MAX_OPTIONS or n % 1:
        raise ValueError(f"random_integer needs a whole number from 1 to 2**40, not {n!r}")
    handler = current_handler()
    if handler.samples_prior:
        return floor(handler.random() * n)
    return handler.choose(int(n))


def uniform_draw[T](items: Sequence[T]) -> T:
    """Choose among equally likely items.

    Args:
        items: one or more.

    Returns:
        One of them.
    """
    if type(items) not in _INDEXED_BY_POSITION or not items:
        items = _checked_items(items)
    handler = current_handler()
    count = len(items)
    if handler.samples_prior:
        return items[floor(handler.random() * count)]
    return items[handler.choose(count)]


def _checked_items[T](items: Sequence[T]) -> Sequence[T]:
    if not isinstance(items, range):  # a range may be too long to list
        items = tuple(items)  # a table's column is then indexed by position
    count = len(items)
    if not 0 < count <= MAX_OPTIONS:
        raise ValueError(f"uniform_draw needs 1 to 2**40 items, and was given {count:,}")
    return items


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
    p = float(p)
    tails_or_heads = _indices(2, (1 - p, p))
    return current_handler().choose(tails_or_heads) == 1


def categorical[T](items: Sequence[T], weights: Sequence[float]) -> T:
    """Choose among items that are not equally likely.

    Args:
        items: one or more.
        weights: one for each item, by position.

    Returns:
        One of the items, in proportion to its weight.
    """
    items = tuple(items)
    hashable_weights = tuple(map(float, weights))
    options = _indices(len(items), hashable_weights)
    index = current_handler().choose(options)
    return items[index]


def draw(weighted: Any) -> Any:
    """Choose from a distribution that has been set up already.

    Args:
        weighted: a :class:`Weighted`, a :class:`Posterior`, or ``{value: weight}``. There are no
            continuous choices, so put a continuous prior on a grid of values.

    Returns:
        One of its values.
    """
    if hasattr(weighted, "program"):  # a posterior
        return weighted.program()
    weighted = Weighted.of(weighted)
    index = current_handler().choose(weighted)
    return weighted.items[index]


def mem[T](function: Callable[..., T]) -> Callable[..., T]:
    """Make a random function keep its answers: one for each argument, until the run ends.

    ``functools.cache`` would keep them for all later runs too. That suits a function whose choices
    are all inside a call to :func:`infer`, and no other.

    If ``mem`` is called inside a model, the answers belong to that model's run, and every model
    nested in it shares them, whichever asks first. If it is called outside any model, a nested
    model sees the answers so far and draws the others for itself. An outer run that then asks for
    one of those gets a new answer, and a warning.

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
    owner = current_handler()

    @wraps(function)
    def memoised(*args: Any, **options: Any) -> T:
        handler = current_handler()
        if owner in handler.enclosing:
            return call_in_outer_run(owner, lambda: memoised(*args, **options))
        key = frozen((memoised, args, sorted(options.items())))
        if key not in handler.memory:
            if key in handler.drawn_inside:
                warnings.warn(DRAWN_TWICE, stacklevel=2)
            for outer in handler.enclosing:
                outer.drawn_inside.add(key)
            handler.memory[key] = function(*args, **options)
        return handler.memory[key]

    return memoised


def condition(holds: object) -> None:
    """Keep only some runs.

    Args:
        holds: whether to keep this one.
    """
    if not holds:
        current_handler().score = -math.inf
        raise Stop


def factor(score: float) -> None:
    """Weigh this run.

    Args:
        score: its probability is multiplied by exp(score).
    """
    if not score < math.inf:
        raise ValueError(f"factor needs a number below infinity, not {score!r}")
    current_handler().factor(score)
    if score == -math.inf:
        raise Stop


def observe(distribution: Any, value: Any) -> None:
    """Condition on a draw having given this value, without making the draw.

    Args:
        distribution: a :class:`Weighted`, a :class:`Posterior`, ``{value: weight}``, or one of
            SciPy's frozen distributions.
        value: what was seen.
    """
    factor(_log_likelihood(distribution, value))


def _log_likelihood(distribution: Any, value: Any) -> float:
    if hasattr(distribution, "logpmf"):
        return float(distribution.logpmf(value))
    if hasattr(distribution, "logpdf"):
        return float(distribution.logpdf(value))
    if hasattr(distribution, "probability"):
        p = distribution.probability(value)
    else:
        p = Weighted.of(distribution).by_item.get(frozen(value), 0)
    return math.log(p) if p else -math.inf


def partial_credit(score: float) -> None:
    """Tell SMC how promising this run looks so far, on a log scale.

    Each credit replaces the one before and the last is taken back at the end, so the posterior is
    the same with or without them.

    Args:
        score: the credit.
    """
    if not math.isfinite(score):
        raise ValueError(f"partial_credit needs a finite number, not {score!r}")
    current_handler().credit(score)
