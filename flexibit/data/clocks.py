"""Times on a calendar: reading them, placing them, and carrying them on past a table's last row.

The time step, ``every``, is a number, a duration, or one of pandas' calendars, such as month ends.
A time is read on two clocks. The *exact* one runs evenly, and durations go by it. The *wall* clock
jumps for summer time, and calendars go by it, so that a day is always a day.
The chapter *Bring your own data* shows them at work.
"""

import re
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from pandas import offsets
from pandas.tseries.api import guess_datetime_format

from .labels import is_temporal

DAY = pd.Timedelta(days=1)
# A Monday, so that a week has one position whether it is named by its first day or its last.
ORIGIN = pd.Timestamp("1969-12-29")
DAYS_IN = {"day": 1, "week": 7, "year": 365.25}
MONTHS_IN = {"M": 1, "Q": 3, "Y": 12}
MONTHLY = re.compile(r"C?B?([MQY])[SE]")  # pandas' codes, such as MS, BQE-DEC and YS-JUL
WORKING_DAYS = "B", "C"  # Monday to Friday, or a custom week
WORKING_HOURS = "bh", "cbh"
UNITS: Any = "day", "hour", "minute", "second", "millisecond", "microsecond", "nanosecond"
# A time this share of a step early, by rounding or by jitter, still counts as on time.
SLACK = 1 / 128
DECIMALS = 9  # rounding to so many makes 0.1 + 0.2 the same time as 0.3
# A year, and then a quarter; a month or week; a day of the year; or a month and finer parts.
PACKED = re.compile(r"(19|20)\d\d(?!0+$)([1-4]|[0-5]\d|[0-3]\d\d|[01]\d(\d\d){1,4})")
UTC_OFFSET = r"(\d[T ][\d:.]+) ?(?:Z|[+-][\d:]+)$"  # after a time of day, which is the group


def parse(times: Any, every: Any) -> tuple[Any, Any]:
    """The exact times and the wall clock's, each ``[N]``, with NaN for what is no time.

    Numbers and durations are the same on both. Text must be in ISO order, since 01/02/2024 is two
    different days. A number like 20240131 is such a text too, unless ``every`` says that it counts.
    """
    if isinstance(times, pd.PeriodIndex):
        times = times.to_timestamp()
    if times.dtype.kind == "m":
        durations = pd.TimedeltaIndex(times)
        return durations, durations
    if times.dtype.kind == "M":
        instants = pd.DatetimeIndex(times)
        return instants, instants.tz_localize(None)
    codes, distinct = times.factorize()  # episodes share their times, so each is parsed once
    numbers = pd.to_numeric(distinct, errors="coerce")
    if _are_counts(numbers, every):
        counts = numbers.where(np.isfinite(numbers))[codes]
        return counts, counts
    text = distinct.astype(str)
    exact = pd.to_datetime(text, format="ISO8601", errors="coerce", utc=True)
    wall = pd.to_datetime(_without_utc_offset(text), format="ISO8601", errors="coerce")
    return exact[codes], wall[codes]


def _are_counts(numbers: Any, every: Any) -> bool:
    """Whether times are plain numbers. Most decide, so that an error can name the odd one out."""
    if numbers.notna().mean() < 0.5:
        return False
    if isinstance(every, Real) or every == "row":
        return True
    ends = numbers.min(), numbers.max()
    return not all(PACKED.fullmatch(str(end)) for end in ends)


def _without_utc_offset(text: Any) -> Any:
    return text.str.replace(UTC_OFFSET, r"\1", regex=True)


def are_dates(times: pd.Index, every: Any) -> bool:
    """Whether the times lie on a calendar, as plain numbers and durations do not."""
    return not isinstance(every, Real) and times.dtype.kind != "m"


