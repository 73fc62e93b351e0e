"""Episodes from Gymnasium environments and Minari datasets, as in *Bring your own data*.

An episode of T actions has T + 1 states. Each action sits beside the state that it answered, so the
final state has no action and no reward.
"""

import copy
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from gymnasium.spaces import Dict, Space
from gymnasium.vector import VectorEnv

from ..core.data import check_integer
from . import spaces
from .episodes import Episodes
from .schema import MAX_FACTORS, Factor, Schema, first

GetAttribute = Callable[[str], Any] | None
"""Reads an attribute of an environment, through its wrappers. A dataset has none."""
MINIGRID_KEYS = {"image", "direction", "mission"}
CHANNELS = 3  # MiniGrid describes a cell by its object, colour and state


class Episode(NamedTuple):
    states: Any  # [T + 1, state factors]
    actions: np.ndarray  # [T, action factors]
    rewards: Any  # [T]
    terminated: bool


@dataclass(frozen=True)
class Translator:
    """Between an environment's own observations and actions, and tokens.

    Attributes:
        schema: the factors of both spaces.
        observations: the observation space.
        actions: the action space.
        grid_labels: gives the labels in an observation, if it is one of MiniGrid's.
    """

    schema: Schema
    observations: Space
    actions: Space
    grid_labels: Callable[[Any, GetAttribute], list[Any]] | None

    @staticmethod
    def of(observations: Any, actions: Space, get_attribute: GetAttribute = None) -> Translator:
        grid_labels = None
        if not isinstance(observations, Dict):
            state_factors = spaces.factors_of(observations, "obs")
        elif _is_minigrid(observations):
            from . import grids  # MiniGrid loads pygame, so it waits until now

            image = observations["image"]
            state_factors = grids.factors(image, get_attribute)
            grid_labels = partial(grids.labels, image)
        else:
            state_factors = spaces.factors_of(observations, "")
        action_factors = spaces.factors_of(actions, "action", "action")
        schema = Schema((*state_factors, *action_factors))
        return Translator(schema, observations, actions, grid_labels)

    def state(self, observation: Any, get_attribute: GetAttribute) -> np.ndarray:
        """``[state factors]``: one observation's tokens."""
        if self.grid_labels is None:
            return _tokens(self.schema.states, self.observations, observation)[0]
        if "agent" not in self.schema.names:  # the factors are a dataset's, of observations alone
            get_attribute = None
        labels = self.grid_labels(observation, get_attribute)
        tokens = map(Factor.token, self.schema.states, labels, strict=True)
        return np.fromiter(tokens, float)

    def action(self, tokens: Iterable[float]) -> Any:
        """The action that these tokens stand for, clipped to the environment's space."""
        values = map(Factor.label, self.schema.actions, tokens, strict=True)
        clipped = map(Factor.clip, self.schema.actions, values, strict=True)
        return spaces.unflatten(self.actions, clipped)

    def action_tokens(self, actions: Any) -> np.ndarray:
        """``[N, action factors]``, from one action or N of them."""
        return _tokens(self.schema.actions, self.actions, actions)


def _is_minigrid(observations: Any) -> bool:
    """Whether a Dict space is MiniGrid's, with a view of cells and not one of pixels."""
    if set(observations) != MINIGRID_KEYS:
        return False
    image = observations["image"]
    return image.shape[2:] == (CHANNELS,) and image.low.size <= CHANNELS * MAX_FACTORS


def _tokens(factors: tuple[Factor, ...], space: Space, given: Any) -> np.ndarray:
    """``[N, factors]``, from a space's own numbers. A Discrete space may start at any."""
    values = spaces.flatten(space, given)
    starts = [factor.labels[0] if factor.labels else 0 for factor in factors]
    sizes = [len(factor.labels or ()) for factor in factors]  # 0 for a continuous factor
    tokens = values - starts
    is_index = (tokens >= 0) & (tokens < sizes) & (tokens % 1 == 0)
    is_valid = np.where(sizes, is_index, np.isfinite(tokens))
    cell = first(~is_valid)
    if cell is not None:
        name = factors[cell % len(factors)].name
        raise ValueError(f"{name!r} is {values.flat[cell]:g}, which is outside its space")
    return tokens


