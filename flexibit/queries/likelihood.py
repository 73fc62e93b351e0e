"""How likely real episodes are, as wholes and step by step."""

from dataclasses import replace

import numpy as np
import pandas as pd

from ..data import frames
from ..data.snippets import CUT, END
from ..data.trajectories import Trajectories
from ..predictor import Predictor, need
from ..windows import Record, readable
from .particles import Order, in_order, log_probs


def _recorded(predictor: Predictor, data: Trajectories) -> tuple[Record, np.ndarray]:
    for skill in "states", "actions" if predictor.schema.actions else "states":
        need(predictor, skill, "A likelihood covers every token")
    if data.longest > (horizon := predictor.schema.horizon or data.longest):
        raise ValueError(
            f"An episode has {data.longest} steps, past the fixed horizon of {horizon}"
        )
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
    known = replace(record, cells=record.cells.copy())
    known.cells[rows] = np.nan
    log_p = in_order(known, order, np.random.default_rng(seed), record)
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
    read, names = readable(predictor, data, strict=False), predictor.schema.names
    nats = 0 - log_probs(*_recorded(predictor, read))
    given = data.tokens[:, [data.schema.index(name) for name in names]]
    nats[:, :END][np.isnan(read.tokens) & ~np.isnan(given)] = np.inf
    table = frames.keys(data, [*names, "end", "total"]) | dict(zip(names, nats.T, strict=False))
    table[frames.unused("end", names)] = np.nan_to_num(nats[:, END], posinf=np.inf)
    table[frames.unused("total", names)] = np.nansum(nats, 1)
    return pd.DataFrame(table)