def step_name(every: Any) -> str:
    """One text for all the spellings of a time step: "7 days" for a week, whichever its day."""
    if isinstance(every, Real):
        return f"{every:.12g}"
    months = _months(every)
    if months % 12:
        return _plural(months, "month")
    if months:
        return _plural(months // 12, "year")
    duration = _duration(every)
    if duration:
        for unit in UNITS:
            count, remainder = divmod(duration, pd.Timedelta(1, unit))
            if not remainder:
                return _plural(count, unit)
    if every.rule_code == "B":
        return _plural(every.n, "working day")
    return f"{every.n} of pandas' {type(every).__name__}"


def _plural(count: int, unit: str) -> str:
    return f"1 {unit}" if count == 1 else f"{count} {unit}s"


def _months(every: Any) -> int:
    """The months in a step, or 0 if it is not made of months."""
    match = MONTHLY.match(getattr(every, "rule_code", ""))
    return every.n * MONTHS_IN[match[1]] if match else 0


def _duration(every: Any) -> pd.Timedelta | None:
    """The length of a step, if all have the same. Days do, by the wall clock."""
    if isinstance(every, offsets.Day):
        return every.n * DAY
    if isinstance(every, offsets.Week):
        return pd.Timedelta(weeks=every.n)
    return every if isinstance(every, pd.Timedelta) else None


def positions(times: pd.Index, every: Any) -> np.ndarray:
    """``[N]``: the whole steps from a fixed origin to each time, as floats.

    The origin is 0 for numbers and durations, and about 1970 for dates. A position is that of the
    step in which the time falls, so a quarter has the same one by its first day as by its last.
    """
    exact, wall = parse(times, every)
    months = _months(every)
    duration = _duration(every)
    if not are_dates(times, every):
        steps = (exact + SLACK * every) // every
    elif months:
        steps = wall.to_period("M").asi8 // months
    elif duration:
        steps = (_evenly_spaced(exact, wall, every) - ORIGIN) // duration
    else:
        steps = _dates_since_origin(wall, every.base) // every.n
    return np.asarray(steps, float)


def _evenly_spaced(exact: Any, wall: Any, every: Any) -> pd.DatetimeIndex:
    """The times on a clock that moves by the same amount at every step, and has no time zone."""
    weekday = getattr(every, "weekday", None)  # of a week that ends on a given day
    if weekday is not None:
        # Any day may stand for its week, so each is moved to the usual one.
        days_late = (wall.day_of_week - weekday) % 7
        usual = int(np.median(days_late))
        return wall - (days_late - usual) * DAY
    if isinstance(every, offsets.BaseOffset):
        return wall
    if every % DAY:
        utc = pd.to_datetime(exact, utc=True).tz_localize(None)
        return utc + SLACK * every
    elapsed = exact - exact[0]
    return wall[0] + elapsed + SLACK * DAY  # steps of 24 hours keep their local dates


def _dates_since_origin(wall: Any, unit: Any) -> np.ndarray:
    """``[N]``: how many of a calendar's dates each time is past the origin."""
    if unit.rule_code in WORKING_DAYS:  # NumPy counts these without listing them
        working_days = unit.calendar or np.busdaycalendar()
        tomorrow = wall.to_numpy("datetime64[D]") + np.timedelta64(1, "D")
        return np.busday_count(ORIGIN.date(), tomorrow, busdaycal=working_days) - 1
    _, ticks = calendar(wall.insert(0, ORIGIN), unit)
    return ticks[1:] - ticks[0]


def seasons(times: pd.Index, every: Any) -> dict[str, float]:
    """The periods of a day, a week and a year in steps, where they are two steps or more."""
    if not are_dates(times, every):
        return {}
    periods: dict[str, float] = {}
    months = _months(every)
    duration = _duration(every)
    if months:
        periods = {"year": 12 / months}
    elif duration:
        periods = {name: days * DAY / duration for name, days in DAYS_IN.items()}
    elif isinstance(every, offsets.SemiMonthBegin | offsets.SemiMonthEnd):
        periods = {"year": 24 / every.n}
    elif every.rule_code in (*WORKING_DAYS, *WORKING_HOURS) and not every.holidays:
        # A holiday would shift every later step out of its season.
        one_week = pd.date_range(ORIGIN, ORIGIN + 7 * DAY, freq=every.base, inclusive="left")
        week = len(one_week) / every.n
        year = week * DAYS_IN["year"] / 7
        periods = {"day": week / one_week.day.nunique(), "week": week, "year": year}
    return {name: period for name, period in periods.items() if period >= 2}


def calendar(wall: Any, unit: Any, ahead: int = 0) -> tuple[Any, np.ndarray]:
    """A calendar's dates, up to so many past the last time; and each time's place in them, ``[N]``.

    A time's place is that of the last date which it has reached.
    """
    start = wall.min().normalize() - unit
    end = wall.max() + ahead * unit
    dates = pd.date_range(start, end, freq=unit)
    return dates, dates.searchsorted(wall, "right") - 1


def as_due(wall: Any, unit: Any, episodes: np.ndarray) -> Any:
    """``[N]``: the times as they would be if no month were short.

    In an episode of 30ths, February's last day stands for its 30th, which is given as in March.
    """
    if not isinstance(unit, offsets.MonthBegin):
        return wall
    days = pd.Series(wall.day)
    due_days = days.groupby(episodes).transform("max")
    days_early = np.where(wall.is_month_end, due_days - days, 0)
    return wall + days_early.astype("timedelta64[D]")


def later(times: Any, episodes: np.ndarray, rows: Any, steps: Any, every: Any) -> pd.Index:
    """The times that many steps after those rows', written as the others are.

    Args:
        times: ``[N]``, as the table gave them.
        episodes: ``[N]``, each time's episode.
        rows: ``[M]``, indices into those.
        steps: ``[M]``, how far to go from each.
        every: the time step.
    """
    exact, wall = parse(times, every)
    if isinstance(every, offsets.BaseOffset):
        due = as_due(wall, every, episodes)
        moved = _along_calendar(wall[rows], due[rows], steps * every.n, every.base)
        if times.dtype.kind == "M":
            moved = moved.tz_localize(exact.tz, ambiguous=True, nonexistent="shift_forward")
    else:
        # Text keeps its row's offset from UTC, so its wall clock does not jump.
        clock = exact if times.dtype.kind == "M" else wall
        moved = clock[rows] + pd.Index(steps) * every
    return _written_like(times, rows, moved)


def _along_calendar(wall: Any, due: Any, ahead: np.ndarray, unit: Any) -> Any:
    """``[M]``: each time so many of a calendar's dates on, and as far past its date as it was."""
    dates, ticks = calendar(wall, unit, ahead.max() + 1)
    targets = ticks + ahead
    lags = due - dates[ticks]
    moved = dates[targets] + lags
    overrun = moved - dates[targets + 1]
    days_over = np.maximum(overrun.days + 1, 0)  # February has no 30th
    return moved - pd.to_timedelta(days_over, "D")


def _written_like(times: Any, rows: Any, moved: Any) -> pd.Index:
    """The times that were moved on from those rows, in the type and format of the table's own."""
    if is_temporal(times):
        return moved.astype(times.dtype)
    if moved.dtype.kind == "M":
        moved = _as_text(moved, times.astype(str), rows)
    else:
        moved = moved.round(DECIMALS)
    if times.dtype.kind in "iuf":
        return pd.to_numeric(moved)
    kind = type(times[0])  # text, or dates of Python's own
    from_text = getattr(kind, "fromisoformat", kind)
    return moved.astype(str).map(from_text)


def _as_text(dates: Any, given: Any, rows: Any) -> Any:
    """In the format of the fullest text given, each with the offset from UTC that its row had."""
    local = _without_utc_offset(given)
    fullest = max(local, key=len)
    form = guess_datetime_format(fullest) or "%Y-%m-%d %H:%M:%S"
    text = dates.strftime(form)
    if "%f" in form:  # it always writes six decimals
        text = text.str[: len(fullest)]
    utc_offsets = map(str.removeprefix, given[rows], local[rows], strict=True)
    return text + pd.Index(utc_offsets)
