"""Figure 6: train in every regime, and score each model on every task."""

from __future__ import annotations

import hashlib
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .. import masks
from ..data.schema import Schema
from ..data.snippets import Snippets
from ..data.trajectories import Trajectories
from ..evaluation import Answers, Exam
from ..markov import Counted
from ..masks import Scheme
from ..network.learning import Recipe
from ..network.model import Model
from ..network.training import train
from ..predictor import Predictor
from .runner import Batch, Job, Rows

Test = Mapping[str, tuple[Exam, Answers | None]]
"""By task: the one exam that every model sits, and the true answers if they are known."""


def fingerprint_of(scheme: str | Scheme, schema: Schema, batch: Snippets) -> str:
    """A digest of the masks that a scheme draws, by which stored results are seen to be stale."""
    parts = vars(masks.draw(scheme, schema, batch, np.random.default_rng(0))).values()
    return hashlib.sha256(
        b"".join(np.packbits(p).tobytes() for p in parts if np.any(p))
    ).hexdigest()[:8]


@dataclass(frozen=True, kw_only=True)
class Trial(Job):
    """Train one model, and score it on every task.

    Attributes:
        scheme: a scheme's name, or ``"counted"`` for the counted Markov model.
        seed: of the training data, the weights and the masks.
        test: the size of the test. At 0, only the validation loss is reported.
        keep: keep the model.
    """

    scheme: str
    recipe: Recipe = Recipe()
    seed: int = 0
    splice: bool = False
    test: int = 3000
    keep: bool = False

    def episodes(self) -> tuple[Trajectories, Trajectories | None]:
        """Those to train on, and those to stop by."""
        raise NotImplementedError

    def exams(self) -> Test:
        raise NotImplementedError

    def masks(self) -> str | Scheme:
        return self.scheme

    def context(self) -> int | None:
        return None

    def run(self, parent: Model | None, device: str = "cpu") -> tuple[Rows, Model | None]:
        data, validation = self.episodes()
        if self.scheme == "counted":
            return self.scores(Counted(data)), None
        began = time.thread_time()
        model = train(
            data,
            self.masks(),
            validation=validation,
            init=parent,
            context=self.context(),
            splice=self.splice,
            recipe=self.recipe,
            seed=self.seed,
            device=device,
            progress=False,
        )
        if model.about["interrupted"]:
            raise KeyboardInterrupt  # half a run must never be kept as a whole one
        facts = {"best_step": model.about["best_step"], "training_s": time.thread_time() - began}
        rows = self.scores(model) if self.test else [{"validation": model.history.validation.min()}]
        return [row | facts for row in rows], model if self.keep else None

    def scores(self, predictor: Predictor) -> Rows:
        """For each task: the loss, the Bayes floor and excess if known, and a standard error."""
        rows = []
        for task, (exam, truth) in self.exams().items():
            answers = exam.answers(predictor)
            scored = exam.loss(answers)
            row = {"task": task, "loss": scored.mean()}
            if truth is not None:
                scored = exam.excess(answers, truth)
                row |= {"floor": exam.loss(truth).mean(), "excess": scored.mean()}
            rows.append(row | {"error": scored.std(ddof=1) / np.sqrt(len(scored))})
        return rows


def regimes(
    base: Trial,
    mixtures: Iterable[str],
    tasks: Sequence[str],
    recipe_for: Callable[[str, str], Recipe],
    specialists: bool = True,
) -> Batch:
    """Each mixture, each fine-tuned to each task, and each task alone.

    ``recipe_for`` is told the regime, and the task or else ``"mixture"``.
    """

    def trial(regime: str, trained_on: str, **changes: Any) -> tuple[dict[str, Any], Trial]:
        job = replace(base, recipe=recipe_for(regime, trained_on), **changes)
        return {
            "regime": regime,
            "trained_on": trained_on,
            "seed": job.seed,
            "rate": job.recipe.rate,
        }, job

    for mixture in mixtures:
        labels, parent = trial(mixture, "mixture", scheme=mixture, keep=True)
        yield labels, parent
        yield from (
            trial(f"{mixture}+finetune", task, scheme=task, parent=parent) for task in tasks
        )
    yield from (trial("specialist", task, scheme=task) for task in tasks if specialists)
