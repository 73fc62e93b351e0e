"""What a scheme works with, and how the mask that it gives is checked and fitted to the data."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from .data.schema import Schema
from .data.snippets import CUT, END, REWARD, Mask, Snippets


class Grid:
    """What a scheme works with: the coordinates of B snippets, and a source of randomness.

    A scheme never sees the tokens. The arrays broadcast against each other to ``shape``.

    Attributes:
        schema: of the data.
        shape: ``(B, T, F)``.
        t: ``[1, T, 1]``, the slot. Slots hold steps in a row, unless the recipe has a reach.
        k: the last slot, T - 1.
        end: ``[B, 1, 1]``, each snippet's last real slot: k, unless it is padded.
        start: ``[B, 1, 1]``, the timestep in its episode at which each snippet starts.
        state: boolean ``[1, 1, F]``, the factors of the state.
        action: boolean ``[1, 1, F]``, the factors of the action.
        rng: a NumPy generator.
    """

    def __init__(self, schema: Schema, batch: Snippets, rng: np.random.Generator) -> None:
        self.schema, self.shape, self.rng = schema, batch.tokens.shape, rng
        self.k = batch.steps - 1
        self.t = np.arange(self.k + 1)[None, :, None]
        self.end = batch.lengths[:, None, None] - 1
        self.start = batch.timestep[:, None, None]
        self.state = schema.is_state[None, None, :]
        self.action = ~self.state

    def pick(self, low: int, high: int | np.ndarray) -> np.ndarray:
        """Draw a whole number for each snippet.

        Args:
            low: the least.
            high: the greatest, which is included.

        Returns:
            ``[B, 1, 1]``.
        """
        return self.rng.integers(low, np.maximum(low, high) + 1, size=(self.shape[0], 1, 1))

    def history(self, i: np.ndarray) -> np.ndarray:
        """Mark what has happened.

        Args:
            i: the present step.

        Returns:
            The states up to and including it, and the actions before it.
        """
        return self.state & (self.t <= i) | self.action & (self.t < i)

    def coins(self) -> np.ndarray:
        """Draw one uniform number for each whole state and each whole action.

        Returns:
            ``[B, T, F]``.
        """
        return self.rng.random((*self.shape[:2], 2))[:, :, self.action[0, 0].astype(int)]

    def chance(self, p: float) -> np.ndarray:
        """Toss a coin for each snippet.

        Args:
            p: the chance of true.

        Returns:
            Boolean ``[B]``.
        """
        return self.rng.random(size=self.shape[:1]) < p

    def part_of_state(self) -> np.ndarray:
        """Choose the whole state, its first few factors, or any few.

        Returns:
            Boolean ``[B, F]``.
        """
        (size, _, factors), states = self.shape, len(self.schema.states)
        first_few = np.arange(factors) < np.floor((states + 1) ** self.rng.random((size, 1)))
        any_few = self.rng.random((size, factors)) < self.rng.random((size, 1)) ** 2
        any_few[np.arange(size), self.rng.integers(states, size=size)] = True
        return self.state[0] & np.choose(self.pick(0, 2)[:, 0], [True, first_few, any_few])


Scheme = Callable[[Grid], Mask]


def name_of(scheme: str | Scheme) -> str:
    return scheme if isinstance(scheme, str) else getattr(scheme, "__name__", "custom")


def checked(scheme: Scheme, g: Grid) -> Mask:
    """Call a scheme, and bring what it gives to full size."""
    name, mask = name_of(scheme), scheme(g)
    if not isinstance(mask, Mask):
        raise TypeError(f"Scheme {name!r} must return a Mask, not {type(mask).__name__}")
    each = g.shape[:1]
    shapes = g.shape, g.shape, each, g.shape[::2], each, each, g.shape[:2], each
    try:
        parts = zip(vars(mask).values(), shapes, strict=True)
        mask = Mask(*(np.broadcast_to(np.asarray(part, bool), shape) for part, shape in parts))
    except ValueError as error:
        raise ValueError(f"Scheme {name!r} gave a mask that does not fit {g.shape}") from error
    if (mask.shown & mask.target).any():
        raise ValueError(f"Scheme {name!r} shows a token that it also asks the model to predict")
    return mask


def fitted(mask: Mask, g: Grid, batch: Snippets) -> Mask:
    """Leave out what the snippets lack, and work out which ends and rewards are shown."""
    schema, valid = g.schema, batch.valid
    # Asked to show what lies past an episode's end, we show that it has stopped. To show nothing
    # would teach that a hidden token is a sign of the end.
    beyond = (g.t > g.end) | schema.final_state & g.action & (g.t == g.end)
    # A reward is told once the state that it led to is, and every state before that one.
    history = np.logical_and.accumulate((mask.shown | g.action).all(-1), axis=1)
    told = np.pad(history[:, 1:], [(0, 0), (0, 1)])
    told &= np.reshape(mask.accounts & mask.show_return, (-1, 1))
    return replace(
        mask,
        show_rewards=(told | mask.show_rewards) & schema.rewards,
        shown=mask.shown & valid,
        target=mask.target & valid,
        show_return=np.logical_and(mask.show_return, schema.rewards),
        show_end=(mask.shown & beyond).any((1, 2)) & schema.ends,
    )


def must_go_on(schema: Schema, evidence: Snippets) -> np.ndarray:
    """Boolean ``[B, T]``: the steps after which the evidence shows that there is more."""
    valid, times = evidence.valid, evidence.times
    latest = np.maximum((times * (valid.any(-1) | evidence.stops)).max(1), evidence.goal_step)
    return (times < latest[:, None]) | schema.final_state & valid[:, :, ~schema.is_state].any(-1)


def targets(schema: Schema, batch: Snippets, mask: Mask) -> np.ndarray:
    """``[B, T, F + 3]``: the cells to predict, and NaN elsewhere.

    A mask that asks for states asks where the episode ends too. A cut is no ending to learn.
    """
    asked, states = np.zeros(batch.cells.shape, bool), mask.target[:, :, schema.is_state]
    imagines = np.reshape(states.any((1, 2)) | ~mask.target.any((1, 2)), (-1, 1)) & states.any()
    asked[..., :END] = mask.target
    if schema.ends:
        told = must_go_on(schema, batch.show(mask)) | np.reshape(mask.show_end, (-1, 1))
        asked[..., END] = imagines & ~told & (batch.cells[..., END] < CUT)
    unpaid = np.reshape(mask.accounts & ~np.asarray(mask.show_return), (-1, 1))
    asked[..., REWARD] = imagines & unpaid & mask.shown[:, :, 0] & ~np.asarray(mask.show_rewards)
    return np.where(asked, batch.cells, np.nan)
