"""The paper's loss for each task, and its excess over the Bayes floor."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from . import masks
from .encoding import width_of
from .masks import Mask, Scheme
from .predictor import Beliefs, Predictor, divergence, log_prob
from .schema import Schema
from .trajectories import Snippets, Trajectories

CHUNK = 512

Tasks = Iterable[str | Scheme] | Mapping[str, str | Scheme] | str | Scheme | None


@dataclass(frozen=True, eq=False)
class Exam:
    """Snippets with their masks already drawn, so that every predictor sits the same one."""

    schema: Schema
    batch: Snippets
    mask: Mask

    @staticmethod
    def draw(data: Trajectories, scheme: str | Scheme, context: int, size: int, seed: int) -> Exam:
        """Go through the data's snippets in random order, again and again, until it has enough."""
        rng = np.random.default_rng(seed)
        if len(data) == 0:
            raise ValueError("There are no episodes to score")
        batch = data.snippets(context, np.resize(rng.permutation(data.windows(context)), size))
        return Exam(data.schema, batch, masks.draw(scheme, data.schema, batch, rng))

    @cached_property
    def _questions(self) -> tuple[Snippets, np.ndarray]:
        """The distinct pieces of evidence, and which one each snippet has. Many recur."""
        shown = self.batch.show(self.mask)
        flat = shown.tokens.reshape(len(shown), -1)
        rows = np.ascontiguousarray(np.column_stack([flat, shown.return_to_go, shown.timestep]))
        _, first, which = np.unique(
            rows.view(f"V{rows[0].nbytes}")[:, 0], return_index=True, return_inverse=True
        )
        return shown[first], which

    def answers(self, predictor: Predictor) -> Beliefs:
        """The predictor's beliefs about the targets alone: ``[targets, ...]`` for each factor."""
        questions, which = self._questions
        targets = [np.nonzero(target) for target in np.moveaxis(self.mask.target, -1, 0)]
        answers = {
            factor.name: np.empty((len(rows), width_of(factor)))
            for factor, (rows, _) in zip(self.schema.factors, targets, strict=True)
        }
        for first in range(0, len(questions), CHUNK):
            beliefs = predictor.predict(questions[first : first + CHUNK])
            for name, (rows, t) in zip(answers, targets, strict=True):
                question = which[rows] - first
                here = (question >= 0) & (question < CHUNK)
                answers[name][here] = beliefs[name][question[here], t[here]]
        return answers

    def loss(self, answers: Beliefs) -> np.ndarray:
        """``[B]``, whose mean is the task's loss: cross-entropy against the real tokens."""
        tokens, target = self.batch.tokens, self.mask.target
        return self._per_snippet(
            -log_prob(factor, answers[factor.name], tokens[:, :, column][target[:, :, column]])
            for column, factor in enumerate(self.schema.factors)
        )

    def excess(self, answers: Beliefs, truth: Beliefs) -> np.ndarray:
        """``[B]``, whose mean is the task's excess: KL from the true posterior's answers."""
        return self._per_snippet(divergence(truth[name], answers[name]) for name in truth)

    def _per_snippet(self, losses: Iterable[np.ndarray]) -> np.ndarray:
        """Average each factor over all its targets, sum over factors, and share out by snippet."""
        if not self.mask.target.any():
            return np.full(len(self.batch), np.nan)
        shares = np.zeros(len(self.batch))
        for column, loss in enumerate(losses):
            rows = np.nonzero(self.mask.target[:, :, column])[0]
            shares += np.bincount(rows, loss, len(shares)) * len(shares) / max(len(rows), 1)
        return shares


def exams(
    predictor: Predictor, data: Trajectories, tasks: Tasks, snippets: int, seed: int
) -> dict[str, Exam]:
    """One exam for each task, by name."""
    data = data.conform(predictor.schema)
    if tasks is None:
        tasks = masks.tasks_for(predictor.schema if data.schema.rewards else data.schema)
    elif isinstance(tasks, str) or callable(tasks):
        tasks = [tasks]
    if not isinstance(tasks, Mapping):
        listed = list(tasks)
        tasks = {masks.name_of(task): task for task in listed}
        if len(tasks) < len(listed):
            raise ValueError("Two of the tasks have the same name; pass {name: scheme} instead")
    drawn = {
        name: Exam.draw(data, task, predictor.context, snippets, seed)
        for name, task in tasks.items()
    }
    for name, exam in drawn.items():
        if np.any(exam.mask.show_return):
            predictor.schema.need_rewards(f"Task {name!r}")
    return drawn


def evaluate(
    predictor: Predictor,
    data: Trajectories,
    tasks: Tasks = None,
    *,
    snippets: int = 4000,
    seed: int = 0,
) -> pd.Series:
    """Each task's loss in nats, on ``snippets`` masked snippets of the data.

    For each factor it is the mean cross-entropy over all target tokens, and the factors are then
    summed. The same seed gives every predictor of the same context the same masks.
    """
    drawn = exams(predictor, data, tasks, snippets, seed)
    losses = {name: exam.loss(exam.answers(predictor)).mean() for name, exam in drawn.items()}
    return pd.Series(losses, name="loss").rename_axis("task")


def excess(
    predictor: Predictor,
    truth: Predictor,
    data: Trajectories,
    tasks: Tasks = None,
    *,
    snippets: int = 4000,
    seed: int = 0,
) -> pd.Series:
    """Each task's loss above that of ``truth``, which is usually :class:`Exact`.

    It is measured as KL from the true posterior. That has the same expectation as the difference
    of two losses, without the noise of the sampled targets.
    """
    predictor.schema.check_matches(truth.schema, "the truth")
    gaps = {
        name: exam.excess(exam.answers(predictor), exam.answers(truth)).mean()
        for name, exam in exams(predictor, data, tasks, snippets, seed).items()
    }
    return pd.Series(gaps, name="excess").rename_axis("task")
