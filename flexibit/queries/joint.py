"""Whole trajectories from marginals: propose them token by token, and then choose among them."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ..data.schema import Schema, whole
from ..data.snippets import END, REWARD, TERMINATED, Snippets
from ..data.trajectories import Trajectories
from ..exact import Exact
from ..predictor import Predictor, draw_index, is_exact, need, reward_factor, skills_of, tolerances
from ..worlds.tables import Tables, World, tables_of
from .asking import Script, context_for, prepared, steps_for
from .filling import fill, unwatched
from .likelihood import Order, slots, step_log_probs
from .query import Queries, gather, listed, satisfied

PARTICLES = 12
MAX_ROUNDS = 100
Recorder = Callable[[int, int, np.ndarray], None]
"""Told of each timestep and column that is drawn, and of the beliefs that it is drawn from."""


def sample(
    predictor: Predictor,
    query: Queries = None,
    *,
    n: int = 1,
    order: Order = "forward",
    steps: int | None = None,
    particles: int = PARTICLES,
    world: World | None = None,
    correct_with: World | None = None,
    seed: int = 0,
) -> Trajectories:
    """Draw whole trajectories, with no environment. They stop where episodes stop.

    A network that steers towards a later pin will sometimes cheat to get there. So it proposes
    several trajectories, reads each back with the conditions hidden, and keeps one in proportion
    to how much likelier it is then (importance resampling).

    Args:
        predictor: a model, :class:`Exact` or :class:`Counted`.
        query: one or a list.
        n: the trajectories for each query.
        order: ``"forward"``, ``"backward"``, ``"random"`` (one order for the whole call), a list
            of ``(timestep, factor)``, or ``"at once"`` to draw every token from its marginal.
            Only ``"forward"`` goes past the context.
        steps: the most timesteps. By default those of the longest episode, up to 1,000.
        particles: the proposals behind each trajectory. 1 gives the network's plain draws.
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
    schema, rng, queries = predictor.schema, np.random.default_rng(seed), listed(query)
    for skill in "states", "actions" if schema.actions else "states":
        need(predictor, skill, "Sampling draws every token")
    judge = correct_with or world
    tables = None if judge is None else tables_for(predictor, judge)
    asked = gather(queries, schema, steps_for(predictor, queries, steps, entire=True), n)
    wanted, particles = prepared(predictor, asked), whole("particles", particles)
    truth = None if correct_with is None else Exact(correct_with)
    if truth is not None:
        truth.predict(wanted)  # an impossible query is refused now, and not after many rounds
    elif is_exact(predictor) or order == "at once":
        particles = 1
    drawn, rows = wanted[np.arange(len(wanted))], np.arange(len(wanted))
    for _ in range(MAX_ROUNDS):
        counts = np.where(_steers(predictor, wanted[rows]) | (truth is not None), particles, 1)
        owner = rows.repeat(counts)
        proposals, log_weights = propose(predictor, wanted[owner], order, rng)
        if truth is not None:
            log_weights = truth.posterior(proposals)[1] - log_weights
        elif len(rivals := np.flatnonzero(counts.repeat(counts) > 1)):
            log_weights[rivals] = _read_back(predictor, proposals[rivals]) - log_weights[rivals]
        picks = _choose(log_weights, counts, rng)
        for kept, new in zip(drawn.arrays, proposals[picks].arrays, strict=True):
            kept[rows] = new
        rows = rows[np.isinf(log_weights[picks]) & (truth is not None)]
        if len(rows) == 0:
            found = as_episodes(replace(schema, rewards=False, returns=None), drawn)
            return found if tables is None else judged_by(tables, asked, found)
    raise RuntimeError(
        f"For {len(rows)} of the samples, the model proposed nothing that the world allows in "
        f"{MAX_ROUNDS * particles:,} tries. Raise particles, or sample from fb.Exact(world)."
    )


def propose(
    predictor: Predictor,
    wanted: Snippets,
    order: Order,
    rng: np.random.Generator,
    record: Recorder = unwatched,
) -> tuple[Snippets, np.ndarray]:
    """Fill in each row of the evidence. Gives the episodes, and the log-probability of each."""
    schema, script = predictor.schema, Script.of(predictor, wanted)
    known, log_q = script.known, np.zeros(len(wanted))
    context, asks = context_for(predictor, wanted.steps), ~np.isnan(wanted.return_to_go)
    keeps_account = asks.any() and reward_factor(predictor) is not None
    if asks.any() and wanted.steps > context and not keeps_account:
        need(predictor, "rewards", "A return must be followed beyond the context")

    reflex = wanted.steps > context and "reflex" in skills_of(predictor)

    def settle(rows: np.ndarray, t: int, group: list[int]) -> None:
        # Where the last step is all that matters to a choice, the lesson in acting knows best.
        acts = reflex and group[0] >= len(schema.states)
        if acts and (script.pins[rows, t + 1] >= t + context).all():
            evidence = script.glance(rows, t)
        else:
            evidence = script.window(rows, t, context, keep=min(2, context - 1))
        now = t - evidence.timestep
        drawn = fill(predictor, evidence, now, [group], rng, lambda c, _, seen: record(t, c, seen))
        for column, log_p in drawn.items():
            known.column(column)[rows, t] = evidence.column(column)[np.arange(len(rows)), now]
            log_q[rows] += np.nan_to_num(log_p)

    def pay(rows: np.ndarray, t: int) -> None:
        """A reward is judged from what happened, with the asked return out of sight."""
        rows = rows[asks[rows] & np.isnan(known.rewards[rows, t])]
        if keeps_account and t >= 0 and len(rows):
            seen = script.window(rows, min(t + 1, known.steps - 1), context, keep=context)
            evidence = replace(Snippets.of(seen.tokens), timestep=seen.timestep)
            now = t - seen.timestep
            fill(predictor, evidence, now, [[REWARD]], rng)
            known.rewards[rows, t] = evidence.rewards[np.arange(len(rows)), now]

    for t, group in slots(predictor, order, np.asarray(wanted.valid.all(0)), context, rng):
        rows = np.flatnonzero(~known.stops[:, :t].any(1))
        if (
            schema.final_state
            and group[0] >= len(schema.states)
            and t + 1 == schema.longest == wanted.steps
        ):
            continue  # the longest episodes stop on a state too
        if len(rows) and order == "at once" and group != [END]:
            log_q[rows] += _at_once(predictor, known, rows, t, group, wanted, rng)
        elif len(rows):
            settle(rows, t, group)
        if order == "forward" and group[-1] == len(schema.states) - 1:
            pay(rows, t - 1)
    lengths = _lengths(known)
    for t in range(known.steps):
        pay(np.flatnonzero(t < lengths - schema.final_state), t)
    return known, log_q


