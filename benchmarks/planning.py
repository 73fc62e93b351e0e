"""Our samplers against real WebPPL, in processor seconds of inference alone."""

from __future__ import annotations

import json
import shutil
import subprocess
import time
from functools import partial
from pathlib import Path

import pandas as pd

from flexibit.experiments.planning import targets
from flexibit.planning import ListWorld, NotFound, infer, note, plan

FOLDER = Path(__file__).with_name("webppl")
Outcome = tuple[float, bool]


def webppl(method: str, samples: int, target: str, seed: int) -> Outcome:
    command = ["node", "node_modules/webppl/webppl", "lists.wppl", "--random-seed", str(seed + 1)]
    command += ["--require", "node_modules/webppl-dp", "--"]
    command += ["--method", method, "--target", target, "--samples", str(samples)]
    printed = subprocess.run(command, cwd=FOLDER, check=True, stdout=subprocess.PIPE, text=True)
    found = json.loads(next(line for line in printed.stdout.splitlines() if line.startswith("{")))
    return found["seconds"], found["solved"]


def ours(method: str, samples: int, target: str, seed: int) -> Outcome:
    began = time.process_time()
    try:
        if method == "rejection":
            model = note.hard_model(target)
            moves = infer(model, method, samples=samples, max_tries=10**8, seed=seed).best
        elif method == "mcmc":
            moves = infer(note.soft_model(target), method, samples=1, burn=samples, seed=seed).best
        else:
            moves = plan(ListWorld(), target, method, samples=samples, seed=seed).best
    except NotFound:
        moves = []
    return time.process_time() - began, note.apply_moves("", moves) == target


def measure() -> pd.DataFrame | None:
    if not (shutil.which("node") and shutil.which("npm")):
        print(
            "Skipping the comparison with WebPPL: it needs Node and npm, and they were not found."
        )
        return None
    subprocess.run(["npm", "install", "--silent", "--no-package-lock"], cwd=FOLDER, check=True)
    cases = [
        ("abcd", "rejection", 100, ["abcd"] * 3, [webppl, ours]),
        ("abcdcb", "mcmc", 50_000, ["abcdcb"] * 10, [webppl, ours]),
        ("30 symbols", "mcmc", 50_000, targets(30, 5, seed=1), [webppl]),
        ("30 symbols", "smc", 1000, targets(30, 100, seed=1), [ours]),
        ("100 symbols", "smc", 1000, targets(100, 10, seed=1), [ours]),
    ]
    rows = []
    for name, method, samples, listed, systems in cases:
        for system in systems:
            attempt = partial(system, method, samples)
            runs = pd.DataFrame(map(attempt, listed, range(len(listed))), columns=["s", "solved"])
            rows.append(
                {
                    "target": name,
                    "method": method,
                    "samples": samples,
                    "system": "WebPPL" if system is webppl else "flexibit",
                    "runs": len(runs),
                    "solved": runs.solved.sum(),
                    "median seconds": runs.s.median(),
                }
            )
    return pd.DataFrame(rows)
