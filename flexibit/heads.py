"""All that depends on the kind of a factor: its outputs, its loss, and how its beliefs are read.

Outputs and beliefs lie along the last axis. Tokens have the shape of the other axes.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
import torch
from scipy.special import ndtr
from torch import Tensor
from torch.nn import functional as F

from .data.schema import Factor
from .predictor import TINY, divergence, draw_index

MIN_DEVIATION = 0.02  # of a standardised value; without a floor, sure targets swamp the loss
MIN_STRIDES = 0.1  # the same, in units of the usual change, where that is finer
ATOM = 1e-3  # the deviation that stands for an exact value
SURE = 2e-4  # that of a first guess that has never been wrong; float32 can resolve no finer
Scale = tuple[float, float]
"""A mean and a standard deviation."""


@dataclass(frozen=True)
class Labels:
    """A categorical factor: a logit for each label, and a probability."""

    width: int

    def loss(self, outputs: Tensor, tokens: Tensor, anchors: Tensor) -> Tensor:
        return -outputs.log_softmax(-1).gather(-1, tokens.long()[..., None])[..., 0]

    def belief(self, outputs: Tensor, anchors: Tensor, scale: Scale) -> np.ndarray:
        return outputs.softmax(-1).numpy()

    def log_prob(self, belief: np.ndarray, tokens: np.ndarray) -> np.ndarray:
        with np.errstate(divide="ignore"):
            return np.log(belief[np.arange(len(tokens)), tokens.astype(int)])

    def draw(self, belief: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return draw_index(belief, rng)

    def best(self, belief: np.ndarray) -> np.ndarray:
        return belief.round(9).argmax(-1)  # so that a tie breaks one way on every processor

    def kl(self, truth: np.ndarray, belief: np.ndarray) -> np.ndarray:
        return divergence(truth, belief)

    def summary(self, belief: np.ndarray) -> np.ndarray:
        return belief

    def pooled(self, summaries: np.ndarray) -> np.ndarray:
        """The summary of an even mixture of summaries ``[N, ...]``."""
        return summaries.mean(0)


@dataclass(frozen=True)
class Numbers:
    """A continuous factor: a mixture of normals.

    A belief has a mean and a deviation for each, and then the weights of all but the first.

    Attributes:
        components: the normals that the network places.
        atoms: how many values recur exactly, as a clipped action's limits do. Each has a
            narrow normal that stays put, since one that had to be held there would shake the rest.
    """

    components: int = 1
    atoms: int = 0

    @property
    def width(self) -> int:
        return 3 * self.components - 1 + self.atoms

    def _parts(self, belief: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Means, deviations and weights, each ``[..., K]``."""
        pairs, rest = np.split(belief, [2 * (belief.shape[-1] + 1) // 3], -1)
        weights = np.concatenate([1 - rest.sum(-1, keepdims=True), rest], -1)
        return pairs[..., 0::2], pairs[..., 1::2], np.maximum(weights, TINY)

    def _follows(self, device: torch.device) -> Tensor:
        """Boolean ``[components]``: those that are measured from the first guess."""
        return torch.arange(self.components, device=device) % 2 == 0

    def _read(self, outputs: Tensor, anchors: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Means, deviations and log weights, in standardised units.

        ``anchors`` holds a first guess, as a mean and a deviation, and then the atoms. Every other
        component is measured from that guess. The rest are left free for jumps.
        """
        pairs, logits = outputs.tensor_split([2 * self.components], -1)
        near = self._follows(outputs.device)
        centre, unit = anchors[..., :1] * near, anchors[..., 1:2].where(near, 1)
        # Components that started out alike would stay alike, so each is shifted its own way.
        shift = torch.linspace(-1, 1, self.components, device=outputs.device)
        means = centre + unit * (pairs[..., 0::2] + shift - shift.mean())
        deviations = unit * F.softplus(pairs[..., 1::2] - (self.components > 1) * 1.0)
        deviations = deviations + (unit * MIN_STRIDES).clamp(max=MIN_DEVIATION)
        return (
            torch.cat([means, anchors[..., 2 : 2 + self.atoms]], -1),
            F.pad(deviations, (0, self.atoms), value=ATOM),
            F.pad(logits, (1, 0)).log_softmax(-1),
        )

    def loss(self, outputs: Tensor, tokens: Tensor, anchors: Tensor) -> Tensor:
        return -log_density(tokens, *self._read(outputs, anchors))

    def belief(self, outputs: Tensor, anchors: Tensor, scale: Scale) -> np.ndarray:
        means, deviations, log_weights = self._read(outputs, anchors)
        # Training leaves a jump some small chance, and over a long sample a constant would take it.
        is_constant = anchors[..., 1:2].float() <= SURE
        jumps = ~F.pad(self._follows(outputs.device), (0, self.atoms))
        log_weights = (log_weights - 20.0 * (jumps & is_constant)).log_softmax(-1)
        pairs = torch.stack([scale[0] + scale[1] * means, scale[1] * deviations], -1).flatten(-2)
        return torch.cat([pairs, log_weights[..., 1:].exp()], -1).numpy()

    def log_prob(self, belief: np.ndarray, tokens: np.ndarray) -> np.ndarray:
        means, deviations, weights = self._parts(belief)
        return log_density(*map(torch.tensor, (tokens, means, deviations, np.log(weights)))).numpy()

    def draw(self, belief: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        means, deviations, weights = self._parts(belief)
        picked = np.arange(len(belief)), draw_index(weights, rng)
        return rng.normal(means[picked], deviations[picked])

    def best(self, belief: np.ndarray) -> np.ndarray:
        """``[N]``: the median of the heaviest mode.

        The overall median can fall between two modes, and the highest peak can be a thin spike.
        """
        means, deviations, weights = self._parts(belief)
        # Blurred a little, a spike no longer makes a valley of everything beside it.
        blurred = np.hypot(deviations, 0.1 * self.summary(belief)[:, 1:])
        grid = np.linspace(means.min(1), means.max(1), 48, axis=1)  # [N, 48]
        z = (grid[:, :, None] - means[:, None]) / blurred[:, None]
        density = (np.exp(-0.5 * z**2) * (weights / blurred)[:, None]).sum(-1)
        left, right = (np.maximum.accumulate(density[:, ::way], 1)[:, ::way] for way in (1, -1))
        valleys = density < 0.1 * np.minimum(left, right)
        mode = (valleys[:, None] & (grid[:, None] < means[:, :, None])).sum(-1)  # [N, K]
        shares = (mode[:, :, None] == mode[:, None]) * weights[:, None]
        shares = shares[np.arange(len(belief)), shares.sum(-1).round(9).argmax(1)]
        low, high = (means - deviations).min(1), (means + deviations).max(1)
        for _ in range(20):
            middle = (low + high) / 2
            below = (shares * (ndtr((middle[:, None] - means) / deviations) - 0.5)).sum(1) < 0
            low, high = np.where(below, middle, low), np.where(below, high, middle)
        return middle

    def kl(self, truth: np.ndarray, belief: np.ndarray) -> np.ndarray:
        """By Gauss-Hermite quadrature, which is exact for two normals."""
        nodes, shares = np.polynomial.hermite_e.hermegauss(24)
        means, deviations, weights = self._parts(truth)
        points = means[..., None] + deviations[..., None] * nodes  # [..., K, nodes]
        ours, theirs = (self.log_prob(each[..., None, None, :], points) for each in (truth, belief))
        return ((ours - theirs) @ shares * weights).sum(-1) / shares.sum()

    def summary(self, belief: np.ndarray) -> np.ndarray:
        """``[..., 2]``: the overall mean and deviation."""
        means, deviations, weights = self._parts(belief)
        mean = (weights * means).sum(-1, keepdims=True)
        variance = (weights * (deviations**2 + (means - mean) ** 2)).sum(-1, keepdims=True)
        return np.concatenate([mean, np.sqrt(variance)], -1)

    def pooled(self, summaries: np.ndarray) -> np.ndarray:
        return self.summary(np.append(summaries, np.full(len(summaries) - 1, 1 / len(summaries))))


def log_density(x: Tensor, means: Tensor, deviations: Tensor, log_weights: Tensor) -> Tensor:
    """Of a mixture of normals, whose components lie along the last axis."""
    normal = -0.5 * ((x[..., None] - means) / deviations) ** 2 - deviations.log()
    return (normal + log_weights).logsumexp(-1) - 0.5 * math.log(2 * math.pi)


Head = Labels | Numbers


def head_of(factor: Factor, components: int = 1, atoms: int = 0) -> Head:
    """Reading a belief needs only the factor, since the belief's size tells the rest."""
    return Numbers(components, atoms) if factor.labels is None else Labels(len(factor.labels))
