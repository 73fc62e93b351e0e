"""The paper's sweep, and the tuning of learning rates that comes before it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from itertools import product
from typing import Any

import pandas as pd

from ..masks import SCHEMES, TASKS
from ..network.learning import Recipe
from ..network.training import FINE_TUNING
from .doorkey import DoorKeyTrial
from .figure6 import regimes
from .runner import Batch, Job

Read = Callable[[str], pd.DataFrame]

SEEDS = {500: 6, 50: 3, 1000: 3}
RATES = {500: (0.005, 0.015, 0.045, 0.135), 50: (0.0017, 0.005, 0.015, 0.045)}
FINE_RATES = (0.001, 0.004, 0.016, 0.064)
TUNING_SEEDS = (100,)  # no run of the sweep has these, and tuning never sees the test set
TUNED_ON = {50: 50, 500: 500, 1000: 500}
MIXTURES = ("all", "random")


def best_rates(tuning: pd.DataFrame, size: int) -> pd.Series:
    """By regime and task trained on: the rate with the lowest mean validation loss."""
    rows = tuning[tuning.trajectories == TUNED_ON[size]]
    means = rows.groupby(["regime", "trained_on", "rate"]).validation.mean().reset_index()
    return means.sort_values(["validation", "rate"]).groupby(["regime", "trained_on"]).rate.first()


def _trial(scheme: str, size: int, rate: float, seed: int) -> DoorKeyTrial:
    options: dict[str, Any] = {"trajectories": size, "seed": seed, "keep": scheme in MIXTURES}
    return DoorKeyTrial(scheme=scheme, recipe=Recipe(rate=rate), test=0, **options)


def _labelled(regime: str, trial: DoorKeyTrial) -> tuple[dict[str, Any], Job]:
    trained_on = trial.scheme if trial.scheme in TASKS else "mixture"
    labels = {"trajectories": trial.trajectories, "regime": regime, "trained_on": trained_on}
    return labels | {"seed": trial.seed, "rate": trial.recipe.rate}, trial


def tuning(read: Read) -> Batch:
    """Every scheme tries the same learning rates."""
    for size, scheme, seed in product(RATES, SCHEMES, TUNING_SEEDS):
        for rate in RATES[size]:
            yield _labelled(
                "specialist" if scheme in TASKS else scheme, _trial(scheme, size, rate, seed)
            )


def fine_tuning(read: Read) -> Batch:
    """Every fine-tuning tries the same learning rates, from the best-tuned parent."""
    for size, mixture, seed in product(RATES, MIXTURES, TUNING_SEEDS):
        best = float(best_rates(read("tuning"), size)[mixture, "mixture"])
        parent = _trial(mixture, size, best, seed)
        for task, rate in product(TASKS, FINE_RATES):
            recipe = replace(FINE_TUNING, rate=rate)
            child = replace(parent, parent=parent, scheme=task, recipe=recipe, keep=False)
            yield _labelled(f"{mixture}+finetune", child)


def heatmap(read: Read, size: int, released: bool = False, seeds: int | None = None) -> Batch:
    """26 models for each seed; or, like for like with the authors', ``random`` and its eight."""
    rates = best_rates(pd.concat([read("tuning"), read("fine-tuning")]), size)

    def recipe_for(regime: str, trained_on: str) -> Recipe:
        usual = FINE_TUNING if regime.endswith("+finetune") else Recipe()
        return replace(usual, rate=float(rates[regime, trained_on]))

    # Models of 50 trajectories err more wildly, so the same standard error takes a longer test.
    test = 8000 if size == 50 else DoorKeyTrial.test
    mixtures = ("random",) if released else MIXTURES
    for seed in range(seeds or (3 if released else SEEDS[size])):
        base = DoorKeyTrial(scheme="", trajectories=size, seed=seed, released=released, test=test)
        for labels, job in regimes(base, mixtures, list(TASKS), recipe_for, not released):
            is_shipped = (labels["regime"], size, seed, released) == ("random", 500, 0, False)
            yield (
                {"trajectories": size, **labels} | ({"ship": "doorkey"} if is_shipped else {}),
                job,
            )
