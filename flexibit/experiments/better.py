"""A better model from the same 500 trajectories, and what each of its ingredients is worth."""

from __future__ import annotations

from dataclasses import replace

from ..masks import EXTRAS
from ..model import Shape
from ..training import Recipe
from .doorkey import MoodyRun, Run
from .sweep import Plan, Read

# Spliced episodes are too many to memorise, so this trades regularisation for depth and time.
BEST = Recipe(steps=10_000, rate=0.012, decay=0.03, anneal=True, shape=Shape(layers=4))
# The comparisons are many, so each gets as many steps as the default recipe takes.
SHORT = replace(BEST, steps=Recipe.steps)
SIZES = (50, 150, 500, 1500, 5000)


def best_run() -> Run:
    """It has no validation set: the 500 trajectories are all that it ever sees."""
    return Run(scheme="mixed", recipe=BEST, splice=True, validation=0, keep=True)


def _short() -> Run:
    return replace(best_run(), recipe=SHORT, keep=False)


def best(read: Read) -> Plan:
    yield {"model": "doorkey-best", "ship": "doorkey-best"}, best_run()


def ablations(read: Read) -> Plan:
    """One change at a time."""
    full = _short()
    changed = {
        "all ingredients": full,
        "no splicing": replace(full, splice=False),
        "2 layers, not 4": replace(full, recipe=replace(SHORT, shape=Shape())),
        "no annealing": replace(full, recipe=replace(SHORT, anneal=False)),
        "default weight decay": replace(full, recipe=replace(SHORT, decay=Recipe.decay)),
        **{f"no {name} masks": replace(full, scheme=f"mixed, no {name}") for name in EXTRAS},
        "random masks only": replace(full, scheme="random"),
        "fixed rate of 50% only": replace(full, scheme="fixed 50%"),
        "fixed rate of 15% only": replace(full, scheme="fixed 15%"),
    }
    for name, run in changed.items():
        yield {"change": name}, run


def data_size(read: Read) -> Plan:
    for size in SIZES:
        runs = {"plain": Run(scheme="random"), "best": _short(), "counted": Run(scheme="counted")}
        for name, run in runs.items():
            yield {"model": name, "trajectories": size}, replace(run, trajectories=size)


def memory(read: Read) -> Plan:
    """The best recipe with and without splicing, and counting, where the state is not Markov."""
    plain = MoodyRun(scheme="mixed", recipe=SHORT, test=1500)
    runs = {
        "as recorded": plain,
        "spliced": replace(plain, splice=True, validation=0),
        "counted": replace(plain, scheme="counted"),
    }
    for size in (500, 5000):
        for name, run in runs.items():
            yield {"model": name, "trajectories": size}, replace(run, trajectories=size)
