"""The input features of real-valued factors. Each is a ``Feature`` of the core's model.

The chapter is *A maze, and the rivals*.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from ..data.calendar import Calendar
from ..data.snippets import Snippets
from .baseline import Baselines
from .scales import Scale

FREQUENCIES = np.array([1.5, 3, 6, 12], np.float32)  # radians for each standard deviation
MAX_CHANGE = 8  # in usual changes; a greater one is just "a jump"


def or_zero(values: np.ndarray) -> np.ndarray:
    return np.where(np.isnan(values), 0, values)


def flagged(values: np.ndarray) -> np.ndarray:
    """From ``[B, T, K]`` to ``[B, T, 2 K]``: for each value, whether it is shown, and itself."""
    inputs = np.empty((*values.shape, 2), values.dtype)
    inputs[..., 0] = ~np.isnan(values)
    inputs[..., 1] = or_zero(values)
    return flat(inputs)


def flat(inputs: np.ndarray) -> np.ndarray:
    """From ``[B, T, K, each]`` to ``[B, T, K * each]``."""
    size, steps, columns, each = inputs.shape
    return inputs.reshape(size, steps, columns * each)


def fourier(values: np.ndarray) -> np.ndarray:
    """From ``[B, T, K]`` to ``[B, T, 8 K]``: each value's sines, and then its cosines."""
    angles = or_zero(values).astype(np.float32)[..., None] * FREQUENCIES
    cosines = np.cos(angles) * ~np.isnan(values)[..., None]
    return flat(np.concatenate([np.sin(angles), cosines], -1))


def side_by_side(*parts: np.ndarray) -> np.ndarray:
    """Join arrays ``[B, T or 1, any]`` along their last axis."""
    shape = np.broadcast_shapes(*(part.shape[:2] for part in parts))
    stretched = [np.broadcast_to(part, (*shape, part.shape[2])) for part in parts]
    return np.concatenate(stretched, -1, dtype=np.float32)


@dataclass(frozen=True)
class Numbers:
    """These real-valued factors: whether each is shown, and its standardised value."""

    columns: tuple[int, ...]
    scales: tuple[Scale, ...]

    name: ClassVar[str] = "numbers"
    init_std: ClassVar[float] = 0.3

    @property
    def width(self) -> int:
        return 2 * len(self.columns)

    def __call__(self, evidence: Snippets) -> np.ndarray:
        return flagged(self.standardise(evidence.tokens))

    def standardise(self, tokens: np.ndarray, how: Any = Scale.as_input) -> np.ndarray:
        """From ``[B, T, F]`` to ``[B, T, K]``."""
        values = tokens[..., self.columns]
        for k, scale in enumerate(self.scales):
            if scale.knee is not None:
                values[..., k] = scale.transform(values[..., k])
        return how(self.stacked, values)

    @cached_property
    def stacked(self) -> Scale:
        """All the scales as one, whose fields are arrays ``[K]``. It has no transform."""
        rows = [(s.mean, s.deviation, *s.limits, *s.inliers, s.change) for s in self.scales]
        mean, deviation, low, high, least, most, change = np.reshape(rows, (-1, 7)).T
        return Scale(mean, deviation, (low, high), (least, most), change)


@dataclass(frozen=True)
class FourierFeatures:
    """Sines and cosines of the numbers, which tell near ones apart (Tancik et al., 2020)."""

    numbers: Numbers

    name: ClassVar[str] = "Fourier features"
    init_std: ClassVar[float] = 0.0

    @property
    def width(self) -> int:
        return 2 * len(FREQUENCIES) * len(self.numbers.columns)

    def __call__(self, evidence: Snippets) -> np.ndarray:
        return fourier(self.numbers.standardise(evidence.tokens))


@dataclass(frozen=True)
class Differences:
    """Each number's change since the step before, in units of its usual change."""

    numbers: Numbers

    name: ClassVar[str] = "differences"
    init_std: ClassVar[float] = 0.0

    @property
    def width(self) -> int:
        return self.numbers.width

    def __call__(self, evidence: Snippets) -> np.ndarray:
        values = self.numbers.standardise(evidence.tokens)
        scale = self.numbers.stacked
        is_adjacent = evidence.times[:, 1:, None] - evidence.times[:, :-1, None] == 1
        changes = np.full_like(values, np.nan)
        np.subtract(values[:, 1:], values[:, :-1], out=changes[:, 1:], where=is_adjacent)
        changes /= scale.change / scale.deviation
        return flagged(changes.clip(-MAX_CHANGE, MAX_CHANGE))


@dataclass(frozen=True)
class BaselineForecasts:
    """For each of these numbers, the four values of :meth:`Baselines.forecast`.

    Attributes:
        actions: the columns of the real-valued actions.
    """

    numbers: Numbers
    baselines: Baselines
    actions: tuple[int, ...]
    calendar: Calendar

    name: ClassVar[str] = "baseline"
    init_std: ClassVar[float] = 0.0

    @property
    def width(self) -> int:
        return 4 * len(self.numbers.columns)

    def __call__(self, evidence: Snippets) -> np.ndarray:
        values = self.numbers.standardise(evidence.tokens, Scale.standardise_inliers)
        forecasts = self.baselines.forecast(
            np.ascontiguousarray(values.transpose(2, 0, 1)),
            evidence.times,
            self.calendar.places(evidence.origin, evidence.times),
            evidence.tokens[..., self.actions],
        )
        return flat(forecasts.transpose(2, 3, 1, 0))
