"""Whole trajectories from marginals: fill in one token, show it, and ask again."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from itertools import product

import numpy as np

from .predictor import Predictor, choose, log_prob
from .queries import Queries, check_whole, gather, satisfied
from .schema import Factor
from .trajectories import Snippets, Trajectories
from .worlds.simulators import tables_of
from .worlds.tables import Tables, World

Order = str | Sequence[tuple[int, str]]
Slot = tuple[int, list[int]]
"""A timestep, and the columns that are filled in together."""


def groups(predictor: Predictor) -> list[list[int]]:
    """The smallest pieces that a predictor may be shown: single factors, or states and actions."""
    is_state = predictor.schema.is_state
    if predictor.partial_states:
        return [[column] for column in range(len(is_state))]
    return [np.flatnonzero(is_state).tolist(), np.flatnonzero(~is_state).tolist()]


def slots(
    predictor: Predictor, order: Order, given: np.ndarray, rng: np.random.Generator
) -> list[Slot]:
    """Spell out an order. ``given``, boolean ``[T, F]``, marks what it may leave out."""
    every = list(product(range(predictor.context), groups(predictor)))
    if isinstance(order, str):
        shuffled = [every[i] for i in rng.permutation(len(every))]
        named = {"forward": every, "backward": every[::-1], "random": shuffled}
        if order not in named:
            raise ValueError(f"Unknown order {order!r}; use {list(named)} or a list of tokens")
        return named[order]
    place = {(t, predictor.schema.index(name)): i for i, (t, name) in enumerate(order)}
    for t, name in order:
        if t not in range(predictor.context):
            raise ValueError(f"Timestep {t!r} of {name!r} is out of range 0..{len(given) - 1}")
    for t, column in np.argwhere(~given).tolist():
        if (t, column) not in place:
            raise ValueError(f"The order leaves out {(t, predictor.schema.names[column])}")
    return sorted(every, key=lambda slot: min(place.get((slot[0], c), -1) for c in slot[1]))


def fill_in(
    predictor: Predictor,
    evidence: Snippets,
    order: list[Slot],
    rng: np.random.Generator,
    cutoff: float = 0,
) -> Snippets:
    """Draw the hidden tokens of each slot in turn, given all that has been drawn before."""
    known = replace(evidence, tokens=evidence.tokens.copy())
    for t, columns in order:
        rows = np.flatnonzero(np.isnan(known.tokens[:, t, columns]).any(1))
        if len(rows):
            beliefs = predictor.predict(known[rows])
            for column in columns:
                factor = predictor.schema.factors[column]
                belief = _trimmed(factor, beliefs[factor.name][:, t], cutoff)
                known.tokens[rows, t, column] = choose(factor, belief, rng)
    return known


def _trimmed(factor: Factor, belief: np.ndarray, cutoff: float) -> np.ndarray:
    if factor.kind == "continuous":
        return belief
    return belief * (belief >= cutoff * belief.max(-1, keepdims=True))


def doubted(predictor: Predictor, tokens: np.ndarray, cutoff: float) -> np.ndarray:
    """Boolean ``[B]``: which trajectories hold a token that the predictor would never draw next.

    It reads each from the start, with no conditions. Judging one step is easier than steering to a
    distant pin, so it can catch the jump that it made to get there.
    """
    size = len(tokens)
    known = Snippets(np.full_like(tokens, np.nan), np.full(size, np.nan), np.zeros(size, int))
    fine = np.ones(size, bool)
    for t, columns in product(range(predictor.context), groups(predictor)):
        if len(rows := np.flatnonzero(fine)):
            beliefs = predictor.predict(known[rows])
            for column in columns:
                factor = predictor.schema.factors[column]
                belief = _trimmed(factor, beliefs[factor.name][:, t], cutoff)
                fine[rows] &= np.isfinite(log_prob(factor, belief, tokens[rows, t, column]))
            known.tokens[:, t, columns] = tokens[:, t, columns]
    return ~fine


def _at_once(
    predictor: Predictor, evidence: Snippets, rng: np.random.Generator, cutoff: float
) -> np.ndarray:
    beliefs = predictor.predict(evidence)
    columns = [
        choose(factor, _trimmed(factor, np.concatenate(beliefs[factor.name]), cutoff), rng)
        for factor in predictor.schema.factors
    ]
    return np.stack(columns, -1).reshape(evidence.tokens.shape).astype(float)


def sample(
    predictor: Predictor,
    query: Queries = None,
    *,
    n: int = 1,
    order: Order = "forward",
    cutoff: float = 0,
    redraws: int = 0,
    world: World | None = None,
    seed: int = 0,
) -> Trajectories:
    """Draw n whole trajectories of ``context`` steps for each query, with no environment.

    A model that was trained on whole states draws all the factors of a state in one pass, each
    on its own, since it cannot be shown one without the others.

    Args:
        order: ``"forward"``, ``"backward"``, ``"random"`` (one order for the whole call), a list
            of ``(timestep, factor)``, or ``"at once"`` to draw every token from its marginal.
        cutoff: never draw a label that has less than this share of the likeliest one's probability.
            A network gives a little to each impossible label; this drops that, and rare truths too.
        redraws: how many times to start again on a sample in which the predictor itself, reading
            it back, finds a token under the cutoff.
        world: plays no part in the drawing. If given, it adds the rewards, and ``met``: whether
            each sample obeys its dynamics and the conditions.
    """
    if not 0 <= cutoff <= 1:
        raise ValueError(f"cutoff must be between 0 and 1, not {cutoff!r}")
    if redraws < 0:
        raise ValueError(f"redraws must be 0 or more, not {redraws!r}")
    schema, rng = predictor.schema, np.random.default_rng(seed)
    tables = None if world is None else tables_of(world, schema)
    wanted = gather(query, schema, predictor.context, n)
    check_whole(predictor, wanted)
    given = np.asarray(wanted.valid.all(0))
    spelled = None if order == "at once" else slots(predictor, order, given, rng)

    def draw(evidence: Snippets) -> np.ndarray:
        if spelled is None:
            return _at_once(predictor, evidence, rng, cutoff)
        return fill_in(predictor, evidence, spelled, rng, cutoff).tokens

    tokens, rows = draw(wanted), np.arange(len(wanted))
    for _ in range(redraws):
        if len(rows := rows[doubted(predictor, tokens[rows], cutoff)]):
            tokens[rows] = draw(wanted[rows])
    if tables is not None:
        return checked(tables, wanted, tokens)
    unrewarded = replace(schema, rewards=False, returns=None)
    return Trajectories.from_padded(unrewarded, tokens, np.full(tokens.shape[:2], np.nan))


def checked(tables: Tables, wanted: Snippets, tokens: np.ndarray) -> Trajectories:
    """Imagined episodes ``[B, T, F]``, with the world's rewards and its verdict on each."""
    found = Trajectories.from_padded(tables.schema, tokens, np.zeros(tokens.shape[:2]))
    possible, rewards = tables.replay(found)
    found = Trajectories.from_padded(tables.schema, tokens, rewards)
    return replace(found, met=possible & satisfied(wanted, found))


def log_likelihood(
    predictor: Predictor, data: Trajectories, *, order: Order = "forward", seed: int = 0
) -> np.ndarray:
    """``[E]``: the log-probability that :func:`sample`, in this order, draws each episode."""
    data = data.conform(predictor.schema)
    if data.lengths.max() > predictor.context:
        raise ValueError(
            f"An episode has {data.lengths.max()} steps, and the context is {predictor.context}"
        )
    real = data.snippets(predictor.context)
    known = Snippets(np.full_like(real.tokens, np.nan), np.full(len(real), np.nan), real.timestep)
    total = np.zeros(len(real))
    absent = ~np.asarray(real.valid.any(0))
    for t, columns in slots(predictor, order, absent, np.random.default_rng(seed)):
        # Once an episode has proved impossible, there is no posterior to ask about it.
        rows = np.flatnonzero(real.valid[:, t, columns[0]] & np.isfinite(total))
        if len(rows):
            beliefs = predictor.predict(known[rows])
            for column in columns:
                factor, tokens = predictor.schema.factors[column], real.tokens[rows, t, column]
                total[rows] += log_prob(factor, beliefs[factor.name][:, t], tokens)
                known.tokens[rows, t, column] = tokens
    return total
