"""A classical forecast of a hidden number, which the network only has to correct.

Without one, a value that moves a little in each step is placed less finely than it moves, and a
short series is memorised long before its trend or its seasons are learned.

A standardised column is a *curve* over the calendar, plus a *residual* that lingers:

    value(t) = constant + slope t + seasons(t) + residual(t)

The residual is forecast from the nearest one that is shown, by a direct regression for each lag.
That is done forwards and backwards in time, and the two are weighed by their precisions.
``fitting.py`` fits all this. The chapter is *Bring your own data*.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

CERTAIN = 2e-4  # the error of a forecast that has never been wrong; float32 resolves no finer
STILL = 1e-6  # the stride of a column that never changes within an episode
JUMP = 6  # a change of so many times the usual size does not carry on
MAX_LAG = 1000


class Regression(NamedTuple):
    """residual(t + lag) ≈ persistence residual(t) + momentum change(t) - trend_lost slope lag.

    Where the last change is not known, the two fields that end in ``_alone`` are used instead.
    """

    lag: float
    persistence: float
    momentum: float
    variance: float
    persistence_alone: float
    variance_alone: float
    trend_lost: float = 0


Table = tuple[tuple[float, ...], ...]
"""The fields of a :class:`Regression` for each of a few lags."""
UNDATED, DATED, FUTURE = range(3)
"""A step's table: it has no place on the calendar, one among the data's, or a later one."""


@dataclass(frozen=True)
class Curve:
    """A constant, a slope, and a sine and a cosine for each period: ``terms`` has them in turn."""

    periods: tuple[float, ...] = ()
    terms: tuple[float, ...] = (0, 0)

    @property
    def slope(self) -> float:
        return self.terms[1]

    def __call__(self, places: np.ndarray) -> np.ndarray:
        return design(places, self.periods) @ self.terms


def design(places: np.ndarray, periods: tuple[float, ...]) -> np.ndarray:
    """``[..., 2 + 2 * periods]``: the regressors of a curve."""
    angles = math.tau * places[..., None] / periods
    return np.concatenate([places[..., None] ** [0, 1], np.sin(angles), np.cos(angles)], -1)


@dataclass(frozen=True)
class Baseline:
    """How one standardised column moves.

    Attributes:
        curve: over the calendar. A step with no place on it is measured from the mean instead.
        spread: the deviation of the residual.
        stride: the root mean square of the residual's change in a step.
        tables: the regressions for ``UNDATED``, ``DATED`` and ``FUTURE`` steps. The last come from
            backtests, since a curve is less sure beyond the data that it was fitted to.
        controls: one more regression, over a single step, with the real-valued actions as control
            inputs: the weights of the residual, its change, each action and 1, and the variance.
        last_place: on the calendar, of the data that it was fitted to.
        jump_errors: the network's unit for a jump is so many of the forecast's errors, at most.
    """

    curve: Curve
    spread: float
    stride: float
    tables: tuple[Table, Table, Table]
    controls: tuple[float, ...] = ()
    last_place: float = math.inf
    jump_errors: float = 10

    @cached_property
    def by_lag(self) -> np.ndarray:
        """``[fields, 3, MAX_LAG + 1]``: the tables, interpolated to every lag."""
        every_lag = np.arange(MAX_LAG + 1)
        tables = [np.transpose(table) for table in self.tables]
        dense = [[np.interp(every_lag, table[0], field) for field in table] for table in tables]
        return np.swapaxes(dense, 0, 1)


class Settings(NamedTuple):
    """Those of K baselines, each ``[K, 1, 1]``."""

    spread: np.ndarray
    stride: np.ndarray
    slope: np.ndarray
    last_place: np.ndarray
    jump_errors: np.ndarray


class Message(NamedTuple):
    """A forecast from one side, in information form. All is 0 until something is shown."""

    weighted: np.ndarray  # the forecast times its precision
    precision: np.ndarray
    prior: np.ndarray  # the part of the precision that comes from the curve alone


def and_reversed(array: np.ndarray) -> np.ndarray:
    """From ``[..., B, T]`` to ``[..., 2 B, T]``: the snippets, and then each of them backwards."""
    return np.concatenate([array, array[..., ::-1]], -2)


class Latest(NamedTuple):
    """For each step: the latest residual that is shown, its own change, and the lag since then."""

    residual: np.ndarray
    change: np.ndarray
    lag: np.ndarray


def latest_shown(residuals: np.ndarray, times: np.ndarray, stride: np.ndarray) -> Latest:
    changes = np.full_like(residuals, np.nan)
    is_adjacent = abs(times[:, 1:] - times[:, :-1]) == 1
    changes[..., 1:] = np.where(is_adjacent, residuals[..., 1:] - residuals[..., :-1], np.nan)
    changes[abs(changes) > JUMP * stride] = np.nan
    flat = np.arange(residuals.size).reshape(residuals.shape)
    latest = np.maximum.accumulate(np.where(np.isnan(residuals), flat[..., :1], flat), -1)
    latest_times = times.take(latest % times.size)  # the times have no axis for the K columns
    return Latest(residuals.take(latest), changes.take(latest), times - latest_times)


def carry(latest: Latest, fit: Regression, slope: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each step's forecast of its residual, and the variance of that."""
    is_alone = np.isnan(latest.change)
    with_change = fit.persistence * latest.residual + fit.momentum * latest.change
    forecast = np.where(is_alone, fit.persistence_alone * latest.residual, with_change)
    forecast -= fit.trend_lost * slope * latest.lag
    return forecast, np.where(is_alone, fit.variance_alone, fit.variance)


