"""Small worlds unlike DoorKey, on which the defaults are measured and tested."""

from collections.abc import Callable
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from flexibit.core.doorkey import MOVES

Policy = Callable[[Any], Any]
CORNERS = np.array([[4.3, 0.7], [0.7, 4.3], [4.3, 4.3]])  # within 0.5 counts; only the last pays


class Lock(gymnasium.Env):
    """A combination lock: only action i opens stage i. Random actions open it 37% of the time."""

    observation_space, action_space = spaces.Discrete(6), spaces.Discrete(5)

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        super().reset(seed=seed)
        self.stage = self.t = 0
        return 0, {}

    def step(self, action: Any) -> Any:
        self.stage += int(action == self.stage)
        self.t += 1
        opened, late = self.stage == 5, self.t == 20
        return self.stage, 1.0 if opened else -1.0 if late else 0.0, opened, late, {}


class Ring(gymnasium.Env):
    """A point mass goes round a block to one of three corners."""

    observation_space = spaces.Box(-10, 10, (4,), np.float64)
    action_space = spaces.Box(-1, 1, (2,), np.float64)

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        super().reset(seed=seed)
        self.at, self.velocity, self.t = 0.7 + self.np_random.uniform(-0.3, 0.3, 2), np.zeros(2), 0
        return np.r_[self.at, self.velocity], {}

    def step(self, action: Any) -> Any:
        self.velocity = 0.8 * self.velocity + 0.2 * np.clip(action, -1, 1)
        for axis in 0, 1:
            to = self.at.copy()
            to[axis] += 0.08 * self.velocity[axis]
            if (to < 0).any() or (to > 5).any() or ((to > 1.5) & (to < 3.5)).all():
                self.velocity[axis] = 0
            else:
                self.at = to
        self.t += 1
        paid = float(np.linalg.norm(self.at - CORNERS[2]) < 0.5)
        return np.r_[self.at, self.velocity], paid, False, self.t >= 200, {}


def ring_teacher(env: Ring, seed: int = 0) -> Policy:
    """Each episode has its own corner, way round and speed, and no observation shows them."""
    rng, route, speed = np.random.default_rng(seed), [], 1.0

    def act(seen: np.ndarray) -> np.ndarray:
        nonlocal route, speed
        if env.t == 0:
            corner = rng.integers(3)
            route = [CORNERS[corner]] if corner < 2 else [CORNERS[rng.integers(2)], CORNERS[2]]
            speed = rng.uniform(0.55, 1)
        if len(route) > 1 and np.linalg.norm(seen[:2] - route[0]) < 0.4:
            route.pop(0)
        push = np.clip(2 * (route[0] - seen[:2]) - 0.5 * seen[2:], -1, 1)
        return np.clip(speed * push + rng.normal(0, 0.15, 2), -1, 1)

    return act


def grid_expert(env: Any, noise: float = 0.2, seed: int = 0) -> Policy:
    """Solves MiniGrid's DoorKey by breadth-first search, but at times acts at random."""
    rng, world, ahead = np.random.default_rng(seed), env.unwrapped, list(MOVES.values())

    def act(_: Any) -> int:
        if rng.random() < noise:
            return int(rng.choice([0, 1, 2, 3, 5]))
        things = {
            cell.type: (i % world.width, i // world.width)
            for i, cell in enumerate(world.grid.grid)
            if cell
        }
        opened = world.grid.get(*things["door"]).is_open
        aim, use = ("key", 3) if "key" in things else ("goal", 2) if opened else ("door", 5)
        queue = [((*map(int, world.agent_pos), world.agent_dir), None)]
        seen = {queue[0][0]}
        for (x, y, facing), first in queue:
            front = x + ahead[facing][0], y + ahead[facing][1]
            if front == things[aim]:
                return use if first is None else first
            cell = world.grid.get(*front)
            moves = {0: (x, y, (facing - 1) % 4), 1: (x, y, (facing + 1) % 4)}
            for move, after in (
                {2: (*front, facing)} if cell is None or cell.can_overlap() else {}
            ).items() | moves.items():
                if after not in seen:
                    seen.add(after)
                    queue.append((after, move if first is None else first))
        return 0

    return act


class Echo(gymnasium.Env):
    """A coin is shown at each of 20 steps. Naming the coin of ``delay`` steps ago pays 1."""

    observation_space = action_space = spaces.Discrete(2)

    def __init__(self, delay: int = 3) -> None:
        self.delay = delay

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        super().reset(seed=seed)
        self.coins = [int(self.np_random.integers(2))]
        return self.coins[-1], {}

    def answer(self, _: Any = None) -> int:
        """The teacher, who earns 20."""
        return self.coins[max(len(self.coins) - 1 - self.delay, 0)]

    def step(self, action: Any) -> Any:
        paid = float(action == self.answer())
        self.coins.append(int(self.np_random.integers(2)))
        return self.coins[-1], paid, False, len(self.coins) > 20, {}


class Password(gymnasium.Env):
    """One of four words is shown every eighth step. Saying it seven steps later pays 1."""

    observation_space = spaces.Discrete(6)
    action_space = spaces.Discrete(4)
    max_steps = 24

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        super().reset(seed=seed)
        self.t = 0
        self.word = int(self.np_random.integers(4))
        return self.word, {}

    def answer(self, _: Any = None) -> int:
        """The teacher, who earns 3."""
        return self.word if self.t % 8 == 7 else 0

    def step(self, action: Any) -> Any:
        reward = float(self.t % 8 == 7 and action == self.word)
        self.t += 1
        if self.t % 8 == 0:
            self.word = int(self.np_random.integers(4))
        waiting, asking = 4, 5
        seen = {0: self.word, 7: asking}.get(self.t % 8, waiting)
        return seen, reward, False, self.t == self.max_steps, {}
