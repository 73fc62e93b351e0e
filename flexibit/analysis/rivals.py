"""What an analyst would try before a network. The chapter is *Bring your own data*.

Each rival is fitted to *practice* cases from the known data, and gets the calendar and the columns
that the model gets.
"""

import math
from collections.abc import Callable

import numpy as np

from ..core.distributions import TINY
from ..core.exact import sum_by
from ..data.calendar import Calendar
from ..episodes.time_features import Seasons
from .cases import Cases

PRIOR_STEPS = 5  # the usual value at a timestep is shrunk towards the overall one by so many

Guess = Callable[[Cases], np.ndarray]
"""A point forecast for each case, ``[n]``, or NaN."""


def places_of(cases: Cases, calendar: Calendar) -> np.ndarray:
    """``[n]``: on the calendar."""
    return np.nan_to_num(calendar.places(cases.origins, cases.timesteps[:, None])[:, 0])


def last_season(cases: Cases, column: int, season: float) -> np.ndarray:
    """``[n]``: the value a whole number of seasons before, from before the hidden stretch."""
    hidden_steps = -max(cases.offsets[cases.offsets < 0], default=0)
    if hidden_steps == 0:  # the question shows nothing earlier
        return np.full(len(cases.rows), np.nan)
    lag = round(season * math.ceil(hidden_steps / season))
    values = cases.data.tokens[np.maximum(cases.rows - lag, 0), column]
    return np.where(cases.timesteps >= lag, values, np.nan)


def point_forecasts(practice: Cases, column: int, calendar: Calendar) -> dict[str, Guess]:
    """Those for labels and numbers alike. Of several seasons, the best in practice is used."""
    guesses: dict[str, Guess] = {"nearest value": lambda cases: cases.nearest[:, column]}
    truth = practice.truth[:, column]
    errors = {}
    for season in calendar.seasons:
        misses = abs(last_season(practice, column, season) - truth)
        if not np.isnan(misses).all():
            is_label = practice.data.schema.factors[column].labels is not None
            errors[season] = np.nanmean(np.sign(misses) if is_label else misses)
    if errors:
        best = min(errors, key=errors.__getitem__)
        guesses["last season's value"] = lambda cases: last_season(cases, column, best)
    return guesses


def rivals_for_labels(
    practice: Cases, cases: Cases, column: int, calendar: Calendar
) -> dict[str, np.ndarray]:
    """By rival, probabilities ``[n, labels]``."""
    known = practice.data
    labels = np.arange(known.schema.factors[column].size)
    is_known = ~np.isnan(known.tokens[:, column])
    one_hot = known.tokens[is_known, column, None] == labels
    overall = (one_hot.sum(0) + 0.5) / (len(one_hot) + len(labels) / 2)
    rivals = {"usual value": mean_by_timestep(known.timesteps[is_known], one_hot, overall, cases)}
    truth = practice.truth[:, column]
    for name, guess in point_forecasts(practice, column, calendar).items():
        has_both = ~np.isnan(guess(practice) + truth)
        share_right = (np.sum(guess(practice) == truth) + 0.5) / (has_both.sum() + 1)
        is_guess = guess(cases)[:, None] == labels
        others = np.where(is_guess, 0, overall)
        others /= np.maximum(others.sum(1, keepdims=True), TINY)
        blended = share_right * is_guess + (1 - share_right) * others
        rivals[name] = np.where(is_guess.any(1, keepdims=True), blended, overall)
    if calendar.seasons:  # a linear probability model, kept from 0 by a share of the overall
        practice_terms, terms = (seasonal_terms(each, calendar) for each in (practice, cases))
        is_scored = ~np.isnan(truth)
        weights = np.linalg.lstsq(practice_terms[is_scored], truth[is_scored, None] == labels)[0]
        fitted = np.maximum(terms @ weights, 0.05 * overall)
        rivals["seasonal regression"] = fitted / fitted.sum(1, keepdims=True)
    return rivals


