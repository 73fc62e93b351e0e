"""Two worlds in which a good outcome may be luck."""

import gymnasium
import numpy as np

from ..data.schema import Factor, Schema
from .tables import Tables


def gamble() -> Tables:
    """One move, after Paster et al. (2022). Two bets pay at even odds, and one sum is sure."""
    outcomes = "none yet", "won 5", "lost 15", "won 1", "lost 6", "took 1"
    factors = (
        Factor("outcome", "state", outcomes),
        Factor("bet", "action", ("wild", "poor", "safe")),
    )
    after, states = np.tile([[1, 2], [3, 4], [5, 5]], (6, 1, 1)), np.arange(6)
    rules = after, np.full(after.shape, 0.5), np.array([0, 5, -15, 1, -6, 1.0])[after]
    policy = np.full((6, 3), 1 / 3)
    return Tables(
        Schema(factors), 1, 1.0 * (states == 0), policy, *rules, states[:, None], states > 0
    )


def lake(horizon: int = 100) -> Tables:
    """Gymnasium's slippery FrozenLake, with a teacher who has a favourite move in each cell."""
    habit = [1, 2, 1, 0, 0, 0, 2, 0, 3, 1, 1, 0, 0, 2, 1, 0]  # left, down, right and up are 0 to 3
    return Tables.from_env(gymnasium.make("FrozenLake-v1"), 0.9 * np.eye(4)[habit] + 0.025, horizon)
