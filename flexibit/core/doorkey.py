"""The paper's world: fetch the key, open the door, go to the goal. See *The DoorKey world*.

The agent and the key start on two cells of the left room. An episode always has ten steps. A move
earns its fall in distance to the goal: 1, 0 or -1. The data come from a noisy-rational teacher.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from .data import Factor, Schema
from .worlds import Tables

Cell = tuple[int, int]
"""x and y. The top left cell is (1, 1), and y grows downwards."""

PAPER_LAYOUT = """
..D.
..#.
..#.
..#G
"""
MOVES: dict[str, Cell] = {"right": (1, 0), "down": (0, 1), "left": (-1, 0), "up": (0, -1)}


class State(NamedTuple):
    """A held key shares the agent's cell.

    No token shows whether the door has been ``opened``, and neither the rules nor the paper's
    teacher go by it. The teacher in the authors' code does, and so do pictures of the world.
    """

    agent: Cell
    key: Cell
    opened: bool = False


@lru_cache(maxsize=1024)
def distances(origin: Cell, floor: frozenset[Cell]) -> dict[Cell, int]:
    """The length of the shortest path to each cell that can be reached, by breadth-first search."""
    distance = {origin: 0}
    queue = [origin]
    for x, y in queue:
        for dx, dy in MOVES.values():
            cell = (x + dx, y + dy)
            if cell in floor and cell not in distance:
                distance[cell] = distance[x, y] + 1
                queue.append(cell)
    return distance


@dataclass(frozen=True)
class Layout:
    """A map. The ``floor`` is every cell but the walls."""

    width: int
    height: int
    floor: frozenset[Cell]
    door: Cell
    goal: Cell

    @staticmethod
    def parse(text: str) -> Layout:
        """Read rows of ``.`` (floor), ``#`` (wall), one ``D`` (door) and one ``G`` (goal)."""
        rows = text.split()
        marks = {(x, y): mark for y, row in enumerate(rows, 1) for x, mark in enumerate(row, 1)}
        floor = frozenset(cell for cell, mark in marks.items() if mark != "#")
        cell_of = {mark: cell for cell, mark in marks.items()}
        return Layout(len(rows[0]), len(rows), floor, cell_of["D"], cell_of["G"])

    @cached_property
    def cells(self) -> tuple[Cell, ...]:
        """Every cell, walls included, in the order of their tokens."""
        return tuple((x + 1, y + 1) for x in range(self.width) for y in range(self.height))

    @cached_property
    def room(self) -> tuple[Cell, ...]:
        """The cells that the locked door shuts off from the goal."""
        with_door_open = distances(self.goal, self.floor).keys()
        with_door_locked = distances(self.goal, self.floor - {self.door}).keys()
        return tuple(sorted(with_door_open - with_door_locked - {self.door}))

    @cached_property
    def starts(self) -> list[State]:
        return [State(agent, key) for agent in self.room for key in self.room if agent != key]

    def step(self, state: State, move: Cell) -> tuple[State, int]:
        """The rules: the next state, and the reward. Stepping on the key picks it up."""
        has_key = state.key == state.agent
        ahead = (state.agent[0] + move[0], state.agent[1] + move[1])
        if ahead not in self.floor or (ahead == self.door and not has_key):
            return state, 0
        key = ahead if has_key else state.key
        to_goal = distances(self.goal, self.floor)
        reward = to_goal[state.agent] - to_goal[ahead]
        return State(ahead, key, state.opened or ahead == self.door), reward


Teacher = Callable[[Layout, State, Cell, State], int]
"""Scores a move, given the states before and after it. Then p(move) ∝ exp(beta * score)."""


def paper_teacher(layout: Layout, state: State, move: Cell, after: State) -> int:
    """The fall in distance to the key or, once that is held, to the goal."""
    if state.key == state.agent:
        distance = distances(layout.goal, layout.floor)
    else:
        distance = distances(state.key, layout.floor - {layout.door})
    return distance[state.agent] - distance[after.agent]


class DoorKey:
    """The world and its teacher, as ``tables``. Row s of those is the state ``states[s]``."""

    def __init__(
        self,
        layout: str = PAPER_LAYOUT,
        teacher: Teacher = paper_teacher,
        beta: float = 1.0,
        horizon: int = 10,
    ) -> None:
        self.layout = Layout.parse(layout)
        self.states = list(self.layout.starts)
        index = {state: i for i, state in enumerate(self.states)}
        moves = []
        for state in self.states:  # the list grows as new states are reached
            for move in MOVES.values():
                after, reward = self.layout.step(state, move)
                if after not in index:
                    index[after] = len(self.states)
                    self.states.append(after)
                moves.append((index[after], reward, teacher(self.layout, state, move, after)))
        next_state, rewards, scores = np.array(moves).T.reshape(3, -1, len(MOVES))  # each [S, A]

        cells = self.layout.cells
        factors = (
            Factor("agent", "state", cells),
            Factor("key", "state", cells),
            Factor("action", "action", tuple(MOVES)),
        )
        is_start = np.arange(len(self.states)) < len(self.layout.starts)
        self.tables = Tables(
            Schema(factors),
            horizon,
            start=is_start / is_start.sum(),
            policy=softmax(beta * scores, axis=1),
            next_state=next_state[..., None],  # every move has one outcome
            probability=np.ones((*rewards.shape, 1)),
            reward=rewards[..., None].astype(float),
            tokens=np.array([[cells.index(s.agent), cells.index(s.key)] for s in self.states]),
        )
