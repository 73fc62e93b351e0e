"""Episodes from Gymnasium environments and Minari datasets."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from gymnasium.spaces import Dict, Space
from gymnasium.vector import VectorEnv

from . import spaces
from .episodes import Episodes
from .schema import MAX_FACTORS, Factor, Schema, first, whole

Ask = Callable[[str], Any] | None
"""Reads an attribute of an environment, through its wrappers. A dataset has none."""
Episode = tuple[Any, Any, Any, bool]
"""States ``[T + 1, factors]``, actions ``[T, factors]``, rewards ``[T]``, and if it terminated."""


@dataclass(frozen=True)
class Translator:
    """Between an environment's own observations and actions, and tokens.

    ``grid`` gives the labels in an observation, if it is one of MiniGrid's.
    """

    schema: Schema
    observations: Space
    actions: Space
    grid: Callable[[Any, Ask], list[Any]] | None

    @staticmethod
    def of(observations: Any, actions: Space, ask: Ask = None) -> Translator:
        keys = set(observations) if isinstance(observations, Dict) else set()
        image: Any = observations["image"] if keys == {"image", "direction", "mission"} else None
        grid = None
        if image and image.shape[2:] == (3,) and image.low.size <= 3 * MAX_FACTORS:
            from . import grids  # MiniGrid loads pygame, so it waits until now

            states, grid = grids.factors(image, ask), partial(grids.labels, image)
        else:
            states = spaces.factors_of(observations, "" if keys else "obs")
        factors = (*states, *spaces.factors_of(actions, "action", "action"))
        return Translator(Schema(factors), observations, actions, grid)

    def state(self, observation: Any, ask: Ask) -> np.ndarray:
        """``[state factors]``."""
        if self.grid is None:
            return _tokens(self.schema.states, self.observations, observation)[0]
        found = self.grid(observation, ask if "agent" in self.schema.names else None)
        return np.array([*map(Factor.token, self.schema.states, found)], float)

    def action(self, tokens: Iterable[float]) -> Any:
        """An action that the environment's space holds."""
        pairs = zip(self.schema.actions, tokens, strict=True)
        return spaces.unflatten(self.actions, (f.clip(f.label(token)) for f, token in pairs))

    def action_tokens(self, actions: Any) -> np.ndarray:
        """``[N, action factors]``, from one action or N of them."""
        return _tokens(self.schema.actions, self.actions, actions)


def _tokens(factors: tuple[Factor, ...], space: Space, given: Any) -> np.ndarray:
    """``[N, factors]``, from a space's own numbers. A Discrete space may start at any."""
    values = spaces.flatten(space, given)
    tokens = values - [factor.labels[0] if factor.labels else 0 for factor in factors]
    sizes = np.array([len(factor.labels or ()) for factor in factors])
    known = (tokens >= 0) & (tokens < sizes) & (tokens % 1 == 0)
    if (cell := first(~np.where(sizes, known, np.isfinite(tokens)))) is not None:
        name = factors[cell % len(factors)].name
        raise ValueError(f"{name!r} is {values.flat[cell]:g}, which is outside its space")
    return tokens


def record(env: Any, policy: Any, episodes: int, seed: int, max_steps: int) -> Episodes:
    """See :meth:`Trajectories.from_env`."""
    if isinstance(env, VectorEnv):
        raise ValueError("from_env takes one environment, as from gymnasium.make, not a VectorEnv")
    episodes, max_steps = whole("episodes", episodes), whole("max_steps", max_steps)
    ask = env.get_wrapper_attr
    translator = Translator.of(env.observation_space, env.action_space, ask)
    # rollout() draws its seeds the same way, so that one seed gives both the same starts.
    *seeds, action_seed = np.random.default_rng(seed).integers(2**31, size=episodes + 1).tolist()
    random_actions = copy.deepcopy(env.action_space)
    random_actions.seed(action_seed)

    def play(seed: int) -> Episode:
        observation, _ = env.reset(seed=seed)
        seen, done, paid = [translator.state(observation, ask)], [], []
        for _ in range(max_steps):
            action = random_actions.sample() if policy is None else policy(observation)
            done.append(translator.action_tokens(action))
            observation, reward, terminated, truncated, _ = env.step(action)
            seen.append(translator.state(observation, ask))
            paid.append(float(reward))
            if terminated or truncated:
                break
        return seen, np.vstack(done), paid, terminated

    return _assemble(translator, map(play, seeds))


def read_minari(dataset: Any) -> Episodes:
    """See :meth:`Trajectories.from_minari`."""
    if isinstance(dataset, str):
        import minari

        dataset = minari.load_dataset(dataset)
    translator = Translator.of(dataset.observation_space, dataset.action_space)

    def read(episode: Any) -> Episode:
        seen = episode.observations
        if translator.grid:
            steps = zip(*seen.values(), strict=True)
            seen = [translator.state(dict(zip(seen, step, strict=True)), None) for step in steps]
        else:
            seen = _tokens(translator.schema.states, dataset.observation_space, seen)
        done = translator.action_tokens(episode.actions)
        return seen, done, episode.rewards, episode.terminations[-1]

    return _assemble(translator, map(read, dataset.iterate_episodes()))


def _assemble(translator: Translator, episodes: Iterable[Episode]) -> Episodes:
    """Each action sits beside the observation that it answered; the last observation has none."""
    steps, ends = [], []
    for index, (states, actions, paid, terminated) in enumerate(episodes):
        if not len(states) - 1 == len(actions) == len(paid):
            raise ValueError(f"Episode {index} needs one more observation than actions and rewards")
        if not np.isfinite(paid).all():
            raise ValueError(f"Episode {index} has a reward that is not a finite number")
        answers = np.pad(np.column_stack([actions, paid]), [(0, 1), (0, 0)], constant_values=np.nan)
        steps.append(np.hstack([states, answers]))
        ends.append(terminated)
    if not steps:
        raise ValueError("The dataset has no episodes")
    factors, cells, ended = translator.schema.factors, np.vstack(steps), np.array(ends, bool)
    if translator.grid:  # a view could hold some fifty things: make room only for those seen
        views = [i for i, factor in enumerate(factors) if factor.name.startswith("view_")]
        seen = tuple(map(factors[views[0]].label, np.unique(cells[:, views])))
        factors = tuple(replace(f, labels=seen) if i in views else f for i, f in enumerate(factors))
    tokens, lengths = translator.schema.translate(cells, factors), np.array([*map(len, steps)])
    return Episodes(Schema(factors), tokens, cells[:, -1].copy(), lengths, ended, ~ended)
