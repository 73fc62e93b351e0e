"""One run on DoorKey: train a model, and score it on all eight tasks."""

from __future__ import annotations

import time
from dataclasses import dataclass
from functools import cache

import numpy as np

from .. import masks
from ..evaluation import Exam
from ..exact import Exact
from ..markov import Counted
from ..masks import Scheme
from ..model import Model
from ..predictor import Beliefs, Predictor
from ..training import Recipe, train
from ..worlds.doorkey import DoorKey
from ..worlds.tables import Tables
from .released import RELEASED_TASKS
from .runner import Job, Rows

MIXED = ("random", "partial", "all", "onward", "onward", "opening", "outcome")
# Schemes go by name, so that a job is plain data.
OTHER_SCHEMES: dict[str, Scheme] = {
    "mixed": masks.mixture(*MIXED),
    **{
        f"mixed, no {left_out}": masks.mixture(*(name for name in MIXED if name != left_out))
        for left_out in masks.EXTRAS
    },
    "fixed 15%": masks.fixed_rate(0.15),
    "fixed 50%": masks.fixed_rate(0.5),
}
# These tasks need so many times more test episodes for the same standard error.
NOISIER = {"future": 3, "past": 3, "forward": 10, "inverse": 10}


@dataclass(frozen=True, kw_only=True)
class Run(Job):
    """Training, validation and test episodes come from three different seeds.

    Attributes:
        scheme: a scheme's name, or ``"counted"`` for the counted Markov model.
        seed: of the training data, the weights and the masks.
        released: use the teacher and the masks of the authors' code.
        test: the test episodes for a cloning task. At 0, only the validation loss is reported.
        keep: keep the model.
    """

    scheme: str
    recipe: Recipe = Recipe()
    trajectories: int = 500
    seed: int = 0
    released: bool = False
    splice: bool = False
    validation: int = 1000
    validation_seed: int = 1000
    test: int = 3000
    test_seed: int = 2000
    keep: bool = False

    def world(self) -> Tables:
        return _world(self.released)

    def run(self, parent: Model | None) -> tuple[Rows, Model | None]:
        world = self.world()
        data = world.sample(self.trajectories, seed=self.seed)
        if self.scheme == "counted":
            return self.scores(Counted(data)), None
        schemes = {**OTHER_SCHEMES, **(RELEASED_TASKS if self.released else {})}
        seed = self.validation_seed + self.seed
        began = time.thread_time()
        model = train(
            data,
            schemes.get(self.scheme, self.scheme),
            validation=world.sample(self.validation, seed=seed) if self.validation else None,
            init=parent,
            splice=self.splice,
            recipe=self.recipe,
            seed=self.seed,
            progress=False,
        )
        if model.about["interrupted"]:
            raise KeyboardInterrupt  # half a run must never be kept as a whole one
        facts = {"best_step": model.about["best_step"], "training_s": time.thread_time() - began}
        rows = self.scores(model) if self.test else [{"validation": model.history.validation.min()}]
        return [row | facts for row in rows], model if self.keep else None

    def scores(self, predictor: Predictor) -> Rows:
        """For each task: loss, Bayes floor, excess, and the standard error of the excess."""
        rows = []
        test = _test(self.world(), self.released, self.test, self.test_seed)
        for task, (exam, truth) in test.items():
            answers = exam.answers(predictor)
            gaps = exam.excess(answers, truth)
            rows.append(
                {
                    "task": task,
                    "loss": exam.loss(answers).mean(),
                    "floor": exam.loss(truth).mean(),
                    "excess": gaps.mean(),
                    "error": gaps.std(ddof=1) / np.sqrt(len(gaps)),
                }
            )
        return rows


@dataclass(frozen=True, kw_only=True)
class MoodyRun(Run):
    """A run in a world where the recorded state is not Markov."""

    def world(self) -> Tables:
        return moody_world()


@cache
def _world(released: bool) -> Tables:
    return DoorKey(teacher="released" if released else "paper").tables


@cache
def moody_world() -> Tables:
    """The teacher is keen (β = 3) or contrary (β = -1) all episode, and no token says which."""
    keen, contrary = DoorKey(beta=3).tables, DoorKey(beta=-1).tables
    both = {
        name: np.concatenate([getattr(keen, name), getattr(contrary, name)])
        for name in ("start", "policy", "next_state", "probability", "reward", "tokens")
    }
    both["start"] /= 2
    both["next_state"][len(keen.start) :] += len(keen.start)
    return Tables(keen.schema, keen.horizon, **both)


@cache
def _test(world: Tables, released: bool, size: int, seed: int) -> dict[str, tuple[Exam, Beliefs]]:
    """The one test that every model sits, with the true answers."""
    exact, tasks = Exact(world), RELEASED_TASKS if released else masks.TASKS
    drawn = {}
    for task, scheme in tasks.items():
        episodes = size * NOISIER.get(task, 1)
        exam = Exam.draw(world.sample(episodes, seed=seed), scheme, exact.context, episodes, seed)
        drawn[task] = exam, exam.answers(exact)
    return drawn
