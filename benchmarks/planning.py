"""Our samplers against real WebPPL, in processor seconds of inference alone."""

import json
import shutil
import subprocess
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pandas as pd

from flexibit.experiments.planning import targets
from flexibit.planning import (
    ListWorld,
    NotFound,
    factor,
    infer,
    note,
    partial_credit,
    plan,
    random_integer,
)

FOLDER = Path(__file__).with_name("webppl")
Outcome = tuple[float, bool]


def webppl(method: str, samples: int, target: str, seed: int) -> Outcome:
    command = ["node", "node_modules/webppl/webppl", "lists.wppl", "--random-seed", str(seed + 1)]
    command += ["--no-debug", "--require", "node_modules/webppl-dp", "--"]
    command += ["--method", method, "--target", target, "--samples", str(samples)]
    printed = subprocess.run(command, cwd=FOLDER, check=True, stdout=subprocess.PIPE, text=True)
    found = json.loads(next(line for line in printed.stdout.splitlines() if line.startswith("{")))
    return found["seconds"], found["solved"]


def credited(target: str) -> Callable[[], Any]:
    """The soft model, scored after every move, with each score replacing the one before."""

    def model() -> list[Any]:
        state, moves = "", []
        for _ in range(random_integer(2 * len(target))):
            moves.append(note.sample_move(state))
            state = note.apply_move(state, moves[-1])
            partial_credit(-2 * note.distance(state, target))
        factor(-10 * note.distance(state, target))
        return moves

    return model


def ours(method: str, samples: int, target: str, seed: int) -> Outcome:
    began = time.process_time()
    try:
        if method == "rejection":
            model = note.hard_model(target)
            moves = infer(model, method, samples=samples, max_tries=10**8, seed=seed).best
        elif method == "mcmc":
            moves = infer(
                note.soft_model(target), method, samples=1, burn=samples, check=False, seed=seed
            ).best
        elif method == "smc":
            moves = infer(credited(target), method, samples=samples, check=False, seed=seed).best
        else:
            planner = method.removesuffix(", checked")
            moves = plan(ListWorld(), target, planner, samples=samples, seed=seed).best
    except NotFound:
        moves = []
    return time.process_time() - began, note.apply_moves("", moves) == target


SYSTEMS = {webppl: "WebPPL", ours: "flexibit"}


def measure() -> pd.DataFrame | None:
    if not (shutil.which("node") and shutil.which("npm")):
        print(
            "Skipping the comparison with WebPPL: it needs Node and npm, and they were not found."
        )
        return None
    subprocess.run(["npm", "install", "--silent", "--no-package-lock"], cwd=FOLDER, check=True)
    cases = [
        ("abcd", "rejection", 100, ["abcd"] * 5, [webppl, ours]),
        ("abcdcb", "mcmc", 50_000, ["abcdcb"] * 30, [webppl, ours]),
        ("abcdcb", "smc", 1000, ["abcdcb"] * 30, [webppl, ours]),
        ("30 symbols", "smc, checked", 1000, targets(30, 10, seed=1), [ours]),
        ("100 symbols", "exact", 1000, targets(100, 5, seed=1), [ours]),
    ]
    # The systems take turns, so that a busy spell on the machine slows both alike.
    runs = [
        (name, method, samples, SYSTEMS[system], *system(method, samples, target, seed))
        for name, method, samples, listed, systems in cases
        for seed, target in enumerate(listed)
        for system in systems
    ]
    keys = ["target", "method", "samples", "system"]
    table = pd.DataFrame(runs, columns=[*keys, "s", "hit"]).groupby(keys, sort=False)
    columns = {"runs": ("s", "size"), "solved": ("hit", "sum"), "median seconds": ("s", "median")}
    return table.agg(**columns).reset_index()
