"""The paper's loss for each task, and its excess over the Bayes floor."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from . import masks
from .data.schema import Schema, whole
from .data.snippets import Mask, Snippets
from .data.trajectories import Trajectories
from .heads import head_of
from .masking import Scheme, name_of
from .predictor import Predictor

CHUNK_CELLS = 4_000_000  # the probabilities that are held at once

Answers = dict[str, np.ndarray]
"""Beliefs about the targets alone: ``[targets, ...]`` for each factor."""
Tasks = Iterable[str | Scheme] | Mapping[str, str | Scheme] | str | Scheme | None


def chunk_size(schema: Schema, steps: int) -> int:
    """How many snippets to ask about at once."""
    width = sum(len(factor.labels or range(16)) for factor in schema.factors)
    return int(np.clip(CHUNK_CELLS // (width * steps), 1, 1024))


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
        rows = np.resize(rng.permutation(data.windows(context)), whole("snippets", size))
        batch = data.snippets(context, rows, np.random.default_rng([seed, 2]))
        return Exam(data.schema, batch, masks.draw(scheme, data.schema, batch, rng))

    @cached_property
    def _questions(self) -> tuple[Snippets, np.ndarray]:
        return self.batch.show(self.mask).distinct()

    def _parts(self, predictor: Predictor) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
        """A few questions at a time: a column, which of its targets they hold, and the beliefs."""
        questions, which = self._questions
        targets = [np.nonzero(target) for target in np.moveaxis(self.mask.target, -1, 0)]
        size = chunk_size(self.schema, questions.steps)
        for first in range(0, len(questions), size):
            beliefs = predictor.predict(questions[first : first + size])
            for column, (rows, t) in enumerate(targets):
                question = which[rows] - first
                here = np.flatnonzero((question >= 0) & (question < size))
                yield (
                    column,
                    here,
                    beliefs[self.schema.factors[column].name][question[here], t[here]],
                )

    def answers(self, predictor: Predictor) -> Answers:
        answers, counts = {}, self.mask.target.sum((0, 1))
        for column, here, belief in self._parts(predictor):
            if (name := self.schema.factors[column].name) not in answers:
                answers[name] = np.empty((counts[column], belief.shape[-1]))
            answers[name][here] = belief
        return answers

    def loss(self, answers: Answers) -> np.ndarray:
        """``[B]``, whose mean is the task's loss: cross-entropy against the real tokens."""
        return self._per_snippet(
            -head_of(factor).log_prob(answers[factor.name], tokens)
            for factor, tokens in zip(self.schema.factors, self._tokens, strict=True)
        )

    def excess(self, answers: Answers, truth: Answers) -> np.ndarray:
        """``[B]``, whose mean is the task's excess: KL from the true posterior's answers."""
        return self._per_snippet(
            head_of(f).kl(truth[f.name], answers[f.name]) for f in self.schema.factors
        )

    def score(self, predictor: Predictor, truth: Predictor | None = None) -> float:
        """The loss, or given a truth the excess, without ever holding all the answers at once."""
        losses = [np.empty(len(tokens)) for tokens in self._tokens]
        parts = [self._parts(each) for each in (predictor, truth) if each is not None]
        for (column, here, belief), *true in zip(*parts, strict=True):
            head, tokens = head_of(self.schema.factors[column]), self._tokens[column][here]
            losses[column][here] = (
                head.kl(true[0][2], belief) if true else -head.log_prob(belief, tokens)
            )
        return float(self._per_snippet(losses).mean())

    @cached_property
    def _tokens(self) -> list[np.ndarray]:
        columns = (np.moveaxis(each, -1, 0) for each in (self.batch.tokens, self.mask.target))
        return [tokens[target] for tokens, target in zip(*columns, strict=True)]

    def _per_snippet(self, losses: Iterable[np.ndarray]) -> np.ndarray:
        """Average each factor over all its targets, sum over factors, and share out by snippet."""
        if not self.mask.target.any():
            return np.full(len(self.batch), np.nan)
        shares = np.zeros(len(self.batch))
        for column, loss in enumerate(losses):
            rows = np.nonzero(self.mask.target[:, :, column])[0]
            shares += np.bincount(rows, loss, len(shares)) * len(shares) / max(len(rows), 1)
        return shares


def by_name(tasks: Tasks, schema: Schema) -> dict[str, str | Scheme]:
    """Spell out a choice of tasks."""
    if isinstance(tasks, Mapping):
        return dict(tasks)
    if isinstance(tasks, str) or callable(tasks):
        tasks = [tasks]
    listed = list(masks.tasks_for(schema) if tasks is None else tasks)
    named = {name_of(task): task for task in listed}
    if len(named) < len(listed):
        raise ValueError("Two of the tasks have the same name; pass {name: scheme} instead")
    return named


def exams(
    predictor: Predictor, data: Trajectories, tasks: Tasks, snippets: int, seed: int
) -> Iterator[tuple[str, Exam]]:
    """One exam for each task, by name."""
    data = data.conform(predictor.schema)
    for name, task in by_name(tasks, data.schema).items():
        yield name, Exam.draw(data, task, predictor.context, snippets, seed)


def evaluate(
    predictor: Predictor,
    data: Trajectories,
    tasks: Tasks = None,
    *,
    snippets: int = 4000,
    seed: int = 0,
) -> pd.Series:
    """Score a predictor on tasks, whether or not it was trained for them.

    Args:
        predictor: a model, :class:`Exact` or :class:`Counted`.
        data: the episodes to score it on.
        tasks: a scheme or its name, a list of them, or ``{name: scheme}``. By default, each of the
            paper's tasks that the data can pose.
        snippets: how many masked snippets each task has.
        seed: the same seed gives every predictor of the same context the same masks.

    Returns:
        Each task's loss in nats: for each factor the mean cross-entropy of its targets, summed.

    Example:
        >>> world = fb.DoorKey()
        >>> fb.evaluate(fb.Exact(world), world.sample(50), "forward", snippets=50).abs().item()
        0.0
    """
    drawn = exams(predictor, data, tasks, snippets, seed)
    losses = {name: exam.score(predictor) for name, exam in drawn}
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
    """Score a predictor against the true posterior.

    Args:
        predictor: a model, or :class:`Counted`.
        truth: usually :class:`Exact`.
        data: the episodes to score it on.
        tasks: a scheme or its name, a list of them, or ``{name: scheme}``. By default, each of the
            paper's tasks that the data can pose.
        snippets: how many masked snippets each task has.
        seed: the same seed gives every predictor of the same context the same masks.

    Returns:
        Each task's KL divergence from the truth, in nats. That has the same expectation as the
        difference of the two losses, without the noise of the sampled targets.
    """
    predictor.schema.check_matches(truth.schema, "the truth")
    drawn = exams(predictor, data, tasks, snippets, seed)
    gaps = {name: exam.score(predictor, truth) for name, exam in drawn}
    return pd.Series(gaps, name="excess").rename_axis("task")
