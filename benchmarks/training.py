"""Processor time to a mean excess of 0.30, for the released recipe and for ours."""

from __future__ import annotations

import math
import resource
import sys
import time
from collections.abc import Callable, Iterator
from itertools import islice

import numpy as np
import pandas as pd
import torch
from torch.utils.flop_counter import FlopCounterMode

import flexibit as fb
from flexibit.encoding import Encoding
from flexibit.evaluation import exams
from flexibit.training import descend

from . import baseline

TARGET = 0.30
SEED = 200  # fresh data: no other run trains on it


def peak_gigabytes() -> float:
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e9


def scorer(world: fb.DoorKey) -> Callable[[fb.Model], float]:
    exact = fb.Exact(world)
    drawn = exams(exact, world.sample(1500, seed=SEED + 1), None, 1500, 0).values()
    marked = [(exam, exam.answers(exact)) for exam in drawn]
    return lambda model: float(
        np.mean([exam.excess(exam.answers(model.eval()), truth).mean() for exam, truth in marked])
    )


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


def matrix_product_rate() -> float:
    """GFLOP/s, at its best of ten tries."""
    a, times = torch.ones(2048, 2048), []
    for _ in range(10):
        began = time.process_time()
        a @ a
        times.append(time.process_time() - began)
    return 2 * 2048**3 / min(times) / 1e9


def step_rate(steps: Iterator[float]) -> tuple[float, float]:
    """Milliseconds for a whole step, at its best of ten stretches, and GFLOP/s of its products."""
    with FlopCounterMode(display=False) as counter:
        next(steps)
    times = []
    for _ in range(10):
        began = time.process_time()
        list(islice(steps, 20))
        times.append((time.process_time() - began) / 20)
    return 1e3 * min(times), counter.get_total_flops() / min(times) / 1e9


def measure() -> pd.DataFrame:
    world = fb.DoorKey()
    data, score = world.sample(500, seed=SEED), scorer(world)
    began = time.process_time()
    finished = fb.train(data, progress=False)
    whole_run, memory = time.process_time() - began, peak_gigabytes()

    ours = fb.Model(data.schema, Encoding.fit(data, 10), 10, fb.Shape())
    steps = descend(ours, data, "random", fb.Recipe(), seed=0)
    our_seconds, our_steps = race(ours, steps, score, first=100)
    (milliseconds, rate), peak = step_rate(steps), matrix_product_rate()
    theirs = baseline.Baseline(data)
    their_seconds, their_steps = race(theirs, baseline.descend(theirs, data), score, first=2000)
    figures = {
        "baseline: seconds to 0.30": their_seconds,
        "baseline: steps to 0.30": their_steps,
        "default: seconds to 0.30": our_seconds,
        "default: steps to 0.30": our_steps,
        "speed-up": their_seconds / our_seconds,
        "default: milliseconds a step": milliseconds,
        "default: GFLOP/s": rate,
        "matrix product: GFLOP/s": peak,
        "share of the matrix product": rate / peak,
        "whole run: seconds": whole_run,
        "whole run: mean excess": score(finished),
        "whole run: peak gigabytes": memory,
    }
    return pd.DataFrame(figures.items(), columns=["measure", "value"])
