"""The one interface that the network and exact inference share."""

from __future__ import annotations

from typing import Protocol

import numpy as np

from .schema import Factor, Schema
from .trajectories import Snippets

Beliefs = dict[str, np.ndarray]
"""By factor name: probabilities ``[B, T, labels]``, or mean and deviation ``[B, T, 2]``."""

TINY = 1e-300


class Predictor(Protocol):
    """Anything that answers "given these tokens, what are the others?"."""

    schema: Schema
    context: int
    """T, the number of timesteps that it sees at once."""
    partial_states: bool
    """Whether it can be shown some factors of a state, or of an action, without the rest."""

    def predict(self, evidence: Snippets) -> Beliefs:
        """A distribution for every token. Those that are shown come back as certain."""
        ...


class ImpossibleEvidence(ValueError):
    """The evidence has probability zero in the snippets marked by the boolean ``rows``."""

    def __init__(self, rows: np.ndarray) -> None:
        super().__init__(rows)
        self.rows = rows

    def __str__(self) -> str:
        share = f" in {self.rows.sum()} of {len(self.rows)} snippets" if len(self.rows) > 1 else ""
        return f"The evidence is impossible{share}: it has probability zero in this world"


def make_certain(schema: Schema, beliefs: Beliefs, evidence: Snippets) -> Beliefs:
    """Overwrite the belief about each shown token with the token itself."""
    for column, factor in enumerate(schema.factors):
        shown = evidence.valid[:, :, column]
        tokens = evidence.tokens[:, :, column][shown]
        if factor.labels is None:
            beliefs[factor.name][shown] = np.stack([tokens, np.zeros_like(tokens)], axis=-1)
        else:
            beliefs[factor.name][shown] = tokens[:, None] == np.arange(len(factor.labels))
    return beliefs


def log_prob(factor: Factor, belief: np.ndarray, tokens: np.ndarray) -> np.ndarray:
    """The log-probability, or log-density, of tokens ``[N]`` under beliefs ``[N, ...]``."""
    if factor.kind == "continuous":
        mean, deviation = belief.T
        return -0.5 * ((tokens - mean) / deviation) ** 2 - np.log(deviation * np.sqrt(2 * np.pi))
    with np.errstate(divide="ignore"):
        return np.log(belief[np.arange(len(tokens)), tokens.astype(int)])


def divergence(truth: np.ndarray, belief: np.ndarray) -> np.ndarray:
    """KL(truth || belief) in nats, over the last axis."""
    return (truth * np.log(np.maximum(truth, TINY) / np.maximum(belief, TINY))).sum(-1)


def draw_index(weights: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """One index for each row of ``[N, K]``, in proportion to its weights."""
    running = weights.cumsum(-1)
    return (running <= rng.random((len(running), 1)) * running[:, -1:]).sum(-1)


def choose(factor: Factor, belief: np.ndarray, rng: np.random.Generator | None) -> np.ndarray:
    """A token for each belief ``[N, ...]``: drawn, or without ``rng`` the most likely."""
    if factor.kind == "continuous":
        mean, deviation = belief.T
        return factor.clip(mean if rng is None else rng.normal(mean, deviation))
    # Rounding makes an exact tie break the same way on every processor.
    return belief.round(9).argmax(-1) if rng is None else draw_index(belief, rng)
