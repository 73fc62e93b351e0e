"""Weighted particles: complete the episodes token by token, and then read each one back."""

from collections.abc import Sequence
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from tqdm import tqdm

from ..data.snippets import END, GOES_ON, LAST, RETURN, REWARD
from ..records import ANYTHING, NEVER, ON, Record
from ..windows import Windows, batches, cut, recall
from .filling import beliefs_at, drawing, fill, groups, score, settle

Order = str | Sequence[tuple[int, str]]
PROGRESS: dict[str, Any] = {"delay": 3, "leave": False}
HOPELESS = 30  # nats


def propose(wanted: Record, rng: np.random.Generator, order: Order) -> tuple[Record, np.ndarray]:
    """A completed copy of the record, and the log-probability of each of its rows."""
    drawn = wanted.copy()
    if order == "forward":
        return drawn, complete(drawn, np.arange(len(drawn.cells)), rng)
    return drawn, _in_order(drawn, order, rng)


def complete(
    record: Record, todo: np.ndarray, rng: np.random.Generator, may_end: bool = True
) -> np.ndarray:
    """Draw what these rows lack, in order of time and in place. Gives log-probabilities ``[N]``.

    Rows that are too far apart to see each other are drawn side by side, each run with its cursor.
    """
    able, schema, context = record.able, record.schema, record.predictor.context
    how, log_q = drawing(rng), np.zeros(len(record.cells))
    states, rest = groups(record.predictor)
    rest = [group for group in rest if may_end or group != [END]]
    # After an episode's first step, a constant is certain, and so needs no pass of its own.
    later = [group for group in states if not set(group) <= set(able.constants)] or [[]]
    later[0] = sorted({*later[0], *able.constants})
    opens = np.diff(todo, prepend=-NEVER) > context
    opens |= np.diff(record.episode_of[todo], prepend=-1) > 0
    cursors, goes_on = np.flatnonzero(opens), np.append(~opens[1:], False)
    longest = np.diff(cursors, append=len(todo)).max(initial=0)
    for _ in tqdm(range(longest), unit="step", **PROGRESS):
        rows = todo[cursors]
        has_past = rows > record.first[rows]
        log_q[rows] = settle(record, rows, later if has_past.all() else states, how)
        _pay(record, rows[has_past] - 1, rng)
        # With no pin in sight, an action is best drawn as it was practised.
        free = record.nearest(rows, ON, [ANYTHING])[:, 0] >= able.reach
        free &= able.glances and (schema.longest or NEVER) > context
        log_q[rows[~free]] += settle(record, rows[~free], rest, how)
        for group in rest:
            cutter = cut if group == [END] else recall
            log_q[rows[free]] += settle(record, rows[free], [group], how, cutter)
        over = (record.cells[rows, END] > GOES_ON) | (rows == record.last[rows])
        if not schema.final_state:
            _pay(record, rows[over], rng)
        if len(cursors := cursors[goes_on[cursors] & ~over] + 1) == 0:
            break
    return log_q


def _in_order(record: Record, order: Order, rng: np.random.Generator) -> np.ndarray:
    """Like :func:`complete`, in any order. ``"at once"`` shows no answer but the episode's end."""
    log_q, blind = np.zeros(len(record.cells)), record.copy()
    for t, group in slots(record, order, np.isnan(record.cells), rng):
        if len(rows := record.offsets[t < lengths_of(record)] + t):
            blind.cells[:, END] = record.cells[:, END]
            # A copy is indexed afresh, so it sees every answer so far, however far off.
            window, now = cut((blind if order == "at once" else record).copy(), rows)
            log_q[rows] += fill(record.predictor, window, now, [group], drawing(rng))
            record.cells[rows[:, None], group] = window.cells[np.arange(len(rows)), now][:, group]
    for rows in paying_rows(record):
        _pay(record, rows, rng)
    return log_q


