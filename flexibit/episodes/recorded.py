"""Real episodes as evidence for a predictor. The chapter is *Bring your own data*."""

import warnings
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..core.data import Positions, preview
from ..core.exact import ranges
from ..data.episodes import Episodes
from ..data.snippets import Snippets
from .wrapper import EpisodePredictor

SHORT = 32  # steps. Episodes up to this length are padded to one length, whatever that wastes


def readable[Data: Episodes](
    predictor: EpisodePredictor, data: Data, strict: bool | np.ndarray = False
) -> Data:
    """The data in the predictor's tokens. A label that it never saw becomes a gap, and is named.

    Where ``strict``, which may be said of each row, such a label is an error.
    """
    read = data.conform(predictor.schema, strict)
    for column, factor in enumerate(data.schema.factors):
        tokens = data.tokens[:, column]
        is_gap = np.isnan(read.tokens[:, read.schema.index(factor.name)])
        lost = tokens[is_gap & ~np.isnan(tokens)]
        if len(lost):
            labels = preview([factor.label(token) for token in np.unique(lost)])
            warnings.warn(
                f"The model is not shown {len(lost):,} of the values of {factor.name!r}, which are "
                f"unlike any that it learns from: {labels}",
                stacklevel=3,
            )
    return predictor.calendar.comparable(read)


class Recorded(NamedTuple):
    """Some episodes of similar lengths, from their first steps on.

    Attributes:
        episodes: ``[B]``, which of the data's they are.
        evidence: their tokens, and their rewards if the predictor can read those.
        rows: ``[N]``, the data's rows that they hold. Any earlier steps are the data's ``past``.
        at: where in the evidence each of those rows is.
    """

    episodes: np.ndarray
    evidence: Snippets
    rows: np.ndarray
    at: Positions


def recorded(predictor: EpisodePredictor, data: Episodes, more: int = 0) -> Iterator[Recorded]:
    """All the data, with ``more`` blank steps after each episode. No padding doubles a length."""
    whole = data.with_past()
    lengths = whole.lengths + more
    size_class = np.ceil(np.log2(np.maximum(lengths, SHORT)))
    for size in np.unique(size_class):
        episodes = np.flatnonzero(size_class == size)
        snippets = whole.snippets(lengths[episodes].max(), whole.offsets[episodes])
        evidence = replace(
            snippets.blank(),
            tokens=snippets.tokens,
            lengths=lengths[episodes],
            clock=predictor.calendar.trusts_clock(snippets.origin),
        )
        if "feedback" in predictor.skills:
            evidence.rewards[:] = snippets.rewards
        rows = ranges(data.offsets[episodes], data.lengths[episodes])
        snippet_of_row = np.arange(len(episodes)).repeat(data.lengths[episodes])
        yield Recorded(episodes, evidence, rows, Positions(snippet_of_row, data.timesteps[rows]))
