"""Weighted particles: complete the episodes token by token, and then read each one back."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from tqdm import tqdm

from ..data.snippets import END, GOES_ON, LAST, RETURN, REWARD, Snippets
from ..predictor import Predictor, abilities_of
from ..windows import NEVER, Record
from .filling import beliefs_at, drawing, fill, groups, settle

Order = str | Sequence[tuple[int, str]]
PROGRESS: dict[str, Any] = {"delay": 3, "leave": False, "unit": "step"}
HOPELESS = 30  # nats


def complete(
    record: Record, todo: np.ndarray, rng: np.random.Generator, may_end: bool = True
) -> np.ndarray:
    """Draw what these rows lack, in order of time and in place. Gives log-probabilities ``[N]``.

    Rows that are too far apart to see each other are drawn side by side.
    """
    predictor, able, cells, how = record.predictor, record.able, record.cells, drawing(rng)
    schema, (states, rest), log_q = predictor.schema, groups(predictor), np.zeros(len(cells))
    rest = [group for group in rest if may_end or group != [END]]
    # After an episode's first step, a constant is certain, and so needs no pass of its own.
    later = [group for group in states if not set(group) <= set(able.constants)] or [[]]
    later[0] = sorted({*later[0], *able.constants})
    _, first, last = record.place(todo)
    apart = (np.diff(todo, prepend=-NEVER) > predictor.context) | (np.diff(first, prepend=-1) > 0)
    cursors, goes_on = np.flatnonzero(apart), np.append(~apart[1:], False)
    with tqdm(total=np.diff(cursors, append=len(todo)).max(initial=0), **PROGRESS) as bar:
        while len(cursors):
            rows = todo[cursors]
            log_q[rows] = settle(record, rows, later if all(rows > first[cursors]) else states, how)
            pay(record, rows[rows > first[cursors]] - 1, rng)
            # With no pin in sight, an action is best drawn as it was practised.
            free = record.nearest(rows, 1, [cells.shape[1]])[:, 0] >= able.reach
            free &= able.glances and (schema.longest or NEVER) > predictor.context
            log_q[rows[~free]] += settle(record, rows[~free], rest, how)
            for group in rest:
                cut = Record.cut if group == [END] else Record.recall
                log_q[rows[free]] += settle(record, rows[free], [group], how, cut)
            over = (cells[rows, END] > GOES_ON) | (rows == last[cursors])
            pay(record, rows[over & (not schema.final_state)], rng)
            cursors = cursors[goes_on[cursors] & ~over] + 1
            bar.update()
    return log_q


def pay(record: Record, rows: np.ndarray, rng: np.random.Generator) -> None:
    """Where a network follows a return, draw these rewards and take them off what is owed."""

    def unasked(record: Record, rows: np.ndarray) -> tuple[Snippets, np.ndarray]:
        window, now = record.cut(rows)  # a reward is judged by what happened, not by what was asked
        window.cells[..., [REWARD, RETURN]] = np.nan
        window.goal[:] = np.nan
        window.goal_step[:] = LAST
        return window, now

    if keeps_account(record) and len(rows := rows[~np.isnan(record.cells[rows, RETURN])]):
        settle(record, rows, [[REWARD]], drawing(rng), unasked)
        rows = rows[rows < record.place(rows)[2]]
        record.cells[rows + 1, RETURN] = record.cells[rows, RETURN] - record.cells[rows, REWARD]


def keeps_account(record: Record) -> bool:
    """Exact inference need not: it sees the whole episode, and so sums the rewards itself."""
    return "rewards" in record.able.skills and not record.able.coherent


def in_order(
    record: Record, order: Order, rng: np.random.Generator, real: Record | None = None
) -> np.ndarray:
    """Like :func:`complete`, in any order. With ``real``, its tokens are taken, not drawn."""
    cells, log_q, lengths = record.cells, np.zeros(len(record.cells)), record.lengths.copy()
    blind, steps = replace(record, cells=cells.copy()), np.arange(lengths.max())
    needed = np.isnan(cells[:, :END]) & (real is None or ~np.isnan(real.cells[:, :END]))
    by_step = np.array([needed[record.offsets[t < lengths] + t].any(0) for t in steps])
    for t, group in slots(record.predictor, order, by_step, rng):
        if len(alive := np.flatnonzero(t < lengths)):
            rows, blind.cells[:, END] = record.offsets[alive] + t, cells[:, END]
            # A record that is indexed afresh sees every answer so far, however far off.
            window, now = replace(blind if order == "at once" else record).cut(rows)
            how = drawing(rng) if real is None else real.cells[rows]
            log_q[rows] += np.nansum(fill(record.predictor, window, now, [group], how), 1)
            cells[rows[:, None], group] = window.cells[np.arange(len(rows)), now][:, group]
            lengths[alive[cells[rows, END] > GOES_ON]] = t + 1
    for t in steps:
        pay(record, record.offsets[t < lengths - record.predictor.schema.final_state] + t, rng)
    return log_q


def slots(
    predictor: Predictor, order: Order, needed: np.ndarray, rng: np.random.Generator
) -> list[tuple[int, list[int]]]:
    """Spell out an order as timesteps and columns, with all the ``needed`` ones, ``[T, F]``."""
    (states, rest), steps = groups(predictor), range(len(needed))
    every = list(product(steps, [group for group in states + rest if group != [END]]))
    if isinstance(order, str):
        shuffled = [every[i] for i in rng.permutation(len(every))]
        named = {"forward": every, "backward": every[::-1], "random": shuffled, "at once": every}
        if order not in named:
            raise ValueError(f"Unknown order {order!r}; use {list(named)} or a list of tokens")
        every = named[order]
    else:
        place = {(t, predictor.schema.index(name)): i for i, (t, name) in enumerate(order)}
        for t, name in order:
            if t not in steps:
                raise ValueError(f"Timestep {t!r} of {name!r} is out of range 0..{steps[-1]}")
        for t, column in np.argwhere(needed).tolist():
            if (t, column) not in place:
                raise ValueError(f"The order leaves out {(t, predictor.schema.names[column])}")
        every.sort(key=lambda slot: min(place.get((slot[0], c), -1) for c in slot[1]))
    if len(steps) > (reach := abilities_of(predictor).reach):
        raise ValueError(
            f"Only the order 'forward' goes past a model's reach: there are {len(steps)} steps, "
            f"and it reaches {reach}"
        )
    return [(t, [END]) for t in steps if [END] in rest] + every  # the length is settled first


def log_probs(record: Record, rows: np.ndarray, given: Record | None = None) -> np.ndarray:
    """``[rows, F + 3]``: the log-probability of each known token, given those before it, or NaN.

    What ``given`` holds is known from the start, and is not scored.
    """
    predictor, (states, rest) = record.predictor, groups(record.predictor)
    given = given or record.blank
    found = np.full((len(rows), record.cells.shape[1]), np.nan)
    with tqdm(total=len(rows), **PROGRESS) as bar:
        for batch in record.batches(rows, given):
            real, (window, now) = record.cells[rows[batch]], record.cut(rows[batch], given)
            # A reward is told only after the state that it led to, or it would give that away.
            before = np.flatnonzero(now), now[now > 0] - 1, REWARD
            paid, window.cells[before] = window.cells[before], np.nan
            first = fill(predictor, window, now, states, real)
            window.cells[before] = paid
            found[batch] = np.fmax(first, fill(predictor, window, now, rest, real))
            bar.update(len(batch))
    return found


def lengths_of(drawn: Record) -> np.ndarray:
    """``[E]``: up to the step at which each episode was drawn to stop, if it was."""
    lengths, stops = drawn.lengths.copy(), np.flatnonzero(drawn.cells[:, END] > GOES_ON)
    episode, first, _ = drawn.place(stops)
    lengths[episode] = stops - first + 1
    return lengths


def propose(
    wanted: Record, rng: np.random.Generator, order: Order = "forward"
) -> tuple[Record, np.ndarray]:
    """A completed copy of the record, and the log-probability of each of its rows."""
    drawn = replace(wanted, cells=wanted.cells.copy())
    if order == "forward":
        return drawn, complete(drawn, np.arange(len(drawn.cells)), rng)
    return drawn, in_order(drawn, order, rng)


def steered(wanted: Record) -> np.ndarray:
    """Boolean ``[N]``: the rows up to an episode's last condition, if any comes after a blank."""
    known, rows = wanted.shows(slice(None))[:, :END], np.arange(len(wanted.cells))
    episode, first, last = wanted.place(rows)
    after_blank = (known[:, 1:] > known[:, :-1]).any(1)
    after_blank |= known.any(1) & ~known[rows - 1].all(1) & (rows > first)
    to_the_end = ~np.isnan(wanted.goal).all(1)
    to_the_end |= ~np.isnan(wanted.cells[wanted.offsets, RETURN]) & keeps_account(wanted)
    until = np.maximum.reduceat(
        np.where(after_blank | to_the_end[episode], rows, -1), wanted.offsets
    )
    return (rows <= until[episode]) & (not wanted.able.coherent)


