"""Where to look for a rare event: the union of many pins, after Karp and Luby (1983).

If an event needs one of some patterns to occur, each proposal has one of them pinned, at a time
that is drawn in proportion to its chance. An episode with several occurrences could have been
proposed in as many ways, so it counts for that much less. The chapter is *Distributions*.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy import stats

from ..core.data import Positions
from ..data.snippets import GOES_ON, Snippets, conflict
from ..data.trajectories import Trajectories
from ..episodes.wrapper import ByColumn, EpisodePredictor, total
from ..masks.grid import must_go_on
from ..queries.lengths import stops_on_a_state
from .events import Event, patterns, visits
from .marginals import summaries

MAX_PINS = 20_000  # patterns times timesteps. The chances of more would cost more than they save


class Proposals(NamedTuple):
    """The conditions of N samples, the timestep of each one's pin, and the chance of that pin."""

    conditions: Snippets
    timesteps: np.ndarray
    chances: np.ndarray


@dataclass(frozen=True, eq=False)
class Search:
    """The search for one event, in the episodes of one query.

    Attributes:
        given: one snippet.
        steps: the timesteps in which the event may happen.
        pins: ``[J, F]``, the patterns. There are none if plain samples will do.
        chances: ``[J, steps]``, of each pattern at each time.
        bound: the sum of those, which is the union bound on the event's probability; or 1.
    """

    predictor: EpisodePredictor
    given: Snippets
    event: Event
    steps: int
    pins: np.ndarray
    chances: np.ndarray
    bound: float

    @staticmethod
    def of(
        predictor: EpisodePredictor, given: Snippets, event: Event, steps: int, below: float = 1
    ) -> Search:
        """With the clause that has the lowest bound, if that is ``below`` so much."""
        schema = predictor.schema
        no_pins = np.empty((0, len(schema.factors)))
        search = Search(predictor, given, event, steps, no_pins, np.empty((0, steps)), 1.0)
        can_steer = {"late", "waypoints", "partial"} <= predictor.skills
        if not can_steer or given.lengths[0] > predictor.sight.reach:
            return search
        for clause in event.if_so:
            pins = np.vstack([patterns(schema, values) for values in clause])
            are_labels = np.isnan(pins[:, schema.continuous_columns]).all()
            if are_labels and 0 < len(pins) * steps <= MAX_PINS:
                chances = chances_of(predictor, given, pins, steps)
                if chances.sum() < min(search.bound, below):
                    search = replace(search, pins=pins, chances=chances, bound=float(chances.sum()))
        return search

    def proposals(self, count: int, rng: np.random.Generator) -> Proposals:
        conditions = self.given.repeat(count)
        if len(self.pins) == 0:
            return Proposals(conditions, np.full(count, -1), np.ones(count))
        shares = self.chances.ravel() / self.bound
        drawn = rng.choice(len(shares), count, p=shares)
        which, timesteps = np.divmod(drawn, self.steps)
        pinned = conditions.blank()
        pinned.tokens[np.arange(count), timesteps] = self.pins[which]
        conditions.tokens[:] = np.fmax(conditions.tokens, pinned.tokens)
        schema = self.predictor.schema
        if schema.ends:  # one that stopped short of its pin would be counted as if it had met it
            conditions.ends[must_go_on(schema, pinned)] = GOES_ON
        return Proposals(conditions, timesteps, shares[drawn])

    def shares(self, episodes: Trajectories) -> np.ndarray:
        """``[E]``, from 0 to 1: how much each answer to a proposal counts."""
        holds = self.event(episodes, self.steps, self.predictor.tolerances)
        return holds / np.maximum(visits(episodes.first(self.steps), self.pins), 1)

    def never_met(self, tried: int, kept: int = 0) -> str:
        if self.bound == 0:
            return "The event is impossible: it has probability zero"
        limit = self.bound * stats.chi2.ppf(0.95, 2 * kept + 2) / 2 / tried
        count = f"{kept or 'None'} of {tried:,} samples"
        return f"{count} met the event, so its chance is below {limit:.2g}"


def chances_of(
    predictor: EpisodePredictor, given: Snippets, pins: np.ndarray, steps: int
) -> np.ndarray:
    """``[J, steps]``: the chance of each of the patterns ``[J, F]`` at each time."""
    schema = predictor.schema
    every_step = Positions(np.zeros(steps, int), np.arange(steps))
    at = every_step.select(np.tile(every_step.steps, len(pins)))
    tokens = pins.repeat(steps, 0)  # [J * steps, F]
    needs_a_successor = schema.final_state & ~np.isnan(tokens[:, ~schema.is_state]).all(1)
    true_tokens: ByColumn = dict(enumerate(tokens.T))
    true_tokens["ends"] = np.where(needs_a_successor, GOES_ON, np.nan)
    chances = np.exp(total(predictor.score(given, at, predictor.step_order, true_tokens)))
    chances[conflict(tokens, given.tokens[at]).any(1)] = 0
    is_final = stops_on_a_state(predictor, given.lengths) & (at.steps == given.lengths - 1)
    chances[needs_a_successor & is_final] = 0
    chances = chances.reshape(len(pins), steps)
    if predictor.end_order:
        goes_on = summaries(predictor, given, every_step)["ends"][:, 0]
        chances[:, 1:] *= goes_on[:-1].cumprod()
    return chances
