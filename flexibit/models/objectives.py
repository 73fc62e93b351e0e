"""The terms of the loss, each a stream of masked batches for the core's training loop.

The first is the scheme, on windows that may skip steps. The others, if any, are practice in acting,
on the shortest windows and on longer ones. The chapter is *A maze, and the rivals*.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from .. import masks
from ..core.evaluation import EvaluationSet
from ..core.masks import Targets
from ..core.training import Batch
from ..data.episodes import Episodes
from ..data.snippets import Mask, Snippets
from ..episodes.sight import SHORTEST_POLICY_WINDOW
from ..episodes.skills import skills_taught
from ..masks import Scheme
from ..masks.grid import targets
from .model import Model
from .recipe import Recipe

BATCHES_AT_ONCE = 8  # making several together spares NumPy's cost for each call
AT_THE_START = 0.1  # of skipping windows. Every sample, and most queries, begin there
HIDDEN_TIME = 0.15  # of snippets lose their clock, and as many their date, as some questions do
SHORT_WINDOW_COST = 0.21  # of a whole one. The scheme makes way for that much acting
MIN_SHARE = 0.25  # of a batch, however costly its windows. From fewer, a rare cue is not learned
LONG_WINDOW_WORTH = 2  # in short ones. With less, a cue from far back is found late or never
MAX_LONG_WEIGHT = 2  # their batch is small, so a heavy loss would be mostly noise


@dataclass(frozen=True)
class Objective:
    """One term of the loss.

    Attributes:
        scheme: draws its masks.
        lengths: that its windows may have. Each batch takes one at random.
        reach: the most timesteps that a window may span.
        share: its snippets in each step, as a multiple of the recipe's batch.
        weight: of its loss.
    """

    scheme: str | Scheme
    lengths: tuple[int, ...]
    reach: int = 0
    share: float = 1
    weight: float = 1

    def count(self, snippets: int) -> int:
        """This term's share of so many snippets."""
        return math.ceil(snippets * self.share)

    def draw(
        self, data: Episodes, first_rows: np.ndarray, length: int, rng: np.random.Generator
    ) -> tuple[Snippets, Mask]:
        if self.reach > length:
            is_moved = rng.random(len(first_rows)) < AT_THE_START
            first_rows = np.where(is_moved, data.offsets[data.episode_of[first_rows]], first_rows)
        snippets = data.snippets(length, first_rows, rng, self.reach)
        return snippets, masks.draw(self.scheme, data.schema, snippets, rng)

    def samples(self, data: Episodes, snippets: int, seed: int) -> Iterator[tuple[Snippets, Mask]]:
        """So many snippets between them, for each length, that go evenly through the data."""
        rng = np.random.default_rng(seed)
        for length in sorted(set(self.lengths)):
            share = self.lengths.count(length) / len(self.lengths)
            size = self.count(math.ceil(share * snippets))
            first_rows = np.resize(rng.permutation(data.windows(length)), size)
            yield self.draw(data, first_rows, length, rng)


def objectives(scheme: str | Scheme, recipe: Recipe, memory: int | None = None) -> list[Objective]:
    share = max(1 - SHORT_WINDOW_COST * (recipe.acting or 0), MIN_SHARE)
    inference = Objective(scheme, (recipe.context or 1,), recipe.reach or 0, share)
    return [inference, *acting_objectives(recipe, memory)]


def acting_objectives(recipe: Recipe, memory: int | None) -> list[Objective]:
    """Once the ``memory`` is known, acting is practised on the windows of that alone.

    Until then, every step has a large batch of the shortest windows, which are all that most
    worlds need, and a small one of longer windows, in case this world needs more.
    """
    if not recipe.acting:
        return []
    context = recipe.context or 1
    shortest = min(SHORTEST_POLICY_WINDOW, context)
    weight = 1 if recipe.acting_weight is None else recipe.acting_weight
    length = max(memory or shortest, shortest)
    main = Objective("act", (length,), share=recipe.acting * shortest / length, weight=weight)
    if memory is not None or context == shortest:
        return [main]
    between = tuple(range(shortest + 1, context))
    # Half of them fill the context, since only those are sure to hold a cue.
    lengths = between + (context,) * max(len(between), 1)
    share = min(recipe.acting, MIN_SHARE)
    long_weight = min(LONG_WINDOW_WORTH * weight * share / recipe.acting, MAX_LONG_WEIGHT)
    return [main, Objective("act", lengths, share=share, weight=long_weight)]


def skills_of(terms: list[Objective], data: Episodes, seed: int) -> set[str]:
    """What these terms would teach."""
    samples = [sample for term in terms for sample in term.samples(data, 1000, seed)]
    _, first_mask = samples[0]
    if not first_mask.target.any():
        name = masks.name_of(terms[0].scheme)
        raise ValueError(f"Scheme {name!r} finds nothing to predict in these episodes")
    skills = {skill for sample in samples for skill in skills_taught(data.schema, *sample)}
    return skills | {"acting"} if len(terms) > 1 else skills


def targets_for(model: Model, snippets: Snippets, mask: Mask) -> Targets:
    wanted = targets(model.schema, snippets, mask)
    return {column: wanted[column] for column in model.distributions if column in wanted}


def with_time_hidden(
    evidence: Snippets, model: Model, clock: bool | None, rng: np.random.Generator
) -> Snippets:
    """Until it is known whether the clock helps, half of the snippets go without it."""
    hidden_share = {None: 0.5, False: 1, True: HIDDEN_TIME if model.reach > model.context else 0}
    evidence = replace(evidence, clock=rng.random(len(evidence)) >= hidden_share[clock])
    if model.calendar.step is not None:
        is_undated = rng.random(len(evidence)) < HIDDEN_TIME
        evidence = replace(evidence, origin=np.where(is_undated, np.nan, evidence.origin))
    return evidence


def batches(
    model: Model, data: Episodes, term: Objective, recipe: Recipe, rng: np.random.Generator
) -> Iterator[Batch]:
    """Masked snippets, without end."""

    def of_length(length: int) -> Iterator[Batch]:
        first_rows = data.windows(length)
        size = term.count(recipe.batch)
        while True:
            rows = rng.choice(first_rows, size * BATCHES_AT_ONCE)
            snippets, mask = term.draw(data, rows, length, rng)
            inputs = model.encode(with_time_hidden(snippets.show(mask), model, recipe.clock, rng))
            wanted = targets_for(model, snippets, mask)
            for first in range(0, len(rows), size):
                some = slice(first, first + size)
                yield Batch(inputs[some], {c: wanted[c][some] for c in wanted}, term.weight)

    streams = {length: of_length(length) for length in term.lengths}
    while True:
        for length in rng.permutation(term.lengths):
            yield next(streams[length])


def validation_sets(
    model: Model, data: Episodes, terms: list[Objective], recipe: Recipe, seed: int
) -> list[tuple[float, EvaluationSet]]:
    """Held-out questions like those of training, ends and rewards included, each with a weight."""
    rng = np.random.default_rng([seed, 1])
    sets = []
    for term in terms:
        samples = list(term.samples(data, recipe.validation_snippets, seed))
        samples = [(snippets, mask) for snippets, mask in samples if mask.target.any()]
        count = sum(len(snippets) for snippets, _ in samples)
        for snippets, mask in samples:
            evidence = snippets.show(mask)
            if recipe.clock is None:
                evidence = replace(evidence, clock=rng.random(len(evidence)) < 0.5)
            questions = EvaluationSet(evidence, targets_for(model, snippets, mask))
            sets.append((term.weight * len(snippets) / count, questions))
    return sets
