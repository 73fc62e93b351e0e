"""Tasks as masks: each scheme says which tokens are shown and which are predicted."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from .schema import Schema, preview
from .trajectories import Snippets


@dataclass(frozen=True, eq=False)
class Mask:
    """``shown`` and ``target`` broadcast to ``[B, T, F]``, and ``show_return`` to ``[B]``."""

    shown: np.ndarray
    target: np.ndarray
    show_return: np.ndarray | bool = False


class Grid:
    """What a scheme works with: the coordinates of B snippets, and a source of randomness.

    A scheme never sees the tokens. The arrays broadcast against each other to ``shape``.

    Attributes:
        shape: ``(B, T, F)``.
        t: ``[1, T, 1]``, the timestep within the snippet.
        k: the last timestep, T - 1.
        end: ``[B, 1, 1]``, each snippet's last real timestep: k, unless it is padded.
        state: boolean ``[1, 1, F]``, the factors of the state.
        action: boolean ``[1, 1, F]``, the factors of the action.
        rng: a NumPy generator.
    """

    def __init__(self, schema: Schema, valid: np.ndarray, rng: np.random.Generator) -> None:
        self.schema, self.shape, self.rng = schema, valid.shape, rng
        self.k = valid.shape[1] - 1
        self.t = np.arange(self.k + 1)[None, :, None]
        self.end = valid[:, :, :1].sum(1, keepdims=True) - 1
        self.state = schema.is_state[None, None, :]
        self.action = ~self.state

    def pick(self, low: int, high: int | np.ndarray) -> np.ndarray:
        """``[B, 1, 1]``: a uniform integer in low..high, inclusive, for each snippet."""
        return self.rng.integers(low, np.maximum(low, high) + 1, size=(self.shape[0], 1, 1))

    def history(self, i: np.ndarray) -> np.ndarray:
        """The states up to and including step i, and the actions before it."""
        return self.state & (self.t <= i) | self.action & (self.t < i)

    def coins(self) -> np.ndarray:
        """``[B, T, F]``: one uniform number for each whole state and each whole action."""
        return self.rng.random((*self.shape[:2], 2))[:, :, self.action[0, 0].astype(int)]


Scheme = Callable[[Grid], Mask]


def bc(g: Grid) -> Mask:
    """Behavioural cloning: given the history, predict the next action."""
    i = g.pick(0, g.k)
    return Mask(shown=g.history(i), target=g.action & (g.t == i))


def goal(g: Grid) -> Mask:
    """Cloning, with the last state shown too."""
    mask = bc(g)
    return Mask(mask.shown | g.state & (g.t == g.end), mask.target)


def reward(g: Grid) -> Mask:
    """Cloning, with the return-to-go shown too."""
    g.schema.need_rewards("The reward task")
    mask = bc(g)
    return Mask(mask.shown, mask.target, show_return=True)


def waypoint(g: Grid) -> Mask:
    """Cloning, with every third state shown too."""
    mask = bc(g)
    return Mask(mask.shown | g.state & (g.t % 3 == 0), mask.target)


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
    shown = g.state & (g.t == i) | g.action & (g.t == i - 1)
    return Mask(shown, target=g.state & (g.t == i - 1))


def every_task(g: Grid) -> Mask:
    """The paper's ALL: each snippet gets one of the tasks."""
    return mixture(*tasks_for(g.schema))(g)


def random(g: Grid) -> Mask:
    """The paper's RND: hide each state and action at a rate drawn anew for each snippet."""
    rate = g.rng.random((g.shape[0], 1, 1))
    hidden = g.coins() < rate
    return Mask(shown=~hidden, target=hidden, show_return=g.rng.random(g.shape[0]) < 0.5)


def partial(g: Grid) -> Mask:
    """Random masking of single factors, so that a state may be shown in part."""
    rate = g.rng.random((g.shape[0], 1, 1))
    hidden = g.rng.random(g.shape) < rate
    return Mask(shown=~hidden, target=hidden, show_return=g.rng.random(g.shape[0]) < 0.5)


