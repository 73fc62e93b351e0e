"""One codec for each column: its scale, what the network is given of it, and what it gives back."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from ..heads import Labels, Numbers
from .guesses import SURE, Drift

FAR = 10  # a value so many times the range of the others away from them is wild
UNBOUNDED = -math.inf, math.inf
MAX_ATOMS = 8
ATOM = 1e-3  # in standard deviations, as the next: the width of the normal that stands for an atom
MIN_DEVIATION = 0.02  # without a floor, sure targets swamp the loss
MIN_STRIDES = 0.1  # the same, in units of the first guess's error, where that is finer


@dataclass(frozen=True)
class Label:
    """A column with a few values. It goes in one-hot, and comes out as a logit for each."""

    values: tuple[float, ...]

    @cached_property
    def head(self) -> Labels:
        return Labels(self.values)

    @property
    def width(self) -> int:
        return len(self.values)

    @property
    def start(self) -> list[float]:
        return [0.0] * self.width

    def targets(self, tokens: np.ndarray) -> np.ndarray:
        """``[N, 1]``: what :meth:`loss` compares the outputs with."""
        return self.head.index(tokens)[:, None]

    def loss(self, outputs: Tensor, targets: Tensor, guesses: Tensor) -> Tensor:
        return -outputs.log_softmax(-1).gather(-1, targets.long())[:, 0]

    def belief(self, outputs: Tensor, guesses: Tensor) -> np.ndarray:
        return outputs.softmax(-1).numpy()


@dataclass(frozen=True)
class Number:
    """A real-valued column. It goes in standardised, and comes out as a mixture of normals.

    Attributes:
        mean: of its usual values.
        deviation: of those.
        limits: a value outside these goes in as the nearer one.
        usual: a value outside these is wild.
        change: the deviation of its change from a step to the next.
        drift: how it moves, if its last value is a guide to its next.
        components: the normals that the network places.
        atoms: the values that recur exactly, as a clipped action's limits do. Each has a narrow
            normal that stays put, since one that had to be held there would shake the rest.
        bounds: no draw passes these.
        decimals: those that the data were rounded to.
    """

    mean: float
    deviation: float
    limits: tuple[float, float]
    usual: tuple[float, float]
    change: float = 1
    drift: Drift | None = None
    components: int = 1
    atoms: tuple[float, ...] = ()
    bounds: tuple[float, float] = UNBOUNDED
    decimals: int | None = None

    @staticmethod
    def fit(
        values: np.ndarray,
        times: np.ndarray,
        components: int = 1,
        bounds: tuple[float, float] = UNBOUNDED,
        pushes: np.ndarray | None = None,
    ) -> Number:
        """From a column ``[N]`` and its timesteps. With ``pushes``, ``[N, A]``, it may drift."""
        known = values[~np.isnan(values)]
        if len(known) == 0:
            return Number(0, 1, (-100, 100), UNBOUNDED, components=components)
        usual = usual_range(known)
        tame = np.where((values < usual[0]) | (values > usual[1]), np.nan, values)
        mean, deviation = _scale(tame)
        changes = np.where(np.diff(times) == 1, np.diff(tame), np.nan)
        atoms = _atoms(known)
        low = known.min() if known.min() in atoms else bounds[0]
        high = known.max() if known.max() in atoms else bounds[1]
        return Number(
            mean,
            deviation,
            (np.nanmin(tame) - 2 * deviation, np.nanmax(tame) + 2 * deviation),
            usual,
            _scale(changes)[1],
            None if pushes is None else Drift.fit((tame - mean) / deviation, times, pushes),
            components,
            atoms,
            (low, high) if low < high else bounds,
            next((d for d in range(4) if (known == known.round(d)).all() and np.ptp(known)), None),
        )

    @cached_property
    def head(self) -> Numbers:
        grain = 5 * ATOM * self.deviation
        return Numbers(self.bounds, self.usual, self.atoms, grain, self.decimals)

    @property
    def width(self) -> int:
        return 3 * self.components - 1 + len(self.atoms)

    @property
    def start(self) -> list[float]:
        """The outputs with which an untrained network believes about what the first guess does."""
        jumps = [-7.0 * (i % 2) * bool(self.drift) for i in range(1, self.components)]
        return [0, 0.5] * self.components + jumps + [0] * len(self.atoms)

    def standard(self, values: np.ndarray) -> np.ndarray:
        return (values.clip(*self.limits) - self.mean) / self.deviation

    def targets(self, tokens: np.ndarray) -> np.ndarray:
        """``[N, 1 + atoms]``: each value, standardised, and beside it the atoms."""
        table = np.column_stack([tokens, np.tile(self.atoms, (len(tokens), 1))])
        return ((table - self.mean) / self.deviation).clip(-1e6, 1e6)

    def _mixture(self, outputs: Tensor, guesses: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Means and deviations in standardised units, and log weights with the atoms' last.

        Every other normal is measured from the first guess. The rest, for jumps, are measured
        from the baseline.
        """
        pairs, logits = outputs.tensor_split([2 * self.components], -1)
        near = torch.arange(self.components, device=outputs.device) % 2 == 0
        centre, unit = (guesses[..., [i]].where(near, guesses[..., [i + 2]]) for i in (0, 1))
        # Normals that started out alike would stay alike, so each is shifted its own way.
        shift = outputs.new_tensor(np.linspace(-1, 1, self.components) * (self.components > 1))
        means = centre + unit * (pairs[..., 0::2] + shift)
        deviations = unit * F.softplus(pairs[..., 1::2] - (self.components > 1) * 1.0)
        deviations = deviations + (unit * MIN_STRIDES).clamp(max=MIN_DEVIATION)
        if self.decimals is not None:
            deviations = (deviations**2 + self.head.rounding / self.deviation**2).sqrt()
        return means, F.pad(deviations, (0, len(self.atoms)), value=ATOM), F.pad(logits, (1, 0))

    def loss(self, outputs: Tensor, targets: Tensor, guesses: Tensor) -> Tensor:
        means, deviations, logits = self._mixture(outputs, guesses)
        z = (targets[:, :1] - torch.cat([means, targets[:, 1:]], -1)) / deviations
        return -(logits.log_softmax(-1) - deviations.log() - z**2 / 2).logsumexp(-1)

    def belief(self, outputs: Tensor, guesses: Tensor) -> np.ndarray:
        means, deviations, logits = self._mixture(outputs, guesses)
        # Training leaves a jump some small chance, and over a long sample a constant would take it.
        place = torch.arange(logits.shape[-1])
        jumps = (place % 2 == 1) | (place >= self.components)
        logits = logits - 20.0 * (jumps & (guesses[..., 1:2].float() <= SURE))
        atoms = means.new_tensor(self.atoms).expand(*means.shape[:-1], -1)
        means = torch.cat([self.mean + self.deviation * means, atoms], -1)
        pairs = torch.stack([means, self.deviation * deviations], -1).flatten(-2)
        return torch.cat([pairs, logits.softmax(-1)[..., 1:]], -1).numpy()


