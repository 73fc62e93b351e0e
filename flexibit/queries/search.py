"""Searches that check the predictor against the world: backward inference and beam search."""

from dataclasses import replace
from functools import partial

import numpy as np

from ..data.schema import whole
from ..data.snippets import END
from ..data.trajectories import Trajectories
from ..predictor import Predictor, abilities_of, need
from ..records import Record
from ..worlds.simulators import draw_starts
from ..worlds.tables import Tables, World
from .filling import beliefs_at, drawing, fill, groups
from .joint import as_episodes, judged_by, tables_for
from .query import Queries, Query, gather, prepared, satisfied
from .rollouts import despite_luck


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

    The previous action is drawn from the predictor, and then the previous state.

    Args:
        predictor: one that sees whole episodes.
        world: one with tables.
        query: one or a list, each with the whole state at the last timestep.
        n: the episodes for each query.
        redraws: how many times a step that the world could not have made is drawn again. After
            that it is left as it is.
        seed: of the draws.

    Returns:
        The episodes. Their ``met`` says which are real episodes of the world, from one of its
        starts, that meet every condition. The others have rewards of NaN from where they go wrong.
    """
    tables, rng = _whole_episodes(predictor, world), np.random.default_rng(seed)
    schema, last = predictor.schema, predictor.context - 1
    wanted = prepared(predictor, gather(query, schema, predictor.context, n))
    if not wanted.valid[:, last, schema.is_state].all():
        names = [factor.name for factor in schema.states]
        raise ValueError(
            f"Backward inference needs the whole last state: give {names} at timestep {last}"
        )
    need(predictor, "states", "Backward inference draws states")
    known, how = wanted.copy(), drawing(rng)
    states, rest = groups(predictor)
    closing = [group for group in rest if group == [END] or not schema.final_state]
    fill(predictor, known, np.full(len(known), last), closing, how)
    order = [group for group in states + rest if group != [END]][::-1]
    for t in reversed(range(last)):
        rows, before = np.arange(len(known)), known.copy()
        for _ in range(1 + whole("redraws", redraws, 0)):
            fill(predictor, drawn := before[rows], np.full(len(rows), t), order, how)
            known.cells[rows] = drawn.cells
            rows = rows[~_could_step(tables, drawn.tokens[:, t], drawn.tokens[:, t + 1], t == 0)]
            if len(rows) == 0:
                break
    return judged_by(tables, wanted, as_episodes(Record.of(predictor, known)), rng)


def _could_step(tables: Tables, step: np.ndarray, after: np.ndarray, first: bool) -> np.ndarray:
    """``[B]``: whether each state and action ``[B, F]`` can lead to the state after it."""
    is_state = tables.schema.is_state
    may_leave = (tables.start > 0) if first else ~tables.ended
    row, state = np.nonzero(tables.matching(step[:, is_state]) & may_leave)
    move = state, step[row, -1].astype(int)
    lands = tables.matching(after[:, is_state])[row[:, None], tables.next_state[move]]
    return np.bincount(row, (lands * tables.probability[move]).sum(1), len(step)) > 0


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
    tables, rng = _whole_episodes(predictor, world), np.random.default_rng(seed)
    need(predictor, "actions", "A beam search chooses actions")
    wanted, is_state = gather([query], predictor.schema, predictor.context), tables.schema.is_state
    if abilities_of(predictor).coherent:
        predictor.predict(wanted)
    path, beam = draw_starts(tables, wanted.tokens[:, 0, is_state], rng)[:, None], wanted[[0]]
    beam.tokens[:, 0, is_state] = tables.tokens[path[:, 0]]
    beam = prepared(predictor, beam, acting=True)
    pins = beam.tokens[0][:, is_state]
    rewards, score, misses = np.zeros((1, tables.horizon)), np.zeros(1), np.zeros(1)
    policy = partial(beliefs_at, predictor, columns=[len(tables.schema.states)])
    for t in range(tables.horizon):
        state = path[:, -1]
        chance = np.zeros(tables.probability[state].shape)
        chance[:, 0, 0] = 1  # an episode that has ended waits where it is
        if len(live := np.flatnonzero(~tables.ended[state])):
            (actions,) = despite_luck(policy, beam[live], np.full(len(live), t))
            chance[live] = actions[:, :, None] * tables.probability[state[live]]
        row, action, k = np.nonzero(chance)
        outcome, waits = (state[row], action, k), tables.ended[state[row]]
        after = np.where(waits, state[row], tables.next_state[outcome])
        beam, rewards, path = beam[row], rewards[row], np.column_stack([path[row], after])
        beam.tokens[:, t, -1], rewards[:, t] = action, tables.reward[outcome] * ~waits
        missed = tables.ended[after] | (t + 1 == tables.horizon)
        missed &= abs(rewards.sum(1) - beam.return_to_go) > 1e-6
        if t + 1 < tables.rows:
            beam.tokens[:, t + 1, is_state] = tables.tokens[after]
            missed |= ~tables.matching(pins[[t + 1]])[0, after]
        score, misses = score[row] + np.log(chance[row, action, k]), misses[row] + missed
        # A miss is kept only while nothing better exists, so that there is always an answer.
        keep = np.lexsort((-score.round(9), misses))[: whole("width", width)]
        beam, rewards, path = beam[keep], rewards[keep], path[keep]
        score, misses = score[keep], misses[keep]
    found = tables.record(path, beam.tokens[:, : tables.horizon, -1], rewards)
    met = satisfied(wanted.repeat(len(found)), found)
    return replace(found, met=met).select(np.argsort(~met, kind="stable"))


def _whole_episodes(predictor: Predictor, world: World) -> Tables:
    tables = tables_for(predictor, world)
    if predictor.context != tables.rows:
        raise ValueError(
            f"This search needs a model that sees whole episodes: its context is "
            f"{predictor.context} steps and the world's episodes have {tables.rows}"
        )
    return tables
