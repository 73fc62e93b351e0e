"""Episodes to and from tables with one row per step."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from . import clocks, labels
from .episodes import Columns, Episodes
from .schema import Factor, Role, Schema, as_label, first, preview, tidy_text

Names = str | Sequence[str] | None
MAX_SKIPPED = 10_000_000
GAPS = "If it was not observed, pass gaps=True."
BLANK = f"{GAPS} If it is a label such as None or NA, read the file with keep_default_na=False."


@dataclass(frozen=True)
class Roles:
    """Which column is what."""

    episode: str
    time: str
    factors: list[tuple[str, Role]]
    reward: str | None
    continuous: list[str]

    @staticmethod
    def of(
        episode: str, time: str, states: Names, action: Names, reward: str | None, continuous: Names
    ) -> Roles:
        def listed(names: Names) -> list[str]:
            return [] if names is None else [names] if isinstance(names, str) else list(names)

        factors: list[tuple[str, Role]] = [(name, "state") for name in listed(states)]
        factors += [(name, "action") for name in listed(action)]
        for name in listed(continuous):
            if name not in [*dict(factors), reward]:
                raise ValueError(f"{name!r} is listed as continuous, but not as a state or action")
        return Roles(episode, time, factors, reward, listed(continuous))


def unused(name: str, taken: Collection[str]) -> str:
    """The name, with underscores added until no factor has it."""
    return unused(f"{name}_", taken) if name in taken else name


def read(
    df: pd.DataFrame, roles: Roles, gaps: bool, every: Any, terminated: str | bool | None
) -> dict[str, Any]:
    """The fields of :class:`Episodes`. See :meth:`Trajectories.from_frame`."""
    extras = [name for name in (roles.reward, terminated) if isinstance(name, str)]
    df = _with_columns(df, [roles.episode, roles.time, *(n for n, _ in roles.factors), *extras])
    table = pd.DataFrame({name: labels.tidy(df[name]) for name in df}).dropna(how="all")
    if table.empty:
        raise ValueError("The table has no rows")
    table, ids, lengths = _in_order(table, roles, gaps, every)
    last_rows = np.cumsum(lengths) - 1

    def refuse(name: str, wrong: Any, problem: str, remedy: str = "") -> None:
        if (row := first(wrong)) is not None:
            value, step = (as_label(table[c].iloc[row]) for c in (name, roles.time))
            where = f"episode {ids[np.searchsorted(last_rows, row)]!r}, step {step}"
            raise ValueError(
                f"Column {name!r} {problem.format(value)} in {where}. {remedy}".strip()
            )

    def numbers(name: str) -> np.ndarray:
        values = labels.numbers(table[name])
        refuse(name, ~np.isfinite(values) & table[name].notna(), "has {!r}, not a finite number,")
        return values

    # Without gaps, only an episode's last row may lack its action, and then it lacks all of it.
    inner = np.ones(len(table), bool)
    inner[last_rows] = False
    actions = [name for name, role in roles.factors if role == "action"]
    acts = inner | table[actions].notna().any(axis=1).to_numpy()
    factors, columns = [], []
    for name, role in roles.factors:
        if not gaps:
            refuse(
                name, table[name].isna() & (acts | (role == "state")), "is missing a value", BLANK
            )
        if table[name].isna().all():
            raise ValueError(f"Column {name!r} is empty: leave it out")
        if name in roles.continuous:
            factors.append(Factor(name, role))
            columns.append(numbers(name))
            continue
        Factor.check_size(name, table[name].nunique())
        codes, values = labels.encode(table[name])
        stored = tuple(labels.storable(name, value) for value in values)
        if not isinstance(df[name].dtype, pd.CategoricalDtype):
            labels.check_distinct(name, stored)
        factors.append(Factor(name, role, stored))
        columns.append(np.where(codes < 0, np.nan, codes))
    rewards = np.full(len(table), np.nan)
    if roles.reward is not None:
        blank = table[roles.reward].isna()
        refuse(roles.reward, blank & inner & (not gaps), "is missing a value", GAPS)
        rewards = numbers(roles.reward)
        if not gaps and actions:  # then a blank can only say that the last action paid nothing
            rewards = np.where(blank & acts, 0, rewards)
    ended = np.full(len(lengths), bool(terminated))
    if isinstance(terminated, str):
        said = table[terminated]
        refuse(terminated, ~inner & ~said.isin([True, False, 0, 1]), "has {!r}, not true or false,")
        ended = said.iloc[last_rows].to_numpy(bool)
    return {
        "schema": Schema(tuple(factors), rewards=roles.reward is not None),
        "tokens": np.column_stack(columns),
        "rewards": rewards,
        "lengths": lengths,
        "terminated": ended,
        "truncated": ~ended & (terminated is not None),
        "ids": np.fromiter(ids, object),
        "times": _plain_times(table[roles.time]),
        "columns": Columns(roles.episode, roles.time, roles.reward or "reward"),
    }


def _plain_times(times: pd.Series) -> pd.Index:
    """An empty row makes pandas read whole numbers as floats, which is not how they were saved."""
    if times.dtype.kind in "iuf":
        return pd.Index(times.to_numpy(int if (times % 1 == 0).all() else float))
    return pd.Index(times).infer_objects()


def _with_columns(df: pd.DataFrame, used: list[str]) -> pd.DataFrame:
    if not isinstance(df, pd.DataFrame):
        raise TypeError(f"Expected a DataFrame, not {type(df).__name__}; read files with pandas")
    df = df.rename(columns=lambda name: name if name in used else tidy_text(str(name)))
    present = list(df.columns)
    for name in used:
        if name not in present:
            raise ValueError(
                f"The table has no column {name!r}. Its columns are {preview(present)}; "
                "if those look wrong, check the separator and header row that pandas was given."
            )
        if present.count(name) > 1 or used.count(name) > 1:
            raise ValueError(f"Column {name!r} appears twice")
    return df[used]


def _in_order(
    table: pd.DataFrame, roles: Roles, gaps: bool, every: Any
) -> tuple[pd.DataFrame, list[Any], np.ndarray]:
    """A row for each step, skipped ones too, in order; the episodes' names; and their lengths."""
    episode, time = roles.episode, roles.time
    if (row := first(table[episode].isna())) is not None:
        raise ValueError(
            f"Column {episode!r} is missing a value in row {table.index[row]}, counting from 0"
        )
    codes, ids = labels.encode(table[episode])
    labels.check_distinct(episode, ids, ignore_case=False)
    clock = clocks.read(table[time], every)
    if (row := first(~np.isfinite(clock.ticks))) is not None:
        value, where = as_label(table[time].iloc[row]), f"in episode {ids[codes[row]]!r}"
        if pd.isna(value):
            raise ValueError(f"Column {time!r} is missing a value {where}")
        raise ValueError(
            f"Column {time!r} has {value!r} {where}, which is neither a number nor a date like "
            "2024-01-31. Convert other dates with pd.to_datetime, giving their format."
        )
    order = np.lexsort((clock.ticks, codes))  # stable, so ties keep the table's order
    table, codes = table.iloc[order].reset_index(drop=True), codes[order]
    if every == "row":
        return table, ids, np.bincount(codes)

    def refuse(row: int | None, problem: str, remedy: str) -> None:
        if row is not None:
            problem = problem.format(*map(as_label, table[time].iloc[row : row + 2]))
            raise ValueError(f"Column {time!r} {problem} in episode {ids[codes[row]]!r}. {remedy}")

    same = np.diff(codes) == 0
    strides, step, off_beat = clocks.strides(clock.ticks[order], same, clock.step)
    by_row = "If time only orders the rows, pass every='row'."
    refuse(off_beat, "is uneven from {0} to {1}", f"Give the spacing with every=. {by_row}")
    refuse(first(same & (strides == 0)), "repeats step {0}", by_row)
    skipped = np.maximum(strides - 1, 0)
    if not skipped.any():
        return table, ids, np.bincount(codes)
    if not gaps or skipped.sum() > MAX_SKIPPED:
        many = f"That makes {skipped.sum():,} gaps, and the limit is {MAX_SKIPPED:,}."
        row = int(skipped.argmax() if gaps else skipped.nonzero()[0][0])
        missing = clock.later(order[[row]], np.array([step]))[0]
        refuse(row, f"skips step {missing}", f"{many if gaps else GAPS} {by_row}")
    source = np.repeat(np.arange(len(table)), np.append(skipped, 0) + 1)
    place = np.searchsorted(source, np.arange(len(table)))
    ahead = np.arange(len(source)) - place[source]
    added = np.flatnonzero(ahead)
    times = pd.Series(clock.later(order[source[added]], step * ahead[added]), added)
    table = table.set_axis(place)
    if table[time].dtype == object and times.dtype.kind == "M":  # the dates came as text or dates
        given = table[time].iloc[0]
        if isinstance(given, str):
            times = times.astype(str).str.replace(" ", given[10:11] or " ").str[: len(given)]
        else:
            times = times.dt.date
    times = pd.concat([table[time], times]).sort_index()
    return table.reindex(times.index).assign(**{time: times}), ids, np.bincount(codes[source])


def keys(data: Episodes, taken: Collection[str]) -> dict[str, Any]:
    """The columns that say which episode and time each row is, named clear of those taken."""
    episode = data.episode_of
    return {
        unused(data.columns.episode, taken): (
            episode if data.ids is None else labels.decode(data.ids.tolist(), episode)
        ),
        unused(data.columns.time, taken): data.timesteps if data.times is None else data.times,
    }


def write(data: Episodes) -> pd.DataFrame:
    """See :meth:`Trajectories.to_frame`."""
    columns = keys(data, data.schema.names)
    for factor, tokens in zip(data.schema.factors, data.tokens.T, strict=True):
        columns[factor.name] = tokens
        if factor.labels is not None:
            codes = np.nan_to_num(tokens, nan=-1).astype(int)
            columns[factor.name] = labels.decode(factor.labels, codes)
    if data.schema.rewards:
        columns[unused(data.columns.reward, columns)] = data.rewards
    return pd.DataFrame(columns)
