"""The successor paper's Maze2D table, and what each ingredient of our default is worth there.

The chapter is *A maze, and the rivals*.
"""

from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np
import pandas as pd

from .. import masks
from ..data.snippets import Mask
from ..data.trajectories import Trajectories
from ..inference.sampling import sample
from ..models.backbones import Shape
from ..models.model import Model
from ..models.recipe import Recipe
from ..policies.rollouts import rollout
from ..queries.query import Query, queries_from
from ..worlds.maze import NAMES, Maze, clear_of_walls, ends_near, teacher
from .jobs import Job, Jobs, Read, Rows

SEEDS = 3
EPISODES = 900
STARTS = 200
TEST_SEED = 5000
# One schedule for every row, ending where it ends: no checkpoint is ever chosen.
RECIPE = Recipe(rate=0.012, decay=0.05, anneal=True, context=5)
STEPS = {"transformer": 8800, "causal": 8800, "mlp": 4300, "gru": 7100, "all": 5300, "random": 4700}
"""By backbone, or for a mixture by its name: the steps that take as long as our default does, on
the processor that made the stored table."""
TASKS = {"bc": "cloning", "reward": "reward"}
BOTH = masks.mixture("bc", "reward")


def each_step(g: masks.Grid) -> Mask:
    """Cloning and reward conditioning, with the return brought up to date at every step."""
    return replace(g.apply(BOTH), accounts=True)


@cache
def recorded(episodes: int, seed: int, hide_goal: bool = False) -> tuple[Trajectories, None]:
    env = Maze(hide_goal)
    return Trajectories.from_env(env, teacher(env, seed), episodes, seed=seed), None


def ambitious_queries(data: Trajectories, test: Trajectories) -> list[Query]:
    """For each test start, a tenth more return than the most similar training episode got."""
    known, asked = (each.tokens[each.offsets][:, each.schema.is_state] for each in (data, test))
    nearest = np.linalg.norm(asked[:, None] - known, axis=-1).argmin(1)
    return [Query(return_to_go=1.1 * total) for total in data.returns[nearest]]


def returns(model: Model, tasks: list[str], imagined: int = 0) -> Rows:
    """Roll out from starts that the teacher also plays, and imagine paths from some of them."""
    seed = model.about["seed"]
    data, _ = recorded(EPISODES, seed)
    test, _ = recorded(STARTS, TEST_SEED + seed)
    facts = {"teacher": test.returns.mean()}
    if imagined:
        starts = queries_from(test.select(range(imagined)), [0])
        facts["clear of walls"] = clear_of_walls(sample(model, starts, seed=seed)).mean()
    asked = {"bc": [Query()] * STARTS, "reward": ambitious_queries(data, test)}
    rows = []
    for task in tasks:
        played = rollout(model, Maze, asked[task], seed=TEST_SEED + seed)
        rows.append({"task": TASKS[task], "return": played.returns.mean(), **facts})
    return rows


@cache
def default(seed: int) -> Job:
    settings = {"tasks": [*TASKS], "imagined": 100}
    return Job(returns, settings, data=recorded, size=EPISODES, seed=seed, keep=True)


def row_job(
    seed: int, scheme: Any, backbone: str = "transformer", share: float = 1, **job: Any
) -> Job:
    """A row that trains for this share of our default's time."""
    steps = round(share * STEPS.get(scheme, STEPS[backbone]))
    recipe = replace(RECIPE, steps=steps, shape=Shape(backbone=backbone))
    if "parent" in job:
        recipe = replace(recipe, rate=recipe.rate / 2)
    tasks = [scheme] if scheme in TASKS else [*TASKS]
    return Job(
        returns,
        {"tasks": tasks},
        data=recorded,
        size=EPISODES,
        scheme=scheme,
        recipe=recipe,
        seed=seed,
        **job,
    )


def defaults(read: Read) -> Jobs:
    for seed in range(SEEDS):
        ship = {"ship": "maze"} if seed == 0 else {}
        yield {"model": "Our default", "seed": seed, **ship}, default(seed)


def rivals(read: Read) -> Jobs:
    """The table's other rows. They are a stage apart, as the default does not affect them."""
    for seed in range(SEEDS):
        rows = [("Single-task", row_job(seed, task)) for task in TASKS]
        for name, scheme in ("Multi-task", "all"), ("Random masks", "random"):
            rows.append((name, row_job(seed, scheme)))
            # The other half of the time is for fine-tuning.
            parent = row_job(seed, scheme, share=0.5, keep=True)
            for task in TASKS:
                rows.append((f"{name}, fine-tuned", row_job(seed, task, share=0.5, parent=parent)))
        rows += [
            ("Bidirectional transformer", row_job(seed, BOTH)),
            ("MLP on the window", row_job(seed, BOTH, "mlp")),
            ("Decision-GPT", row_job(seed, BOTH, "causal")),
            ("Decision Transformer", row_job(seed, each_step, "causal")),
            ("Bidirectional GRU", row_job(seed, BOTH, "gru")),
        ]
        yield from (({"model": name, "seed": seed}, job) for name, job in rows)


def ingredients(read: Read) -> Jobs:
    """The default, with one change at a time."""
    usual = Recipe(steps=2900, rate=0.012, decay=0.05)
    changed = {
        "all ingredients": usual,
        "no practice in acting": replace(usual, acting=0),
        "steps in a row only": replace(usual, reach=10),
        "one normal, not a mixture": replace(usual, shape=Shape(components=1)),
    }
    settings = {"tasks": ["bc"], "imagined": 100}
    for name, recipe in changed.items():
        yield {"change": name}, Job(returns, settings, data=recorded, size=EPISODES, recipe=recipe)


def _paths(model: Model) -> Any:
    """Where the teacher and the model go, from the first few test starts."""
    taught = recorded(6, TEST_SEED)[0].to_frame().assign(who="teacher")
    cloned = rollout(model, Maze, n=6, seed=TEST_SEED).to_frame().assign(who="clone")
    steps = pd.concat([taught, cloned]).query("t % 4 == 0")
    return steps[["who", "episode", "t", *NAMES]].to_dict("records")


def paths(read: Read) -> Jobs:
    yield {}, Job(_paths, {}, parent=default(0))


def _steering(model: Model, hide_goal: bool) -> Rows:
    """How often the ball ends at a place, when a query names it and when none does."""
    seed = TEST_SEED + model.about["seed"]
    test, _ = recorded(STARTS, seed)
    own = test.tokens[test.offsets, 2:4]
    # Each episode borrows the goal of the one before, so these places are as hard to reach.
    places = {"the episode's goal": own, "another goal": np.roll(own, 1, axis=0)}
    play = partial(rollout, model, partial(Maze, hide_goal), seed=seed)
    unasked = play(n=STARTS)
    rows = []
    for name, place in places.items():
        asked = play([Query(x={-1: x}, y={-1: y}) for x, y in place])
        played = {"teacher": test, "not asked": unasked, "asked": asked}
        rows.append({"place": name} | {k: ends_near(v, place).mean() for k, v in played.items()})
    return rows


def goals(read: Read) -> Jobs:
    """The default, and the same on episodes whose states leave out the goal."""
    yield {"goal in the state": True}, Job(_steering, {"hide_goal": False}, parent=default(0))
    hidden = partial(recorded, hide_goal=True)
    job = Job(_steering, {"hide_goal": True}, data=hidden, size=EPISODES)
    yield {"goal in the state": False}, job
