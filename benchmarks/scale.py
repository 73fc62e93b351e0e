"""Time and memory to load, train on and impute 100,000 steps, and on ten times as many."""

import time
import tracemalloc
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

import flexibit as fb


def log_of(steps: int) -> pd.DataFrame:
    """Shuffled episodes of 100 steps, with a label and a measurement for a state."""
    rng, row = np.random.default_rng(0), np.arange(steps)
    columns = {
        "episode": row // 100,
        "t": row % 100,
        "room": rng.choice(["hall", "kitchen", "yard"], steps),
        "heat": rng.normal(20, 3, steps),
        "move": rng.choice(["stay", "leave"], steps),
        "reward": rng.random(steps),
    }
    return pd.DataFrame(columns).sample(frac=1, random_state=0)


def cost(work: Callable[[], Any]) -> tuple[Any, float, float]:
    """The result, seconds, and peak megabytes outside torch. Tracing is slow, so it runs twice."""
    tracemalloc.start()
    work()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    began = time.process_time()
    return work(), time.process_time() - began, peak / 1e6


def row_for(steps: int) -> dict[str, float]:
    log = log_of(steps)
    roles: dict[str, Any] = {"states": ["room", "heat"], "action": "move", "reward": "reward"}
    data, load_s, load_mb = cost(
        lambda: fb.Trajectories.from_frame(
            log, episode="episode", time="t", continuous="heat", **roles
        )
    )
    _, train_s, train_mb = cost(
        lambda: fb.train(data.select(slice(None)), steps=200, progress=False)
    )
    model, hidden = (
        fb.train(data.select(slice(100)), steps=50, progress=False),
        np.random.default_rng(0).random(data.tokens.shape) < 0.02,
    )
    gappy = replace(data, tokens=np.where(hidden, np.nan, data.tokens))
    _, impute_s, impute_mb = cost(lambda: fb.impute(model, gappy))
    return {
        "steps": steps,
        "reading: seconds": load_s,
        "reading: megabytes": load_mb,
        "training: seconds": train_s,
        "training: megabytes": train_mb,
        "imputing: seconds": impute_s,
        "imputing: megabytes": impute_mb,
    }


def measure() -> pd.DataFrame:
    row_for(1000)  # the first run pays for imports
    return pd.DataFrame([row_for(100_000), row_for(1_000_000)])
