"""A first guess at a hidden number, by classical means. The network only has to correct it.

Without one, a value that moves a little in each step is placed less finely than it moves, and a
short series is memorised long before its trend or its seasons are learned.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.ndimage import maximum_filter, median_filter

from ..data.schema import as_label

SURE = 2e-4  # the error of a guess that has never been wrong; float32 can resolve no finer
JUMP = 6  # a change of so many times the usual size does not carry on
LAGS = np.unique(np.geomspace(1, 1000, 24).round().astype(int))
PEAK = 20  # a season has so many times the power of the frequencies around it


@dataclass(frozen=True)
class Drift:
    """How a standardised column moves: along a baseline, and off it by a rest that lingers.

    Attributes:
        periods: of the baseline's seasons, in steps.
        terms: its constant, its slope, and the sines and then cosines of its seasons.
        spread: the deviation of the rest.
        stride: the root mean square of the rest's change in a step.
        lags: rows of a lag and two regressions over it. One is on the rest and its last change,
            with their two weights and the variance left. The other is on the rest alone.
        pushed: one more, over a single step, that has the real-valued actions too.
    """

    periods: tuple[float, ...]
    terms: tuple[float, ...]
    spread: float
    stride: float
    lags: tuple[tuple[float, ...], ...]
    pushed: tuple[float, ...] = ()

    @staticmethod
    def fit(values: np.ndarray, times: np.ndarray, pushes: np.ndarray) -> Drift | None:
        """From a column ``[N]``, its timesteps and any actions ``[N, A]``; None if no guide."""

        def earlier(column: np.ndarray, lag: int) -> np.ndarray:
            return np.where(times - np.roll(times, lag) == lag, np.roll(column, lag), np.nan)

        # A trend must show in stretches that do not overlap, which a random walk's does not.
        seen, long = ~np.isnan(values), max(np.ptp(times) // 8, 1)
        rises = (found := (values - earlier(values, long))[::long])[~np.isnan(found)]
        has_trend = len(rises) > 3 and abs(rises.mean()) > 4 * rises.std() / len(rises) ** 0.5
        basis = _basis(times, periods := _seasons(values - earlier(values, 1), times))
        basis[:, 1] *= has_trend
        terms = np.linalg.lstsq(basis[seen], values[seen])[0]
        rest = values - basis @ terms
        change, lags = rest - earlier(rest, 1), [np.array([0, 1, 0, 0, 1, 0.0])]
        stride = max(np.sqrt(np.nansum(change**2) / max(np.isfinite(change).sum(), 1)), 1e-6)
        change[~(abs(change) <= JUMP * stride)] = 0
        for lag in LAGS:
            pairs = np.c_[earlier(rest, lag), earlier(change, lag), rest]
            pairs = pairs[:: len(rest) // 50_000 + 1]
            if len(pairs := pairs[~np.isnan(pairs).any(1)]) >= 10 and (seen.sum() > 20 * lag):
                fits = (_regression(pairs[:, :k], pairs[:, 2], lag / seen.sum()) for k in (2, 1))
                lags.append(np.hstack([lag, *fits]))
        if len(lags) == 1 or lags[1][-1] > 0.5 and np.nanstd(rest) > 0.95:
            return None
        # Past the lags that the data can tell, the longest is taken over and over.
        longest, *_, kept, variance = lags[-1]
        for lag in LAGS[longest < LAGS]:
            times_over = lag / longest
            grown = (1 - kept ** (2 * times_over)) / (1 - kept**2) if kept < 1 else times_over
            far = kept**times_over, variance * grown * (1 + has_trend * lag / seen.sum())
            lags.append(np.array([lag, far[0], 0, far[1], *far]))
        steps = np.c_[np.roll(np.c_[rest, change, pushes], 1, 0), rest]
        follows = (np.diff(times, prepend=0) == 1) & (np.roll(change, 1) != 0)
        steps = steps[follows & ~np.isnan(steps).any(1)]
        is_pushed = pushes.size and len(steps) > 100
        pushed = _regression(steps[:, :-1], steps[:, -1], 0) if is_pushed else ()
        spread, table = max(float(np.nanstd(rest)), SURE), as_label(np.array(lags))
        return Drift(periods, as_label(terms), spread, float(stride), table, as_label(pushed))

    @cached_property
    def table(self) -> np.ndarray:
        """``[5, steps]``: the two regressions, at every lag."""
        lags, *columns = np.array(self.lags).T
        return np.array([np.interp(np.arange(lags[-1] + 1), lags, each) for each in columns])


def _basis(times: np.ndarray, periods: tuple[float, ...]) -> np.ndarray:
    angles = 2 * np.pi * times[..., None] / periods
    return np.concatenate([times[..., None] ** [0, 1], np.sin(angles), np.cos(angles)], -1)


def _regression(given: np.ndarray, then: np.ndarray, share: float) -> np.ndarray:
    """Weights, and the variance left. A short series seems to forget sooner than it does."""
    weights = np.linalg.lstsq(given, then)[0]
    weights[0] = np.clip(weights[0] * np.exp(6 * share), 0, 1)
    return np.append(weights, np.mean((then - given @ weights) ** 2))


def _seasons(changes: np.ndarray, times: np.ndarray) -> tuple[float, ...]:
    """The periods that stand out in the spectrum, and that recur two and a half times or more."""
    known, steps = ~np.isnan(changes), times.max() + 1
    if known.sum() < 24:
        return ()
    counts = np.bincount(times[known], minlength=steps).clip(1)
    series = np.bincount(times[known], changes[known] - changes[known].mean(), steps) / counts
    finer = int(np.clip(2**21 // steps, 1, 64))
    power = abs(np.fft.rfft(series, finer * steps)) ** 2
    around = median_filter(power[::finer], 15, mode="mirror").repeat(finer)[: len(power)]
    is_highest = power == maximum_filter(power, 4 * finer)
    peaks = np.flatnonzero(is_highest & (power > PEAK * around + 1e-12))
    peaks = peaks[(peaks >= 2.5 * finer) & (power[peaks] > 1e-6 * power.max())]
    periods = finer * steps / peaks[np.argsort(-power[peaks])[:6]]
    # A period that the data cannot tell from a whole number is that number.
    is_whole = abs(steps / periods - steps / periods.round()) < 0.1
    return tuple(np.where(is_whole, periods.round(), periods).tolist())


def first_guesses(
    values: np.ndarray, times: np.ndarray, pushes: np.ndarray, drift: Drift
) -> np.ndarray:
    """From standardised ``[B, T]``, with NaN where hidden, to ``[B, T, 4]``.

    The last shown value is carried forwards and the next one backwards, and the two are weighed
    by how sure they are. That gives a mean and a deviation. The baseline and its spread follow.
    """
    baseline, (size, slots) = _basis(times, drift.periods) @ drift.terms, values.shape
    # The second half of the batch runs backwards in time.
    rest, t = (np.concatenate([each, each[:, ::-1]]) for each in (values - baseline, times))
    change = np.diff(rest, prepend=np.nan)
    change[(abs(change) > JUMP * drift.stride) | (abs(np.diff(t, prepend=0)) != 1)] = np.nan
    nearest = np.maximum.accumulate(~np.isnan(rest) * np.arange(slots), 1)
    nearest += slots * np.arange(2 * size)[:, None]
    rest, change = rest.take(nearest), change.take(nearest)
    kept, carried, variance, *alone = drift.table.take(abs(t - t.take(nearest)), 1, mode="clip")
    guess = np.where(np.isnan(change), alone[0] * rest, kept * rest + carried * change)
    variance = np.where(np.isnan(change), alone[1], variance)
    if drift.pushed:  # the step just after a shown action
        found = np.dstack([rest[:size], change[:size], pushes])[:, :-1] @ drift.pushed[:-1]
        is_next = np.isnan(values[:, 1:]) & (np.diff(times) == 1)
        follows = is_next & ~np.isnan(found + values[:, :-1])
        guess[:size, 1:][follows], variance[:size, 1:][follows] = found[follows], drift.pushed[-1]
    weight = ~np.isnan(rest) / np.maximum(variance, 1e-21)
    total, shared = np.where(weight > 0, weight * guess, 0), weight * (1 - alone[0] ** 2)
    # What each side has forgotten, it fills in from the baseline, and that must not count twice.
    weight = weight[:size] + weight[size:, ::-1] - np.minimum(shared[:size], shared[size:, ::-1])
    weight = np.where(weight > 0, weight, drift.spread**-2)
    guess = baseline + (total[:size] + total[size:, ::-1]) / weight
    spread = 0 * weight + drift.spread
    return np.stack([guess, (weight**-0.5).clip(SURE, 1), baseline, spread], -1)
