"""Tasks as masks: each scheme says which tokens are shown and which are predicted.

A scheme takes a :class:`Grid`, which has the coordinates of B snippets of T steps and F factors,
and gives a :class:`Mask`. The paper's ten come first. Ours follow, and ``flexible`` mixes them.
"""

from dataclasses import replace

import numpy as np

from .data.schema import Schema, preview
from .data.snippets import Mask, Snippets
from .masking import Grid, Scheme, checked, fitted


def bc(g: Grid) -> Mask:
    """Behavioural cloning: given the history, predict the next action."""
    g.schema.need_actions("Cloning")
    i = g.pick(0, g.k)
    return Mask(shown=g.history(i), target=g.action & (g.t == i))


def goal(g: Grid) -> Mask:
    """Cloning, with the last state shown too."""
    mask = bc(g)
    return Mask(mask.shown | g.state & (g.t == g.end), mask.target)


def reward(g: Grid) -> Mask:
    """Cloning, with the return-to-go shown too."""
    g.schema.need_rewards("The reward task")
    mask = bc(g)
    return Mask(mask.shown, mask.target, show_return=True)


def waypoint(g: Grid) -> Mask:
    """Cloning, with every third state shown too."""
    mask = bc(g)
    return Mask(mask.shown | g.state & (g.t % 3 == 0), mask.target)


def future(g: Grid) -> Mask:
    """Given the history, predict everything after it."""
    shown = g.history(g.pick(0, g.k))
    return Mask(shown, target=~shown)


def past(g: Grid) -> Mask:
    """Given everything from step i on, predict everything before it."""
    i = g.pick(1, g.end)
    return Mask(shown=g.t >= i, target=g.t < i)


def forward(g: Grid) -> Mask:
    """Given one state and its action, predict the next state."""
    i = g.pick(0, g.k - 1)
    return Mask(shown=g.t == i, target=g.state & (g.t == i + 1))


def inverse(g: Grid) -> Mask:
    """Given one state and the action that led to it, predict the state before."""
    i = g.pick(1, g.k)
    shown = g.state & (g.t == i) | g.action & (g.t == i - 1)
    return Mask(shown, target=g.state & (g.t == i - 1))


def every_task(g: Grid) -> Mask:
    """The paper's ALL: each snippet gets one of the tasks."""
    return mixture(*tasks_for(g.schema))(g)


def random(g: Grid) -> Mask:
    """The paper's RND: hide each state and action at a rate drawn anew for each snippet."""
    rate = g.rng.random((g.shape[0], 1, 1))
    hidden = g.coins() < rate
    return Mask(shown=~hidden, target=hidden, show_return=g.chance(0.5))


def partial(g: Grid) -> Mask:
    """Random masking of single factors, so that a state may be shown in part."""
    rate = g.rng.random((g.shape[0], 1, 1))
    hidden = g.rng.random(g.shape) < rate
    return Mask(shown=~hidden, target=hidden, show_return=g.chance(0.5))


def onward(g: Grid) -> Mask:
    """What joint sampling asks: given the tokens so far and a few later ones, the next few."""
    snippets, steps, factors = g.shape
    place = g.t * factors + np.arange(factors)  # of each token, in the order of sampling
    cut = g.pick(0, steps * factors - 1)
    shown = (place < cut) | (g.coins() < g.rng.random((snippets, 1, 1)) ** 3 / 2)
    return Mask(shown, ~shown & (place < cut + 2 * factors), g.chance(0.5))


def opening(g: Grid) -> Mask:
    """Given one factor of the first state, predict the others. Other masks rarely ask this."""
    first = g.state & (g.t == 0)
    shown = first & (np.arange(g.shape[2]) == g.pick(0, len(g.schema.states) - 1))
    return Mask(shown, first & ~shown, g.chance(0.25))


def outcome(g: Grid) -> Mask:
    """Future inference with the return shown, which teaches what a return means."""
    mask = future(g)
    return Mask(mask.shown, mask.target, show_return=True)


def owed(g: Grid) -> Mask:
    """The reward task, mostly late in the window, and with the rewards so far shown."""
    i = np.max([g.pick(0, g.k) for _ in range(3)], 0)
    return Mask(g.history(i), g.action & (g.t == i), show_return=True, accounts=True)


def between(g: Grid) -> Mask:
    """Hide one stretch of steps, and predict it from both sides."""
    one, other = g.pick(0, g.k), g.pick(0, g.k)
    hidden = (np.minimum(one, other) <= g.t) & (g.t <= np.maximum(one, other))
    return Mask(shown=~hidden, target=hidden)


def unrecorded(g: Grid) -> Mask:
    """Hide some factors at every step, or at most steps, and predict them from the others."""
    snippets, _, factors = g.shape
    columns = g.rng.random((snippets, 1, factors)) < g.rng.random((snippets, 1, 1)) / 2
    columns |= np.arange(factors) == g.pick(0, factors - 1)
    hidden = columns & (g.rng.random((*g.shape[:2], 1)) < 2 * g.rng.random((snippets, 1, 1)))
    return Mask(shown=~hidden, target=hidden)


