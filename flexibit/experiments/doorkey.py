"""A trial on DoorKey, where fresh episodes are free and the true answers are known."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache

import numpy as np

from .. import masks
from ..data.trajectories import Trajectories
from ..evaluation import Exam
from ..exact import Exact
from ..masks import Scheme
from ..worlds.doorkey.world import DoorKey
from ..worlds.tables import Tables
from .figure6 import Test, Trial, fingerprint_of
from .released import RELEASED_TASKS

EXTRA = ("outcome", "onward", "onward", "story", "story", "opening")
MIXED = (*["random"] * 3, "partial", *["all"] * 3, *EXTRA)
# These tasks need so many times more test episodes for the same standard error.
NOISIER = {"future": 3, "past": 3, "forward": 10, "inverse": 10}


@dataclass(frozen=True, kw_only=True)
class DoorKeyTrial(Trial):
    """Training, validation and test episodes come from three different seeds.

    Attributes:
        released: use the teacher and the masks of the authors' code.
    """

    stored_as = "Run"
    trajectories: int = 500
    released: bool = False
    validation: int = 1000
    validation_seed: int = 1000
    test_seed: int = 2000

    def world(self) -> Tables:
        return _world(self.released)

    def episodes(self) -> tuple[Trajectories, Trajectories | None]:
        world, seed = self.world(), self.validation_seed + self.seed
        validation = world.sample(self.validation, seed=seed) if self.validation else None
        return world.sample(self.trajectories, seed=self.seed), validation

    def exams(self) -> Test:
        """A fine-tuned model is only ever judged on its own task, so it sits no other."""
        drawn = _test(self.world(), self.released, self.test, self.test_seed)
        return {self.scheme: drawn[self.scheme]} if self.parent else drawn

    def masks(self) -> str | Scheme:
        """Schemes go by name, so that a job is plain data."""
        if self.scheme == "mixed":
            return masks.mixture(*MIXED)
        if self.scheme.startswith("fixed"):
            return masks.fixed_rate(int(self.scheme.strip("fixed %")) / 100)
        return RELEASED_TASKS.get(self.scheme, self.scheme) if self.released else self.scheme

    @property
    def fingerprint(self) -> str:
        schemes = [] if self.scheme == "counted" else [self.masks()]
        schemes += _tasks(self.released).values() if self.test else []
        return super().fingerprint + "".join(
            _fingerprint(masks.named(each))[:4] for each in schemes
        )


@dataclass(frozen=True, kw_only=True)
class MoodyTrial(DoorKeyTrial):
    """A trial in a world where the recorded state is not Markov."""

    stored_as = "MoodyRun"

    def world(self) -> Tables:
        return moody_world()


def _tasks(released: bool) -> dict[str, Scheme]:
    return RELEASED_TASKS if released else masks.TASKS


@cache
def _fingerprint(scheme: Scheme) -> str:
    data = _world(False).sample(256)
    return fingerprint_of(scheme, data.schema, data.snippets(10))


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
def _test(world: Tables, released: bool, size: int, seed: int) -> Test:
    exact, drawn = Exact(world), {}
    for task, scheme in _tasks(released).items():
        episodes = size * NOISIER.get(task, 1)
        exam = Exam.draw(world.sample(episodes, seed=seed), scheme, exact.context, episodes, seed)
        drawn[task] = exam, exam.answers(exact)
    return drawn
