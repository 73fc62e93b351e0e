"""Running a model again with the same choices, which every method assumes gives the same run."""

import math
import random
import re
import sys
from collections import defaultdict
from typing import Any, NamedTuple

from .choices import Handler, Options, Program, Stop, in_a_model, pick, running

Choices = list[tuple[int, Options, int]]
"""For each: the index that was chosen, out of what, and by which line of code."""
UNREPEATABLE = (
    "The same choices gave two different runs, so the model or world has randomness of its own, or "
    "remembers earlier runs. Make every random choice with flip, uniform_draw, random_integer, "
    "categorical or draw, and remember one with mem. A world's moves must be certain."
)


class Trace(NamedTuple):
    choices: Choices
    score: float
    value: Any


class Rerun(Handler):
    """Runs a model again, and notes its choices.

    It makes the ``same`` choices first. After those, each line of code takes up the ``later``
    choices that it made last time, in order, and draws afresh when it has none left.

    Reruns that begin alike can share what is ``known``: a tree of the draws that they have made.
    In each node, ``None`` gives the next draw or else the finished trace, and an index gives the
    node that follows it. Draws that lead to a trace which is already there need no run.
    """

    most_choices = math.inf

    def __call__(self, model: Program, same: Choices, later: Choices, known: dict) -> Trace:
        self.node, drawn = known, []
        while type(found := known.get(None)) is tuple:
            drawn.append(self.draw(*found))
            known = known.setdefault(drawn[-1], {})
        if found is None:
            self.made, self.same, self.drawn = same.copy(), iter(same), iter(drawn)
            self.waiting: dict[int, Choices] = defaultdict(list)
            for choice in reversed(later):
                self.waiting[choice[2]].append(choice)
            value = self.run(model)
            found = self.node[None] = Trace(self.made, self.score, value)
        return found

    def choose(self, options: Options) -> int:
        for choice in self.same:
            return choice[0]
        waiting = self.waiting[line := sys._getframe(2).f_lineno]
        old = waiting.pop() if waiting else None
        if not old or (old[1] is not options and _shape(old[1]) != _shape(options)):
            if len(self.made) >= self.most_choices:
                raise Stop
            if (index := next(self.drawn, None)) is None:
                index, self.node[None] = self.draw(old, options), (old, options)
            old, self.node = (index, options, line), self.node.setdefault(index, {})
        self.made.append(old)
        return old[0]

    def draw(self, old: Any, options: Options) -> int:
        """If there is an old choice, use one of the random numbers that would have made it."""
        number = self.random()
        if old and isinstance(old[1], int):
            number = (old[0] + number) / old[1]
        elif old:
            number = old[1].edges[old[0]] - (1 - number) * old[1].probabilities[old[0]]
        return pick(number, options)


def _shape(options: Options) -> Any:
    return getattr(options, "edges", options)


def _seen(trace: Trace) -> Any:
    """All that shows of a run. Objects made afresh by each run differ only in their addresses."""
    asked = [(index, _shape(options)) for index, options, _ in trace.choices]
    return asked, trace.score, re.sub(r" at 0x\w+", "", repr(trace.value))


def _global_generators() -> Any:
    """A draw from one of these shows in its state, even if it seldom changes the run."""
    numpy = sys.modules.get("numpy.random")
    return random.getstate(), numpy and numpy.get_state(legacy=False)["state"].get("pos")


def check_repeatable(model: Program) -> None:
    """Run the model twice with the same choices, many times over, and refuse any difference."""
    rerun, work, before = Rerun(random.Random(0).random), 0, None
    rerun.most_choices = 10_000  # an endless model is for the method to refuse
    for _ in range(2 if in_a_model() else 64):  # a nested model is checked again and again
        with running(rerun):
            first = rerun(model, [], [], {})
            before = before or _global_generators()  # once the model has imported what it needs
            if _seen(first) != _seen(rerun(model, [], first.choices, {})):
                raise ValueError(UNREPEATABLE)
        if (work := work + len(first.choices)) > 2000:
            break
    if _global_generators() != before:
        raise ValueError(UNREPEATABLE)
