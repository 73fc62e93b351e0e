"""The core's factors and schema, with real values and with what is known of how episodes run.

The chapter is *Bring your own data*.
"""

import math
import re
import unicodedata
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property
from numbers import Real
from typing import Any, Literal

import numpy as np

from ..core import data as core
from ..core.data import preview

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


def first(wrong: Any) -> int | None:
    """The index of the first true entry, if there is one."""
    indices = np.flatnonzero(wrong)
    return int(indices[0]) if len(indices) else None


def tidy_text(text: str) -> str:
    """One spelling for texts that print alike: composed accents, single spaces, nothing unseen."""
    composed = unicodedata.normalize("NFC", INVISIBLE.sub("", text))
    return " ".join(composed.split())


def as_label(value: Any) -> Any:
    """Spell a label one way: NumPy scalars become plain ones and lists become tuples."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    return tuple(map(as_label, value)) if isinstance(value, list | tuple) else value


@dataclass(frozen=True)
class Factor(core.Factor):
    """One token of a timestep.

    Attributes:
        name: what queries and tables call it.
        role: ``"state"`` or ``"action"``.
        labels: the values of a categorical factor, whose tokens are indices into them. A continuous
            factor has none: its tokens are numbers, in the user's own units.
        low: the least value of a continuous factor.
        high: its greatest.
    """

    labels: tuple[Hashable, ...] | None = None  # type: ignore[assignment]
    low: float = -math.inf
    high: float = math.inf

    def __post_init__(self) -> None:
        self.check_size(self.name, self.size)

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

    @property
    def size(self) -> int:
        """How many labels it has."""
        return len(self.labels or ())

    def token(self, value: Any) -> float:
        """The token that stands for a label or a number."""
        value = as_label(value)
        if self.labels is not None:
            if isinstance(value, str) and value not in self.labels:
                value = tidy_text(value)
            return super().token(value)
        if not (isinstance(value, Real) and math.isfinite(value)):
            raise ValueError(f"{self.name!r} is continuous, and {value!r} is not a finite number")
        if not self.low <= float(value) <= self.high:
            raise ValueError(f"{value!r} is outside {self.name!r}'s range {self.low}..{self.high}")
        return float(value)

    def label(self, token: float) -> Any:
        """The label or number that a token stands for."""
        return float(token) if self.labels is None else super().label(token)

    def clip(self, value: Any) -> Any:
        """Bring a continuous value into range. A label stays as it is."""
        return min(max(value, self.low), self.high) if self.labels is None else value

    def translate(self, tokens: np.ndarray, to: Factor) -> np.ndarray:
        """These tokens as those of another factor. A label that it lacks becomes NaN."""
        if self.labels is None or self.labels == to.labels:
            return tokens
        their_tokens = {label: token for token, label in enumerate(to.labels or ())}
        lookup = [their_tokens.get(label, np.nan) for label in self.labels]
        lookup.append(np.nan)  # for a token that is NaN already
        return np.take(lookup, np.nan_to_num(tokens, nan=-1).astype(int))


@dataclass(frozen=True)
class Schema(core.Schema):
    """The factors of a timestep, and how episodes of them run.

    A model's schema takes the others from its training data, and a world's from its rules.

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
        map: that of the DoorKey world that the episodes come from, if they do.
    """

    factors: tuple[Factor, ...]
    returns: tuple[float, ...] | None = None
    best_return: float | None = None
    longest: int | None = None
    ends: bool = False
    final_state: bool = False
    horizon: int | None = None
    map: str | None = None

    def __post_init__(self) -> None:
        if len(self.factors) > MAX_FACTORS:
            raise ValueError(f"There are {len(self.factors):,} factors; the limit is {MAX_FACTORS}")
        labels = sum(factor.size for factor in self.factors)
        if labels > MAX_ALL_LABELS:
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

    @cached_property
    def states(self) -> tuple[Factor, ...]:
        return tuple(factor for factor in self.factors if factor.role == "state")

    @cached_property
    def actions(self) -> tuple[Factor, ...]:
        return tuple(factor for factor in self.factors if factor.role == "action")

    @property
    def continuous_columns(self) -> list[int]:
        return [i for i, factor in enumerate(self.factors) if factor.labels is None]

    def translate(self, tokens: np.ndarray, to: Sequence[Factor]) -> np.ndarray:
        """Tokens ``[..., F]`` as those of other factors, matched by name and by label."""
        translated = []
        for factor in to:
            column = self.index(factor.name)
            translated.append(self.factors[column].translate(tokens[..., column], factor))
        return np.stack(translated, -1)

    def check_matches(self, other: Schema, what: str, labels: bool = True) -> None:
        """Refuse the schema of ``what`` unless it has these factors, naming one that differs."""
        for name in other.names:
            if name not in self.names:
                raise ValueError(
                    f"Factor {name!r} is in {what}, but the model has only {preview(self.names)}"
                )
        for mine in self.factors:
            if mine.name not in other.names:
                raise ValueError(f"The model's factor {mine.name!r} is missing from {what}")
            theirs = other.factors[other.index(mine.name)]
            if (theirs.kind, theirs.role) != (mine.kind, mine.role):
                raise ValueError(
                    f"Factor {mine.name!r} is a {mine.kind} {mine.role} in the model "
                    f"but a {theirs.kind} {theirs.role} in {what}"
                )
            if labels and theirs.labels != mine.labels:
                raise ValueError(
                    f"Factor {mine.name!r} takes {preview(mine.labels or ())} in the model "
                    f"but {preview(theirs.labels or ())} in {what}"
                )
        if labels and other.names != self.names:
            raise ValueError(f"The model orders its factors {self.names}, but {what} {other.names}")
