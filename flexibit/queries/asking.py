"""Putting a query to a predictor: what it must refuse, and what it sees of a long episode."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from ..data.schema import Schema, first, preview, whole
from ..data.snippets import LAST, Snippets
from ..masks import GLANCE
from ..predictor import Predictor, is_exact, need, skills_of
from .query import Query, goal_in_place

MAX_STEPS = 100_000
USUAL_STEPS = 1000


def steps_for(predictor: Predictor, queries: list[Query], steps: int | None, entire: bool) -> int:
    """How many timesteps to answer for: enough for the pins, and if need be an entire episode."""
    schema, latest = predictor.schema, max(query.last_timestep for query in queries)
    to_last = any(LAST in pin for query in queries for pin in query.pins.values())
    if steps is None:
        longest = schema.longest or predictor.context
        usual = longest if to_last else min(longest, USUAL_STEPS if entire else predictor.context)
        steps = min(max(usual, latest + 1), schema.horizon or MAX_STEPS)
    if whole("steps", steps) > (limit := schema.horizon or MAX_STEPS):
        raise ValueError(f"steps={steps} is past the {limit:,} steps that an episode can have")
    return int(steps)


def context_for(predictor: Predictor, steps: int) -> int:
    """Exact inference takes a window of any length, so it may as well see the whole query."""
    return steps if is_exact(predictor) and steps <= 256 else predictor.context


def prepared(predictor: Predictor, wanted: Snippets, acting: bool = False) -> Snippets:
    """The query as the predictor is to see it. One that it cannot have learned is refused."""
    schema, skills = predictor.schema, skills_of(predictor)
    if not schema.ends and (acting or wanted.steps == (schema.horizon or wanted.steps)):
        wanted = goal_in_place(wanted)
    if wanted.has_goal.any():
        need(predictor, "far", "The query names the last state, whenever that comes")
    if not np.isnan(wanted.return_to_go).all():
        need(predictor, "return", "The query gives a return")
        if schema.best_return is not None and schema.returns is None:
            wanted = replace(
                wanted, return_to_go=np.minimum(wanted.return_to_go, schema.best_return)
            )
    if acting and "glance" in skills:
        return wanted
    if not predictor.partial_states:
        _check_whole(schema, wanted)
    pinned, t = np.asarray(wanted.valid[:, :, schema.is_state].any(-1)), np.arange(wanted.steps)
    before = np.maximum.accumulate(pinned * t, 1)
    jumps = (pinned * t)[:, 1:] - before[:, :-1]  # from each pinned state back to the one before
    if (jumps >= predictor.context).any():
        need(predictor, "far", f"The query has a state {jumps.max()} steps after the one before")
    if not acting and (pinned.any(1) & ~pinned[:, 0]).any():
        need(predictor, "late", "The query leaves the start open")
    follows = np.logical_or.accumulate(pinned, 1)[:, :-1]
    if (ahead := (jumps > (not acting)) & follows).any():
        need(predictor, "goal", "The query gives a later state")
        if (
            ahead & (t[1:] != min(predictor.context, wanted.steps) - 1)
        ).any() and schema.horizon == predictor.context:
            need(predictor, "waypoints", "The query gives a state along the way")
    return wanted


def _check_whole(schema: Schema, evidence: Snippets) -> None:
    """Refuse a state or action that is given in part."""
    for role, columns in ("state", schema.is_state), ("action", ~schema.is_state):
        shown = evidence.valid[:, :, columns]
        if (cell := first(shown.any(-1) & ~shown.all(-1))) is not None:
            row, t = divmod(cell, evidence.steps)
            missing = np.array(schema.names)[columns][~shown[row, t]].tolist()
            raise ValueError(
                f"The {role} at timestep {t} is missing {preview(missing)}. This model was trained "
                f"on whole {role}s: give the rest, or train one with the default scheme."
            )


@dataclass(frozen=True)
class Script:
    """Whole episodes that are being written, and the windows on them that a predictor is shown.

    Attributes:
        known: the tokens so far, and ahead of them the conditions. It is filled in place.
        pins: ``[B, steps + 1]``, the first timestep from each one on at which anything is pinned.
        goals: the same, for pinned states.
    """

    predictor: Predictor
    known: Snippets
    pins: np.ndarray
    goals: np.ndarray

    @staticmethod
    def of(predictor: Predictor, wanted: Snippets) -> Script:
        def upcoming(pinned: np.ndarray) -> np.ndarray:
            t = np.where(pinned.any(-1), np.arange(wanted.steps), MAX_STEPS * 2)
            t = np.pad(t, [(0, 0), (0, 1)], constant_values=MAX_STEPS * 2)
            return np.minimum.accumulate(t[:, ::-1], 1)[:, ::-1]

        valid, own = wanted.valid, wanted[np.arange(len(wanted))]
        return Script(
            predictor, own, upcoming(valid), upcoming(valid[:, :, predictor.schema.is_state])
        )

    def window(self, rows: np.ndarray, t: int, context: int, keep: int = 0) -> Snippets:
        """Keep as much history as fits, but slide on to see the next condition, if it is near.

        At least ``keep`` earlier steps stay in view.
        """
        pin = self.pins[rows, t + 1]
        start = np.maximum(np.where(pin - t < context - keep, pin, t) - context + 1, 0)
        if context >= self.known.steps:
            start[:] = 0
        return self._cut(rows, start, context, start + context)

    def glance(self, rows: np.ndarray, t: int) -> Snippets:
        """What the scheme ``act`` shows: the last few states, and the next goal."""
        size = min(GLANCE, self.predictor.context)
        now = min(t, size - 1)
        found = self._cut(rows, np.full(len(rows), t - now), size, np.full(len(rows), t + 1))
        found.tokens[:, now + 1 :] = found.tokens[:, :now, ~self.predictor.schema.is_state] = np.nan
        if "markov" in skills_of(self.predictor):
            # The step before would only tell what it was doing, and compete with what is asked.
            found.tokens[found.has_goal | ~np.isnan(found.return_to_go), :now] = np.nan
        return found

    def _cut(self, rows: np.ndarray, start: np.ndarray, size: int, beyond: np.ndarray) -> Snippets:
        known, skills = self.known, skills_of(self.predictor)
        t = start[:, None] + np.arange(size)
        real, at = t < known.steps, (rows[:, None], np.minimum(t, known.steps - 1))
        to_go = known.return_to_go[rows]
        if (asked := ~np.isnan(to_go)).any():
            to_go = to_go - np.nansum(
                known.rewards[rows] * (np.arange(known.steps) < start[:, None]), 1
            )
        step = self.goals[rows, np.minimum(beyond, known.steps)]
        timed = (step < known.steps) & ("far" in skills)
        state = np.where(self.predictor.schema.is_state, known.tokens[rows, step * timed], np.nan)
        return Snippets(
            np.where(real[..., None], known.tokens[at], np.nan),
            np.where(real & asked[:, None] & ("accounts" in skills), known.rewards[at], np.nan),
            np.where(real, known.ends[at], np.nan),
            to_go,
            start,
            np.full(len(rows), size),
            np.where(timed[:, None], state, known.goal[rows]),
            np.where(timed, step, LAST),
        )
