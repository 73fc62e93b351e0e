"""The paper's loss on each task, and its excess over the true posterior.

A task's loss is the mean cross-entropy of each factor's targets, summed over the factors, as in
training. No predictor can expect a lower loss than the true posterior. The *excess* is how much
higher it is. The chapters are *The DoorKey world* and *Which claims hold?*
"""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import zip_longest
from typing import NamedTuple

import numpy as np

from . import masks
from .data import Column, Positions, Schema, Snippets, Trajectories
from .inference import Predictor

OUTPUTS_AT_ONCE = 4_000_000  # bounds the memory that the beliefs about many labels take
LEAST_OUTPUTS = 16  # the room that is left for a factor with no labels, such as a real value


def snippets_at_once(schema: Schema, steps: int) -> int:
    """It goes by the schema alone, so that two predictors' answers line up."""
    outputs = sum(len(factor.labels or range(LEAST_OUTPUTS)) for factor in schema.factors)
    return max(OUTPUTS_AT_ONCE // (outputs * steps), 1)


class Answer(NamedTuple):
    """A predictor's beliefs ``[N, parameters]`` about N targets in one column."""

    column: Column
    at: Positions
    beliefs: np.ndarray


@dataclass(frozen=True, eq=False)
class EvaluationSet:
    """B snippets whose masks are already drawn, so that every predictor is asked the same."""

    evidence: Snippets
    targets: masks.Targets

    def answers(self, predictor: Predictor) -> Iterator[Answer]:
        """The predictor's beliefs about every target, a few snippets at a time."""
        is_target = {column: ~np.isnan(tokens) for column, tokens in self.targets.items()}
        columns = [column for column in is_target if is_target[column].any()]
        has_target = np.any(list(is_target.values()), axis=0)  # [B, T]
        size = snippets_at_once(predictor.schema, self.evidence.steps)
        for first in range(0, len(self.evidence), size):
            some = slice(first, first + size)
            here = Positions.where(has_target[some])
            if len(here.rows) == 0:
                continue
            beliefs = predictor.predict_at(self.evidence[some], here, columns)
            at = Positions(here.rows + first, here.steps)
            for column, belief in zip(columns, beliefs, strict=True):
                asked = is_target[column][at]
                yield Answer(column, at.select(asked), belief[asked])

    def losses(
        self, predictor: Predictor, answers: Iterable[Answer], truth: Iterable[Answer] = ()
    ) -> np.ndarray:
        """``[B]``: each snippet's part in the loss, scaled so that their mean is the loss.

        Given the true posterior's answers, it is the excess, measured as the KL divergence from
        those. That has the same expectation as the difference of the two losses, and less noise.
        """
        size = len(self.evidence)
        counts = {column: np.sum(~np.isnan(tokens)) for column, tokens in self.targets.items()}
        losses = np.zeros(size) if any(counts.values()) else np.full(size, np.nan)
        for (column, at, beliefs), true in zip_longest(answers, truth):
            distribution = predictor.distributions[column]
            if true is None:
                nats = -distribution.log_prob(beliefs, self.targets[column][at])
            else:
                nats = distribution.kl(true.beliefs, beliefs)
            by_snippet = np.bincount(at.rows, nats, size)
            losses += by_snippet * size / counts[column]
        return losses


def draw_sets(
    data: Trajectories, tasks: Mapping[str, masks.Scheme], context: int, size: int, seed: int = 0
) -> dict[str, EvaluationSet]:
    """For each task, so many masked snippets of the data."""
    sets = {}
    for name, scheme in tasks.items():
        rng = np.random.default_rng(seed)
        snippets = data.snippets(context, shuffled_rows(data, context, size, rng))
        mask = masks.draw(scheme, data.schema, snippets, rng)
        sets[name] = EvaluationSet(snippets.show(mask), masks.targets(snippets, mask))
    return sets


def shuffled_rows(
    data: Trajectories, context: int, size: int, rng: np.random.Generator
) -> np.ndarray:
    """``[size]``: the first rows of all the data's snippets, in random order, over and over."""
    return np.resize(rng.permutation(data.windows(context)), size)


def evaluate(predictor: Predictor, sets: Mapping[str, EvaluationSet]) -> dict[str, float]:
    """Each task's loss, in nats."""
    losses = {}
    for name, questions in sets.items():
        losses[name] = questions.losses(predictor, questions.answers(predictor)).mean()
    return losses


def excess(
    predictor: Predictor, truth: Predictor, sets: Mapping[str, EvaluationSet]
) -> dict[str, float]:
    """Each task's excess, in nats."""
    gaps = {}
    for name, questions in sets.items():
        answers = questions.answers(predictor)
        gaps[name] = questions.losses(predictor, answers, questions.answers(truth)).mean()
    return gaps
