"""How likely real episodes are, as wholes and step by step."""

import numpy as np
import pandas as pd

from ..data import frames
from ..data.snippets import CUT, END
from ..data.trajectories import Trajectories
from ..predictor import Predictor, need
from ..records import Record, readable
from ..windows import cut
from .filling import score
from .particles import Order, log_probs, slots


def _recorded(predictor: Predictor, data: Trajectories) -> tuple[Record, np.ndarray]:
    for factor in predictor.schema.factors:
        need(predictor, f"{factor.role}s", "A likelihood covers every token")
    if (horizon := predictor.schema.horizon) and (steps := data.longest) > horizon:
        raise ValueError(f"An episode has {steps} steps, past the fixed horizon of {horizon}")
    record, rows = Record.of_data(predictor, data)
    # That a record was cut says nothing of whether its episode would have ended.
    record.cells[rows, END] = np.where(data.cells[:, END] == CUT, np.nan, data.cells[:, END])
    return record, rows


def log_likelihood(
    predictor: Predictor, data: Trajectories, *, order: Order = "forward", seed: int = 0
) -> np.ndarray:
    """The log-probability of each episode, by the chain rule in this order.

    Args:
        predictor: a model, :class:`Exact` or :class:`Counted`.
        data: episodes of any length. Gaps are passed over. An episode's end counts, and a cut
            does not. Rewards are not scored, though a model may take earlier ones as evidence.
        order: as for :func:`sample`.
        seed: of a random order.

    Returns:
        ``[E]``, in nats.
    """
    record, rows = _recorded(predictor, data.conform(predictor.schema))
    if order == "at once":
        raise ValueError("A likelihood needs an order in which tokens are shown one after another")
    if order == "forward":
        return -np.bincount(data.episode_of, surprise(predictor, data).iloc[:, -1], len(data))
    known, log_p = record.copy(), np.zeros(len(record.cells))
    known.cells[rows] = np.nan
    needed = np.isnan(known.cells) & ~np.isnan(record.cells)
    for t, group in slots(record, order, needed, np.random.default_rng(seed)):
        at = record.offsets[t < record.lengths] + t
        window, now = cut(known.copy(), at)  # a copy is indexed afresh, and so sees all so far
        log_p[at] += np.nansum(score(predictor, window, now, [group], record.cells[at]), 1)
        known.cells[at[:, None], group] = record.cells[at[:, None], group]
    return np.bincount(data.episode_of, log_p[rows], len(data))


def surprise(predictor: Predictor, data: Trajectories) -> pd.DataFrame:
    """How unexpected each step is, given the steps before it.

    Args:
        predictor: a model, :class:`Exact` or :class:`Counted`.
        data: episodes of any length. A label that the predictor has never seen, or a number far
            from all that it has, is infinitely surprising, and is then hidden from it.

    Returns:
        A row for each step, with its episode and time; the nats of each factor, blank for a gap;
        those of the episode's ending or going on there, as ``"end"``; and their ``"total"``.

    Example:
        >>> world = fb.DoorKey()
        >>> list(fb.surprise(fb.Exact(world), world.sample(2)))
        ['episode', 't', 'agent', 'key', 'action', 'end', 'total']
    """
    read, names = readable(predictor, data), predictor.schema.names
    record, rows = _recorded(predictor, read)
    nats = 0 - log_probs(record, rows, record.blank)
    given = data.tokens[:, [data.schema.index(name) for name in names]]
    nats[:, :END][np.isnan(read.tokens) & ~np.isnan(given)] = np.inf
    table = frames.keys(data, [*names, "end", "total"]) | dict(zip(names, nats.T, strict=False))
    table[frames.unused("end", names)] = np.nan_to_num(nats[:, END], posinf=np.inf)
    table[frames.unused("total", names)] = np.nansum(nats, 1)
    return pd.DataFrame(table)
