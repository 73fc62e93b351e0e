"""The three masks in which the authors' code departs from the paper, as custom schemes."""

from ..masks import TASKS, Grid, Mask, Scheme


def goal(g: Grid) -> Mask:
    """The last action is never the target."""
    i = g.pick(0, g.k - 1)
    return Mask(g.history(i) | g.state & (g.t == g.k), target=g.action & (g.t == i))


def past(g: Grid) -> Mask:
    """One time in ten, nothing is shown."""
    i = g.pick(1, g.k + 1)
    return Mask(shown=g.t >= i, target=g.t < i)


def inverse(g: Grid) -> Mask:
    """At i = 0 the index wraps, and the last state is predicted from the first."""
    i = g.pick(0, g.k - 1)
    before = (i - 1) % (g.k + 1)
    shown = g.state & (g.t == i) | g.action & (g.t == before)
    return Mask(shown, target=g.state & (g.t == before))


RELEASED_TASKS: dict[str, Scheme] = {**TASKS, "goal": goal, "past": past, "inverse": inverse}
