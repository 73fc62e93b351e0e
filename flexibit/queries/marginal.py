"""The distribution of each token by itself, given all that is known."""

from typing import Any, overload

import numpy as np
import pandas as pd
from tqdm import tqdm

from ..data import frames
from ..data.episodes import ranges
from ..data.schema import whole
from ..data.snippets import END, RETURN
from ..data.trajectories import Trajectories
from ..predictor import Beliefs, Predictor, need
from ..records import BACK, NEVER, ON, Record, readable
from ..windows import batches, bounds, cut, recall
from .filling import beliefs_at
from .particles import PROGRESS, log_weights, propose
from .query import Queries, Query, check_steps, listed, posed, steps_for

DRAWS = 256


@overload
def marginals(
    predictor: Predictor, query: Query | None = ..., *, steps: int | None = ..., seed: int = ...
) -> Beliefs: ...
@overload
def marginals(
    predictor: Predictor, query: list[Query], *, steps: int | None = ..., seed: int = ...
) -> list[Beliefs]: ...
def marginals(
    predictor: Predictor, query: Queries = None, *, steps: int | None = None, seed: int = 0
) -> Beliefs | list[Beliefs]:
    """The distribution of every token, given the query.

    Each step is answered in one pass, from the pins nearest to it. Where those lie beyond the
    predictor's reach, the answer comes from 256 weighted samples instead.

    Args:
        predictor: a model, :class:`Exact` or :class:`Counted`.
        query: what is known, or a list of such queries.
        steps: T, the timesteps to answer for. By default the context, or up to the last pin.
        seed: of the samples, where there are any.

    Returns:
        For each factor that the predictor has learned, probabilities ``[T, labels]`` in the order
        of its labels, or for a continuous one a mean and a standard deviation, ``[T, 2]``. Shown
        tokens are certain. Each row assumes that the episode gets as far as that step, and the
        result's ``reached``, ``[T]``, is the chance that it does. Its ``to_frame()`` is the same
        as a table. For a list of queries, a list of these.

    Example:
        >>> found = fb.marginals(fb.Exact(fb.DoorKey()), fb.Query(agent={0: (2, 4)}))
        >>> found["agent"].shape, found.reached[-1].item()
        ((10, 16), 1.0)
    """
    queries = listed(query)
    sizes = np.array([steps_for(predictor, [q], steps, predictor.context) for q in queries])
    record = Record.of(predictor, *(posed(predictor, [q], sizes[i]) for i, q in enumerate(queries)))
    answers, found = ask(record, ranges(record.offsets, sizes), seed), []
    for rows in np.split(np.arange(sizes.sum()), sizes.cumsum()[:-1]):
        found.append(Beliefs(predictor.schema, [a if a is None else a[rows] for a in answers]))
    return found if isinstance(query, list | tuple) else found[0]


def forecast(
    predictor: Predictor, data: Trajectories, steps: int = 12, *, seed: int = 0
) -> pd.DataFrame:
    """The marginals of the steps after each episode's last.

    Args:
        predictor: a model, :class:`Exact` or :class:`Counted`.
        data: the episodes so far. They may have gaps.
        steps: how many steps ahead.
        seed: of the samples, where there are any.

    Returns:
        The table of ``marginals(...).to_frame()``, with the data's own episodes and times. Each
        row assumes that its episode lasts that long. Where episodes can end, ``reached`` is the
        chance that it does, which is 0 for one that has terminated already.

    Example:
        >>> log = pd.DataFrame({"day": range(8), "light": [*"rgrgrgrg"]})
        >>> data = fb.Trajectories.from_frame(log, time="day", states="light")
        >>> table = fb.forecast(fb.Counted(data), data, steps=2)
        >>> table.query("probability > 0.5")[["day", "label"]].to_numpy().tolist()
        [[8, 'r'], [9, 'g']]
    """
    need(predictor, "states", "A forecast is of states")
    steps = whole("steps", steps)
    check_steps(predictor.schema, data.longest + steps if predictor.schema.horizon else steps)
    record, rows = Record.of_data(predictor, readable(predictor, data), steps)
    ahead = ranges(rows[data.last_rows] + 1, np.full(len(data), steps))
    answers = ask(record, ahead, seed)
    table = Beliefs(predictor.schema, [*answers[:END], None, None, None]).to_frame()
    if (ends := answers[END]) is not None:
        first = ask(record, rows[data.last_rows], seed)[END][:, 0] * ~data.terminated
        goes_on = np.c_[first, ends[:, 0].reshape(-1, steps)[:, :-1]]
        table["reached"] = goes_on.cumprod(1).take(table.t)
    keys = pd.DataFrame(frames.keys(data, table.columns[1:], ahead=steps)).iloc[table.pop("t")]
    return pd.concat([keys.reset_index(drop=True), table], axis=1)


