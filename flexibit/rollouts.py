"""Acting: the predictor chooses each action, and the world answers with the next state."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import gymnasium
import numpy as np

from .predictor import Beliefs, ImpossibleEvidence, Predictor, choose
from .queries import Queries, check_whole, gather, satisfied
from .trajectories import Snippets, Trajectories
from .worlds.simulators import GymSimulator, TableSimulator
from .worlds.tables import World


def rollout(
    predictor: Predictor,
    world: World | gymnasium.Env,
    query: Queries = None,
    *,
    n: int = 1,
    greedy: bool = True,
    steps: int | None = None,
    seed: int = 0,
) -> Trajectories:
    """Run n episodes for each query, steering towards its goal, waypoints or return.

    Args:
        world: one with tables, such as :class:`DoorKey`, or a Gymnasium environment.
        query: one or a list. The world supplies what it leaves open of the first state.
            A pinned action is taken as given.
        greedy: take the most likely action, as the paper does, or else sample it.
        steps: the most actions to take; by default the world's own limit. An episode that the
            environment terminates or truncates stops there.

    Returns:
        The episodes, query by query. Their ``met`` says which met every condition.
    """
    rng = np.random.default_rng(seed)
    schema, is_state = predictor.schema, predictor.schema.is_state
    simulator: Any = GymSimulator if isinstance(world, gymnasium.Env) else TableSimulator
    simulator = simulator(world, schema, steps, rng)
    wanted = gather(query, schema, simulator.rows, n)

    # What the predictor is shown: the real tokens so far, and ahead of them the conditions.
    known = wanted.tokens.copy()
    known[:, 0, is_state] = simulator.reset(wanted)
    check_whole(predictor, replace(wanted, tokens=known))
    check_possible(predictor, wanted)
    rewards = np.zeros(known.shape[:2])
    lengths, running = np.ones(len(wanted), int), np.arange(len(wanted))
    for t in range(simulator.steps):
        start = _window_start(wanted.valid[running], t, predictor.context)
        to_go = wanted.return_to_go[running] - rewards_before(rewards[running], start)
        evidence = window(known, running, start, predictor.context, to_go)
        beliefs = steer(predictor, evidence, t - start)
        for factor in schema.actions:
            belief = beliefs[factor.name][np.arange(len(running)), t - start]
            known[running, t, schema.index(factor.name)] = choose(
                factor, belief, None if greedy else rng
            )
        states, rewards[running, t], ended = simulator.step(
            running, known[running, t][:, ~is_state]
        )
        if t + 1 < simulator.rows:
            known[running[:, None], t + 1, np.flatnonzero(is_state)] = states
            lengths[running] += 1
        running = running[~ended]
        if len(running) == 0:
            break

    t_grid = np.arange(simulator.rows)
    acted = t_grid < (lengths - simulator.rows + simulator.steps)[:, None]
    known[~acted[:, :, None] & ~is_state] = np.nan
    known[t_grid >= lengths[:, None]] = np.nan
    found = Trajectories.from_padded(
        replace(schema, rewards=True), known, np.where(acted, rewards, np.nan)
    )
    return replace(found, met=satisfied(wanted, found))


def rewards_before(rewards: np.ndarray, start: np.ndarray) -> np.ndarray:
    return (rewards * (np.arange(rewards.shape[1]) < start[:, None])).sum(1)


def _window_start(pinned: np.ndarray, t: int, context: int) -> np.ndarray:
    """Keep as much history as fits, but slide on far enough to see the next condition."""
    ahead = np.asarray(pinned[:, t : t + context].any(-1))
    ahead[:, 0] = False
    return np.maximum(t + ahead.argmax(1) - context + 1, 0)


def window(
    known: np.ndarray, rows: np.ndarray, start: np.ndarray, context: int, to_go: np.ndarray
) -> Snippets:
    """Cut ``context`` steps from each of those rows of ``known``, ``[B, steps, F]``."""
    steps = start[:, None] + np.arange(context)
    tokens = known[rows[:, None], np.minimum(steps, known.shape[1] - 1)]
    tokens[steps >= known.shape[1]] = np.nan
    return Snippets(tokens, to_go, start)


def check_possible(predictor: Predictor, wanted: Snippets) -> None:
    """Let a predictor that can tell an impossible query say so, before anything is tried."""
    if predictor.partial_states:
        rows = np.arange(len(wanted))
        predictor.predict(
            window(wanted.tokens, rows, wanted.timestep, predictor.context, wanted.return_to_go)
        )


def steer(predictor: Predictor, evidence: Snippets, now: np.ndarray) -> Beliefs:
    """Predict. Where bad luck has put the conditions out of reach, carry on without them."""
    try:
        return predictor.predict(evidence)
    except ImpossibleEvidence as error:
        lost = error.rows[:, None] & (np.arange(predictor.context) > now[:, None])
        tokens = np.where(lost[:, :, None], np.nan, evidence.tokens)
        to_go = np.where(error.rows, np.nan, evidence.return_to_go)
        return predictor.predict(Snippets(tokens, to_go, evidence.timestep))