def log_weights(wanted: Record, drawn: Record, log_q: np.ndarray, owner: np.ndarray) -> np.ndarray:
    """``[E]``: how much likelier each proposal is with its conditions hidden than it was drawn.

    One that misses by far more than another of the same ``owner`` is not worth reading back.
    """
    plain, given = replace(drawn, cells=drawn.cells.copy()), replace(wanted).blank
    # A return that the predictor cannot check stays in view.
    given.cells[:, RETURN] = np.nan if keeps_account(wanted) else wanted.cells[:, RETURN]
    plain.cells[:, REWARD], plain.cells[:, RETURN] = np.nan, given.cells[:, RETURN]
    rows = np.flatnonzero(steered(wanted))
    penalty = misses(wanted, drawn) + leaps(wanted, plain, given, rows)
    hopeful = penalty < pd.Series(penalty).groupby(owner).transform("min").to_numpy() + HOPELESS
    rows = rows[hopeful[wanted.place(rows)[0]]]
    gains = np.nansum(log_probs(plain, rows, given), 1) - log_q[rows]
    return np.where(hopeful, np.bincount(wanted.place(rows)[0], gains, len(owner)) - penalty, -1e30)


def misses(wanted: Record, drawn: Record) -> np.ndarray:
    """``[E]``: the nats for missing the last state or the return. The nearest miss costs least."""
    within, last = wanted.able.tolerances, drawn.offsets + lengths_of(drawn) - 1
    slack = np.array([within.get(name, 0.1) for name in wanted.predictor.schema.names])
    away = np.minimum(((drawn.cells[last, :END] - wanted.goal) / slack) ** 2, 100)
    paid = np.add.reduceat(np.nan_to_num(drawn.cells[:, REWARD]), drawn.offsets)
    short = np.nan_to_num(paid - wanted.cells[wanted.offsets, RETURN]) * keeps_account(wanted)
    short /= within.get("return_to_go", 1e-3)
    return np.nansum(away, 1) / 2 + 8 * np.log1p(short**2 / 16)


def leaps(wanted: Record, plain: Record, given: Record, rows: np.ndarray) -> np.ndarray:
    """``[E]``: the nats for reaching a pinned number from more than three deviations away.

    A mixture keeps some chance of a jump of any size, so it cannot tell a near miss from a far one.
    """
    nats, schema = np.zeros(len(wanted.cells)), wanted.predictor.schema
    for column, name in enumerate(schema.names):
        pins, slack = wanted.cells[:, column], wanted.able.tolerances.get(name)
        some = rows[~np.isnan(pins[rows]) & np.isnan(pins[rows - 1])]
        for batch in plain.batches(some[: len(some) * bool(slack)], given):
            (belief,) = beliefs_at(wanted.predictor, *plain.cut(some[batch], given), [column])
            mean, deviation = wanted.able.heads[column].summary(belief).T
            z = abs(pins[some[batch]] - mean) / np.hypot(deviation, (slack or 0) / 10)
            nats[some[batch]] += np.maximum(z - 3, 0) ** 2 / 2
    return np.add.reduceat(nats, wanted.offsets)
