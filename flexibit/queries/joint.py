"""Whole trajectories from marginals: propose them token by token, and then choose among them."""

from dataclasses import replace
from typing import Any

import numpy as np

from ..data.schema import whole
from ..data.snippets import END, REWARD, TERMINATED, Snippets
from ..data.trajectories import Trajectories
from ..exact import Exact
from ..predictor import Predictor, need
from ..records import Record
from ..worlds.tables import Tables, World, tables_of
from .events import Search
from .filling import drawing, settle
from .particles import Order, lengths_of, log_probs, log_weights, paying_rows, propose, steered
from .query import USUAL_STEPS, Queries, listed, posed, satisfied, steps_for

ROUNDS = 1, 2, 9
"""The proposals for each trajectory, a few at a time, until one is good enough."""
FEW = 4  # for so few trajectories, a pass costs about the same with all their proposals in it
NOISE = {"categorical": 0.03, "continuous": 0.1}
"""The nats for each token by which a network differs from itself in another window."""
MAX_ROUNDS = 100
MAX_TRIES = 10_000  # for each sample of an event


def sample(
    predictor: Predictor,
    query: Queries = None,
    *,
    n: int = 1,
    where: Any = None,
    order: Order = "forward",
    steps: int | None = None,
    particles: int | None = None,
    world: World | None = None,
    correct_with: World | None = None,
    seed: int = 0,
) -> Trajectories:
    """Draw whole trajectories, with no environment. They stop where episodes stop.

    A network that steers towards a later pin will sometimes cheat to get there. So it reads each
    proposal back with the conditions hidden, and keeps one in proportion to how much likelier it
    is then (importance resampling).

    Args:
        predictor: a model, :class:`Exact` or :class:`Counted`.
        query: one or a list.
        n: the trajectories for each query.
        where: an event that every trajectory must fit: from :func:`ever` or :func:`never`, or any
            function from :class:`Trajectories` to a boolean for each episode.
        order: ``"forward"``, ``"backward"``, ``"random"`` (one order for the whole call), a list
            of ``(timestep, factor)``, or ``"at once"`` to draw every token from its marginal.
            Only ``"forward"`` goes past a model's reach.
        steps: the most timesteps. By default those of the longest episode, up to 1,000.
        particles: the proposals behind each trajectory. 1 gives the network's plain draws. By
            default there are up to 12, and no more once one is good enough.
        world: plays no part in the drawing. If given, it adds the rewards, and ``met``: whether
            each sample obeys its dynamics and the conditions.
        correct_with: a world whose tables weigh the proposals in place of the network. Then every
            sample is valid, and with more particles they approach the exact posterior.
        seed: of the draws.

    Returns:
        The trajectories, query by query.

    Example:
        >>> world, goal = fb.DoorKey(), fb.Query(agent={-1: (4, 2)})
        >>> fb.sample(fb.load("doorkey-best"), goal, n=3, correct_with=world).met.tolist()
        [True, True, True]
    """
    rng, queries, judge = np.random.default_rng(seed), listed(query), correct_with or world
    tables = None if judge is None else tables_for(predictor, judge)
    steps = steps_for(predictor, queries, steps, USUAL_STEPS)
    wanted = posed(predictor, queries, max(steps, tables.rows if tables else 0))
    truth = None if correct_with is None else Exact(correct_with)

    def episodes(asked: Snippets) -> Trajectories:
        drawn = draw(predictor, asked, rng, order, particles, truth)
        if tables is not None:
            return judged_by(tables, asked, as_episodes(drawn), rng).first(steps)
        return as_episodes(drawn, np.nan if where is None else rewards_of(drawn, rng)).first(steps)

    if where is None:
        return episodes(wanted.repeat(whole("n", n)))
    parts = []
    for row in range(len(wanted)):
        search, kept, tried = Search(predictor, wanted[[row]], where, steps), 0, 0
        while kept < whole("n", n):
            if search.scale == 0 or tried >= MAX_TRIES * (kept + 1):
                raise ValueError(search.never_met(tried, kept))
            count = int(np.clip(1.2 * (n - kept) * (tried + 1) / (kept + 1), 16, 4000))
            found = episodes(search.questions(count, rng))
            fitting = np.flatnonzero(rng.random(count) < search.weights(found))[: n - kept]
            if len(fitting):
                parts.append(found.select(fitting))
            kept, tried = kept + len(fitting), tried + count
    return Trajectories.join(parts)


