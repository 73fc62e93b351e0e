"""Questions about a trajectory: what is known of it, and whether an episode agrees."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from dataclasses import replace
from numbers import Integral, Real
from typing import Any

import numpy as np

from ..data.schema import Schema, first, preview, whole
from ..data.snippets import LAST, Snippets
from ..data.trajectories import Trajectories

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
        if return_to_go is not None and not (
            isinstance(return_to_go, Real) and math.isfinite(return_to_go)
        ):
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
        return max((t for values in self.pins.values() for t in values), default=0)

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
    each = Snippets.join([query.evidence(schema, steps) for query in listed(queries)])
    return each[np.arange(len(each)).repeat(whole("n", n))]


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
    met &= (
        np.isnan(evidence.goal) | (abs(found.tokens[found.last_rows] - evidence.goal) <= slack)
    ).all(1)
    wanted, total = evidence.return_to_go, found.returns_to_go[found.offsets]
    return met & (np.isnan(wanted) | (abs(total - wanted) <= within.get("return_to_go", 1e-6)))


def goal_in_place(evidence: Snippets) -> Snippets:
    """Where the last step is known to be the window's last, its state is a token like any other."""
    tokens, named = evidence.tokens.copy(), ~np.isnan(evidence.goal)
    if (evidence.valid[:, -1] & named & (tokens[:, -1] != evidence.goal)).any():
        raise ValueError(f"Timesteps -1 and {evidence.steps - 1} are one step, given two values")
    tokens[:, -1][named] = evidence.goal[named]
    return replace(evidence, tokens=tokens, goal=np.full_like(evidence.goal, np.nan))