Codec = Label | Number


def codec_of(fields: Any) -> Codec:
    """The reverse of ``asdict``."""
    drift = fields.get("drift") and Drift(**fields["drift"])
    return Label(**fields) if "values" in fields else Number(**fields | {"drift": drift})


def usual_range(values: np.ndarray) -> tuple[float, float]:
    """All that lies within ``FAR`` ranges of the narrowest range that has nearly every value.

    Each value counts once, so it matters neither how often a wild one comes, nor how many zeros
    there are among a few amounts.
    """
    distinct = np.unique(values.astype(np.float32))  # so that a sum's rounding is no difference
    spare = min(len(distinct) // 3, max(3, len(distinct) // 100))
    lows, highs = distinct[: spare + 1], distinct[len(distinct) - spare - 1 :]
    low, high = (float(each[(highs - lows).argmin()]) for each in (lows, highs))
    margin = FAR * (high - low) or math.inf
    return low - margin, high + margin


def _scale(values: np.ndarray) -> tuple[float, float]:
    values = values[~np.isnan(values)]
    if len(values) == 0:
        return 0.0, 1.0
    varies = values.std() > 1e-12 * abs(values).max()  # by more than the rounding of a sum
    return float(values.mean()), float(values.std() if varies else max(abs(values.mean()), 1))


def _atoms(known: np.ndarray) -> tuple[float, ...]:
    """The values that come far more often than their neighbours do, or all if they are few.

    A value counts when it is arrived at, so one long stay does not make it common.
    """
    values, counts = np.unique(known[np.diff(known, prepend=np.inf) != 0], return_counts=True)
    around = np.pad(counts, 1)
    stands_out = (counts > 3 * np.maximum(around[:-2], around[2:])) | (len(values) <= MAX_ATOMS)
    counts = counts * (stands_out & (counts >= max(20, 0.01 * counts.sum())))
    top = np.argsort(-counts, kind="stable")[:MAX_ATOMS]
    return tuple(values[top[counts[top] > 0]].tolist())
