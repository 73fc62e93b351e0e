"""Episodes, stored end to end, and the snippets that are cut from them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from .schema import Schema, first, preview
from .snippets import CUT, END, GOES_ON, LAST, OVER, TERMINATED, Snippets

JUMPS = 0, 0, 0.15, 0.15, 0.4
"""Each training window takes one of these as its chance of a jump from a slot to the next."""


def ranges(firsts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """The rows of several stretches, end to end."""
    return np.arange(lengths.sum()) + np.repeat(firsts - (np.cumsum(lengths) - lengths), lengths)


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
    past: Episodes | None = None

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

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        """Answers to queries, one after another."""
        names = "tokens", "rewards", "lengths", "terminated", "truncated", "met"
        columns = {name: [getattr(part, name) for part in parts] for name in names}
        joined: Any = {k: np.concatenate(v) for k, v in columns.items() if v[0] is not None}
        return replace(parts[0], **joined)

    def __len__(self) -> int:
        return len(self.lengths)

    def __repr__(self) -> str:
        names = ", ".join(self.schema.names)
        count = "1 episode" if len(self) == 1 else f"{len(self):,} episodes"
        head = f"Trajectories({count}, {len(self.tokens):,} steps of {names})"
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
    def starts(self) -> np.ndarray:
        """``[E]``: each episode's first timestep, which is 0 unless its past was split off."""
        return 0 * self.lengths if self.past is None else self.past.starts + self.past.lengths

    @cached_property
    def longest(self) -> int:
        return int((self.starts + self.lengths).max())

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
        return np.arange(len(self.tokens)) - (self.offsets - self.starts)[self.episode_of]

    @cached_property
    def cells(self) -> np.ndarray:
        """``[N, F + 3]``: every column of each step, as :class:`Snippets` has them."""
        ends = np.full(len(self.tokens), GOES_ON)
        ends[self.last_rows] = np.where(self.terminated, TERMINATED, CUT)
        return np.column_stack([self.tokens, ends, self.rewards, self.returns_to_go])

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
        """Each episode's total reward, ``[E]``, or NaN where a reward is unknown."""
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
        chosen = self._stretches(picked, self.offsets[picked], self.lengths[picked])
        return replace(chosen, past=self.past and self.past.select(picked))

    def _stretches(self, episodes: np.ndarray, firsts: np.ndarray, lengths: np.ndarray) -> Self:
        where = dict.fromkeys(["tokens", "rewards", "times"], ranges(firsts, lengths))
        where |= dict.fromkeys(["terminated", "truncated", "ids", "met"], episodes)
        parts = {name: getattr(self, name) for name in where}
        kept = {name: part[where[name]] for name, part in parts.items() if part is not None}
        return replace(self, lengths=lengths, **kept)

    def first(self, steps: int | np.ndarray) -> Self:
        """Each episode, cut off after so many steps."""
        ended, lengths = self.terminated & (self.lengths <= steps), np.minimum(self.lengths, steps)
        early = self._stretches(np.arange(len(self)), self.offsets, lengths)
        return replace(early, terminated=ended, truncated=~ended)

    def split(self, share: float = 0.2, *, by: str = "episode", seed: int = 0) -> tuple[Self, Self]:
        """Hold out some of the data.

        Args:
            share: the share to hold out.
            by: ``"episode"`` holds out whole episodes, at random. ``"time"`` holds out the end of
                each one, which keeps its timesteps, and keeps its past as evidence.
            seed: of the choice of episodes.

        Returns:
            The rest, and what is held out.
        """
        if by not in ("episode", "time"):
            raise ValueError(f"by must be 'episode' or 'time', not {by!r}")
        count = round(share * len(self))
        if by == "episode" and 0 < count < len(self):
            held = np.random.default_rng(seed).permutation(len(self)) < count
            return self.select(~held), self.select(held)
        late = np.minimum(np.round(share * self.lengths).astype(int), self.lengths - 1)
        if by == "episode" or not (0 < share < 1 and late.any()):
            advice = "; a few long ones can be split with by='time'" * (by == "episode")
            raise ValueError(
                f"A share of {share!r} of {len(self)} episodes leaves one part empty{advice}"
            )
        early, some = self.first(self.lengths - late), np.flatnonzero(late)
        later = self._stretches(some, (self.offsets + early.lengths)[some], late[some])
        return early, replace(later, past=early.select(some))

    def with_past(self) -> tuple[Self, np.ndarray]:
        """The episodes from their first steps on, and the rows of those that are these."""
        if self.past is None:
            return self, np.arange(len(self.tokens))
        past, lengths = self.past.with_past()[0], self.starts + self.lengths
        order = np.argsort(np.r_[past.episode_of, self.episode_of], kind="stable")
        tokens = np.r_[past.tokens, self.tokens][order]
        rewards = np.r_[past.rewards, self.rewards][order]
        whole = replace(
            self, tokens=tokens, rewards=rewards, lengths=lengths, times=None, past=None
        )
        return whole, np.flatnonzero(order >= len(past.tokens))

    def observed_schema(self) -> Schema:
        """The schema, with what these episodes show of how episodes run."""
        ends = bool(self.terminated.any())
        acted = ~np.isnan(self.tokens[:, ~self.schema.is_state]).all(1)
        # An episode with no actions at all cannot say whether its last state would have had one.
        tells = np.add.reduceat(acted, self.offsets) > 0
        returns = self.returns_to_go[self.offsets]
        return replace(
            self.schema,
            best_return=None if np.isnan(returns).all() else float(np.nanmax(returns)),
            longest=self.longest if ends or np.ptp(self.lengths) == 0 else None,
            ends=ends,
            final_state=bool(tells.any() and acted[self.last_rows[tells]].mean() < 0.5),
        )

    def conform(self, schema: Schema, strict: bool | np.ndarray = True) -> Self:
        """The same data as a predictor of that schema reads them.

        Its labels may be more, or in another order. One that it lacks is an error, or unless
        ``strict`` a gap. That may be said of each row, as ``[N]``.
        """
        schema.check_matches(self.schema, "the data", labels=False)
        tokens = self.schema.translate(self.tokens, schema.factors)
        for factor, new in zip(schema.factors, tokens.T, strict=True):
            old = self.tokens[:, column := self.schema.index(factor.name)]
            if (row := first(np.isnan(new) & ~np.isnan(old) & strict)) is not None:
                factor.token(self.schema.factors[column].label(old[row]))  # names the label
        own = replace(schema, rewards=self.schema.rewards and schema.rewards)
        past = self.past and self.past.conform(schema, strict is True)
        return replace(self, schema=own, tokens=tokens, past=past)

    def windows(self, context: int) -> np.ndarray:
        """The first row of every snippet: each row, unless the context holds every episode whole.

        A snippet that would be all gaps is left out.
        """
        starts = self.offsets if self.longest <= context else np.arange(len(self.tokens))
        seen = np.append(0, np.cumsum(~np.isnan(self.tokens).all(1)))
        stops = np.minimum(starts + context, self.last_rows[self.episode_of[starts]] + 1)
        return starts[seen[stops] > seen[starts]]

    def snippets(
        self,
        context: int,
        first_rows: np.ndarray | None = None,
        rng: np.random.Generator | None = None,
        reach: int = 0,
    ) -> Snippets:
        """Cut windows, padded where they run past an episode's end.

        Args:
            context: the slots in each.
            first_rows: the rows at which they start; by default, all that one may start at.
            rng: makes half of the goals a state at a random distance, not the episode's last.
            reach: with ``rng``, lets windows jump over steps, and span up to so many.

        Returns:
            A snippet for each first row.
        """
        start = self.windows(context) if first_rows is None else first_rows
        last, t = self.last_rows[self.episode_of[start]], self.timesteps[start]
        ahead = np.tile(np.arange(context), (len(start), 1))
        goal, timed = last, np.zeros(len(start), bool)
        if rng is not None:
            # Near goals and far ones matter alike, so the distance is uniform in its logarithm.
            later = start + ((2.0 * self.longest) ** rng.random(len(start))).astype(int)
            coin = rng.random(len(start))
            goal, timed = np.where(coin < 0.5, np.minimum(later, last), last), coin < 0.7
            if reach > context:
                ahead[:, 1:] += _skipped(np.minimum(reach, self.longest - t), context, rng)
        rows = start[:, None] + ahead
        real = rows <= last[:, None]
        cells = np.where(real[..., None], self.cells[np.minimum(rows, last[:, None])], np.nan)
        cells[~real & ~(rows == last[:, None]).any(1, keepdims=True), END] = OVER
        state = np.where(self.schema.is_state, self.tokens[goal], np.nan)
        goal_step = np.where(timed, self.timesteps[goal], LAST)
        return Snippets(cells, t[:, None] + ahead, real.sum(1), state, goal_step)


def _skipped(spans: np.ndarray, context: int, rng: np.random.Generator) -> np.ndarray:
    """``[B, context - 1]``: the steps jumped over so far, in windows of at most these spans.

    No span may depend on its own episode's length, or the jumps would give the end away.
    """
    spare, shape = np.maximum(spans - context, 0)[:, None], (len(spans), context - 1)
    jumps = rng.random(shape) < rng.choice(JUMPS, (len(spans), 1))
    skipped = np.cumsum(jumps * (1.0 + spare) ** rng.random(shape), 1)
    return (skipped * np.minimum(spare / np.maximum(skipped[:, -1:], 1), 1)).astype(int)
