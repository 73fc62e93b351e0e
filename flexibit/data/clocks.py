"""A table's times, whether numbers or dates, as whole steps; and steps back as times."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from pandas.tseries.frequencies import to_offset

from .labels import numbers
from .schema import first

MONTHS = {"Month": 1, "Quarter": 3, "Year": 12}


@dataclass(frozen=True)
class Clock:
    """Each row's time as a number ``[N]``, and what is known of the time between steps.

    ``later(row, ticks)`` is the time that long after a row's, for a step that has no row.
    """

    ticks: np.ndarray
    step: float | None
    later: Callable[[np.ndarray, np.ndarray], Any]


def read(column: pd.Series, every: Any) -> Clock:
    """Ticks are NaN where a time is blank or unreadable."""
    if isinstance(column.dtype, pd.PeriodDtype):
        ticks = np.where(column.isna(), np.nan, column.astype("int64"))
        return Clock(ticks, None, lambda rows, t: pd.Index(column)[rows] + t.astype(int))
    values = numbers(column)
    if column.dtype.kind not in "mM" and np.isfinite(values).sum() >= column.count() / 2:
        if isinstance(every, str) and every != "row":
            raise ValueError(f"Column {column.name!r} holds numbers, so every={every!r} cannot be")
        counts = np.array_equal(values, values.round(), equal_nan=True)
        step = None if every in (None, "row") else float(every)
        return Clock(values, step, lambda rows, t: _round(values[rows] + t, counts))
    return _dates(column, every)


def _round(times: np.ndarray, counts: bool) -> np.ndarray:
    return times.round().astype(int) if counts else times.round(9)


def _dates(column: pd.Series, every: Any) -> Clock:
    """Text must be in ISO order, since 01/02/2024 is two different days."""
    if column.dtype.kind not in "mM":
        text = column.astype("string")
        zoned = bool(text.str.contains(r":\d\d(?:\.\d+)?(?:Z|[+-]\d\d:?\d\d)$").any())
        column = pd.to_datetime(text, format="ISO8601", errors="coerce", utc=zoned)
    times: Any = pd.Index(column)
    if isinstance(every, int | float | np.number):
        raise ValueError(f"Column {column.name!r} holds dates: every= takes '1D' and the like")
    offset: Any = None if every in (None, "row") else to_offset(every)
    kind = type(offset).__name__
    if column.dtype.kind == "M" and every != "row":
        local = times.tz_localize(None)  # a day is a day, even when the clocks change
        known = local.dropna()
        one_hour = (known - known.normalize()).nunique() == 1
        per_step = next((n for name, n in MONTHS.items() if kind.startswith(name)), None)
        monthly = one_hour and (known.day.nunique() == 1 or known.is_month_end.all())
        if per_step or (offset is None and monthly):
            months = np.asarray(12 * local.year + local.month, float)

            def later(rows: np.ndarray, ticks: np.ndarray) -> Any:
                pairs = zip(times[rows], ticks.astype(int).tolist(), strict=True)
                moved = pd.DatetimeIndex(
                    [t + pd.DateOffset(months=n) for t, n in pairs], tz=times.tz
                )
                return moved + pd.offsets.MonthEnd(0) if known.is_month_end.all() else moved

            return Clock(months, per_step and per_step * offset.n, later)
        if kind == "BusinessDay":
            days = local.fillna(known.min()).to_numpy("datetime64[D]")
            count = np.where(local.isna(), np.nan, np.busday_count(days.min(), days))

            def later(rows: np.ndarray, ticks: np.ndarray) -> Any:
                return times[rows] + (np.busday_offset(days[rows], ticks.astype(int)) - days[rows])

            return Clock(count, offset.n, later)
        if one_hour and times.tz is not None:
            naive = _dates(pd.Series(local, name=column.name), every)
            return Clock(naive.ticks, naive.step, lambda *a: naive.later(*a).tz_localize(times.tz))
    seconds = np.asarray((times - times.min()).total_seconds())
    origin = pd.Timestamp(0) + offset if offset else None
    step = None if origin is None else (origin + offset - origin).total_seconds()
    return Clock(seconds, step, lambda rows, t: times[rows] + pd.to_timedelta(t, "s").round("us"))


def strides(
    ticks: np.ndarray, same_episode: np.ndarray, step: float | None
) -> tuple[np.ndarray, float, int | None]:
    """Steps from each sorted row to the next, the time of a step, and a row that is off the beat.

    Unless it is given, a step is the shortest time between two rows of an episode.
    """
    between = np.diff(ticks) * same_episode
    spans, counts = np.unique(between[between > 0].round(9), return_counts=True)
    if step is None:
        step = spans[0] if len(spans) else 1.0
        # Timestamps of events are all multiples of a second, but a second is no step of theirs.
        if len(spans) and counts[0] < 0.05 * counts.sum():
            step = spans[counts.argmax()]
    if not step > 0:
        raise ValueError(f"every must be above 0, not {step!r}")
    steps = between / step
    return steps.round().astype(int), step, first(abs(steps - steps.round()) > 1e-3)
