"""Trajectories to and from tables with one row per step."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from .schema import Factor, Role, Schema, as_label, preview
from .trajectories import Columns, Trajectories

Names = str | Sequence[str]


def read_frame(
    df: pd.DataFrame,
    episode: str,
    time: str,
    states: Names,
    action: Names,
    reward: str | None,
    continuous: Names,
) -> Trajectories:
    """See :meth:`Trajectories.from_frame`."""
    roles: list[tuple[str, Role]] = [(name, "state") for name in _listed(states)]
    roles += [(name, "action") for name in _listed(action)]
    used = [episode, time, *(name for name, _ in roles), *([] if reward is None else [reward])]
    if not isinstance(df, pd.DataFrame):
        raise TypeError(f"Expected a DataFrame, not {type(df).__name__}; read files with pandas")
    df = df.rename(columns=lambda name: name if name in used else str(name).strip())
    _check_columns(df, used, _listed(continuous))
    table = pd.DataFrame({name: _tidy(df[name]) for name in used}).dropna(how="all")
    if table.empty:
        raise ValueError("The table has no rows")
    table, ids, lengths = _in_order(table, episode, time)

    def refuse(name: str, wrong: Any, problem: str) -> None:
        for row in np.flatnonzero(wrong)[:1]:
            value, where, step = (as_label(table[c].iloc[row]) for c in (name, episode, time))
            raise ValueError(
                f"Column {name!r} {problem.format(value)} in episode {_whole(where)!r}, step {step}"
            )

    def numbers(name: str) -> np.ndarray:
        values = _numbers(table[name])
        refuse(name, ~np.isfinite(values) & table[name].notna(), "has {!r}, not a finite number,")
        return values

    # Only an episode's last row may lack its action, and then it lacks all of it.
    last = np.zeros(len(table), bool)
    last[np.cumsum(lengths) - 1] = True
    acts = ~last | table[_listed(action)].notna().any(axis=1).to_numpy()
    factors, columns = [], []
    for name, role in roles:
        refuse(name, table[name].isna() & (acts | (role == "state")), "is missing a value")
        if name in _listed(continuous):
            factors.append(Factor(name, role))
            columns.append(numbers(name))
        else:
            Factor.check_size(name, table[name].nunique())
            codes, labels = _encode(table[name])
            factors.append(Factor(name, role, labels))
            columns.append(np.where(codes < 0, np.nan, codes))
    if not acts.any():
        raise ValueError(f"Column {_listed(action)[0]!r} is empty: every episode is a lone state")
    rewards = np.full(len(table), np.nan)
    if reward is not None:
        refuse(reward, table[reward].isna() & ~last, "is missing a value")
        rewards = numbers(reward)
    return Trajectories(
        Schema(tuple(factors), rewards=reward is not None),
        np.column_stack(columns),
        rewards,
        lengths,
        ids=ids,
        first_steps=table[time].to_numpy()[np.cumsum(lengths) - lengths],
        columns=Columns(episode, time, "reward" if reward is None else reward),
    )


def _listed(names: Names) -> list[str]:
    return [names] if isinstance(names, str) else list(names)


def _check_columns(df: pd.DataFrame, used: list[str], continuous: list[str]) -> None:
    present = list(df.columns)
    for name in used:
        if name not in present:
            raise ValueError(
                f"The table has no column {name!r}. Its columns are {preview(present)}; "
                "if those look wrong, check the separator and header row that pandas was given."
            )
        if present.count(name) > 1 or used.count(name) > 1:
            raise ValueError(f"Column {name!r} appears twice")
    for name in continuous:
        if name not in used:
            raise ValueError(f"{name!r} is listed as continuous, but not as a state or action")


def _tidy(column: pd.Series) -> pd.Series:
    """Spaces around text carry no meaning, and a cell of nothing else is blank."""
    column = column.reset_index(drop=True)
    if pd.api.types.is_numeric_dtype(column):
        return column
    try:
        codes, values = pd.factorize(column)
    except TypeError:  # lists and arrays cannot be hashed, but their tuples can
        codes, values = pd.factorize(column.map(as_label))
    cleaned = [(value.strip() or None) if isinstance(value, str) else value for value in values]
    return pd.Series(np.fromiter([*cleaned, None], object)[codes], dtype=object)


def _numbers(column: pd.Series) -> np.ndarray:
    return pd.to_numeric(column, errors="coerce").to_numpy(float, na_value=np.nan)


def _whole(label: Any) -> Any:
    """One blank cell makes pandas read a column of integers as floats, so 1.0 is 1."""
    return int(label) if isinstance(label, float) and label.is_integer() else label


def _encode(column: pd.Series) -> tuple[np.ndarray, tuple[Hashable, ...]]:
    """Codes (-1 for a blank) and labels, sorted so that the order of rows cannot matter."""
    codes, found = pd.factorize(column)
    labels = [as_label(label) for label in found.tolist()]
    if all(isinstance(_whole(label), int) for label in labels if isinstance(label, float)):
        labels = [_whole(label) for label in labels]
    for label in labels:
        if not _storable(label):
            raise ValueError(
                f"Column {column.name!r} has {label!r}; labels must be strings or finite numbers"
            )
    order = sorted(range(len(labels)), key=lambda i: _sort_key(labels[i]))
    return np.append(np.argsort(order), -1)[codes], tuple(labels[i] for i in order)


def _storable(label: Any) -> bool:
    if isinstance(label, tuple):
        return all(map(_storable, label))
    return isinstance(label, str | int) or (isinstance(label, float) and bool(np.isfinite(label)))


def _sort_key(label: Any) -> tuple[int, Any]:
    if isinstance(label, tuple):
        return 2, tuple(map(_sort_key, label))
    return (0, label) if isinstance(label, Real) else (1, label)


def _in_order(
    table: pd.DataFrame, episode: str, time: str
) -> tuple[pd.DataFrame, np.ndarray, np.ndarray]:
    """The rows sorted by episode and step, the episodes' names, and their lengths."""
    for row in table.index[table[episode].isna()][:1]:
        raise ValueError(f"Column {episode!r} is missing a value in row {row}, counting from 0")
    codes, ids = _encode(table[episode])
    if table[time].dtype.kind in "mM":
        raise ValueError(f"Column {time!r} must number the steps, not time them")
    steps = _numbers(table[time])
    for row in np.flatnonzero(~np.isfinite(steps) | (steps != np.floor(steps)))[:1]:
        value = as_label(table[time].iloc[row])
        problem = "is missing a value" if pd.isna(value) else f"has {value!r}, not a step number,"
        raise ValueError(f"Column {time!r} {problem} in episode {ids[codes[row]]!r}")
    order = np.lexsort((steps, codes))
    codes, steps = codes[order], steps[order].astype(np.int64)
    for row in np.flatnonzero((np.diff(codes) == 0) & (np.diff(steps) != 1))[:1]:
        step = steps[row]
        problem = f"repeats step {step}" if steps[row + 1] == step else f"skips step {step + 1}"
        raise ValueError(f"Column {time!r} {problem} in episode {ids[codes[row]]!r}")
    table = table.iloc[order].copy()
    table[time] = steps
    return table, np.fromiter(ids, object), np.bincount(codes)


