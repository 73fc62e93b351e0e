"""Acting: the predictor chooses each action, and the world answers with the next state."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from ..data.schema import Schema, preview, whole
from ..data.snippets import END, RETURN, REWARD, Snippets
from ..data.trajectories import Trajectories
from ..heads import Head
from ..predictor import ImpossibleEvidence, Predictor, abilities_of, need
from ..windows import NEVER, Record
from ..worlds.simulators import Playable, Simulator, simulate
from .filling import Choose, drawing, fill, glance, groups
from .query import MAX_STEPS, Queries, Query, Tolerances, gather, listed, prepared, satisfied


def rollout(
    predictor: Predictor,
    world: Playable,
    query: Queries = None,
    *,
    n: int = 1,
    greedy: bool = True,
    steps: int | None = None,
    tolerance: float | Tolerances | None = None,
    seed: int = 0,
) -> Trajectories:
    """Run episodes, steering towards a goal, waypoints or a return.

    Args:
        predictor: a model, :class:`Exact` or :class:`Counted`.
        world: one with tables, such as :class:`DoorKey`; a Gymnasium environment, which runs its
            episodes in turn; or a ``VectorEnv`` or a function that makes an environment, which
            run them side by side and so much faster.
        query: one or a list. The world supplies what it leaves open of the first state. A pinned
            action is taken as given. A return beyond the best recorded acts as the best recorded.
        n: the episodes for each query.
        greedy: take the most likely action, as the paper does, or else sample it.
        steps: the most actions to take; by default the world's own limit. An episode that the
            environment terminates or truncates stops there.
        tolerance: how far a real value or the return may be off and still count as met: one
            number, or ``{name: number}``. By default a tenth of its deviation in the training data.
        seed: of the starts and the draws. :meth:`Trajectories.from_env` gives the same starts.

    Returns:
        The episodes, query by query. Their ``met`` says which met every condition.

    Example:
        >>> world = fb.DoorKey()
        >>> fb.rollout(fb.Exact(world), world, fb.Query(return_to_go=1), n=3).returns.tolist()
        [1.0, 1.0, 1.0]
    """
    predictor.schema.need_actions("A rollout")
    need(predictor, "actions", "A rollout chooses actions")
    rng = np.random.default_rng(seed)
    queries = [each for each in listed(query) for _ in range(whole("n", n))]
    with simulate(world, predictor.schema, len(queries), rng) as simulator:
        _check_fit(predictor.schema, simulator.schema)
        steps = _steps(predictor.schema, simulator, steps)
        within = _tolerances(predictor, simulator.schema, tolerance)
        how, size = drawing(None if greedy else rng), simulator.width
        batches = (queries[i : i + size] for i in range(0, len(queries), size))
        parts = [_run(predictor, simulator, batch, steps, within, how) for batch in batches]
    fields = "tokens", "rewards", "lengths", "terminated", "truncated", "met"
    joined: dict[str, Any] = {f: np.concatenate([getattr(p, f) for p in parts]) for f in fields}
    return replace(parts[0], **joined)


def _run(
    predictor: Predictor,
    simulator: Simulator,
    queries: list[Query],
    steps: int,
    within: Tolerances,
    how: Choose,
) -> Trajectories:
    """What happens is kept twice: in the world's tokens, and in the predictor's."""
    mine, theirs = predictor.schema, simulator.schema
    size, states = steps + theirs.final_state, len(mine.states)
    wanted, steering = gather(queries, theirs, size), gather(queries, mine, size)
    real, rewards = np.full_like(wanted.tokens, np.nan), np.full(wanted.times.shape, np.nan)
    real[:, 0, :states] = simulator.reset(wanted.tokens[:, 0, :states])
    if abilities_of(predictor).coherent:  # it can tell an impossible query before anything is tried
        predictor.predict(steering.distinct()[0])
    steering.tokens[:, 0, :states] = 0  # the first state will be whole, whatever the query gives
    record, running = (
        Record.of(predictor, prepared(predictor, steering, acting=True)),
        np.arange(len(queries)),
    )
    lengths, terminated = np.full(len(queries), size), np.zeros(len(queries), bool)
    cells = record.cells
    for t in range(steps):
        rows = record.offsets[running] + t
        cells[rows, :states] = theirs.translate(real[running, t], mine.states)
        act(record, rows, how)
        sent, after, paid, ended, cut = simulator.step(
            running, mine.translate(cells[rows], theirs.actions)
        )
        real[running, t, states:], rewards[running, t], cells[rows, REWARD] = sent, paid, paid
        cells[rows, states:END] = theirs.translate(real[running, t], mine.actions)
        if t + 1 < size:
            real[running, t + 1, :states], cells[rows + 1, RETURN] = (
                after,
                cells[rows, RETURN] - paid,
            )
        terminated[running], lengths[running[ended | cut]] = ended, min(t + 2, size)
        if len(running := running[~(ended | cut)]) == 0:
            break
    found = Trajectories.from_padded(
        replace(theirs, rewards=True), real, rewards, lengths, terminated
    )
    return replace(found, met=satisfied(wanted, found, within))


def act(record: Record, rows: np.ndarray, how: Choose) -> None:
    """Write an action into each of these rows."""
    predictor, able, states = record.predictor, record.able, len(record.predictor.schema.states)
    order = [group for group in groups(predictor)[1] if group != [END]]
    # A glance holds only the next goal. Where one window holds a whole episode, it sees them all.
    is_pinned = record.nearest(rows, 1, range(len(predictor.schema.factors))).min(1) < NEVER
    glances = able.glances & ~(
        is_pinned
        & ((predictor.schema.longest or NEVER) <= predictor.context)
        & ("goal" in able.skills)
    )
    for some, cut in (rows[glances], glance), (rows[~glances], _remembered):
        if len(some):
            window, now = cut(record, some)
            while True:
                try:
                    fill(predictor, window, now, order, how)
                    break
                except ImpossibleEvidence as error:
                    drop_conditions(window, now, error)
            record.cells[some, states:END] = window.tokens[np.arange(len(some)), now, states:]


def _remembered(record: Record, rows: np.ndarray) -> tuple[Snippets, np.ndarray]:
    """The usual window, without the steps that are older than the predictor's memory."""
    window, now = record.cut(rows)
    old = np.take_along_axis(window.times, now[:, None], 1) - window.times >= record.able.memory
    window.tokens[old] = np.nan
    window.cells[old & np.isnan(window.cells[:, :1, RETURN]), REWARD] = np.nan
    return window, now