def story(g: Grid) -> Mask:
    """Like ``onward``, but keeping account of the rewards, and at times with a far goal."""
    mask = onward(g)
    goal = g.part_of_state() & g.chance(0.25)[:, None]
    return replace(mask, show_return=g.chance(0.35), show_goal=goal, accounts=True)


def act(g: Grid) -> Mask:
    """What a rollout asks: the next action, given the last few states, a goal and a return.

    Past actions stay hidden, or a model learns to repeat itself and ignores the goal. For the same
    reason, part of the state is often hidden beside a goal or a return, and at times all but the
    present one is. An action's factors are chosen in turn, each given those before it.
    """
    g.schema.need_actions("Acting")
    snippets, _, factors = g.shape
    i = np.where(g.start == 0, g.pick(0, g.k), g.k)  # later on, the present is the last slot
    chosen = np.arange(factors) < len(g.schema.states) + g.pick(0, len(g.schema.actions) - 1)
    has_goal, has_return, forgets = g.chance(0.45), g.chance(0.45), g.chance(0.3)
    plain = has_goal & has_return & g.chance(0.7)  # cloning is the slowest of these to be learned
    has_goal, has_return = has_goal & ~plain, has_return & ~plain
    blind = (has_goal | has_return) & g.chance(0.5)
    hidden = blind[:, None, None] & (g.rng.random((snippets, 1, factors)) < 0.5)
    hidden = hidden | forgets[:, None, None] & (g.t < i)
    shown = g.state & (g.t <= i) & ~hidden | g.action & chosen & (g.t == i)
    goal = g.part_of_state() & has_goal[:, None]
    mask = Mask(shown, ~chosen & (g.t == i), has_return, goal, accounts=True, general=True)
    return replace(mask, show_rewards=(g.t < i)[:, :, 0] & has_return[:, None])


def flexible(g: Grid) -> Mask:
    """The default: all kinds of inference, at times with rewards among the evidence.

    Its masks are ``general``, so training adds :func:`act`, on short windows of its own.
    """
    shares = {random: 2, partial: 1, unrecorded: 1, every_task: 2, between: 2, story: 3}
    mask = mixture(*(scheme for scheme, share in shares.items() for _ in range(share)))(g)
    # A reward is mostly known once the next state is. In a table with gaps, any may be.
    arrived = np.pad(mask.shown[:, 1:, 0], [(0, 0), (0, 1)])
    known = np.where(g.chance(0.5)[:, None], arrived, g.rng.random(g.shape[:2]) < 0.9)
    as_evidence = g.chance(0.65) & ~np.asarray(mask.show_return)
    return replace(mask, show_rewards=known & as_evidence[:, None], general=True)


def fixed_rate(rate: float) -> Scheme:
    """Random masking at one fixed rate, as in BERT.

    Args:
        rate: the chance that each state and each action is hidden.

    Returns:
        The scheme.
    """

    def fixed(g: Grid) -> Mask:
        hidden = g.coins() < rate
        return Mask(shown=~hidden, target=hidden, show_return=g.chance(0.5))

    return fixed


def mixture(*schemes: str | Scheme) -> Scheme:
    """Give each snippet one of several schemes, uniformly.

    Args:
        schemes: names or functions. List one twice to draw it twice as often.

    Returns:
        The scheme.
    """

    def mixed(g: Grid) -> Mask:
        # Every scheme masks every snippet, and each snippet then takes all its fields from one.
        masks = [vars(checked(named(scheme), g)).values() for scheme in schemes]
        choice = g.rng.integers(len(masks), size=g.shape[0]), np.arange(g.shape[0])
        return Mask(*(np.stack(parts)[choice] for parts in zip(*masks, strict=True)))

    return mixed


def _by_name(*schemes: Scheme) -> dict[str, Scheme]:
    return {scheme.__name__: scheme for scheme in schemes}


TASKS = _by_name(bc, goal, reward, waypoint, future, past, forward, inverse)
SCHEMES = {**TASKS, "all": every_task, "random": random}
"""The paper's: its eight tasks, and its two ways to train for them all."""
EXTRAS = _by_name(
    partial, onward, opening, outcome, owed, between, unrecorded, story, act, flexible
)
"""Schemes that the paper does not have."""


def tasks_for(schema: Schema) -> list[str]:
    """The tasks that data can pose.

    Args:
        schema: of the data.

    Returns:
        The tasks' names. Four of them need actions, and one of those needs rewards.
    """
    tasks = TASKS if schema.actions else ["future", "past", "forward", "inverse"]
    return [task for task in tasks if schema.rewards or task != "reward"]


def named(scheme: str | Scheme) -> Scheme:
    known = SCHEMES | EXTRAS
    if isinstance(scheme, str) and scheme not in known:
        raise ValueError(f"Unknown scheme {scheme!r}; the names are {preview(list(known), 24)}")
    return known[scheme] if isinstance(scheme, str) else scheme


def draw(scheme: str | Scheme, schema: Schema, batch: Snippets, rng: np.random.Generator) -> Mask:
    """Draw a mask for each snippet.

    Args:
        scheme: a scheme, or its name.
        schema: of the data.
        batch: the snippets.
        rng: a NumPy generator.

    Returns:
        A mask at full size. Gaps and padding are neither shown nor predicted.
    """
    g = Grid(schema, batch, rng)
    return fitted(checked(named(scheme), g), g, batch)
