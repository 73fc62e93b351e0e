"""The chain rule, written once: ask about a token, settle it, show it, and ask again."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..data.snippets import END, GOES_ON, Snippets
from ..heads import Head
from ..predictor import ImpossibleEvidence, Predictor, abilities_of
from ..windows import Record

Groups = Sequence[Sequence[int]]
Choose = Callable[[Head, np.ndarray, np.ndarray, int], np.ndarray]
"""Gives tokens, from a column's head, some beliefs about it, the rows of those, and the column."""
Cut = Callable[[Record, np.ndarray], tuple[Snippets, np.ndarray]]


def drawing(rng: np.random.Generator | None) -> Choose:
    """Draw each token, or with no generator take the likeliest."""
    return lambda head, belief, *_: head.best(belief) if rng is None else head.draw(belief, rng)


def groups(predictor: Predictor) -> tuple[list[list[int]], list[list[int]]]:
    """A step's state, and then the rest of it, in order and in pieces as small as may be shown."""
    schema, able = predictor.schema, abilities_of(predictor)
    states, actions = (
        [[column] for column in part] if "partial" in able.skills else [part] * bool(part)
        for part in (np.flatnonzero(each).tolist() for each in (schema.is_state, ~schema.is_state))
    )
    end = [[END]] * ("ends" in able.skills and schema.ends)
    return states, end + actions if schema.final_state else actions + end


def beliefs_at(
    predictor: Predictor,
    evidence: Snippets,
    now: np.ndarray,
    columns: Sequence[int],
    rows: Any = slice(None),
) -> list[np.ndarray]:
    """For each column, ``[B, ...]``: the belief at one slot of each window, or of some ``rows``."""
    questions, which = evidence.distinct()
    which = which[rows]
    slots, back = np.unique(which * evidence.steps + now, return_inverse=True)
    if quick := abilities_of(predictor).predict_at:
        return [beliefs[back] for beliefs in quick(questions, slots, columns)]
    try:
        found = predictor.predict(questions)
    except ImpossibleEvidence as error:
        raise ImpossibleEvidence(error.rows[which]) from None
    every: list[Any] = [found.get(name) for name in predictor.schema.names]
    every += [getattr(found, "ends", None), getattr(found, "rewards", None), None]
    return [every[column][which, now] for column in columns]


def fill(
    predictor: Predictor,
    evidence: Snippets,
    now: np.ndarray,
    order: Groups,
    how: Choose | np.ndarray,
) -> np.ndarray:
    """Settle what is hidden at one slot of each window, in place, a group of columns at a time.

    ``how`` chooses the tokens, or is the real ones, ``[B, F + 3]``. Gives their log-probabilities
    in that shape, with NaN where there was nothing to settle, or the past was impossible.
    """
    schema, heads = predictor.schema, abilities_of(predictor).heads
    log_p, every = np.full(evidence.cells[:, 0].shape, np.nan), np.arange(len(evidence))
    for group in order:
        step = evidence.cells[every, now]
        hidden = np.isnan(step[:, group])
        if isinstance(how, np.ndarray):
            hidden &= ~np.isnan(how[:, group])
        elif schema.final_state and group[0] >= len(schema.states):
            hidden &= ~(step[:, [END]] > GOES_ON)  # a final state has no action
        beliefs: list[np.ndarray] = []
        while not beliefs and len(rows := np.flatnonzero(hidden.any(1))):
            try:
                beliefs = beliefs_at(predictor, evidence[rows], now[rows], group)
            except ImpossibleEvidence as error:
                if not isinstance(how, np.ndarray):
                    raise ImpossibleEvidence(np.isin(every, rows[error.rows])) from None
                hidden[rows[error.rows]] = False
        for column, wanted, belief in zip(group, hidden[rows].T, beliefs, strict=False):
            head, here, belief = heads[column], rows[wanted], belief[wanted]
            tokens = how(head, belief, here, column) if callable(how) else how[here, column]
            log_p[here, column] = head.log_prob(belief, tokens)
            evidence.cells[here, now[here], column] = tokens
    return log_p


def settle(
    record: Record, rows: np.ndarray, order: Groups, how: Choose, cut: Cut = Record.cut
) -> np.ndarray:
    """Fill these columns of these rows of the record. Gives each row's log-probability."""
    log_p, columns = np.zeros(len(rows)), np.array([c for group in order for c in group], int)
    todo = np.flatnonzero(np.isnan(record.cells[rows[:, None], columns]).any(1))
    for batch in record.batches(rows[todo], record):
        window, now = cut(record, some := rows[todo[batch]])
        log_p[todo[batch]] = np.nansum(fill(record.predictor, window, now, order, how), 1)
        record.cells[some[:, None], columns] = window.cells[np.arange(len(some)), now][:, columns]
    return log_p
