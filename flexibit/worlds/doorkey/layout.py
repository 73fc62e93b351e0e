"""DoorKey maps: reading one from ASCII, and distances on it."""

from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import NamedTuple

Cell = tuple[int, int]

PAPER_LAYOUT = """
..D.
..#.
..#.
..#G
"""
MAX_CELLS = 256

# In MiniGrid's order of directions. y grows downwards.
MOVES: dict[str, Cell] = {"right": (1, 0), "down": (0, 1), "left": (-1, 0), "up": (0, -1)}


class State(NamedTuple):
    """A held key shares the agent's cell. Whether the door has been opened is not observed."""

    agent: Cell
    key: Cell
    opened: bool = False


@dataclass(frozen=True)
class Layout:
    """A map whose cells run from (1, 1), top left. ``room`` is where agent and key start."""

    width: int
    height: int
    floor: frozenset[Cell]
    door: Cell
    goal: Cell
    room: tuple[Cell, ...]

    @cached_property
    def cells(self) -> tuple[Cell, ...]:
        """Every cell, walls included, in the order of their tokens."""
        return tuple((x + 1, y + 1) for x in range(self.width) for y in range(self.height))


@lru_cache(maxsize=1024)
def distances(origin: Cell, floor: frozenset[Cell]) -> dict[Cell, int]:
    """The length of the shortest path to each cell that can be reached."""
    found, queue = {origin: 0}, [origin]
    for x, y in queue:
        for dx, dy in MOVES.values():
            cell = (x + dx, y + dy)
            if cell in floor and cell not in found:
                found[cell] = found[x, y] + 1
                queue.append(cell)
    return found


def parse(text: str) -> Layout:
    """Read rows of ``.`` (floor), ``#`` (wall), one ``D`` and one ``G``. Spaces are ignored."""
    rows = ["".join(line.split()) for line in text.splitlines() if line.strip()]
    for y, row in enumerate(rows, 1):
        if len(row) != len(rows[0]):
            raise ValueError(
                f"The map is ragged: row {y} has {len(row)} cells and row 1 has {len(rows[0])}"
            )
    marks = {(x, y): mark for y, row in enumerate(rows, 1) for x, mark in enumerate(row, 1)}
    if len(marks) > MAX_CELLS:
        raise ValueError(f"The map has {len(marks)} cells; the limit is {MAX_CELLS}")
    for cell, mark in marks.items():
        if mark not in ".#DG":
            raise ValueError(f"The map has {mark!r} at {cell}; use only . # D and G")

    def only(mark: str, name: str) -> Cell:
        found = [cell for cell in marks if marks[cell] == mark]
        if len(found) != 1:
            raise ValueError(f"The map needs exactly one {name} {mark}, and has {len(found)}")
        return found[0]

    door, goal = only("D", "door"), only("G", "goal")
    floor = frozenset(cell for cell in marks if marks[cell] != "#")
    connected = distances(goal, floor)
    if door not in connected:
        raise ValueError("The map is unsolvable: no path leads from the door to the goal")
    room = sorted(connected.keys() - distances(goal, floor - {door}).keys() - {door})
    if len(room) < 2:
        raise ValueError(
            "The map is unsolvable: the door must shut off a starting room from the goal, "
            f"with a cell each for the agent and the key, and it shuts off {len(room)}"
        )
    if not distances(room[0], floor - {door}).keys() >= set(room):
        raise ValueError("The map is unsolvable: the locked door splits the starting room in two")
    return Layout(len(rows[0]), len(rows), floor, door, goal, tuple(room))
