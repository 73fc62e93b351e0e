"""Fit a column's baseline: its curve, and a regression of the residual for each lag.

No test decides whether there is a trend. Beyond the data, the regressions come from rolling-origin
backtests: the curve is fitted to the rows before a date, and forecasts those after it. So a trend
is carried as far as that bears out, and the band is that of the backtests' errors.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.optimize import lsq_linear

from ..data.calendar import MIN_CYCLES
from ..data.schema import as_label as as_tuples
from .baseline import CERTAIN, JUMP, MAX_LAG, STILL, Baseline, Curve, Regression, Table, design

LAGS = np.unique(np.geomspace(1, MAX_LAG, 24).round().astype(int)).tolist()
MAX_ROWS = 20_000  # behind each regression; more would only be slower
MAX_HARMONICS = 84  # of one season. That is any shape at all for the hours of a week
FALSE_SEASONS = 0.05  # the chance that any harmonic of pure noise is kept
BACKTESTS = 6
FIRST_BACKTEST = (1 / 3, 0.8)  # the least and the most of the rows that it is fitted to
MIN_STRETCHES = 3  # a lag is measured if the data hold so many stretches of that length
MIN_BACKTESTS = 5  # forecasts over a lag. With fewer, no trend is carried
NO_GUIDE = 0.5  # a column has no baseline if its last value leaves this share of the variance,
NO_CURVE = 0.95  # and its curve leaves this share of the deviation
SHORT_SERIES_BIAS = 6  # over n rows, persistence is estimated too low by about this much over n
UNTESTED_TREND = 0.25  # past the longest backtest, this share of the trend joins the error


class Series(NamedTuple):
    """A standardised column, with its episodes end to end. Each field is ``[N]``."""

    values: np.ndarray
    steps_before: np.ndarray  # the rows of its own episode that come before each row
    places: np.ndarray  # on the calendar


class Pairs(NamedTuple):
    """What a regression over one lag is fitted to. Each field is ``[pairs]``."""

    residual: np.ndarray
    change: np.ndarray
    trend: np.ndarray  # the curve's own rise over the lag
    later_residual: np.ndarray


def is_predictable(series: Series, seasons: tuple[float, ...]) -> bool:
    """Whether the curve or the last value tells enough of a column to be worth a baseline."""
    if np.sum(~np.isnan(series.values)) < 3:
        return False
    residuals = Residuals.of(series, fit_curve(series, seasons))
    pairs = residuals.pairs(subsample(np.arange(len(series.values))), lag=1)
    variance = residuals.spread**2
    if len(pairs.residual) >= MIN_STRETCHES:
        variance = min(variance, regress(pairs, 1, math.inf).variance_alone)
    return variance < NO_GUIDE or residuals.spread < NO_CURVE


def fit_baseline(series: Series, seasons: tuple[float, ...], actions: np.ndarray) -> Baseline:
    """``actions``, ``[N, A]``, are the real-valued ones."""
    undated = Residuals.of(series, Curve())
    undated_table = fit_table(undated)
    if undated.stride <= STILL:  # a constant of its episode owes nothing to the calendar
        return Baseline(Curve(), undated.spread, STILL, (undated_table,) * 3)
    curve = fit_curve(series, seasons)
    residuals = Residuals.of(series, curve)
    tables = (undated_table, fit_table(residuals), backtest_table(series, seasons, curve))
    controls = fit_controls(residuals, actions)
    last_place = float(series.places.max())
    return Baseline(curve, residuals.spread, residuals.stride, tables, controls, last_place)


def subsample(rows: np.ndarray) -> np.ndarray:
    if len(rows) <= MAX_ROWS:
        return rows
    return np.sort(np.random.default_rng(0).choice(rows, MAX_ROWS, replace=False))


def fit_curve(series: Series, seasons: tuple[float, ...], before: float = math.inf) -> Curve:
    """A harmonic regression on the rows before a place, with the harmonics that stand out."""
    rows = subsample(np.flatnonzero(~np.isnan(series.values) & (series.places < before)))
    if len(rows) == 0:
        return Curve()
    places = series.places[rows]
    periods = significant_periods(series, rows, harmonics(seasons, np.ptp(places) + 1))
    terms = np.linalg.lstsq(design(places, periods), series.values[rows], rcond=1e-10)[0]
    if np.ptp(places) == 0:  # one date has no slope
        terms[:2] = series.values[rows].mean(), 0
    return Curve(periods, as_tuples(terms))


def harmonics(seasons: tuple[float, ...], span: float) -> tuple[float, ...]:
    """The periods that make up each season which fits in the span one and a half times."""
    periods = set()
    for season in seasons:
        if span >= MIN_CYCLES * season:
            count = min(int(season // 2), MAX_HARMONICS)
            periods |= {round(season / k, 9) for k in range(1, count + 1)}
    return tuple(sorted(periods, reverse=True))


def significant_periods(
    series: Series, rows: np.ndarray, periods: tuple[float, ...]
) -> tuple[float, ...]:
    """Those whose sine and cosine pass a chi-squared test, with Bonferroni's correction.

    A residual that lingers would make any slow wave look real. So the regression is on
    quasi-differences, which take the lingering out (Cochrane and Orcutt, 1949).
    """
    has_previous = (series.steps_before[rows] > 0) & ~np.isnan(series.values[rows - 1])
    is_dense = np.mean(has_previous) > 0.25
    if is_dense:
        rows = rows[has_previous]
    periods = periods[: max(len(rows) // 2 - 3, 0)]  # no more terms than there are rows to tell
    if not periods:
        return ()
    table = np.column_stack([design(series.places[rows], periods), series.values[rows]])
    if is_dense:
        before = np.column_stack(
            [design(series.places[rows] - 1, periods), series.values[rows - 1]]
        )
        table = table - autocorrelation(table, before) * before
    terms, variances = least_squares(table)
    chi_squared = (terms**2 / variances)[2:].reshape(2, -1).sum(0)
    is_significant = chi_squared > 2 * math.log(len(periods) / FALSE_SEASONS)
    return as_tuples(np.compress(is_significant, periods))


def autocorrelation(table: np.ndarray, before: np.ndarray) -> float:
    """Of the residuals of a regression, from its table and that of the rows before."""
    weights = np.append(-least_squares(table)[0], 1)
    residuals = table @ weights
    earlier = before @ weights
    return np.clip(residuals @ earlier / (earlier @ earlier + 1e-12), 0, 0.99)


def least_squares(table: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Regress the last column on the others. Gives the weights, and the variance of each."""
    given = table[:, :-1]
    norms = np.linalg.norm(given, axis=0) + 1e-3  # the sine of a period of 2 is all rounding error
    scaled = given / norms
    inverse = np.linalg.inv(scaled.T @ scaled + 1e-9 * np.eye(len(norms)))
    weights = inverse @ (scaled.T @ table[:, -1])
    errors = table[:, -1] - scaled @ weights
    noise = errors @ errors / (len(table) - len(norms)) + 1e-12
    return weights / norms, noise * inverse.diagonal() / norms**2


