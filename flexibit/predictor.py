"""The one interface that the network and exact inference share."""

from __future__ import annotations

from typing import Protocol

import numpy as np

from .data.schema import Factor, Schema, preview
from .data.snippets import Snippets

TINY = 1e-300


class Beliefs(dict[str, np.ndarray]):
    """By factor name, a distribution for each timestep, given that the episode gets that far.

    Attributes:
        ends: ``[..., T, 2]``: the chance that the episode goes on after each step, and that it
            terminates there. None if episodes never do.
        rewards: the distribution of each step's reward, from a predictor that has one.
    """

    ends: np.ndarray | None = None
    rewards: np.ndarray | None = None

    @property
    def reached(self) -> np.ndarray:
        """``[..., T]``: the chance that the episode gets as far as each timestep."""
        reached = np.ones(next(iter(self.values())).shape[:-1])
        if self.ends is not None:
            reached[..., 1:] = self.ends[..., :-1, 0].cumprod(-1)
        return reached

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

    def predict(self, evidence: Snippets) -> Beliefs:
        """A distribution for every token.

        Args:
            evidence: B snippets, with NaN for all that is hidden.

        Returns:
            By factor, probabilities ``[B, T, labels]``. For a continuous one, a mean and a
            deviation ``[B, T, 2]``, or K such pairs and then the weights of all but the first.
            Tokens that are shown come back as certain.
        """
        ...


SKILLS = {
    "states": "to predict states",
    "actions": "to predict actions",
    "return": "with a return shown",
    "partial": "on states or actions in part",
    "goal": "with a later state shown",
    "waypoints": "with later states shown, other than the last of its context",
    "far": "with a goal beyond its context",
    "late": "with the first steps hidden",
    "rewards": "to predict rewards",
}
"""What a network may have been trained for. It may also have "ends", "accounts" and "glance"."""


def skills_of(predictor: Predictor) -> frozenset[str]:
    """A network knows what it was trained for. Any other predictor answers all that it can see."""
    seen = (
        frozenset(SKILLS)
        - {"far", "rewards"}
        - (set() if predictor.partial_states else {"partial"})
    )
    return getattr(predictor, "skills", seen)


def need(predictor: Predictor, skill: str, purpose: str) -> None:
    """Refuse a question that the predictor cannot have learned to answer."""
    if skill not in skills_of(predictor):
        raise ValueError(
            f"{purpose}, but this model was never trained {SKILLS[skill]}. "
            "One from fb.train(data), with the default scheme, is."
        )


def reward_factor(predictor: Predictor) -> Factor | None:
    """The values that a predictor's beliefs about rewards range over, if it has any."""
    return getattr(predictor, "reward", None)


def is_exact(predictor: Predictor) -> bool:
    """Whether its answers are the marginals of one distribution, in windows of any length."""
    return getattr(predictor, "is_exact", False)


def tolerances(predictor: Predictor) -> dict[str, float]:
    """How far off a real value may be and still count: a tenth of its deviation in the data."""
    return {name: spread / 10 for name, spread in getattr(predictor, "spreads", {}).items()}


def make_certain(schema: Schema, beliefs: Beliefs, evidence: Snippets) -> Beliefs:
    """Overwrite the belief about each shown token with the token itself."""
    valid = evidence.valid
    for column, factor in enumerate(schema.factors):
        shown, belief = valid[:, :, column], beliefs[factor.name]
        belief[shown] = certain(factor, evidence.tokens[:, :, column][shown], belief.shape[-1])
    return beliefs


def certain(factor: Factor, tokens: np.ndarray, width: int) -> np.ndarray:
    """``[N, width]``: the beliefs of one who has been shown these tokens ``[N]``."""
    place = np.arange(width)
    if factor.labels is None:  # every component's mean is the value, and its deviation 0
        return tokens[:, None] * ((place % 2 == 0) & (place < 2 * (width + 1) // 3))
    return tokens[:, None] == place


class ImpossibleEvidence(ValueError):
    """The evidence has probability zero.

    Attributes:
        rows: boolean ``[B]``: the snippets in which it has.
    """

    def __init__(self, rows: np.ndarray) -> None:
        super().__init__(rows)
        self.rows = rows

    def __str__(self) -> str:
        share = f" in {self.rows.sum()} of {len(self.rows)} snippets" if len(self.rows) > 1 else ""
        return f"The evidence is impossible{share}: it has probability zero in this world"


def divergence(truth: np.ndarray, belief: np.ndarray) -> np.ndarray:
    """KL(truth || belief) in nats, for probabilities on the last axis."""
    return (truth * np.log(np.maximum(truth, TINY) / np.maximum(belief, TINY))).sum(-1)


def draw_index(weights: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """One index for each row of ``[N, K]``, in proportion to its weights."""
    running = weights.cumsum(-1)
    return (running <= rng.random((len(running), 1)) * running[:, -1:]).sum(-1)