def onward(g: Grid) -> Mask:
    """What joint sampling asks: given the tokens so far and a few later ones, the next few."""
    snippets, steps, factors = g.shape
    place, cut = g.t * factors + np.arange(factors), g.pick(0, steps * factors - 1)
    shown = (place < cut) | (g.coins() < g.rng.random((snippets, 1, 1)) ** 3 / 2)
    return Mask(shown, ~shown & (place < cut + 2 * factors), g.rng.random(snippets) < 0.5)


def opening(g: Grid) -> Mask:
    """Given one factor of the first state, predict the others. Other masks rarely ask this."""
    first = g.state & (g.t == 0)
    shown = first & (np.arange(g.shape[2]) == g.pick(0, len(g.schema.states) - 1))
    return Mask(shown, first & ~shown, g.rng.random(g.shape[0]) < 0.25)


def outcome(g: Grid) -> Mask:
    """Future inference with the return shown, which teaches what a return means."""
    mask = future(g)
    return Mask(mask.shown, mask.target, show_return=True)


def fixed_rate(rate: float) -> Scheme:
    """Random masking at one fixed rate, as in BERT."""

    def fixed(g: Grid) -> Mask:
        hidden = g.coins() < rate
        return Mask(shown=~hidden, target=hidden, show_return=g.rng.random(g.shape[0]) < 0.5)

    return fixed


def mixture(*schemes: str | Scheme) -> Scheme:
    """A scheme that gives each snippet one of these, uniformly."""

    def mixed(g: Grid) -> Mask:
        masks = [_run(scheme, g) for scheme in schemes]
        choice = g.rng.integers(len(masks), size=g.shape[0]), np.arange(g.shape[0])
        return Mask(
            np.stack([mask.shown for mask in masks])[choice],
            np.stack([mask.target for mask in masks])[choice],
            np.stack([mask.show_return for mask in masks])[choice],
        )

    return mixed


TASKS: dict[str, Scheme] = {
    task.__name__: task for task in (bc, goal, reward, waypoint, future, past, forward, inverse)
}
SCHEMES: dict[str, Scheme] = {**TASKS, "all": every_task, "random": random}
EXTRAS: dict[str, Scheme] = {each.__name__: each for each in (partial, onward, opening, outcome)}
"""Schemes that the paper does not have."""


def tasks_for(schema: Schema) -> list[str]:
    """The names of the tasks that data of this schema can pose."""
    return [task for task in TASKS if schema.rewards or task != "reward"]


def name_of(scheme: str | Scheme) -> str:
    return scheme if isinstance(scheme, str) else getattr(scheme, "__name__", "custom")


def draw(scheme: str | Scheme, schema: Schema, batch: Snippets, rng: np.random.Generator) -> Mask:
    """Draw a full-size mask for each snippet. Padding is neither shown nor predicted."""
    valid = batch.valid
    mask = _run(scheme, Grid(schema, valid, rng))
    show_return = np.logical_and(mask.show_return, schema.rewards)
    return Mask(mask.shown & valid, mask.target & valid, show_return)


def _run(scheme: str | Scheme, g: Grid) -> Mask:
    """Call a scheme, or the scheme of that name, and check what it gives."""
    name = name_of(scheme)
    if isinstance(scheme, str):
        named = SCHEMES | EXTRAS
        if scheme not in named:
            raise ValueError(f"Unknown scheme {scheme!r}; the names are {preview(list(named))}")
        scheme = named[scheme]
    mask = scheme(g)
    if not isinstance(mask, Mask):
        raise TypeError(f"Scheme {name!r} must return a Mask, not {type(mask).__name__}")
    try:
        shown = np.broadcast_to(np.asarray(mask.shown, bool), g.shape)
        target = np.broadcast_to(np.asarray(mask.target, bool), g.shape)
        show_return = np.broadcast_to(np.asarray(mask.show_return, bool), g.shape[:1])
    except ValueError as error:
        raise ValueError(f"Scheme {name!r} gave a mask that does not fit {g.shape}") from error
    if (shown & target).any():
        raise ValueError(f"Scheme {name!r} shows a token that it also asks the model to predict")
    return Mask(shown, target, show_return)
