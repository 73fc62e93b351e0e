"""Every public question, on a small input and one ten times as large, with the shipped models."""

import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

import flexibit as fb
from flexibit.experiments import maze
from flexibit.experiments.planning import targets
from flexibit.planning import ListWorld, plan
from flexibit.worlds.kitchen import games
from flexibit.worlds.maze import Maze

from .scale import cost

SEED = 7000  # no other run has it
Question = tuple[str, int, Callable[[int], Any]]
"""What is counted, how many make the small input, and the call for any number."""


def about_data(model: fb.Model, data: fb.Trajectories, few: int) -> dict[str, Question]:
    """The questions that take episodes."""
    hidden = np.random.default_rng(SEED).random(data.tokens.shape) < 0.1
    gappy = replace(data, tokens=np.where(hidden, np.nan, data.tokens))
    early = data.first(data.longest // 2)
    return {
        "impute": ("episodes", few, lambda n: fb.impute(model, gappy.select(slice(n)))),
        "surprise": ("episodes", few, lambda n: fb.surprise(model, data.select(slice(n)))),
        "forecast": ("episodes", few, lambda n: fb.forecast(model, early.select(slice(n)), 5)),
        "compare": ("cases", 100, lambda n: fb.compare(model, *data.split(), cases=n)),
    }


def in_doorkey() -> dict[str, Question]:
    model, world = fb.load("doorkey-best"), fb.DoorKey()
    data = world.sample(2000, seed=SEED)
    goals, exits = fb.queries_from(data, [0, 9]), fb.ever(agent=(4, 4))
    return {
        "marginals": ("goals", 20, lambda n: fb.marginals(model, goals[:n])),
        "sample": ("goals", 20, lambda n: fb.sample(model, goals[:n])),
        "rollout": ("goals", 200, lambda n: fb.rollout(model, world, goals[:n])),
        "sample, where": ("samples", 20, lambda n: fb.sample(model, n=n, where=exits)),
        "probability": ("samples", 100, lambda n: fb.probability(model, exits, samples=n)),
        **about_data(model, data, 200),
    }


def in_overcooked() -> dict[str, Question]:
    model, test = fb.load("overcooked"), games()[1]
    (start,) = fb.queries_from(test.select(0), [0])
    return {
        "marginals": ("steps", 30, lambda n: fb.marginals(model, start, steps=n)),
        "sample": ("steps", 20, lambda n: fb.sample(model, start, steps=n)),
    }


def in_maze() -> dict[str, Question]:
    model, data = fb.load("maze"), maze.recorded(100, SEED)[0]
    starts = fb.queries_from(data, [0])

    def goes_left(found: fb.Trajectories) -> np.ndarray:
        return found["x"][:, -1] < found["x"][:, 0]

    chance = partial(fb.probability, model, goes_left, starts[0], steps=20)
    return {
        "marginals": ("steps", 20, lambda n: fb.marginals(model, starts[0], steps=n)),
        "sample": ("paths", 4, lambda n: fb.sample(model, starts[:n])),
        "rollout": ("episodes", 4, lambda n: fb.rollout(model, Maze, n=n)),
        "probability": ("samples", 100, lambda n: chance(samples=n)),
        **about_data(model, data, 10),
    }


def in_list_world() -> dict[str, Question]:
    def planned(method: str, length: int, samples: int | None = None, **options: Any) -> Any:
        return plan(ListWorld(), targets(length, 1, SEED)[0], method, samples=samples, **options)

    learned = partial(planned, "importance", 4, proposal=fb.load("listworld"))
    return {
        "plan, exact": ("symbols", 3, partial(planned, "exact")),
        "plan, smc": ("symbols", 3, partial(planned, "smc")),
        "plan, rejection": ("samples", 30, partial(planned, "rejection", 3)),
        "plan, mcmc": ("steps", 10_000, partial(planned, "mcmc", 3, check=False)),
        "plan, importance": ("proposals", 200, learned),
    }


def network_share(work: Callable[[], Any]) -> float:
    """Of the time that the work takes, the share inside any model's forward pass."""
    forward, inside = fb.Model.forward, []

    def timed(*args: Any) -> Any:
        began = time.process_time()
        found = forward(*args)
        inside.append(time.process_time() - began)
        return found

    fb.Model.forward, began = timed, time.process_time()
    try:
        work()
    finally:
        fb.Model.forward = forward
    return sum(inside) / (time.process_time() - began)


def measure() -> pd.DataFrame:
    worlds = {"DoorKey": in_doorkey, "Overcooked": in_overcooked, "maze": in_maze}
    rows = []
    for world, questions in (worlds | {"list world": in_list_world}).items():
        for name, (unit, few, ask) in questions().items():
            for size in few, 10 * few:
                share, seconds, megabytes = cost(partial(network_share, partial(ask, size)))
                row = {"world": world, "question": name, "size": size, "unit": unit}
                row |= {"seconds": seconds, "megabytes": megabytes}
                rows.append(row | {"in the network": share})
    return pd.DataFrame(rows)
