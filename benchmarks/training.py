"""Processor time to a mean excess of 0.30, for the released recipe and for ours."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Iterator
from itertools import islice

import numpy as np
import pandas as pd

import flexibit as fb
from flexibit.evaluation import exams
from flexibit.network.encoding import Encoding
from flexibit.network.learning import Objective, batches, descend

from . import baseline

TARGET = 0.30
SEED = 200  # fresh data: no other run trains on it


def scorer(world: fb.DoorKey) -> Callable[[fb.Model], float]:
    exact = fb.Exact(world)
    drawn = exams(exact, world.sample(1500, seed=SEED + 1), None, 1500, 0)
    marked = [(exam, list(exam.answers(exact))) for _, exam in drawn]
    return lambda model: float(
        np.mean([exam.losses(exam.answers(model.eval()), truth).mean() for exam, truth in marked])
    )


def fresh_run(data: fb.Trajectories) -> tuple[fb.Model, Iterator[float]]:
    """A new model, and the steps of the paper's recipe on random masks."""
    model, recipe = (
        fb.Model(data.schema, Encoding.fit(data, 10), 10, fb.Shape()),
        fb.Recipe(clock=True),
    )
    source = batches(model, data, Objective("random", 10), recipe, np.random.default_rng(0))
    return model, descend(model, [(1, source)], recipe)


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
    their_seconds, their_steps = race(theirs, baseline.descend(theirs, data), score, first=2000)
    figures = {
        "baseline: seconds to 0.30": their_seconds,
        "baseline: steps to 0.30": their_steps,
        "ours: seconds to 0.30": our_seconds,
        "ours: steps to 0.30": our_steps,
        "speed-up": their_seconds / our_seconds,
    }
    return pd.DataFrame(figures.items(), columns=["measure", "value"])