def drop_conditions(evidence: Snippets, now: np.ndarray, error: ImpossibleEvidence) -> None:
    """Where bad luck has put the conditions out of reach, carry on without them."""
    ahead = error.rows[:, None] & (np.arange(evidence.steps) > now[:, None])
    conditions = (
        evidence.tokens[ahead],
        evidence.return_to_go[error.rows],
        evidence.goal[error.rows],
    )
    if all(np.isnan(each).all() for each in conditions):
        raise error
    evidence.tokens[ahead] = evidence.cells[error.rows, :, RETURN] = evidence.goal[error.rows] = (
        np.nan
    )


def _check_fit(mine: Schema, theirs: Schema) -> None:
    """A world may have labels that the model never saw. They are hidden from it when they come."""
    mine.check_matches(theirs, "the world", labels=False)
    for factor in mine.factors:
        labels = theirs.factors[theirs.index(factor.name)].labels or ()
        strange = [label for label in factor.labels or () if label not in labels]
        if strange and (factor.role == "action" or len(strange) == len(factor.labels or ())):
            raise ValueError(
                f"The model's {factor.name!r} takes {preview(strange)}, "
                f"but the world's takes {preview(labels)}"
            )


def _steps(mine: Schema, simulator: Simulator, steps: int | None) -> int:
    if steps is None and simulator.limit is None:
        if mine.longest is None:
            raise ValueError("This environment has no time limit of its own, so pass steps=")
        return 10 * mine.longest if mine.ends else mine.longest - mine.final_state
    steps = whole("steps", simulator.limit if steps is None else steps)
    if steps > MAX_STEPS:
        raise ValueError(f"steps={steps} is past the {MAX_STEPS:,} that an episode can have")
    if simulator.schema.longest is not None and steps > (simulator.limit or steps):
        raise ValueError(f"steps={steps} is past this world's horizon, {simulator.limit}")
    return steps


def _tolerances(
    predictor: Predictor, schema: Schema, given: float | Tolerances | None
) -> Tolerances:
    names = [*(factor.name for factor in schema.factors if factor.labels is None), "return_to_go"]
    own = given if isinstance(given, Mapping) else dict.fromkeys(names * (given is not None), given)
    for name, value in own.items():
        if name not in names or not value >= 0:
            raise ValueError(
                f"A tolerance is 0 or more, for one of {preview(names)}; not {name!r}: {value!r}"
            )
    return {**abilities_of(predictor).tolerances, **own}
