"""What one timestep is made of: named factors, each a part of the state or of the action."""

from __future__ import annotations

import math
import re
import unicodedata
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any, Literal

import numpy as np

MAX_LABELS = 1_000
MAX_FACTORS = 256
MAX_ALL_LABELS = 10_000

# Characters that print as nothing. Joiners and selectors do shape emoji and many scripts, so
# those are kept after any but a Latin character.
INVISIBLE = re.compile(
    r"[\0-\x08\x7f\xad\u034f\u061c\u180e\u200b-\u200f\u202a-\u202e\u2060-\u206f\ufe0e\ufe0f\ufeff]"
    r"(?<![^\0-\u024f\u200b-\u200d][\u200c\u200d\ufe0e\ufe0f])"
)

Role = Literal["state", "action"]


def preview(items: Sequence[Any], most: int = 16) -> str:
    """List a few items for an error message."""
    return ", ".join(map(repr, items[:most])) + (", ..." if len(items) > most else "")


def whole(name: str, value: Any, least: int = 1) -> int:
    """An argument that must be a whole number, as a plain int."""
    if not isinstance(value, Integral) or value < least:
        raise ValueError(f"{name} must be a whole number, {least} or more, not {value!r}")
    return int(value)


def first(wrong: Any) -> int | None:
    """The index of the first true entry, if there is one."""
    found = np.flatnonzero(wrong)
    return int(found[0]) if len(found) else None


def tidy_text(text: str) -> str:
    """One spelling for texts that print alike: composed accents, single spaces, nothing unseen."""
    return " ".join(unicodedata.normalize("NFC", INVISIBLE.sub("", text)).split())


def as_label(value: Any) -> Any:
    """Spell a label one way: NumPy scalars become plain ones and lists become tuples."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    return tuple(map(as_label, value)) if isinstance(value, list | tuple) else value


@dataclass(frozen=True)
class Factor:
    """One token of a timestep.

    Attributes:
        name: what queries and tables call it.
        role: ``"state"`` or ``"action"``.
        labels: the values of a categorical factor, whose tokens are indices into them. A continuous
            factor has none: its tokens are numbers, in the user's own units.
        low: the least value of a continuous factor.
        high: its greatest.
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
            if isinstance(value, str) and value not in self.labels:
                value = tidy_text(value)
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

    def translate(self, tokens: np.ndarray, to: Factor) -> np.ndarray:
        """These tokens as those of another factor. A label that it lacks becomes NaN."""
        if self.labels is None or self.labels == to.labels:
            return tokens
        known = {label: token for token, label in enumerate(to.labels or ())}
        lookup = np.array([*(known.get(label, np.nan) for label in self.labels), np.nan])
        return lookup[np.nan_to_num(tokens, nan=-1).astype(int)]


@dataclass(frozen=True)
class Schema:
    """The factors of a timestep, and how episodes of them run.

    A model's schema takes the last five from its training data, and a world's from its rules.

    Attributes:
        factors: one or more of the state, and then any of the action.
        rewards: whether steps carry a reward.
        returns: every return that an episode can have, where the world is known well enough.
        best_return: the highest return that was recorded.
        longest: the timesteps in the longest episode.
        ends: whether an episode can end of itself.
        final_state: whether an episode's last timestep is a state with no action.
        horizon: the timesteps in every episode, where a world has declared that. A table never
            does, so it can be asked about past its last step.
    """

    factors: tuple[Factor, ...]
    rewards: bool = True
    returns: tuple[float, ...] | None = None
    best_return: float | None = None
    longest: int | None = None
    ends: bool = False
    final_state: bool = False
    horizon: int | None = None

    def __post_init__(self) -> None:
        if len(self.factors) > MAX_FACTORS:
            raise ValueError(f"There are {len(self.factors):,} factors; the limit is {MAX_FACTORS}")
        if (labels := sum(len(factor.labels or ()) for factor in self.factors)) > MAX_ALL_LABELS:
            raise ValueError(
                f"The factors have {labels:,} labels between them; the limit is {MAX_ALL_LABELS:,}"
            )
        names = self.names
        for name in names:
            if not isinstance(name, str) or name == "return_to_go" or names.count(name) > 1:
                raise ValueError(
                    f"{name!r} cannot name a factor: names are distinct strings, "
                    "and 'return_to_go' is taken"
                )
        if not self.states or self.factors != self.states + self.actions:
            raise ValueError("A schema needs one or more state factors, and then any actions")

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

    def need_actions(self, purpose: str) -> None:
        if not self.actions:
            raise ValueError(f"{purpose} needs actions, and these trajectories came without any")

    def translate(self, tokens: np.ndarray, to: Sequence[Factor]) -> np.ndarray:
        """Tokens ``[..., F]`` as those of other factors, matched by name and by label."""
        columns = [self.index(factor.name) for factor in to]
        pairs = zip(columns, to, strict=True)
        return np.stack([self.factors[c].translate(tokens[..., c], f) for c, f in pairs], -1)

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
