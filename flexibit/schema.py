"""What one timestep is made of: named factors, each a part of the state or of the action."""

from __future__ import annotations

import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any, Literal

import numpy as np

MAX_LABELS = 1_000
MAX_FACTORS = 256

Role = Literal["state", "action"]


def preview(items: Sequence[Any], most: int = 16) -> str:
    """List a few items for an error message."""
    return ", ".join(map(repr, items[:most])) + (", ..." if len(items) > most else "")


def as_label(value: Any) -> Hashable:
    """Spell a label one way: NumPy scalars become plain ones and lists become tuples."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    return tuple(map(as_label, value)) if isinstance(value, list | tuple) else value


@dataclass(frozen=True)
class Factor:
    """One token of a timestep.

    A categorical factor has ``labels`` and its tokens are indices into them. A continuous factor
    has none: its tokens are numbers between ``low`` and ``high``, in the user's own units.
    """

    name: str
    role: Role
    labels: tuple[Hashable, ...] | None = None
    low: float = -math.inf
    high: float = math.inf

    def __post_init__(self) -> None:
        if self.labels is not None:
            self.check_size(self.name, len(self.labels))

    @staticmethod
    def check_size(name: str, labels: int) -> None:
        if labels > MAX_LABELS:
            raise ValueError(
                f"{name!r} has {labels:,} categories and the limit is {MAX_LABELS:,}. "
                "Leave it out if it is an id; declare it continuous if it is a measurement."
            )

    @property
    def kind(self) -> Literal["categorical", "continuous"]:
        return "continuous" if self.labels is None else "categorical"

    def token(self, value: Any) -> float:
        """The token that stands for a label or a number."""
        value = as_label(value)
        if self.labels is not None:
            if value not in self.labels:
                raise ValueError(
                    f"{value!r} is not a value of {self.name!r}, which takes {preview(self.labels)}"
                )
            return self.labels.index(value)
        if not (isinstance(value, Real) and math.isfinite(value)):
            raise ValueError(f"{self.name!r} is continuous, and {value!r} is not a finite number")
        if not self.low <= float(value) <= self.high:
            raise ValueError(f"{value!r} is outside {self.name!r}'s range {self.low}..{self.high}")
        return float(value)

    def clip(self, value: Any) -> Any:
        """Bring a continuous value into range. A label stays as it is."""
        return np.clip(value, self.low, self.high) if self.labels is None else value

    def label(self, token: float) -> Any:
        """The label or number that a token stands for."""
        return float(token) if self.labels is None else self.labels[int(token)]


@dataclass(frozen=True)
class Schema:
    """The factors of a timestep, states first.

    ``rewards`` says whether steps carry a reward. ``returns`` lists every return that a whole
    episode can have, where the world is known well enough to say.
    """

    factors: tuple[Factor, ...]
    rewards: bool = True
    returns: tuple[float, ...] | None = None

    def __post_init__(self) -> None:
        if len(self.factors) > MAX_FACTORS:
            raise ValueError(f"There are {len(self.factors):,} factors; the limit is {MAX_FACTORS}")
        for name in self.names:
            if not isinstance(name, str) or name == "return_to_go" or self.names.count(name) > 1:
                raise ValueError(
                    f"{name!r} cannot name a factor: names are distinct strings, "
                    "and 'return_to_go' is taken"
                )
        if not self.states or not self.actions or self.factors != self.states + self.actions:
            raise ValueError("A schema needs one or more state factors, then one or more actions")

    @property
    def names(self) -> list[str]:
        return [factor.name for factor in self.factors]

    @property
    def states(self) -> tuple[Factor, ...]:
        return tuple(factor for factor in self.factors if factor.role == "state")

    @property
    def actions(self) -> tuple[Factor, ...]:
        return tuple(factor for factor in self.factors if factor.role == "action")

    @property
    def is_state(self) -> np.ndarray:
        """Boolean ``[F]``: which factors belong to the state."""
        return np.array([factor.role == "state" for factor in self.factors])

    def index(self, name: str) -> int:
        if name not in self.names:
            raise ValueError(f"Unknown factor {name!r}; the factors are {preview(self.names)}")
        return self.names.index(name)

    def need_rewards(self, purpose: str) -> None:
        if not self.rewards:
            raise ValueError(f"{purpose} needs rewards, and these trajectories came without any")

    def check_matches(self, other: Schema, what: str, labels: bool = True) -> None:
        """Refuse the schema of ``what`` unless it has these factors, naming one that differs."""
        theirs = {factor.name: factor for factor in other.factors}
        for name in theirs:
            if name not in self.names:
                raise ValueError(
                    f"Factor {name!r} is in {what}, but the model has only {preview(self.names)}"
                )
        for mine in self.factors:
            if mine.name not in theirs:
                raise ValueError(f"The model's factor {mine.name!r} is missing from {what}")
            found = theirs[mine.name]
            if (found.kind, found.role) != (mine.kind, mine.role):
                raise ValueError(
                    f"Factor {mine.name!r} is a {mine.kind} {mine.role} in the model "
                    f"but a {found.kind} {found.role} in {what}"
                )
            if labels and found.labels != mine.labels:
                raise ValueError(
                    f"Factor {mine.name!r} takes {preview(mine.labels or ())} in the model "
                    f"but {preview(found.labels or ())} in {what}"
                )
        if labels and other.names != self.names:
            raise ValueError(f"The model orders its factors {self.names}, but {what} {other.names}")
