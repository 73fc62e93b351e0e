"""A finite world with its agent, written out as tables."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from ..predictor import draw_index
from ..schema import Factor, Schema
from ..trajectories import Trajectories


@dataclass(frozen=True, eq=False)
class Tables:
    """S states and A actions, where an action has up to K outcomes.

    Attributes:
        horizon: the steps in every episode. A state that ends one early leads back to itself.
        start: ``[S]``, the distribution of the first state.
        policy: ``[S, A]``, the agent's distribution over actions.
        next_state: integer ``[S, A, K]``, where each outcome leads.
        probability: ``[S, A, K]``, how likely each outcome is.
        reward: ``[S, A, K]``, what each outcome pays.
        tokens: integer ``[S, state factors]``, what is recorded of each state. Two states may
            look alike.
    """

    schema: Schema
    horizon: int
    start: np.ndarray
    policy: np.ndarray
    next_state: np.ndarray
    probability: np.ndarray
    reward: np.ndarray
    tokens: np.ndarray

    def __post_init__(self) -> None:
        if self.horizon < 1:
            raise ValueError(f"The horizon must be at least 1, not {self.horizon!r}")
        if len(self.schema.actions) != 1 or any(f.labels is None for f in self.schema.factors):
            raise ValueError("Tables need categorical factors, and exactly one for the action")
        states, actions = len(self.start), len(self.schema.actions[0].labels or ())
        outcomes: tuple[int, ...] = (states, actions, self.next_state.shape[-1])
        shapes = dict.fromkeys(("next_state", "probability", "reward"), outcomes)
        shapes |= {"policy": (states, actions), "tokens": (states, len(self.schema.states))}
        for name, shape in shapes.items():
            if getattr(self, name).shape != shape:
                raise ValueError(f"{name} has shape {getattr(self, name).shape}, not {shape}")
        for name in ("start", "policy", "probability"):
            table = getattr(self, name)
            if (table < 0).any() or not np.allclose(table.sum(-1), 1):
                raise ValueError(f"{name} must hold probabilities that sum to 1 on its last axis")

    @staticmethod
    def from_env(env: Any, policy: np.ndarray, horizon: int) -> Tables:
        """From a Gymnasium toy-text environment, such as FrozenLake, and a policy ``[S, A]``."""
        inner = env.unwrapped
        if not hasattr(inner, "P") or not hasattr(inner, "initial_state_distrib"):
            raise ValueError(f"{type(inner).__name__} has no transition table P to read")
        states, actions = int(inner.observation_space.n), int(inner.action_space.n)
        factors = (
            Factor("obs", "state", tuple(range(states))),
            Factor("action", "action", tuple(range(actions))),
        )
        rows = [(s, a, inner.P[s][a]) for s in range(states) for a in range(actions)]
        table = np.zeros((2 * states, actions, max(len(row[2]) for row in rows), 3))
        # State s + S is "the episode ended in s": it looks like s, stays put and pays nothing.
        table[states:, :, 0, 0] = 1
        table[states:, :, 0, 1] = np.arange(states, 2 * states)[:, None]
        for s, a, outcomes in rows:
            for k, (probability, after, reward, ended) in enumerate(outcomes):
                table[s, a, k] = probability, after + states * bool(ended), reward
        if np.shape(policy) != (states, actions):
            raise ValueError(f"policy has shape {np.shape(policy)}, not {(states, actions)}")
        return Tables(
            Schema(factors),
            horizon,
            start=np.append(inner.initial_state_distrib, np.zeros(states)),
            policy=np.tile(policy, (2, 1)),
            next_state=table[..., 1].astype(int),
            probability=table[..., 0],
            reward=table[..., 2],
            tokens=np.tile(np.arange(states), 2)[:, None],
        )

    @property
    def tables(self) -> Tables:
        """Itself, so that bare tables go wherever a world does."""
        return self

    def step(
        self, state: np.ndarray, action: np.ndarray, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """The next states and the rewards, each ``[N]``."""
        outcome = state, action, draw_index(self.probability[state, action], rng)
        return self.next_state[outcome], self.reward[outcome]

    def matching(self, tokens: np.ndarray) -> np.ndarray:
        """Boolean ``[B, S]``: the states that agree with tokens ``[B, state factors]``."""
        agree = np.ones((len(tokens), len(self.tokens)), bool)
        for shown, actual in zip(tokens.T, self.tokens.T, strict=True):
            agree &= np.isnan(shown)[:, None] | (shown[:, None] == actual)
        return agree

    def sample(self, episodes: int, *, seed: int = 0) -> Trajectories:
        """Draw episodes from the agent, all at once."""
        if episodes < 1:
            raise ValueError(f"Ask for at least one episode, not {episodes!r}")
        rng = np.random.default_rng(seed)
        tokens = np.empty((episodes, self.horizon, len(self.schema.factors)))
        rewards = np.empty((episodes, self.horizon))
        state = rng.choice(len(self.start), size=episodes, p=self.start)
        for t in range(self.horizon):
            action = draw_index(self.policy[state], rng)
            tokens[:, t, :-1], tokens[:, t, -1] = self.tokens[state], action
            state, rewards[:, t] = self.step(state, action, rng)
        if not self.schema.rewards:
            rewards[:] = np.nan
        return Trajectories.from_padded(self.schema, tokens, rewards)

    def replay(self, data: Trajectories) -> tuple[np.ndarray, np.ndarray]:
        """Could the world have made each episode ``[E]``, and what would it pay ``[E, T]``?

        Where outcomes that look alike pay differently, the reward is their mean.
        """
        tokens = data.padded(data.conform(self.schema).tokens)
        belief = self.start * self.matching(tokens[:, 0, :-1])
        possible, rewards = belief.any(1), np.full(tokens.shape[:2], np.nan)
        after = np.concatenate([tokens[:, 1:], np.full_like(tokens[:, :1], np.nan)], axis=1)
        for t in range(tokens.shape[1]):
            acts = ~np.isnan(tokens[:, t, -1])
            row, state = np.nonzero(belief * acts[:, None])
            move = state, tokens[row, t, -1].astype(int)
            lands = row[:, None], self.next_state[move]
            weight = belief[row, state, None] * self.probability[move]
            weight *= self.matching(after[:, t, :-1])[lands]
            belief = np.zeros_like(belief)
            np.add.at(belief, lands, weight)
            total = belief.sum(1)
            possible &= (total > 0) | ~acts
            paid = np.bincount(row, (weight * self.reward[move]).sum(1), len(tokens))
            np.divide(paid, total, out=rewards[:, t], where=total > 0)
            belief /= np.where(total > 0, total, 1)[:, None]
        return possible, rewards.round(9)


class World(Protocol):
    """Anything with tables, such as :class:`DoorKey`."""

    @property
    def tables(self) -> Tables: ...
