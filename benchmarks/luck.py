"""``fb.improve`` with every default, beside conditioning, counting and the optimum."""

import time
from collections.abc import Callable
from functools import partial
from typing import Any

import gymnasium
import numpy as np
import pandas as pd

import flexibit as fb
from flexibit.worlds import luck

from .memory import Measures

TEST = 5000
BLACKJACK = partial(gymnasium.make, "Blackjack-v1")
GAMES: dict[str, tuple[Callable[[], Any], int, int]] = {
    "Gamble": (luck.gamble, 3000, 2000),
    "FrozenLake": (luck.lake, 3000, 5000),
    "Blackjack": (lambda: BLACKJACK, 20_000, 50_000),
    "DoorKey, improved": (lambda: fb.DoorKey().tables, 500, 2000),
}
"""The world, the episodes to learn from, and those to be judged on."""


class CountedQ:
    """Q-iteration on counted tables, with the same discount, as a predictor that only acts."""

    context, partial_states = 1, False

    def __init__(self, data: fb.Trajectories, discount: float = 0.99) -> None:
        self.schema, actions = data.observed_schema(), len(data.schema.actions[0].labels or ())
        self.sizes = [len(factor.labels or ()) for factor in data.schema.states]
        state, last = self.index(data.tokens), np.isin(range(len(data.tokens)), data.last_rows)
        ends = np.roll(last & data.terminated[data.episode_of], -1)
        steps = pd.DataFrame({"s": state, "a": data.tokens[:, -1], "r": data.rewards})
        steps = steps.assign(after=np.roll(state, -1), on=~ends)[~last].astype({"a": int})
        moves = steps.value_counts().reset_index()
        share = moves["count"] / moves.groupby(["s", "a"])["count"].transform("sum")
        self.q, value = np.empty((np.prod(self.sizes), actions)), np.zeros(np.prod(self.sizes))
        for _ in range(1000):
            worth = share * (moves.r + discount * moves.on * value[moves.after])
            self.q[:] = -np.inf  # what was never tried is never chosen
            self.q[moves.s, moves.a] = 0
            np.add.at(self.q, (moves.s, moves.a), worth)
            value = np.nan_to_num(self.q.max(1), neginf=0)

    def index(self, tokens: np.ndarray) -> Any:
        states = np.moveaxis(np.nan_to_num(tokens[..., :-1]).astype(int), -1, 0)
        return np.ravel_multi_index(tuple(states), self.sizes)

    def predict(self, evidence: Any) -> dict[str, np.ndarray]:
        best = self.q[self.index(evidence.tokens)].argmax(-1)
        return {self.schema.actions[0].name: np.eye(self.q.shape[1])[best]}


def improved(seed: int, game: str) -> Measures:
    make, episodes, tests = GAMES[game]
    if isinstance(world := make(), fb.Tables):
        data = world.sample(episodes, seed=seed)
        yield "mean return", "optimum", world.optimal_return()
    else:
        data = fb.Trajectories.from_env(world(), None, episodes, seed=seed)
    model, began = fb.train(data, seed=seed, progress=False), time.thread_time()
    better = fb.improve(model, data, seed=seed, progress=False)
    yield "seconds of improving", "default", time.thread_time() - began
    yield "mean return", "teacher", data.returns.mean()
    players = {
        "asking for the best": (model, fb.Query(return_to_go=data.returns.max())),
        "default": (better, None),
        "counted": (CountedQ(data), None),
    }
    for who, (player, query) in players.items():
        found = fb.rollout(player, world, query, n=tests, seed=TEST + seed)
        yield "mean return", who, found.returns.mean()
