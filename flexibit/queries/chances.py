"""How likely an event is."""

import warnings
from typing import Any, NamedTuple

import numpy as np

from ..data.schema import whole
from ..data.snippets import END, GOES_ON, Snippets, clash
from ..exact import Exact
from ..predictor import Predictor, abilities_of, need
from ..records import Record
from .events import Search
from .joint import as_episodes, draw, rewards_of
from .particles import log_probs
from .query import USUAL_STEPS, Query, listed, posed, steps_for


class Probability(NamedTuple):
    """What :func:`probability` gives.

    Attributes:
        value: the probability.
        error: its standard error, which is 0 only if nothing was sampled. If no sample met the
            event, it is an upper bound instead, at 95% confidence.
    """

    value: float
    error: float

    def __repr__(self) -> str:
        if self.error and not self.value:
            return f"below {self.error:.2g}: no sample met it"
        return f"{self.value:.4g}" + (f" ± {self.error:.2g}" if self.error else "")


def probability(
    predictor: Predictor,
    event: Any,
    given: Query | None = None,
    *,
    steps: int | None = None,
    samples: int = 1000,
    seed: int = 0,
) -> Probability:
    """How likely an event is, according to a predictor.

    A query's pins need no samples: each is scored given those before it. An event that needs
    some state to be visited is sampled with that state pinned, so a rare one costs no more.

    Args:
        predictor: a model, :class:`Exact` or :class:`Counted`.
        event: from :func:`ever` or :func:`never`, a :class:`Query`, or any function from
            :class:`Trajectories` to a boolean for each episode.
        given: what is known.
        steps: the timesteps in which the event may happen, as for :func:`sample`.
        samples: the trajectories behind an estimate.
        seed: of those.

    Returns:
        The probability, as ``value``, and its ``error``.

    Example:
        >>> fb.probability(fb.Exact(fb.DoorKey()), fb.Query(agent={9: (4, 4)}))
        0.0352
    """
    asked = listed([given or Query()] + ([event] if isinstance(event, Query) else []))
    steps = steps_for(predictor, asked, steps, USUAL_STEPS)
    both = posed(predictor, asked, steps)
    known = both[:1]
    if isinstance(event, Query) and (chance := _of_pins(predictor, both[1:], known)) is not None:
        return Probability(chance, 0.0)
    if isinstance(event, Query) and event.return_to_go is not None:
        need(predictor, "rewards", "The chance of a return is found by drawing rewards")
    search = Search(predictor, known, event, steps)
    if search.scale == 0:
        return Probability(0.0, 0.0)
    rng = np.random.default_rng(seed)
    drawn = draw(predictor, search.questions(whole("samples", samples, 2), rng), rng)
    weights = search.weights(as_episodes(drawn, rewards_of(drawn, rng)).first(steps))
    if not weights.any():
        warnings.warn(search.never_met(samples), stacklevel=2)
        return Probability(0.0, 3 * search.scale / samples)
    error = ((weights.var() + 1 / samples) / samples) ** 0.5  # a rare miss may not have shown up
    return Probability(float(search.scale * weights.mean()), float(search.scale * error))


def _of_pins(predictor: Predictor, event: Snippets, given: Snippets) -> float | None:
    """By the chain rule. None where that cannot give it: for a return, an end or a real value."""
    schema, both = predictor.schema, given[[0]]
    both.cells[:], both.goal[:] = np.fmax(event.cells, given.cells), np.fmax(event.goal, given.goal)
    if clash(event.cells, given.cells).any() or clash(event.goal, given.goal).any():
        return 0.0
    if isinstance(predictor, Exact):
        predictor.predict(given)  # which refuses what is impossible
        return float(np.exp(predictor.posterior(both)[1] - predictor.posterior(given)[1])[0])
    pinned, is_real = event.valid[0], [factor.labels is None for factor in schema.factors]
    rows = np.arange(np.flatnonzero(pinned.any(1)).max(initial=0) + 1)
    about_the_end = event.has_goal[0] or not np.isnan(event.return_to_go[0])
    if about_the_end or pinned[:, is_real].any() or len(rows) > abilities_of(predictor).reach:
        return None
    goes_on = len(rows) - 1 + (schema.final_state and pinned[rows[-1], ~schema.is_state].any())
    both.cells[0, :goes_on, END] = GOES_ON
    log_p = log_probs(Record.of(predictor, both), rows, Record.of(predictor, given))
    return float(np.exp(np.nansum(log_p)))
