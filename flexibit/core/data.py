"""Trajectories, and the snippets that are cut from them. The chapter is *Tasks as masks*.

A timestep is made of named factors, such as the agent's cell and its action. One factor at one
timestep is a token, stored as the index of its label. (The paper's masks treat all of a state's
factors as one token.) Tokens are floats, so that NaN can stand for one that is not known: hidden by
a mask, missing from the data, or past an episode's end.

A *timestep* counts from the start of an episode, and a *step* from the start of a snippet.
"""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Integral
from typing import Any, ClassVar, Literal, NamedTuple, Self

import numpy as np
import pandas as pd

CONTEXT = 10  # the timesteps that the paper's model sees at once

Column = int | str
"""What can be predicted at each step. A factor's column is its index, ``schema.index(name)``, and
never its name. Strings are for arrays that a subclass of :class:`Snippets` adds, such as "ends"."""


def check_integer(name: str, value: Any, least: int = 1) -> int:
    """An argument that must be a whole number, as a plain int."""
    if not isinstance(value, Integral) or value < least:
        raise ValueError(f"{name} must be a whole number, {least} or more, not {value!r}")
    return int(value)


def preview(items: Sequence[Any], most: int = 16) -> str:
    """List a few items for an error message."""
    listed = ", ".join(map(repr, items[:most]))
    return listed + ", ..." if len(items) > most else listed


@dataclass(frozen=True)
class Factor:
    """One token of a timestep: a part of the state or of the action, and the labels it can take."""

    name: str
    role: Literal["state", "action"]
    labels: tuple[Hashable, ...]

    def token(self, label: Any) -> float:
        """The token that stands for a label."""
        if label not in self.labels:
            raise ValueError(
                f"{label!r} is not a value of {self.name!r}, which takes {preview(self.labels)}"
            )
        return self.labels.index(label)

    def label(self, token: float) -> Any:
        """The label that a token stands for, or None if it is not known."""
        return None if np.isnan(token) else self.labels[int(token)]


@dataclass(frozen=True)
class Schema:
    """The factors of a timestep, those of the state first, and whether steps carry a reward."""

    factors: tuple[Factor, ...]
    rewards: bool = True

    @property
    def names(self) -> list[str]:
        return [factor.name for factor in self.factors]

    @property
    def is_state(self) -> np.ndarray:
        """Boolean ``[F]``: which factors belong to the state."""
        return np.array([factor.role == "state" for factor in self.factors])

    @property
    def state_columns(self) -> list[Any]:
        return [i for i, factor in enumerate(self.factors) if factor.role == "state"]

    @property
    def action_columns(self) -> list[Any]:
        return [i for i, factor in enumerate(self.factors) if factor.role == "action"]

    def index(self, name: str) -> int:
        if name not in self.names:
            raise ValueError(f"Unknown factor {name!r}; the factors are {preview(self.names)}")
        return self.names.index(name)

    def need_rewards(self, purpose: str) -> None:
        if not self.rewards:
            raise ValueError(f"{purpose} needs rewards, and these trajectories came without any")

    def need_actions(self, purpose: str) -> None:
        if self.is_state.all():
            raise ValueError(f"{purpose} needs actions, and these trajectories came without any")


class Positions(NamedTuple):
    """N places in a batch of snippets. It is an index: ``snippets.tokens[at]`` is ``[N, F]``."""

    rows: np.ndarray  # [N], which snippet
    steps: np.ndarray  # [N], which of its T steps

    @staticmethod
    def at_step(step: int, rows: np.ndarray) -> Positions:
        """One step of each of these snippets."""
        return Positions(rows, np.full_like(rows, step))

    @staticmethod
    def where(condition: Any) -> Positions:
        """Those at which a boolean ``[B, T]`` is true, snippet by snippet."""
        return Positions(*np.nonzero(condition))

    def select(self, which: Any) -> Positions:
        return Positions(self.rows[which], self.steps[which])


