"""What a predictor is shown: windows on episodes, and the masks that hide parts of them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np

GOES_ON, TERMINATED, CUT = 0, 1, 2
"""What follows a step: another, the episode's own end, or the end of the record."""
LAST = -1
"""The timestep of an episode's last state, whenever that comes."""
END, REWARD = -1, -2
"""The two things that a step has besides its factors, numbered as if they were columns."""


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
    """

    shown: np.ndarray
    target: np.ndarray
    show_return: np.ndarray | bool = False
    show_goal: np.ndarray | bool = False
    accounts: np.ndarray | bool = False
    show_end: np.ndarray | bool = False
    show_rewards: np.ndarray | bool = False


@dataclass(frozen=True, eq=False)
class Snippets:
    """A batch of B windows, each of T timesteps with F factors. NaN always means "not known".

    Attributes:
        tokens: ``[B, T, F]``.
        rewards: ``[B, T]``.
        ends: ``[B, T]``: ``GOES_ON``, ``TERMINATED`` or ``CUT``.
        return_to_go: ``[B]``, the reward from the window's first step to the episode's end.
        timestep: ``[B]``, where in its episode each window starts.
        lengths: ``[B]``, how many of the T steps are real. The others are padding.
        goal: ``[B, F]``, one later state, which may lie far beyond the window.
        goal_step: ``[B]``, its timestep in the episode, or ``LAST``.
    """

    tokens: np.ndarray
    rewards: np.ndarray
    ends: np.ndarray
    return_to_go: np.ndarray
    timestep: np.ndarray
    lengths: np.ndarray
    goal: np.ndarray
    goal_step: np.ndarray

    @staticmethod
    def of(tokens: np.ndarray, return_to_go: Any = np.nan) -> Snippets:
        """The starts of episodes, with nothing known but these tokens and returns."""
        size, steps, factors = tokens.shape
        return Snippets(
            tokens,
            rewards=np.full((size, steps), np.nan),
            ends=np.full((size, steps), np.nan),
            return_to_go=np.full(size, return_to_go, float),
            timestep=np.zeros(size, int),
            lengths=np.full(size, steps),
            goal=np.full((size, factors), np.nan),
            goal_step=np.full(size, LAST),
        )

    @staticmethod
    def join(parts: Sequence[Snippets]) -> Snippets:
        return Snippets(*map(np.concatenate, zip(*(part.arrays for part in parts), strict=True)))

    @property
    def arrays(self) -> list[np.ndarray]:
        return [getattr(self, field.name) for field in fields(self)]

    def __len__(self) -> int:
        return len(self.tokens)

    def __getitem__(self, rows: Any) -> Snippets:
        return Snippets(*(array[rows] for array in self.arrays))

    def column(self, column: int) -> np.ndarray:
        """``[B, T]``, as a view: one factor, or ``END`` or ``REWARD``."""
        return self.tokens[..., column] if column >= 0 else (self.rewards, self.ends)[column]

    @property
    def steps(self) -> int:
        return self.tokens.shape[1]

    @property
    def valid(self) -> np.ndarray:
        """Boolean ``[B, T, F]``: where a token is known."""
        return ~np.isnan(self.tokens)

    @property
    def has_goal(self) -> np.ndarray:
        return ~np.isnan(self.goal).all(1)

    @property
    def stops(self) -> np.ndarray:
        """Boolean ``[B, T]``: the steps that are known to be the last."""
        return self.ends > GOES_ON

    def distinct(self) -> tuple[Snippets, np.ndarray]:
        """The snippets that differ, and which of them each one is. Many questions recur."""
        if len(self) == 1:
            return self, np.zeros(1, int)
        flat = np.column_stack([array.reshape(len(self), -1) for array in self.arrays])
        rows = np.ascontiguousarray(np.nan_to_num(flat, nan=np.inf))
        _, firsts, which = np.unique(
            rows.view(f"V{rows[0].nbytes}")[:, 0], return_index=True, return_inverse=True
        )
        return self[firsts], which

    def show(self, mask: Mask) -> Snippets:
        """Erase all that the mask hides, so that no predictor can peek at it."""
        tokens = np.where(mask.shown, self.tokens, np.nan)
        goal = np.where(mask.show_goal, self.goal, np.nan)
        return replace(
            Snippets.of(tokens, np.where(mask.show_return, self.return_to_go, np.nan)),
            rewards=np.where(mask.show_rewards, self.rewards, np.nan),
            ends=np.where(np.reshape(mask.show_end, (-1, 1)) & self.stops, self.ends, np.nan),
            timestep=self.timestep,
            goal=goal,
            goal_step=np.where(np.isnan(goal).all(1), LAST, self.goal_step),
        )
