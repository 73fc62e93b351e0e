"""The successor paper's Maze2D table, and what each ingredient of our default is worth there."""

from __future__ import annotations

import time
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np
import pandas as pd
from gymnasium.vector import SyncVectorEnv

from .. import masks
from ..data.snippets import Mask
from ..data.trajectories import Trajectories
from ..network.backbones import Shape
from ..network.encoding import Encoding
from ..network.learning import Recipe
from ..network.model import Model
from ..network.training import train
from ..queries.joint import sample
from ..queries.query import Query, queries_from
from ..queries.rollouts import rollout
from ..worlds.maze import NAMES, Maze, clear_of_walls, teacher
from .runner import Batch, Job, Rows
from .tuning import Read

SEEDS, EPISODES, STARTS, TEST_SEED = 3, 900, 200, 5000
# One schedule for every row, ending where it ends: no checkpoint is ever chosen.
RECIPE = Recipe(steps=2000, rate=0.012, decay=0.05, anneal=True)
INGREDIENT_SEEDS = 1
TASKS = {"bc": "cloning", "reward": "reward"}


def both(g: masks.Grid) -> Mask:
    """Cloning and reward conditioning."""
    return masks.mixture("bc", "reward")(g)


def each_step(g: masks.Grid) -> Mask:
    """The same, with the return brought up to date at every step."""
    return replace(both(g), accounts=True)


def one_lesson(g: masks.Grid) -> Mask:
    """The default's masks, with no short snippets for acting: it acts on the whole context."""
    return masks.mixture("flexible", each_step)(g)


SCHEMES = {"both": both, "each step": each_step, "one lesson": one_lesson}


class Plain(Encoding):
    """Numbers go in as they are, with no sines and cosines."""

    def _fine(self, *given: Any) -> np.ndarray:
        return 0 * super()._fine(*given)


@cache
def recorded(episodes: int, seed: int) -> Trajectories:
    env = Maze()
    return Trajectories.from_env(env, teacher(env, seed), episodes, seed=seed)


@cache
def _mazes() -> SyncVectorEnv:
    return SyncVectorEnv([Maze] * 100, copy=False)


@dataclass(frozen=True, kw_only=True)
class MazeTrial(Job):
    """Train on the teacher's episodes, and roll out from starts that the teacher also plays.

    Attributes:
        without: a part of the encoding to leave out: ``"waves"``, ``"drifts"`` or ``"atoms"``.
        imagines: also sample paths from those starts, and count those that keep out of the walls.
    """

    scheme: str = "flexible"
    recipe: Recipe | None = None
    context: int | None = None
    without: str = ""
    imagines: bool = False
    tasks: tuple[str, ...] = ("bc", "reward")
    seed: int = 0
    keep: bool = False

    def run(self, parent: Model | None, device: str = "cpu") -> tuple[Rows, Model | None]:
        data, test = recorded(EPISODES, self.seed), recorded(STARTS, TEST_SEED + self.seed)
        if self.without:
            parts, shape = vars(Encoding.fit(data, 10)), (self.recipe or RECIPE).shape
            if self.without != "waves":
                parts[self.without] = {}
            encoding = (Plain if self.without == "waves" else Encoding)(**parts)
            parent = Model(data.observed_schema(), encoding, 10, shape, self.seed)
        began, scheme = time.thread_time(), SCHEMES.get(self.scheme, self.scheme)
        options: dict[str, Any] = {
            "recipe": self.recipe,
            "context": self.context,
            "seed": self.seed,
        }
        model = train(data, scheme, init=parent, device=device, progress=False, **options)
        facts = {"teacher": test.returns.mean(), "training_s": time.thread_time() - began}
        if self.imagines:
            dreams = sample(model, queries_from(test.select(range(50)), [0]), seed=self.seed)
            facts["clear of walls"] = clear_of_walls(dreams).mean()
        # Reward conditioning asks for a tenth more than the most similar training episode got.
        starts = [each.tokens[each.offsets][:, each.schema.is_state] for each in (test, data)]
        nearest = np.linalg.norm(starts[0][:, None] - starts[1], axis=-1).argmin(1)
        asked = {
            "bc": [Query()] * STARTS,
            "reward": [Query(return_to_go=1.1 * r) for r in data.returns[nearest]],
        }
        rows = []
        for task in self.tasks:
            found = rollout(model, _mazes(), asked[task], seed=TEST_SEED + self.seed)
            rows.append({"task": TASKS[task], "return": found.returns.mean(), **facts})
        return rows, model if self.keep else None


@dataclass(frozen=True, kw_only=True)
class Paths(Job):
    """Where the teacher and the parent's model go, from the first few test starts."""

    def run(self, parent: Model | None, device: str = "cpu") -> tuple[Rows, None]:
        assert parent is not None
        found = {
            "teacher": recorded(6, TEST_SEED),
            "clone": rollout(parent, Maze, n=6, seed=TEST_SEED),
        }
        tables = [data.to_frame().query("t % 4 == 0").assign(who=k) for k, data in found.items()]
        rows: Any = pd.concat(tables)[["who", "episode", "t", *NAMES]].to_dict("records")
        return rows, None


def default(seed: int) -> MazeTrial:
    return MazeTrial(seed=seed, keep=True)


def table(read: Read) -> Batch:
    for seed in range(SEEDS):
        base, rows = MazeTrial(recipe=RECIPE, context=5, seed=seed), []
        rows += [("Single-task", replace(base, scheme=task, tasks=(task,))) for task in TASKS]
        for name, scheme in ("Multi-task", "all"), ("Random masks", "random"):
            rows.append((name, parent := replace(base, scheme=scheme, keep=True)))
            tuned = replace(base, parent=parent, recipe=replace(RECIPE, steps=600, rate=0.006))
            rows += [(f"{name}, fine-tuned", replace(tuned, scheme=t, tasks=(t,))) for t in TASKS]
        for name, backbone, scheme in [
            ("Bidirectional transformer", "transformer", "both"),
            ("MLP", "mlp", "both"),
            ("Decision-GPT", "causal", "both"),
            ("Decision Transformer", "causal", "each step"),
            ("Bidirectional GRU", "gru", "both"),
        ]:
            recipe = replace(RECIPE, shape=Shape(backbone=backbone))
            rows.append((name, replace(base, scheme=scheme, recipe=recipe)))
        yield (
            {"model": "Our default", "seed": seed} | ({} if seed else {"ship": "maze"}),
            default(seed),
        )
        yield from (({"model": name, "seed": seed}, job) for name, job in rows)


def ingredients(read: Read) -> Batch:
    """One change at a time, on the table's schedule."""
    for seed in range(INGREDIENT_SEEDS):
        full = MazeTrial(recipe=RECIPE, tasks=("bc",), imagines=True, seed=seed)
        one_normal = replace(RECIPE, shape=Shape(components=1))
        changed = {
            "all ingredients": full,
            "acting on ten steps, not two": replace(full, scheme="one lesson"),
            "no sines and cosines": replace(full, without="waves"),
            "no first guess": replace(full, without="drifts"),
            "one normal, not a mixture": replace(full, recipe=one_normal, without="atoms"),
        }
        yield from (({"change": name, "seed": seed}, job) for name, job in changed.items())


def paths(read: Read) -> Batch:
    yield {}, Paths(parent=default(0))
