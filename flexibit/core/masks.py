"""Tasks as masks: the paper's Figure 1. The chapter is *Tasks as masks*.

A *scheme* is a function that takes a :class:`Grid` and draws a :class:`Mask` for each snippet of a
batch. It says which tokens are shown and which are the targets. A token may be neither.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from .data import Schema, Snippets


@dataclass(frozen=True, eq=False)
class Mask:
    """What is shown of B snippets, and what is to be predicted.

    Attributes:
        shown: boolean, broadcasting to ``[B, T, F]``: the tokens that are shown.
        target: the same, for those that are predicted.
        show_return: boolean, broadcasting to ``[B]``: show the return-to-go.
    """

    shown: np.ndarray
    target: np.ndarray
    show_return: np.ndarray | bool = False


Scheme = Callable[["Grid"], Mask]


class Grid:
    """What a scheme works with: the coordinates of B snippets, and a source of randomness.

    A scheme never sees the tokens. It combines these arrays, which broadcast to ``shape``. For
    example, ``g.state & (g.t == 0)`` marks the first state of every snippet.

    Attributes:
        schema: of the data.
        shape: ``(B, T, F)``.
        t: ``[1, T, 1]``, the step within the snippet.
        k: the last of those, T - 1, as the paper calls it.
        end: ``[B, 1, 1]``, each snippet's last real step: k, unless its episode ends sooner.
        state: boolean ``[1, 1, F]``, the factors of the state.
        action: boolean ``[1, 1, F]``, the factors of the action.
        rng: a NumPy generator.
    """

    def __init__(self, schema: Schema, batch: Snippets, rng: np.random.Generator) -> None:
        self.schema = schema
        self.shape = batch.tokens.shape
        self.t = np.arange(batch.steps)[None, :, None]
        self.k = batch.steps - 1
        self.end = batch.lengths[:, None, None] - 1
        self.state = schema.is_state[None, None, :]
        self.action = ~self.state
        self.rng = rng

    def pick(self, low: int, high: int | np.ndarray) -> np.ndarray:
        """Draw a whole number for each snippet.

        Args:
            low: the least.
            high: the greatest, which is included.

        Returns:
            ``[B, 1, 1]``.
        """
        return self.rng.integers(low, np.maximum(low, high) + 1, size=(self.shape[0], 1, 1))

    def chance(self, p: float) -> np.ndarray:
        """Toss a coin for each snippet.

        Args:
            p: the chance of true.

        Returns:
            Boolean ``[B]``.
        """
        return self.rng.random(int(self.shape[0])) < p

    def coins(self) -> np.ndarray:
        """Draw a number from U(0, 1) for each state and each action. Its factors all share it.

        Returns:
            ``[B, T, F]``.
        """
        draws = self.rng.random((*self.shape[:2], 2))
        return np.where(self.state, draws[..., :1], draws[..., 1:])

    def history(self, i: np.ndarray) -> np.ndarray:
        """Mark what an agent has seen when it chooses action i.

        Args:
            i: the present step.

        Returns:
            The states up to and including it, and the actions before it.
        """
        return self.state & (self.t <= i) | self.action & (self.t < i)

    def apply(self: Self, scheme: Callable[[Self], Mask]) -> Any:
        """Call a scheme, check its mask, and bring that to full size."""
        mask = scheme(self)
        name = name_of(scheme)
        if not isinstance(mask, Mask):
            raise TypeError(f"Scheme {name!r} must return a Mask, not {type(mask).__name__}")
        try:
            mask = self.full_size(mask)
        except ValueError as error:
            raise ValueError(
                f"Scheme {name!r} gave a mask that does not fit {self.shape}"
            ) from error
        if (mask.shown & mask.target).any():
            raise ValueError(
                f"Scheme {name!r} shows a token that it also asks the model to predict"
            )
        return mask

    def full_size(self, mask: Mask) -> Mask:
        return Mask(
            shown=broadcast(mask.shown, self.shape),
            target=broadcast(mask.target, self.shape),
            show_return=broadcast(mask.show_return, self.shape[0]),
        )


def broadcast(flags: Any, shape: Any) -> np.ndarray:
    return np.broadcast_to(np.asarray(flags, bool), shape)


def name_of(scheme: Any) -> str:
    return getattr(scheme, "__name__", "custom")


def bc(g: Grid) -> Mask:
    """Behavioural cloning: given the history, predict the next action."""
    g.schema.need_actions("Cloning")
    i = g.pick(0, g.k)
    return Mask(shown=g.history(i), target=g.action & (g.t == i))


def goal(g: Grid) -> Mask:
    """Cloning, with the last state shown too."""
    mask = bc(g)
    last_state = g.state & (g.t == g.end)
    return Mask(mask.shown | last_state, mask.target)


def reward(g: Grid) -> Mask:
    """Cloning, with the return-to-go shown too."""
    g.schema.need_rewards("The reward task")
    mask = bc(g)
    return Mask(mask.shown, mask.target, show_return=True)


def waypoint(g: Grid) -> Mask:
    """Cloning, with every third state shown too."""
    mask = bc(g)
    waypoints = g.state & (g.t % 3 == 0)
    return Mask(mask.shown | waypoints, mask.target)


def future(g: Grid) -> Mask:
    """Given the history, predict everything after it."""
    shown = g.history(g.pick(0, g.k))
    return Mask(shown, target=~shown)


def past(g: Grid) -> Mask:
    """Given everything from step i on, predict everything before it."""
    i = g.pick(1, g.end)
    return Mask(shown=g.t >= i, target=g.t < i)


def forward(g: Grid) -> Mask:
    """Given one state and its action, predict the next state."""
    i = g.pick(0, g.k - 1)
    return Mask(shown=g.t == i, target=g.state & (g.t == i + 1))


def inverse(g: Grid) -> Mask:
    """Given one state and the action that led to it, predict the state before."""
    i = g.pick(1, g.k)
    state = g.state & (g.t == i)
    action_before = g.action & (g.t == i - 1)
    return Mask(shown=state | action_before, target=g.state & (g.t == i - 1))


TASKS: dict[str, Scheme] = {
    task.__name__: task for task in (bc, goal, reward, waypoint, future, past, forward, inverse)
}
"""The paper's eight tasks."""


