"""Acting better than the data did: the return is one more column, and its targets are backed up."""

import copy
from collections import deque
from collections.abc import Iterator
from dataclasses import replace
from itertools import cycle

import numpy as np
from tqdm import tqdm

from ..data.snippets import END, GOES_ON, RETURN, TERMINATED, Snippets
from ..data.trajectories import Trajectories
from ..predictor import need
from ..records import Record, readable
from ..windows import before_acting
from .learning import Batch, descend
from .model import Model
from .recipe import Recipe

VALUES = Recipe(steps=5000, batch=256, rate=0.006, decay=0.02, average=10, anneal=True)
POLICY = replace(VALUES, steps=800)
REFRESH = 10  # the steps from one backup to the next
SUPPORT = 0.1  # an action untried in a state must be this likely there, beside the likeliest


def improve(
    model: Model,
    data: Trajectories,
    *,
    discount: float = 0.99,
    seed: int = 0,
    progress: bool = True,
) -> Model:
    """Learn to act better than the data did, from the data alone.

    Asking a model for a high return picks the episodes that were lucky. This learns instead what
    each action is worth on average, if the best ones follow it (fitted Q-iteration), and then
    teaches a copy of the model to take the best action that the data support.

    Args:
        model: one that was trained on the data. It is left as it was.
        data: episodes with rewards, and actions that are labels. They may have gaps. The state,
            over the model's ``memory``, should hold all that matters for what follows.
        discount: how much a reward counts for each step that it lies ahead. Below 1, it keeps a
            policy from putting a reward off for ever.
        seed: of the batches.
        progress: show a progress bar.

    Returns:
        A model that only acts. It refuses goals, returns and questions about states.
    """
    model.schema.need_actions("Improving")
    for schema in data.schema, model.schema:
        schema.need_rewards("Improving")
    need(model, "actions", "Improving keeps to the actions that the model finds likely")
    if real := [factor.name for factor in model.schema.actions if factor.labels is None]:
        raise ValueError(f"Improving compares every action, and {real[0]!r} is continuous")
    if not 0 <= discount <= 1:
        raise ValueError(f"discount must lie between 0 and 1, not {discount!r}")
    data, rng = readable(model, data.with_past()[0], strict=True), np.random.default_rng(seed)
    critic, better, states = copy.deepcopy(model), copy.deepcopy(model), len(model.schema.states)
    record, rows = Record.of_data(model, data)

    # A situation is what the model remembers at a step, whenever that step comes.
    back = np.arange(1 - model.memory, 1)
    recent = data.tokens[(rows[:, None] + back).clip(0)]
    recent[data.timesteps[:, None] + back < 0] = np.nan
    recent[:, -2 if model.abilities.glances else -1 :, states:] = np.nan
    situations, at = Snippets.of(recent).distinct()
    is_whole = ~np.isnan(data.tokens[:, :states]).any(1)
    acted = ~np.isnan(data.tokens[:, states:]).any(1)
    actions, did = np.unique(data.tokens[acted, states:], axis=0, return_inverse=True)
    move = np.full(len(rows), -1)  # a situation and an action, as one number
    move[acted] = at[acted] * len(actions) + did

    # After an end there is nothing to come. After a cut there is, so the next state must be known.
    is_last, ends = data.cells[:, END] > GOES_ON, data.cells[:, END] == TERMINATED
    ends |= np.roll(ends & ~acted & model.schema.final_state, -1) & ~is_last
    usable = acted & is_whole & ~np.isnan(data.rewards) & (ends | np.roll(is_whole, -1) & ~is_last)
    if len(np.unique(data.rewards[usable])) < 2 and not (ends.any() and data.rewards[usable].any()):
        raise ValueError(
            "No two steps whose outcome is known differ in their reward. If episodes are paid at "
            "a last step that ends them, read them with terminated=True."
        )
    moves, move_of, counts = np.unique(move[usable], return_inverse=True, return_counts=True)
    paid, after, goes_on = data.rewards[usable], np.roll(at, -1)[usable], ~ends[usable]

    # It may choose what was tried in a situation, and what the model thinks likely there.
    example = np.unique(at, return_index=True)[1]
    window, now = before_acting(record, rows[example])
    slots = np.arange(len(now)) * window.steps + now
    beliefs = model.predict_at(window, slots, range(states, len(model.schema.factors)))
    likely = np.prod([each[:, actions[:, i].astype(int)] for i, each in enumerate(beliefs)], 0)
    supported = likely >= SUPPORT * likely.max(1, keepdims=True)
    supported.flat[moves] = True

    def trying(chosen: np.ndarray) -> Snippets:
        found = situations[chosen // len(actions)]
        found.tokens[:, -1, states:] = actions[chosen % len(actions)]
        return found

    def values(some: np.ndarray) -> np.ndarray:
        """``[situations, actions]``, with -inf for an action that the data do not support."""
        found = np.full(supported[some].shape, -np.inf)
        row, action = np.nonzero(supported[some])
        last = np.arange(1, len(row) + 1) * len(back) - 1
        (worth,) = critic.predict_at(trying(some[row] * len(actions) + action), last, [RETURN])
        found[row, action] = worth[:, 0]
        return found

    def backups() -> Iterator[Batch]:
        chance = counts**0.5
        while True:
            picked = rng.choice(len(moves), REFRESH * VALUES.batch, p=chance / chance.sum())
            steps = np.flatnonzero(np.isin(move_of, picked))
            nexts, which = np.unique(after[steps], return_inverse=True)
            worth = paid[steps] + discount * goes_on[steps] * values(nexts).max(1)[which]
            tried = trying(moves[picked])
            wanted = np.full(tried.cells.shape, np.nan)
            wanted[:, -1, RETURN] = np.bincount(move_of[steps], worth)[picked] / counts[picked]
            yield from Batch.split(critic, tried, wanted, critic.clock, REFRESH)

    def choices() -> Iterator[Batch]:
        best = actions[values(np.arange(len(situations))).argmax(1)]
        known = np.flatnonzero(acted & is_whole)
        chance = np.bincount(at[known])[at[known]] ** -0.5
        # Each situation is also taught as a start, so that its action does not hang on the time.
        starts = Record.of(model, situations)
        for source, where in cycle([(starts, starts.last[starts.offsets[at]]), (record, rows)]):
            picked = rng.choice(known, REFRESH * POLICY.batch, p=chance / chance.sum())
            window, now = before_acting(source, where[picked])
            wanted = np.full(window.cells.shape, np.nan)
            wanted[np.arange(len(now)), now, states:END] = best[at[picked]]
            yield from Batch.split(better, window, wanted, better.clock, REFRESH)

    for learner, batches, recipe in (critic, backups(), VALUES), (better, choices(), POLICY):
        steps = descend(learner, [(1, batches)], recipe)
        deque(tqdm(steps, total=recipe.steps, disable=not progress, unit="step", leave=False), 0)
    kept = model.skills & {"acting", "partial", "feedback"}
    better.skills = kept | {"actions", "improved"}
    better.about = model.about | {"improved": {"discount": discount, "seed": seed}}
    return better
