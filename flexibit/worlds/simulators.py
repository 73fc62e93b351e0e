"""Many episodes stepped side by side, in tokens, whatever kind of world is underneath.

A simulator has ``steps`` (actions to take), ``rows`` (timesteps to record), ``reset`` and ``step``.
"""

from __future__ import annotations

import copy

import gymnasium
import numpy as np

from ..predictor import draw_index
from ..schema import Schema
from ..trajectories import Snippets
from . import spaces
from .tables import Tables, World

Step = tuple[np.ndarray, np.ndarray, np.ndarray]
"""Next states ``[B, state factors]``, rewards ``[B]``, and whether each episode ended ``[B]``."""


def tables_of(world: World, schema: Schema) -> Tables:
    """A world's tables, if a model of this schema can act in it."""
    if not hasattr(world, "tables"):
        raise TypeError(f"This needs a world with tables, not {type(world).__name__}")
    schema.check_matches(world.tables.schema, "the world")
    return world.tables


def draw_starts(tables: Tables, wanted: Snippets, rng: np.random.Generator) -> np.ndarray:
    """``[B]``: a first state for each row, among those that agree with what it pins."""
    weights = tables.start * tables.matching(wanted.tokens[:, 0, :-1])
    for row in np.flatnonzero(weights.sum(1) == 0)[:1]:
        pins = zip(tables.schema.states, wanted.tokens[row, 0], strict=False)
        state = ", ".join(f"{f.name}={f.label(token)!r}" for f, token in pins if token >= 0)
        raise ValueError(f"No episode of this world starts with {state}")
    return draw_index(weights, rng)


def _checked(steps: int) -> int:
    if steps < 1:
        raise ValueError(f"steps must be 1 or more, not {steps!r}")
    return steps


class TableSimulator:
    """As in the world's own samples, the state after the last action is not recorded."""

    def __init__(
        self, world: World, schema: Schema, steps: int | None, rng: np.random.Generator
    ) -> None:
        self.tables, self.rng = tables_of(world, schema), rng
        self.rows = self.steps = _checked(self.tables.horizon if steps is None else steps)
        if self.steps > self.tables.horizon:
            raise ValueError(f"steps={steps} is past this world's horizon, {self.tables.horizon}")

    def reset(self, wanted: Snippets) -> np.ndarray:
        self.state = draw_starts(self.tables, wanted, self.rng)
        return self.tables.tokens[self.state]

    def step(self, rows: np.ndarray, actions: np.ndarray) -> Step:
        after, reward = self.tables.step(self.state[rows], actions[:, 0].astype(int), self.rng)
        self.state[rows] = after
        return self.tables.tokens[after], reward, np.zeros(len(rows), bool)


class GymSimulator:
    """Each episode beyond the first runs in its own copy of the environment."""

    def __init__(
        self, env: gymnasium.Env, schema: Schema, steps: int | None, rng: np.random.Generator
    ) -> None:
        own = spaces.schema_of(env.observation_space, env.action_space)
        schema.check_matches(own, "the environment", labels=False)
        limit = env.spec.max_episode_steps if steps is None and env.spec else steps
        if limit is None:
            raise ValueError("This environment has no time limit of its own, so pass steps=")
        self.env, self.schema, self.own, self.rng = env, schema, own, rng
        self.steps, self.rows = _checked(limit), limit + 1

    def reset(self, wanted: Snippets) -> np.ndarray:
        self.envs = [self.env, *(copy.deepcopy(self.env) for _ in range(len(wanted) - 1))]
        seeds = self.rng.integers(2**31, size=len(wanted)).tolist()
        observations = [env.reset(seed=seed)[0] for env, seed in zip(self.envs, seeds, strict=True)]
        states = np.array([self._tokens(observation) for observation in observations])
        pinned = wanted.tokens[:, 0, self.schema.is_state]
        for row, column in np.argwhere(~np.isnan(pinned) & ~np.isclose(pinned, states))[:1]:
            factor = self.schema.states[column]
            raise ValueError(
                f"The query starts {factor.name!r} at {factor.label(pinned[row, column])!r}, but "
                f"the environment reset it to {factor.label(states[row, column])!r}. "
                "A Gymnasium environment chooses its own start: leave timestep 0 open."
            )
        return states

    def step(self, rows: np.ndarray, actions: np.ndarray) -> Step:
        results = []
        for row, tokens in zip(rows, actions, strict=True):
            named = {f.name: f.label(x) for f, x in zip(self.schema.actions, tokens, strict=True)}
            # The model's bounds may have come from a table; the environment's are the law.
            values = (f.label(f.token(f.clip(named[f.name]))) for f in self.own.actions)
            action = spaces.unflatten(self.env.action_space, values)
            observation, reward, terminated, truncated, _ = self.envs[row].step(action)
            results.append((self._tokens(observation), float(reward), terminated or truncated))
        states, rewards, ended = zip(*results, strict=True)
        return np.array(states), np.array(rewards), np.array(ended, bool)

    def _tokens(self, observation: object) -> list[float]:
        values = spaces.flatten(self.env.observation_space, observation)[0]
        named = dict(zip(self.own.names, values.tolist(), strict=False))
        return [f.token(named[f.name]) for f in self.schema.states]
