"""Figure 6: train in every regime, and score each model on every task."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from ..evaluation import Answer, Exam
from ..masks import Scheme
from ..network.recipe import Recipe
from ..predictor import Predictor
from .jobs import Batch, Job, Rows

Test = Mapping[str, tuple[Exam, list[Answer] | None]]
"""By task: the one exam that every model sits, and the true answers if they are known."""
Schemes = Mapping[str, str | Scheme]
Rates = Mapping[Any, float]
"""By regime, and the task or else ``"mixture"``: a rate to use in place of the recipe's."""


def scores(test: Test, predictor: Predictor) -> Rows:
    """For each task: the loss, the Bayes floor and excess if known, and a standard error."""
    rows = []
    for task, (exam, truth) in test.items():
        scored = exam.losses(answers := list(exam.answers(predictor)))
        row = {"task": task, "loss": scored.mean()}
        if truth is not None:
            scored = exam.losses(answers, truth)
            row |= {"floor": exam.losses(truth).mean(), "excess": scored.mean()}
        rows.append(row | {"error": scored.std(ddof=1) / np.sqrt(len(scored))})
    return rows


def regimes(base: Job, tuning: Recipe, mixtures: Schemes, tasks: Schemes, rates: Rates) -> Batch:
    """Each mixture, each fine-tuned to each task, and each task alone."""

    def trial(regime: str, trained_on: str, job: Job) -> tuple[dict[str, Any], Job]:
        recipe = job.recipe or Recipe()
        rate = rates.get((regime, trained_on), recipe.rate)
        labels = {"regime": regime, "trained_on": trained_on, "seed": job.seed, "rate": rate}
        return labels, replace(job, recipe=replace(recipe, rate=rate))

    for name, mixture in mixtures.items():
        labels, parent = trial(name, "mixture", replace(base, scheme=mixture, keep=True))
        yield labels, parent
        tuned = replace(base, recipe=tuning, parent=parent)
        for task, scheme in tasks.items():
            yield trial(f"{name}+finetune", task, replace(tuned, scheme=scheme))
    for task, scheme in tasks.items():
        yield trial("specialist", task, replace(base, scheme=scheme))