@dataclass(frozen=True)
class Baselines:
    """Those of K columns, worked out together. Arrays here are ``[K, B, T]``."""

    each: tuple[Baseline, ...]

    @cached_property
    def by_lag(self) -> np.ndarray:
        """``[fields, K * 3 * (MAX_LAG + 1)]``."""
        stacked = np.stack([baseline.by_lag for baseline in self.each], 1)
        return stacked.reshape(len(stacked), -1).astype(np.float32)

    @cached_property
    def settings(self) -> Settings:
        rows = [(b.spread, b.stride, b.curve.slope, b.last_place, b.jump_errors) for b in self.each]
        return Settings(*np.transpose(rows)[..., None, None])

    @cached_property
    def periods(self) -> tuple[float, ...]:
        return tuple(sorted({period for b in self.each for period in b.curve.periods}))

    @cached_property
    def terms(self) -> np.ndarray:
        """``[K, 2 + 2 * periods]``: each curve's, with 0 for a period that it lacks."""
        terms = np.zeros((len(self.each), 2 + 2 * len(self.periods)))
        for k, baseline in enumerate(self.each):
            sines = [2 + self.periods.index(period) for period in baseline.curve.periods]
            cosines = [sine + len(self.periods) for sine in sines]
            terms[k, [0, 1, *sines, *cosines]] = baseline.curve.terms
        return terms

    @cached_property
    def controls(self) -> np.ndarray | None:
        """``[fields, K]``, with NaN for a column that has none; or None if no column has."""
        size = max(len(baseline.controls) for baseline in self.each)
        rows = [baseline.controls or (math.nan,) * size for baseline in self.each]
        return np.transpose(rows) if size else None

    def forecast(
        self, values: np.ndarray, times: np.ndarray, places: np.ndarray, actions: np.ndarray
    ) -> np.ndarray:
        """``[4, K, B, T]``: each forecast, its error, and the centre and unit for a jump.

        Args:
            values: standardised, with NaN where hidden.
            times: ``[B, T]``, the timesteps.
            places: ``[B, T]``, on the calendar, or NaN.
            actions: ``[B, T, A]``, the real-valued ones.
        """
        settings = self.settings
        is_dated = ~np.isnan(places)
        curve = np.where(is_dated, np.inner(self.terms, design(places, self.periods)), 0)
        spread = np.where(is_dated, settings.spread, 1)
        is_future = places > settings.last_place
        table = np.where(is_future, FUTURE, np.where(is_dated, DATED, UNDATED))

        if is_future.any():
            curve = curve + self.level_shift(values - curve, places, is_future)
        ahead, back = self.messages(values - curve, times, table, actions)
        weighted = ahead.weighted + back.weighted
        # What each side has forgotten, it fills in from the curve, and that must not count twice.
        precision = ahead.precision + back.precision - np.minimum(ahead.prior, back.prior)
        precision = np.where(precision > 0, precision, spread**-2)
        forecast = curve + weighted / precision
        error = np.clip(precision**-0.5, CERTAIN, np.where(is_future, np.inf, 1))

        # A jump leads towards the curve, but the curve of the future is no more than a guess.
        spread = np.where(is_future, np.maximum(spread, error), spread)
        jump_unit = np.minimum(spread, settings.jump_errors * error)
        pull = np.where(is_future, 0, jump_unit / spread)
        return np.array([forecast, error, forecast + pull * (curve - forecast), jump_unit])

    def level_shift(
        self, residuals: np.ndarray, places: np.ndarray, is_future: np.ndarray
    ) -> np.ndarray:
        """``[K, B, 1]``: far past its data, a curve gives way to the level of the shown values.

        It has given way wholly once they lie as far beyond the data as the data were long.
        """
        span = self.settings.last_place + 1
        shares = np.where(is_future, np.minimum((places + 1) / span - 1, 1), 0)
        shown = np.sum(~np.isnan(residuals), -1, keepdims=True)
        return np.nansum(shares * residuals, -1, keepdims=True) / np.maximum(shown, 1)

    def messages(
        self, residuals: np.ndarray, times: np.ndarray, table: np.ndarray, actions: np.ndarray
    ) -> tuple[Message, Message]:
        """Carry the nearest shown residual forwards, and backwards, by the regression for its lag.

        Backwards is forwards in the reversed snippet, so one batch holds both.
        """
        ahead = np.s_[:, : len(times)]
        back = np.s_[:, len(times) :, ::-1]
        residuals, times, table = map(and_reversed, (residuals, times, table))
        latest = latest_shown(residuals, times, self.settings.stride)
        fit = self.regressions(table, latest.lag)
        forecast, variance = carry(latest, fit, self.settings.slope)
        if self.controls is not None:
            before = Latest(*(part[ahead] for part in latest))
            controlled = with_controls(self.controls, before, actions)
            applies = (before.lag == 1) & ~np.isnan(controlled)
            np.copyto(forecast[ahead], controlled, where=applies)
            np.copyto(variance[ahead], self.controls[-1, :, None, None], where=applies)
        precision = ~np.isnan(latest.residual) / np.maximum(variance, 1e-21)
        weighted = np.where(precision > 0, precision * forecast, 0)
        parts = weighted, precision, precision * (1 - fit.persistence_alone**2)
        return Message(*(part[ahead] for part in parts)), Message(*(part[back] for part in parts))

    def regressions(self, table: np.ndarray, lag: np.ndarray) -> Regression:
        """Look up each step's, so that every field is an array."""
        first_row = (3 * np.arange(len(self.each))[:, None, None] + table) * (MAX_LAG + 1)
        return Regression(*self.by_lag.take(first_row + np.minimum(abs(lag), MAX_LAG), 1))


def with_controls(controls: np.ndarray, latest: Latest, actions: np.ndarray) -> np.ndarray:
    """``[K, B, T]``: each step's residual, if the latest one is that of the step before."""
    of_residual, of_change = controls[:2, :, None, None]
    of_actions = controls[2:-2].T
    constant = controls[-2, :, None, None]
    forecast = of_residual * latest.residual + of_change * latest.change + constant
    forecast[..., 1:] += np.inner(of_actions, actions[:, :-1])
    return forecast
