"""The paper's world: the MiniGrid environment and a teacher, tabulated for speed."""

import math

import numpy as np
from scipy.special import softmax

from ...data.schema import Factor, Schema, whole
from ...data.trajectories import Trajectories
from ..tables import Tables
from .layout import MOVES, PAPER_LAYOUT, Cell
from .teachers import TEACHERS


class DoorKey:
    """Fetch the key, open the door, go to the goal.

    Args:
        layout: an ASCII map of ``.``, ``#``, one door ``D`` and one goal ``G``.
        teacher: ``"paper"``, or ``"released"`` for the one in the authors' code.
        beta: how strongly the teacher prefers good moves. At 0 it acts at random.
        horizon: the steps in an episode.

    Example:
        >>> fb.DoorKey().sample(500)
        Trajectories(500 episodes, 5,000 steps of agent, key, action)
    """

    def __init__(
        self,
        layout: str = PAPER_LAYOUT,
        teacher: str = "paper",
        beta: float = 1.0,
        horizon: int = 10,
    ) -> None:
        from .env import DoorKeyEnv  # MiniGrid loads pygame, so it waits until now

        if teacher not in TEACHERS:
            raise ValueError(f"Unknown teacher {teacher!r}; choose 'paper' or 'released'")
        if not math.isfinite(beta):
            raise ValueError(f"beta must be a finite number, not {beta!r}")
        horizon = whole("The horizon", horizon)
        self.env = DoorKeyEnv(layout, horizon, render_mode="rgb_array")
        self.layout, self.teacher, self.beta = self.env.layout, teacher, beta
        self.states = list(self.env.starts)
        self.tables = self._tabulate(horizon)
        self.schema = self.tables.schema

    def _tabulate(self, horizon: int) -> Tables:
        """Try every move in every state that can be reached, and write down what happens."""
        index = {state: i for i, state in enumerate(self.states)}
        starts, rows = len(index), []
        for state in self.states:  # the list grows as new states turn up
            for action, move in enumerate(MOVES.values()):
                self.env.place(state)
                reward, after = self.env.step(action)[1], self.env.state
                if after not in index:
                    index[after] = len(index)
                    self.states.append(after)
                score = TEACHERS[self.teacher](self.layout, state, move, after)
                rows.append((index[after], reward, self.beta * score))
        next_state, rewards, scores = np.array(rows).T.reshape(3, len(index), len(MOVES))
        # Each state that an episode can be in after so many moves, with its return so far.
        reached = {(state, 0.0) for state in range(starts)}
        for _ in range(horizon):
            reached = {
                (int(after), total + float(reward))
                for state, total in reached
                for after, reward in zip(next_state[state], rewards[state], strict=True)
            }
        cells = self.layout.cells
        states = Factor("agent", "state", cells), Factor("key", "state", cells)
        factors = *states, Factor("action", "action", tuple(MOVES))
        return Tables(
            Schema(factors, returns=tuple(sorted({total for _, total in reached}))),
            horizon,
            start=(np.arange(len(index)) < starts) / starts,
            policy=softmax(scores, axis=1),
            next_state=next_state.astype(int)[..., None],
            probability=np.ones_like(rewards)[..., None],
            reward=rewards[..., None],
            tokens=np.array([[cells.index(s.agent), cells.index(s.key)] for s in self.states]),
        )

    def __repr__(self) -> str:
        size = f"{self.layout.width}x{self.layout.height}"
        return f"DoorKey({size}, teacher={self.teacher!r}, beta={self.beta})"

    def sample(self, episodes: int, *, seed: int = 0) -> Trajectories:
        """Draw the teacher's episodes.

        Args:
            episodes: how many.
            seed: of the draws.

        Returns:
            The episodes.
        """
        return self.tables.sample(episodes, seed=seed)

    def render(self, agent: Cell, key: Cell) -> np.ndarray:
        """MiniGrid's picture of a state.

        Args:
            agent: its cell.
            key: its cell.

        Returns:
            ``[height, width, 3]``.
        """
        for state in self.states:
            if state[:2] == (tuple(agent), tuple(key)):
                self.env.place(state)
                return self.env.get_frame(highlight=False, tile_size=48)
        raise ValueError(f"No state has the agent at {agent} and the key at {key}")
