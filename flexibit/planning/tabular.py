"""A world with tables, such as DoorKey, as a world to plan in."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ..queries.query import Query
from ..worlds.tables import World, tables_of
from .language.choices import Weighted, frozen


class TableWorld:
    """Moves are the world's actions, with its teacher as their prior.

    The start and the target are states by factor, such as ``{"agent": (2, 4), "key": (1, 3)}``.
    A target may leave factors out. It is to be hit at the last timestep, as in the goal task.

    Args:
        world: one with tables and deterministic dynamics.
        start: the first state.
    """

    def __init__(self, world: World, start: Mapping[str, Any]) -> None:
        self.tables = tables = tables_of(world)
        if (tables.probability.max(-1) < 1).any():
            raise ValueError("A plan is a fixed list of moves, so it needs deterministic dynamics")
        self.next_state = tables.next_state[tables.probability >= 1].reshape(tables.policy.shape)
        actions = tables.schema.actions[0].labels or ()
        self._moves = [Weighted(actions, policy) for policy in tables.policy]
        self._after = [dict(zip(actions, row, strict=True)) for row in self.next_state.tolist()]
        self._distances: dict[Any, list[int]] = {}
        starts = np.flatnonzero(self._matching(start) & (tables.start > 0))
        if len(starts) != 1:
            raise ValueError(f"{len(starts)} of the world's starts fit {start!r}; one must")
        self.start = int(starts[0])

    def _matching(self, state: Mapping[str, Any]) -> np.ndarray:
        query = Query(**{name: {0: value} for name, value in state.items()})  # type: ignore[arg-type]
        schema = self.tables.schema
        return self.tables.matching(query.evidence(schema, 1).tokens[:, 0, schema.is_state])[0]

    def moves(self, state: int) -> Weighted[Any]:
        return self._moves[state]

    def apply(self, state: int, move: Any) -> int:
        return self._after[state][move]

    def lengths(self, target: Any) -> int:
        return self.tables.rows - 1

    def target(self, given: Mapping[str, Any]) -> tuple[tuple[str, Any], ...]:
        """Work out every state's distance from the target: the fewest moves, if any will do."""
        far = len(self.next_state)
        steps = np.where(self._matching(given), 0, far)
        while (steps != (nearer := np.minimum(steps, 1 + steps[self.next_state].min(1)))).any():
            steps = nearer
        if steps[self.start] == far:
            raise ValueError(f"No plan can reach {given!r} from this start")
        target = tuple((name, frozen(value)) for name, value in given.items())
        self._distances[target] = steps.tolist()
        return target

    def distance(self, state: int, target: Any) -> int:
        return self._distances[target][state]