def ask(record: Record, rows: np.ndarray, seed: int = 0, draws: int = DRAWS) -> list[Any]:
    """For each column, the summary of the belief at each row, or None if it was not learned."""
    schema, able = record.schema, record.able
    columns = [c for c, factor in enumerate(schema.factors) if f"{factor.role}s" in able.skills]
    columns += [END] if schema.ends and "ends" in able.skills else []
    found = {column: np.empty((len(rows), able.heads[column].size)) for column in columns}
    # Exact inference answers for all the steps of a window at once, so they share the last one's.
    is_last = np.ones(len(rows), bool)
    if able.coherent:
        is_last = np.diff(bounds(record, record, rows)[0], append=-1) != 0
    shared, which = rows[is_last], np.cumsum(is_last) - is_last
    for batch in tqdm(batches(record, record, shared), unit="batch", **PROGRESS):
        window, now = (recall if "improved" in able.skills else cut)(record, shared[batch])
        own = pd.Index(batch).get_indexer(which)  # each row's window, if that is in this batch
        here = own >= 0
        slots = now[own[here]] + rows[here] - shared[which[here]]
        beliefs = beliefs_at(record.predictor, window, slots, columns, own[here])
        for column, belief in zip(columns, beliefs, strict=True):
            found[column][here] = able.heads[column].summary(belief)
    if "states" in able.skills and not able.coherent:
        _beyond_reach(record, rows, found, seed, draws)
    for column, summary in found.items():
        if "improved" in able.skills:  # it says what to do in a state, and not where it will be
            summary[~record.shows(rows)[:, : len(schema.states)].all(1)] = np.nan
        tokens = record.cells[rows, column]
        shown = ~np.isnan(tokens) & (column != END)
        summary[shown] = able.heads[column].certain(tokens[shown], summary.shape[1])
    return [*map(found.get, range(len(schema.factors))), found.get(END), None, None]


def _beyond_reach(
    record: Record, rows: np.ndarray, found: dict[int, np.ndarray], seed: int, draws: int
) -> None:
    """Where no window spans a step's nearest evidence, answer from particles that do."""
    first, last = record.first[rows], record.last[rows]
    columns = [*range(len(record.schema.factors)), RETURN]
    here = record.shows(rows)[:, columns]
    back, on = (np.where(here, 0, record.nearest(rows, way, columns)) for way in (BACK, ON))
    low = np.where((back < NEVER).any(1), rows - back.max(1, initial=0, where=back < NEVER), first)
    high = rows + on.max(1, initial=0, where=on < NEVER)
    if len(far := np.flatnonzero(high - low >= record.able.reach)) == 0:
        return
    # Stretches around those steps are drawn, and stretches that overlap are one.
    has_goal = ~np.isnan(record.goal).all(1)[record.episode_of[rows]]
    to_the_end = has_goal | ~np.isnan(record.cells[first, RETURN])
    low = np.minimum.accumulate(np.maximum(low - 1, first)[far][::-1])[::-1]
    high = np.maximum.accumulate(np.where(to_the_end, last, np.minimum(high + 1, last))[far])
    opens = low > np.append(-1, high[:-1])
    firsts, lasts, stretch = low[opens], high[np.append(opens[1:], True)], opens.cumsum() - 1
    wanted = record.stretches(firsts.repeat(draws), (lasts - firsts + 1).repeat(draws))
    drawn, log_q = propose(wanted, np.random.default_rng(seed), "forward")
    weights = _tempered(log_weights(wanted, drawn, log_q, firsts.repeat(draws)).reshape(-1, draws))
    at = drawn.offsets.reshape(-1, draws)[stretch] + (rows[far] - firsts[stretch])[:, None]
    for column, summary in found.items():
        head, tokens = record.able.heads[column], drawn.cells[at, column]
        each = head.certain(np.nan_to_num(tokens).ravel(), head.size).reshape(*at.shape, -1)
        # The single pass counts as a draw too, for what is rare and for steps that none reached.
        shares = np.c_[weights[stretch] * ~np.isnan(tokens), np.full(len(far), 0.1 / draws)]
        each = np.concatenate([each, summary[far, None]], 1)
        summary[far] = head.pooled(each, shares / shares.sum(1, keepdims=True))


def _tempered(log_w: np.ndarray) -> np.ndarray:
    """Shares ``[..., draws]``, flattened until they are worth an eighth as many even ones.

    Over a long stretch, much of a network's weight is noise.
    """
    weights = np.exp(log_w - log_w.max(-1, keepdims=True)) + 1e-300
    for _ in range(12):
        shares = weights / weights.sum(-1, keepdims=True)
        weights[(shares**2).sum(-1) * log_w.shape[-1] > 8] **= 0.6
    return shares