def slots(
    record: Record, order: Order, needed: np.ndarray, rng: np.random.Generator
) -> list[tuple[int, list[int]]]:
    """Spell out an order as timesteps and columns. It must have all the ``needed`` cells."""
    (states, rest), steps = groups(record.predictor), range(record.lengths.max())
    every = list(product(steps, [group for group in states + rest if group != [END]]))
    if isinstance(order, str):
        shuffled = [every[i] for i in rng.permutation(len(every))]
        named = {"forward": every, "backward": every[::-1], "random": shuffled, "at once": every}
        if order not in named:
            raise ValueError(f"Unknown order {order!r}; use {list(named)} or a list of tokens")
        every = named[order]
    else:
        place = {(t, record.schema.index(name)): i for i, (t, name) in enumerate(order)}
        for t, name in order:
            if t not in steps:
                raise ValueError(f"Timestep {t!r} of {name!r} is out of range 0..{steps[-1]}")
        rows, columns = np.nonzero(needed[:, :END])
        if missing := set(zip(record.timesteps(rows), columns, strict=True)) - set(place):
            t, column = min(missing)
            raise ValueError(f"The order leaves out {(int(t), record.schema.names[column])}")
        every.sort(key=lambda slot: min(place.get((slot[0], c), -1) for c in slot[1]))
    if len(steps) > record.able.reach:
        raise ValueError(
            f"Only the order 'forward' goes past a model's reach: there are {len(steps)} steps, "
            f"and it reaches {record.able.reach}"
        )
    return [(t, [END]) for t in steps if [END] in rest] + every  # the length is settled first


def lengths_of(drawn: Record) -> np.ndarray:
    """``[E]``: up to the step at which each episode was drawn to stop, if it was."""
    lengths, stops = drawn.lengths.copy(), np.flatnonzero(drawn.cells[:, END] > GOES_ON)
    lengths[drawn.episode_of[stops]] = stops - drawn.first[stops] + 1
    return lengths


def paying_rows(drawn: Record) -> list[np.ndarray]:
    """For each timestep, the rows that have a reward there."""
    lengths = lengths_of(drawn) - drawn.schema.final_state
    return [drawn.offsets[t < lengths] + t for t in range(lengths.max())]


def _pay(record: Record, rows: np.ndarray, rng: np.random.Generator) -> None:
    """Where a network follows a return, draw these rewards and take them off what is owed."""
    cells = record.cells
    if _keeps_account(record) and len(rows := rows[~np.isnan(cells[rows, RETURN])]):
        settle(record, rows, [[REWARD]], drawing(rng), _unasked)
        rows = rows[rows < record.last[rows]]
        cells[rows + 1, RETURN] = cells[rows, RETURN] - cells[rows, REWARD]


def _unasked(record: Record, rows: np.ndarray) -> Windows:
    """The windows for a reward, which is judged by what happened, and not by what was asked."""
    window, now = cut(record, rows)
    window.cells[..., [REWARD, RETURN]] = window.goal[:] = np.nan
    window.goal_step[:] = LAST
    return window, now


def _keeps_account(record: Record) -> bool:
    """Exact inference need not: it sees the whole episode, and so sums the rewards itself."""
    return "rewards" in record.able.skills and not record.able.coherent


def log_probs(record: Record, rows: np.ndarray, given: Record) -> np.ndarray:
    """``[rows, F + 3]``: the log-probability of each known token, given those before it, or NaN.

    What ``given`` holds is known from the start, and is not scored.
    """
    states, rest = groups(record.predictor)
    found = np.full((len(rows), record.cells.shape[1]), np.nan)
    for batch in tqdm(batches(record, given, rows), unit="batch", **PROGRESS):
        real, (window, now) = record.cells[rows[batch]], cut(record, rows[batch], given)
        # A reward is told only after the state that it led to, or it would give that away.
        before = np.flatnonzero(now), now[now > 0] - 1, REWARD
        paid, window.cells[before] = window.cells[before], np.nan
        of_state = score(record.predictor, window, now, states, real)
        window.cells[before] = paid
        found[batch] = np.fmax(of_state, score(record.predictor, window, now, rest, real))
    return found


