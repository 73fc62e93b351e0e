"""The one interface that the network and exact inference share."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np
import pandas as pd

from .data.schema import Schema, preview
from .data.snippets import Snippets
from .heads import Head, Labels, Numbers, head_of
from .heads import divergence as divergence
from .heads import draw_index as draw_index


class Beliefs(dict[str, np.ndarray]):
    """By factor name, a distribution for each timestep, given that the episode gets that far.

    Attributes:
        ends: ``[..., T, 2]``: the chance that the episode goes on after each step, and that it
            terminates there. None if episodes never do.
        rewards: the distribution of each step's reward, from a predictor that has one.
    """

    def __init__(self, schema: Schema, columns: Sequence[Any]) -> None:
        """From a belief for each column, or None where there is none."""
        *factors, self.ends, self.rewards, _ = columns
        pairs = zip(schema.names, factors, strict=True)
        super().__init__({name: belief for name, belief in pairs if belief is not None})
        self.schema = schema

    @property
    def reached(self) -> np.ndarray:
        """``[..., T]``: the chance that the episode gets as far as each timestep."""
        reached = np.ones(next(iter(self.values())).shape[:-1])
        if self.ends is not None:
            reached[..., 1:] = self.ends[..., :-1, 0].cumprod(-1)
        return reached

    def to_frame(self) -> pd.DataFrame:
        """Write marginals out as a tidy table.

        Returns:
            For each ``t`` and ``factor``, a row for each ``label`` with its ``probability``, or
            one with a ``mean`` and a ``deviation``. Where episodes end, ``reached`` is there too.
        """
        parts = []
        for name, belief in self.items():
            labels, t = self.schema.factors[self.schema.index(name)].labels, np.arange(len(belief))
            rows: dict[str, Any] = {"t": t.repeat(len(labels or [0])), "factor": name}
            if labels is None:
                rows |= {"mean": belief[:, 0], "deviation": belief[:, 1]}
            else:
                listed = pd.Series(labels * len(t), dtype=object)
                rows |= {"label": listed, "probability": belief.ravel()}
            parts.append(pd.DataFrame(rows))
        table = pd.concat(parts).sort_values("t", kind="stable", ignore_index=True)
        return table if self.ends is None else table.assign(reached=self.reached[table.t])

    def __missing__(self, name: str) -> np.ndarray:
        raise KeyError(f"{name!r} is not among the factors predicted, {preview(list(self))}")


class Predictor(Protocol):
    """Anything that answers "given these tokens, what are the others?".

    Attributes:
        schema: its factors, and how its episodes run.
        context: T, the most timesteps that it sees at once.
        partial_states: whether it can be shown some factors of a state without the rest.
    """

    schema: Schema
    context: int

    @property
    def partial_states(self) -> bool: ...

    def predict(self, evidence: Snippets) -> Mapping[str, np.ndarray]:
        """A distribution for every token.

        Args:
            evidence: B snippets, with NaN for all that is hidden. ``evidence.tokens`` is
                ``[B, T, F]``, and ``evidence.return_to_go`` is ``[B]``.

        Returns:
            By factor, probabilities ``[B, T, labels]``. For a continuous one, a mean and a
            deviation ``[B, T, 2]``, or K such pairs and then the weights of all but the first.
            Tokens that are shown come back as certain.
        """
        ...


GLANCE = 2
"""The slots in the short windows on which a model practises acting."""
SKILLS = {
    "states": "to predict states",
    "actions": "to predict actions",
    "return": "with a return shown",
    "partial": "on states or actions in part",
    "goal": "with a later state shown",
    "waypoints": "with later states shown, other than the last of its context",
    "late": "with the first steps hidden",
    "far": "with a goal beyond its context",
    "ends": "to predict when episodes end",
    "rewards": "to predict rewards",
    "accounts": "with the return brought up to date",
    "feedback": "with rewards shown as evidence",
    "improved": "by improve",
    "acting": "to act on short windows",
}
"""What a network may have been trained for."""
BASIC = frozenset({"states", "actions", "return", "partial", "goal", "waypoints", "late"})
"""The questions that need nothing but a window of tokens."""


@dataclass(frozen=True)
class Abilities:
    """What the queries need to know of a predictor.

    Attributes:
        skills: the kinds of question that it can answer; see ``SKILLS``.
        heads: how to read its beliefs about each column.
        reach: the most timesteps that one of its windows may span.
        memory: the steps that it acts on, the present one included.
        coherent: its answers are the marginals of one distribution, in windows of any length.
        markov: to it, nothing beyond a wholly known state matters.
        tolerances: by name, how far off a real value or the return may be and still count.
        constants: the factors of the state that never change within an episode, by column.
        predict_at: a quicker way to its beliefs about some columns, at some of the B * T slots.
    """

    skills: frozenset[str]
    heads: Sequence[Head]
    reach: int
    memory: int
    coherent: bool = False
    markov: bool = False
    tolerances: Mapping[str, float] = field(default_factory=dict)
    constants: Sequence[int] = ()
    predict_at: Callable[[Snippets, np.ndarray, Sequence[int]], list[np.ndarray]] | None = None

    @property
    def glances(self) -> bool:
        """Whether it has practised acting on short windows, and its memory fits in one."""
        return "acting" in self.skills and self.memory <= GLANCE


def heads_of(schema: Schema, reward: Head = Numbers()) -> list[Head]:
    """For each column."""
    return [*map(head_of, schema.factors), Labels((0, 1)), reward, Numbers()]


def abilities_of(predictor: Predictor) -> Abilities:
    """A predictor that does not describe itself sees steps in a row, and answers what it sees."""
    if own := getattr(predictor, "abilities", None):
        return own
    skills = BASIC if predictor.partial_states else BASIC - {"partial"}
    return Abilities(skills, heads_of(predictor.schema), predictor.context, predictor.context)


def need(predictor: Predictor, skill: str, purpose: str) -> None:
    """Refuse a question that the predictor cannot have learned to answer."""
    if skill not in abilities_of(predictor).skills:
        raise ValueError(
            f"{purpose}, but this model was never trained {SKILLS[skill]}. "
            "One from fb.train(data), with the default scheme, is."
        )


def make_certain(beliefs: Beliefs, evidence: Snippets) -> Beliefs:
    """Overwrite the belief about each shown token with the token itself."""
    for factor, tokens in zip(beliefs.schema.factors, evidence.tokens.T, strict=True):
        shown, belief = ~np.isnan(tokens.T), beliefs[factor.name]
        belief[shown] = head_of(factor).certain(tokens.T[shown], belief.shape[-1])
    return beliefs


class ImpossibleEvidence(ValueError):
    """The evidence has probability zero.

    Attributes:
        rows: boolean ``[B]``: the snippets in which it has.
    """

    def __init__(self, rows: np.ndarray) -> None:
        super().__init__(rows)
        self.rows = rows

    def __str__(self) -> str:
        return "The evidence is impossible: it has probability zero in this world"
