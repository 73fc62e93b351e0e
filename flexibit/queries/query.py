"""Questions about a trajectory: what is known of it, and whether an episode agrees."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from numbers import Integral, Real
from typing import Any

import numpy as np

from ..data.schema import Schema, first, preview, whole
from ..data.snippets import LAST, Snippets, clash
from ..data.trajectories import Trajectories
from ..predictor import Predictor, abilities_of, need

MAX_STEPS = 100_000
USUAL_STEPS = 1000

Tolerances = Mapping[str, float]
"""By the name of a continuous factor, or ``"return_to_go"``: how far off still counts."""


class Query:
    """What is known of a trajectory.

    Args:
        return_to_go: the total reward, from timestep 0 on.
        **pins: by factor, ``{timestep: value}``. Timesteps count from 0, and -1 is the episode's
            last state, whenever that comes. A state may be given in part.

    Example:
        >>> fb.Query(agent={0: (2, 4), -1: (4, 4)}, action={4: "right"}).last_timestep
        4
    """

    def __init__(self, /, *, return_to_go: float | None = None, **pins: Mapping[int, Any]) -> None:
        for name, values in pins.items():
            if not isinstance(values, Mapping):
                raise ValueError(f"{name}={values!r} should be a dict of {{timestep: value}}")
            for t in values:
                _check_timestep(t, f" of {name!r}")
        is_number = isinstance(return_to_go, Real) and math.isfinite(return_to_go)
        if return_to_go is not None and not is_number:
            raise ValueError(f"return_to_go={return_to_go!r} is not a finite number")
        self.pins = {name: dict(values) for name, values in pins.items()}
        self.return_to_go = return_to_go

    def __repr__(self) -> str:
        parts = [f"{name}={values!r}" for name, values in self.pins.items()]
        if self.return_to_go is not None:
            parts.append(f"return_to_go={self.return_to_go!r}")
        return f"Query({', '.join(parts)})"

    @property
    def last_timestep(self) -> int:
        """The latest that it names."""
        return max([0, *(t for values in self.pins.values() for t in values)])

    def evidence(self, schema: Schema, steps: int) -> Snippets:
        """The query as one snippet of that many steps."""
        wanted = self.return_to_go
        if wanted is not None:
            schema.need_rewards("return_to_go")
            if schema.returns is not None and wanted not in schema.returns:
                raise ValueError(
                    f"This world never gives a return of {wanted!r}; "
                    f"it gives {preview([int(r) if r % 1 == 0 else r for r in schema.returns], 24)}"
                )
        found = Snippets.of(np.full((1, steps, len(schema.factors)), np.nan), wanted)
        for name, values in self.pins.items():
            factor = schema.factors[column := schema.index(name)]
            for t, value in values.items():
                if t >= steps:
                    raise ValueError(f"Timestep {t} of {name!r} is out of range 0..{steps - 1}")
                if t == LAST and factor.role == "action":
                    raise ValueError(f"Timestep -1 is the last state, and {name!r} is an action")
                (found.goal[0] if t == LAST else found.tokens[0, t])[column] = factor.token(value)
        return found

    @staticmethod
    def of(schema: Schema, tokens: np.ndarray, return_to_go: float = math.nan) -> Query:
        """The query that shows these tokens, ``[T, F]`` with NaN for hidden ones."""
        return _showing(schema, dict(enumerate(tokens)), return_to_go)


def _check_timestep(t: Any, of: str = "") -> None:
    if not isinstance(t, Integral) or t < LAST:
        raise ValueError(f"Timestep {t!r}{of} is not one of 0, 1, 2, ..., or -1 for the last")


def _showing(schema: Schema, steps: Mapping[int, np.ndarray], return_to_go: float) -> Query:
    pins = {
        factor.name: {t: factor.label(x[i]) for t, x in steps.items() if not math.isnan(x[i])}
        for i, factor in enumerate(schema.factors)
    }
    wanted = None if math.isnan(return_to_go) else float(return_to_go)
    return Query(return_to_go=wanted, **{name: pin for name, pin in pins.items() if pin})


def queries_from(
    data: Trajectories, timesteps: Iterable[int], returns: bool = False
) -> list[Query]:
    """Turn episodes into queries that are known to have an answer.

    Args:
        data: the episodes.
        timesteps: those whose states are shown, with -1 for the last. Each episode must have them.
        returns: show each episode's return too.

    Returns:
        A query for each episode.
    """
    shown = list(timesteps)
    for t in shown:
        _check_timestep(t)
        if (short := first(data.lengths <= t)) is not None:
            raise ValueError(
                f"Timestep {t} is past the end of episode {short}, which has {data.lengths[short]} "
                "steps. Use -1 for the last state, or select the episodes that are long enough."
            )
    rows = {int(t): data.last_rows if t == LAST else data.offsets + t for t in shown}
    states = {t: np.where(data.schema.is_state, data.tokens[at], np.nan) for t, at in rows.items()}
    wanted = data.returns if returns else np.full(len(data), np.nan)
    each = ({t: tokens[i] for t, tokens in states.items()} for i in range(len(data)))
    return [_showing(data.schema, *pair) for pair in zip(each, wanted, strict=True)]


Queries = Query | list[Query] | None


def listed(queries: Queries) -> list[Query]:
    found = list(queries) if isinstance(queries, list | tuple) else [queries or Query()]
    if not found or not all(isinstance(query, Query) for query in found):
        raise TypeError(f"Expected a Query or a list of them, not {queries!r}")
    return found


def gather(queries: Queries, schema: Schema, steps: int, n: int = 1) -> Snippets:
    """The evidence of one query or several, each repeated n times."""
    each = [query.evidence(schema, steps) for query in listed(queries)]
    return Snippets.join(each).repeat(whole("n", n))


def satisfied(
    evidence: Snippets, found: Trajectories, within: Tolerances | None = None
) -> np.ndarray:
    """Boolean ``[B]``: whether each episode agrees with all of its row of the evidence."""
    within = within or {}
    slack = np.array([within.get(name, 1e-6) for name in found.schema.names])
    row, t, column = np.nonzero(evidence.valid)
    at = np.minimum(found.offsets[row] + t, found.last_rows[row])
    near = abs(found.tokens[at, column] - evidence.tokens[row, t, column]) <= slack[column]
    met = np.bincount(row, ~near | (t >= found.lengths[row]), len(found)) == 0
    arrived = abs(found.tokens[found.last_rows] - evidence.goal) <= slack
    met &= (arrived | np.isnan(evidence.goal)).all(1)
    wanted, total = evidence.return_to_go, found.returns_to_go[found.offsets]
    return met & (np.isnan(wanted) | (abs(total - wanted) <= within.get("return_to_go", 1e-6)))


def steps_for(predictor: Predictor, queries: list[Query], steps: int | None, usual: int) -> int:
    """How many timesteps to answer for. By default the ``usual`` few, or enough for the pins."""
    schema = predictor.schema
    if steps is not None:
        return check_steps(schema, steps)
    longest = schema.longest or predictor.context
    to_last = any(LAST in pin for query in queries for pin in query.pins.values())
    steps = longest if to_last else min(longest, usual)
    latest = max(query.last_timestep for query in queries)
    return int(min(max(steps, latest + 1), schema.horizon or MAX_STEPS))


def check_steps(schema: Schema, steps: int) -> int:
    if whole("steps", steps) > (limit := schema.horizon or MAX_STEPS):
        raise ValueError(f"steps={steps} is past the {limit:,} steps that an episode can have")
    return int(steps)


def posed(predictor: Predictor, queries: list[Query], steps: int) -> Snippets:
    """The queries over at least so many steps, and as many more as their conditions speak of."""
    has_return = any(query.return_to_go is not None for query in queries)
    spoken_of = steps_for(predictor, queries, None, MAX_STEPS if has_return else 0)
    return prepared(predictor, gather(queries, predictor.schema, max(steps, spoken_of)))


def prepared(predictor: Predictor, wanted: Snippets, acting: bool = False) -> Snippets:
    """The query as the predictor is to see it. One that it cannot have learned is refused.

    Less is refused if it is ``acting``, since the world then supplies each state as it comes.
    """
    schema, able = predictor.schema, abilities_of(predictor)
    wanted = wanted.copy()
    if not schema.ends:  # then the last state is at the last step, and a token like any other
        last, named = wanted.tokens[:, -1], ~np.isnan(wanted.goal)
        if clash(last, wanted.goal).any():
            raise ValueError(f"Timesteps -1 and {wanted.steps - 1} are one step, given two values")
        last[named], wanted.goal[:] = wanted.goal[named], np.nan
    if wanted.has_goal.any():
        need(predictor, "far", "The query names the last state, whenever that comes")
    if (asked := np.fmax.reduce(wanted.return_to_go)) > -math.inf:
        need(predictor, "return", "The query gives a return")
        best = math.inf if schema.returns or schema.best_return is None else schema.best_return
        if not acting and asked > best + able.tolerances.get("return_to_go", 1e-6):
            raise ValueError(f"return_to_go={asked:g} is past the best that was recorded, {best:g}")
        wanted.return_to_go[:] = wanted.return_to_go.clip(max=best)
    for column, (name, head) in enumerate(zip(schema.names, able.heads, strict=False)):
        values = np.c_[wanted.tokens[..., column], wanted.goal[:, column]]
        if not acting and len(wild := values[head.is_wild(values)]):
            raise ValueError(f"{name}={wild[0]:g} lies far from every value that the model learned")
    pinned, t = wanted.valid[:, :, schema.is_state].any(-1), np.arange(wanted.steps)
    jumps = (pinned * t)[:, 1:] - np.maximum.accumulate(pinned * t, 1)[:, :-1]  # from pin to pin
    if (jumps >= able.reach).any() or (acting and able.glances and pinned[:, 1:].any()):
        need(predictor, "far", f"The query has a state {jumps.max()} steps after the one before")
    if acting and able.glances:
        return wanted
    if "partial" not in able.skills:
        _check_whole(schema, wanted)
    if not acting and (pinned.any(1) & ~pinned[:, 0]).any():
        need(predictor, "late", "The query leaves the start open")
    # A pin lies ahead if it comes after a gap, or for one who acts, after any other pin.
    ahead = (jumps > (0 if acting else 1)) & np.logical_or.accumulate(pinned, 1)[:, :-1]
    if ahead.any():
        need(predictor, "goal", "The query gives a later state")
        along_the_way = ahead & (t[1:] != min(predictor.context, wanted.steps) - 1)
        if along_the_way.any() and schema.longest == predictor.context and not schema.ends:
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
