"""A first guess at a hidden number, from the shown ones nearest in time. The network corrects it.

Without one, a value that moves a little in each step is placed less finely than it moves, and
sampled paths are noise.
"""

from __future__ import annotations

import numpy as np

Drift = tuple[float, float, float]
"""A step's mean change; the root mean square of the rest; and the share of it that carries on."""

SURE = 2e-4  # the error of a guess that has never been wrong; float32 can resolve no finer
MAX_CARRIED = 0.999
JUMP = 6  # a change of so many times the usual size does not carry on


def drift_of(values: np.ndarray, times: np.ndarray) -> Drift | None:
    """From a standardised column ``[N]`` and its timesteps. None if a value is no guide."""

    def changes(lag: int) -> np.ndarray:
        return np.where(times[lag:] - times[:-lag] == lag, values[lag:] - values[:-lag], np.nan)

    # A trend must show in stretches that do not overlap, which a random walk's does not.
    lag = max(np.ptp(times) // 8, 1)
    slopes = (found := changes(lag)[::lag] / lag)[~np.isnan(found)]
    is_clear = len(slopes) > 3 and abs(slopes.mean()) > 4 * slopes.std() / len(slopes) ** 0.5
    rest = changes(1) - (trend := float(slopes.mean()) if is_clear else 0.0)
    if np.isnan(rest).all() or ((stride := np.nanmean(rest**2) ** 0.5) > 0.7 and not is_clear):
        return None
    pairs = np.stack([rest[1:], rest[:-1]])
    pairs = pairs[:, ~np.isnan(pairs).any(0)]
    carried = 2 * pairs.prod(0).sum() / max((pairs**2).sum(), 1e-30)
    return trend, max(float(stride), 1e-6), float(np.clip(carried, -MAX_CARRIED, MAX_CARRIED))


def first_guesses(values: np.ndarray, times: np.ndarray, drifts: list[Drift]) -> np.ndarray:
    """From standardised ``[B, T, K]``, with NaN where hidden, to a mean and deviation of each.

    The last shown value is carried forwards and the next one backwards, each with its latest
    change if that is shown too, and the two are weighed by how sure they are. With neither, the
    answer is 0 and 1.
    """
    (size, slots, columns), (trend, stride, carried) = values.shape, np.array(drifts).T
    # By the steps ahead: how far a change carries, and the variance of the changes yet to come.
    ahead = np.arange(np.ptp(times, axis=1).max() + 1)[:, None]
    reach = np.cumsum(carried**ahead * (ahead < slots), 0) - 1
    doubt = (1 - carried**2) * (np.cumsum((1 + reach) ** 2, 0) - (1 + reach) ** 2)
    line, column = trend * times[..., None], np.arange(columns)
    # The second half of the batch runs backwards in time.
    seen, t = (np.concatenate([each, each[:, ::-1]]) for each in (values - line, times))
    change = np.diff(seen, axis=1, prepend=np.nan)
    change[(abs(change) > JUMP * stride) | (abs(np.diff(t, prepend=0)) != 1)[..., None]] = np.nan
    nearest = np.maximum.accumulate(~np.isnan(seen) * np.arange(slots)[:, None], 1)
    nearest += slots * np.arange(2 * size)[:, None, None]
    value, change = (each.take(nearest * columns + column) for each in (seen, change))
    gap = abs(t[..., None] - t.take(nearest)) * columns + column
    carries, unknown = reach.take(gap), np.isnan(change)
    weight = ~np.isnan(value) / np.maximum(doubt.take(gap) + unknown * carries**2, 1e-9)
    guess = np.where(weight > 0, value + carries * np.where(unknown, 0, change), 0)
    total, weight = (each[:size] + each[size:, ::-1] for each in (weight * guess, weight))
    mean, weight = total + weight * line, np.maximum(weight, 1e-30)
    return np.stack([mean / weight, (stride / weight**0.5).clip(SURE, 1)], -1)
