"""Categorical distributions: how one is stored, drawn from, and built from weighted values.

A draw inverts the cumulative distribution, so it uses exactly one uniform random number. Every
method in the chapter *Planning as inference* draws in this way.
"""

import math
from bisect import bisect
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from functools import cached_property
from itertools import accumulate
from operator import itemgetter
from typing import Any

from .values import frozen


class Weighted[T]:
    """Items with their probabilities, checked once so that they can be drawn from many times.

    The usual term is a categorical distribution.

    Args:
        items: what can be drawn.
        weights: one for each item, by position. They need not sum to 1.
    """

    def __init__(self, items: Iterable[T], weights: Iterable[float]) -> None:
        self.items = tuple(items)
        given = list(map(float, weights))
        total = sum(given)
        is_one_each = len(given) == len(self.items)
        if not is_one_each or not 0 < total < math.inf or min(given) < 0:
            raise ValueError(
                f"Each of the {len(self.items)} items needs a finite weight, none below 0 and "
                f"at least one above, but the weights are {given}"
            )
        self.probabilities = [weight / total for weight in given]
        partial_sums = list(accumulate(given))
        # Dividing by the last of them, and not by the total, ends the list on exactly 1.
        self.cumulative = [each / partial_sums[-1] for each in partial_sums]

    @staticmethod
    def of(given: Weighted[Any] | Mapping[Any, float]) -> Weighted[Any]:
        if isinstance(given, Weighted):
            return given
        if isinstance(given, Mapping):
            return Weighted(given, given.values())
        raise TypeError(
            "Expected a discrete distribution with a finite list of values, such as "
            f"{{value: weight}}, not {given!r}. One of SciPy's can be observed, but to draw from "
            "it, put it on a grid: draw({x: prior.pdf(x) for x in grid}), or with pmf for pdf."
        )

    @cached_property
    def by_item(self) -> dict[T, float]:
        """The probability of each distinct item that has any."""
        keys: Iterable[Any] = map(frozen, self.items)
        return normalise(zip(keys, self.probabilities, strict=True))


Options = int | Weighted[Any]
"""What a choice is between: so many equally likely options, or weighted ones."""


def pick(uniform: float, options: Options) -> int:
    """The index of the option that a uniform random number in [0, 1) chooses."""
    if isinstance(options, int):
        return math.floor(uniform * options)
    return bisect(options.cumulative, uniform)


def normalise[T](weighted_values: Iterable[tuple[T, float]]) -> dict[T, float]:
    """From values and their weights: each distinct value's probability, largest first."""
    totals: dict[T, float] = defaultdict(float)
    for value, weight in weighted_values:
        totals[value] += weight
    total = sum(totals.values())
    ranked = sorted(totals.items(), key=itemgetter(1), reverse=True)
    return {value: weight / total for value, weight in ranked if weight}


def log_sum_exp(logs: Collection[float]) -> float:
    """log(sum(exp(logs))), with no overflow."""
    largest = max(logs or [-math.inf])
    if largest == -math.inf:
        return largest
    scaled = [math.exp(each - largest) for each in logs]
    return largest + math.log(sum(scaled))
