"""Trajectories from Gymnasium environments and Minari datasets."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import gymnasium
import numpy as np

from ..schema import Schema
from ..trajectories import Trajectories
from .spaces import flatten, schema_of

Episode = tuple[np.ndarray, np.ndarray, np.ndarray]
"""Observations ``[T + 1, factors]``, actions ``[T, factors]`` and rewards ``[T]``."""


def record(
    env: gymnasium.Env,
    policy: Callable[[Any], Any] | None,
    episodes: int,
    seed: int,
    max_steps: int,
) -> Trajectories:
    if episodes < 1 or max_steps < 1:
        raise ValueError(f"episodes={episodes!r} and max_steps={max_steps!r} must be 1 or more")
    schema = schema_of(env.observation_space, env.action_space)
    # rollout() draws its seeds the same way, so that one seed gives both the same starts.
    *seeds, action_seed = np.random.default_rng(seed).integers(2**31, size=episodes + 1).tolist()
    random_actions = copy.deepcopy(env.action_space)
    random_actions.seed(action_seed)

    def play(seed: int) -> Episode:
        observation, _ = env.reset(seed=seed)
        seen, done, paid = [flatten(env.observation_space, observation)], [], []
        for _ in range(max_steps):
            action = random_actions.sample() if policy is None else policy(observation)
            done.append(flatten(env.action_space, action))
            observation, reward, terminated, truncated, _ = env.step(action)
            seen.append(flatten(env.observation_space, observation))
            paid.append(float(reward))
            if terminated or truncated:
                break
        return np.vstack(seen), np.vstack(done), np.array(paid)

    return _assemble(schema, map(play, seeds))


def read_minari(dataset: Any) -> Trajectories:
    if isinstance(dataset, str):
        import minari

        dataset = minari.load_dataset(dataset)
    schema = schema_of(dataset.observation_space, dataset.action_space)

    def episodes() -> Iterator[Episode]:
        for episode in dataset.iterate_episodes():
            observations = flatten(dataset.observation_space, episode.observations)
            yield observations, flatten(dataset.action_space, episode.actions), episode.rewards

    return _assemble(schema, episodes())


def _assemble(schema: Schema, episodes: Iterable[Episode]) -> Trajectories:
    """Each action sits beside the observation that it answered; the last observation has none."""
    tokens, rewards = [], []
    for index, (observations, actions, paid) in enumerate(episodes):
        if not len(observations) - 1 == len(actions) == len(paid):
            raise ValueError(
                f"Episode {index} has {len(observations)} observations, {len(actions)} actions and "
                f"{len(paid)} rewards; there should be one more observation than of the others"
            )
        if not np.isfinite(paid).all():
            raise ValueError(f"Episode {index} has a reward that is not a finite number")
        steps = np.hstack([observations, np.vstack([actions, np.full(actions.shape[1], np.nan)])])
        for factor, values in zip(schema.factors, steps.T, strict=True):
            real = values if factor.role == "state" else values[:-1]
            fine = np.isin(real, np.array(factor.labels)) if factor.labels else np.isfinite(real)
            if not fine.all():
                raise ValueError(
                    f"{factor.name!r} is {real[~fine][0]:g} in episode {index}, outside its space"
                )
            if factor.labels is not None:
                values -= factor.labels[0]  # a Discrete space may start at any number
        tokens.append(steps)
        rewards.append(np.append(paid, np.nan))
    if not tokens:
        raise ValueError("The dataset has no episodes")
    lengths = np.array([len(steps) for steps in tokens])
    return Trajectories(schema, np.concatenate(tokens), np.concatenate(rewards), lengths)
