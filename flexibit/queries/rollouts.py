"""Acting: the predictor chooses each action, and the world answers with the next state."""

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
from .filling import Choose, drawing, fill, groups
from .query import MAX_STEPS, Queries, Query, Tolerances, gather, listed, prepared, satisfied

Rule = Callable[[dict[str, Any]], Iterable[Any]]


def rollout(
    predictor: Predictor,
    world: Playable,
    query: Queries = None,
    *,
    n: int = 1,
    greedy: bool = True,
    steps: int | None = None,
    tolerance: float | Tolerances | None = None,
    allowed: Rule | None = None,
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
        allowed: from a state, ``{factor: label}``, to the actions that may be taken there. An
            action of several factors is a tuple of their labels.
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
        parts = [
            _run(predictor, simulator, batch, steps, within, how, allowed) for batch in batches
        ]
    return Trajectories.join(parts)


def _run(
    predictor: Predictor,
    simulator: Simulator,
    queries: list[Query],
    steps: int,
    within: Tolerances,
    how: Choose,
    allowed: Rule | None,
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
    record = Record.of(predictor, prepared(predictor, steering, acting=True))
    running = np.arange(len(queries))
    lengths, terminated = np.full(len(queries), size), np.zeros(len(queries), bool)
    cells = record.cells
    for t in range(steps):
        rows = record.offsets[running] + t
        cells[rows, :states] = theirs.translate(real[running, t], mine.states)
        seen = zip(real[running, t], cells[rows], strict=True)
        options = [options_in(allowed, theirs, mine, *each) for each in seen] if allowed else None
        act(record, rows, how, options)
        sent, after, paid, ended, cut = simulator.step(
            running, mine.translate(cells[rows], theirs.actions)
        )
        real[running, t, states:], rewards[running, t], cells[rows, REWARD] = sent, paid, paid
        cells[rows, states:END] = theirs.translate(real[running, t], mine.actions)
        if t + 1 < size:
            real[running, t + 1, :states] = after
            cells[rows + 1, RETURN] = cells[rows, RETURN] - paid
        terminated[running], lengths[running[ended | cut]] = ended, min(t + 2, size)
        if len(running := running[~(ended | cut)]) == 0:
            break
    found = Trajectories.from_padded(
        replace(theirs, rewards=True), real, rewards, lengths, terminated
    )
    return replace(found, met=satisfied(wanted, found, within))


def act(record: Record, rows: np.ndarray, how: Choose, options: list[np.ndarray] | None) -> None:
    """Write an action into each of these rows. ``options`` has those allowed there, ``[K, A]``."""
    predictor, states = record.predictor, len(record.predictor.schema.states)
    order = [group for group in groups(predictor)[1] if group != [END]]
    # A short window holds only the next goal. Where one can hold a whole episode, it sees them all.
    sees_all = record.able.glances and (predictor.schema.longest or NEVER) <= predictor.context
    is_pinned = record.nearest(rows, 1, range(len(predictor.schema.factors))).min(1) < NEVER
    whole = is_pinned & sees_all & ("goal" in record.able.skills)
    for some, cut in (np.flatnonzero(whole), record.cut), (np.flatnonzero(~whole), record.recall):
        if len(some) == 0:
            continue
        window, now = cut(rows[some])
        chosen = how if options is None else among(how, [options[i] for i in some], window, now)
        while True:
            try:
                fill(predictor, window, now, order, chosen)
                break
            except ImpossibleEvidence as error:
                drop_conditions(window, now, error)
        record.cells[rows[some], states:END] = window.tokens[np.arange(len(some)), now, states:]


def among(how: Choose, options: list[np.ndarray], window: Snippets, now: np.ndarray) -> Choose:
    """Choose each factor of an action so that the whole can still be one of the options."""

    def choose(head: Head, belief: np.ndarray, rows: np.ndarray, column: int) -> np.ndarray:
        allowed = np.zeros_like(belief)
        for i, row in enumerate(rows):
            so_far = window.tokens[row, now[row], -options[row].shape[1] :]
            fitting = options[row][~(abs(options[row] - so_far) > 0).any(1)]
            allowed[i, fitting[:, column - window.tokens.shape[2]].astype(int)] = 1
        weights = (belief + 1e-30) * allowed
        return how(head, weights / weights.sum(1, keepdims=True), rows, column)

    return choose


def options_in(
    rule: Rule, theirs: Schema, mine: Schema, seen: np.ndarray, cells: np.ndarray
) -> np.ndarray:
    """``[K, A]``: the actions that the rule allows in the state ``seen``, and the query too."""
    state = {factor.name: factor.label(seen[i]) for i, factor in enumerate(theirs.states)}
    pinned = cells[len(mine.states) : END]
    if real := [factor.name for factor in mine.actions if factor.labels is None]:
        raise ValueError(f"allowed= lists actions, and {real[0]!r} is continuous")
    listed = [[each] if len(mine.actions) == 1 else each for each in rule(state)]
    tokens = [
        [f.token(part) for f, part in zip(mine.actions, each, strict=True)] for each in listed
    ]
    found = np.reshape(tokens, (-1, len(mine.actions)))
    if len(found := found[~(abs(found - pinned) > 0).any(1)]) == 0:
        what = "the action that the query pins" if listed else "every action"
        raise ValueError(f"The rule in allowed= forbids {what} in the state {state}")
    return found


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
    evidence.tokens[ahead] = evidence.goal[error.rows] = np.nan
    evidence.cells[error.rows, :, RETURN] = np.nan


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


def _tolerances(predictor: Predictor, schema: Schema, given: Any) -> Tolerances:
    names = [*(factor.name for factor in schema.factors if factor.labels is None), "return_to_go"]
    own = given if isinstance(given, Mapping) else dict.fromkeys(names * (given is not None), given)
    for name, value in own.items():
        if name not in names or not value >= 0:
            raise ValueError(
                f"A tolerance is 0 or more, for one of {preview(names)}; not {name!r}: {value!r}"
            )
    return {**abilities_of(predictor).tolerances, **own}
