"""The core's trajectories, for episodes of any length that end, have gaps and lie on a calendar.

This is the storage of ``Trajectories``, which adds the readers. See *Bring your own data*.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from ..core import data as core
from ..core.data import preview
from ..core.exact import ranges
from . import clocks
from .schema import Schema, first
from .snippets import CUT, GOES_ON, LAST, OVER, TERMINATED, Snippets

JUMP_CHANCES = 0, 0, 0.15, 0.15, 0.4
"""Each training snippet takes one of these as its chance of a jump from a step to the next."""
LONE_STEPS = 0.2  # the share of training snippets whose only jumps lie on both sides of one step
RANDOM_GOALS = 0.5  # the share of training goals that are a state on the way, and not the last
TIMED_GOALS = 0.7  # the share that come with their timestep, which includes all of those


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
class Episodes(core.Trajectories):
    """Its subclass, ``data.trajectories.Trajectories``, describes the attributes."""

    schema: Schema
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
        episodes, steps, _ = tokens.shape
        if lengths is None:
            lengths = np.full(episodes, steps)
        is_real = np.arange(steps) < lengths[:, None]
        rewards = np.full(is_real.shape, rewards, float)
        terminated = np.full(episodes, terminated, bool)
        return cls(schema, tokens[is_real], rewards[is_real], lengths, terminated, ~terminated)

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        """Answers to queries, one after another."""
        if any(part.schema.factors != parts[0].schema.factors for part in parts):
            raise ValueError("Their labels differ. Join their tables, and read that one.")
        joined: dict[str, Any] = {"ids": None, "times": None}
        for name in "tokens", "rewards", "lengths", "terminated", "truncated", "met":
            arrays = [getattr(part, name) for part in parts]
            if arrays[0] is not None:
                joined[name] = np.concatenate(arrays)
        return replace(parts[0], **joined)

    def __repr__(self) -> str:
        count = "1 episode" if len(self) == 1 else f"{len(self):,} episodes"
        names = ", ".join(self.schema.names)
        lines = [f"Trajectories({count}, {len(self.tokens):,} steps of {names})"]
        if self.times is not None:  # only a table leaves anything to be worked out
            every = self.columns.every or "row"
            lines.append(f"time step: {getattr(every, 'freqstr', every)}")
            how = self.columns.ends and f" ({self.columns.ends}; see terminated=)"
            lines.append(f"terminated: {self.terminated.sum():,}{how}")
            labels = [f"{f.name}: {preview(f.labels, 5)}" for f in self.schema.factors if f.labels]
            lines += labels if len(labels) <= 8 else [*labels[:8], "..."]
        return "\n  ".join(lines)

    def __getitem__(self, name: str) -> np.ndarray:
        column = self.schema.index(name)
        values = self.padded(self.tokens[:, column])
        if column in self.schema.continuous_columns:
            return values
        return np.nan_to_num(values, nan=-1).astype(np.int64)

    def padded(self, by_row: np.ndarray) -> np.ndarray:
        """Turn an array over rows, ``[N, ...]``, into ``[E, T, ...]``, padded with NaN."""
        is_real = np.arange(self.lengths.max()) < self.lengths[:, None]
        padded = np.full(is_real.shape + by_row.shape[1:], np.nan)
        padded[is_real] = by_row
        return padded

    @cached_property
    def starts(self) -> np.ndarray:
        """``[E]``: each episode's first timestep, which is 0 unless its past was split off."""
        if self.past is None:
            return np.zeros_like(self.lengths)
        return self.past.starts + self.past.lengths

    @cached_property
    def longest(self) -> int:
        return int(np.max(self.starts + self.lengths))

    @cached_property
    def timesteps(self) -> np.ndarray:
        return super().timesteps + self.starts[self.episode_of]

    @property
    def has_time_step(self) -> bool:
        return self.times is not None and self.columns.every is not None

    @property
    def has_dates(self) -> bool:
        return self.has_time_step and clocks.are_dates(self.first_times, self.columns.every)

    @property
    def first_times(self) -> pd.Index:
        assert self.times is not None
        return self.times[self.offsets]

    @cached_property
    def origins(self) -> np.ndarray:
        """``[E]``: the place on the calendar of each episode's timestep 0, or NaN."""
        if not self.has_time_step:
            return np.full(len(self), np.nan)
        return clocks.positions(self.first_times, self.columns.every) - self.starts

    @cached_property
    def ends(self) -> np.ndarray:
        """``[N]``: what comes after each row, as ``Snippets.ends`` has it."""
        ends = np.full(len(self.tokens), GOES_ON, float)
        ends[self.last_rows] = np.where(self.terminated, TERMINATED, CUT)
        return ends

    @cached_property
    def has_action(self) -> np.ndarray:
        """Boolean ``[N]``: whether any of a row's action is known."""
        return ~np.isnan(self.tokens[:, ~self.schema.is_state]).all(1)

    @cached_property
    def ends_on_states(self) -> bool:
        """Whether most episodes stop on a state with no action. Otherwise that is a gap."""
        # An episode with no actions at all cannot say whether its last state would have had one.
        has_any_action = np.add.reduceat(self.has_action, self.offsets) > 0
        ends_on_action = self.has_action[self.last_rows[has_any_action]]
        return bool(2 * ends_on_action.sum() < len(ends_on_action))

    @cached_property
    def action_rewards(self) -> np.ndarray:
        """``[N]``: what each row's action earned. Every recorded reward counts.

        A final state has no action, so a reward on its row goes to the action that led there.
        """
        if not self.ends_on_states:
            return self.rewards
        rewards = self.rewards.copy()
        final = self.last_rows[self.lengths > 1]
        final = final[~self.has_action[final] & ~np.isnan(rewards[final])]
        rewards[final - 1] += rewards[final]
        rewards[final] = np.nan
        return rewards

    @cached_property
    def returns_to_go(self) -> np.ndarray:
        """``[N]``: the reward from each step to the episode's end, or NaN if any is unknown."""
        if not self.schema.rewards:
            return np.full(len(self.rewards), np.nan)
        rewards = self.action_rewards.copy()
        final = self.last_rows[~self.has_action[self.last_rows]]
        rewards[final] = np.nan_to_num(rewards[final])
        return self.sum_to_end(rewards)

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

    def _stretches(self, episodes: np.ndarray, first_rows: np.ndarray, lengths: np.ndarray) -> Self:
        """So many rows of each of these episodes, from these rows on."""
        index = dict.fromkeys(["tokens", "rewards", "times"], ranges(first_rows, lengths))
        index |= dict.fromkeys(["terminated", "truncated", "ids", "met"], episodes)
        kept = {}
        for name in index:
            array = getattr(self, name)
            if array is not None:
                kept[name] = array[index[name]]
        return replace(self, lengths=lengths, **kept)

    def first(self, steps: int | np.ndarray) -> Self:
        """Each episode, cut off after so many steps."""
        lengths = np.minimum(self.lengths, steps)
        early = self._stretches(np.arange(len(self)), self.offsets, lengths)
        terminated = self.terminated & (lengths == self.lengths)
        return replace(early, terminated=terminated, truncated=~terminated)

    def split(self, share: float = 0.2, *, by: str = "episode", seed: int = 0) -> tuple[Self, Self]:
        """Hold out some of the data.

        Args:
            share: the share to hold out.
            by: ``"episode"`` holds out whole episodes, at random. ``"time"`` holds out the latest
                steps, which keep their timesteps, and keep their past as evidence. Episodes that
                have dates, or start at different times, are all cut at one time. Others each
                give up their own last share.
            seed: of the choice of episodes.

        Returns:
            The rest, and what is held out.
        """
        if by not in ("episode", "time"):
            raise ValueError(f"by must be 'episode' or 'time', not {by!r}")
        refusal = f"A share of {share!r} of {len(self)} episodes leaves one part empty"
        if by == "episode":
            count = round(share * len(self))
            if not 0 < count < len(self):
                raise ValueError(f"{refusal}; a few long ones can be split with by='time'")
            is_held = np.random.default_rng(seed).permutation(len(self)) < count
            return self.select(~is_held), self.select(is_held)
        late = self._late_steps(share)
        if not (0 < share < 1 and 0 < late.sum() < len(self.tokens)):
            raise ValueError(refusal)
        early = self.first(self.lengths - late)
        cut = np.flatnonzero(late)
        later = self._stretches(cut, self.last_rows[cut] + 1 - late[cut], late[cut])
        return early.select(early.lengths > 0), replace(later, past=early.select(cut))

    def _late_steps(self, share: float) -> np.ndarray:
        """``[E]``: how many of each episode's steps a split by time holds out."""
        if not (self.has_dates or np.ptp(self.origins) > 0):
            return np.minimum(np.round(share * self.lengths).astype(int), self.lengths - 1)
        places = self.origins[self.episode_of] + self.timesteps
        kept = np.clip(len(places) - round(share * len(places)), 1, len(places))
        last_kept = np.sort(places)[kept - 1]
        if last_kept == places.max() and kept < len(places):  # the cut fell among the last rows
            last_kept -= 1
        return np.bincount(self.episode_of[places > last_kept], minlength=len(self))

    def with_past(self) -> Self:
        """The episodes from their first steps on."""
        if self.past is None:
            return self
        past = self.past.with_past()
        order = np.argsort(np.append(past.episode_of, self.episode_of), kind="stable")
        times = None
        if past.times is not None and self.times is not None:
            times = past.times.append(self.times)[order]
        return replace(
            self,
            tokens=np.vstack([past.tokens, self.tokens])[order],
            rewards=np.append(past.rewards, self.rewards)[order],
            times=times,
            lengths=self.starts + self.lengths,
            past=None,
        )

    def observed_schema(self) -> Schema:
        """The schema, with what these episodes show of how episodes run."""
        best_return = np.fmax.reduce(self.returns_to_go[self.offsets])
        return replace(
            self.schema,
            best_return=None if np.isnan(best_return) else float(best_return),
            longest=self.longest,
            ends=bool(self.terminated.any()),
            final_state=self.ends_on_states,
        )

    def conform(self, schema: Schema, strict: bool | np.ndarray = True) -> Self:
        """The same data as a predictor of that schema reads them.

        Its labels may be more, or in another order. One that it lacks is an error, or unless
        ``strict`` a gap. That may be said of each row, as ``[N]``.
        """
        schema.check_matches(self.schema, "the data", labels=False)
        tokens = self.schema.translate(self.tokens, schema.factors)
        for factor, translated in zip(schema.factors, tokens.T, strict=True):
            column = self.schema.index(factor.name)
            original = self.tokens[:, column]
            lost = first(np.isnan(translated) & ~np.isnan(original) & strict)
            if lost is not None:
                factor.token(self.schema.factors[column].label(original[lost]))  # raises, by name
        conformed = replace(schema, rewards=self.schema.rewards and schema.rewards)
        past = self.past and self.past.conform(schema, strict is True)
        return replace(self, schema=conformed, tokens=tokens, past=past)

    def windows(self, context: int) -> np.ndarray:
        """The rows at which a snippet may start. One that would be all gaps is left out."""
        starts = super().windows(context)
        stops = np.minimum(starts + context, self.last_rows[self.episode_of[starts]] + 1)
        known_before = np.append(0, np.cumsum(~np.isnan(self.tokens).all(1)))
        kept = starts[known_before[stops] > known_before[starts]]
        return kept if len(kept) else starts

    def snippets(
        self,
        context: int,
        first_rows: np.ndarray | None = None,
        rng: np.random.Generator | None = None,
        reach: int = 0,
    ) -> Snippets:
        """Cut snippets, padded where they run past an episode's end.

        Args:
            context: the steps in each.
            first_rows: the rows at which they start; by default, all that one may start at.
            rng: makes half of the goals a state at a random distance, not the episode's last.
            reach: with ``rng``, lets snippets jump over steps, and span up to so many.

        Returns:
            A snippet for each first row.
        """
        if first_rows is None:
            first_rows = self.windows(context)
        episodes = self.episode_of[first_rows]
        last_rows = self.last_rows[episodes]
        ahead = np.tile(np.arange(context), (len(first_rows), 1))
        if rng is not None and reach > context:
            first_rows, ahead = self._with_jumps(first_rows, ahead, reach, rng)
        goal_rows, goal_step = self._goals(first_rows, last_rows, rng)
        rows = first_rows[:, None] + ahead
        is_real = rows <= last_rows[:, None]
        ends = np.where(is_real, self.ends.take(rows, mode="clip"), np.nan)
        skips_the_end = ~(ends > GOES_ON).any(1, keepdims=True)
        ends[skips_the_end & ~is_real] = OVER
        return Snippets(
            **vars(self.gather(first_rows, ahead)),
            ends=ends,
            rewards=np.where(is_real, self.action_rewards.take(rows, mode="clip"), np.nan),
            goal=np.where(self.schema.is_state, self.tokens[goal_rows], np.nan),
            goal_step=goal_step,
            origin=self.origins[episodes],
            clock=np.ones(len(first_rows), bool),
        )

    def _with_jumps(
        self, first_rows: np.ndarray, ahead: np.ndarray, reach: int, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """Skip some steps. A snippet that would then outlast every episode starts earlier instead.

        The jumps depend neither on the timestep nor on the episode's length, or they would tell it.
        """
        offsets = self.offsets[self.episode_of[first_rows]]
        room = self.longest - self.timesteps[offsets]
        ahead = ahead + skipped_steps(np.minimum(reach, room), ahead.shape[1], rng)
        latest_starts = np.maximum(room - 1 - ahead[:, -1], 0)
        is_too_late = (first_rows - offsets > latest_starts) & (ahead[:, -1] >= ahead.shape[1])
        earlier_rows = offsets + rng.integers(latest_starts + 1)
        return np.where(is_too_late, earlier_rows, first_rows), ahead

    def _goals(
        self, first_rows: np.ndarray, last_rows: np.ndarray, rng: np.random.Generator | None
    ) -> tuple[np.ndarray, np.ndarray]:
        """The row of each snippet's far goal, and its timestep or ``LAST``."""
        if rng is None:
            return last_rows, np.full(len(last_rows), LAST)
        # Near goals and far ones matter alike, so the distance is uniform in its logarithm.
        distances = (2.0 * self.longest) ** rng.random(len(first_rows))
        later_rows = np.minimum(first_rows + distances.astype(int), last_rows)
        coins = rng.random(len(first_rows))
        rows = np.where(coins < RANDOM_GOALS, later_rows, last_rows)
        return rows, np.where(coins < TIMED_GOALS, self.timesteps[rows], LAST)


def skipped_steps(spans: np.ndarray, context: int, rng: np.random.Generator) -> np.ndarray:
    """``[B, context]``: the steps jumped over so far, in snippets of at most these spans."""
    spare = np.maximum(spans - context, 0)[:, None]
    shape = (len(spans), context)
    jumps = rng.random(shape) < rng.choice(JUMP_CHANCES, spare.shape)
    # A question about a gap is shown one step of it, with a jump on each side.
    lone_steps = rng.integers(context, size=spare.shape)
    is_beside = np.isin(np.arange(context) - lone_steps, (0, 1))
    jumps = np.where(rng.random(spare.shape) < LONE_STEPS, is_beside, jumps)
    jumps[:, 0] = False
    sizes = (1.0 + spare) ** rng.random(shape)  # uniform in the logarithm
    skipped = np.cumsum(jumps * sizes, 1)
    too_many = np.maximum(skipped[:, -1:], 1)
    shrinkage = np.where(too_many > spare, rng.random(spare.shape) * spare / too_many, 1)
    return (skipped * shrinkage).astype(int)
