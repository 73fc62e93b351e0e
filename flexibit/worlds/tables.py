"""A finite world with its agent, written out as tables."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np

from ..data.schema import Schema, whole
from ..data.trajectories import Trajectories
from ..predictor import draw_index
from . import toytext


@dataclass(frozen=True, eq=False)
class Tables:
    """S states and A actions, where an action has up to K outcomes.

    Attributes:
        schema: the factors. All are categorical, and exactly one is the action.
        horizon: the most actions in an episode.
        start: ``[S]``, the distribution of the first state.
        policy: ``[S, A]``, the agent's distribution over actions.
        next_state: integer ``[S, A, K]``, where each outcome leads.
        probability: ``[S, A, K]``, how likely each outcome is.
        reward: ``[S, A, K]``, what each outcome pays.
        tokens: integer ``[S, state factors]``, what is recorded of each state. Two states may
            look alike.
        final: boolean ``[S]``, the states in which an episode has ended. With it, episodes are
            recorded as an environment's are, up to the state after their last action. Without it
            they are the paper's: ``horizon`` steps, each with an action.
    """

    schema: Schema
    horizon: int
    start: np.ndarray
    policy: np.ndarray
    next_state: np.ndarray
    probability: np.ndarray
    reward: np.ndarray
    tokens: np.ndarray
    final: np.ndarray | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "horizon", whole("The horizon", self.horizon))
        if len(self.schema.actions) != 1 or any(f.labels is None for f in self.schema.factors):
            raise ValueError("Tables need categorical factors, and exactly one for the action")
        states, actions = len(self.start), len(self.schema.actions[0].labels or ())
        outcomes: tuple[int, ...] = (states, actions, self.next_state.shape[-1])
        shapes = dict.fromkeys(("next_state", "probability", "reward"), outcomes)
        shapes |= {"policy": (states, actions), "tokens": (states, len(self.schema.states))}
        for name, shape in (shapes | {"ended": (states,)}).items():
            if getattr(self, name).shape != shape:
                raise ValueError(f"{name} has shape {getattr(self, name).shape}, not {shape}")
        for name in ("start", "policy", "probability"):
            table = getattr(self, name)
            if (table < 0).any() or not np.allclose(table.sum(-1), 1):
                raise ValueError(f"{name} must hold probabilities that sum to 1 on its last axis")
        ends, final_state = bool(self.ended.any()), self.final is not None
        schema = replace(self.schema, longest=self.rows, ends=ends, final_state=final_state)
        object.__setattr__(self, "schema", replace(schema, horizon=None if ends else self.rows))

    @staticmethod
    def from_env(env: Any, policy: np.ndarray, horizon: int) -> Tables:
        """Read the tables of a Gymnasium toy-text environment, such as FrozenLake.

        Args:
            env: the environment. It is played for a while, and refused if it departs from its
                own table, as it may under a wrapper.
            policy: ``[S, A]``, the agent's distribution over actions.
            horizon: the actions after which an episode is cut off.

        Returns:
            Tables whose episodes end as the environment's do.
        """
        return Tables(**toytext.read(env, np.asarray(policy), horizon))

    @property
    def tables(self) -> Tables:
        """Itself, so that bare tables go wherever a world does."""
        return self

    @property
    def rows(self) -> int:
        """The timesteps in the longest episode."""
        return self.horizon + (self.final is not None)

    @property
    def ended(self) -> np.ndarray:
        """Boolean ``[S]``: the final states, of which there may be none."""
        return np.zeros(len(self.start), bool) if self.final is None else self.final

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
        """Draw episodes from the agent.

        Args:
            episodes: how many.
            seed: of the draws.

        Returns:
            The episodes.
        """
        rng = np.random.default_rng(seed)
        path = [rng.choice(len(self.start), size=whole("episodes", episodes), p=self.start)]
        actions, rewards = np.empty((2, episodes, self.horizon))
        for t in range(self.horizon):
            actions[:, t] = action = draw_index(self.policy[path[-1]], rng)
            state, rewards[:, t] = self.step(path[-1], action, rng)
            path.append(state)
        return self.record(np.stack(path, 1), actions, rewards)

    def optimal_return(self) -> float:
        """Solve the world by dynamic programming.

        Returns:
            The most that any policy can expect, if it sees the true state and the timestep.
        """
        values = np.zeros(len(self.start))
        for _ in range(self.horizon):
            worth = (self.probability * (self.reward + values[self.next_state])).sum(-1)
            values = worth.max(1) * ~self.ended
        return float(self.start @ values)

    def record(self, path: np.ndarray, actions: np.ndarray, rewards: np.ndarray) -> Trajectories:
        """Episodes from states ``[E, horizon + 1]``, and the actions and rewards between them."""
        ended = self.ended[path]
        taken = np.where(ended.any(1), ended.argmax(1), self.horizon)
        acted = np.arange(self.horizon + 1) < taken[:, None]
        done, paid = np.where(acted, np.pad([actions, rewards], [(0, 0), (0, 0), (0, 1)]), np.nan)
        tokens = np.concatenate([self.tokens[path], done[..., None]], -1)
        paid = paid if self.schema.rewards else np.nan
        lengths = taken + self.schema.final_state
        return Trajectories.from_padded(self.schema, tokens, paid, lengths, ended.any(1))

    def replay(self, data: Trajectories) -> tuple[np.ndarray, np.ndarray]:
        """Check episodes against the rules.

        Args:
            data: the episodes.

        Returns:
            Whether the world could have made each, ``[E]``, and what it would pay, ``[E, T]``.
            Where outcomes that look alike pay differently, the reward is their mean.
        """
        data = data.conform(self.schema)
        tokens = np.pad(data.padded(data.tokens), [(0, 0), (0, 1), (0, 0)], constant_values=np.nan)

        def fits(t: int) -> np.ndarray:
            stops = data.terminated & (t == data.lengths - 1)
            return self.matching(tokens[:, t, :-1]) & (self.ended == stops[:, None])

        belief = self.start * fits(0)
        possible, rewards = belief.any(1), np.full((len(data), data.lengths.max()), np.nan)
        for t in range(rewards.shape[1]):
            acts = ~np.isnan(tokens[:, t, -1])
            row, state = np.nonzero(belief * acts[:, None])
            move = state, tokens[row, t, -1].astype(int)
            lands = row[:, None], self.next_state[move]
            weight = belief[row, state, None] * self.probability[move] * fits(t + 1)[lands]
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


def tables_of(world: World) -> Tables:
    if not hasattr(world, "tables"):
        raise TypeError(
            f"This needs a world with tables, not {type(world).__name__}; see Tables.from_env"
        )
    return world.tables
