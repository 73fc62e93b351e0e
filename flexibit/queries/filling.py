"""The chain rule, written once: ask about a token, settle it, show it, and ask again."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from ..data.snippets import END, REWARD, Snippets
from ..evaluation import chunk_size
from ..heads import Head, Labels, head_of
from ..predictor import ImpossibleEvidence, Predictor, reward_factor

Groups = Sequence[Sequence[int]]
Watch = Callable[[int, np.ndarray, np.ndarray], None]
"""Told of each column that is settled, the rows in which it is, and the beliefs about it there."""


def unwatched(*_: object) -> None:
    """The watch that looks at nothing."""


def groups(predictor: Predictor) -> list[list[int]]:
    """The pieces of a step in the order in which they happen, each as small as may be shown."""
    schema = predictor.schema
    states, actions = (
        np.flatnonzero(part).tolist() for part in (schema.is_state, ~schema.is_state)
    )
    parts = [
        [[c] for c in part] if predictor.partial_states else [part] for part in (states, actions)
    ]
    parts.insert(1 if schema.final_state else 2, [[END]] * schema.ends)
    return [group for part in parts for group in part if group]


def head_for(predictor: Predictor, column: int) -> Head:
    if column == END:
        return Labels(2)
    paid = reward_factor(predictor) if column == REWARD else None
    return head_of(paid or predictor.schema.factors[column])


def beliefs_at(
    predictor: Predictor, evidence: Snippets, now: np.ndarray, columns: Sequence[int]
) -> list[np.ndarray]:
    """For each column, ``[B, ...]``: the belief about it at one position of each snippet."""
    questions, which = evidence.distinct()
    size, found = chunk_size(predictor.schema, evidence.steps), []
    for first in range(0, len(questions), size):
        rows = np.flatnonzero((which >= first) & (which < first + size))
        try:
            beliefs = predictor.predict(questions[first : first + size])
        except ImpossibleEvidence as error:
            raise ImpossibleEvidence(np.isin(which, first + np.flatnonzero(error.rows))) from None
        every = [*beliefs.values(), beliefs.rewards, beliefs.ends]
        found.append([rows, *(every[c][which[rows] - first, now[rows]] for c in columns)])  # type: ignore[index]
    rows, *parts = map(np.concatenate, zip(*found, strict=True))
    return [part[np.argsort(rows)] for part in parts]


def fill(
    predictor: Predictor,
    evidence: Snippets,
    now: np.ndarray,
    order: Groups,
    how: Snippets | np.random.Generator | None,
    watch: Watch = unwatched,
) -> dict[int, np.ndarray]:
    """Settle what is hidden at one position of each snippet, in place, a group at a time.

    ``how`` is where the tokens come from: snippets that hold the real ones, a generator to draw
    them with, or None for the best guess. Gives each column's log-probabilities ``[B]``, with NaN
    where there was nothing to settle, or where the real tokens had already proved impossible.
    """
    schema, at = predictor.schema, (np.arange(len(evidence)), now)
    found = {column: np.full(len(evidence), np.nan) for group in order for column in group}
    for group in order:
        hidden = np.array([np.isnan(evidence.column(column)[at]) for column in group])
        if isinstance(how, Snippets):
            hidden &= [~np.isnan(how.column(column)[at]) for column in group]
        elif schema.final_state and group[0] >= len(schema.states):
            hidden &= ~evidence.stops[at]
        beliefs = None
        while beliefs is None and len(rows := np.flatnonzero(hidden.any(0))):
            try:
                beliefs = beliefs_at(predictor, evidence[rows], now[rows], group)
            except ImpossibleEvidence as error:
                if not isinstance(how, Snippets):
                    raise ImpossibleEvidence(np.isin(at[0], rows[error.rows])) from None
                hidden[:, rows[error.rows]] = False
        for column, wanted, all_beliefs in zip(group, hidden, beliefs or (), strict=False):
            head, belief, here = (
                head_for(predictor, column),
                all_beliefs[wanted[rows]],
                np.flatnonzero(wanted),
            )
            if isinstance(how, Snippets):
                tokens = how.column(column)[here, now[here]]
            else:
                tokens = head.best(belief) if how is None else head.draw(belief, how)
            found[column][here] = head.log_prob(belief, tokens)
            evidence.column(column)[here, now[here]] = _as_stored(predictor, column, tokens)
            watch(column, here, belief)
    return found


def _as_stored(predictor: Predictor, column: int, tokens: np.ndarray) -> np.ndarray:
    """A number is kept within its range, and a reward is stored as its value."""
    if column == REWARD and (paid := reward_factor(predictor)) and paid.labels:
        return np.array(paid.labels)[tokens]
    return predictor.schema.factors[column].clip(tokens) if column >= 0 else tokens
