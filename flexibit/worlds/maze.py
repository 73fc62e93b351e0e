"""The successor paper's Maze2D, on gymnasium-robotics. Playing it needs the ``maze`` extra.

The chapter *A maze, and the rivals* learns from this teacher.
"""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from ..core.doorkey import MOVES, Cell, distances
from ..data.trajectories import Trajectories

# PointMaze's medium map, top row first. A cell is one unit wide, and (0, 0) is the map's centre.
MAP = "########", "#..##..#", "#..#...#", "##...###", "#..#...#", "#.#..#.#", "#...#..#", "########"
WALLS = np.array([[*row] for row in MAP]) == "#"
FREE = frozenset((row, column) for row, column in np.argwhere(~WALLS).tolist())
NAMES = "x", "y", "goal_x", "goal_y"

START_SPREAD = 0.3  # the farthest that the ball starts from a cell's centre, along each axis
START_SPEED = 0.1  # the standard deviation of its first velocity
# The teacher's noise makes its paths vary, so that the data show how to recover from a mistake.
ACTION_NOISE = 0.5
WAYPOINT_JITTER = 0.2
WAYPOINT_RADIUS = 0.1  # within this distance of a waypoint, it turns to the next


def centre(cell: Cell) -> np.ndarray:
    """``[2]``: the x and y of a cell's centre."""
    row, column = cell
    return np.array([column - 3.5, 3.5 - row])


def cell_at(x: float, y: float) -> Cell:
    """The row and column of the cell that holds a point."""
    return int(4 - y), int(x + 4)


def ends_near(episodes: Trajectories, places: np.ndarray) -> np.ndarray:
    """Boolean ``[E]``: each episode ends within half a cell of its place, ``[E, 2]``."""
    return np.linalg.norm(episodes.tokens[episodes.last_rows, :2] - places, axis=1) < 0.5


def clear_of_walls(episodes: Trajectories) -> np.ndarray:
    """Boolean ``[E]``: the episode never enters a wall."""
    blocked = [cell_at(x, y) not in FREE for x, y in episodes.tokens[:, :2]]
    return np.bincount(episodes.episode_of, blocked) == 0


class Maze(gymnasium.Env):
    """A ball is pushed towards a goal, and rewarded with each step's fall in distance to it.

    Its position is observed, and so is the goal unless that is hidden. Its velocity is not.
    """

    action_space = spaces.Box(-1, 1, (2,), np.float64)
    max_steps = 200

    def __init__(self, hide_goal: bool = False) -> None:
        from gymnasium_robotics.envs.maze.point_maze import PointMazeEnv

        self.names = NAMES[:2] if hide_goal else NAMES
        coordinate = spaces.Box(-4, 4, (), np.float64)
        self.observation_space = spaces.Dict([(name, coordinate) for name in self.names])
        maze = PointMazeEnv(WALLS.astype(int).tolist())
        self.ball = maze.point_env
        Path(maze.tmp_xml_file_path).unlink()  # MuJoCo has read it, and nothing else would

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        """The goal is the centre of another cell than the ball's."""
        super().reset(seed=seed)
        rng = self.np_random
        start, goal = rng.choice(sorted(FREE), 2, replace=False)
        self.goal = centre(goal)
        self.at = centre(start) + rng.uniform(-START_SPREAD, START_SPREAD, 2)
        self.velocity = rng.normal(0, START_SPEED, 2)
        self.ball.reset()
        self.ball.set_state(self.at, self.velocity)
        self.t = 0
        return self._observation(), {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        distance_before = self.distance_to(self.goal)
        motion, *_ = self.ball.step(action)
        self.at, self.velocity = np.split(motion, 2)
        self.t += 1
        reward = distance_before - self.distance_to(self.goal)
        truncated = self.t >= self.max_steps
        return self._observation(), reward, False, truncated, {}

    def distance_to(self, point: np.ndarray) -> float:
        return float(np.linalg.norm(self.at - point))

    def _observation(self) -> dict[str, np.ndarray]:
        values = map(np.array, [*self.at, *self.goal])
        return dict(zip(self.names, values, strict=False))


def teacher(env: Maze, seed: int = 0) -> Callable[[Any], np.ndarray]:
    """A noisy proportional-derivative controller on a shortest path. It can see the velocity."""
    rng = np.random.default_rng(seed)
    waypoints: list[np.ndarray] = []

    def act(_: Any) -> np.ndarray:
        nonlocal waypoints
        if env.t == 0:
            waypoints = _waypoints(cell_at(*env.at), cell_at(*env.goal), rng)
        if len(waypoints) > 1 and env.distance_to(waypoints[0]) < WAYPOINT_RADIUS:
            waypoints.pop(0)
        pull = 10 * (waypoints[0] - env.at)  # full force, until a tenth of a cell away
        force = np.clip(pull - env.velocity, -1, 1)
        noise = rng.normal(0, ACTION_NOISE, 2)
        return np.clip(force + noise, -1, 1)

    return act


def _waypoints(cell: Cell, goal: Cell, rng: np.random.Generator) -> list[np.ndarray]:
    """A point near the centre of each later cell on a shortest path, and then the goal itself."""
    moves_to_goal = distances(goal, FREE)
    waypoints = []
    while cell != goal:
        row, column = cell
        neighbours = [(row + down, column + across) for down, across in MOVES.values()]
        free_neighbours = [neighbour for neighbour in neighbours if neighbour in FREE]
        cell = min(free_neighbours, key=moves_to_goal.__getitem__)
        jitter = rng.uniform(0, WAYPOINT_JITTER, 2)
        waypoint = centre(cell)
        if cell != goal:
            waypoint -= jitter
        waypoints.append(waypoint)
    return waypoints
