"""Many episodes stepped side by side, in tokens, whatever kind of world is underneath."""

import copy
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from gymnasium import Env
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import concatenate, create_empty_array, iterate

from ..data.environments import Translator
from ..data.schema import Schema, first
from ..predictor import draw_index
from .tables import Tables, World, tables_of

SIDE_BY_SIDE = 100  # the environments that a function is asked to make
Playable = World | Env | VectorEnv | Callable[[], Env]
Step = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray]
"""The actions as sent, the next states, the rewards, and if each terminated or was cut."""


def draw_starts(tables: Tables, pinned: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """``[B]``: a first state for each row, among those that agree with what it pins."""
    weights = tables.start * tables.matching(pinned)
    if (row := first(weights.sum(1) == 0)) is not None:
        pins = zip(tables.schema.states, pinned[row], strict=True)
        state = ", ".join(f"{f.name}={f.label(token)!r}" for f, token in pins if token >= 0)
        raise ValueError(f"No episode of this world starts with {state}")
    return draw_index(weights, rng)


class Tabular:
    """A world with tables, where an episode is no more than the number of its state."""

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


class Environments:
    """A list of Gymnasium environments or a VectorEnv, with one for each running episode."""

    def __init__(self, envs: Any, model: Schema, episodes: int, rng: np.random.Generator) -> None:
        self.envs, self.is_list = envs, isinstance(envs, list)
        self.width = len(envs) if self.is_list else envs.num_envs
        if self.is_list:
            seen, done = envs[0].observation_space, envs[0].action_space
        elif envs.metadata.get("autoreset_mode") in (None, AutoresetMode.NEXT_STEP):
            seen, done = envs.single_observation_space, envs.single_action_space
        else:
            raise ValueError("A VectorEnv must have the default autoreset_mode, NEXT_STEP")
        # A model of a MiniGrid dataset knows only what the observations show.
        ask = partial(self._ask, 0)
        self.translator = Translator.of(seen, done, ask if "agent" in model.names else None)
        factors = self.translator.schema.factors
        names = ask("token_labels")  # an environment may say what its numbers stand for
        if names and set(names[factors[-1].name]) & set(model.factors[-1].labels or ()):
            factors = tuple(replace(factor, labels=names[factor.name]) for factor in factors)
        self.schema = Schema(factors, final_state=True)
        # Seeds have a stream of their own, so that the starts are the same at any width.
        self.seeds = copy.deepcopy(rng)
        limits = [ask("max_steps")]  # MiniGrid's
        if ask("fixed_max_steps") is False:  # BabyAI's goes by the mission, so look at each start
            seeds = copy.deepcopy(rng).integers(2**31, size=episodes).tolist()
            batches = (seeds[i : i + self.width] for i in range(0, episodes, self.width))
            rows = (row for batch in batches for row, _ in enumerate(self._restart(batch)))
            limits = [self._ask(row, "max_steps") for row in rows]
        self.limit = getattr(ask("spec"), "max_episode_steps", None) or max(limits) or None

    def _ask(self, row: int, name: str) -> Any:
        """An attribute of one environment, or None."""
        if self.is_list:
            env = self.envs[row]
            return env.get_wrapper_attr(name) if env.has_wrapper_attr(name) else None
        vector = self.envs.unwrapped
        if not hasattr(vector, "call"):  # it is not made of separate environments
            return getattr(vector, name, None)
        # A worker process that is asked for an attribute that it lacks shuts down.
        return vector.get_attr(name)[row] if vector.call("has_wrapper_attr", name)[row] else None

    def _restart(self, seeds: list[int]) -> list[Any]:
        if self.is_list:
            return [env.reset(seed=seed)[0] for env, seed in zip(self.envs, seeds, strict=False)]
        each = seeds + [0] * (self.width - len(seeds))
        seen, _ = self.envs.reset(seed=each if hasattr(self.envs.unwrapped, "call") else seeds[0])
        return list(iterate(self.envs.observation_space, seen))[: len(seeds)]

    def _advance(self, actions: dict[int, Any]) -> list[Any]:
        if self.is_list:
            return [self.envs[row].step(action)[:4] for row, action in actions.items()]
        # A vector steps all its episodes at once, so the finished ones idle along.
        space, idle = self.translator.actions, next(iter(actions.values()))
        padded = [actions.get(row, idle) for row in range(self.width)]
        out: Any = create_empty_array(space, self.width)
        seen, *rest, _ = self.envs.step(concatenate(space, padded, out))
        results = list(zip(iterate(self.envs.observation_space, seen), *rest, strict=True))
        return [results[row] for row in actions]

    def _states(self, rows: Any, observations: Any) -> np.ndarray:
        pairs = zip(rows, observations, strict=True)
        return np.array([self.translator.state(o, partial(self._ask, row)) for row, o in pairs])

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
        sent = dict(zip(rows, map(self.translator.action, actions), strict=True))
        as_sent = np.vstack([self.translator.action_tokens(action) for action in sent.values()])
        seen, paid, terminated, truncated = zip(*self._advance(sent), strict=True)
        stops = np.array(terminated, bool), np.array(truncated, bool)
        return as_sent, self._states(rows, seen), np.array(paid, float), *stops


Simulator = Tabular | Environments
"""What a rollout needs of a world.

Each has the world's own ``schema``, in whose tokens it is stepped; a ``limit``, the most actions in
an episode, if the world says; and a ``width``, how many episodes it can run at once.

``reset`` gives first states ``[B, state factors]``, to agree with those pinned where it can choose
them. ``step`` takes actions ``[rows, action factors]`` in some of those episodes.
"""


@contextmanager
def simulate(
    world: Playable, model: Schema, episodes: int, rng: np.random.Generator
) -> Iterator[Simulator]:
    """Environments that are made here are closed here. None is ever copied."""
    with ExitStack() as made:
        if isinstance(world, Env | VectorEnv):
            yield Environments([world] if isinstance(world, Env) else world, model, episodes, rng)
        elif callable(world):
            envs = [world() for _ in range(min(episodes, SIDE_BY_SIDE))]
            if not isinstance(envs[0], Env):
                raise TypeError(f"The function gave {type(envs[0]).__name__}, not an environment")
            if len({id(env.unwrapped) for env in envs}) < len(envs):
                raise ValueError("The function must make a new environment each time it is called")
            yield Environments([made.enter_context(env) for env in envs], model, episodes, rng)
        else:
            yield Tabular(tables_of(world), rng)
