"""How far back a model needs to look when it chooses an action."""

from __future__ import annotations

import numpy as np

from .. import masks
from ..data.snippets import Mask
from ..data.trajectories import Trajectories
from ..evaluation import Exam
from .model import Model


def note_memory(model: Model, data: Trajectories, validation: Trajectories | None) -> None:
    """Set the skills that say so.

    ``"glance"``: rollouts look at the last two states only. ``"reflex"``: so do samples, since
    earlier steps tell no more. ``"markov"``: with a goal or a return, the present state is enough.
    """
    if validation is None and data.lengths.max() <= model.context:
        return
    if _state_says_it_all(data):
        model.skills |= {"markov"}
    if not _has_memory(model, data if validation is None else validation):
        model.skills |= {"reflex"}
    elif validation is not None:  # what seems memory in the training data may be memorising
        # A real-valued action is much like the last one, but a model that acts on that ignores its
        # goal. So there, the earlier states must tell more by themselves.
        is_discrete = all(factor.labels for factor in model.schema.actions)
        if is_discrete or _has_memory(model, validation, actions=False):
            model.skills -= {"glance"}


def _state_says_it_all(data: Trajectories) -> bool:
    """Whether the state is all numbers, and its last change adds little to a linear forecast."""
    if any(factor.labels for factor in data.schema.states):
        return False
    rows, states = np.flatnonzero(data.timesteps >= 2)[:100_000], data.schema.is_state
    before, now, after = (data.tokens[rows - back] for back in (2, 1, 0))
    table = np.c_[(after - now)[:, states], (now - before)[:, states], now]
    table, size = table[~np.isnan(table).any(1)], states.sum()
    if len(table) < 10 * table.shape[1]:
        return False
    table = (table - table.mean(0)) / np.maximum(table.std(0), 1e-12)
    change = table[:, :size]
    with_last, without = (
        (change - given @ np.linalg.lstsq(given, change)[0]).var(0) + 0.01
        for given in (table[:, size:], table[:, 2 * size :])
    )
    return bool((with_last > 0.8 * without).all())


def _has_memory(model: Model, held_out: Trajectories, actions: bool = True) -> bool:
    """Whether earlier steps tell clearly more of the next choice than a glance back does."""
    data, losses = held_out.conform(model.schema), []
    rows = np.random.default_rng(0).permutation(len(data.tokens))[:4000]
    for size in min(masks.GLANCE, model.context), model.context:
        now = np.minimum(data.timesteps[rows], size - 1)
        batch = data.snippets(size, rows - now)

        def next_action(g: masks.Grid, i: np.ndarray = now[:, None, None]) -> Mask:
            shown = g.state | (actions and g.k >= masks.GLANCE)
            return Mask(g.history(i) & shown, g.action & (g.t == i))

        mask = masks.draw(next_action, data.schema, batch, np.random.default_rng(0))
        exam = Exam(data.schema, batch, mask)
        losses.append(exam.loss(exam.answers(model)))
    gain = losses[0] - losses[1]
    return bool(gain.mean() > max(0.01, 3 * gain.std() / len(gain) ** 0.5))
