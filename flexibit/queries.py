"""Questions about a trajectory: what is known, and the marginals of all the rest."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from numbers import Integral, Real
from typing import Any

import numpy as np

from .predictor import Beliefs, Predictor
from .schema import Schema, preview
from .trajectories import Snippets, Trajectories


class Query:
    """What is known of a trajectory: ``{timestep: value}`` by factor, and perhaps its return.

    For example, ``Query(agent={0: (2, 4)}, key={0: (1, 3)}, action={4: "right"}, return_to_go=7)``.
    Timesteps count from 0, and ``return_to_go`` is the total reward from there on.
    """

    def __init__(self, /, *, return_to_go: float | None = None, **pins: Mapping[int, Any]) -> None:
        for name, values in pins.items():
            if not isinstance(values, Mapping):
                raise ValueError(f"{name}={values!r} should be a dict of {{timestep: value}}")
            for t in values:
                if not isinstance(t, Integral) or t < 0:
                    raise ValueError(f"Timestep {t!r} of {name!r} is not one of 0, 1, 2, ...")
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

    def evidence(self, schema: Schema, steps: int) -> Snippets:
        """The query as one snippet of that many steps."""
        tokens = np.full((1, steps, len(schema.factors)), np.nan)
        for name, values in self.pins.items():
            column = schema.index(name)
            for t, value in values.items():
                if t >= steps:
                    raise ValueError(f"Timestep {t} of {name!r} is out of range 0..{steps - 1}")
                tokens[0, t, column] = schema.factors[column].token(value)
        wanted = self.return_to_go
        if wanted is not None:
            schema.need_rewards("return_to_go")
            if schema.returns is not None and wanted not in schema.returns:
                raise ValueError(
                    f"This world never gives a return of {wanted!r}; "
                    f"it gives {preview([int(r) if r % 1 == 0 else r for r in schema.returns], 24)}"
                )
        return Snippets(tokens, np.array([wanted], dtype=float), np.zeros(1, int))

    @staticmethod
    def of(schema: Schema, tokens: np.ndarray, return_to_go: float = math.nan) -> Query:
        """The query that shows these tokens, ``[T, F]`` with NaN for hidden ones."""
        pins = {
            factor.name: {t: factor.label(x) for t, x in enumerate(column) if not math.isnan(x)}
            for factor, column in zip(schema.factors, tokens.T, strict=True)
        }
        wanted = None if math.isnan(return_to_go) else float(return_to_go)
        return Query(return_to_go=wanted, **{name: pin for name, pin in pins.items() if pin})


def queries_from(
    data: Trajectories, timesteps: Sequence[int], returns: bool = False
) -> list[Query]:
    """For each episode, a query of its states at those timesteps, and maybe of its return."""
    tokens = data.padded(data.tokens)
    shown = np.isin(np.arange(tokens.shape[1]), timesteps)[:, None] & data.schema.is_state
    wanted = data.returns if returns else np.full(len(data), np.nan)
    rows = zip(np.where(shown, tokens, np.nan), wanted, strict=True)
    return [Query.of(data.schema, *row) for row in rows]


Queries = Query | list[Query] | None


def gather(queries: Queries, schema: Schema, steps: int, n: int = 1) -> Snippets:
    """The evidence of one query or several, each repeated n times."""
    if not isinstance(n, Integral) or n < 1:
        raise ValueError(f"n must be a whole number, 1 or more, not {n!r}")
    listed = queries if isinstance(queries, list | tuple) else [queries or Query()]
    if not listed or not all(isinstance(query, Query) for query in listed):
        raise TypeError(f"Expected a Query or a list of them, not {queries!r}")
    each = [query.evidence(schema, steps) for query in listed]
    return Snippets(
        np.concatenate([one.tokens for one in each]).repeat(n, axis=0),
        np.concatenate([one.return_to_go for one in each]).repeat(n),
        np.zeros(len(each) * n, int),
    )


def check_whole(predictor: Predictor, evidence: Snippets) -> None:
    """Refuse a state or action given in part, if the predictor has never been shown one."""
    if predictor.partial_states:
        return
    names, is_state = np.array(predictor.schema.names), predictor.schema.is_state
    for role, columns in (("state", is_state), ("action", ~is_state)):
        shown = evidence.valid[:, :, columns]
        for row, t in np.argwhere(shown.any(-1) & ~shown.all(-1))[:1]:
            missing = names[columns][~shown[row, t]].tolist()
            raise ValueError(
                f"The {role} at timestep {t} is missing {preview(missing)}. This model was trained "
                f"on whole {role}s: give the rest, or train one with the scheme 'partial'."
            )


def satisfied(evidence: Snippets, found: Trajectories) -> np.ndarray:
    """Boolean ``[B]``: whether each episode agrees with all of its row of the evidence."""
    tokens = np.full_like(evidence.tokens, np.nan)
    reached = found.padded(found.tokens)[:, : tokens.shape[1]]
    tokens[:, : reached.shape[1]] = reached
    agrees = np.isclose(tokens, evidence.tokens, rtol=1e-9, atol=1e-6) | ~evidence.valid
    wanted, total = evidence.return_to_go, found.returns_to_go[found.offsets]
    return agrees.all((1, 2)) & (np.isnan(wanted) | (abs(total - wanted) < 1e-6))


def marginals(predictor: Predictor, query: Query | None = None) -> Beliefs:
    """The distribution of every token, given the query.

    Returns:
        For each factor, probabilities ``[T, labels]`` in the order of its labels, or for a
        continuous one a mean and a standard deviation, ``[T, 2]``. Shown tokens are certain.
    """
    evidence = gather([query or Query()], predictor.schema, predictor.context)
    check_whole(predictor, evidence)
    return {name: belief[0] for name, belief in predictor.predict(evidence).items()}
