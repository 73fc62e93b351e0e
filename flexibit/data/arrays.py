"""Arrays of episodes, laid out as a table with one row per step."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from .frames import Names, Roles, unused
from .schema import as_label, first


def as_table(
    states: Mapping[str, Any], actions: Mapping[str, Any] | None, rewards: Any, continuous: Names
) -> tuple[pd.DataFrame, Roles]:
    actions = {} if actions is None else actions
    if not (isinstance(states, Mapping) and isinstance(actions, Mapping) and states):
        raise TypeError("states and actions must each be a dict of {name: values}")
    names = [*states, *actions]
    episode, time, reward = (unused(name, names) for name in ("episode", "t", "reward"))
    given = {**states, **actions, **({} if rewards is None else {reward: rewards})}
    sizes = {name: _lengths(name, values) for name, values in given.items()}
    lengths, columns = sizes[names[0]], {}
    for name, own in sizes.items():
        if len(own) != len(lengths):
            raise ValueError(
                f"{name!r} has {len(own)} episodes, but {names[0]!r} has {len(lengths)}"
            )
    for name, own in sizes.items():
        fits = (own == lengths) | (own == lengths - (name not in states))
        if name not in states and actions:
            fits &= own == sizes[next(iter(actions))]
        if (index := first(~fits | (lengths == 0))) is not None:
            counts = ", ".join(f"{other!r} has {size[index]}" for other, size in sizes.items())
            raise ValueError(f"The steps of {name!r} do not line up in episode {index}: {counts}")
        values = [value for each in given[name] for value in as_label(each)]  # type: ignore[attr-defined]
        rows = np.arange(own.sum()) + np.repeat(np.cumsum(lengths - own) - (lengths - own), own)
        columns[name] = pd.Series(values, index=rows).reindex(range(lengths.sum()))
    columns[episode] = pd.Series(np.repeat(np.arange(len(lengths)), lengths))
    columns[time] = columns[episode].groupby(columns[episode]).cumcount()
    paid = None if rewards is None else reward
    roles = Roles.of(episode, time, list(states), list(actions), paid, continuous)
    return pd.DataFrame(columns), roles


def _lengths(name: str, episodes: Any) -> np.ndarray:
    if not all(hasattr(each, "__len__") and not isinstance(each, str) for each in episodes):
        raise ValueError(f"{name!r} must be an [episodes, steps] array or a list of episodes")
    if any(isinstance(each, np.ndarray) and each.ndim > 1 for each in episodes):
        raise ValueError(f"{name!r} has several numbers a step; give each one a name of its own")
    return np.array([len(each) for each in episodes], int)