def rivals_for_numbers(
    practice: Cases, cases: Cases, column: int, calendar: Calendar
) -> dict[str, np.ndarray]:
    """By rival, the mean and deviation of a normal, ``[n, 2]``."""
    rivals = {"usual value": usual_number(practice, cases, column)}
    truth = practice.truth[:, column]
    mean = np.nanmean(practice.data.tokens[:, column])
    guesses = point_forecasts(practice, column, calendar)
    guesses["straight line"] = lambda each: line(each.tokens[..., column], each.offsets)
    for name, guess in guesses.items():
        errors = guess(practice) - truth
        errors = np.nan_to_num(mean - truth) if np.isnan(errors).all() else errors
        rivals[name] = normals(np.nan_to_num(guess(cases), nan=mean), np.nanmean(errors**2))

    regressors = {"linear forecast": lambda each: shown_numbers(each, column)}
    if calendar.seasons:
        regressors["seasonal regression"] = lambda each: seasonal_terms(each, calendar)
        regressors["linear forecast"] = lambda each: np.hstack(
            [shown_numbers(each, column), seasonal_terms(each, calendar)[:, 1:]]
        )
    for name, terms in regressors.items():
        rivals[name] = regression(terms(practice), truth, terms(cases))
    return rivals


def normals(means: np.ndarray, variance: float) -> np.ndarray:
    return np.column_stack([means, np.full(len(means), variance**0.5)])


def regression(practice_terms: np.ndarray, truth: np.ndarray, terms: np.ndarray) -> np.ndarray:
    """Ordinary least squares, with the variance of its residuals."""
    is_known = ~np.isnan(truth)
    weights, _, rank, _ = np.linalg.lstsq(practice_terms[is_known], truth[is_known], rcond=1e-7)
    residuals = practice_terms[is_known] @ weights - truth[is_known]
    return normals(terms @ weights, residuals @ residuals / max(len(residuals) - rank, 1))


def usual_number(practice: Cases, cases: Cases, column: int) -> np.ndarray:
    known = practice.data
    is_known = ~np.isnan(known.tokens[:, column])
    values = known.tokens[is_known, column]
    centred = values - values.mean()
    powers = np.column_stack([centred, centred**2])
    shift, square = mean_by_timestep(known.timesteps[is_known], powers, powers.mean(0), cases).T
    return np.column_stack([values.mean() + shift, (square - shift**2) ** 0.5])


def mean_by_timestep(
    timesteps: np.ndarray, values: np.ndarray, overall: np.ndarray, cases: Cases
) -> np.ndarray:
    """``[n, K]``: the mean of ``values``, ``[N, K]``, at each case's timestep."""
    steps = max(timesteps.max() + 1, cases.data.longest)
    sums = PRIOR_STEPS * overall + sum_by(timesteps, steps, values)
    counts = PRIOR_STEPS + np.bincount(timesteps, minlength=steps)
    return sums[cases.timesteps] / counts[cases.timesteps, None]


def line(values: np.ndarray, x: np.ndarray) -> np.ndarray:
    """``[n]``: a straight line across a gap, or the one that best fits the values on one side."""
    is_shown = ~np.isnan(values)
    before = np.where(is_shown & (x < 0), x, -np.inf).max(1, keepdims=True)
    after = np.where(is_shown & (x > 0), x, np.inf).min(1, keepdims=True)
    is_one_sided = np.isinf(after - before)
    is_used = is_shown & (is_one_sided | (x == before) | (x == after))
    weights = is_used / np.maximum(is_used.sum(1, keepdims=True), 1)
    y = np.nan_to_num(values)
    mean_x = weights @ x
    centred = x - mean_x[:, None]
    slope = np.sum(weights * centred * y, 1) / np.maximum(np.sum(weights * centred**2, 1), 1e-9)
    return np.where(is_shown.any(1), np.sum(weights * y, 1) - slope * mean_x, np.nan)


def shown_numbers(cases: Cases, column: int) -> np.ndarray:
    """A constant, this column's shown values, and the nearest shown value of each number."""
    nearest = cases.nearest[:, cases.data.schema.continuous_columns]
    own = cases.tokens[..., column]
    own = np.where(np.isnan(own), cases.nearest[:, [column]], own)
    constant = np.ones((len(own), 1))
    return np.hstack([constant, np.isnan(nearest), np.nan_to_num(nearest), np.nan_to_num(own)])


def seasonal_terms(cases: Cases, calendar: Calendar) -> np.ndarray:
    """A constant, and the sines and cosines that the model is given."""
    angles = math.tau * places_of(cases, calendar)[:, None] / Seasons(calendar).periods
    return np.hstack([np.ones((len(angles), 1)), np.sin(angles), np.cos(angles)]).round(9)
