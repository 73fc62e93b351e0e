"""How a belief about a real value is read: scored, drawn from and summed up.

A belief is a Gaussian mixture, over the value as its scale transforms it. Along its last axis it
has a mean and a deviation for each normal, and then the weights of all but the first.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri

from ..core.distributions import TINY, inverse_cdf
from .scales import Scale

ATOM_WIDTH = 1e-3  # of the normal that stands for an atom, in standardised units
VALLEY = 0.1  # two modes are apart if the density between them falls below this share of both
GRID = 48  # the points at which valleys are looked for
BISECTIONS = 20  # find a median to a millionth of the mixture's span


class Components(NamedTuple):
    """The K normals of some beliefs, each ``[..., K]``."""

    means: np.ndarray
    deviations: np.ndarray
    weights: np.ndarray

    @staticmethod
    def of(belief: np.ndarray) -> Components:
        pairs = 2 * (belief.shape[-1] + 1) // 3
        others = belief[..., pairs:]
        weights = np.concatenate([1 - others.sum(-1, keepdims=True), others], -1)
        return Components(belief[..., 0:pairs:2], belief[..., 1:pairs:2], np.maximum(weights, TINY))

    def belief(self) -> np.ndarray:
        pairs = np.stack([self.means, self.deviations], -1).reshape(len(self.means), -1)
        return np.hstack([pairs, self.weights[:, 1:]])

    def moments(self) -> np.ndarray:
        """``[..., 2]``: the mean and deviation of the whole mixture."""
        mean = np.average(self.means, -1, self.weights)
        squares = self.deviations**2 + (self.means - mean[..., None]) ** 2
        variance = np.average(squares, -1, self.weights)
        return np.stack([mean, variance**0.5], -1)

    def log_density(self, points: np.ndarray) -> np.ndarray:
        z = (points[..., None] - self.means) / self.deviations
        by_component = np.log(self.weights / self.deviations) - z**2 / 2
        return np.logaddexp.reduce(by_component, -1) - math.log(math.tau) / 2


@dataclass(frozen=True)
class Normals:
    """Reads beliefs, as the core's ``Distribution`` does. It has no part in training.

    Attributes:
        scale: of the column.
        bounds: no draw passes these.
        atoms: the values that recur exactly, as a rainfall of 0 or a clipped action's limits do.
        decimals: those that the data were rounded to, and that draws are too.
    """

    scale: Scale = Scale()
    bounds: tuple[float, float] = (-math.inf, math.inf)
    atoms: tuple[float, ...] = ()
    decimals: int | None = None

    def rounding_variance(self, means: np.ndarray) -> np.ndarray | float:
        """What rounding adds to a normal's variance. Without it, one could sit on one value."""
        if self.decimals is None:
            return 0
        log_slope = self.scale.log_slope(self.scale.untransform(means))
        return 100.0**-self.decimals / 12 * np.exp(2 * log_slope)

    def as_recorded(self, transformed: np.ndarray) -> np.ndarray:
        """Values in the user's units, rounded as the data were."""
        values = self.scale.untransform(transformed)
        if self.decimals is not None:
            values = values.round(self.decimals)
        near = 5 * ATOM_WIDTH * self.scale.deviation
        for atom in self.atoms:
            is_atom = abs(transformed - self.scale.transform(np.asarray(atom))) <= near
            values = np.where(is_atom, atom, values)
        return values.clip(*self.bounds)

    def certain(self, tokens: np.ndarray, parameters: int) -> np.ndarray:
        belief = np.zeros((len(tokens), parameters))
        Components.of(belief).means[:] = self.scale.transform(tokens)[:, None]
        return belief

    def log_prob(self, belief: np.ndarray, tokens: np.ndarray) -> np.ndarray:
        log_density = Components.of(belief).log_density(self.scale.transform(tokens))
        return log_density + self.scale.log_slope(tokens)

    def draw(self, belief: np.ndarray, uniforms: np.ndarray) -> np.ndarray:
        """``uniforms`` are ``[N]``, or ``[D, N]`` for D draws from each belief."""
        means, deviations, weights = Components.of(belief)
        variances = np.maximum(deviations**2 - self.rounding_variance(means), 0)
        chosen = np.arange(len(belief)), inverse_cdf(weights, uniforms)
        # Where a uniform falls within its component's share is a fresh uniform.
        upper = weights.cumsum(1)[chosen]
        within = (upper - uniforms * weights.sum(1)) / weights[chosen]
        noise = ndtri(within.clip(1e-12, 1 - 1e-12))
        return self.as_recorded(means[chosen] + noise * np.sqrt(variances)[chosen])

    def mode(self, belief: np.ndarray) -> np.ndarray:
        """``[N]``: the median of the heaviest mode, which is what a greedy choice takes.

        The overall median can fall between two modes, and the highest peak can be a thin spike.
        """
        components = Components.of(belief)
        return self.as_recorded(median(components._replace(weights=heaviest_mode(components))))

    def kl(self, truth: np.ndarray, belief: np.ndarray) -> np.ndarray:
        """By Gauss-Hermite quadrature, with a truth in the user's own units."""
        nodes, node_weights = np.polynomial.hermite_e.hermegauss(24)
        means, deviations, weights = Components.of(truth)
        points = means[..., None] + deviations[..., None] * nodes  # [N, K, nodes]
        log_ratio = Normals().log_prob(truth[:, None, None], points)
        log_ratio -= self.log_prob(belief[:, None, None], points)
        return (log_ratio @ node_weights * weights).sum(-1) / node_weights.sum()

    def in_own_units(self, belief: np.ndarray) -> Components:
        """Each component's mean and deviation in the user's units (Johnson, 1949)."""
        means, deviations, weights = Components.of(belief)
        knee = self.scale.knee
        if knee is None:
            return Components(means, deviations, weights)
        growth = np.exp(deviations**2)
        variances = knee**2 / 2 * (growth - 1) * (growth * np.cosh(2 * means) + 1)
        return Components(knee * growth**0.5 * np.sinh(means), variances**0.5, weights)

    def moments(self, belief: np.ndarray) -> np.ndarray:
        """``[N, 2]``: the mean and the deviation, in the user's units."""
        moments = self.in_own_units(belief).moments()
        moments[:, 0] = moments[:, 0].clip(*self.bounds)
        return moments


