"""How fast a training step is, against the fastest matrix product that torch has here."""

import resource
import sys
import time
import timeit
from itertools import islice

import pandas as pd
import torch
from torch.nn import functional as F
from torch.utils.flop_counter import FlopCounterMode

import flexibit as fb
from flexibit.core.training import has_fast_bfloat16

from .training import SEED, fresh_run, scorer


def product_rate(precision: torch.dtype) -> float:
    """GFLOP/s of the better of torch's two back ends: a 1 × 1 convolution goes to oneDNN."""
    a = torch.rand(2048, 2048).to(precision)
    image = a.view(16, 8, 16, 2048).permute(0, 3, 1, 2)
    ways = lambda: a @ a, lambda: F.conv2d(image, a[:, :, None, None])
    return (
        2
        * 2048**3
        / min(min(timeit.repeat(way, timer=time.process_time, number=1, repeat=6)) for way in ways)
        / 1e9
    )


def measure() -> pd.DataFrame:
    world, fast = fb.DoorKey(), has_fast_bfloat16(torch.device("cpu"))
    data, began = world.sample(500, seed=SEED), time.process_time()
    finished = fb.train(data, "random", recipe=fb.Recipe(), progress=False)
    whole_run = time.process_time() - began
    memory = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (
        1 if sys.platform == "darwin" else 1024
    )
    began = time.process_time()
    quick = fb.train(data, "random", progress=False)
    quick_run = time.process_time() - began
    steps = fresh_run(data)[1]
    with FlopCounterMode(display=False) as counter:
        next(steps)
    seconds = (
        min(
            timeit.repeat(
                lambda: list(islice(steps, 20)), timer=time.process_time, number=1, repeat=10
            )
        )
        / 20
    )
    rate, peak = (
        counter.get_total_flops() / seconds / 1e9,
        product_rate(torch.bfloat16 if fast else torch.float32),
    )
    figures = [
        ("precision of the matrix products", 16 if fast else 32, "bits"),
        ("time for one step", 1e3 * seconds, "milliseconds"),
        ("arithmetic while training", rate, "GFLOP/s"),
        ("arithmetic of the fastest bare matrix product", peak, "GFLOP/s"),
        ("time for the paper's recipe", whole_run, "seconds"),
        ("mean excess of the paper's recipe", scorer(world)(finished), "nats"),
        ("peak memory of the paper's recipe", memory / 1e9, "gigabytes"),
        ("time with no recipe given", quick_run, "seconds"),
        ("mean excess with no recipe given", scorer(world)(quick), "nats"),
    ]
    return pd.DataFrame(figures, columns=["measure", "value", "unit"])
