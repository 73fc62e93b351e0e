"""Events: things that happen in an episode, at no timestep in particular.

The chapter is *Distributions*.
"""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np

from ..data.schema import Schema, as_label
from ..data.trajectories import Trajectories
from ..episodes.wrapper import EpisodePredictor
from ..queries.lengths import MAX_STEPS, lengths_for
from ..queries.query import Query, Tolerances, gather, satisfied

Clauses = tuple[tuple[dict[str, Any], ...], ...]
"""Arguments to :func:`ever`, in conjunctive normal form: one of each clause has happened."""


@dataclass(frozen=True)
class Event:
    """Make one with :func:`ever` or :func:`never`, and join them with ``&``, ``|`` and ``~``.

    Call it on :class:`Trajectories` for a boolean ``[E]``: whether it holds in each episode.

    Attributes:
        test: from episodes, the timesteps in which things may happen, and tolerances, to that.
        if_so: what must have happened if it holds, which is where to look for it.
        if_not: what must have happened if it does not.
        queries: those among its parts.
    """

    test: Callable[[Trajectories, int, Tolerances | None], Any]
    if_so: Clauses = ()
    if_not: Clauses = ()
    queries: tuple[Query, ...] = ()

    def __call__(
        self, episodes: Trajectories, steps: int = MAX_STEPS, within: Tolerances | None = None
    ) -> np.ndarray:
        holds = np.asarray(self.test(episodes, steps, within))
        if holds.shape != (len(episodes),) or holds.dtype != bool:
            raise ValueError(
                f"An event gives a boolean for each episode, not {holds.dtype} {holds.shape}"
            )
        return holds

    def __invert__(self) -> Event:
        return Event(lambda *asked: ~self(*asked), self.if_not, self.if_so, self.queries)

    def __and__(self, other: Any) -> Event:
        other = as_event(other)
        either = tuple(mine + theirs for mine, theirs in product(self.if_not, other.if_not))
        return Event(
            lambda *asked: self(*asked) & other(*asked),
            self.if_so + other.if_so,
            either,
            self.queries + other.queries,
        )

    def __or__(self, other: Any) -> Event:
        return ~(~self & ~as_event(other))

    def __bool__(self) -> bool:
        raise TypeError("Join events with &, | and ~, and not with and, or and not")

    __rand__ = __and__
    __ror__ = __or__


def ever(**values: Any) -> Event:
    """The event that at some step, these factors all have these values.

    Args:
        **values: by factor, a value, or a list of which any will do.

    Returns:
        The event.

    Example:
        >>> found = fb.probability(fb.Exact(fb.DoorKey()), fb.ever(agent=(4, 4)))
        >>> round(found.value, 2)
        0.04
    """

    def test(episodes: Trajectories, steps: int, _: Any) -> np.ndarray:
        return visits(episodes.first(steps), patterns(episodes.schema, values)) > 0

    return Event(test, if_so=((values,),))


def never(**values: Any) -> Event:
    """The opposite of :func:`ever`.

    Args:
        **values: by factor, a value, or a list of which any will do.

    Returns:
        The event.
    """
    return ~ever(**values)


def as_event(event: Any) -> Event:
    """A query is judged on the whole episode, since it names its own timesteps."""
    if isinstance(event, Event):
        return event
    if isinstance(event, Query):

        def test(episodes: Trajectories, _: int, within: Tolerances | None) -> np.ndarray:
            evidence = gather(event, episodes.schema, event.last_timestep + 1, len(episodes))
            return satisfied(evidence, episodes, within)

        return Event(test, queries=(event,))
    if not callable(event):
        raise TypeError(f"Expected an event, a Query or a function of episodes, not {event!r}")
    return Event(lambda episodes, steps, _: event(episodes.first(steps)))


def lengths_with_event(
    predictor: EpisodePredictor, given: Query, event: Event | None, steps: int | None, usual: int
) -> tuple[int, int]:
    """As ``lengths_for``, with room for the event's pins, unless that would move a given end."""
    queries = [given]
    if event is not None and not given.is_about_the_end:
        queries += event.queries
    return lengths_for(predictor, queries, steps, usual)


def patterns(schema: Schema, values: dict[str, Any]) -> np.ndarray:
    """``[J, F]``: each step that has these values, with NaN for the other factors."""
    options: list[Any] = [[np.nan]] * len(schema.factors)
    for name, given in values.items():
        column = schema.index(name)
        factor = schema.factors[column]
        is_label = as_label(given) in (factor.labels or ())
        is_list = isinstance(given, list | set | range) and not is_label
        options[column] = sorted({factor.token(value) for value in (given if is_list else [given])})
    return np.array(list(product(*options)), float).reshape(-1, len(options))


def visits(episodes: Trajectories, wanted: np.ndarray) -> np.ndarray:
    """``[E]``: how many times each episode matches one of the patterns ``[J, F]``."""
    matches = np.zeros(len(episodes.tokens))
    for pattern in wanted:
        matches += np.all(np.isnan(pattern) | (episodes.tokens == pattern), 1)
    return np.bincount(episodes.episode_of, matches, len(episodes))
