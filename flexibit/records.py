"""All that is known of some episodes. A query starts as a record, and its answers fill that in."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import TypeVar

import numpy as np

from .data.episodes import Episodes, ranges
from .data.schema import preview
from .data.snippets import END, GOES_ON, REWARD, Snippets
from .predictor import Predictor, abilities_of

NEVER = 1 << 40  # further off than any step
BACK, ON = -1, 1
ANYTHING, WHOLE_STATE = -5, -4
"""Besides a column, what :meth:`Record.nearest` can look for in a step."""
Data = TypeVar("Data", bound=Episodes)


class Record:
    """What a predictor is told of E episodes. Their N steps are the rows, stored end to end.

    Attributes:
        able: what the predictor can do.
        cells: ``[N, F + 3]``, with NaN for all that is not known.
        lengths: ``[E]``.
        starts: ``[E]``, the timestep of each episode's first row.
        goal: ``[E, F]``, what is known of its last state, whenever that comes.
        offsets: ``[E]``, its first row.
        episode_of: ``[N]``, each row's episode.
        first: ``[N]``, the first row of that episode.
        last: ``[N]``, its last row.
    """

    def __init__(
        self,
        predictor: Predictor,
        cells: np.ndarray,
        lengths: np.ndarray,
        starts: np.ndarray,
        goal: np.ndarray,
    ) -> None:
        self.predictor, self.schema = predictor, predictor.schema
        self.able = abilities_of(predictor)
        self.cells, self.lengths, self.starts, self.goal = cells, lengths, starts, goal
        self.offsets = np.cumsum(lengths) - lengths
        self.episode_of = np.arange(len(lengths)).repeat(lengths)
        self.first = self.offsets.repeat(lengths)
        self.last = (self.offsets + lengths - 1).repeat(lengths)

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
        goal = np.full((len(data), data.tokens.shape[1]), np.nan)
        record = Record(predictor, cells, lengths, np.zeros_like(lengths), goal)
        at = ranges(record.offsets, whole.lengths)
        cells[at, :END] = whole.tokens
        if "feedback" in record.able.skills:
            cells[at, REWARD] = whole.rewards
        return record, at[rows]

    def copy(self) -> Record:
        return Record(self.predictor, self.cells.copy(), self.lengths, self.starts, self.goal)

    @cached_property
    def blank(self) -> Record:
        """The same episodes, with nothing known."""
        cells, goal = np.full_like(self.cells, np.nan), np.full_like(self.goal, np.nan)
        return Record(self.predictor, cells, self.lengths, self.starts, goal)

    def stretches(self, firsts: np.ndarray, lengths: np.ndarray) -> Record:
        """A copy of some runs of rows, each as an episode that keeps its timesteps."""
        cells, goal = self.cells[ranges(firsts, lengths)], self.goal[self.episode_of[firsts]]
        return Record(self.predictor, cells, lengths, self.timesteps(firsts), goal)

    def timesteps(self, rows: np.ndarray) -> np.ndarray:
        return self.starts[self.episode_of[rows]] + rows - self.first[rows]

    def shows(self, rows: np.ndarray | slice = slice(None)) -> np.ndarray:
        """Boolean ``[..., F + 3]``. That a step was not the last says nothing, once another has."""
        cells = self.cells[rows]
        known = ~np.isnan(cells)
        known[..., END] = cells[..., END] > GOES_ON
        return known

    @cached_property
    def _index(self) -> np.ndarray:
        """``[k * N + row]``, sorted, for each row that showed the kth thing that can be sought.

        It is made once, so it lacks the answers that are written later. Those are found by looking
        just beside the step in question, or in a :meth:`copy`.
        """
        known = self.shows()
        whole = known[:, : len(self.schema.states)].all(1)
        sought = np.vstack([known.T[:END], known.any(1), whole, known.T[END:]])
        return np.r_[-NEVER, np.flatnonzero(sought), NEVER]

    def nearest(
        self, rows: np.ndarray, way: int, columns: Sequence[int], count: int = 1
    ) -> np.ndarray:
        """``[B, columns * count]``: how many steps ``BACK`` or ``ON`` each is known, or ``NEVER``.

        It gives the ``count`` nearest steps of the same episode, other than the row's own.
        """
        kinds = np.mod(columns, self.cells.shape[1] + 2)
        here = (kinds * len(self.cells) + rows[:, None])[..., None]
        if way == ON:
            places = self._index.searchsorted(here, "right") + np.arange(count)
        else:
            places = self._index.searchsorted(here) - 1 - np.arange(count)
        away = np.hstack(abs(self._index.take(places, mode="clip") - here).swapaxes(0, 1))
        room = self.last[rows] - rows if way == ON else rows - self.first[rows]
        return np.where(away <= room[:, None], away, NEVER)


def readable(predictor: Predictor, data: Data, strict: bool | np.ndarray = False) -> Data:
    """The data in the predictor's tokens, with gaps for what it cannot read, which are named.

    That is any wild number, and any label that it never saw. Where ``strict``, which may be said
    of each row, such a label is an error.
    """
    read, heads = data.conform(predictor.schema, strict), abilities_of(predictor).heads
    for name, head, tokens in zip(read.schema.names, heads, read.tokens.T, strict=False):
        tokens[head.is_wild(tokens)] = np.nan
        own = data.schema.index(name)
        lost = data.tokens[np.isnan(tokens) & ~np.isnan(data.tokens[:, own]), own]
        if len(lost):
            values = preview([data.schema.factors[own].label(each) for each in np.unique(lost)])
            warnings.warn(
                f"The model is not shown {len(lost):,} of the values of {name!r}, which are unlike "
                f"any that it learns from: {values}",
                stacklevel=3,
            )
    return replace(read, past=data.past and readable(predictor, data.past, strict is True))
