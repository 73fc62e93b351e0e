"""The core's query, which may name the last state, and whether an episode agrees with one.

The chapter is *One model, many questions*.
"""

import math
from collections.abc import Iterable, Mapping
from numbers import Integral, Real
from typing import Any

import numpy as np

from ..core import inference as core
from ..core.data import check_integer, preview
from ..data.schema import Schema, first
from ..data.snippets import LAST, Snippets
from ..data.trajectories import Trajectories

ROUNDING = 1e-6  # by which a value with no tolerance of its own may be off

Tolerances = Mapping[str, float]
"""By the name of a continuous factor, or ``"return_to_go"``: how far off still counts."""


class Query(core.Query):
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
                check_timestep(t, f" of {name!r}")
        is_number = isinstance(return_to_go, Real) and math.isfinite(return_to_go)
        if return_to_go is not None and not is_number:
            raise ValueError(f"return_to_go={return_to_go!r} is not a finite number")
        super().__init__(return_to_go=return_to_go, **pins)

    def __repr__(self) -> str:
        parts = [f"{name}={values!r}" for name, values in self.pins.items()]
        if self.return_to_go is not None:
            parts.append(f"return_to_go={self.return_to_go!r}")
        return f"Query({', '.join(parts)})"

    @property
    def last_timestep(self) -> int:
        """The latest that it names."""
        return max([0, *(t for values in self.pins.values() for t in values)])

    @property
    def is_about_the_end(self) -> bool:
        """Whether it names the last state or a return, and so speaks of a whole episode."""
        return self.return_to_go is not None or any(LAST in pins for pins in self.pins.values())

    def evidence(self, schema: Schema, steps: int) -> Snippets:  # type: ignore[override]
        """Turn the query into evidence, for a predictor's ``predict`` or a model's ``inspect``.

        Args:
            schema: the predictor's.
            steps: T.

        Returns:
            One snippet of so many steps, with NaN for all that is not pinned.
        """
        return gather(self, schema, steps)

    @staticmethod
    def of(schema: Schema, tokens: np.ndarray, return_to_go: float = math.nan) -> Query:
        """The query that shows these tokens, ``[T, F]`` with NaN for hidden ones."""
        return showing(schema, dict(enumerate(tokens)), return_to_go)


Queries = Query | list[Query] | None


def check_timestep(t: Any, of: str = "") -> None:
    if not isinstance(t, Integral) or t < LAST:
        raise ValueError(f"Timestep {t!r}{of} is not one of 0, 1, 2, ..., or -1 for the last")


def listed(queries: Queries) -> list[Query]:
    as_list = list(queries) if isinstance(queries, list | tuple) else [queries or Query()]
    if not as_list or not all(isinstance(query, Query) for query in as_list):
        raise TypeError(f"Expected a Query or a list of them, not {queries!r}")
    return as_list


def gather(queries: Queries, schema: Schema, steps: int, n: int = 1) -> Snippets:
    """The evidence of one query or several, each repeated n times. The last state is the goal."""
    queries = listed(queries)
    evidence = Snippets.of(np.full((len(queries), steps, len(schema.factors)), np.nan))
    for row, query in enumerate(queries):
        if query.return_to_go is not None:
            check_return(schema, query.return_to_go)
            evidence.return_to_go[row] = query.return_to_go
        for name, values in query.pins.items():
            column = schema.index(name)
            factor = schema.factors[column]
            for t, value in values.items():
                if t >= steps:
                    raise ValueError(f"Timestep {t} of {name!r} is out of range 0..{steps - 1}")
                if t == LAST and factor.role == "action":
                    raise ValueError(f"Timestep -1 is the last state, and {name!r} is an action")
                step = evidence.goal[row] if t == LAST else evidence.tokens[row, t]
                step[column] = factor.token(value)
    return evidence.repeat(check_integer("n", n))


def check_return(schema: Schema, wanted: float) -> None:
    schema.need_rewards("return_to_go")
    if schema.returns is not None and wanted not in schema.returns:
        possible = [int(each) if each % 1 == 0 else each for each in schema.returns]
        raise ValueError(
            f"This world never gives a return of {wanted!r}; it gives {preview(possible, 24)}"
        )


def showing(schema: Schema, steps: Mapping[int, np.ndarray], return_to_go: float) -> Query:
    """The query that shows the tokens ``[F]`` of each of these timesteps."""
    pins = {}
    for column, factor in enumerate(schema.factors):
        shown = {t: tokens[column] for t, tokens in steps.items() if not math.isnan(tokens[column])}
        if shown:
            pins[factor.name] = {t: factor.label(token) for t, token in shown.items()}
    return Query(return_to_go=None if math.isnan(return_to_go) else float(return_to_go), **pins)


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
    states = {}
    for t in timesteps:
        check_timestep(t)
        short = first(data.lengths <= t)
        if short is not None:
            raise ValueError(
                f"Timestep {t} is past the end of episode {short}, which has {data.lengths[short]} "
                "steps. Use -1 for the last state, or select the episodes that are long enough."
            )
        rows = data.last_rows if t == LAST else data.offsets + t
        states[int(t)] = np.where(data.schema.is_state, data.tokens[rows], np.nan)
    totals = data.returns if returns else np.full(len(data), np.nan)
    return [
        showing(data.schema, {t: tokens[episode] for t, tokens in states.items()}, total)
        for episode, total in enumerate(totals)
    ]


def satisfied(
    evidence: Snippets, found: Trajectories, within: Tolerances | None = None
) -> np.ndarray:
    """Boolean ``[B]``: whether each episode ``found`` agrees with its row of the evidence."""
    within = within or {}
    slack = np.array([within.get(name, ROUNDING) for name in found.schema.names])
    episodes, steps, columns = np.nonzero(evidence.valid)
    rows = np.minimum(found.offsets[episodes] + steps, found.last_rows[episodes])
    errors = abs(found.tokens[rows, columns] - evidence.tokens[episodes, steps, columns])
    is_met = (errors <= slack[columns]) & (steps < found.lengths[episodes])
    meets_pins = np.bincount(episodes, ~is_met, len(found)) == 0

    arrives = abs(found.tokens[found.last_rows] - evidence.goal) <= slack
    meets_goal = np.all(arrives | np.isnan(evidence.goal), 1)
    shortfall = abs(found.returns_to_go[found.offsets] - evidence.return_to_go)
    meets_return = (shortfall <= within.get("return_to_go", ROUNDING)) | ~evidence.has_return
    return meets_pins & meets_goal & meets_return
