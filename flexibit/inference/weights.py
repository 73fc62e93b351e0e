"""Importance weights for episodes that a network drew with later conditions in view.

A network that steers towards a pin will sometimes cheat to get there. So each *proposal* is read
back with the conditions hidden. Its weight is p / q, where q is the probability with which it was
drawn, and p is its probability then. The chapters are *Distributions* and *How close to Bayes?*
"""

import numpy as np

from ..core.data import Positions
from ..core.inference import Order
from ..data.snippets import GOES_ON, Snippets
from ..episodes.wrapper import EpisodePredictor, total
from .decoding import lengths_drawn, real_steps

HOPELESS = 30  # nats. A proposal that misses by so much more than another is not read back
WORST = -1e30  # its log weight
USUAL_LEAP = 3  # deviations. A pinned number that lies no further off costs nothing more


def steered(predictor: EpisodePredictor, conditions: Snippets) -> np.ndarray:
    """Boolean ``[B, T]``: the steps up to each episode's last condition that follows a blank."""
    known = conditions.valid
    is_condition = np.any(known[..., 1:] & ~known[..., :-1], -1)  # after a blank in its own step
    is_condition[:, 1:] |= known[:, 1:].any(-1) & ~known[:, :-1].all(-1)  # or in the step before
    is_condition |= (conditions.ends == GOES_ON) & ~known.all(-1)
    is_about_the_end = conditions.has_goal | conditions.has_return & predictor.tracks_return
    is_condition[is_about_the_end] = True
    has_later_condition = np.logical_or.accumulate(is_condition[:, ::-1], 1)[:, ::-1]
    return has_later_condition & real_steps(conditions)


def log_weights(
    predictor: EpisodePredictor,
    conditions: Snippets,
    proposals: Snippets,
    log_q: np.ndarray,
    owners: np.ndarray,
) -> np.ndarray:
    """``[B]``, from each step's ``log_q``, ``[B, T]``. Proposals of the same owner are rivals."""
    given = conditions.blank()
    if not predictor.tracks_return:  # a return that the predictor cannot check stays in view
        given.returns[:] = conditions.returns
    plain = proposals.copy()
    plain.rewards[:] = np.nan
    plain.returns[:] = given.returns
    is_steered = steered(predictor, conditions)
    penalties = misses(predictor, conditions, proposals)
    penalties += leaps(predictor, conditions, plain, given, is_steered)

    least = np.full(owners.max() + 1, np.inf)
    np.minimum.at(least, owners, penalties)
    is_hopeful = penalties < least[owners] + HOPELESS
    at = Positions.where(is_steered & is_hopeful[:, None])
    log_p = total(predictor.score_steps(plain, at, given, order=reading_order(predictor)))
    log_ratios = log_p - log_q[at]
    return np.where(is_hopeful, np.bincount(at.rows, log_ratios, len(owners)) - penalties, WORST)


def reading_order(predictor: EpisodePredictor) -> Order:
    """The chain rule of a step, with the factors of a state of labels in reverse.

    Asked the same question twice, a network gives an impossible label the same small chance twice,
    and p / q is 1. In another order its slips are other ones. Numbers keep the order in which they
    are drawn, since a network practises that one most, and is far sharper in it.
    """
    states = predictor.state_order
    if any(factor.labels is None for factor in predictor.schema.states):
        return predictor.step_order
    return states[::-1] + predictor.step_order[len(states) :]


def misses(predictor: EpisodePredictor, conditions: Snippets, proposals: Snippets) -> np.ndarray:
    """``[B]``: the nats for missing the last state or the return. The nearest miss costs least."""
    tolerances = predictor.tolerances
    slack = np.array([tolerances.get(name, 0.1) for name in predictor.schema.names])
    last_states = proposals.tokens[np.arange(len(proposals)), lengths_drawn(proposals) - 1]
    squares = np.minimum(((last_states - conditions.goal) / slack) ** 2, 100)
    nats = np.nansum(squares, 1) / 2
    if predictor.tracks_return:
        shortfall = np.nansum(proposals.rewards, 1) - conditions.return_to_go
        z = np.nan_to_num(shortfall) / tolerances.get("return_to_go", 1e-3)
        nats += 8 * np.log1p(z**2 / 16)  # Student's t: a normal near 0, with far milder tails
    return nats


def leaps(
    predictor: EpisodePredictor,
    conditions: Snippets,
    proposals: Snippets,
    given: Snippets,
    is_steered: np.ndarray,
) -> np.ndarray:
    """``[B]``: the nats for reaching a pinned number from many deviations away.

    A mixture keeps some chance of a jump of any size, so it cannot tell a near miss from a far one.
    """
    nats = np.zeros(len(conditions))
    for column in predictor.schema.continuous_columns:
        slack = predictor.tolerances.get(predictor.schema.names[column])
        is_pinned = ~np.isnan(conditions.column(column))
        arrives = is_steered & np.diff(is_pinned, axis=1, prepend=True) & is_pinned
        if slack and arrives.any():
            at = Positions.where(arrives)
            (beliefs,) = predictor.predict_at(proposals, at, [column], given)
            mean, deviation = predictor.distributions[column].moments(beliefs).T
            z = abs(conditions.column(column)[at] - mean) / np.hypot(deviation, slack / 10)
            nats += np.bincount(at.rows, np.maximum(z - USUAL_LEAP, 0) ** 2 / 2, len(nats))
    return nats
