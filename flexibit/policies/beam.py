"""Beam search over actions, in a world with tables. The chapter is *One model, many questions*."""

from dataclasses import dataclass, replace

import numpy as np

from ..core.data import Positions, check_integer
from ..data.snippets import Snippets
from ..data.trajectories import Trajectories
from ..episodes.predictors import Predictor, wrap
from ..episodes.wrapper import EpisodePredictor
from ..inference.backward import tables_seen_whole
from ..queries.query import ROUNDING, Query, gather, satisfied
from ..queries.validation import validated
from ..worlds.tables import Tables, World
from .luck import despite_luck


@dataclass(frozen=True, eq=False)
class Beam:
    """W episodes, up to step t.

    Attributes:
        evidence: what the predictor is shown of each.
        states: ``[W, t + 1]``, the world's.
        rewards: ``[W, horizon]``.
        log_probs: ``[W]``.
        misses: ``[W]``, the conditions that each has failed.
    """

    evidence: Snippets
    states: np.ndarray
    rewards: np.ndarray
    log_probs: np.ndarray
    misses: np.ndarray

    def __getitem__(self, rows: np.ndarray) -> Beam:
        return Beam(*(part[rows] for part in vars(self).values()))


def beam_search(
    predictor: Predictor, world: World, query: Query, *, width: int = 16, seed: int = 0
) -> Trajectories:
    """Grow the most likely episodes side by side, dropping those that miss a condition.

    Args:
        predictor: one that sees whole episodes.
        world: one with tables. It supplies what the query leaves open of the first state. Where
            its dynamics are random, every outcome is a branch, weighted by its probability.
        query: the conditions.
        width: how many episodes are kept.
        seed: of the first state.

    Returns:
        The final beam, best first, with those that met every condition ahead of any that did not.
    """
    wrapper = wrap(predictor)
    tables = tables_seen_whole(wrapper, world)
    wrapper.need("actions", "A beam search chooses actions")
    width = check_integer("width", width)
    conditions = gather([query], wrapper.schema, tables.rows)
    wrapper.refuse_impossible(conditions)
    start = tables.draw_starts(conditions.tokens[:, 0, :-1], np.random.default_rng(seed))
    evidence = conditions.copy()
    evidence.tokens[:, 0, :-1] = tables.tokens[start]
    evidence = validated(wrapper, evidence, acting=True)

    beam = Beam(evidence, start[:, None], np.zeros((1, tables.horizon)), np.zeros(1), np.zeros(1))
    for t in range(tables.horizon):
        beam = branched(beam, tables, branch_probabilities(wrapper, tables, beam, t), t)
        beam.misses[:] += misses_at(beam, tables, evidence, t)
        # A miss is kept only while nothing better exists, so that there is always an answer.
        beam = beam[np.lexsort((-beam.log_probs.round(9), beam.misses))[:width]]
    actions = beam.evidence.tokens[:, : tables.horizon, -1]
    episodes = tables.record(beam.states, actions, beam.rewards)
    met = satisfied(conditions.repeat(len(episodes)), episodes)
    return replace(episodes, met=met).select(np.argsort(~met, kind="stable"))


def branch_probabilities(
    predictor: EpisodePredictor, tables: Tables, beam: Beam, t: int
) -> np.ndarray:
    """``[W, A, K]``: of each action and each outcome. An ended episode has one way to wait."""
    states = beam.states[:, -1]
    probabilities = np.zeros(tables.probability[states].shape)
    probabilities[:, 0, 0] = 1
    running = np.flatnonzero(~tables.ended[states])
    if len(running):
        now = Positions.at_step(t, running)
        columns = predictor.schema.action_columns
        (policy,) = despite_luck(
            lambda shown: predictor.predict_at(shown, now, columns), beam.evidence, t
        )
        pinned = beam.evidence.tokens[now][:, -1:]
        policy = np.where(np.isnan(pinned), policy, pinned == np.arange(policy.shape[1]))
        probabilities[running] = policy[:, :, None] * tables.probability[states[running]]
    return probabilities


def branched(beam: Beam, tables: Tables, probabilities: np.ndarray, t: int) -> Beam:
    """Every way to take one more step."""
    parents, actions, outcomes = np.nonzero(probabilities)
    beam = beam[parents]
    states = beam.states[:, -1]
    waits = tables.ended[states]
    next_states = np.where(waits, states, tables.next_state[states, actions, outcomes])
    beam.rewards[:, t] = np.where(waits, 0, tables.reward[states, actions, outcomes])
    beam.log_probs[:] += np.log(probabilities[parents, actions, outcomes])
    beam.evidence.tokens[:, t, -1] = actions
    if t + 1 < tables.rows:
        beam.evidence.tokens[:, t + 1, :-1] = tables.tokens[next_states]
    return replace(beam, states=np.column_stack([beam.states, next_states]))


def misses_at(beam: Beam, tables: Tables, conditions: Snippets, t: int) -> np.ndarray:
    """Boolean ``[W]``: whether step t led past a pin, or to a wrong end or return."""
    states = beam.states[:, -1]
    is_over = tables.ended[states] | (t + 1 == tables.horizon)
    missed = is_over & (abs(beam.rewards.sum(1) - conditions.return_to_go) > ROUNDING)
    missed |= is_over & ~tables.matching(conditions.goal[:, :-1])[0, states]
    if t + 1 < tables.rows:
        missed |= ~tables.matching(conditions.tokens[:, t + 1, :-1])[0, states]
    return missed