def draw(
    predictor: Predictor,
    wanted: Snippets,
    rng: np.random.Generator,
    order: Order = "forward",
    particles: int | None = None,
    truth: Exact | None = None,
) -> Record:
    """Fill in each row of the evidence. See :func:`sample`.

    Proposals come in ``rounds``. Each row keeps its ``best`` so far, and drops out once that scores
    ``enough``: with a ``truth``, as soon as it is possible at all.
    """
    record, drawn = Record.of(predictor, wanted), wanted.copy()
    for factor in predictor.schema.factors:
        need(predictor, f"{factor.role}s", "Sampling draws every token")
    if wanted.steps > record.able.reach and not np.isnan(wanted.return_to_go).all():
        need(predictor, "rewards", "A return must be followed beyond the context")
    most = whole("particles", sum(ROUNDS) if particles is None else particles)
    steers = steered(record).reshape(wanted.times.shape) & (order != "at once")
    # Were the network perfect, every weight would be the chance of the conditions.
    rounds, enough = [most], np.full(len(wanted), np.inf)
    if truth is not None:
        truth.predict(wanted)  # an impossible query is refused now, and not after many rounds
        rounds, enough = rounds * MAX_ROUNDS, np.full(len(wanted), -1e300)
    elif particles is None and steers.any():
        chance = np.nansum(log_probs(record, np.arange(steers.size), record.blank), 1)
        noise = ~wanted.valid @ [NOISE[factor.kind] for factor in predictor.schema.factors]
        rounds = [*ROUNDS] if len(wanted) > FEW else rounds
        enough = ((chance.reshape(steers.shape) - noise) * steers).sum(1)
    rows, best = np.arange(len(wanted)), np.full(len(wanted), -np.inf)
    for count in rounds:
        is_weighed = (truth is not None) | steers[rows].any(1) & (most > 1)
        owner = rows.repeat(np.where(is_weighed, count, 1))
        asked = record.stretches(record.offsets[owner], record.lengths[owner])
        proposals, log_q = propose(asked, rng, order)
        found = replace(wanted[owner], cells=proposals.cells.reshape(len(owner), wanted.steps, -1))
        if truth is not None:
            found.cells[..., REWARD] = np.nan  # the world pays, whatever the network expected
            log_w = truth.posterior(found)[1] - log_q.reshape(len(owner), -1).sum(1)
        else:
            log_w = log_weights(asked, proposals, log_q, owner) if is_weighed.any() else 0
        # The greatest of the weights plus Gumbel noise is a draw in proportion to them.
        scores = log_w + rng.gumbel(size=len(owner))
        picks = np.lexsort((-scores, owner))[owner.searchsorted(rows)]
        better = scores[picks] >= best[rows]
        drawn.cells[rows[better]] = found.cells[picks[better]]
        best[rows[better]] = scores[picks[better]]
        if len(rows := rows[is_weighed & (best[rows] < enough[rows])]) == 0:
            break
    if truth is not None and len(rows):
        raise RuntimeError(
            f"For {len(rows)} of the samples, the model proposed nothing that the world allows in "
            f"{MAX_ROUNDS * most:,} tries. Raise particles, or sample from fb.Exact(world)."
        )
    return Record.of(predictor, drawn)


def rewards_of(drawn: Record, rng: np.random.Generator) -> np.ndarray:
    """``[E, T]``: draw the rewards that these episodes lack, if the predictor can."""
    if "rewards" in drawn.able.skills and drawn.schema.rewards:
        for rows in paying_rows(drawn):
            settle(drawn, rows, [[REWARD]], drawing(rng))
    return drawn.cells[:, REWARD].reshape(len(drawn.lengths), -1)


def as_episodes(drawn: Record, rewards: Any = np.nan) -> Trajectories:
    schema, cells = drawn.schema, drawn.cells.reshape(len(drawn.lengths), drawn.lengths[0], -1)
    tokens, ended = cells[..., :END].copy(), (cells[..., END] == TERMINATED).any(1)
    if schema.final_state and drawn.lengths[0] == schema.longest:  # the longest stop on a state too
        tokens[:, -1, ~schema.is_state] = np.nan
    schema = replace(schema, rewards=not np.isnan(rewards).all(), returns=None)
    return Trajectories.from_padded(schema, tokens, rewards, lengths_of(drawn), ended)


def tables_for(predictor: Predictor, world: World) -> Tables:
    """A world's tables, if its episodes are of the kind that the predictor imagines."""
    tables, longest = tables_of(world), predictor.schema.longest or predictor.context
    predictor.schema.check_matches(tables.schema, "the world")
    if longest > tables.rows or (longest < tables.rows and not predictor.schema.ends):
        raise ValueError(
            f"The model's episodes have {longest} steps, but the world's have {tables.rows}"
        )
    return tables


def judged_by(
    tables: Tables, wanted: Snippets, found: Trajectories, rng: np.random.Generator
) -> Trajectories:
    """Imagined episodes, with the world's rewards and its verdict on each."""
    possible, rewards = tables.replay(found)
    squares = replace(tables, reward=tables.reward**2).replay(found)[1]
    # Where outcomes that look alike pay differently, the rewards are drawn: if possible, to fit.
    if len(rows := np.flatnonzero(possible & (squares - rewards**2 > 1e-6).any(1))):
        exact, real = Exact(tables), found.snippets(tables.rows, found.offsets[rows])
        real.return_to_go[:] = wanted.return_to_go[rows]
        real.return_to_go[np.isinf(exact.posterior(real)[1])] = np.nan
        rewards[rows] = rewards_of(Record.of(exact, real), rng)[:, : rewards.shape[1]]
    found = replace(found, schema=tables.schema, rewards=rewards[found.episode_of, found.timesteps])
    return replace(found, met=possible & satisfied(wanted, found))
