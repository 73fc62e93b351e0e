"""The successor paper's Maze2D, on gymnasium-robotics. Playing it needs the ``maze`` extra."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from ..data.trajectories import Trajectories
from .doorkey.layout import MOVES, Cell, distances

# PointMaze's medium map, top row first. A cell is one unit wide, and (0, 0) is the map's centre.
MAP = "########", "#..##..#", "#..#...#", "##...###", "#..#...#", "#.#..#.#", "#...#..#", "########"
WALLS = np.array([[mark == "#" for mark in row] for row in MAP])
FREE = frozenset((int(row), int(column)) for row, column in np.argwhere(~WALLS))
NAMES = "x", "y", "goal_x", "goal_y"


def centre(cell: Cell) -> np.ndarray:
    return np.array([cell[1] - 3.5, 3.5 - cell[0]])


def cell_at(x: float, y: float) -> Cell:
    return int(4 - y), int(x + 4)


def clear_of_walls(episodes: Trajectories) -> np.ndarray:
    """For each episode, whether it never enters a wall."""
    blocked = [cell_at(x, y) not in FREE for x, y in episodes.tokens[:, :2]]
    return np.bincount(episodes.episode_of, blocked) == 0


class Maze(gymnasium.Env):
    """A ball is pushed towards a goal, and paid for each step's fall in distance to it.

    Its position and the goal are observed, and its velocity is not.
    """

    observation_space = spaces.Dict([(name, spaces.Box(-4, 4, (), np.float64)) for name in NAMES])
    action_space = spaces.Box(-1, 1, (2,), np.float64)
    max_steps = 200

    def __init__(self) -> None:
        from gymnasium_robotics.envs.maze.point_maze import PointMazeEnv

        maze = PointMazeEnv(WALLS.astype(int).tolist())
        self.ball = maze.point_env
        Path(maze.tmp_xml_file_path).unlink()  # MuJoCo has read it, and nothing else would

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        """The goal is the centre of another cell than the ball's."""
        super().reset(seed=seed)
        rng = self.np_random
        here, self.goal = (centre(sorted(FREE)[i]) for i in rng.choice(len(FREE), 2, replace=False))
        self.at, self.velocity = here + rng.uniform(-0.3, 0.3, 2), rng.normal(0, 0.1, 2)
        self.ball.reset()
        self.ball.set_state(self.at, self.velocity)
        self.t = 0
        return self._observation(), {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        before = np.linalg.norm(self.at - self.goal)
        self.at, self.velocity = np.split(self.ball.step(action)[0], 2)
        self.t += 1
        reward = float(before - np.linalg.norm(self.at - self.goal))
        return self._observation(), reward, False, self.t >= self.max_steps, {}

    def _observation(self) -> dict[str, np.ndarray]:
        return dict(zip(NAMES, map(np.array, [*self.at, *self.goal]), strict=True))


def teacher(env: Maze, seed: int = 0) -> Callable[[Any], np.ndarray]:
    """A noisy controller that follows a shortest path of cells. It can see the velocity."""
    rng = np.random.default_rng(seed)
    route: list[np.ndarray] = []

    def act(_: Any) -> np.ndarray:
        if env.t == 0:
            far, cell = distances(cell_at(*env.goal), FREE), cell_at(*env.at)
            route.clear()
            while far[cell]:
                near = [(cell[0] + down, cell[1] + across) for down, across in MOVES.values()]
                cell = min((each for each in near if each in far), key=far.__getitem__)
                route.append(centre(cell) - rng.uniform(0, 0.2, 2) * (far[cell] > 0))
        if len(route) > 1 and np.linalg.norm(env.at - route[0]) < 0.1:
            route.pop(0)
        push = np.clip(10 * (route[0] - env.at) - env.velocity, -1, 1)
        return np.clip(push + rng.normal(0, 0.5, 2), -1, 1)

    return act
