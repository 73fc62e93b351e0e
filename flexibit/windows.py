"""The one cutter: from a record of any length, the window that a predictor sees of it.

A window is cut for each row in question. Its slots are chosen first, as ``steps``, ``[B, T]``,
counted from that row: -1 is the step before it, and 0 its own. The cells are then copied in.
"""

import numpy as np

from .data.schema import Schema
from .data.snippets import END, LAST, RETURN, REWARD, Snippets
from .predictor import GLANCE
from .records import ANYTHING, BACK, NEVER, ON, WHOLE_STATE, Record

CHUNK_CELLS = 4_000_000  # the probabilities that are held at once
Windows = tuple[Snippets, np.ndarray]
"""B windows, and ``now``, ``[B]``: the slot that the step in question has in each."""


def cut(record: Record, rows: np.ndarray, future: Record | None = None) -> Windows:
    """The windows that tell most about these rows.

    A row's own step and those after it are taken from ``future``, if one is given. That is how
    a real episode is scored without giving its answers away.
    """
    future = future or record
    if not record.able.coherent:
        return _copied(record, future, rows, _slots(record, future, rows), record.last[rows])
    low, high = bounds(record, future, rows)
    steps = (low - rows)[:, None] + np.arange((high - low).max() + 1)
    return _copied(record, future, rows, steps, high)


def recall(record: Record, rows: np.ndarray, future: Record | None = None) -> Windows:
    """The windows for an action: nothing older than the predictor's memory.

    If that fits the short windows that it has practised on, it gets those. They hold states, the
    next goal and the return still owed, and no earlier action.
    """
    able = record.able
    if able.glances:
        size = min(GLANCE, record.predictor.context)
        steps = np.arange(size) - np.minimum(record.timesteps(rows), size - 1)[:, None]
        window, now = _copied(record, future or record, rows, steps, rows)
        window.tokens[steps < 0, len(record.schema.states) :] = np.nan
    else:
        window, now = cut(record, rows, future)
    forgotten = record.timesteps(rows)[:, None] - window.times >= able.memory
    window.tokens[forgotten] = np.nan
    # Rewards keep account of a return, however long ago they were paid.
    unused = forgotten | able.glances | ("feedback" not in able.skills)
    window.cells[unused & np.isnan(window.return_to_go[:, None]), REWARD] = np.nan
    return window, now


def before_acting(record: Record, rows: np.ndarray) -> Windows:
    """What a rollout would have been shown at these rows of real episodes."""
    window, now = recall(record, rows, future=record.blank)
    states = len(record.schema.states)
    window.tokens[np.arange(len(rows)), now, :states] = record.cells[rows, :states]
    return window, now


def _copied(
    record: Record, future: Record, rows: np.ndarray, steps: np.ndarray, last: np.ndarray
) -> Windows:
    """The windows of these steps. A slot is blank if it lies past the row ``last``, ``[B]``."""
    able, t = record.able, record.timesteps(rows)
    at = rows[:, None] + steps
    cells = record.cells.take(at, 0, mode="clip")
    if future is not record:
        cells[steps >= 0] = future.cells.take(at[steps >= 0], 0, mode="clip")
    cells[(at < record.first[rows, None]) | (at > last[:, None])] = np.nan
    goal, goal_step = future.goal[record.episode_of[rows]], np.full(len(rows), LAST)
    if not able.coherent:
        # Rewards are shown as the network learned them: to keep account of a return, or alone.
        has_return = ~np.isnan(cells[:, 0, RETURN])
        unread = ~np.where(has_return, "accounts" in able.skills, "feedback" in able.skills)
        cells[unread, :, REWARD] = cells[unread, 1:, RETURN] = np.nan
        if "far" in able.skills:  # its goal is the next state that is known beyond the window
            edge, states = np.minimum(at[:, -1], last), len(record.schema.states)
            ahead = edge + future.nearest(edge, ON, range(states)).min(1)
            far = ahead < NEVER
            goal[far, :states] = future.cells[ahead[far], :states]
            goal_step[far] = (t + ahead - rows)[far]
    lengths = np.full(len(rows), steps.shape[1])
    return Snippets(cells, t[:, None] + steps, lengths, goal, goal_step), (steps < 0).sum(1)