@dataclass(frozen=True, eq=False)
class Snippets:
    """A batch of B stretches of episodes, with T steps each.

    With NaN in place of all that is hidden, it is the *evidence* that a predictor is shown.

    Attributes:
        tokens: ``[B, T, F]``.
        returns: ``[B, T]``, the return-to-go: the sum of the rewards from each step on. The paper
            only ever shows that of a snippet's first step.
        times: ``[B, T]``, the timestep that each step has in its episode.
        lengths: ``[B]``, how many of the T steps are real. The others lie past the episode's end.
    """

    tokens: np.ndarray
    returns: np.ndarray
    times: np.ndarray
    lengths: np.ndarray

    BY_STEP: ClassVar[tuple[str, ...]] = ("tokens", "returns")
    """The attributes that hold what is known of each step."""

    @classmethod
    def of(cls, tokens: np.ndarray, return_to_go: Any = np.nan) -> Self:
        """The starts of episodes, of which only tokens ``[B, T, F]`` and returns are known."""
        size, steps, _ = tokens.shape
        returns = np.full((size, steps), np.nan)
        returns[:, 0] = return_to_go
        times = np.tile(np.arange(steps), (size, 1))
        return cls(np.array(tokens, float), returns, times, np.full(size, steps))

    def __len__(self) -> int:
        return len(self.tokens)

    def __getitem__(self, rows: Any) -> Self:
        """Some of the snippets. One of them is a batch of one."""
        if isinstance(rows, Integral):
            rows = [rows]
        return type(self)(*(array[rows] for array in vars(self).values()))

    def repeat(self, n: int) -> Self:
        """A copy, with each snippet n times in a row."""
        return self[np.arange(len(self)).repeat(n)]

    def copy(self) -> Self:
        return self.repeat(1)

    @property
    def steps(self) -> int:
        """T."""
        return self.times.shape[1]

    @property
    def return_to_go(self) -> np.ndarray:
        """``[B]``: the return from each snippet's first step to the end of its episode."""
        return self.returns[:, 0]

    @property
    def timestep(self) -> np.ndarray:
        """``[B]``: where in its episode each snippet starts."""
        return self.times[:, 0]

    @property
    def valid(self) -> Any:
        """Boolean ``[B, T, F]``: where a token is known."""
        return ~np.isnan(self.tokens)

    def column(self, column: Column) -> np.ndarray:
        """``[B, T]``. It is a view, so writing to it changes the snippets."""
        if not isinstance(column, str):
            return self.tokens[:, :, column]
        if column not in self.BY_STEP:
            raise ValueError(f"A factor's column is schema.index({column!r}), and not its name")
        return getattr(self, column)

    def labels(self, schema: Schema, row: int = 0) -> dict[str, list[Any]]:
        """One snippet, for reading: by factor, its label at each step."""
        by_factor = zip(schema.factors, self.tokens[row].T, strict=True)
        return {factor.name: list(map(factor.label, tokens)) for factor, tokens in by_factor}

    def show(self, mask: Any) -> Self:
        """A copy without all that a ``masks.Mask`` hides, so that no predictor can peek at it."""
        returns = np.full_like(self.returns, np.nan)
        returns[:, 0] = np.where(mask.show_return, self.return_to_go, np.nan)
        tokens = np.where(mask.shown, self.tokens, np.nan)
        lengths = np.full(len(self), self.steps)  # where the episode ends is hidden too
        return replace(self, tokens=tokens, returns=returns, lengths=lengths)

    def distinct(self) -> tuple[Self, np.ndarray]:
        """The snippets that differ, and ``[B]``: which of those each one is."""
        flat = np.hstack([array.reshape(len(self), -1) for array in vars(self).values()])
        seen: dict[bytes, int] = {}
        first_alike = [seen.setdefault(row.tobytes(), i) for i, row in enumerate(flat)]
        if len(seen) == len(self):
            return self, np.arange(len(self))
        kept, which = np.unique(first_alike, return_inverse=True)
        return self[kept], which


@dataclass(frozen=True, eq=False, repr=False)
class Trajectories:
    """E episodes, stored end to end. Each of their N steps is a row.

    Attributes:
        tokens: ``[N, F]``.
        rewards: ``[N]``, what each step's action earned.
        lengths: ``[E]``.
    """

    schema: Schema
    tokens: np.ndarray
    rewards: np.ndarray
    lengths: np.ndarray

    def __len__(self) -> int:
        return len(self.lengths)

    @cached_property
    def offsets(self) -> np.ndarray:
        """``[E]``: the row at which each episode starts."""
        return np.cumsum(self.lengths) - self.lengths

    @cached_property
    def last_rows(self) -> np.ndarray:
        """``[E]``: the row at which each episode stops."""
        return np.cumsum(self.lengths) - 1

    @cached_property
    def episode_of(self) -> np.ndarray:
        """``[N]``: each row's episode."""
        return np.arange(len(self)).repeat(self.lengths)

    @cached_property
    def timesteps(self) -> np.ndarray:
        """``[N]``: each row's timestep in its episode."""
        return np.arange(len(self.tokens)) - self.offsets[self.episode_of]

    @cached_property
    def returns_to_go(self) -> np.ndarray:
        """``[N]``: the sum of the rewards from each row to the end of its episode."""
        return self.sum_to_end(self.rewards)

    def sum_to_end(self, values: np.ndarray) -> np.ndarray:
        """``[N]``: the sum of ``values`` from each row to the end of its episode."""
        backwards = pd.Series(values[::-1]).groupby(self.episode_of[::-1])
        return backwards.cumsum(skipna=False).to_numpy()[::-1].copy()

    def windows(self, context: int) -> np.ndarray:
        """The rows at which a snippet may start: any, unless the context holds whole episodes."""
        if self.timesteps.max() < context:
            return self.offsets
        return np.arange(len(self.tokens))

    def snippets(self, context: int, first_rows: np.ndarray) -> Snippets:
        """The ``context`` steps from each of these rows on."""
        return self.gather(first_rows, np.arange(context))

    def gather(self, first_rows: np.ndarray, ahead: np.ndarray) -> Snippets:
        """Snippets of the steps that lie so far ``ahead``, ``[T]`` or ``[B, T]``, of some rows."""
        last_rows = self.last_rows[self.episode_of[first_rows], None]  # [B, 1]
        rows = first_rows[:, None] + ahead  # [B, T]
        is_real = rows <= last_rows
        rows = np.minimum(rows, last_rows)
        tokens = np.where(is_real[..., None], self.tokens[rows], np.nan)
        returns = np.where(is_real, self.returns_to_go[rows], np.nan)
        times = self.timesteps[first_rows, None] + ahead
        return Snippets(tokens, returns, times, is_real.sum(1))
