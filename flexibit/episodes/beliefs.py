"""What a predictor gives a user: a distribution for each token, each end and each reward.

The chapter is *Distributions*.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from torch import Tensor

from ..continuous.normals import Normals
from ..core.data import Column, preview
from ..core.distributions import Categorical, Inputs
from ..data.schema import Factor, Schema
from ..data.snippets import Snippets


@dataclass(frozen=True)
class Discrete(Categorical):
    """A categorical distribution over a few numbers, as rewards often are.

    Attributes:
        values: those numbers, in rising order. A token is one of them, and not its index.
    """

    values: tuple[float, ...]

    def index(self, tokens: np.ndarray) -> np.ndarray:
        """Of the nearest value."""
        midpoints = np.add(self.values[1:], self.values[:-1]) / 2
        return np.searchsorted(midpoints, tokens)

    def nll(self, outputs: Tensor, inputs: Inputs, tokens: np.ndarray) -> Tensor:
        return super().nll(outputs, inputs, self.index(tokens))

    def certain(self, tokens: np.ndarray, parameters: int) -> np.ndarray:
        return super().certain(self.index(tokens), parameters)

    def log_prob(self, belief: np.ndarray, tokens: np.ndarray) -> np.ndarray:
        return super().log_prob(belief, self.index(tokens))

    def draw(self, belief: np.ndarray, uniforms: np.ndarray) -> np.ndarray:
        return np.take(self.values, super().draw(belief, uniforms))

    def mode(self, belief: np.ndarray) -> np.ndarray:
        return np.take(self.values, super().mode(belief))


def discrete(values: np.ndarray) -> Discrete:
    return Discrete(len(values), tuple(values.tolist()))


def plain_distribution(factor: Factor) -> Any:
    """How to read a belief about a factor that is in the user's own units."""
    if factor.labels is None:
        return Normals(bounds=(factor.low, factor.high))
    return Categorical(factor.size)


class Beliefs(dict[str, np.ndarray]):
    """By factor name, a distribution for each timestep, given that the episode gets that far.

    Attributes:
        ends: ``[..., T, 2]``: the chance that the episode goes on after each step, and that it
            terminates there. None if episodes never do.
        rewards: the distribution of each step's reward, from a predictor that has one.
    """

    def __init__(self, schema: Schema, by_column: Mapping[Column, np.ndarray]) -> None:
        names = enumerate(schema.names)
        super().__init__({name: by_column[i] for i, name in names if i in by_column})
        self.schema = schema
        self.ends = by_column.get("ends") if schema.ends else None
        self.rewards = by_column.get("rewards")

    @property
    def reached(self) -> np.ndarray:
        """``[..., T]``: the chance that the episode gets as far as each timestep."""
        any_belief = next(iter(self.values()))
        reached = np.ones(any_belief.shape[:-1])
        if self.ends is not None:
            reached[..., 1:] = self.ends[..., :-1, 0].cumprod(-1)
        return reached

    def to_frame(self) -> pd.DataFrame:
        """Write marginals out as a tidy table.

        Returns:
            For each ``t`` and ``factor``, a row for each ``label`` with its ``probability``, or
            one with a ``mean`` and a ``deviation``. Where episodes end, ``reached`` is there too.
        """
        parts = [rows_about(f, self[f.name]) for f in self.schema.factors if f.name in self]
        table = pd.concat(parts).sort_values("t", kind="stable", ignore_index=True)
        if self.ends is not None:
            table["reached"] = self.reached[table.t]
        return table

    def __missing__(self, name: str) -> np.ndarray:
        raise KeyError(f"{name!r} is not among the factors predicted, {preview(list(self))}")

    def sure_of(self, evidence: Snippets) -> Beliefs:
        """Overwrite the belief about each token that is shown with the token itself."""
        for column, factor in enumerate(self.schema.factors):
            tokens = evidence.column(column)
            is_shown = ~np.isnan(tokens)
            belief = self[factor.name]
            belief[is_shown] = plain_distribution(factor).certain(tokens[is_shown], belief.shape[2])
        return self


def rows_about(factor: Factor, belief: np.ndarray) -> pd.DataFrame:
    t = np.arange(len(belief))
    if factor.labels is None:
        mean, deviation = belief.T
        return pd.DataFrame({"t": t, "factor": factor.name, "mean": mean, "deviation": deviation})
    labels = pd.Series(np.tile(np.fromiter(factor.labels, object), len(t)), dtype=object)
    rows = {"t": t.repeat(factor.size), "factor": factor.name, "label": labels}
    return pd.DataFrame(rows).assign(probability=belief.ravel())
