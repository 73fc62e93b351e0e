"""How likely real episodes are, as wholes and step by step."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from itertools import product

import numpy as np
import pandas as pd

from ..data import frames
from ..data.snippets import CUT, END, Snippets
from ..data.trajectories import Trajectories
from ..evaluation import chunk_size
from ..predictor import Predictor, need
from .filling import fill, groups

Order = str | Sequence[tuple[int, str]]
Slot = tuple[int, list[int]]
"""A timestep, and the columns that are filled in together."""


def slots(
    predictor: Predictor, order: Order, given: np.ndarray, context: int, rng: np.random.Generator
) -> list[Slot]:
    """Spell out an order. ``given``, boolean ``[T, F]``, marks what it may leave out."""
    every = list(product(range(len(given)), groups(predictor)))
    if order == "forward":
        return every
    # In any other order, the episode's length is settled first.
    ends, every = [s for s in every if s[1] == [END]], [s for s in every if s[1] != [END]]
    if isinstance(order, str):
        shuffled = [every[i] for i in rng.permutation(len(every))]
        named = {"forward": every, "backward": every[::-1], "random": shuffled, "at once": every}
        if order not in named:
            raise ValueError(f"Unknown order {order!r}; use {list(named)} or a list of tokens")
        every = named[order]
    else:
        place = {(t, predictor.schema.index(name)): i for i, (t, name) in enumerate(order)}
        for t, name in order:
            if t not in range(len(given)):
                raise ValueError(f"Timestep {t!r} of {name!r} is out of range 0..{len(given) - 1}")
        for t, column in np.argwhere(~given).tolist():
            if (t, column) not in place:
                raise ValueError(f"The order leaves out {(t, predictor.schema.names[column])}")
        every.sort(key=lambda slot: min(place.get((slot[0], c), -1) for c in slot[1]))
    if len(given) > context:
        raise ValueError(
            f"Only the order 'forward' goes past the context: there are {len(given)} steps, "
            f"and the context is {context}"
        )
    return ends + every


def _scored(real: Snippets) -> Snippets:
    """That a record was cut says nothing of whether its episode would have ended."""
    return replace(real, ends=np.where(real.ends == CUT, np.nan, real.ends))


def step_log_probs(
    predictor: Predictor, data: Trajectories, returns: np.ndarray | None = None
) -> dict[int, np.ndarray]:
    """By column, ``[N]``: the log-probability of each token given those before it, or NaN."""
    context, parts = predictor.context, []
    size = 16 * chunk_size(predictor.schema, context)
    for first in range(0, len(data.tokens), size):
        rows = np.arange(first, min(first + size, len(data.tokens)))
        now = np.minimum(data.timesteps[rows], context - 1)
        real = _scored(data.snippets(context, rows - now))
        past = np.where((np.arange(context) < now[:, None])[..., None], real.tokens, np.nan)
        shown = np.nan if returns is None else returns[data.episode_of[rows]]
        evidence = replace(Snippets.of(past, shown), timestep=real.timestep)
        parts.append(fill(predictor, evidence, now, groups(predictor), real))
    return {column: np.concatenate([part[column] for part in parts]) for column in parts[0]}


def _conformed(predictor: Predictor, data: Trajectories, strict: bool) -> Trajectories:
    schema = predictor.schema
    for skill in "states", "actions" if schema.actions else "states":
        need(predictor, skill, "A likelihood covers every token")
    if schema.horizon == predictor.context < data.lengths.max():
        raise ValueError(
            f"An episode has {data.lengths.max()} steps, past the fixed horizon of {schema.horizon}"
        )
    return data.conform(schema, strict)


def log_likelihood(
    predictor: Predictor, data: Trajectories, *, order: Order = "forward", seed: int = 0
) -> np.ndarray:
    """The log-probability that a plain draw, in this order, gives each episode.

    Args:
        predictor: a model, :class:`Exact` or :class:`Counted`.
        data: episodes of any length. Gaps are passed over. An episode's end counts, and a cut
            does not.
        order: as for :func:`sample`.
        seed: of a random order.

    Returns:
        ``[E]``, in nats.
    """
    data = _conformed(predictor, data, strict=True)
    if order == "forward":
        steps = np.nansum(list(step_log_probs(predictor, data).values()), 0)
        return np.bincount(data.episode_of, steps, len(data))
    if order == "at once":
        raise ValueError("A likelihood needs an order in which tokens are shown one after another")
    context, rng = predictor.context, np.random.default_rng(seed)
    real, total = _scored(data.snippets(context, data.offsets)), np.zeros(len(data))
    absent = np.pad(~real.valid.any(0), [(0, max(data.lengths.max() - context, 0)), (0, 0)])
    known = Snippets.of(np.full_like(real.tokens, np.nan))
    for t, group in slots(predictor, order, absent, context, rng):
        total += np.nansum(
            list(fill(predictor, known, np.full(len(data), t), [group], real).values()), 0
        )
    return total


def surprise(predictor: Predictor, data: Trajectories) -> pd.DataFrame:
    """How unexpected each step is, given the steps before it.

    Args:
        predictor: a model, :class:`Exact` or :class:`Counted`.
        data: episodes of any length. A label that the predictor has never seen is infinitely
            surprising, and is then hidden from it.

    Returns:
        A row for each step, with its episode and time; the nats of each factor, blank for a gap;
        those of the episode's ending or going on there, as ``"end"``; and their ``"total"``.

    Example:
        >>> world = fb.DoorKey()
        >>> list(fb.surprise(fb.Exact(world), world.sample(2)))
        ['episode', 't', 'agent', 'key', 'action', 'end', 'total']
    """
    read, names = _conformed(predictor, data, strict=False), predictor.schema.names
    nats = {column: 0 - log_p for column, log_p in step_log_probs(predictor, read).items()}
    table = frames.keys(data, [*names, "end", "total"])
    for column, name in enumerate(names):
        unseen = np.isnan(read.tokens[:, column]) & ~np.isnan(
            data.tokens[:, data.schema.index(name)]
        )
        table[name] = nats[column] = np.where(unseen, np.inf, nats[column])
    table[frames.unused("end", names)] = np.nan_to_num(nats.get(END, 0.0), posinf=np.inf)
    table[frames.unused("total", names)] = np.nansum(list(nats.values()), 0)
    return pd.DataFrame(table)
