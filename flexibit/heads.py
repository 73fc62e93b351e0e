"""How a belief about one column is read: scored, drawn from and summed up.

A belief lies along the last axis. Tokens have the shape of the other axes.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr

from .data.schema import Factor

TINY = 1e-300


def divergence(truth: np.ndarray, belief: np.ndarray) -> np.ndarray:
    """KL(truth || belief) in nats, for probabilities on the last axis."""
    return (truth * np.log(np.maximum(truth, TINY) / np.maximum(belief, TINY))).sum(-1)


def draw_index(weights: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """One index for each row of ``[N, K]``, in proportion to its weights."""
    running = weights.cumsum(-1)
    return (running <= rng.random((len(running), 1)) * running[:, -1:]).sum(-1)


@dataclass(frozen=True)
class Labels:
    """A column with a few values. A belief has a probability for each.

    Attributes:
        values: the tokens that it takes, in rising order. A factor's are 0, 1, 2, and so on.
    """

    values: tuple[float, ...]

    @property
    def size(self) -> int:
        """Of a summary."""
        return len(self.values)

    def index(self, tokens: np.ndarray) -> np.ndarray:
        """Of the nearest value."""
        return np.searchsorted(np.add(self.values[1:], self.values[:-1]) / 2, tokens)

    def certain(self, tokens: np.ndarray, width: int) -> np.ndarray:
        """``[N, width]``: the beliefs of one who has been shown these tokens ``[N]``."""
        return self.index(tokens)[:, None] == np.arange(width)

    def log_prob(self, belief: np.ndarray, tokens: np.ndarray) -> np.ndarray:
        with np.errstate(divide="ignore"):
            return np.log(belief[np.arange(len(tokens)), self.index(tokens)])

    def draw(self, belief: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return np.take(self.values, draw_index(belief, rng))

    def best(self, belief: np.ndarray) -> np.ndarray:
        # Rounding makes a tie break one way on every processor.
        return np.take(self.values, belief.round(9).argmax(-1))

    guess = best

    def kl(self, truth: np.ndarray, belief: np.ndarray) -> np.ndarray:
        return divergence(truth, belief)

    def summary(self, belief: np.ndarray) -> np.ndarray:
        return belief

    def pooled(self, summaries: np.ndarray, shares: np.ndarray) -> np.ndarray:
        """The summary of a mixture of summaries ``[N, K, ...]``, with shares ``[N, K]``."""
        return (summaries * shares[..., None]).sum(1)

    def is_wild(self, tokens: np.ndarray) -> np.ndarray:
        return np.zeros(tokens.shape, bool)


@dataclass(frozen=True)
class Numbers:
    """A real-valued column. A belief is a mixture of normals.

    It has a mean and a deviation for each normal, and then the weights of all but the first.

    Attributes:
        bounds: no draw passes these.
        usual: a value outside these is wild, as 9999 for "no reading" is.
        atoms: the values that recur exactly.
        grain: a draw within this of an atom is that atom.
        decimals: those that the data were rounded to, and draws are too.
    """

    bounds: tuple[float, float] = (-math.inf, math.inf)
    usual: tuple[float, float] = (-math.inf, math.inf)
    atoms: tuple[float, ...] = ()
    grain: float = 0
    decimals: int | None = None
    size = 2  # of a summary

    @property
    def rounding(self) -> float:
        """The variance that rounding adds. Every normal has it, or one could sit on one value."""
        return 0 if self.decimals is None else 100.0**-self.decimals / 12

    def _parts(self, belief: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Means, deviations and weights, each ``[..., K]``."""
        pairs = 2 * (belief.shape[-1] + 1) // 3
        rest = belief[..., pairs:]
        weights = np.concatenate([1 - rest.sum(-1, keepdims=True), rest], -1)
        return belief[..., 0:pairs:2], belief[..., 1:pairs:2], np.maximum(weights, TINY)

    def _as_recorded(self, values: np.ndarray) -> np.ndarray:
        found = values if self.decimals is None else values.round(self.decimals)
        for atom in self.atoms:
            found = np.where(abs(values - atom) <= self.grain, atom, found)
        return found.clip(*self.bounds)

    def certain(self, tokens: np.ndarray, width: int) -> np.ndarray:
        place = np.arange(width)  # every normal's mean is the value, and its deviation 0
        return tokens[:, None] * ((place % 2 == 0) & (place < 2 * (width + 1) // 3))

    def log_prob(self, belief: np.ndarray, tokens: np.ndarray) -> np.ndarray:
        means, deviations, weights = self._parts(belief)
        each = np.log(weights / deviations) - 0.5 * ((tokens[..., None] - means) / deviations) ** 2
        return np.logaddexp.reduce(each, -1) - 0.5 * math.log(2 * math.pi)

    def draw(self, belief: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        means, deviations, weights = self._parts(belief)
        picked = np.arange(len(belief)), draw_index(weights, rng)
        unrounded = np.sqrt(np.maximum(deviations[picked] ** 2 - self.rounding, 0))
        return self._as_recorded(rng.normal(means[picked], unrounded))

    def best(self, belief: np.ndarray) -> np.ndarray:
        """``[N]``: the median of the heaviest mode, which is what a greedy choice takes.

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
        return self._as_recorded(middle)

    def guess(self, summary: np.ndarray) -> np.ndarray:
        """What stands in for a missing value: the mean."""
        return summary[..., 0]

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
        return self.pooled(np.stack([means, deviations], -1), weights)

    def pooled(self, summaries: np.ndarray, shares: np.ndarray) -> np.ndarray:
        """Wild values and usual ones are never averaged: the likelier kind stands alone."""
        means, deviations = summaries[..., 0], summaries[..., 1]
        wild = (means < self.usual[0]) | (means > self.usual[1])
        shares = shares * (wild == ((shares * wild).sum(-1, keepdims=True) > 0.5))
        mean = np.average(means, -1, shares)
        variance = np.average(deviations**2 + (means - mean[..., None]) ** 2, -1, shares)
        return np.stack([mean.clip(*self.bounds), variance**0.5], -1)

    def is_wild(self, tokens: np.ndarray) -> np.ndarray:
        """Whether each lies far from all that the predictor has learned."""
        return ((tokens < self.usual[0]) | (tokens > self.usual[1])) & ~np.isin(tokens, self.atoms)


Head = Labels | Numbers


def head_of(factor: Factor) -> Head:
    if factor.labels is None:
        return Numbers((factor.low, factor.high))
    return Labels(tuple(range(len(factor.labels))))
