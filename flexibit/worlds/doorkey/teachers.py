"""The noisy-rational teachers. Each scores a move with C, and acts with p(a) ∝ exp(β·C(a))."""

from .layout import Cell, Layout, State, distances


def paper(layout: Layout, state: State, move: Cell, after: State) -> int:
    """The fall in shortest-path distance to the key or, once that is held, to the goal."""
    held = state.key == state.agent
    if held:
        distance = distances(layout.goal, layout.floor)
    else:
        distance = distances(state.key, layout.floor - {layout.door})
    return distance[state.agent] - distance[after.agent]


def released(layout: Layout, state: State, move: Cell, after: State) -> int:
    """The authors' code: the fall in Manhattan distance to the key, the door, then the goal."""
    held = state.key == state.agent
    x, y = layout.goal if state.opened else layout.door if held else state.key
    ahead = (state.agent[0] + move[0], state.agent[1] + move[1])
    # It believes that it can walk into the top wall, the left wall and the locked door.
    lands = ahead if 0 in ahead or ahead == layout.door else after.agent
    return abs(state.agent[0] - x) + abs(state.agent[1] - y) - abs(lands[0] - x) - abs(lands[1] - y)


TEACHERS = {"paper": paper, "released": released}
