"""Every default, in worlds that are unlike each other, beside the teacher and simple rivals.

The defaults were tuned on the maze, the ring, the lock, MiniGrid and DoorKey, with other seeds, and
on tables like those of ``memory.py`` and ``cards.py``.
"""

import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import gymnasium
import minigrid  # noqa: F401
import numpy as np
import pandas as pd

import flexibit as fb
from flexibit.experiments import maze, runner
from flexibit.experiments.jobs import Job, Rows
from flexibit.worlds.maze import Maze

from . import cards, memory
from .memory import Measures
from .mlp import Rival
from .worlds import CORNERS, Lock, Ring, grid_expert, ring_teacher

TEST = 5000


def trained(data: fb.Trajectories, seed: int) -> tuple[fb.Model, tuple[str, str, float]]:
    began = time.thread_time()
    model = fb.train(data, seed=seed, progress=False)
    return model, ("seconds of training", "default", time.thread_time() - began)


def in_maze(seed: int, model: fb.Model) -> Measures:
    starts, began = (maze.STARTS, maze.TEST_SEED + seed), time.thread_time()
    rival = Rival(maze.recorded(maze.EPISODES, seed)[0], None, seed)
    yield "seconds of training", "MLP", time.thread_time() - began
    played = {
        "teacher": maze.recorded(*starts)[0],
        "default": fb.rollout(model, Maze, n=maze.STARTS, seed=maze.TEST_SEED + seed),
        "MLP": rival.play(Maze(), *starts),
    }
    for who, found in played.items():
        share = found.returns.mean() / played["teacher"].returns.mean()
        yield "share of the teacher's return", who, share


def in_ring(seed: int) -> Measures:
    def corners(found: fb.Trajectories) -> np.ndarray:
        return np.linalg.norm(found.tokens[found.last_rows, None, :2] - CORNERS, axis=-1) < 0.5

    data = fb.Trajectories.from_env(env := Ring(), ring_teacher(env, seed), 300, seed=seed)
    model, seconds = trained(data, seed)
    yield seconds
    play = partial(fb.rollout, model, Ring, n=50, seed=TEST + seed)
    clones = {
        "teacher": data,
        "default": play(),
        "MLP": Rival(data, None, seed).play(env, 50, TEST + seed),
    }
    for who, found in clones.items():
        yield "ends at a corner", who, corners(found).any(1).mean()
    rival = Rival(data, data.tokens[data.last_rows[data.episode_of], :2], seed)
    for i, (x, y) in enumerate(CORNERS):
        asked = {
            "default": play(fb.Query(obs_0={200: x}, obs_1={200: y})),
            "MLP": rival.play(env, 30, TEST + seed, (x, y)),
        }
        for who, found in asked.items():
            yield "ends at the corner asked for", who, corners(found)[:, i].mean()
    for wanted in 40, 60, 80:
        returns = play(fb.Query(return_to_go=wanted), greedy=False).returns
        yield "sampled return: how far off the mean is", "default", abs(returns.mean() - wanted)
        yield "sampled return: how far off an episode is", "default", abs(returns - wanted).mean()


def in_lock(seed: int) -> Measures:
    data = fb.Trajectories.from_env(Lock(), None, 2000, seed=seed)
    model, seconds = trained(data, seed)
    yield seconds
    yield "sampled clone opens it", "teacher", data.terminated.mean()
    yield (
        "sampled clone opens it",
        "default",
        fb.rollout(model, Lock, n=3000, greedy=False).terminated.mean(),
    )
    asked = "opens it, asked for a return of 1"
    yield (
        asked,
        "default",
        fb.rollout(model, Lock, fb.Query(return_to_go=1), n=20).terminated.mean(),
    )
    yield (
        asked,
        "MLP",
        Rival(data, data.returns_to_go[:, None], seed).play(Lock(), 20, 0, (1,)).terminated.mean(),
    )


def in_minigrid(seed: int) -> Measures:
    make = partial(gymnasium.make, "MiniGrid-DoorKey-5x5-v0")
    data = fb.Trajectories.from_env(env := make(), grid_expert(env, seed=seed), 300, seed=seed)
    model, seconds = trained(data, seed)
    yield seconds
    play = partial(fb.rollout, model, make, n=100, seed=TEST + seed)
    clones = {
        "teacher": data,
        "default": play(),
        "MLP": Rival(data, None, seed).play(env, 50, TEST + seed),
    }
    for who, found in clones.items():
        yield "solves it", who, found.terminated.mean()
    yield "ends at the cell asked for", "default", np.mean(play(fb.Query(agent={-1: (3, 3)})).met)


