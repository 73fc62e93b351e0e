"""Episodes from Gymnasium environments and Minari datasets."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import Dict, Space

from . import spaces
from .schema import Factor, Schema, first, whole

Ask = Callable[[str], Any]
"""Reads an attribute of an environment, through its wrappers."""
Episode = tuple[np.ndarray, np.ndarray, np.ndarray, bool]
"""States ``[T + 1, factors]``, actions ``[T, factors]``, rewards ``[T]``, and if it terminated."""


@dataclass(frozen=True)
class Translator:
    """Between an environment's own observations and actions, and tokens."""

    schema: Schema
    observations: Space
    actions: Space
    is_minigrid: bool

    @staticmethod
    def of(observations: Any, actions: Space, ask: Ask | None = None) -> Translator:
        keyed = isinstance(observations, Dict)
        is_minigrid = keyed and set(observations) == {"image", "direction", "mission"}
        if is_minigrid and ask is not None and max(observations["image"].shape) <= 15:
            from . import grids  # MiniGrid loads pygame, so it waits until now

            states = grids.factors(observations, ask)
        else:
            states = spaces.factors_of(observations, "" if keyed else "obs")
        factors = (*states, *spaces.factors_of(actions, "action", "action"))
        return Translator(Schema(factors), observations, actions, is_minigrid)

    def state(self, observation: Any, ask: Ask) -> np.ndarray:
        """``[state factors]``."""
        if self.is_minigrid:
            from . import grids

            return grids.tokens(observation, ask)
        return _tokens(self.schema.states, spaces.flatten(self.observations, observation))[0]

    def action(self, tokens: Iterable[float]) -> Any:
        """An action that the environment's space holds."""
        pairs = zip(self.schema.actions, tokens, strict=True)
        return spaces.unflatten(self.actions, (f.clip(f.label(token)) for f, token in pairs))

    def action_tokens(self, actions: Any) -> np.ndarray:
        """``[N, action factors]``, from one action or N of them."""
        return _tokens(self.schema.actions, spaces.flatten(self.actions, actions))


def _tokens(factors: tuple[Factor, ...], values: np.ndarray) -> np.ndarray:
    """``[N, factors]``, from a space's own numbers. A Discrete space may start at any."""
    tokens = values - [factor.labels[0] if factor.labels else 0 for factor in factors]
    sizes = np.array([len(factor.labels or ()) for factor in factors])
    fine = np.isfinite(tokens) & (
        (sizes == 0) | (tokens >= 0) & (tokens < sizes) & (tokens % 1 == 0)
    )
    if (cell := first(~fine)) is not None:
        name = factors[cell % len(factors)].name
        raise ValueError(f"{name!r} is {values.flat[cell]:g}, which is outside its space")
    return tokens


def record(
    env: gymnasium.Env,
    policy: Callable[[Any], Any] | None,
    episodes: int,
    seed: int,
    max_steps: int,
) -> dict[str, Any]:
    """The fields of :class:`Episodes`. See :meth:`Trajectories.from_env`."""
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
        return np.vstack(seen), np.vstack(done), np.array(paid), bool(terminated)

    fields = _assemble(translator.schema, map(play, seeds))
    return _without_unseen_things(fields) if translator.is_minigrid else fields


def _without_unseen_things(fields: dict[str, Any]) -> dict[str, Any]:
    """A view could hold some fifty things, and a model need not make room for those never seen."""
    schema, tokens = fields["schema"], fields["tokens"]
    views = [name.startswith("view_") for name in schema.names]
    things = schema.factors[views.index(True)].labels
    seen = tuple(things[int(token)] for token in np.unique(tokens[:, views]))
    pairs = zip(schema.factors, views, strict=True)
    factors = tuple(replace(factor, labels=seen) if view else factor for factor, view in pairs)
    return fields | {"schema": Schema(factors), "tokens": schema.translate(tokens, factors)}


def read_minari(dataset: Any) -> dict[str, Any]:
    """The fields of :class:`Episodes`. See :meth:`Trajectories.from_minari`."""
    if isinstance(dataset, str):
        import minari

        dataset = minari.load_dataset(dataset)
    translator = Translator.of(dataset.observation_space, dataset.action_space)

    def episodes() -> Iterator[Episode]:
        for each in dataset.iterate_episodes():
            seen = spaces.flatten(dataset.observation_space, each.observations)
            states = _tokens(translator.schema.states, seen)
            yield (
                states,
                translator.action_tokens(each.actions),
                each.rewards,
                each.terminations[-1],
            )

    return _assemble(translator.schema, episodes())


def _assemble(schema: Schema, episodes: Iterable[Episode]) -> dict[str, Any]:
    """Each action sits beside the observation that it answered; the last observation has none."""
    tokens, rewards, ended = [], [], []
    for index, (states, actions, paid, terminated) in enumerate(episodes):
        if not len(states) - 1 == len(actions) == len(paid):
            raise ValueError(
                f"Episode {index} has {len(states)} observations, {len(actions)} actions and "
                f"{len(paid)} rewards; there should be one more observation than of the others"
            )
        if not np.isfinite(paid).all():
            raise ValueError(f"Episode {index} has a reward that is not a finite number")
        tokens.append(np.hstack([states, np.vstack([actions, np.full(actions.shape[1], np.nan)])]))
        rewards.append(np.append(paid, np.nan))
        ended.append(terminated)
    if not tokens:
        raise ValueError("The dataset has no episodes")
    return {
        "schema": schema,
        "tokens": np.concatenate(tokens),
        "rewards": np.concatenate(rewards),
        "lengths": np.array([len(steps) for steps in tokens]),
        "terminated": np.array(ended, bool),
        "truncated": ~np.array(ended, bool),
    }
