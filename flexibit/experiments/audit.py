"""A better model from the same 500 trajectories, and what each of its ingredients is worth."""

from __future__ import annotations

from dataclasses import replace

from ..network.backbones import BACKBONES, Shape
from ..network.learning import Recipe
from .doorkey import DoorKeyTrial, MoodyTrial
from .runner import Batch
from .tuning import Read

# Spliced episodes are too many to memorise, so this trades regularisation for depth and time.
BEST = Recipe(
    steps=5300,
    batch=384,
    rate=0.02,
    decay=0.04,
    momentum=0.9,
    anneal=True,
    spliced_episodes=1_000_000,
    smooth_splices=True,
    shape=Shape(layers=4),
)
# The comparisons are many, so each sees as many snippets as the default recipe does.
SHORT = replace(
    BEST, steps=Recipe.steps, batch=Recipe.batch, spliced_episodes=Recipe.spliced_episodes
)
SIZES = (50, 500, 5000)


def best_trial() -> DoorKeyTrial:
    """It has no validation set: the 500 trajectories are all that it ever sees."""
    return DoorKeyTrial(scheme="mixed", recipe=BEST, splice=True, validation=0, keep=True)


def _short() -> DoorKeyTrial:
    return replace(best_trial(), recipe=SHORT, keep=False)


def best(read: Read) -> Batch:
    yield {"model": "doorkey-best", "ship": "doorkey-best"}, best_trial()


def ablations(read: Read) -> Batch:
    """One change at a time."""
    full = _short()
    changed = {
        "all ingredients": full,
        "no splicing": replace(full, splice=False),
        "no smoothing": replace(full, recipe=replace(SHORT, smooth_splices=False)),
        "2 layers, not 4": replace(full, recipe=replace(SHORT, shape=Shape())),
        "random masks only": replace(full, scheme="random"),
        "fixed rate of 50% only": replace(full, scheme="fixed 50%"),
        "fixed rate of 15% only": replace(full, scheme="fixed 15%"),
    }
    for name, run in changed.items():
        yield {"change": name}, run


def backbones(read: Read) -> Batch:
    """The plain recipe on random masks, with each way of mixing the timesteps."""
    shapes = {name: Shape(backbone=name) for name in BACKBONES}
    for name, shape in (shapes | {"gru, 1 layer": Shape(layers=1, backbone="gru")}).items():
        yield {"backbone": name}, DoorKeyTrial(scheme="random", recipe=Recipe(shape=shape))


def data_size(read: Read) -> Batch:
    for size in SIZES:
        runs = {
            "plain": DoorKeyTrial(scheme="random"),
            "best": _short(),
            "counted": DoorKeyTrial(scheme="counted"),
        }
        for name, run in runs.items():
            yield {"model": name, "trajectories": size}, replace(run, trajectories=size)


def memory(read: Read) -> Batch:
    """The best recipe with and without splicing, and counting, where the state is not Markov."""
    plain = MoodyTrial(scheme="mixed", recipe=SHORT, test=1500)
    runs = {
        "as recorded": plain,
        "spliced": replace(plain, splice=True, validation=0),
        "counted": replace(plain, scheme="counted"),
    }
    for size in (500, 5000):
        for name, run in runs.items():
            yield {"model": name, "trajectories": size}, replace(run, trajectories=size)
