"""A finite world and the agent in it, written out as tables. The chapter is *The DoorKey world*.

It is a Markov decision process with a fixed policy. A *state* here is the index of one of the
world's own S states. A predictor sees only its tokens, and two states may have the same ones.
"""

from dataclasses import dataclass

import numpy as np

from .data import Schema, Trajectories, check_integer
from .distributions import inverse_cdf


@dataclass(frozen=True, eq=False)
class Tables:
    """S states and A actions, where an action has up to O outcomes.

    Attributes:
        schema: the factors. The last one is the action, and all others make up the state.
        horizon: the actions in an episode.
        start: ``[S]``, the distribution of the first state.
        policy: ``[S, A]``, the agent's distribution over actions.
        next_state: integer ``[S, A, O]``, where each outcome leads.
        probability: ``[S, A, O]``, how likely each outcome is.
        reward: ``[S, A, O]``, what each outcome pays.
        tokens: integer ``[S, state factors]``, what is recorded of each state.
    """

    schema: Schema
    horizon: int
    start: np.ndarray
    policy: np.ndarray
    next_state: np.ndarray
    probability: np.ndarray
    reward: np.ndarray
    tokens: np.ndarray

    def step(
        self, states: np.ndarray, actions: np.ndarray, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """The next states and the rewards, each ``[N]``."""
        outcomes = inverse_cdf(self.probability[states, actions], rng.random(len(states)))
        return self.next_state[states, actions, outcomes], self.reward[states, actions, outcomes]

    def sample(self, episodes: int, *, seed: int = 0) -> Trajectories:
        """Draw the agent's episodes."""
        rng = np.random.default_rng(seed)
        size = check_integer("episodes", episodes)
        states = np.empty((size, self.horizon + 1), int)
        actions = np.empty((size, self.horizon), int)
        rewards = np.empty((size, self.horizon))
        states[:, 0] = rng.choice(len(self.start), size, p=self.start)
        for t in range(self.horizon):
            actions[:, t] = inverse_cdf(self.policy[states[:, t]], rng.random(size))
            states[:, t + 1], rewards[:, t] = self.step(states[:, t], actions[:, t], rng)
        return self.record(states, actions, rewards)

    def record(self, states: np.ndarray, actions: np.ndarray, rewards: np.ndarray) -> Trajectories:
        """Episodes from states ``[E, horizon + 1]``, and the actions and rewards between them."""
        tokens = np.dstack([self.tokens[states[:, :-1]], actions])  # [E, horizon, F]
        lengths = np.full(len(states), self.horizon)
        return Trajectories(
            self.schema, tokens.reshape(-1, tokens.shape[2]).astype(float), rewards.ravel(), lengths
        )

    def matching(self, tokens: np.ndarray) -> np.ndarray:
        """Boolean ``[B, S]``: the states that agree with the known ``[B, state factors]``."""
        agrees = np.ones((len(tokens), len(self.tokens)), bool)
        for shown, actual in zip(tokens.T, self.tokens.T, strict=True):
            agrees &= np.isnan(shown)[:, None] | (shown[:, None] == actual)
        return agrees

    def draw_starts(self, pinned: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """``[B]``: first states that agree with the ``pinned`` tokens, ``[B, state factors]``."""
        weights = self.start * self.matching(pinned)
        for impossible in pinned[~weights.any(1)]:
            pins = zip(self.schema.factors, impossible, strict=False)
            state = ", ".join(f"{f.name}={f.label(token)!r}" for f, token in pins if token >= 0)
            raise ValueError(f"No episode of this world starts with {state}")
        return inverse_cdf(weights, rng.random(len(weights)))

    def may_act_in(self, t: int) -> np.ndarray:
        """Boolean ``[S]``. Only the first timestep rules any state out: it must be a start."""
        return (self.start > 0) | (t > 0)

    def could_step(self, step: np.ndarray, next_step: np.ndarray, t: int) -> np.ndarray:
        """Boolean ``[B]``: whether tokens ``[B, F]`` at timestep t can lead to the next ones."""
        rows, states = np.nonzero(self.matching(step[:, :-1]) & self.may_act_in(t))
        actions = step[rows, -1].astype(int)
        fits_next = self.matching(next_step[:, :-1])  # [B, S]
        lands_there = fits_next[rows[:, None], self.next_state[states, actions]]  # [pairs, O]
        chances = (lands_there * self.probability[states, actions]).sum(1)
        return np.bincount(rows, chances, len(step)) > 0
