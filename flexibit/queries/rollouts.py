"""Acting: the predictor chooses each action, and the world answers with the next state."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from ..data.schema import Schema, preview, whole
from ..data.snippets import Snippets
from ..data.trajectories import Trajectories
from ..predictor import ImpossibleEvidence, Predictor, is_exact, need, skills_of, tolerances
from ..worlds.simulators import Playable, Simulator, simulate
from .asking import Script, prepared
from .filling import fill, groups
from .query import Queries, Query, Tolerances, gather, listed, satisfied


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
    rng, queries = (
        np.random.default_rng(seed),
        [q for q in listed(query) for _ in range(whole("n", n))],
    )
    with simulate(world, predictor.schema, len(queries), rng) as simulator:
        _check_fit(predictor.schema, simulator.schema)
        steps = _steps(predictor.schema, simulator, steps)
        within = _tolerances(predictor, simulator.schema, tolerance)
        batches = (
            queries[i : i + simulator.width] for i in range(0, len(queries), simulator.width)
        )
        chooser = None if greedy else rng
        parts = [_run(predictor, simulator, batch, steps, within, chooser) for batch in batches]
    fields = "tokens", "rewards", "lengths", "terminated", "truncated", "met"
    joined: dict[str, Any] = {f: np.concatenate([getattr(p, f) for p in parts]) for f in fields}
    return replace(parts[0], **joined)


def _run(
    predictor: Predictor,
    simulator: Simulator,
    queries: list[Query],
    steps: int,
    within: Tolerances,
    rng: np.random.Generator | None,
) -> Trajectories:
    """The record is kept in the world's tokens, and the script in the predictor's."""
    mine, theirs = predictor.schema, simulator.schema
    rows, states = steps + theirs.final_state, len(mine.states)
    wanted, steering = gather(queries, theirs, rows), gather(queries, mine, rows)
    real = Snippets.of(np.full_like(wanted.tokens, np.nan))
    real.tokens[:, 0, :states] = simulator.reset(wanted.tokens[:, 0, :states])
    if is_exact(predictor):  # it can tell an impossible query, before anything is tried
        predictor.predict(
            Script.of(predictor, steering).window(np.arange(len(queries)), 0, predictor.context)
        )
    steering.tokens[:, 0, :states] = 0  # the first state will be whole, whatever the query gives
    script = Script.of(predictor, prepared(predictor, steering, acting=True))
    known, running = script.known, np.arange(len(queries))
    lengths, terminated = np.full(len(queries), rows), np.zeros(len(queries), bool)
    # A window that holds the whole episode sees every pin and all the history. But a return is
    # best followed as it was learned, a glance at a time.
    pursues_return = ~np.isnan(known.return_to_go) & (script.pins[:, 1] >= rows)
    glances = ("glance" in skills_of(predictor)) & (pursues_return | (rows > predictor.context))
    for t in range(steps):
        known.tokens[running, t, :states] = theirs.translate(real.tokens[running, t], mine.states)
        for glance in np.unique(glances[running]):
            _choose(script, running[glances[running] == glance], t, glance, rng)
        chosen = mine.translate(known.tokens[running, t], theirs.actions)
        sent, after, paid, ended, cut = simulator.step(running, chosen)
        real.tokens[running, t, states:], known.rewards[running, t] = sent, paid
        known.tokens[running, t, states:] = theirs.translate(real.tokens[running, t], mine.actions)
        if t + 1 < rows:
            real.tokens[running, t + 1, :states] = after
        terminated[running], lengths[running[ended | cut]] = ended, min(t + 2, rows)
        if len(running := running[~(ended | cut)]) == 0:
            break
    found = Trajectories.from_padded(
        replace(theirs, rewards=True), real.tokens, known.rewards, lengths, terminated
    )
    return replace(found, met=satisfied(wanted, found, within))


def _choose(
    script: Script, rows: np.ndarray, t: int, glance: bool, rng: np.random.Generator | None
) -> None:
    """Write these episodes' actions at timestep t into the script."""
    predictor, states = script.predictor, len(script.predictor.schema.states)
    evidence = script.glance(rows, t) if glance else script.window(rows, t, predictor.context)
    now, order = t - evidence.timestep, [g for g in groups(predictor) if g[0] >= states]
    while True:
        try:
            fill(predictor, evidence, now, order, rng)
            break
        except ImpossibleEvidence as error:
            drop_conditions(evidence, now, error)
    script.known.tokens[rows, t, states:] = evidence.tokens[np.arange(len(rows)), now, states:]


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
    evidence.tokens[ahead] = evidence.return_to_go[error.rows] = evidence.goal[error.rows] = np.nan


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
    if simulator.schema.longest is not None and steps > (simulator.limit or steps):
        raise ValueError(f"steps={steps} is past this world's horizon, {simulator.limit}")
    return steps


def _tolerances(
    predictor: Predictor, schema: Schema, given: float | Tolerances | None
) -> Tolerances:
    names = [*(factor.name for factor in schema.factors if factor.labels is None), "return_to_go"]
    own = (
        given
        if isinstance(given, Mapping)
        else {}
        if given is None
        else dict.fromkeys(names, given)
    )
    for name, value in own.items():
        if name not in names or not value >= 0:
            raise ValueError(
                f"A tolerance is 0 or more, for one of {preview(names)}; not {name!r}: {value!r}"
            )
    return {**tolerances(predictor), **own}
