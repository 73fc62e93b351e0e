"""What a model has been taught, and what it needs to be shown: how much history, and the clock."""

from collections.abc import Mapping
from typing import TypeVar

import numpy as np

from ..data.episodes import Episodes
from ..data.snippets import END, REWARD
from ..evaluation import Exam
from ..masking import targets
from ..records import Record
from ..windows import before_acting
from .model import Model

T = TypeVar("T")
WORTHWHILE = 0.02  # nats


def skills_in(model: Model, exam: Exam) -> set[str]:
    """What masks like these teach."""
    batch, mask, is_state = exam.batch, exam.mask, model.schema.is_state
    shown, target = np.asarray(mask.shown.any(-1)), mask.target.any(-1)
    later = shown & (np.cumsum(target, 1) > target) & model.shape.looks_ahead
    parts = mask.shown[:, :, is_state], mask.shown[:, :, ~is_state]
    asked, paid = ~np.isnan(targets(exam.schema, batch, mask)), np.any(mask.show_rewards, 1)
    found = {
        "states": mask.target[:, :, is_state],
        "actions": mask.target[:, :, ~is_state],
        "return": mask.show_return,
        "partial": [(part != part[:, :, :1]).any() for part in parts],
        "goal": later,
        "waypoints": later & (np.arange(batch.steps) < batch.lengths[:, None] - 1),
        "late": shown.any(1) & ~shown[:, 0] & model.shape.looks_ahead,
        "far": mask.show_goal,
        "ends": asked[..., END],
        "rewards": asked[..., REWARD],
        "accounts": paid & mask.show_return,
        "feedback": paid & ~np.asarray(mask.show_return),
    }
    return {skill for skill, where in found.items() if np.any(where)}


def least_needed(losses: Mapping[T, np.ndarray]) -> T:
    """The first setting that no other clearly beats, from the losses of the same held-out cases."""
    best = min(losses.values(), key=np.mean)
    gains = {setting: own - best for setting, own in losses.items()}
    bars = {k: max(WORTHWHILE, 3 * gain.std() / len(gain) ** 0.5) for k, gain in gains.items()}
    return next(setting for setting, gain in gains.items() if not gain.mean() > bars[setting])


def memory_losses(model: Model, held_out: Episodes, cases: int) -> dict[int, np.ndarray]:
    """For each memory, ``[cases]``: the loss on an action, from the windows that a rollout has."""
    actions = range(len(model.schema.states), len(model.schema.factors))
    (record, rows), losses = Record.of_data(model, held_out), {}
    rows = np.random.default_rng(0).permutation(rows[record.shows(rows)[:, actions].all(1)])[:cases]
    if len(rows) == 0:  # then nothing speaks for forgetting
        return {model.context: np.zeros(1)}
    heads, real = record.able.heads, record.cells[rows]
    for memory in np.unique(np.geomspace(1, model.context, 16).round().astype(int)).tolist():
        model.memory = memory
        window, now = before_acting(record.copy(), rows)  # a copy reads the new memory
        found = model.predict_at(window, np.arange(len(rows)) * window.steps + now, actions)
        log_p = [heads[c].log_prob(found[i], real[:, c]) for i, c in enumerate(actions)]
        losses[memory] = -np.sum(log_p, 0)
    return losses
