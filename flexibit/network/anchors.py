"""A first guess at a hidden number, from the shown ones nearest in time. The network corrects it.

Without one, a value that moves a little in each step is placed less finely than it moves, and
sampled paths are noise.
"""

from __future__ import annotations

import numpy as np

from ..heads import SURE

Drift = tuple[float, float]
"""The root mean square of a step's change, and the share of it that carries on into the next."""

MAX_CARRIED = 0.999
JUMP = 6  # a change of so many times the usual size does not carry on


def drift_of(changes: np.ndarray) -> Drift | None:
    """From standardised changes ``[N]``, with NaN between episodes. None if they are no guide."""
    if np.isnan(changes).all() or (stride := np.nanmean(changes**2) ** 0.5) > 0.7:
        return None
    pairs = np.stack([changes[1:], changes[:-1]])
    pairs = pairs[:, ~np.isnan(pairs).any(0)]
    carried = 2 * pairs.prod(0).sum() / max((pairs**2).sum(), 1e-30)
    return max(float(stride), 1e-6), float(np.clip(carried, -MAX_CARRIED, MAX_CARRIED))


def anchors(values: np.ndarray, drift: Drift) -> np.ndarray:
    """From standardised ``[B, T]``, with NaN where hidden, to a mean and deviation ``[B, T, 2]``.

    The last shown value is carried forwards and the next one backwards, each with its latest
    change if that is shown too, and the two are weighed by how sure they are. With neither, the
    answer is 0 and 1.
    """
    (stride, carried), t = drift, np.arange(values.shape[1])
    # By the steps ahead: how far a change carries, and the variance of the changes yet to come.
    reach = np.cumsum(carried**t) - 1
    doubt = (1 - carried**2) * np.cumsum(np.append(0, (1 + reach[:-1]) ** 2))
    total = weights = np.zeros(values.shape)
    for way in 1, -1:
        seen = values[:, ::way]
        nearest = np.maximum.accumulate(np.where(np.isnan(seen), 0, t), 1)
        at, ahead = (np.arange(len(seen))[:, None], nearest), t - nearest
        value, change = seen[at], np.diff(seen, axis=1, prepend=np.nan)[at]
        change[abs(change) > JUMP * stride] = np.nan
        guess = value + reach[ahead] * np.where(np.isnan(change), 0, change)
        variance = doubt[ahead] + np.isnan(change) * reach[ahead] ** 2
        weight = ~np.isnan(value) / np.maximum(variance, 1e-9)
        total = total + np.where(np.isnan(value), 0, weight * guess)[:, ::way]
        weights = weights + weight[:, ::way]
    weights = np.maximum(weights, 1e-30)
    return np.dstack([total / weights, (stride / weights**0.5).clip(SURE, 1)])
