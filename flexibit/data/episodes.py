"""Episodes, stored end to end, and the snippets that are cut from them."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from .schema import Schema, first, preview
from .snippets import CUT, GOES_ON, LAST, TERMINATED, Snippets


@dataclass(frozen=True)
class Columns:
    """What was settled in reading a table, so that it can be shown, given back and carried on.

    Attributes:
        episode: what it called that column, or None if it was one series.
        time: what it called that column.
        reward: what it called that column, if it had one.
        every: the time step, or None if time only orders the rows.
        ends: how the ends were worked out, unless the user said.
    """

    episode: str | None = "episode"
    time: str = "t"
    reward: str | None = "reward"
    every: Any = None
    ends: str = ""


@dataclass(frozen=True, eq=False, repr=False)
class Episodes:
    """The storage of :class:`Trajectories`, which adds the readers."""

    schema: Schema
    tokens: np.ndarray
    rewards: np.ndarray
    lengths: np.ndarray
    terminated: np.ndarray
    truncated: np.ndarray
    ids: np.ndarray | None = None
    times: pd.Index | None = None
    met: np.ndarray | None = None
    columns: Columns = Columns()

    @classmethod
    def from_padded(
        cls,
        schema: Schema,
        tokens: np.ndarray,
        rewards: Any = np.nan,
        lengths: np.ndarray | None = None,
        terminated: Any = False,
    ) -> Self:
        """From tokens ``[E, T, F]`` and rewards ``[E, T]``. What did not terminate was cut."""
        episodes, steps = tokens.shape[:2]
        lengths = np.full(episodes, steps) if lengths is None else lengths
        there, ended = np.arange(steps) < lengths[:, None], np.full(episodes, terminated, bool)
        paid = np.full(there.shape, rewards, float)
        return cls(schema, tokens[there], paid[there], lengths, ended, ~ended)

    def __len__(self) -> int:
        return len(self.lengths)

    def __repr__(self) -> str:
        names = ", ".join(self.schema.names)
        head = f"Trajectories({len(self):,} episodes, {len(self.tokens):,} steps of {names})"
        if self.times is None:  # only a table leaves anything to be worked out
            return head
        every, why = self.columns.every or "row", self.columns.ends
        step = f"time step: {getattr(every, 'freqstr', every)}"
        ends = f"terminated: {self.terminated.sum():,}" + (why and f" ({why}; see terminated=)")
        found = [f"{f.name}: {preview(f.labels, 5)}" for f in self.schema.factors if f.labels]
        return "\n  ".join([head, step, ends, *found[:8], *["..."] * (len(found) > 8)])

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
    def _longest(self) -> int:
        return int(self.lengths.max())

    @cached_property
    def last_rows(self) -> np.ndarray:
        """``[E]``: the row at which each episode stops."""
        return self.offsets + self.lengths - 1

    @cached_property
    def episode_of(self) -> np.ndarray:
        """``[N]``: each row's episode."""
        return np.repeat(np.arange(len(self)), self.lengths)

    @cached_property
    def timesteps(self) -> np.ndarray:
        """``[N]``: each row's timestep within its episode."""
        return np.arange(len(self.tokens)) - self.offsets[self.episode_of]

    @cached_property
    def ends(self) -> np.ndarray:
        """``[N]``: what follows each step."""
        ends = np.full(len(self.tokens), float(GOES_ON))
        ends[self.last_rows] = np.where(self.terminated, TERMINATED, CUT)
        return ends

    @cached_property
    def returns_to_go(self) -> np.ndarray:
        """``[N]``: the reward from each step to the episode's end, or NaN if any is unknown."""
        if not self.schema.rewards:
            return np.full(len(self.rewards), np.nan)
        paid, last = self.rewards.copy(), self.last_rows
        final = np.isnan(paid[last]) & np.isnan(self.tokens[last][:, ~self.schema.is_state]).all(1)
        paid[last[final]] = 0  # a final state pays nothing
        # Each episode is summed on its own, or a huge reward would swallow its neighbours' digits.
        backwards = pd.Series(paid[::-1]).groupby(self.episode_of[::-1])
        return backwards.cumsum(skipna=False).to_numpy()[::-1].copy()

    @property
    def returns(self) -> np.ndarray:
        """``[E]``: each episode's total reward, or NaN where a reward is unknown."""
        self.schema.need_rewards("A return")
        return self.returns_to_go[self.offsets]

    def select(self, episodes: Any) -> Self:
        """Some of the episodes.

        Args:
            episodes: an index, a slice, a list or a boolean array.

        Returns:
            Those episodes, in that order.
        """
        picked = np.atleast_1d(np.arange(len(self))[episodes])
        lengths = self.lengths[picked]
        shift = self.offsets[picked] - (np.cumsum(lengths) - lengths)
        rows = np.arange(lengths.sum()) + np.repeat(shift, lengths)
        where = dict.fromkeys(["tokens", "rewards", "times"], rows)
        where |= dict.fromkeys(["lengths", "terminated", "truncated", "ids", "met"], picked)
        parts = {name: getattr(self, name) for name in where}
        return replace(self, **{k: v[where[k]] for k, v in parts.items() if v is not None})

    def split(self, share: float = 0.2, *, seed: int = 0) -> tuple[Self, Self]:
        """Hold out some of the episodes at random.

        Args:
            share: the share to hold out.
            seed: of the choice.

        Returns:
            The rest, and those held out.
        """
        count = round(share * len(self))
        if not 0 < count < len(self):
            raise ValueError(f"A share of {share!r} of {len(self)} episodes leaves one part empty")
        held = np.random.default_rng(seed).permutation(len(self)) < count
        return self.select(~held), self.select(held)

    def observed_schema(self) -> Schema:
        """The schema, with what these episodes show of how episodes run."""
        longest = int(self.lengths.max())
        ends = bool((self.terminated | ~self.truncated & (self.lengths < longest)).any())
        acted = ~np.isnan(self.tokens[:, ~self.schema.is_state]).all(1)
        # An episode with no actions at all cannot say whether its last state would have had one.
        tells = np.add.reduceat(acted, self.offsets) > 0
        returns = self.returns_to_go[self.offsets]
        return replace(
            self.schema,
            best_return=None if np.isnan(returns).all() else float(np.nanmax(returns)),
            longest=longest if ends or self.lengths.min() == longest else None,
            ends=ends,
            final_state=bool(tells.any() and acted[self.last_rows[tells]].mean() < 0.5),
        )

    def conform(self, schema: Schema, strict: bool = True) -> Self:
        """The same data as a predictor of that schema reads them.

        Its labels may be more, or in another order. One that it lacks is an error, or unless
        ``strict`` a gap. An episode that does not say how it stopped is taken to have terminated,
        unless it lasted as long as any that the predictor knows.
        """
        schema.check_matches(self.schema, "the data", labels=False)
        tokens = self.tokens
        if schema.factors != self.schema.factors:
            tokens = self.schema.translate(tokens, schema.factors)
            for factor, new in zip(schema.factors, tokens.T, strict=True):
                old = self.tokens[:, column := self.schema.index(factor.name)]
                if strict and (row := first(np.isnan(new) & ~np.isnan(old))) is not None:
                    factor.token(self.schema.factors[column].label(old[row]))  # names the label
        ended = self.terminated | ~self.truncated & schema.ends & (
            self.lengths < (schema.longest or 0)
        )
        own = replace(schema, rewards=self.schema.rewards and schema.rewards)
        return replace(self, schema=own, tokens=tokens, terminated=ended, truncated=~ended)

    def windows(self, context: int) -> np.ndarray:
        """The first row of every snippet: each row, unless the context holds every episode whole.

        A snippet that would be all gaps is left out.
        """
        starts = self.offsets if self.lengths.max() <= context else np.arange(len(self.tokens))
        seen = np.append(0, np.cumsum(~np.isnan(self.tokens).all(1)))
        stops = np.minimum(starts + context, self.last_rows[self.episode_of[starts]] + 1)
        return starts[seen[stops] > seen[starts]]

    def snippets(
        self,
        context: int,
        first_rows: np.ndarray | None = None,
        rng: np.random.Generator | None = None,
    ) -> Snippets:
        """Cut windows, padded where they run past an episode's end.

        Args:
            context: the timesteps in each.
            first_rows: the rows at which they start; by default, all that one may start at.
            rng: makes half of the goals a state at a random distance, not the episode's last.

        Returns:
            A snippet for each first row.
        """
        start = self.windows(context) if first_rows is None else first_rows
        last = self.last_rows[self.episode_of[start]]
        rows = start[:, None] + np.arange(context)
        real, rows = rows <= last[:, None], np.minimum(rows, last[:, None])
        goal, timed = last, np.zeros(len(start), bool)
        if rng is not None:
            # Near goals and far ones matter alike, so the distance is uniform in its logarithm.
            later = start + ((2.0 * self._longest) ** rng.random(len(start))).astype(int)
            coin = rng.random(len(start))
            goal = np.where(coin < 0.5, np.minimum(later, last), last)
            timed = coin < 0.7
        return Snippets(
            np.where(real[..., None], self.tokens[rows], np.nan),
            np.where(real, self.rewards[rows], np.nan),
            np.where(real, self.ends[rows], np.nan),
            self.returns_to_go[start],
            self.timesteps[start],
            real.sum(1),
            np.where(self.schema.is_state, self.tokens[goal], np.nan),
            np.where(timed, self.timesteps[goal], LAST),
        )
