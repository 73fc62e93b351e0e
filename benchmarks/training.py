"""Processor time to a mean excess of 0.30, for the released recipe and for ours."""

import math
import time
from collections.abc import Callable, Iterator
from itertools import islice

import numpy as np
import pandas as pd

import flexibit as fb
from flexibit.core.training import training_loop
from flexibit.episodes.evaluation import evaluation_sets
from flexibit.models.objectives import batches, objectives
from flexibit.models.training import Run

from . import baseline

TARGET = 0.30
SEED = 200  # fresh data: no other run trains on it


def scorer(world: fb.DoorKey) -> Callable[[fb.Model], float]:
    exact = fb.Exact(world)
    marked = []
    for task in evaluation_sets(exact, world.sample(1500, seed=SEED + 1), None, 1500, 0):
        marked += [(questions, list(questions.answers(exact))) for questions in task.values()]

    def mean_excess(model: fb.Model) -> float:
        model.eval()
        gaps = [each.losses(model, each.answers(model), truth).mean() for each, truth in marked]
        return float(np.mean(gaps))

    return mean_excess


def fresh_run(data: fb.Trajectories) -> tuple[fb.Model, Iterator[float]]:
    """A new model, and the steps of the paper's recipe on random masks."""
    recipe = fb.Recipe.for_data(data, "random", recipe=fb.Recipe())
    model = Run.start(data, "random", recipe, None, None, seed=0).model
    (term,) = objectives("random", recipe)
    stream = batches(model, data, term, recipe, np.random.default_rng(0))
    return model, training_loop(model, [stream], recipe)


def race(
    model: fb.Model, steps: Iterator[float], score: Callable[[fb.Model], float], first: int
) -> tuple[float, int]:
    """Seconds and steps until the target. Scoring, every 5% of the way, is off the clock."""
    seconds, taken = 0.0, 0
    while True:
        began = time.process_time()
        more = len(list(islice(steps, max(first - taken, taken // 20))))
        seconds, taken = seconds + time.process_time() - began, taken + more
        if not more:
            return math.nan, taken
        excess = score(model)
        print(f"  {type(model).__name__}: {excess:.3f} after {seconds:.0f} s", end="\r", flush=True)
        if excess <= TARGET:
            return seconds, taken


def measure() -> pd.DataFrame:
    world = fb.DoorKey()
    data, score = world.sample(500, seed=SEED), scorer(world)
    ours, steps = fresh_run(data)
    our_seconds, our_steps = race(ours, steps, score, first=100)
    theirs = baseline.Baseline(data)
    their_seconds, their_steps = race(
        theirs, baseline.training_loop(theirs, data), score, first=2000
    )
    figures = {
        "baseline: seconds to 0.30": their_seconds,
        "baseline: steps to 0.30": their_steps,
        "ours: seconds to 0.30": our_seconds,
        "ours: steps to 0.30": our_steps,
        "speed-up": their_seconds / our_seconds,
    }
    return pd.DataFrame(figures.items(), columns=["measure", "value"])
