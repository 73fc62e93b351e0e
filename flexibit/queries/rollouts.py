"""Acting: the predictor chooses each action, and the world answers with the next state."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ..data.schema import Schema, preview, whole
from ..data.snippets import END, RETURN, REWARD, Snippets, clash
from ..data.trajectories import Trajectories
from ..heads import Head
from ..predictor import ImpossibleEvidence, Predictor, abilities_of, need
from ..records import NEVER, ON, Record
from ..windows import cut, recall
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
    how, parts = drawing(None if greedy else rng), []
    with simulate(world, predictor.schema, len(queries), rng) as simulator:
        _check_fit(predictor.schema, simulator.schema)
        steps = _steps(predictor.schema, simulator, steps)
        within = _tolerances(predictor, simulator.schema, tolerance)
        for i in range(0, len(queries), simulator.width):
            batch = queries[i : i + simulator.width]
            wanted = gather(batch, simulator.schema, steps + simulator.schema.final_state)
            starts = simulator.reset(wanted.tokens[:, 0, : len(simulator.schema.states)])
            found = _run(_steering(predictor, batch, wanted.steps), simulator, starts, how, allowed)
            parts.append(replace(found, met=satisfied(wanted, found, within)))
    return Trajectories.join(parts)


def _steering(predictor: Predictor, queries: list[Query], steps: int) -> Record:
    """The queries, as the record that the predictor will act from."""
    wanted = gather(queries, predictor.schema, steps)
    if abilities_of(predictor).coherent:  # it can tell an impossible query before anything is tried
        predictor.predict(wanted.distinct()[0])
    wanted.tokens[:, 0, predictor.schema.is_state] = 0  # the world will give a whole first state
    return Record.of(predictor, prepared(predictor, wanted, acting=True))


def _run(
    record: Record, simulator: Simulator, starts: np.ndarray, how: Choose, allowed: Rule | None
) -> Trajectories:
    """What happens is kept twice: in the world's tokens, and in the predictor's record."""
    mine, theirs = record.schema, simulator.schema
    cells, size, states = record.cells, record.lengths[0], len(mine.states)
    real = np.full((len(starts), size, len(mine.factors)), np.nan)
    real[:, 0, :states] = starts
    rewards = np.full(real.shape[:2], np.nan)
    lengths, terminated = record.lengths.copy(), np.zeros(len(starts), bool)
    running = np.arange(len(starts))
    for t in range(size - theirs.final_state):
        rows = record.offsets[running] + t
        cells[rows, :states] = theirs.translate(real[running, t], mine.states)
        seen = zip(real[running, t], cells[rows], strict=True)
        options = [options_in(allowed, theirs, mine, *each) for each in seen] if allowed else None
        act(record, rows, how, options)
        actions = mine.translate(cells[rows], theirs.actions)
        sent, after, paid, ended, truncated = simulator.step(running, actions)
        real[running, t, states:], rewards[running, t], cells[rows, REWARD] = sent, paid, paid
        cells[rows, states:END] = theirs.translate(real[running, t], mine.actions)
        if t + 1 < size:
            real[running, t + 1, :states] = after
            cells[rows + 1, RETURN] = cells[rows, RETURN] - paid
        terminated[running], lengths[running[ended | truncated]] = ended, min(t + 2, size)
        if len(running := running[~(ended | truncated)]) == 0:
            break
    schema = replace(theirs, rewards=True)
    return Trajectories.from_padded(schema, real, rewards, lengths, terminated)


def act(record: Record, rows: np.ndarray, how: Choose, options: list[np.ndarray] | None) -> None:
    """Write an action into each of these rows. ``options`` has those allowed there, ``[K, A]``."""
    predictor, states = record.predictor, len(record.schema.states)
    order = [group for group in groups(predictor)[1] if group != [END]]
    # A short window holds only the next goal. Where one can hold a whole episode, it sees them all.
    sees_all = record.able.glances and (record.schema.longest or NEVER) <= predictor.context
    is_pinned = record.nearest(rows, ON, range(len(record.schema.factors))).min(1) < NEVER
    whole = is_pinned & sees_all & ("goal" in record.able.skills)
    for some, cutter in (np.flatnonzero(whole), cut), (np.flatnonzero(~whole), recall):
        if len(some):
            window, now = cutter(record, rows[some])
            choose = among(how, [options[i] for i in some], window, now) if options else how
            despite_luck(partial(fill, predictor, order=order, how=choose), window, now)
            record.cells[rows[some], states:END] = window.tokens[np.arange(len(some)), now, states:]


def despite_luck(ask: Callable[..., Any], evidence: Snippets, now: np.ndarray) -> Any:
    """Ask, and where bad luck has put the conditions out of reach, ask again without them."""
    try:
        return ask(evidence, now)
    except ImpossibleEvidence as error:
        ahead = error.rows[:, None] & (np.arange(evidence.steps) > now[:, None])
        evidence.tokens[ahead] = evidence.goal[error.rows] = np.nan
        evidence.cells[error.rows, :, RETURN] = np.nan
    return ask(evidence, now)


def among(how: Choose, options: list[np.ndarray], window: Snippets, now: np.ndarray) -> Choose:
    """Choose each factor of an action so that the whole can still be one of the options."""

    def choose(head: Head, belief: np.ndarray, rows: np.ndarray, column: int) -> np.ndarray:
        allowed = np.zeros_like(belief)
        for i, row in enumerate(rows):
            so_far = window.tokens[row, now[row], -options[row].shape[1] :]
            fitting = options[row][~clash(options[row], so_far).any(1)]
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
    found = np.zeros((len(listed), len(mine.actions)))
    for tokens, action in zip(found, listed, strict=True):
        tokens[:] = [factor.token(part) for factor, part in zip(mine.actions, action, strict=True)]
    if len(found := found[~clash(found, pinned).any(1)]) == 0:
        what = "the action that the query pins" if listed else "every action"
        raise ValueError(f"The rule in allowed= forbids {what} in the state {state}")
    return found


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
