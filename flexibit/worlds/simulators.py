"""Many episodes stepped side by side, in tokens, whatever kind of world is underneath."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from typing import Any, Protocol

import numpy as np
from gymnasium import Env
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import concatenate, create_empty_array, iterate

from ..data.environments import Ask, Translator
from ..data.schema import Schema, first
from ..predictor import draw_index
from .tables import Tables, World, tables_of

SIDE_BY_SIDE = 100  # the environments that a function is asked to make
Playable = World | Env | VectorEnv | Callable[[], Env]
Step = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray]
"""The actions as sent, the next states, the rewards, and if each terminated or was cut."""


class Simulator(Protocol):
    """What a rollout needs of a world.

    Attributes:
        schema: the world's own, in whose tokens it is stepped.
        limit: the most actions in an episode, if it says.
        width: how many episodes it can run at once.
    """

    schema: Schema
    limit: int | None
    width: int

    def reset(self, pinned: np.ndarray) -> np.ndarray:
        """First states ``[B, state factors]``, to agree with these where it can choose them."""
        ...

    def step(self, rows: np.ndarray, actions: np.ndarray) -> Step:
        """Take actions ``[rows, action factors]`` in some of those episodes."""
        ...


@contextmanager
def simulate(
    world: Playable, model: Schema, episodes: int, rng: np.random.Generator
) -> Iterator[Simulator]:
    """Environments that are made here are closed here. None is ever copied."""
    with ExitStack() as made:
        if isinstance(world, VectorEnv):
            yield Vectorised(world, model, rng)
        elif isinstance(world, Env):
            yield Separate([world], model, rng)
        elif callable(world):
            envs = [world() for _ in range(min(episodes, SIDE_BY_SIDE))]
            if not isinstance(envs[0], Env):
                raise TypeError(f"The function gave {type(envs[0]).__name__}, not an environment")
            if len({id(env.unwrapped) for env in envs}) < len(envs):
                raise ValueError("The function must make a new environment each time it is called")
            yield Separate([made.enter_context(env) for env in envs], model, rng)
        else:
            yield Tabular(tables_of(world), rng)


def draw_starts(tables: Tables, pinned: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """``[B]``: a first state for each row, among those that agree with what it pins."""
    weights = tables.start * tables.matching(pinned)
    if (row := first(weights.sum(1) == 0)) is not None:
        pins = zip(tables.schema.states, pinned[row], strict=True)
        state = ", ".join(f"{f.name}={f.label(token)!r}" for f, token in pins if token >= 0)
        raise ValueError(f"No episode of this world starts with {state}")
    return draw_index(weights, rng)


class Tabular:
    def __init__(self, tables: Tables, rng: np.random.Generator) -> None:
        self.tables, self.rng, self.schema, self.width = tables, rng, tables.schema, 4096
        self.limit: int | None = tables.horizon

    def reset(self, pinned: np.ndarray) -> np.ndarray:
        self.state = draw_starts(self.tables, pinned, self.rng)
        return self.tables.tokens[self.state]

    def step(self, rows: np.ndarray, actions: np.ndarray) -> Step:
        after, reward = self.tables.step(self.state[rows], actions[:, 0].astype(int), self.rng)
        self.state[rows] = after
        ended = self.tables.ended[after]
        return actions, self.tables.tokens[after], reward, ended, np.zeros_like(ended)


class Separate:
    """Gymnasium environments, one for each episode that runs at once."""

    limit: int | None = None
    asks: list[Ask]

    def __init__(self, envs: Sequence[Env], model: Schema, rng: np.random.Generator) -> None:
        self.envs, self.asks = envs, [env.get_wrapper_attr for env in envs]
        self._describe(envs[0].observation_space, envs[0].action_space, model, rng)
        self.limit = envs[0].spec and envs[0].spec.max_episode_steps or self.limit

    def _describe(self, seen: Any, done: Any, model: Schema, rng: np.random.Generator) -> None:
        self.translator, self.width = Translator.of(seen, done, self.asks[0]), len(self.asks)
        # Seeds have a stream of their own, so that the starts are the same at any width.
        self.seeds = copy.deepcopy(rng)
        with suppress(AttributeError):
            self.limit = self.asks[0]("max_steps") or None  # MiniGrid's
        factors = self.translator.schema.factors
        with suppress(AttributeError):  # an environment may say what its numbers stand for
            names = self.asks[0]("token_labels")
            named = tuple(replace(factor, labels=names[factor.name]) for factor in factors)
            if set(named[-1].labels or ()) & set(model.factors[-1].labels or ()):
                factors = named
        self.schema = Schema(factors, final_state=True)

    def _restart(self, seeds: list[int]) -> list[Any]:
        return [env.reset(seed=seed)[0] for env, seed in zip(self.envs, seeds, strict=False)]

    def _advance(self, rows: np.ndarray, actions: list[Any]) -> list[Any]:
        return [self.envs[row].step(action)[:4] for row, action in zip(rows, actions, strict=True)]

    def _states(self, rows: Any, observations: Sequence[Any]) -> np.ndarray:
        pairs = zip(rows, observations, strict=True)
        return np.array([self.translator.state(seen, self.asks[row]) for row, seen in pairs])

    def reset(self, pinned: np.ndarray) -> np.ndarray:
        seeds = self.seeds.integers(2**31, size=len(pinned)).tolist()
        states = self._states(range(len(pinned)), self._restart(seeds))
        if (cell := first(~np.isnan(pinned) & ~np.isclose(pinned, states))) is not None:
            factor = self.schema.states[cell % pinned.shape[1]]
            raise ValueError(
                f"The query starts {factor.name!r} at {factor.label(pinned.flat[cell])!r}, but "
                f"the environment reset it to {factor.label(states.flat[cell])!r}. "
                "A Gymnasium environment chooses its own start: leave timestep 0 open."
            )
        return states

    def step(self, rows: np.ndarray, actions: np.ndarray) -> Step:
        sent = [self.translator.action(tokens) for tokens in actions]
        as_sent = np.vstack([self.translator.action_tokens(action) for action in sent])
        seen, paid, terminated, truncated = zip(*self._advance(rows, sent), strict=True)
        stops = np.array(terminated, bool), np.array(truncated, bool)
        return as_sent, self._states(rows, seen), np.array(paid, float), *stops


class Vectorised(Separate):
    """A VectorEnv steps all its episodes at once, so the finished ones idle along."""

    def __init__(self, env: Any, model: Schema, rng: np.random.Generator) -> None:
        if env.metadata.get("autoreset_mode", AutoresetMode.NEXT_STEP) != AutoresetMode.NEXT_STEP:
            raise ValueError("A VectorEnv must have the default autoreset_mode, NEXT_STEP")

        def ask(row: int) -> Ask:
            def read(name: str) -> Any:
                # A worker process that is asked for an attribute that it lacks shuts down.
                if (
                    not hasattr(env.unwrapped, "call")
                    or not env.unwrapped.call("has_wrapper_attr", name)[row]
                ):
                    raise AttributeError(name)
                return env.unwrapped.get_attr(name)[row]

            return read

        self.env, self.asks = env, [ask(row) for row in range(env.num_envs)]
        self._describe(env.single_observation_space, env.single_action_space, model, rng)
        spec = env.unwrapped.spec
        with suppress(AttributeError):
            spec = self.asks[0]("spec")
        self.limit = spec and spec.max_episode_steps or self.limit

    def _restart(self, seeds: list[int]) -> list[Any]:
        each = seeds + [0] * (self.width - len(seeds))
        # A vector that is not made of separate environments takes one seed for them all.
        seen, _ = self.env.reset(seed=each if hasattr(self.env.unwrapped, "call") else seeds[0])
        return list(iterate(self.env.observation_space, seen))[: len(seeds)]

    def _advance(self, rows: np.ndarray, actions: list[Any]) -> list[Any]:
        space, given = self.env.single_action_space, dict(zip(rows, actions, strict=True))
        padded = [given.get(row, actions[0]) for row in range(self.width)]
        out: Any = create_empty_array(space, self.width)
        seen, *rest, _ = self.env.step(concatenate(space, padded, out))
        results = list(zip(iterate(self.env.observation_space, seen), *rest, strict=True))
        return [results[row] for row in rows]