def tasks_for(schema: Schema) -> list[str]:
    """The tasks that data can pose.

    Args:
        schema: of the data.

    Returns:
        The tasks' names. Four of them need actions, and one of those needs rewards.
    """
    if not schema.action_columns:
        return ["future", "past", "forward", "inverse"]
    return [name for name in TASKS if schema.rewards or name != "reward"]


def every_task(g: Grid) -> Mask:
    """The paper's ALL: each snippet gets one of the tasks."""
    tasks = [TASKS[name] for name in tasks_for(g.schema)]
    return mixture(*tasks)(g)


def random(g: Grid) -> Mask:
    """The paper's RND: hide each state and action at a rate drawn anew for each snippet."""
    rate = g.rng.random((g.shape[0], 1, 1))
    hidden = g.coins() < rate
    return Mask(shown=~hidden, target=hidden, show_return=g.chance(0.5))


def mixture(*schemes: Scheme) -> Scheme:
    """The scheme that gives each snippet one of these, at random."""

    def mixed(g: Grid) -> Mask:
        # Every scheme masks every snippet, and each snippet then takes all its fields from one.
        masks = [g.apply(scheme) for scheme in schemes]
        rows = np.arange(g.shape[0])
        chosen = g.rng.integers(len(masks), size=len(rows))
        fields = {}
        for name in vars(masks[0]):
            options = np.stack([getattr(mask, name) for mask in masks])  # [schemes, B, ...]
            fields[name] = options[chosen, rows]
        return replace(masks[0], **fields)

    return mixed


def draw(scheme: Scheme, schema: Schema, batch: Snippets, rng: np.random.Generator) -> Mask:
    """A full-size mask for each snippet. What the data lack is neither shown nor a target."""
    mask = Grid(schema, batch, rng).apply(scheme)
    return within_data(mask, schema, batch)


def within_data(mask: Any, schema: Schema, batch: Snippets) -> Any:
    return replace(
        mask,
        shown=mask.shown & batch.valid,
        target=mask.target & batch.valid,
        show_return=mask.show_return & schema.rewards,
    )


Targets = dict[Any, np.ndarray]
"""By column, ``[B, T]``: the true value of each target, and NaN at every other step."""


def targets(batch: Snippets, mask: Mask) -> Targets:
    tokens = np.where(mask.target, batch.tokens, np.nan)
    return {column: tokens[..., column] for column in range(tokens.shape[2])}
