"""Events: things that happen in an episode, at no timestep in particular."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
from scipy import stats

from ..data.schema import Schema, as_label
from ..data.snippets import END, GOES_ON, Snippets, clash
from ..data.trajectories import Trajectories
from ..predictor import Predictor, abilities_of
from ..records import Record
from ..windows import cut
from .filling import groups, score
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
        is_label = as_label(given) in (factor.labels or ())
        listed = given if isinstance(given, list | set | range) and not is_label else [given]
        options[column] = sorted(set(map(factor.token, listed)))
    return np.array(list(product(*options)), float).reshape(-1, len(options))


def visits(found: Trajectories, steps: np.ndarray) -> np.ndarray:
    """``[E]``: how many times each episode has one of these steps."""
    counts = sum((np.isnan(step) | (found.tokens == step)).all(1) for step in steps)
    return np.bincount(found.episode_of, counts + np.zeros(len(found.tokens)), len(found))


class Search:
    """Where to look for an event, and how to weigh what is found (Karp and Luby, 1983).

    If the event needs one of some steps to happen, each sample has one of them pinned, at a time
    drawn in proportion to its chance. A sample with several of them could have been drawn in as
    many ways, so it counts for that much less. The event's chance is ``scale`` times the mean
    weight.

    Attributes:
        wanted: one snippet, with what is given.
        pins: ``[J, F]``, those steps. There are none if plain samples will find the event as
            soon, or if the predictor cannot be steered there.
        chances: ``[J, T]``, of each at each time.
    """

    def __init__(self, predictor: Predictor, wanted: Snippets, event: Any, steps: int) -> None:
        able, schema = abilities_of(predictor), predictor.schema
        self.wanted, self.event = wanted, as_event(event, able.tolerances)
        self.pins, self.scale = np.empty((0, len(schema.factors))), 1.0
        can_steer = {"late", "waypoints", "partial"} <= able.skills and wanted.steps <= able.reach
        is_real = [factor.labels is None for factor in schema.factors]
        for cover in self.event.if_so if can_steer else []:
            pins = np.vstack([steps_of(schema, each) for each in cover])
            if 0 < len(pins) * steps <= MAX_PINS and np.isnan(pins[:, is_real]).all():
                chances = _chances(Record.of(predictor, wanted), pins, steps)
                if chances.sum() < self.scale:
                    self.pins, self.chances, self.scale = pins, chances, float(chances.sum())

    def questions(self, count: int, rng: np.random.Generator) -> Snippets:
        """The evidence for so many samples."""
        asked = self.wanted.repeat(count)
        if len(self.pins):
            picks = rng.choice(self.chances.size, count, p=self.chances.ravel() / self.scale)
            which, t = np.unravel_index(picks, self.chances.shape)
            step = np.arange(count), t
            asked.tokens[step] = np.fmax(asked.tokens[step], self.pins[which])
        return asked

    def weights(self, found: Trajectories) -> np.ndarray:
        """``[E]``, from 0 to 1, for the samples that answer those questions."""
        return self.event(found) / visits(found, self.pins).clip(1)

    def never_met(self, tried: int, kept: int = 0) -> str:
        if self.scale == 0:
            return "The event is impossible: it has probability zero"
        bound = self.scale * stats.chi2.ppf(0.95, 2 * kept + 2) / 2 / tried
        count = f"{kept or 'None'} of {tried:,} samples"
        return f"{count} met the event, so its chance is below {bound:.2g}"


def _chances(given: Record, pins: np.ndarray, steps: int) -> np.ndarray:
    """``[J, T]``: the chance that one episode has each of the steps ``[J, F]`` at each time."""
    schema, t = given.schema, np.arange(steps)
    rows, real = np.tile(t, len(pins)), Snippets.of(pins[:, None]).cells[:, 0].repeat(steps, 0)
    if schema.final_state:  # then a step with an action is not the last
        real[~np.isnan(real[:, len(schema.states) : END]).all(1), END] = GOES_ON
    states, rest = groups(given.predictor)
    log_p = np.nansum(score(given.predictor, *cut(given, rows), states + rest, real), 1)
    chance = np.where(clash(real, given.cells[rows]).any(1), 0, np.exp(log_p))
    ends = ask(given, t)[END]
    reached = 1 if ends is None else np.append(1, ends[:-1, 0].cumprod())
    return chance.reshape(-1, steps) * reached
