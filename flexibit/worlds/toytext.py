"""The tables that Gymnasium's toy-text environments carry, checked against their real steps."""

from collections import Counter, defaultdict
from typing import Any

import numpy as np
from scipy import special, stats

from ..data.schema import Factor, Schema

TRIAL_STEPS = 20_000


def read(env: Any, policy: np.ndarray, horizon: int) -> dict[str, Any]:
    """The fields of :class:`Tables`. State s + S is "the episode ended in s"."""
    inner = env.unwrapped
    if not hasattr(inner, "P") or not hasattr(inner, "initial_state_distrib"):
        raise ValueError(f"{type(inner).__name__} has no transition table P to read")
    states, actions = int(inner.observation_space.n), int(inner.action_space.n)
    if policy.shape != (states, actions):
        raise ValueError(f"policy has shape {policy.shape}, not {(states, actions)}")
    if (env.observation_space, env.action_space) != (inner.observation_space, inner.action_space):
        raise ValueError("A wrapper changes this environment's spaces, so its table does not apply")
    _check(env, policy, horizon)
    rows = [(s, a, inner.P[s][a]) for s in range(states) for a in range(actions)]
    table = np.zeros((2 * states, actions, max(len(row[2]) for row in rows), 3))
    table[states:, :, 0, 0] = 1
    table[states:, :, 0, 1] = np.arange(states, 2 * states)[:, None]
    for s, a, outcomes in rows:
        for k, (probability, after, reward, ended) in enumerate(outcomes):
            table[s, a, k] = probability, after + states * bool(ended), reward
    obs, action = tuple(range(states)), tuple(range(actions))
    return {
        "schema": Schema((Factor("obs", "state", obs), Factor("action", "action", action))),
        "horizon": horizon,
        "start": np.append(inner.initial_state_distrib, np.zeros(states)),
        "policy": np.tile(policy, (2, 1)),
        "next_state": table[..., 1].astype(int),
        "probability": table[..., 0],
        "reward": table[..., 2],
        "tokens": np.tile(np.arange(states), 2)[:, None],
        "final": np.arange(2 * states) >= states,
    }


def _check(env: Any, policy: np.ndarray, horizon: int) -> None:
    """Play, half by the policy and half at random, and compare what happens with the table."""
    inner, rng = env.unwrapped, np.random.default_rng(0)
    seen: defaultdict[Any, Counter[Any]] = defaultdict(Counter)
    habits = (np.nan_to_num(policy) + 1 / policy.shape[1]).cumsum(1)
    state, t = int(env.reset(seed=0)[0]), 0
    for coin in rng.random(TRIAL_STEPS):
        if t == 0:
            seen["reset"][state,] += 1
        action = int(habits[state].searchsorted(coin * habits[state, -1]))
        after, reward, terminated, truncated, _ = env.step(action)
        seen[state, action][int(after), float(reward), bool(terminated)] += 1
        state, t = int(after), t + 1
        if truncated and not terminated and t < horizon:
            raise ValueError(f"horizon={horizon} is past the environment's own limit of {t} steps")
        if terminated or truncated:
            state, t = int(env.reset()[0]), 0
    starts = [(chance, state) for state, chance in enumerate(inner.initial_state_distrib)]
    misfits, freedom = Counter[Any](), 0
    for move, counts in seen.items():
        expected: Counter[Any] = Counter()
        for chance, *outcome in starts if move == "reset" else inner.P[move[0]][move[1]]:
            expected[tuple(outcome)] += chance * counts.total()
        # A G-test, in which an outcome that the table rules out is infinitely far off.
        for got, count in counts.items():
            misfits[move, got] = special.rel_entr(count, expected[got])
        freedom += len(+expected) - 1
    # Small counts inflate this statistic a little, hence the margin.
    if 2 * misfits.total() > 1.3 * stats.chi2.isf(1e-9, max(freedom, 1)):
        move, got = max(misfits, key=misfits.__getitem__)
        raise ValueError(
            f"The environment does not follow its own table P: {move} gave {got} more often than "
            "the table allows. A wrapper or an option must be changing its rules."
        )
