"""What a predictor is shown: windows on episodes, and the masks that hide parts of them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

END, REWARD, RETURN = -3, -2, -1
"""The columns that follow a step's factors: what comes after it, its reward, its return-to-go."""
GOES_ON, TERMINATED, CUT, OVER = 0, 1, 2, 3
"""After a step comes another, the episode's end or the record's. A slot past those is ``OVER``."""
LAST = -1
"""The timestep of an episode's last state, whenever that comes."""


def clash(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    """Where both cells are known, and differ."""
    return abs(one - other) > 0


@dataclass(frozen=True, eq=False)
class Mask:
    """What is shown of B snippets, and what is to be predicted.

    Attributes:
        shown: boolean, broadcasting to ``[B, T, F]``: the tokens that are shown.
        target: the same, for those that are predicted.
        show_return: boolean, broadcasting to ``[B]``: show the return-to-go.
        show_goal: boolean, broadcasting to ``[B, F]``: show these factors of one later state.
        accounts: boolean, broadcasting to ``[B]``: with the return, also show the rewards between
            shown states. Without it, predict the rewards.
        show_end: boolean ``[B]``, which :func:`draw` works out: show where the episode stops.
        show_rewards: boolean, broadcasting to ``[B, T]``: those rewards, and any others to show.
        general: boolean, broadcasting to ``[B]``: the mask is meant to prepare for every query.
            See :meth:`Recipe.for_data` for what a scheme of such masks is given.
    """

    shown: np.ndarray
    target: np.ndarray
    show_return: np.ndarray | bool = False
    show_goal: np.ndarray | bool = False
    accounts: np.ndarray | bool = False
    show_end: np.ndarray | bool = False
    show_rewards: np.ndarray | bool = False
    general: np.ndarray | bool = False


@dataclass(frozen=True, eq=False)
class Snippets:
    """A batch of B windows. Each has T slots, and a slot holds one step. NaN means "not known".

    Attributes:
        cells: ``[B, T, F + 3]``: a step's F factors, and then ``END``, ``REWARD`` and ``RETURN``.
        times: ``[B, T]``, the timestep in each slot. They rise, but need not be in a row.
        lengths: ``[B]``, how many of the T slots are real. The others are padding.
        goal: ``[B, F]``, one later state, which may lie far beyond the window.
        goal_step: ``[B]``, its timestep in the episode, or ``LAST``.
    """

    cells: np.ndarray
    times: np.ndarray
    lengths: np.ndarray
    goal: np.ndarray
    goal_step: np.ndarray

    @staticmethod
    def of(tokens: np.ndarray, return_to_go: Any = np.nan) -> Snippets:
        """The starts of episodes, with nothing known but these tokens and returns."""
        size, steps, factors = tokens.shape
        cells = np.dstack([tokens, np.full((size, steps, 3), np.nan)])
        cells[:, 0, RETURN] = return_to_go
        times, goal = np.tile(np.arange(steps), (size, 1)), np.full((size, factors), np.nan)
        return Snippets(cells, times, np.full(size, steps), goal, np.full(size, LAST))

    @staticmethod
    def join(parts: Sequence[Snippets]) -> Snippets:
        return Snippets(*map(np.concatenate, zip(*(vars(p).values() for p in parts), strict=True)))

    def __len__(self) -> int:
        return len(self.cells)

    def copy(self) -> Snippets:
        return self[np.arange(len(self))]

    def repeat(self, n: int) -> Snippets:
        """A copy, with each snippet n times."""
        return self[np.arange(len(self)).repeat(n)]

    def __getitem__(self, rows: Any) -> Snippets:
        return Snippets(*(array[rows] for array in vars(self).values()))

    @property
    def tokens(self) -> np.ndarray:
        """``[B, T, F]``: the factors alone."""
        return self.cells[..., :END]

    @property
    def return_to_go(self) -> np.ndarray:
        """``[B]``: the reward from the window's first step to the episode's end."""
        return self.cells[:, 0, RETURN]

    @property
    def timestep(self) -> np.ndarray:
        """``[B]``: where in its episode each window starts."""
        return self.times[:, 0]

    @property
    def steps(self) -> int:
        return self.cells.shape[1]

    @property
    def valid(self) -> Any:
        """Boolean ``[B, T, F]``: where a token is known."""
        return ~np.isnan(self.tokens)

    @property
    def has_goal(self) -> np.ndarray:
        return ~np.isnan(self.goal).all(1)

    @property
    def stops(self) -> np.ndarray:
        """Boolean ``[B, T]``: the steps that are known to be the last."""
        return self.cells[..., END] > GOES_ON

    def distinct(self) -> tuple[Snippets, np.ndarray]:
        """The snippets that differ, and which of them each one is. Many questions recur."""
        flat = np.column_stack([array.reshape(len(self), -1) for array in vars(self).values()])
        seen: dict[bytes, int] = {}
        twins = [seen.setdefault(row.tobytes(), i) for i, row in enumerate(flat)]
        firsts, which = np.unique(twins, return_inverse=True)
        return self[firsts], which

    def show(self, mask: Mask) -> Snippets:
        """Erase all that the mask hides, so that no predictor can peek at it."""
        shown = np.empty(self.cells.shape, bool)
        shown[..., :END], shown[..., REWARD] = mask.shown, mask.show_rewards
        shown[..., END] = np.reshape(mask.show_end, (-1, 1)) & self.stops
        # The return is brought up to date for as long as every reward is shown.
        shown[:, 0, RETURN], shown[:, 1:, RETURN] = mask.show_return, shown[:, :-1, REWARD]
        shown[..., RETURN] = np.logical_and.accumulate(shown[..., RETURN], 1)
        goal = np.where(mask.show_goal, self.goal, np.nan)
        step = np.where(np.isnan(goal).all(1), LAST, self.goal_step)
        cells = np.where(shown, self.cells, np.nan)
        return Snippets(cells, self.times, np.full(len(self), self.steps), goal, step)
