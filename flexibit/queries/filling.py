"""The chain rule, written once: ask about a token, settle it, show it, and ask again.

:func:`fill` does that in windows, choosing each token, and :func:`score` with the real tokens.
:func:`settle` cuts the windows from a record, fills them, and writes the answers back.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .. import windows
from ..data.snippets import END, Snippets
from ..heads import Head
from ..predictor import ImpossibleEvidence, Predictor, abilities_of
from ..records import Record

Groups = list[list[int]]
"""Columns, in the order in which they are settled. Those of one group are asked about together."""
Choose = Callable[[Head, np.ndarray, np.ndarray, int], np.ndarray]
"""Gives tokens, from a column's head, some beliefs about it, the rows of those, and the column."""
Cut = Callable[[Record, np.ndarray], windows.Windows]


def fill(
    predictor: Predictor, evidence: Snippets, now: np.ndarray, order: Groups, how: Choose
) -> np.ndarray:
    """Choose the hidden tokens at slot ``now`` of each window, in place, a group at a time.

    Gives ``[B]``: the log-probability of what was chosen.
    """
    schema, heads = predictor.schema, abilities_of(predictor).heads
    log_p, step = np.zeros(len(evidence)), (np.arange(len(evidence)), now)
    for group in order:
        hidden = np.isnan(evidence.cells[step])
        if schema.final_state:  # which has no action
            hidden[evidence.stops[step], len(schema.states) : END] = False
        for column, rows, belief in _ask(predictor, evidence, now, group, hidden):
            tokens = how(heads[column], belief, rows, column)
            log_p[rows] += heads[column].log_prob(belief, tokens)
            evidence.cells[rows, now[rows], column] = tokens
    return log_p


def score(
    predictor: Predictor, evidence: Snippets, now: np.ndarray, order: Groups, real: np.ndarray
) -> np.ndarray:
    """Like :func:`fill`, but the tokens are the ``real`` ones, ``[B, F + 3]``.

    Gives their log-probabilities in that shape, with NaN where there was nothing to settle, or
    the past was impossible.
    """
    heads, log_p = abilities_of(predictor).heads, np.full(real.shape, np.nan)
    hidden = np.isnan(evidence.cells[np.arange(len(evidence)), now]) & ~np.isnan(real)
    for group in order:
        try:
            answers = _ask(predictor, evidence, now, group, hidden)
        except ImpossibleEvidence as error:
            answers = _ask(predictor, evidence, now, group, hidden & ~error.rows[:, None])
        for column, rows, belief in answers:
            log_p[rows, column] = heads[column].log_prob(belief, real[rows, column])
            evidence.cells[rows, now[rows], column] = real[rows, column]
    return log_p


def settle(
    record: Record, rows: np.ndarray, order: Groups, how: Choose, cut: Cut = windows.cut
) -> np.ndarray:
    """Fill these columns of these rows of the record. Gives each row's log-probability."""
    log_p, columns = np.zeros(len(rows)), [column for group in order for column in group]
    todo = np.flatnonzero(np.isnan(record.cells[rows][:, columns]).any(1))
    for batch in windows.batches(record, record, rows[todo]):
        some = rows[todo[batch]]
        window, now = cut(record, some)
        log_p[todo[batch]] = fill(record.predictor, window, now, order, how)
        record.cells[some[:, None], columns] = window.cells[np.arange(len(some)), now][:, columns]
    return log_p


def drawing(rng: np.random.Generator | None) -> Choose:
    """Draw each token, or with no generator take the likeliest."""
    return lambda head, belief, *_: head.best(belief) if rng is None else head.draw(belief, rng)


def groups(predictor: Predictor) -> tuple[Groups, Groups]:
    """A step's state, and then the rest of it: its action, and whether the episode ends there.

    A predictor that can be shown part of a state or an action is asked one factor at a time.
    """
    schema, skills = predictor.schema, abilities_of(predictor).skills

    def pieces(is_in: np.ndarray) -> Groups:
        columns = np.flatnonzero(is_in).tolist()
        return [[c] for c in columns] if "partial" in skills or not columns else [columns]

    actions = pieces(~schema.is_state)
    end = [[END]] if schema.ends and "ends" in skills else []
    return pieces(schema.is_state), end + actions if schema.final_state else actions + end


def _ask(
    predictor: Predictor, evidence: Snippets, now: np.ndarray, group: list[int], hidden: np.ndarray
) -> list[tuple[int, np.ndarray, np.ndarray]]:
    """Each column of the group, the windows where it is ``hidden``, and the beliefs about those."""
    rows = np.flatnonzero(hidden[:, group].any(1))
    if len(rows) == 0:
        return []
    try:
        beliefs = beliefs_at(predictor, evidence[rows], now[rows], group)
    except ImpossibleEvidence as error:  # it counted only the windows that it was shown
        raise ImpossibleEvidence(np.isin(range(len(evidence)), rows[error.rows])) from None
    wanted = hidden[rows][:, group].T
    return [(c, rows[at], belief[at]) for c, at, belief in zip(group, wanted, beliefs, strict=True)]


def beliefs_at(
    predictor: Predictor, evidence: Snippets, now: np.ndarray, columns: Sequence[int], of: Any = ...
) -> list[np.ndarray]:
    """For each column, ``[B, ...]``: the belief at slot ``now`` of each window, or ``of`` some.

    Windows that are alike are asked about once.
    """
    questions, which = evidence.distinct()
    which = which[of]
    if quick := abilities_of(predictor).predict_at:
        slots, back = np.unique(which * evidence.steps + now, return_inverse=True)
        return [beliefs[back] for beliefs in quick(questions, slots, columns)]
    try:
        found = predictor.predict(questions)
    except ImpossibleEvidence as error:
        raise ImpossibleEvidence(error.rows[which]) from None
    every: list[Any] = [found.get(name) for name in predictor.schema.names]
    every += [getattr(found, "ends", None), getattr(found, "rewards", None), None]
    return [every[column][which, now] for column in columns]
