"""Episodes, stored end to end, and the snippets that are cut from them.

Throughout the library a token that is not there (hidden by a mask, past the end of a short
episode, or the action after a final observation) is NaN.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from .schema import Schema

if TYPE_CHECKING:
    import gymnasium
    import pandas as pd

    from .masks import Mask


@dataclass(frozen=True, eq=False)
class Snippets:
    """A batch of B windows, each of T timesteps with F factors.

    Attributes:
        tokens: ``[B, T, F]``, NaN where there is no token.
        return_to_go: ``[B]``, the reward from the window's first step to the episode's end, or NaN.
        timestep: ``[B]``, where in its episode each window starts.
    """

    tokens: np.ndarray
    return_to_go: np.ndarray
    timestep: np.ndarray

    def __len__(self) -> int:
        return len(self.tokens)

    def __getitem__(self, rows: Any) -> Snippets:
        return Snippets(self.tokens[rows], self.return_to_go[rows], self.timestep[rows])

    @property
    def valid(self) -> np.ndarray:
        """Boolean ``[B, T, F]``: where there is a token."""
        return ~np.isnan(self.tokens)

    def show(self, mask: Mask) -> Snippets:
        """Erase all that the mask hides, so that no predictor can peek at it."""
        return Snippets(
            np.where(mask.shown, self.tokens, np.nan),
            np.where(mask.show_return, self.return_to_go, np.nan),
            self.timestep,
        )


@dataclass(frozen=True)
class Columns:
    """What a table called its bookkeeping columns, so that it can be given back as it came."""

    episode: str = "episode"
    time: str = "t"
    reward: str = "reward"


@dataclass(frozen=True, eq=False, repr=False)
class Trajectories:
    """E episodes of any lengths, with N steps between them.

    ``data["agent"]`` is one factor as an ``[E, T]`` array: indices into its labels, padded with
    -1, or for a continuous factor its values, padded with NaN.

    Attributes:
        tokens: ``[N, F]``, episode after episode.
        rewards: ``[N]``, all NaN if there are none.
        lengths: ``[E]``.
        ids: ``[E]``, the episodes' names, where they came with any.
        first_steps: ``[E]``, the number that each episode's first step came with.
        met: ``[E]``, for an answer to a query: whether each episode met its conditions.
    """

    schema: Schema
    tokens: np.ndarray
    rewards: np.ndarray
    lengths: np.ndarray
    ids: np.ndarray | None = None
    first_steps: np.ndarray | None = None
    met: np.ndarray | None = None
    columns: Columns = Columns()

    @staticmethod
    def from_padded(schema: Schema, tokens: np.ndarray, rewards: np.ndarray) -> Trajectories:
        """From tokens ``[E, T, F]`` and rewards ``[E, T]``, NaN after an episode's end."""
        there = ~np.isnan(tokens[:, :, 0])
        return Trajectories(schema, tokens[there], rewards[there], there.sum(1))

    @staticmethod
    def from_frame(
        df: pd.DataFrame,
        *,
        episode: str,
        time: str,
        states: str | Sequence[str],
        action: str | Sequence[str],
        reward: str | None = None,
        continuous: str | Sequence[str] = (),
    ) -> Trajectories:
        """From a table with one row per step, in any order.

        Columns are categorical unless listed in ``continuous``. Within an episode ``time`` counts
        up by one from any number. An episode's last row may leave action and reward blank.
        """
        from .frames import read_frame

        return read_frame(df, episode, time, states, action, reward, continuous)

    @staticmethod
    def from_arrays(
        states: Mapping[str, Any],
        actions: Mapping[str, Any],
        rewards: Any = None,
        *,
        continuous: str | Sequence[str] = (),
    ) -> Trajectories:
        """From ``{name: values}``, where values are ``[E, T]`` or a list of 1-D episodes.

        States may run one step longer than actions and rewards: that is the final state.
        """
        from .frames import read_arrays

        return read_arrays(states, actions, rewards, continuous)

    @staticmethod
    def from_env(
        env: gymnasium.Env,
        policy: Callable[[Any], Any] | None = None,
        episodes: int = 100,
        *,
        seed: int = 0,
        max_steps: int = 10_000,
    ) -> Trajectories:
        """Record ``policy(observation)``, or random actions, in a Gymnasium environment.

        An episode is cut after ``max_steps`` actions. Its final observation is kept.
        """
        from .worlds.gym import record

        return record(env, policy, episodes, seed, max_steps)

    @staticmethod
    def from_minari(dataset: Any) -> Trajectories:
        """From a Minari dataset, or the id of a local one. Needs the ``minari`` extra."""
        from .worlds.gym import read_minari

        return read_minari(dataset)

    def to_frame(self) -> pd.DataFrame:
        """One row per step, with labels as they were given."""
        from .frames import write_frame

        return write_frame(self)

    def __len__(self) -> int:
        return len(self.lengths)

    def __repr__(self) -> str:
        names = ", ".join(self.schema.names)
        return f"Trajectories({len(self):,} episodes, {len(self.tokens):,} steps of {names})"

    def __getitem__(self, name: str) -> np.ndarray:
        column = self.schema.index(name)
        values = self.padded(self.tokens[:, column])
        if self.schema.factors[column].kind == "continuous":
            return values
        return np.nan_to_num(values, nan=-1).astype(np.int64)

    def padded(self, steps: np.ndarray) -> np.ndarray:
        """Turn an array over steps, ``[N, ...]``, into ``[E, T, ...]``, padded with NaN."""
        there = np.arange(self.lengths.max()) < self.lengths[:, None]
        out = np.full(there.shape + steps.shape[1:], np.nan)
        out[there] = steps
        return out

    @cached_property
    def offsets(self) -> np.ndarray:
        """``[E]``: the row at which each episode starts."""
        return np.cumsum(self.lengths) - self.lengths

    @cached_property
    def timesteps(self) -> np.ndarray:
        """``[N]``: each row's timestep within its episode."""
        return np.arange(len(self.tokens)) - np.repeat(self.offsets, self.lengths)

    @cached_property
    def returns_to_go(self) -> np.ndarray:
        """``[N]``: the reward from each step to the end of its episode."""
        if not self.schema.rewards:
            return self.rewards
        after = np.append(np.cumsum(np.nan_to_num(self.rewards)[::-1])[::-1], 0.0)
        return after[:-1] - np.repeat(after[self.offsets + self.lengths], self.lengths)

    @property
    def returns(self) -> np.ndarray:
        """``[E]``: each episode's total reward."""
        self.schema.need_rewards("A return")
        return self.returns_to_go[self.offsets]

    def select(self, episodes: Any) -> Trajectories:
        """The episodes picked by an index, a slice, a list or a boolean array."""
        picked = np.atleast_1d(np.arange(len(self))[episodes])
        lengths = self.lengths[picked]
        shift = self.offsets[picked] - (np.cumsum(lengths) - lengths)
        rows = np.arange(lengths.sum()) + np.repeat(shift, lengths)
        ids, first_steps, met = (
            None if each is None else each[picked]
            for each in (self.ids, self.first_steps, self.met)
        )
        tokens, rewards = self.tokens[rows], self.rewards[rows]
        return Trajectories(
            self.schema, tokens, rewards, lengths, ids, first_steps, met, self.columns
        )

    def split(self, share: float = 0.2, *, seed: int = 0) -> tuple[Trajectories, Trajectories]:
        """Hold out a random share of the episodes. Gives ``(rest, held_out)``."""
        count = round(share * len(self))
        if not 0 < count < len(self):
            raise ValueError(f"A share of {share!r} of {len(self)} episodes leaves one part empty")
        held = np.random.default_rng(seed).permutation(len(self)) < count
        return self.select(~held), self.select(held)

    def conform(self, schema: Schema) -> Trajectories:
        """The same data in a model's schema, whose labels may be more, or in another order."""
        if schema.factors == self.schema.factors:
            return self
        schema.check_matches(self.schema, "the data", labels=False)
        columns = [self.schema.index(name) for name in schema.names]
        tokens = self.tokens[:, columns]
        for factor, column, values in zip(schema.factors, columns, tokens.T, strict=True):
            if factor.kind == "categorical":
                there = ~np.isnan(values)
                used, where = np.unique(values[there], return_inverse=True)
                label = self.schema.factors[column].label
                values[there] = np.array([factor.token(label(token)) for token in used])[where]
        return replace(self, schema=replace(self.schema, factors=schema.factors), tokens=tokens)

    def windows(self, context: int) -> np.ndarray:
        """The first row of every snippet. An episode shorter than the context gives one."""
        spare = np.repeat(np.maximum(self.lengths - context, 0), self.lengths)
        return np.flatnonzero(self.timesteps <= spare)

    def snippets(self, context: int, first_rows: np.ndarray | None = None) -> Snippets:
        """Cut the snippets that start at the given rows, or all of them."""
        first = self.windows(context) if first_rows is None else first_rows
        episode = np.searchsorted(self.offsets, first, side="right") - 1
        ends = (self.offsets[episode] + self.lengths[episode])[:, None]
        rows = first[:, None] + np.arange(context)
        tokens = self.tokens[np.minimum(rows, ends - 1)]
        tokens[rows >= ends] = np.nan
        return Snippets(tokens, self.returns_to_go[first], self.timesteps[first])
