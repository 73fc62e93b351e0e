"""Episodes to and from tables with one row per step."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from . import clocks, labels
from .episodes import Columns, Episodes
from .schema import Factor, Schema, as_label, first, preview, tidy_text

Names = str | Sequence[str] | None
MAX_SKIPPED = 10_000_000
YES, NO = [True, 1, "1", "true", "True", "TRUE"], [False, 0, "0", "false", "False", "FALSE"]
GAPS = "If it was not observed, pass gaps=True."
BLANK = f"{GAPS} If it is a label such as None or NA, read the file with keep_default_na=False."
NUMBERS = "Convert text with pd.to_numeric, and durations with .dt.total_seconds()."
DATES = "Convert other dates with pd.to_datetime, giving their format; for a count, pass every=1."
BY_ROW = "If time only orders the rows, pass every='row'."
SPACING = f"Mend the times, or give their spacing with every=. {BY_ROW}"
TOO_FAR = f"{{:,}} steps would be made up, of {MAX_SKIPPED:,} at most. {SPACING}"


def unused(name: str, taken: Collection[str]) -> str:
    """The name, with underscores added until no factor has it."""
    return unused(f"{name}_", taken) if name in taken else name


def factors_of(states: Names, action: Names, continuous: Names, reward: Any) -> list[Factor]:
    """The factors as the user declared them, with no labels yet."""
    roles: list[Any] = [(name, "state") for name in _listed(states)]
    roles += [(name, "action") for name in _listed(action)]
    for name in _listed(continuous):
        if name not in [*dict(roles), reward]:
            raise ValueError(f"{name!r} is listed as continuous, but not as a state or action")
    return [Factor(name, role, None if name in _listed(continuous) else ()) for name, role in roles]


def _listed(names: Names) -> list[str]:
    return [] if names is None else [names] if isinstance(names, str) else list(names)


class Table:
    """The columns in use, tidied. Each row is indexed by where it stood, for errors to name."""

    def __init__(self, df: pd.DataFrame, used: list[Any], episode: str | None) -> None:
        if not isinstance(df, pd.DataFrame):
            raise TypeError(
                f"Expected a DataFrame, not {type(df).__name__}; read files with pandas"
            )
        df = df.rename(columns=lambda name: name if name in used else tidy_text(str(name)))
        for name in used:
            if name not in df:
                raise ValueError(
                    f"The table has no column {name!r}. Its columns are {preview(list(df))}; "
                    "if those look wrong, check the separator and header row that pandas was given."
                )
            if list(df).count(name) > 1 or used.count(name) > 1:
                raise ValueError(f"Column {name!r} appears twice")
        self.rows = pd.DataFrame({name: labels.tidy(df[name]) for name in used}).dropna(how="all")
        self.episode, self.dtypes = episode, df.dtypes
        if self.rows.empty:
            raise ValueError("The table has no rows")

    def refuse(self, name: str, wrong: Any, problem: str, remedy: str = "") -> None:
        """Name the first wrong row. The problem may quote its value, and the next row's."""
        if (row := first(wrong)) is not None:
            problem = problem.format(*map(as_label, self.rows[name].iloc[row : row + 2]))
            where = f"row {self.rows.index[row]} counting from 0"
            if self.episode not in (None, name):
                where = f"episode {as_label(self.rows[self.episode].iloc[row])!r}, {where}"
            raise ValueError(f"Column {name!r} {problem} in {where}. {remedy}".strip())

    def need(self, name: str, where: Any = True, remedy: str = "") -> None:
        self.refuse(name, self.rows[name].isna() & where, "is missing a value", remedy)

    def numbers(self, name: str) -> np.ndarray:
        values = labels.numbers(self.rows[name])
        wrong = ~np.isfinite(values) & self.rows[name].notna()
        self.refuse(name, wrong, "has {!r}, not a finite number,", NUMBERS)
        return values


