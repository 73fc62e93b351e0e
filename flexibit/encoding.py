"""Between the user's tokens and the network's numbers: one-hot labels and standardised values."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from .schema import Factor, Schema
from .trajectories import Snippets, Trajectories

Scale = tuple[float, float]
"""A mean and a standard deviation."""


def width_of(factor: Factor) -> int:
    """A factor's columns in the network's input, and in its output."""
    return 2 if factor.labels is None else len(factor.labels)


@dataclass(frozen=True)
class Encoding:
    """The scales of the training data, which are saved with the model.

    Attributes:
        values: the scale of each continuous factor.
        returns: the scale of the return-to-go.
        last_start: the latest timestep at which a training snippet starts.
    """

    values: dict[str, Scale]
    returns: Scale
    last_start: int

    @staticmethod
    def fit(data: Trajectories, context: int) -> Encoding:
        first = data.windows(context)
        values = {
            factor.name: _scale(data.tokens[:, column])
            for column, factor in enumerate(data.schema.factors)
            if factor.kind == "continuous"
        }
        return Encoding(values, _scale(data.returns_to_go[first]), int(data.timesteps[first].max()))

    def features(self, schema: Schema, evidence: Snippets) -> np.ndarray:
        """``[T, B, features]``: a timestep's tokens side by side, with zeros for hidden ones.

        Each timestep ends in the same three numbers: whether the return-to-go is shown, its
        value, and the timestep that it counts from.
        """
        columns = []
        for factor, tokens in zip(schema.factors, evidence.tokens.T, strict=True):  # each [T, B]
            if factor.labels is None:
                columns.append(_flag_and_value(tokens, self.values[factor.name]))
            else:
                columns.append(tokens[..., None] == np.arange(len(factor.labels)))
        to_go = _flag_and_value(evidence.return_to_go, self.returns)
        when = to_go[:, 0] * evidence.timestep / max(self.last_start, 1)
        columns.append(np.broadcast_to(np.column_stack([to_go, when]), (*columns[0].shape[:2], 3)))
        return np.concatenate(columns, axis=-1, dtype=np.float32)


def _scale(values: np.ndarray) -> Scale:
    values = values[~np.isnan(values)]
    if len(values) == 0 or values.min() == values.max():
        return float(values[0]) if len(values) else 0.0, 1.0
    return float(values.mean()), float(values.std())


def _flag_and_value(values: np.ndarray, scale: Scale) -> np.ndarray:
    shown = ~np.isnan(values)
    return np.stack([shown, np.where(shown, (values - scale[0]) / scale[1], 0)], axis=-1)