def _slots(record: Record, future: Record, rows: np.ndarray) -> np.ndarray:
    """``[B, context]``: the steps that a network is shown.

    First come the nearest steps on each side that show each column, then the second nearest,
    and so on, for as long as they fit. Blank steps fill the rest.
    """
    size, t = record.predictor.context, record.timesteps(rows)[:, None]
    if (record.starts + record.lengths).max() <= size:
        return np.arange(size) - t
    step, rank = np.dstack([_candidates(record, rows, BACK), _candidates(future, rows, ON)])
    order = np.argsort(rank * NEVER + abs(step), kind="stable")
    step, rank = np.take_along_axis(step, order, 1), np.take_along_axis(rank, order, 1)
    span = np.maximum.accumulate(step, 1).clip(0) - np.minimum.accumulate(step, 1).clip(max=0)
    taken = (rank < size) & (span < record.able.reach)
    taken[:, size - 1 :] = False  # one slot is the row's own
    low, high = (step * taken).min(1, initial=0)[:, None], (step * taken).max(1, initial=0)[:, None]
    # Blanks go between those if they can (1), else before them (2), and last of all after (3).
    useless = (abs(step) >= size) | (step < -t)
    turn = np.select([taken, useless, step > high, step < low], [0, 4, 3, 2], 1)
    order = np.argsort(turn * NEVER + abs(step))[:, : size - 1]
    return np.sort(np.pad(np.take_along_axis(step, order, 1), [(0, 0), (0, 1)]))


def _candidates(record: Record, rows: np.ndarray, way: int) -> np.ndarray:
    """``[2, B, K]``: the steps on one side that may be worth a slot, and the rank of each.

    A step has rank r if it is the rth nearest to show some column, or ``context`` if it is blank.
    """
    size = record.predictor.context
    beside = np.tile(np.arange(1, size), (len(rows), 1))
    by_column = record.nearest(rows, way, range(END, len(record.schema.factors)))
    away = np.sort(np.hstack([beside, by_column, record.nearest(rows, way, [ANYTHING], size)]))
    away[:, 1:][away[:, 1:] == away[:, :-1]] = NEVER  # each step counts once
    away = np.sort(away)[:, : (away < NEVER).sum(1).max()]
    at = rows[:, None] + way * away
    inside = (at >= record.first[rows, None]) & (at <= record.last[rows, None])
    shows = record.shows(np.where(inside, at, 0)) & (inside & (away < record.able.reach))[..., None]
    return np.array([way * away, np.where(shows, shows.cumsum(1, np.int16), size).min(-1)])


def bounds(record: Record, future: Record, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The first and last rows that exact inference must see.

    Those are the episode's, or for a Markov chain, the nearest wholly known states.
    """
    first, last = record.first[rows], record.last[rows]
    if not record.able.markov or record.lengths.max() <= record.predictor.context:
        return first, last
    back = record.nearest(rows, BACK, [WHOLE_STATE])[:, 0]
    back[record.shows(rows - 1)[:, : len(record.schema.states)].all(1)] = 1
    low = np.maximum(rows - back, first)
    # No state screens off a return, and it can be followed only from where it is known.
    has_return = ~np.isnan(record.cells[first, RETURN])
    low = np.where(has_return & np.isnan(record.cells[low, RETURN]), first, low)
    on = np.where(has_return, NEVER, future.nearest(rows, ON, [WHOLE_STATE])[:, 0])
    blanks = np.where(future.shows(last).any(1), 0, future.nearest(last, BACK, [ANYTHING])[:, 0])
    return low, np.minimum(rows + on, np.maximum(last - blanks, rows))


def batches(record: Record, future: Record, rows: np.ndarray) -> list[np.ndarray]:
    """Indices into the rows, as many at a time as there is room to cut windows for.

    A batch is as wide as its widest window, so no other in it is less than half as wide.
    """
    sizes = np.full(len(rows), record.predictor.context)
    if record.able.coherent and len(rows):
        low, high = bounds(record, future, rows)
        sizes = high - low + 1
    order, found = np.argsort(-sizes, kind="stable"), []
    while len(order):
        batch = order[: chunk_size(record.schema, sizes[order[0]])]
        found.append(batch[2 * sizes[batch] > sizes[order[0]]])
        order = order[len(found[-1]) :]
    return found


def chunk_size(schema: Schema, steps: int) -> int:
    """How many windows to ask about at once. A number's belief takes the room of 16 labels."""
    width = sum(len(factor.labels or range(16)) for factor in schema.factors)
    return int(np.clip(CHUNK_CELLS // (width * steps), 1, 4096))