class Residuals(NamedTuple):
    """What a curve leaves of a series."""

    series: Series
    slope: float
    values: np.ndarray  # [N]
    changes: np.ndarray  # [N], since the step before; 0 where that is unknown or a jump
    spread: float
    stride: float

    @staticmethod
    def of(series: Series, curve: Curve) -> Residuals:
        distinct, which = np.unique(series.places, return_inverse=True)
        values = series.values - curve(distinct)[which]
        changes = np.where(series.steps_before > 0, np.diff(values, prepend=np.nan), np.nan)
        stride = max(root_mean_square(changes), STILL)
        changes = np.where(abs(changes) <= JUMP * stride, changes, 0)
        spread = max(root_mean_square(values), CERTAIN)
        return Residuals(series, curve.slope, values, changes, spread, stride)

    def pairs(self, rows: np.ndarray, lag: int) -> Pairs:
        """Each of these rows with the one ``lag`` steps later, where both are known."""
        rows = rows[rows + lag < len(self.values)]
        is_one_episode = self.series.steps_before[rows + lag] >= lag
        rows = rows[is_one_episode & ~np.isnan(self.values[rows] + self.values[rows + lag])]
        trend = np.full(len(rows), self.slope * lag)
        return Pairs(self.values[rows], self.changes[rows], trend, self.values[rows + lag])


def root_mean_square(values: np.ndarray) -> float:
    known = values[~np.isnan(values)]
    return math.sqrt(known @ known / max(len(known), 1))


def regress(pairs: Pairs, lag: int, rows: float) -> Regression:
    """Within the data. A short series, of so many rows, seems to forget sooner than it does."""
    fits = []
    for given in np.column_stack([pairs.residual, pairs.change]), pairs.residual[:, None]:
        weights = np.linalg.lstsq(given, pairs.later_residual)[0]
        weights[0] = np.clip(weights[0] * math.exp(SHORT_SERIES_BIAS * lag / rows), 0, 1)
        fits += [*weights, np.mean((pairs.later_residual - given @ weights) ** 2)]
    return Regression(lag, *fits)


def fit_table(residuals: Residuals) -> Table:
    """The regressions within the data."""
    known = np.flatnonzero(~np.isnan(residuals.values))
    rows = subsample(known)
    fits = []
    for lag in LAGS:
        pairs = residuals.pairs(rows, lag)
        if len(pairs.residual) >= 10 and len(known) > 20 * lag:
            fits.append(regress(pairs, lag, len(known)))
    return extended(fits or [random_walk(residuals)])


def random_walk(residuals: Residuals) -> Regression:
    """What too little data get: the last value, with no trend."""
    variance = residuals.stride**2 + residuals.slope**2
    if not residuals.changes.any():  # no step is known beside another, or none differs
        variance = min(residuals.spread**2, 1)
    return Regression(1, 1, 0, variance, 1, variance)