def read_arrays(
    states: Mapping[str, Any], actions: Mapping[str, Any], rewards: Any, continuous: Names
) -> Trajectories:
    """See :meth:`Trajectories.from_arrays`."""
    if not (isinstance(states, Mapping) and isinstance(actions, Mapping) and states and actions):
        raise TypeError("states and actions must each be a dict of {name: values}, not empty")
    paid = {} if rewards is None else {"reward": rewards}
    names = ["episode", "t", *states, *actions, *paid]
    for name in names:
        if names.count(name) > 1:
            raise ValueError(f"The name {name!r} is taken")
    given = {**states, **actions, **paid}
    first = next(iter(states))
    sizes = {name: _lengths(name, values) for name, values in given.items()}
    lengths, columns = sizes[first], {}
    for name, own in sizes.items():
        if len(own) != len(lengths):
            raise ValueError(f"{name!r} has {len(own)} episodes, but {first!r} has {len(lengths)}")
        fits = (own == lengths) | (own == lengths - (name not in states))
        if name not in states:
            fits &= own == sizes[next(iter(actions))]
        for index in np.flatnonzero(~fits | (lengths == 0))[:1]:
            counts = ", ".join(
                f"{n!r} has {size[index : index + 1].sum()}" for n, size in sizes.items()
            )
            raise ValueError(f"The steps of {name!r} do not line up in episode {index}: {counts}")
        values = [value for each in given[name] for value in as_label(each)]  # type: ignore[attr-defined]
        rows = np.arange(own.sum()) + np.repeat(np.cumsum(lengths - own) - (lengths - own), own)
        columns[name] = pd.Series(values, index=rows).reindex(range(lengths.sum()))
    columns["episode"] = pd.Series(np.repeat(np.arange(len(lengths)), lengths))
    columns["t"] = columns["episode"].groupby(columns["episode"]).cumcount()
    reward = "reward" if paid else None
    return read_frame(
        pd.DataFrame(columns), "episode", "t", list(states), list(actions), reward, continuous
    )


def _lengths(name: str, episodes: Any) -> np.ndarray:
    if not all(hasattr(each, "__len__") and not isinstance(each, str) for each in episodes):
        raise ValueError(f"{name!r} must be an [episodes, steps] array or a list of episodes")
    if any(isinstance(each, np.ndarray) and each.ndim > 1 for each in episodes):
        raise ValueError(f"{name!r} has several numbers a step; give each one a name of its own")
    return np.array([len(each) for each in episodes], int)


def write_frame(data: Trajectories) -> pd.DataFrame:
    """See :meth:`Trajectories.to_frame`."""
    names = [data.columns.episode, data.columns.time, *data.schema.names]
    episode = np.repeat(np.arange(len(data)), data.lengths)
    columns: list[Any] = [
        episode if data.ids is None else _decode(data.ids.tolist(), episode),
        data.timesteps + (0 if data.first_steps is None else data.first_steps[episode]),
    ]
    for factor, tokens in zip(data.schema.factors, data.tokens.T, strict=True):
        codes = np.nan_to_num(tokens, nan=-1).astype(int) if factor.labels else tokens
        columns.append(_decode(factor.labels, codes) if factor.labels else tokens)
    if data.schema.rewards:
        names.append(data.columns.reward)
        columns.append(data.rewards)
    return pd.DataFrame(dict(enumerate(columns))).set_axis(names, axis=1)


def _decode(labels: Sequence[Hashable], codes: np.ndarray) -> Any:
    known = pd.Series(list(labels))
    if known.dtype.kind in "ib" and (codes < 0).any():
        known = known.convert_dtypes()  # a blank must not turn integers into floats
    return known.reindex(codes).reset_index(drop=True)
