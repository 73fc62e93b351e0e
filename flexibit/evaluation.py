"""The paper's loss for each task, and its excess over the Bayes floor."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import zip_longest

import numpy as np
import pandas as pd

from . import masks
from .data.episodes import Episodes
from .data.schema import Schema, whole
from .data.snippets import Mask, Snippets
from .data.trajectories import Trajectories
from .heads import head_of
from .masking import Scheme, name_of
from .predictor import Predictor
from .records import readable
from .windows import chunk_size

Answer = tuple[int, np.ndarray, np.ndarray, np.ndarray]
"""A column, the snippets and slots of some of its targets, and the beliefs about those."""
Tasks = Iterable[str | Scheme] | Mapping[str, str | Scheme] | str | Scheme | None


@dataclass(frozen=True, eq=False)
class Exam:
    """Snippets with their masks already drawn, so that every predictor sits the same one."""

    schema: Schema
    batch: Snippets
    mask: Mask

    @staticmethod
    def draw(
        data: Episodes, scheme: str | Scheme, context: int, size: int, seed: int, reach: int = 0
    ) -> Exam:
        """Go through the data's snippets in random order, again and again, until it has enough."""
        rng = np.random.default_rng(seed)
        if len(data) == 0:
            raise ValueError("There are no episodes to score")
        starts = data.windows(context)
        rows = np.resize(rng.permutation(starts if len(starts) else [0]), whole("snippets", size))
        batch = data.snippets(context, rows, np.random.default_rng([seed, 2]), reach)
        return Exam(data.schema, batch, masks.draw(scheme, data.schema, batch, rng))

    @cached_property
    def _questions(self) -> tuple[Snippets, np.ndarray]:
        return self.batch.show(self.mask).distinct()

    def answers(self, predictor: Predictor) -> Iterator[Answer]:
        """A few at a time, since there may be too many to hold at once."""
        questions, which = self._questions
        size = chunk_size(self.schema, questions.steps)
        for first in range(0, len(questions), size):
            beliefs = predictor.predict(questions[first : first + size])
            rows = np.flatnonzero(which // size == first // size)
            for column, name in enumerate(self.schema.names):
                row, t = np.nonzero(self.mask.target[rows, :, column])
                if len(row := rows[row]):
                    yield column, row, t, beliefs[name][which[row] - first, t]

    def losses(
        self, answers: Iterable[Answer], truth: Iterable[Answer] | None = None
    ) -> np.ndarray:
        """``[B]``, whose mean is the task's loss, or given the true answers, its excess.

        Each factor is averaged over all its targets, and the factors are summed.
        """
        shares, counts = np.zeros(len(self.batch)), self.mask.target.sum((0, 1))
        for (column, row, t, belief), true in zip_longest(answers, truth or ()):
            head, tokens = head_of(self.schema.factors[column]), self.batch.tokens[row, t, column]
            nats = -head.log_prob(belief, tokens) if true is None else head.kl(true[3], belief)
            shares += np.bincount(row, nats, len(shares)) * len(shares) / counts[column]
        return shares if counts.any() else shares + np.nan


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
    data = readable(predictor, data, strict=True)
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
        Each task's loss in nats, which sums each factor's mean cross-entropy over its targets.

    Example:
        >>> world = fb.DoorKey()
        >>> fb.evaluate(fb.Exact(world), world.sample(50), "forward", snippets=50).abs().item()
        0.0
    """
    drawn = exams(predictor, data, tasks, snippets, seed)
    losses = {name: exam.losses(exam.answers(predictor)).mean() for name, exam in drawn}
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
    gaps = {name: e.losses(e.answers(predictor), e.answers(truth)).mean() for name, e in drawn}
    return pd.Series(gaps, name="excess").rename_axis("task")
