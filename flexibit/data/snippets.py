"""The core's snippets and masks, with ends, rewards, a far goal and a place on the calendar.

Here a snippet's steps need not be in a row. The chapter is *A maze, and the rivals*.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from ..core import data as core
from ..core import masks as core_masks

GOES_ON = 0
"""A value of ``Snippets.ends``: another step follows."""
TERMINATED = 1
"""The episode came to an end of its own at this step."""
CUT = 2
"""The record stops here, though the episode may have gone on."""
OVER = 3
"""The episode had stopped before this step, at one that the snippet skips."""
LAST = -1
"""The timestep of an episode's last state, whenever that comes."""


def conflict(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    """Where both tokens are known, and differ."""
    return abs(one - other) > 0


@dataclass(frozen=True, eq=False)
class Mask(core_masks.Mask):
    """What is shown of B snippets, and what is to be predicted.

    Attributes:
        shown: boolean, broadcasting to ``[B, T, F]``: the tokens that are shown.
        target: the same, for those that are predicted.
        show_return: boolean, broadcasting to ``[B]``: show the return-to-go.
        show_goal: boolean, broadcasting to ``[B, F]``: show these factors of one later state.
        accounts: boolean, broadcasting to ``[B]``: rewards count. If the return is shown, so are
            the rewards between shown states, which keep it up to date. If it is hidden, they are
            predicted.
        show_end: boolean ``[B]``, which :func:`draw` works out: show where the episode stops.
        show_rewards: boolean, broadcasting to ``[B, T]``: those rewards, and any others to show.
        general: boolean, broadcasting to ``[B]``: the mask is meant to prepare for every query.
            See :meth:`Recipe.for_data` for what a scheme of such masks is given.
    """

    show_goal: np.ndarray | bool = False
    accounts: np.ndarray | bool = False
    show_end: np.ndarray | bool = False
    show_rewards: np.ndarray | bool = False
    general: np.ndarray | bool = False


@dataclass(frozen=True, eq=False)
class Snippets(core.Snippets):
    """A batch of B stretches of episodes, with T steps each. NaN means "not known".

    Attributes:
        tokens: ``[B, T, F]``: the index of each label, or the number itself.
        returns: ``[B, T]``, the return-to-go. ``return_to_go``, ``[B]``, is that of the first step.
        times: ``[B, T]``, each step's timestep. They rise, but need not be in a row.
        lengths: ``[B]``, how many of the T steps are real. The others are padding.
        ends: ``[B, T]``: 0 if the episode goes on after the step, 1 if it terminates there, 2 if
            its record is cut there, and 3 if it was over already.
        rewards: ``[B, T]``.
        goal: ``[B, F]``, one later state, which may lie far beyond the snippet.
        goal_step: ``[B]``, its timestep, or -1 if it is the last state.
        origin: ``[B]``, the place on the calendar of its episode's timestep 0, in time steps.
        clock: boolean ``[B]``, whether a network may be told the timesteps.
    """

    ends: np.ndarray
    rewards: np.ndarray
    goal: np.ndarray
    goal_step: np.ndarray
    origin: np.ndarray
    clock: np.ndarray

    BY_STEP = ("tokens", "returns", "ends", "rewards")

    @staticmethod
    def extending(plain: core.Snippets) -> Snippets:
        """The core's snippets as ours, with nothing more known."""
        if isinstance(plain, Snippets):
            return plain
        size, steps, factors = plain.tokens.shape
        return Snippets(
            **vars(plain),
            ends=np.full((size, steps), np.nan),
            rewards=np.full((size, steps), np.nan),
            goal=np.full((size, factors), np.nan),
            goal_step=np.full(size, LAST),
            origin=np.full(size, np.nan),
            clock=np.ones(size, bool),
        )

    @staticmethod
    def of(tokens: np.ndarray, return_to_go: Any = np.nan) -> Snippets:
        """The starts of episodes, of which only tokens ``[B, T, F]`` and returns are known."""
        return Snippets.extending(core.Snippets.of(tokens, return_to_go))

    @staticmethod
    def join(parts: Sequence[Snippets]) -> Snippets:
        by_field = zip(*(vars(part).values() for part in parts), strict=True)
        return Snippets(*map(np.concatenate, by_field))

    @property
    def has_goal(self) -> np.ndarray:
        return ~np.isnan(self.goal).all(1)

    @property
    def has_return(self) -> np.ndarray:
        return ~np.isnan(self.return_to_go)

    @property
    def stops(self) -> np.ndarray:
        """Boolean ``[B, T]``: the steps after which there is known to be no other."""
        return self.ends > GOES_ON

    def blank(self) -> Self:
        """The same steps, with nothing known of them."""
        hidden = {name: np.full_like(getattr(self, name), np.nan) for name in self.BY_STEP}
        return replace(self, **hidden, goal=np.full_like(self.goal, np.nan))

    def take(self, rows: np.ndarray, steps: np.ndarray) -> Self:
        """Copy ``steps``, ``[N, K]``, of snippets ``[N]`` whose own steps are in a row.

        A step that lies outside its snippet is blank.
        """
        outside = (steps < 0) | (steps >= self.steps)
        flat = rows[:, None] * self.steps + steps
        arrays = {"times": self.timestep[rows, None] + steps}
        arrays["lengths"] = np.full(len(rows), steps.shape[1])
        for name, array in vars(self).items():
            if name in self.BY_STEP:
                arrays[name] = array.reshape(-1, *array.shape[2:]).take(flat, 0, mode="clip")
                arrays[name][outside] = np.nan
            elif name not in arrays:
                arrays[name] = array[rows]
        return type(self)(**arrays)

    def put(self, rows: np.ndarray, source: Snippets) -> None:
        """Overwrite what is known of the steps of some snippets."""
        for name in self.BY_STEP:
            getattr(self, name)[rows] = getattr(source, name)

    def show(self, mask: Any) -> Self:
        """Erase all that a mask hides, so that no predictor can peek at it.

        Args:
            mask: a :class:`Mask`.

        Returns:
            A copy.
        """
        mask = Mask(**vars(mask))
        shown = super().show(mask)
        show_rewards = np.broadcast_to(mask.show_rewards, self.times.shape)
        # The return-to-go is kept up to date for as long as every reward is shown.
        is_up_to_date = np.logical_and.accumulate(show_rewards[:, :-1], 1)
        is_up_to_date &= shown.has_return[:, None]
        shown.returns[:, 1:] = np.where(is_up_to_date, self.returns[:, 1:], np.nan)
        show_end = np.reshape(mask.show_end, (-1, 1)) & self.stops
        goal = np.where(mask.show_goal, self.goal, np.nan)
        return replace(
            shown,
            ends=np.where(show_end, self.ends, np.nan),
            rewards=np.where(show_rewards, self.rewards, np.nan),
            goal=goal,
            goal_step=np.where(np.isnan(goal).all(1), LAST, self.goal_step),
        )
