"""The paper's sweep, and the tuning of learning rates that comes before it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import product
from typing import Any

import pandas as pd

from ..masks import SCHEMES, TASKS
from ..network.learning import Recipe
from ..network.training import FINE_TUNING
from .doorkey import DoorKeyTrial
from .figure6 import regimes
from .runner import Batch

Read = Callable[[str], pd.DataFrame]

SEEDS = {500: 18, 50: 3, 1000: 3}
# The ladders of rates, and on each the rung where the search starts.
RATES = (0.00006, 0.0002, 0.0006, 0.0017, 0.005, 0.015, 0.045, 0.135, 0.4)
FINE_RATES = (0.000015, 0.00006, 0.00025, 0.001, 0.004, 0.016, 0.064, 0.25, 1.0)
FIRST_RATE = {500: Recipe.rate, 50: 0.005}
TUNING_SEEDS = (100, 101)  # no run of the sweep has these, and tuning never sees the test set
TUNED_ON = {50: 50, 500: 500, 1000: 500}
MIXTURES = ("all", "random")


def best_rates(tuning: pd.DataFrame, size: int) -> pd.Series:
    """By regime and task trained on: the rate with the lowest mean validation loss."""
    rows = tuning[tuning.trajectories == TUNED_ON[size]]
    means = rows.groupby(["regime", "trained_on", "rate"]).validation.mean().reset_index()
    return means.sort_values(["validation", "rate"]).groupby(["regime", "trained_on"]).rate.first()


def grid(ladder: Sequence[float], first: float, tried: pd.DataFrame) -> Sequence[float]:
    """The rates to try: three, and then one more for as long as an end of the grid is its best."""
    losses = tried.groupby("rate").validation.mean()[
        tried.groupby("rate").size() >= len(TUNING_SEEDS)
    ]
    low, high = ladder.index(first) - 1, ladder.index(first) + 1
    while set(rates := ladder[low : high + 1]) <= set(losses.index):
        found = losses[list(rates)].to_numpy()
        if found[0] < found[1:].min() and low > 0:
            low -= 1
        elif found[-1] < found[:-1].min() and high < len(ladder) - 1:
            high += 1
        else:
            break
    return rates


def _trial(scheme: str, size: int, rate: float, seed: int) -> DoorKeyTrial:
    options: dict[str, Any] = {"trajectories": size, "seed": seed, "keep": scheme in MIXTURES}
    return DoorKeyTrial(scheme=scheme, recipe=Recipe(rate=rate), test=0, **options)


def _search(
    regime: str, trials: list[DoorKeyTrial], ladder: Sequence[float], table: pd.DataFrame
) -> Batch:
    """The trials, one for each seed, at every rate that the table so far calls for."""
    first = trials[0]
    trained_on = first.scheme if first.scheme in TASKS else "mixture"
    labels = {"trajectories": first.trajectories, "regime": regime, "trained_on": trained_on}
    tried = table[(table[list(labels)] == list(labels.values())).all(axis=1)]
    for trial, rate in product(trials, grid(ladder, first.recipe.rate, tried)):
        job = replace(trial, recipe=replace(trial.recipe, rate=rate))
        yield labels | {"seed": trial.seed, "rate": rate}, job


def tuning(read: Read) -> Batch:
    """Every scheme searches the same ladder of learning rates."""
    table = read("tuning")
    for (size, rate), scheme in product(FIRST_RATE.items(), SCHEMES):
        trials = [_trial(scheme, size, rate, seed) for seed in TUNING_SEEDS]
        yield from _search("specialist" if scheme in TASKS else scheme, trials, RATES, table)


def fine_tuning(read: Read) -> Batch:
    """So does every fine-tuning, from the best-tuned parent."""
    table = read("fine-tuning")
    for size, mixture in product(FIRST_RATE, MIXTURES):
        best = float(best_rates(read("tuning"), size)[mixture, "mixture"])
        parents = [_trial(mixture, size, best, seed) for seed in TUNING_SEEDS]
        for task in TASKS:
            trials = [
                replace(each, parent=each, scheme=task, recipe=FINE_TUNING, keep=False)
                for each in parents
            ]
            yield from _search(f"{mixture}+finetune", trials, FINE_RATES, table)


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
