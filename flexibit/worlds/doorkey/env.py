"""The rules of DoorKey, as a MiniGrid environment. They are written here and nowhere else."""

from functools import cached_property
from typing import Any

import numpy as np
from gymnasium import spaces
from minigrid.core.actions import Actions
from minigrid.core.grid import Grid
from minigrid.core.mission import MissionSpace
from minigrid.core.world_object import Door, Goal, Key, Wall
from minigrid.minigrid_env import MiniGridEnv

from .layout import MOVES, PAPER_LAYOUT, State, distances, parse


def _mission() -> str:
    return "fetch the key, open the door and go to the goal"


class DoorKeyEnv(MiniGridEnv):
    """Registered as ``FlexiBiT/DoorKey-v0``: four compass moves, and two cells observed."""

    def __init__(
        self, layout: str = PAPER_LAYOUT, horizon: int = 10, render_mode: str | None = None
    ) -> None:
        self.layout = parse(layout)
        self.to_goal = distances(self.layout.goal, self.layout.floor)
        super().__init__(
            MissionSpace(_mission),
            width=self.layout.width + 2,
            height=self.layout.height + 2,
            max_steps=horizon,
            render_mode=render_mode,
            highlight=False,
        )
        self.step_count = 0
        cells = self.layout.cells
        self.token_labels = {"agent": cells, "key": cells, "action": tuple(MOVES)}
        self.action_space = spaces.Discrete(len(MOVES))
        agent, key = spaces.Discrete(len(cells)), spaces.Discrete(len(cells))
        self.observation_space = spaces.Dict(agent=agent, key=key)

    @cached_property
    def starts(self) -> list[State]:
        room = self.layout.room
        return [State(agent, key) for agent in room for key in room if agent != key]

    @property
    def state(self) -> State:
        agent = (int(self.agent_pos[0]), int(self.agent_pos[1]))
        return State(agent, agent if self.carrying else self.key_cell, self.door.is_open)

    def place(self, state: State) -> None:
        """Lay out the grid for a state."""
        self.grid = Grid(self.width, self.height)
        for x, y in np.ndindex(self.width, self.height):
            if (x, y) not in self.layout.floor:
                self.grid.set(x, y, Wall())
        self.door = Door("yellow", is_open=state.opened, is_locked=not state.opened)
        self.put_obj(self.door, *self.layout.door)
        self.put_obj(Goal(), *self.layout.goal)
        self.agent_pos, self.agent_dir, self.key_cell = state.agent, 0, state.key
        self.carrying = Key("yellow") if state.key == state.agent else None
        if not self.carrying:
            self.put_obj(Key("yellow"), *state.key)

    def _gen_grid(self, width: int, height: int) -> None:
        self.place(self.starts[self.np_random.integers(len(self.starts))])

    def gen_obs(self) -> dict[str, int]:
        agent, key, _ = self.state
        return {"agent": self.layout.cells.index(agent), "key": self.layout.cells.index(key)}

    def step(self, action: Any) -> tuple[dict[str, int], float, bool, bool, dict[str, Any]]:
        if not self.action_space.contains(action):
            raise ValueError(f"Action {action!r} is not one of 0..3: {', '.join(MOVES)}")
        before, steps = self.state.agent, self.step_count
        self.agent_dir = int(action)
        ahead = self.grid.get(*self.front_pos)
        if isinstance(ahead, Key):
            super().step(Actions.pickup)
        elif isinstance(ahead, Door) and not ahead.is_open:
            super().step(Actions.toggle)  # MiniGrid opens it only for an agent with the key
        super().step(Actions.forward)
        self.step_count = steps + 1  # one move of ours may be two of MiniGrid's
        reward = self.to_goal[before] - self.to_goal[self.state.agent]
        return self.gen_obs(), float(reward), False, self.step_count >= self.max_steps, {}
