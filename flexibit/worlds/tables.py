"""The core's tables, for worlds whose episodes end. The chapter is *The DoorKey world*."""

from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np

from ..core import worlds as core
from ..core.data import check_integer
from ..core.exact import normalised
from ..data.schema import Schema
from ..data.trajectories import Trajectories
from . import toytext


@dataclass(frozen=True, eq=False)
class Tables(core.Tables):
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
    final: np.ndarray | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "horizon", check_integer("The horizon", self.horizon))
        if len(self.schema.actions) != 1 or self.schema.continuous_columns:
            raise ValueError("Tables need categorical factors, and exactly one for the action")
        if self.final is not None:
            object.__setattr__(self, "final", np.asarray(self.final, bool))
        self._check_arrays()
        can_end = bool(self.ended.any())
        schema = replace(
            self.schema,
            longest=self.rows,
            ends=can_end,
            final_state=self.final is not None,
            horizon=None if can_end else self.rows,
        )
        object.__setattr__(self, "schema", schema)

    def _check_arrays(self) -> None:
        states = len(self.start)
        actions = self.schema.actions[0].size
        by_outcome = (states, actions, self.next_state.shape[-1])
        shapes = {
            "next_state": by_outcome,
            "probability": by_outcome,
            "reward": by_outcome,
            "policy": (states, actions),
            "tokens": (states, len(self.schema.states)),
            "ended": (states,),
        }
        for name, shape in shapes.items():
            if getattr(self, name).shape != shape:
                raise ValueError(f"{name} has shape {getattr(self, name).shape}, not {shape}")
        if not np.isin(self.next_state, np.arange(states)).all():
            raise ValueError(f"next_state must hold the numbers of states, from 0 to {states - 1}")
        for name in ("start", "policy", "probability"):
            table = getattr(self, name)
            if (table < 0).any() or not np.allclose(table.sum(-1), 1):
                raise ValueError(f"{name} must hold probabilities that sum to 1 on its last axis")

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
        return self.horizon if self.final is None else self.horizon + 1

    @property
    def ended(self) -> np.ndarray:
        """Boolean ``[S]``: the final states, of which there may be none."""
        return np.zeros(len(self.start), bool) if self.final is None else self.final

    def may_act_in(self, t: int) -> np.ndarray:
        return super().may_act_in(t) & ~self.ended

    def sample(self, episodes: int, *, seed: int = 0) -> Trajectories:
        """Draw episodes from the agent.

        Args:
            episodes: how many.
            seed: of the draws.

        Returns:
            The episodes.
        """
        return super().sample(episodes, seed=seed)  # type: ignore[return-value]

    def optimal_return(self) -> float:
        """Solve the world by dynamic programming.

        Returns:
            The most that any policy can expect, if it sees the true state and the timestep.
        """
        values = np.zeros(len(self.start))
        for _ in range(self.horizon):
            q_values = np.sum(self.probability * (self.reward + values[self.next_state]), -1)
            values = np.where(self.ended, 0, q_values.max(1))
        return float(self.start @ values)

    def record(self, states: np.ndarray, actions: np.ndarray, rewards: np.ndarray) -> Trajectories:
        """Each episode stops at its first final state."""
        is_final = self.ended[states]  # [E, horizon + 1]
        terminated = is_final.any(1)
        actions_taken = np.where(terminated, is_final.argmax(1), self.horizon)
        has_action = np.arange(self.horizon + 1) < actions_taken[:, None]
        one_more_step = [(0, 0), (0, 1)]
        actions = np.where(has_action, np.pad(actions, one_more_step), np.nan)
        rewards = np.where(has_action & self.schema.rewards, np.pad(rewards, one_more_step), np.nan)
        tokens = np.dstack([self.tokens[states], actions])
        lengths = actions_taken + self.schema.final_state
        return Trajectories.from_padded(self.schema, tokens, rewards, lengths, terminated)

    def replay(self, data: Trajectories) -> tuple[np.ndarray, np.ndarray]:
        """Check episodes against the rules.

        Args:
            data: the episodes.

        Returns:
            Whether the world could have made each, ``[E]``, and what it would pay, ``[E, T]``.
            Where outcomes that look alike pay differently, the reward is their mean.
        """
        data = data.conform(self.schema)
        steps = data.lengths.max()
        tokens = data.gather(data.offsets, np.arange(steps + 1)).tokens

        def agreeing(t: int) -> np.ndarray:
            """Boolean ``[E, S]``: the states that each episode may be in at this step."""
            terminates = data.terminated & (t == data.lengths - 1)
            return self.matching(tokens[:, t, :-1]) & (self.ended == terminates[:, None])

        belief = self.start * agreeing(0)
        is_possible = belief.any(1)
        rewards = np.empty((len(data), steps))
        for t in range(steps):
            actions = tokens[:, t, -1]
            belief, rewards[:, t] = self._filter(belief, actions, agreeing(t + 1))
            is_possible &= belief.any(1) | np.isnan(actions)
        return is_possible, rewards.round(9)

    def _filter(
        self, belief: np.ndarray, actions: np.ndarray, agrees: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """One step of a Bayes filter: the next belief ``[E, S]``, and the mean reward ``[E]``."""
        episodes, states = np.nonzero(belief * ~np.isnan(actions)[:, None])
        moves = states, actions[episodes].astype(int)
        arrivals = episodes[:, None], self.next_state[moves]
        weights = belief[episodes, states, None] * self.probability[moves] * agrees[arrivals]
        updated = np.zeros_like(belief)
        np.add.at(updated, arrivals, weights)
        weighted_rewards = np.bincount(
            episodes, np.sum(weights * self.reward[moves], 1), len(belief)
        )
        with np.errstate(invalid="ignore"):  # no reward, where no outcome agrees
            return normalised(updated, 1), weighted_rewards / updated.sum(1)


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