def in_doorkey(seed: int, layout: tuple[str, ...] = (), episodes: int = 500) -> Measures:
    world = fb.DoorKey(*layout)
    model, seconds = trained(data := world.sample(episodes, seed=seed), seed)
    yield seconds
    test, exact = world.sample(2000, seed=TEST + seed), fb.Exact(world)
    asked = fb.queries_from(test, [0], returns=True)
    yield "hits the return asked for", "default", np.mean(fb.rollout(model, world, asked).met)
    yield (
        "mean excess",
        "default",
        fb.excess(model, exact, test, snippets=200 if layout else 2000).mean(),
    )
    if not layout:
        yield (
            "mean excess",
            "counted",
            fb.excess(fb.Counted(data), exact, test, snippets=2000).mean(),
        )


def in_classic(seed: int, name: str, rule: Callable[[Any], int]) -> Measures:
    """The teacher follows a rule, but acts at random one time in five."""
    make, rng = partial(gymnasium.make, name), np.random.default_rng(seed)

    def policy(seen: Any) -> int:
        return int(rng.integers(env.action_space.n)) if rng.random() < 0.2 else rule(seen)

    env: Any = make()
    model, seconds = trained(data := fb.Trajectories.from_env(env, policy, 200, seed=seed), seed)
    yield seconds
    yield "mean return", "teacher", data.returns.mean()
    yield "mean return", "default", fb.rollout(model, make, n=50, seed=TEST).returns.mean()
    yield "mean return", "MLP", Rival(data, None, seed).play(env, 50, TEST).returns.mean()


LARGE = "\n".join(
    "......D......." if y == 0 else "......#......" + ".G"[y == 13] for y in range(14)
)
WORLDS: dict[str, tuple[Callable[..., Measures], int]] = {
    "Maze2D": (in_maze, 3),
    "Ring": (in_ring, 2),
    "Lock": (in_lock, 2),
    "MiniGrid-DoorKey-5x5": (in_minigrid, 2),
    "DoorKey": (in_doorkey, 2),
    "DoorKey, 14 × 14": (partial(in_doorkey, layout=(LARGE,), episodes=5000), 1),
    "CartPole": (
        partial(in_classic, name="CartPole-v1", rule=lambda s: int(s @ [0.1, 0.5, 10, 2] > 0)),
        1,
    ),
    "Acrobot": (partial(in_classic, name="Acrobot-v1", rule=lambda s: 2 * int(s[5] > s[4])), 1),
}
LONG = {
    "Echo": memory.echo,
    "Drift": memory.drift,
    "School": memory.calendar,
    "Panel": memory.panel,
}
PARTS = {
    "acting": WORLDS,
    "long episodes": {name: (each, 1) for name, each in LONG.items()},
}


def measured(model: fb.Model | None, part: str, world: str, seed: int) -> Rows:
    found = PARTS[part][world][0](seed, *filter(None, [model]))
    return [{"measure": what, "who": who, "value": float(value)} for what, who, value in found]


def measure() -> pd.DataFrame:
    """The maze's models are those of ``make reproduce``. All else is made anew."""
    batch, now = [], time.time()
    for part, worlds in PARTS.items():
        for name, (_, seeds) in worlds.items():
            for seed in range(seeds):
                labels = {"part": part, "world": name, "seed": seed}
                parent = maze.default(seed) if name == "Maze2D" else None
                batch.append((labels, Job(measured, labels, parent=parent, about=now)))
    for name in cards.TABLES:
        labels = {"part": "cards", "world": name, "seed": 0}
        batch.append((labels, Job(cards.card, {"table": name}, about=now)))
    done = runner.run_all([job for _, job in batch], Path(".runs"), label="defaults")
    rows = runner.table_of(batch, done)
    for labels, job in batch:
        if job.parent:
            seconds = done[job.parent.key].rows[0]["training_s"]
            rows.append(
                labels | {"measure": "seconds of training", "who": "default", "value": seconds}
            )
    return pd.DataFrame(rows).drop(columns="key")
