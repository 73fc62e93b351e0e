"""Figure 6: every training regime on every task, and the tuning that comes before it."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import pandas as pd

from ..masks import SCHEMES, TASKS
from ..training import FINE_TUNING, Recipe
from .doorkey import Run
from .runner import Job

Read = Callable[[str], pd.DataFrame]
Plan = Iterator[tuple[dict[str, Any], Job]]
"""Jobs, each with the labels that its rows get. A job labelled ``ship`` gives a shipped model."""

SEEDS = {500: 6, 50: 3, 1000: 3}
RATES = {500: (0.005, 0.015, 0.045, 0.135), 50: (0.0017, 0.005, 0.015, 0.045)}
FINE_RATES = (0.001, 0.004, 0.016, 0.064)
TUNING_SEED = 100  # no run of the sweep has this seed, and tuning never sees the test set
TUNED_ON = {50: 50, 500: 500, 1000: 500}
MIXTURES = ("all", "random")


def _labels(regime: str, run: Run) -> tuple[dict[str, Any], Job]:
    trained_on = run.scheme if run.scheme in TASKS else "mixture"
    labels = {"trajectories": run.trajectories, "regime": regime, "trained_on": trained_on}
    return labels | {"seed": run.seed, "rate": run.recipe.rate}, run


def best_rates(tuning: pd.DataFrame, size: int) -> pd.Series:
    """By regime and task trained on: the rate that had the lowest validation loss."""
    rows = tuning[tuning.trajectories == TUNED_ON[size]].sort_values("validation", kind="stable")
    return rows.groupby(["regime", "trained_on"]).rate.first()


def _trial(scheme: str, size: int, rate: float) -> Run:
    return Run(
        scheme=scheme,
        recipe=Recipe(rate=rate),
        trajectories=size,
        seed=TUNING_SEED,
        test=0,
        keep=scheme in MIXTURES,
    )


def _fine_tuned(parent: Run, task: str, rate: float) -> Run:
    recipe = replace(FINE_TUNING, rate=rate)
    return replace(parent, parent=parent, scheme=task, recipe=recipe, keep=False)


def tuning(read: Read) -> Plan:
    """Every scheme tries the same learning rates."""
    for size in (500, 50):
        for scheme in SCHEMES:
            for rate in RATES[size]:
                regime = "specialist" if scheme in TASKS else scheme
                yield _labels(regime, _trial(scheme, size, rate))


def fine_tuning(read: Read) -> Plan:
    """Every fine-tuning tries the same learning rates, from the best-tuned parent."""
    for size in (500, 50):
        rates = best_rates(read("tuning"), size)
        for mixture in MIXTURES:
            parent = _trial(mixture, size, float(rates[mixture, "mixture"]))
            for task in TASKS:
                for rate in FINE_RATES:
                    yield _labels(f"{mixture}+finetune", _fine_tuned(parent, task, rate))


def heatmap(read: Read, size: int, released: bool = False) -> Plan:
    """26 models for each seed; or, like for like with the authors', ``random`` and its eight."""
    rates = best_rates(pd.concat([read("tuning"), read("fine-tuning")]), size)
    # Models of 50 trajectories err more wildly, so the same standard error takes a longer test.
    test = 8000 if size == 50 else Run.test
    for seed in range(3 if released else SEEDS[size]):
        base = Run(scheme="", trajectories=size, seed=seed, released=released, test=test)
        for mixture in ("random",) if released else MIXTURES:
            recipe = Recipe(rate=float(rates[mixture, "mixture"]))
            parent = replace(base, scheme=mixture, recipe=recipe, keep=True)
            labels, _ = _labels(mixture, parent)
            is_shipped = (mixture, size, seed, released) == ("random", 500, 0, False)
            yield labels | ({"ship": "doorkey"} if is_shipped else {}), parent
            for task in TASKS:
                regime = f"{mixture}+finetune"
                yield _labels(regime, _fine_tuned(parent, task, float(rates[regime, task])))
        for task in () if released else TASKS:
            recipe = Recipe(rate=float(rates["specialist", task]))
            yield _labels("specialist", replace(base, scheme=task, recipe=recipe))