def steered(wanted: Record) -> np.ndarray:
    """Boolean ``[N]``: the rows up to an episode's last condition, if any comes after a blank."""
    known, rows = wanted.shows()[:, :END], np.arange(len(wanted.cells))
    after_blank = (known[:, 1:] > known[:, :-1]).any(1)
    after_blank |= known.any(1) & ~known[rows - 1].all(1) & (rows > wanted.first)
    to_the_end = ~np.isnan(wanted.goal).all(1)
    to_the_end |= ~np.isnan(wanted.cells[wanted.offsets, RETURN]) & _keeps_account(wanted)
    conditions = np.where(after_blank | to_the_end[wanted.episode_of], rows, -1)
    until = np.maximum.reduceat(conditions, wanted.offsets)
    return (rows <= until[wanted.episode_of]) & (not wanted.able.coherent)


def log_weights(wanted: Record, drawn: Record, log_q: np.ndarray, owner: np.ndarray) -> np.ndarray:
    """``[E]``: how much likelier each proposal is with its conditions hidden than it was drawn.

    One that misses by far more than another of the same ``owner`` is not worth reading back.
    """
    plain, given = drawn.copy(), wanted.blank.copy()
    if not _keeps_account(wanted):  # a return that the predictor cannot check stays in view
        given.cells[:, RETURN] = wanted.cells[:, RETURN]
    plain.cells[:, REWARD], plain.cells[:, RETURN] = np.nan, given.cells[:, RETURN]
    rows = np.flatnonzero(steered(wanted))
    penalty = _misses(wanted, drawn) + _leaps(wanted, plain, given, rows)
    hopeful = penalty < pd.Series(penalty).groupby(owner).transform("min").to_numpy() + HOPELESS
    rows = rows[hopeful[wanted.episode_of[rows]]]
    gains = np.nansum(log_probs(plain, rows, given), 1) - log_q[rows]
    gains = np.bincount(wanted.episode_of[rows], gains, len(owner))
    return np.where(hopeful, gains - penalty, -1e30)


def _misses(wanted: Record, drawn: Record) -> np.ndarray:
    """``[E]``: the nats for missing the last state or the return. The nearest miss costs least."""
    within, last = wanted.able.tolerances, drawn.offsets + lengths_of(drawn) - 1
    slack = np.array([within.get(name, 0.1) for name in wanted.schema.names])
    away = np.minimum(((drawn.cells[last, :END] - wanted.goal) / slack) ** 2, 100)
    paid = np.add.reduceat(np.nan_to_num(drawn.cells[:, REWARD]), drawn.offsets)
    short = np.nan_to_num(paid - wanted.cells[wanted.offsets, RETURN]) * _keeps_account(wanted)
    short /= within.get("return_to_go", 1e-3)
    return np.nansum(away, 1) / 2 + 8 * np.log1p(short**2 / 16)


def _leaps(wanted: Record, plain: Record, given: Record, rows: np.ndarray) -> np.ndarray:
    """``[E]``: the nats for reaching a pinned number from more than three deviations away.

    A mixture keeps some chance of a jump of any size, so it cannot tell a near miss from a far one.
    """
    nats = np.zeros(len(wanted.cells))
    for column, name in enumerate(wanted.schema.names):
        if slack := wanted.able.tolerances.get(name):
            pins = wanted.cells[:, column]
            some = rows[~np.isnan(pins[rows]) & np.isnan(pins[rows - 1])]
            for batch in batches(plain, given, some):
                (belief,) = beliefs_at(wanted.predictor, *cut(plain, some[batch], given), [column])
                mean, deviation = wanted.able.heads[column].summary(belief).T
                z = abs(pins[some[batch]] - mean) / np.hypot(deviation, slack / 10)
                nats[some[batch]] += np.maximum(z - 3, 0) ** 2 / 2
    return np.add.reduceat(nats, wanted.offsets)