def record(env: Any, policy: Any, episodes: int, seed: int, max_steps: int) -> Episodes:
    """See :meth:`Trajectories.from_env`."""
    if isinstance(env, VectorEnv):
        raise ValueError("from_env takes one environment, as from gymnasium.make, not a VectorEnv")
    episodes = check_integer("episodes", episodes)
    max_steps = check_integer("max_steps", max_steps)
    translator = Translator.of(env.observation_space, env.action_space, env.get_wrapper_attr)
    # rollout() draws its seeds the same way, so that one seed gives both the same starts.
    rng = np.random.default_rng(seed)
    *start_seeds, action_seed = rng.integers(2**31, size=episodes + 1).tolist()
    action_space = copy.deepcopy(env.action_space)
    action_space.seed(action_seed)

    def act_at_random(_: Any) -> Any:
        return action_space.sample()

    if policy is None:
        policy = act_at_random
    played = (_play(env, translator, policy, start, max_steps) for start in start_seeds)
    return _assemble(translator, played)


def _play(env: Any, translator: Translator, policy: Any, seed: int, max_steps: int) -> Episode:
    observation, _ = env.reset(seed=seed)
    states = [translator.state(observation, env.get_wrapper_attr)]
    actions = []
    rewards = []
    for _ in range(max_steps):
        action = policy(observation)
        actions.append(translator.action_tokens(action))
        observation, reward, terminated, truncated, _ = env.step(action)
        states.append(translator.state(observation, env.get_wrapper_attr))
        rewards.append(float(reward))
        if terminated or truncated:
            break
    return Episode(states, np.vstack(actions), rewards, terminated)


def read_minari(dataset: Any) -> Episodes:
    """See :meth:`Trajectories.from_minari`."""
    if isinstance(dataset, str):
        import minari

        dataset = minari.load_dataset(dataset)
    translator = Translator.of(dataset.observation_space, dataset.action_space)
    episodes = (_from_minari(translator, episode) for episode in dataset.iterate_episodes())
    return _assemble(translator, episodes)


def _from_minari(translator: Translator, episode: Any) -> Episode:
    stacked = episode.observations  # each part of the space holds all T + 1 steps
    states: Any = []
    if translator.grid_labels:
        for parts in zip(*stacked.values(), strict=True):
            observation = dict(zip(stacked, parts, strict=True))
            states.append(translator.state(observation, None))
    else:
        states = _tokens(translator.schema.states, translator.observations, stacked)
    actions = translator.action_tokens(episode.actions)
    return Episode(states, actions, episode.rewards, episode.terminations[-1])


def _assemble(translator: Translator, episodes: Iterable[Episode]) -> Episodes:
    """The episodes end to end."""
    tables = []  # each [T + 1, F + 1]: the tokens, and then the reward
    ends = []
    for index, (states, actions, rewards, terminated) in enumerate(episodes):
        if not len(states) - 1 == len(actions) == len(rewards):
            raise ValueError(f"Episode {index} needs one more observation than actions and rewards")
        if not np.isfinite(rewards).all():
            raise ValueError(f"Episode {index} has a reward that is not a finite number")
        moves = np.column_stack([actions, rewards])
        moves = np.pad(moves, [(0, 1), (0, 0)], constant_values=np.nan)  # none at the final state
        tables.append(np.hstack([states, moves]))
        ends.append(terminated)
    if not tables:
        raise ValueError("The dataset has no episodes")
    steps = np.vstack(tables)
    ended = np.array(ends, bool)
    factors = translator.schema.factors
    if translator.grid_labels:
        factors = _with_seen_labels(factors, steps)
    return Episodes(
        schema=Schema(factors),
        tokens=translator.schema.translate(steps, factors),
        rewards=steps[:, -1].copy(),
        lengths=np.fromiter(map(len, tables), int),
        terminated=ended,
        truncated=~ended,
    )


def _with_seen_labels(factors: tuple[Factor, ...], steps: np.ndarray) -> tuple[Factor, ...]:
    """A cell of MiniGrid's view could hold some fifty things. Keep those that any cell has held."""
    views = [column for column, factor in enumerate(factors) if factor.name.startswith("view_")]
    seen_tokens = np.unique(steps[:, views])
    seen_labels = tuple(map(factors[views[0]].label, seen_tokens))
    return tuple(
        replace(factor, labels=seen_labels) if column in views else factor
        for column, factor in enumerate(factors)
    )