def backtest_table(series: Series, seasons: tuple[float, ...], curve: Curve) -> Table:
    """The regressions beyond the data, from forecasts of what each curve had not been fitted to."""
    known = np.flatnonzero(~np.isnan(series.values))
    rows = subsample(known)
    cuts = backtest_cuts(series.places[known], curve) if len(known) else []
    backtests = []
    for cut, next_cut in zip(cuts, cuts[1:], strict=False):
        unseen = Residuals.of(series, fit_curve(series, seasons, before=cut))
        origins = rows[(series.places[rows] >= cut - 1) & (series.places[rows] < next_cut - 1)]
        backtests.append((unseen, origins))
    fits: list[Regression] = []
    for lag in LAGS if backtests else []:
        pairs = Pairs(*np.hstack([unseen.pairs(origins, lag) for unseen, origins in backtests]))
        stretches = len(pairs.residual) * len(known) / len(rows) / lag
        if stretches >= MIN_STRETCHES and len(pairs.residual) >= MIN_BACKTESTS:
            fits.append(regress_backtests(pairs, lag, stretches, fits))
    fits = fits or [random_walk(Residuals.of(series, curve))._replace(trend_lost=1)]
    return extended(fits, growth=1.5, slope=curve.slope)


def backtest_cuts(places: np.ndarray, curve: Curve) -> list[float]:
    """The first waits, if it can, until the curve's seasons have come round enough to be fitted."""
    has_seasons = places.min() + MIN_CYCLES * max(curve.periods, default=0)
    first = np.clip(np.mean(places <= has_seasons), *FIRST_BACKTEST)
    return np.quantile(places, np.linspace(first, 1, BACKTESTS + 1)).tolist()


def regress_backtests(
    pairs: Pairs, lag: int, stretches: float, shorter: list[Regression]
) -> Regression:
    """Pairs overlap, so only so many ``stretches`` of them are independent."""
    target = pairs.later_residual
    level_and_trend = np.column_stack([pairs.residual, -pairs.trend])
    alone = lsq_linear(level_and_trend, target, (0, 1), method="bvls")
    persistence_alone, trend_lost = alone.x
    target = target + trend_lost * pairs.trend
    level_and_change = np.column_stack([pairs.residual, pairs.change])
    with_change = lsq_linear(level_and_change, target, ([0, -np.inf], [1, np.inf]), method="bvls")
    variances = np.mean([with_change.fun**2, alone.fun**2], axis=1)
    # Two weights were fitted to few stretches, which flatters whatever error the lag adds.
    floor = np.array([shorter[0].variance, shorter[0].variance_alone]) if shorter else 0
    variances = floor + (variances - floor) * (stretches + 2) / (stretches - 1)
    if shorter:
        variances = np.maximum(variances, [shorter[-1].variance, shorter[-1].variance_alone])
    persistence, momentum = with_change.x
    variance, variance_alone = variances
    return Regression(
        lag, persistence, momentum, variance, persistence_alone, variance_alone, trend_lost
    )


def extended(fits: list[Regression], growth: float = 1, slope: float = 0) -> Table:
    """Add lag 0, and the lags that the data cannot tell, as the longest one taken over and over.

    Errors then add up as a random walk's do, or with a ``growth`` above 1, faster, as when a slope
    changes.
    """
    longest = fits[-1]
    kept = longest.persistence_alone
    table = [Regression(0, 1, 0, 0, 1, 0), *fits]
    for lag in LAGS[LAGS.index(longest.lag) + 1 :]:
        repeats = lag / longest.lag
        piled_up = (1 - kept ** (2 * repeats)) / (1 - kept**2) if kept < 1 else repeats
        untested = UNTESTED_TREND * slope * (lag - longest.lag)
        variance = longest.variance_alone * piled_up**growth + untested**2
        persistence = kept**repeats
        table.append(
            Regression(lag, persistence, 0, variance, persistence, variance, longest.trend_lost)
        )
    return as_tuples(np.array(table))


def fit_controls(residuals: Residuals, actions: np.ndarray) -> tuple[float, ...]:
    """The regression of the next residual on this one, its change and the real-valued actions."""
    given = np.column_stack([residuals.values, residuals.changes, actions])[:-1]
    later = residuals.values[1:]
    is_usable = (residuals.series.steps_before[1:] > 0) & (residuals.changes[:-1] != 0)
    is_usable &= ~np.isnan(given.sum(1) + later)
    if actions.size == 0 or is_usable.sum() <= 100:
        return ()
    given = np.column_stack([given, np.ones(len(given))])[is_usable]
    weights = np.linalg.lstsq(given, later[is_usable])[0]
    weights[0] = weights[0].clip(0, 1)
    errors = later[is_usable] - given @ weights
    return as_tuples(np.append(weights, np.mean(errors**2)))