def heaviest_mode(components: Components) -> np.ndarray:
    """``[N, K]``: the weights, with 0 for each normal outside the heaviest mode."""
    means, deviations, weights = components
    # Blurred a little, a spike no longer makes a valley of everything beside it.
    blurred = np.hypot(deviations, 0.1 * components.moments()[:, 1:])
    grid = np.linspace(means.min(1), means.max(1), GRID, axis=1)  # [N, GRID]
    z = (grid[:, :, None] - means[:, None]) / blurred[:, None]
    density = np.einsum("ngk,nk->ng", np.exp(-(z**2) / 2), weights / blurred)
    peak_to_the_left = np.maximum.accumulate(density, 1)
    peak_to_the_right = np.maximum.accumulate(density[:, ::-1], 1)[:, ::-1]
    is_valley = density < VALLEY * np.minimum(peak_to_the_left, peak_to_the_right)
    # Normals with equally many valleys to their left are one mode.
    mode_of = (is_valley[:, None] & (grid[:, None] < means[:, :, None])).sum(-1)  # [N, K]
    in_mode = (mode_of[:, :, None] == mode_of[:, None]) * weights[:, None]  # [N, K, K]
    heaviest = in_mode.sum(-1).round(9).argmax(1)
    return in_mode[np.arange(len(means)), heaviest]


def median(components: Components) -> np.ndarray:
    """``[N]``, by bisection. The weights need not add up to 1."""
    means, deviations, weights = components
    low = np.min(means - deviations, 1, where=weights > 0, initial=np.inf)
    span = np.max(means + deviations, 1, where=weights > 0, initial=-np.inf) - low
    half = weights.sum(1) / 2
    for _ in range(BISECTIONS):
        span = span / 2
        middle = low + span
        mass_below = np.vecdot(weights, ndtr((middle[:, None] - means) / deviations))
        low = np.where(mass_below < half, middle, low)
    return middle
