"""Events: things that happen in an episode, at no timestep in particular."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np

from ..data.schema import Schema, as_label
from ..data.snippets import END, GOES_ON, Snippets
from ..data.trajectories import Trajectories
from ..predictor import Predictor, abilities_of
from ..windows import Record
from .filling import fill, groups
from .marginal import ask
from .query import Query, gather, satisfied

Covers = list[list[dict[str, Any]]]
"""Lists of arguments to :func:`ever`. In each list, at least one is sure to have happened."""
MAX_PINS = 20_000


@dataclass(frozen=True)
class Event:
    """Make one with :func:`ever` or :func:`never`, and join them with ``&``, ``|`` and ``~``.

    Attributes:
        holds: from episodes, boolean ``[E]``. Calling the event does the same.
        if_so: what must have happened if it holds, which is where to look for it.
        if_not: what must have happened if it does not.
    """

    holds: Callable[[Trajectories], Any]
    if_so: Covers
    if_not: Covers

    def __call__(self, episodes: Trajectories) -> np.ndarray:
        found = np.asarray(self.holds(episodes))
        if found.shape != (len(episodes),) or found.dtype != bool:
            raise ValueError(
                f"An event gives a boolean for each episode, not {found.dtype} {found.shape}"
            )
        return found

    def __invert__(self) -> Event:
        return Event(lambda episodes: ~self(episodes), self.if_not, self.if_so)

    def __and__(self, other: Any) -> Event:
        other = as_event(other)
        either = [mine + theirs for mine, theirs in product(self.if_not, other.if_not)]
        return Event(lambda each: self(each) & other(each), self.if_so + other.if_so, either)

    def __or__(self, other: Any) -> Event:
        return ~(~self & ~as_event(other))

    def __bool__(self) -> bool:
        raise TypeError("Join events with &, | and ~, and not with and, or and not")

    __rand__, __ror__ = __and__, __or__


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
    return Event(lambda found: visits(found, steps_of(found.schema, values)) > 0, [[values]], [])


def never(**values: Any) -> Event:
    """The opposite of :func:`ever`.

    Args:
        **values: by factor, a value, or a list of which any will do.

    Returns:
        The event.
    """
    return ~ever(**values)


def as_event(event: Any, within: Any = None) -> Event:
    if isinstance(event, Query):
        steps = event.last_timestep + 1
        return Event(lambda e: satisfied(gather(event, e.schema, steps, len(e)), e, within), [], [])
    if not callable(event):
        raise TypeError(f"Expected an event, a Query or a function of episodes, not {event!r}")
    return event if isinstance(event, Event) else Event(event, [], [])


def steps_of(schema: Schema, values: dict[str, Any]) -> np.ndarray:
    """``[J, F]``: each step that has these values, with NaN for the other factors."""
    options: list[Any] = [[np.nan]] * len(schema.factors)
    for name, given in values.items():
        factor = schema.factors[column := schema.index(name)]
        is_list = isinstance(given, list | set | range) and as_label(given) not in (
            factor.labels or ()
        )
        options[column] = sorted(set(map(factor.token, given if is_list else [given])))
    return np.array(list(product(*options)), float).reshape(-1, len(options))


def visits(found: Trajectories, steps: np.ndarray) -> np.ndarray:
    """``[E]``: how many times each episode has one of these steps."""
    counts = sum((np.isnan(step) | (found.tokens == step)).all(1) for step in steps)
    return np.bincount(found.episode_of, counts + np.zeros(len(found.tokens)), len(found))


def likeliest_places(
    predictor: Predictor, wanted: Snippets, event: Event, steps: int
) -> tuple[np.ndarray, np.ndarray] | None:
    """Steps ``[J, F]`` of which the event needs one, and their chances at each time, ``[J, T]``.

    None if plain samples will find the event as soon, or if the predictor cannot be steered there.
    """
    schema, able, record = predictor.schema, abilities_of(predictor), Record.of(predictor, wanted)
    if not {"late", "waypoints", "partial"} <= able.skills or wanted.steps > able.reach:
        return None
    (states, rest), t, found = groups(predictor), np.arange(steps), []
    for cover in event.if_so:
        pins = np.vstack([steps_of(schema, each) for each in cover])
        is_real = [factor.labels is None for factor in schema.factors]
        if not 0 < len(pins) * steps <= MAX_PINS or not np.isnan(pins[:, is_real]).all():
            continue
        real = Snippets.of(pins[:, None]).cells[:, 0].repeat(steps, 0)
        real[schema.final_state & ~np.isnan(real[:, len(schema.states) : END]).all(1), END] = (
            GOES_ON
        )
        window, now = record.cut(rows := np.tile(t, len(pins)))
        agrees = ~(abs(real - record.cells[rows]) > 0).any(1)
        chance = np.exp(np.nansum(fill(predictor, window, now, states + rest, real), 1)) * agrees
        ends = ask(record, t)[END]
        reached = 1 if ends is None else np.append(1, ends[:-1, 0].cumprod())
        found.append((pins, chance.reshape(-1, steps) * reached))
    best = min(found, key=lambda each: each[1].sum(), default=None)
    return best if best is not None and best[1].sum() < 1 else None
