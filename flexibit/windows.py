"""The one cutter: from all that is known of some episodes, the window for a step in question."""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from .data.episodes import Episodes, ranges
from .data.schema import Schema, preview
from .data.snippets import END, GOES_ON, LAST, RETURN, REWARD, Snippets
from .predictor import GLANCE, Abilities, Predictor, abilities_of

CHUNK_CELLS = 4_000_000  # the probabilities that are held at once
NEVER = 1 << 40  # further off than any step
Data = TypeVar("Data", bound=Episodes)


def chunk_size(schema: Schema, steps: int) -> int:
    """How many windows to ask about at once."""
    width = sum(len(factor.labels or range(16)) for factor in schema.factors)
    return int(np.clip(CHUNK_CELLS // (width * steps), 1, 4096))


def readable(predictor: Predictor, data: Data, strict: bool) -> Data:
    """The data in the predictor's tokens, with gaps for what it cannot read, which are named.

    That is any wild number, and any label that it never saw. If ``strict``, a label is an error.
    """
    read = data.conform(predictor.schema, strict)
    for column, head in enumerate(abilities_of(predictor).heads[:END]):
        tokens, name = read.tokens[:, column], read.schema.names[column]
        tokens[head.is_wild(tokens)] = np.nan
        given = data.tokens[:, (own := data.schema.index(name))]
        if len(lost := given[np.isnan(tokens) & ~np.isnan(given)]):
            values = preview([data.schema.factors[own].label(each) for each in np.unique(lost)])
            warnings.warn(
                f"The model is not shown {len(lost):,} of the values of {name!r}, which are unlike "
                f"any that it learns from: {values}",
                stacklevel=3,
            )
    return replace(read, past=data.past and readable(predictor, data.past, strict))


@dataclass(frozen=True, eq=False)
class Record:
    """What is known of E episodes, stored end to end. Answers are written into it as they come.

    Attributes:
        cells: ``[N, F + 3]``, with NaN for all that is not known.
        lengths: ``[E]``.
        starts: ``[E]``, the timestep of each one's first row.
        goal: ``[E, F]``, what is known of each one's last state, whenever that comes.
    """

    predictor: Predictor
    cells: np.ndarray
    lengths: np.ndarray
    starts: np.ndarray
    goal: np.ndarray

    @staticmethod
    def of(predictor: Predictor, *wanted: Snippets) -> Record:
        """From snippets whose steps are in a row."""
        parts = [(np.concatenate(s.cells), [s.steps] * len(s), s.timestep, s.goal) for s in wanted]
        return Record(predictor, *map(np.concatenate, zip(*parts, strict=True)))

    @staticmethod
    def of_data(predictor: Predictor, data: Episodes, more: int = 0) -> tuple[Record, np.ndarray]:
        """From real episodes, with their past and ``more`` blank steps; and the data's rows."""
        whole, rows = data.with_past()
        lengths = whole.lengths + more
        cells = np.full((lengths.sum(), data.tokens.shape[1] + 3), np.nan)
        at = ranges(np.cumsum(lengths) - lengths, whole.lengths)
        cells[at, :END], cells[at, REWARD] = whole.tokens, whole.rewards
        if "feedback" not in abilities_of(predictor).skills:
            cells[:, REWARD] = np.nan
        goal = np.full((len(data), data.tokens.shape[1]), np.nan)
        return Record(predictor, cells, lengths, 0 * lengths, goal), at[rows]

    @cached_property
    def able(self) -> Abilities:
        return abilities_of(self.predictor)

    @cached_property
    def offsets(self) -> np.ndarray:
        return np.cumsum(self.lengths) - self.lengths

    @cached_property
    def blank(self) -> Record:
        """The same episodes, with nothing known."""
        return replace(self, cells=np.full_like(self.cells, np.nan), goal=np.nan * self.goal)

    def place(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each row's episode, and the first and last rows of that."""
        episode = self.offsets.searchsorted(rows, "right") - 1
        return episode, self.offsets[episode], (self.offsets + self.lengths - 1)[episode]

    def stretches(self, firsts: np.ndarray, lengths: np.ndarray) -> Record:
        """A copy of some runs of rows, each as an episode that keeps its timesteps."""
        episode, first, _ = self.place(firsts)
        cells, starts = self.cells[ranges(firsts, lengths)], self.starts[episode] + firsts - first
        return Record(self.predictor, cells, lengths, starts, self.goal[episode])

    def select(self, episodes: np.ndarray) -> Record:
        return self.stretches(self.offsets[episodes], self.lengths[episodes])

    def shows(self, rows: Any) -> np.ndarray:
        """Boolean ``[..., F + 3]``. That a step was not the last says nothing, once another has."""
        cells = self.cells[rows]
        known = ~np.isnan(cells)
        known[..., END] = cells[..., END] > GOES_ON
        return known

    @cached_property
    def _index(self) -> np.ndarray:
        """Where each column was known when this was first needed, as ``column * N + row``, sorted.

        Two more columns mark the rows that show anything, and those that show a whole state.
        Answers that are written later are found by looking just beside the step in question.
        """
        known = self.shows(slice(None))
        whole = known[:, :END][:, self.predictor.schema.is_state].all(1)
        return np.r_[-NEVER, np.flatnonzero(np.vstack([known.T, known.any(1), whole])), NEVER]

    def nearest(self, rows: np.ndarray, way: int, columns: Any, count: int = 1) -> np.ndarray:
        """``[B, columns * count]``: how far back (-1) or on (1) each is known, or ``NEVER``."""
        _, first, last = self.place(rows)
        here = (np.asarray(columns) * len(self.cells) + rows[:, None])[..., None]
        found = self._index.searchsorted(here + (way > 0)) + way * np.arange(count) - (way < 0)
        away = np.hstack(way * (self._index.take(found, mode="clip") - here).swapaxes(0, 1))
        return np.where(away <= (last - rows if way > 0 else rows - first)[:, None], away, NEVER)

    def cut(
        self, rows: np.ndarray, future: Record | None = None, size: int | None = None
    ) -> tuple[Snippets, np.ndarray]:
        """A window for each row, and the slot that the row has in it.

        The row's own step and those after it are taken from ``future``, if that is another
        record. With a ``size``, the window is only so many steps in a row, which end at the row's.
        """
        future = self if future is None else future
        episode, first, last = self.place(rows)
        t = self.starts[episode] + rows - first
        if size is not None:
            steps = np.arange(size) - np.minimum(t, size - 1)[:, None]
            last = rows
        elif self.able.coherent:
            low, high = self.bounds(rows, future)
            steps, last = (low - rows)[:, None] + np.arange((high - low).max() + 1), high
        else:
            steps = self._slots(rows, t, future)
        at = rows[:, None] + steps
        inside, at = (at >= first[:, None]) & (at <= last[:, None]), at.clip(0, len(self.cells) - 1)
        cells = self.cells[at]
        if future is not self:
            cells[steps >= 0] = future.cells[at[steps >= 0]]
        cells[~inside] = np.nan
        # Rewards are shown as the predictor learned them: to keep account of a return, or alone.
        skills, follows_return = self.able.skills, ~np.isnan(cells[:, 0, RETURN])
        unread = np.where(follows_return, "accounts" not in skills, "feedback" not in skills)
        unread &= not self.able.coherent
        cells[unread, :, REWARD] = cells[unread, 1:, RETURN] = np.nan
        goal, goal_step = future.goal[episode], np.full(len(rows), LAST)
        if "far" in skills and not self.able.coherent:  # the next state that is known beyond it
            edge, states = np.minimum(at[:, -1], last), len(self.predictor.schema.states)
            away = future.nearest(edge, 1, range(states)).min(1)
            far = np.flatnonzero(away < NEVER)
            goal[far, :states] = future.cells[(edge + away)[far], :states]
            goal_step[far] = (t + edge - rows + away)[far]
        lengths = np.full(len(rows), steps.shape[1])
        return Snippets(cells, t[:, None] + steps, lengths, goal, goal_step), (steps < 0).sum(1)

    def recall(self, rows: np.ndarray, future: Record | None = None) -> tuple[Snippets, np.ndarray]:
        """The window for an action: nothing older than the predictor's memory.

        If that fits the short windows that it has practised on, it gets one of those. They
        hold states, the next goal and the return still owed, and no earlier action.
        """
        short = self.able.glances
        window, now = self.cut(rows, future, min(GLANCE, self.predictor.context) if short else None)
        age = np.take_along_axis(window.times, now[:, None], 1) - window.times
        window.tokens[age >= self.able.memory] = np.nan
        window.tokens[(age > 0) & short, len(self.predictor.schema.states) :] = np.nan
        # Rewards keep account of a return, however long ago they were paid.
        unused = (age >= self.able.memory) | short | ("feedback" not in self.able.skills)
        unused &= np.isnan(window.return_to_go[:, None])
        window.cells[unused, REWARD] = np.nan
        return window, now

    def before_acting(self, rows: np.ndarray) -> tuple[Snippets, np.ndarray]:
        """What a rollout would have been shown at these rows of real episodes."""
        window, now = self.recall(rows, future=self.blank)
        states = len(self.predictor.schema.states)
        window.tokens[np.arange(len(rows)), now, :states] = self.cells[rows, :states]
        return window, now

    def _slots(self, rows: np.ndarray, t: np.ndarray, future: Record) -> np.ndarray:
        """``[B, context]``: the steps that a network is shown, counted from the one in question.

        First come the nearest steps on each side that show each column, then the second nearest,
        and so on, for as long as they fit. Blank steps fill the rest.
        """
        size, columns = self.predictor.context, self.cells.shape[1]
        if (self.starts + self.lengths).max() <= size:
            return np.arange(size) - t[:, None]
        (_, first, last), steps, ranks = self.place(rows), [], []
        for way, source in (-1, self), (1, future):
            beside = np.tile(np.arange(1, size), (len(rows), 1))
            known = (
                source.nearest(rows, way, range(columns)),
                source.nearest(rows, way, [columns], size),
            )
            away = np.sort(np.hstack([beside, *known]))
            away[:, 1:][away[:, 1:] == away[:, :-1]] = NEVER
            away = np.sort(away)[:, : (away < NEVER).sum(1).max()]
            at = rows[:, None] + way * away
            seen = (at >= first[:, None]) & (at <= last[:, None]) & (away < self.able.reach)
            shows = source.shows(np.where(seen, at, 0)) & seen[..., None]
            ranks.append(np.where(shows, shows.cumsum(1, np.int16), size).min(-1))
            steps.append(way * away)
        step, rank = np.hstack(steps), np.hstack(ranks).astype(int)
        order = np.argsort(rank * NEVER + abs(step), kind="stable")
        step, rank = (np.take_along_axis(each, order, 1) for each in (step, rank))
        low = np.minimum.accumulate(step, 1).clip(max=0)
        high = np.maximum.accumulate(step, 1).clip(0)
        taken = (
            (rank < size) & (high - low < self.able.reach) & (np.arange(step.shape[1]) < size - 1)
        )
        low = (step * taken).min(1, initial=0)[:, None]
        high = (step * taken).max(1, initial=0)[:, None]
        # Blanks go between those if they can, else before them, and last of all after.
        turn = np.select(
            [taken, (abs(step) >= size) | (step < -t[:, None]), step > high, step < low],
            [0, 4, 3, 2],
            1,
        )
        order = np.argsort(turn * NEVER + abs(step))[:, : size - 1]
        return np.sort(np.pad(np.take_along_axis(step, order, 1), [(0, 0), (0, 1)]))

    def bounds(self, rows: np.ndarray, future: Record) -> tuple[np.ndarray, np.ndarray]:
        """The first and last rows that exact inference must see.

        Those are the episode's, or for a Markov chain, the nearest wholly known states.
        """
        (_, first, last), columns = self.place(rows), self.cells.shape[1]
        if not self.able.markov or self.lengths.max() <= self.predictor.context:
            return first, last
        is_state = self.predictor.schema.is_state
        back = self.nearest(rows, -1, [columns + 1])[:, 0]
        back[self.shows(rows - 1)[:, :END][:, is_state].all(1)] = 1
        low = np.maximum(rows - back, first)
        # No state screens off a return, and it can be followed only from where it is known.
        has_return = ~np.isnan(self.cells[first, RETURN])
        low = np.where(has_return & np.isnan(self.cells[low, RETURN]), first, low)
        on = np.where(has_return, NEVER, future.nearest(rows, 1, [columns + 1])[:, 0])
        latest = np.where(future.shows(last).any(1), 0, future.nearest(last, -1, [columns])[:, 0])
        return low, np.minimum(rows + on, np.maximum(last - latest, rows))

    def batches(self, rows: np.ndarray, future: Record) -> Iterator[np.ndarray]:
        """Indices into the rows, as many at a time as there is room to cut windows for."""
        sizes = np.full(len(rows), self.predictor.context)
        if self.able.coherent and len(rows):
            sizes = np.diff(self.bounds(rows, future), axis=0)[0] + 1
        order = np.argsort(-sizes, kind="stable")
        while len(order):
            alike = np.sum(2 * sizes[order[:4096]] > sizes[order[0]])
            count = min(chunk_size(self.predictor.schema, sizes[order[0]]), alike)
            yield order[:count]
            order = order[count:]