def read(df: Any, columns: Columns, factors: list[Factor], gaps: bool, terminated: Any) -> Episodes:
    """See :meth:`Trajectories.from_frame`. The factors' labels are found here."""
    episode, time, reward = columns.episode, columns.time, columns.reward
    said = terminated if isinstance(terminated, str) else None
    used = [episode, time, *(factor.name for factor in factors), reward, said]
    table = Table(df, [name for name in used if name is not None], episode)
    codes, ids = np.zeros(len(table.rows), int), [0]
    if episode is not None:
        table.need(episode)
        codes, ids = labels.encode(*table.rows[episode].factorize())
        labels.check_distinct(episode, ids, loosely=False)
    codes, times, every, strides, is_latest = _sort(table, time, codes, gaps, columns.every)
    rows, inner = table.rows, np.append(np.diff(codes) == 0, False)

    # Each row is followed by the steps that the table skips there, which are all gaps.
    source, place = np.repeat(np.arange(len(rows)), strides), np.cumsum(strides) - strides
    lengths, ahead = np.bincount(codes[source]), np.arange(len(source)) - place[source]
    if len(added := np.flatnonzero(ahead)):
        times = times.append(clocks.later(times, source[added], ahead[added], every))
        times = times[np.argsort(np.append(place, added))]
    tokens, rewards = np.full((len(source), len(factors)), np.nan), np.full(len(source), np.nan)

    # Without gaps, only an episode's last row may lack its action, and then it lacks all of it.
    actions = [factor.name for factor in factors if factor.role == "action"]
    acts, found = inner | rows[actions].notna().any(axis=1).to_numpy(), list(factors)
    for i, factor in enumerate(factors):
        table.need(name := factor.name, (acts | (factor.role == "state")) & (not gaps), BLANK)
        if factor.labels is None:
            tokens[place, i] = table.numbers(name)
        else:
            found[i], tokens[place, i] = labels.learn(factor, rows[name], table.dtypes[name])
    if reward is not None:
        table.need(reward, inner & (not gaps), GAPS)
        rewards[place] = table.numbers(reward)
        if actions and not gaps:  # then a blank can only say that the last action paid nothing
            rewards[np.isnan(rewards) & acts] = 0

    ended, guess = np.full(len(ids), terminated, bool), ""
    if said is not None:
        table.refuse(said, ~inner & ~rows[said].isin(YES + NO), "has {!r}, not true or false,")
        ended = rows[said][~inner].isin(YES).to_numpy()
    elif terminated is None and len(added):  # a missing last row would look like an end
        guess = "unknown, as rows are missing"
    elif terminated is None:
        ended = (lengths < lengths.max()) & ~is_latest[~inner]
        guess = "guessed: all but the longest and those at the last time"
    schema, names = Schema(tuple(found), rewards=reward is not None), np.fromiter(ids, object)
    columns = replace(columns, every=every, ends=guess)
    return Episodes(schema, tokens, rewards, lengths, ended, ~ended, names, times, columns=columns)


def _sort(table: Table, time: str, codes: np.ndarray, gaps: bool, every: Any) -> tuple[Any, ...]:
    """Put the table in order, and settle its time step.

    Returns:
        Each row's episode and time; the time step; each row's steps to the next; and whether it
        is within a step of the table's last time.
    """
    table.need(time)
    times = pd.Index(table.rows[time]).infer_objects()
    if times.dtype.kind in "iuf":  # an empty row makes pandas read whole numbers as floats
        times = times.astype(int if (times.to_numpy() % 1 == 0).all() else float)
    exact, wall = clocks.parse(times, every)
    table.refuse(time, exact.isna(), "has {!r}, neither a count nor a date like 2024-01-31,", DATES)
    order = np.lexsort((exact.to_numpy(exact.dtype.base), codes))  # ties keep the table's order
    table.rows, codes, times = table.rows.iloc[order], codes[order], times[order]
    exact, wall, same = exact[order], wall[order], np.diff(codes) == 0
    if every == "row" or every is None and not same.any():
        return codes, times, None, np.ones(len(codes), int), exact == exact.max()
    step, ticks, uneven = clocks.settle(exact, wall, same, every)
    table.refuse(time, uneven, "is uneven from {0} to {1}", SPACING)
    strides = np.append(np.where(same, np.diff(ticks).round(), 1), 1).astype(int)
    table.refuse(time, strides == 0, "repeats step {0}", f"Is episode= right? {BY_ROW}")
    skipped, widest = strides.sum() - len(codes), strides.max()
    # Numbers that never end in 60 to 99 skip them as a clock does, from 0959 to 1000.
    carries = isinstance(step, int) and step < 40 < step * widest and (exact % 100).max() < 60
    doubtful = skipped > len(codes) or widest - 1 > np.bincount(codes).max() or carries
    if skipped > MAX_SKIPPED or doubtful and every is None:
        table.refuse(time, strides == widest, "jumps from {0} to {1}", TOO_FAR.format(skipped))
    if skipped and not gaps:
        missing = clocks.later(times, [first(strides > 1)], np.array([1]), step)[0]
        table.refuse(time, strides > 1, f"skips step {missing}", f"{GAPS} {BY_ROW}")
    return codes, times, step, strides, ticks > ticks.max() - 0.999


def keys(data: Episodes, taken: Collection[str] = (), *, ahead: int = 0) -> dict[str, Any]:
    """The columns that say which episode and time each row is, named clear of those taken.

    With ``ahead``, the rows are instead that many steps after each episode's last, ``[E * ahead]``.
    Their times are timesteps if there is no time step, as when time only orders the rows.
    """
    episode, times = data.episode_of, pd.Index(data.timesteps if data.times is None else data.times)
    if ahead:
        episode, steps = np.mgrid[: len(data), 1 : ahead + 1].reshape(2, -1)
        last, every = data.last_rows[episode], data.columns.every
        times = clocks.later(times, last, steps, every) if every else data.timesteps[last] + steps
    ids = episode if data.ids is None else labels.decode(data.ids.tolist(), episode)
    columns = {data.columns.episode: ids, data.columns.time: times}
    return {unused(name, taken): column for name, column in columns.items() if name is not None}


def write(data: Episodes) -> pd.DataFrame:
    """See :meth:`Trajectories.to_frame`."""
    columns = keys(data, data.schema.names)
    for factor, tokens in zip(data.schema.factors, data.tokens.T, strict=True):
        columns[factor.name] = labels.decode(factor.labels, tokens) if factor.labels else tokens
    if data.schema.rewards:
        columns[unused(data.columns.reward or "reward", columns)] = data.rewards
    return pd.DataFrame(columns)
