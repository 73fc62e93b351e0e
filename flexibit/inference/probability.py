"""How likely an event is: the share of a predictor's samples that fit it.

A rare event is found by importance sampling. Each proposal is drawn with a pin in view, and weighed
by p / q: its probability without the pin, over that with it. The chapter is *Distributions*.
"""

import warnings
from typing import Any, NamedTuple

import numpy as np

from ..core.data import check_integer
from ..data.snippets import GOES_ON, Snippets, conflict
from ..episodes.predictors import Predictor, wrap
from ..episodes.wrapper import EpisodePredictor
from ..masks.grid import must_go_on
from ..queries.lengths import USUAL_STEPS, stops_on_a_state
from ..queries.query import Query, listed
from ..queries.validation import encode
from .events import as_event, lengths_with_event
from .imagined import as_episodes, draw_rewards
from .rare import Proposals, Search
from .resampling import draw, propose

RARE = 0.2  # a commoner event is counted in plain samples, whose error is the surest


class Probability(NamedTuple):
    """What :func:`probability` gives.

    Attributes:
        value: the probability.
        error: its standard error, which is 0 only if nothing was sampled. If no sample met the
            event, it is an upper bound instead, at 95% confidence. It is the error of sampling from
            the predictor, and says nothing of how far the predictor is from the truth.
    """

    value: float
    error: float

    def __repr__(self) -> str:
        if self.error == 0:
            return f"{self.value:.4g}"
        if self.value == 0:
            return f"below {self.error:.2g}: no sample met it"
        return f"{self.value:.4g} ± {self.error:.2g}"


def probability(
    predictor: Predictor,
    event: Any,
    given: Query | None = None,
    *,
    steps: int | None = None,
    samples: int = 1000,
    seed: int = 0,
) -> Probability:
    """How likely an event is, according to a predictor: the share of its samples that fit.

    A rare event that needs some state to be visited is sampled with that state pinned, and weighed
    back, so it costs no more than a common one. :class:`Exact` and :class:`Counted` need no samples
    for a query.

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
    wrapper = wrap(predictor)
    rng = np.random.default_rng(seed)
    samples = check_integer("samples", samples, 2)
    (given,) = listed([given or Query()])
    asked = as_event(event)
    length, steps = lengths_with_event(wrapper, given, asked, steps, USUAL_STEPS)
    known = encode(wrapper, [given], [length])
    if any(query.return_to_go is not None for query in asked.queries):
        wrapper.need("rewards", "The chance of a return is found by drawing rewards")
    search = Search.of(wrapper, known, asked, steps, below=RARE)
    if search.bound == 0:
        return Probability(0.0, 0.0)
    if isinstance(event, Query):
        return of_query(search, event, samples, rng)
    if len(search.pins):
        return by_importance(search, search.proposals(samples, rng), search.bound, rng)
    return by_counting(search, samples, rng)


def of_query(search: Search, query: Query, samples: int, rng: np.random.Generator) -> Probability:
    predictor = search.predictor
    known = search.given
    both = with_query(predictor, known, query)
    if both is None:
        return Probability(0.0, 0.0)
    is_added = np.any(both.valid & ~known.valid, 1)[0]
    for column in np.flatnonzero(is_added):
        role = predictor.schema.factors[column].role
        predictor.need(f"{role}s", f"The event names a later {role}")
    exact = predictor.exact_probability(both, known)
    if exact is not None:
        return Probability(exact, 0.0)
    adds_number = is_added[predictor.schema.continuous_columns].any()
    is_about_the_end = query.return_to_go is not None or both.has_goal[0] > known.has_goal[0]
    if not (adds_number or is_about_the_end):
        # With the steps between them left blank, the pins' own probabilities give a rough idea.
        rough = float(np.exp(predictor.log_evidence(both, known)[0]))
        if rough < RARE:
            last_pin = np.flatnonzero(both.valid.any(-1)).max()
            pinned = Proposals(both.repeat(samples), np.full(samples, last_pin), np.ones(samples))
            return by_importance(search, pinned, rough, rng)
    return by_counting(search, samples, rng)


def with_query(predictor: EpisodePredictor, known: Snippets, query: Query) -> Snippets | None:
    """One snippet that says all that both do, or None if no episode can."""
    schema = predictor.schema
    if query.last_timestep >= known.steps and not schema.horizon:
        return None
    both = encode(predictor, [query], known.lengths)
    for name in "tokens", "returns", "goal":
        if conflict(getattr(both, name), getattr(known, name)).any():
            return None
        getattr(both, name)[:] = np.fmax(getattr(both, name), getattr(known, name))
    acts = both.valid[0][:, ~schema.is_state].any(-1)
    if acts[-1] and stops_on_a_state(predictor, both.lengths)[0]:
        return None
    if schema.ends:  # the episode must get as far as its last pin
        both.ends[must_go_on(schema, Snippets.of(both.tokens))] = GOES_ON
    return both


def by_counting(search: Search, samples: int, rng: np.random.Generator) -> Probability:
    predictor = search.predictor
    drawn = draw(predictor, search.given.repeat(samples), rng)
    episodes = as_episodes(predictor.schema, drawn, draw_rewards(predictor, drawn, rng))
    return estimate(search, search.shares(episodes), scale=1)


def by_importance(
    search: Search, proposals: Proposals, scale: float, rng: np.random.Generator
) -> Probability:
    """After its pin, a proposal is drawn as any sample is, so later steps are not weighed."""
    predictor = search.predictor
    predictor.need_every_factor("Sampling draws every token")
    drawn, log_q = propose(predictor, proposals.conditions, rng)
    given = search.given.repeat(len(drawn))
    is_weighed = np.arange(drawn.steps) <= proposals.timesteps[:, None]  # [N, T]
    beginnings = given.copy()
    for name in drawn.BY_STEP:
        getattr(beginnings, name)[is_weighed] = getattr(drawn, name)[is_weighed]
    log_ratios = predictor.log_evidence(beginnings, given) - np.sum(log_q * is_weighed, 1)
    episodes = as_episodes(predictor.schema, drawn, draw_rewards(predictor, drawn, rng))
    return estimate(search, search.shares(episodes) * np.exp(log_ratios) / proposals.chances, scale)


def estimate(search: Search, weights: np.ndarray, scale: float) -> Probability:
    """The mean of the weights, whose usual size is ``scale``."""
    samples = len(weights)
    if not weights.any():
        warnings.warn(search.never_met(samples), stacklevel=4)
        return Probability(0.0, 3 * scale / samples)
    variance = weights.var() + scale**2 / samples  # a rare miss may not have shown up
    return Probability(float(min(weights.mean(), 1)), float((variance / samples) ** 0.5))