def _at_once(
    predictor: Predictor,
    known: Snippets,
    rows: np.ndarray,
    t: int,
    group: list[int],
    wanted: Snippets,
    rng: np.random.Generator,
) -> np.ndarray:
    """Draw from the marginals given the query alone, blind to whatever else has been drawn."""
    script = Script.of(predictor, replace(wanted, ends=known.ends))
    evidence = script.window(rows, t, context_for(predictor, wanted.steps))
    log_p = fill(predictor, evidence, np.full(len(rows), t), [group], rng)
    known.tokens[rows[:, None], t, group] = evidence.tokens[:, t, group]
    return np.nansum(list(log_p.values()), 0)


def _steers(predictor: Predictor, wanted: Snippets) -> np.ndarray:
    """Boolean ``[B]``: whether any condition lies ahead of a token that is to be drawn."""
    valid = wanted.valid.reshape(len(wanted), -1)
    checks_returns = ~np.isnan(wanted.return_to_go) & (reward_factor(predictor) is not None)
    return (valid[:, 1:] > valid[:, :-1]).any(1) | wanted.has_goal | checks_returns


def _read_back(predictor: Predictor, drawn: Snippets) -> np.ndarray:
    """``[B]``: log P(trajectory), less a penalty for missing the last state or the return."""
    found, within = as_episodes(predictor.schema, drawn), tolerances(predictor)
    checks_returns = reward_factor(predictor) is not None
    shown = None if checks_returns else drawn.return_to_go
    log_p = np.nansum(list(step_log_probs(predictor, found, shown).values()), 0)
    slack = np.array([within.get(name, 0.1) for name in predictor.schema.names])
    misses = np.minimum(((found.tokens[found.last_rows] - drawn.goal) / slack) ** 2, 100)
    owed = np.nansum(drawn.rewards, 1) - drawn.return_to_go
    short = np.nan_to_num(owed / within.get("return_to_go", 1e-3)) * checks_returns
    # A miss is never ruled out, so that the nearest is kept when nothing fits.
    penalty = np.nansum(misses, 1) / 2 + 8 * np.log1p(short**2 / 16)
    return np.bincount(found.episode_of, log_p) - penalty


def _choose(log_weights: np.ndarray, counts: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """One index from each run of ``counts`` weights, in proportion to them."""
    firsts, place = counts.cumsum() - counts, np.arange(counts.max())
    table = log_weights[np.minimum(firsts[:, None] + place, len(log_weights) - 1)].clip(-1e300)
    table = np.where(place < counts[:, None], table, -np.inf)
    return firsts + draw_index(np.exp(table - table.max(1, keepdims=True)), rng)


def _lengths(drawn: Snippets) -> np.ndarray:
    return np.where(drawn.stops.any(1), drawn.stops.argmax(1) + 1, drawn.steps)


def as_episodes(schema: Schema, drawn: Snippets) -> Trajectories:
    ended = (drawn.ends == TERMINATED).any(1)
    rewards = drawn.rewards if schema.rewards else np.nan
    return Trajectories.from_padded(schema, drawn.tokens, rewards, _lengths(drawn), ended)


def tables_for(predictor: Predictor, world: World) -> Tables:
    """A world's tables, if its episodes are of the kind that the predictor imagines."""
    tables, longest = tables_of(world), predictor.schema.longest or predictor.context
    predictor.schema.check_matches(tables.schema, "the world")
    if longest > tables.rows or (longest < tables.rows and not predictor.schema.ends):
        raise ValueError(
            f"The model's episodes have {longest} steps, but the world's have {tables.rows}"
        )
    return tables


def judged_by(tables: Tables, wanted: Snippets, found: Trajectories) -> Trajectories:
    """Imagined episodes, with the world's rewards and its verdict on each."""
    possible, rewards = tables.replay(found)
    found = replace(found, schema=tables.schema, rewards=rewards[found.episode_of, found.timesteps])
    pins = replace(wanted, return_to_go=np.full(len(wanted), np.nan))
    fits, met = possible & satisfied(pins, found), possible & satisfied(wanted, found)
    # Where outcomes that look alike pay differently, it is enough that the return could be so.
    if len(rows := np.flatnonzero(fits & ~met)):
        real = found.snippets(tables.rows, found.offsets[rows])
        evidence = replace(Snippets.of(real.tokens, wanted.return_to_go[rows]), ends=real.ends)
        met[rows] = np.isfinite(Exact(tables).posterior(evidence)[1])
    return replace(found, met=met)
