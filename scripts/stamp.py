"""Give a long table the present fingerprint, if a rerun slice of it agrees with what is stored.

This is only for a change of random draws. Any other change needs ``make reproduce``.
"""

import argparse
import json
from datetime import date
from pathlib import Path

import numpy as np
import pandas as pd

from flexibit.experiments import reproduce, results, runner

RUNS = 10
LIMIT = 3  # standard errors


def disagreement(stored: pd.DataFrame, again: pd.DataFrame) -> tuple[float, float]:
    """The mean change in the logarithm of a score, and its standard error over the runs."""
    score = "excess" if "excess" in stored else "validation"
    labels = [
        c for c in ("trajectories", "regime", "trained_on", "seed", "rate", "task") if c in again
    ]
    both = again.merge(stored, on=labels, suffixes=("", " stored"), validate="one_to_one")
    if len(both) != len(again):
        raise SystemExit("The stage now has other runs than its table. Remake it.")
    changes = (
        np.log((both[score] + 0.01) / (both[f"{score} stored"] + 0.01)).groupby(both.key).mean()
    )
    return changes.mean(), changes.sem()


def stamp(name: str) -> None:
    batch = list(reproduce.STAGES[name](results.read))
    # Runs of one seed share their parents, so a slice of those costs least.
    first = [each for each in batch if each[1].seed == batch[0][1].seed]
    some = [first[i] for i in np.random.default_rng(0).permutation(len(first))[:RUNS]]
    done = runner.run_all([job for _, job in some], Path(".runs"), label=name)
    change, error = disagreement(results.read(name), pd.DataFrame(runner.table_of(some, done)))
    found = f"{len(some)} runs were repeated, and scores moved by {change:+.1%} ± {error:.1%}"
    if abs(change) > LIMIT * error:
        raise SystemExit(f"{name}: {found}. Remake it.")
    about = results.provenance(name) | reproduce.fingerprint_of(job for _, job in batch)
    about = {key: fact for key, fact in about.items() if key not in ("recipe_version", "draws")}
    about["stamped"] = f"Not remade. On {date.today()}, {found}: python -m scripts.stamp {name}"
    (results.SHIPPED / f"{name}.json").write_text(json.dumps(about, indent=2) + "\n")
    print(f"{name}: {found}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("stages", nargs="+", help="a sweep or a tuning, such as sweep-500")
    for stage in parser.parse_args().stages:
        stamp(stage)
