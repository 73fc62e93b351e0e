"""Arrays of episodes, laid out as a table with one row per step."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from .episodes import Columns
from .frames import unused
from .schema import as_label, first


def as_table(states: Any, actions: Any, rewards: Any) -> tuple[pd.DataFrame, Columns]:
    """The table, and what it calls its other columns."""
    if not (isinstance(states, Mapping) and isinstance(actions, Mapping) and states):
        raise TypeError("states and actions must each be a dict of {name: values}")
    names, sizes, columns = [*states, *actions], {}, {}
    episode, time, reward = (unused(name, names) for name in ("episode", "t", "reward"))
    given = {**states, **actions, **({} if rewards is None else {reward: rewards})}
    for name, values in given.items():
        own = sizes[name] = _lengths(name, values)
        lengths = sizes[names[0]]
        if len(own) != len(lengths):
            raise ValueError(f"{name!r} has {len(own)} episodes, but {names[0]!r} {len(lengths)}")
        # Actions and rewards may stop short of the final state, and then they all do.
        like = lengths if name in states else sizes[next(iter(actions), name)]
        wrong = (own != like) | ~np.isin(lengths - own, [0, 1]) | (lengths == 0)
        if (index := first(wrong)) is not None:
            counts = ", ".join(f"{other!r} has {size[index]}" for other, size in sizes.items())
            raise ValueError(f"The steps of {name!r} do not line up in episode {index}: {counts}")
        pairs: Any = zip(map(as_label, values), lengths, strict=True)
        columns[name] = [value for each, length in pairs for value in [*each, None][:length]]
    table = pd.DataFrame({**columns, episode: np.repeat(np.arange(len(lengths)), lengths)})
    table[time] = table.groupby(episode).cumcount()
    return table, Columns(episode, time, None if rewards is None else reward, every=1)


def _lengths(name: str, episodes: Any) -> np.ndarray:
    if not all(hasattr(each, "__len__") and not isinstance(each, str) for each in episodes):
        raise ValueError(f"{name!r} must be an [episodes, steps] array or a list of episodes")
    if any(isinstance(each, np.ndarray) and each.ndim > 1 for each in episodes):
        raise ValueError(f"{name!r} has several numbers a step; give each one a name of its own")
    return np.array([len(each) for each in episodes], int)
