"""The wrapper of a predictor that does exact inference on a chain, in windows of any length.

Its answers are the marginals of one distribution, so its samples need no correction, and the
forward algorithm gives the probability of any evidence. The chapter is *Distributions*.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..core.data import Column, Positions
from ..core.exact import ImpossibleEvidence
from ..data.schema import Schema
from ..data.snippets import Snippets
from ..episodes.sight import Sight, windows_at_once
from ..episodes.windows import NEVER, Windows, copy_steps
from ..episodes.wrapper import EpisodePredictor, rows_of


@dataclass(frozen=True)
class WholeEpisodes(Sight):
    """A window is every step from a first one to a last. Here those are the episode's own."""

    @classmethod
    def of(cls, schema: Schema, skills: frozenset[str], context: int) -> WholeEpisodes:
        return cls(schema, skills, context, reach=NEVER, memory=NEVER)

    def bounds(
        self, past: Snippets, future: Snippets, at: Positions
    ) -> tuple[np.ndarray, np.ndarray]:
        """The first and the last step that must be seen for each position, each ``[N]``."""
        return np.zeros_like(at.steps), past.lengths[at.rows] - 1

    def batches(self, past: Snippets, future: Snippets, at: Positions) -> list[np.ndarray]:
        first, last = self.bounds(past, future, at)
        return batches_by_size(self.schema, last - first + 1)

    def _informative(self, past: Snippets, future: Snippets, at: Positions) -> Windows:
        return stretches(past, future, at, *self.bounds(past, future, at))

    def for_acting(self, past: Snippets, future: Snippets, at: Positions) -> Windows:
        snippets, now = self._informative(past, future, at)
        snippets.rewards[~snippets.has_return] = np.nan
        return Windows(snippets, now)

    def unseen_conditions(self, evidence: Snippets) -> np.ndarray:
        return np.zeros(evidence.times.shape, bool)


def stretches(
    past: Snippets, future: Snippets, at: Positions, first: np.ndarray, last: np.ndarray
) -> Windows:
    """The windows from each ``first`` step to each ``last``, padded with blanks."""
    steps = first[:, None] + np.arange(np.max(last - first) + 1)
    windows = copy_steps(past, future, at, steps - at.steps[:, None])
    for name in Snippets.BY_STEP:
        getattr(windows.snippets, name)[steps > last[:, None]] = np.nan
    return windows


def batches_by_size(schema: Schema, sizes: np.ndarray) -> list[np.ndarray]:
    """Indices. A batch is as wide as its widest window, so none in it is less than half as wide."""
    waiting = np.argsort(-sizes, kind="stable")
    batches = []
    while len(waiting):
        widest = sizes[waiting[0]]
        batch = waiting[: windows_at_once(schema, widest)]
        batches.append(batch[2 * sizes[batch] > widest])
        waiting = waiting[len(batches[-1]) :]
    return batches


@dataclass(frozen=True)
class ChainPredictor(EpisodePredictor):
    """The predictor inside has ``infer``, as the core's ``Exact`` does."""

    sight: WholeEpisodes
    particles: int = 1

    def predict_at(
        self,
        evidence: Snippets,
        at: Positions,
        columns: Sequence[Column],
        future: Snippets | None = None,
    ) -> list[np.ndarray]:
        """One pass answers for all the steps of a window, so positions share windows."""
        if future is not None:
            return super().predict_at(evidence, at, columns, future)
        first, last = self.sight.bounds(evidence, evidence, at)
        flat, window_of = np.unique(at.rows * evidence.steps + first, return_inverse=True)
        starts = Positions(*np.divmod(flat, evidence.steps))
        stops = np.zeros_like(starts.steps)
        np.maximum.at(stops, window_of, last)
        beliefs = [np.empty((len(first), self.distributions[column].width)) for column in columns]
        for batch in batches_by_size(self.schema, stops - starts.steps + 1):
            batch = np.sort(batch)
            here = starts.select(batch)
            snippets, _ = stretches(evidence, evidence, here, here.steps, stops[batch])
            which = np.isin(window_of, batch)
            within = Positions(batch.searchsorted(window_of), at.steps - first).select(which)
            with rows_of(evidence, here.rows):
                answers = self.inner.predict_at(snippets, within, columns)
            for belief, answer in zip(beliefs, answers, strict=True):
                belief[which] = answer
        return beliefs

    def log_evidence(self, evidence: Snippets, given: Snippets) -> np.ndarray:
        return self._log_probability(evidence) - self._log_probability(given)

    def exact_probability(self, both: Snippets, given: Snippets) -> float:
        self.refuse_impossible(given)
        return float(np.exp(self.log_evidence(both, given)[0]))

    def refuse_impossible(self, evidence: Snippets) -> None:
        is_impossible = np.isinf(self._log_probability(evidence))
        if is_impossible.any():
            raise ImpossibleEvidence(is_impossible)

    def _log_probability(self, evidence: Snippets) -> np.ndarray:
        distinct, which = evidence.distinct()
        size = windows_at_once(self.schema, evidence.steps)
        batches = [distinct[first : first + size] for first in range(0, len(distinct), size)]
        return np.concatenate([self.inner.infer(batch)[1] for batch in batches])[which]
