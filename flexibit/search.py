"""Searches that check the predictor against the world: backward inference and beam search."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from .joint import checked, fill_in, groups
from .predictor import Predictor
from .queries import Queries, Query, check_whole, gather, satisfied
from .rollouts import check_possible, steer
from .trajectories import Trajectories
from .worlds.simulators import draw_starts, tables_of
from .worlds.tables import Tables, World


def backward(
    predictor: Predictor,
    world: World,
    query: Queries,
    *,
    n: int = 1,
    redraws: int = 20,
    seed: int = 0,
) -> Trajectories:
    """Infer how the last state was reached, one step back at a time.

    The previous action is drawn from the predictor, and then the previous state. A step that the
    world could not have made is drawn again, ``redraws`` times at most, and then left as it is.

    Returns:
        n episodes for each query. Their ``met`` says which are real episodes of the world, from
        one of its starts, that meet every condition. The others have rewards of NaN from where
        they go wrong.
    """
    tables, rng = _whole_episodes(predictor, world), np.random.default_rng(seed)
    wanted = gather(query, predictor.schema, predictor.context, n)
    if not wanted.valid[:, -1, :-1].all():
        raise ValueError(
            f"Backward inference needs the whole last state: give "
            f"{predictor.schema.names[:-1]} at timestep {predictor.context - 1}"
        )
    if redraws < 0:
        raise ValueError(f"redraws must be 0 or more, not {redraws!r}")
    check_whole(predictor, wanted)
    action_first = groups(predictor)[::-1]
    known = fill_in(predictor, wanted, [(predictor.context - 1, action_first[0])], rng)
    for t in reversed(range(predictor.context - 1)):
        rows, before = np.arange(len(known)), known.tokens.copy()
        for _ in range(1 + redraws):
            evidence = replace(known, tokens=before)[rows]
            drawn = fill_in(predictor, evidence, [(t, group) for group in action_first], rng)
            known.tokens[rows] = drawn.tokens
            rows = rows[~_could_step(tables, drawn.tokens[:, t], drawn.tokens[:, t + 1], t == 0)]
            if len(rows) == 0:
                break
    return checked(tables, wanted, known.tokens)


def _could_step(tables: Tables, step: np.ndarray, after: np.ndarray, first: bool) -> np.ndarray:
    """``[B]``: whether each state and action ``[B, F]`` can lead to the state after it."""
    row, state = np.nonzero(tables.matching(step[:, :-1]) & ((tables.start > 0) | (not first)))
    move = state, step[row, -1].astype(int)
    lands = tables.matching(after[:, :-1])[row[:, None], tables.next_state[move]]
    return np.bincount(row, (lands * tables.probability[move]).sum(1), len(step)) > 0


def beam_search(
    predictor: Predictor, world: World, query: Query, *, width: int = 16, seed: int = 0
) -> Trajectories:
    """Grow the ``width`` most likely episodes side by side, dropping those that miss a condition.

    The world supplies what the query leaves open of the first state. Where its dynamics are
    random, every outcome is a branch, weighted by its probability.

    Returns:
        The final beam, best first, with those that met every condition ahead of any that did not.
    """
    tables, rng = _whole_episodes(predictor, world), np.random.default_rng(seed)
    if width < 1:
        raise ValueError(f"width must be 1 or more, not {width!r}")
    wanted = gather([query], predictor.schema, predictor.context)
    state = draw_starts(tables, wanted, rng)
    beam = wanted[[0]]
    beam.tokens[:, 0, :-1] = tables.tokens[state]
    check_whole(predictor, beam)
    check_possible(predictor, wanted)
    rewards, score, misses = np.zeros((1, tables.horizon)), np.zeros(1), np.zeros(1)
    for t in range(tables.horizon):
        policy = steer(predictor, beam, np.full(len(beam), t))[predictor.schema.names[-1]][:, t]
        chance = policy[:, :, None] * tables.probability[state]
        row, action, k = np.nonzero(chance)
        outcome = state[row], action, k
        beam, rewards, state = beam[row], rewards[row], tables.next_state[outcome]
        beam.tokens[:, t, -1], rewards[:, t] = action, tables.reward[outcome]
        if t + 1 < tables.horizon:
            beam.tokens[:, t + 1, :-1] = tables.tokens[state]
            missed = ~tables.matching(wanted.tokens[:, t + 1, :-1])[0, state]
        else:
            missed = abs(rewards.sum(1) - beam.return_to_go) > 1e-6
        score, misses = score[row] + np.log(chance[row, action, k]), misses[row] + missed
        # A miss is kept only while nothing better exists, so that there is always an answer.
        keep = np.lexsort((-score.round(9), misses))[:width]
        beam, rewards, state = beam[keep], rewards[keep], state[keep]
        score, misses = score[keep], misses[keep]
    found = Trajectories.from_padded(tables.schema, beam.tokens, rewards)
    return replace(found, met=satisfied(wanted[[0] * len(found)], found))


def _whole_episodes(predictor: Predictor, world: World) -> Tables:
    tables = tables_of(world, predictor.schema)
    if predictor.context != tables.horizon:
        raise ValueError(
            f"This search needs a model that sees whole episodes: its context is "
            f"{predictor.context} steps and the world's horizon is {tables.horizon}"
        )
    return tables
