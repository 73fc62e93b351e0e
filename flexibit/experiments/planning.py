"""The planning chapters' long runs: what each method costs, and the list-world model."""

from __future__ import annotations

import itertools
import math
import random
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..exact import Exact
from ..network.backbones import Shape
from ..network.learning import Recipe
from ..network.model import Model
from ..network.training import train
from ..planning import ListWorld, NotFound, Plans, TableWorld, plan
from ..planning.learned import random_plans
from ..queries.joint import sample
from ..queries.marginal import marginals
from ..queries.query import Query
from ..queries.rollouts import rollout
from ..worlds.doorkey.layout import MOVES
from ..worlds.doorkey.world import DoorKey
from .audit import best_trial
from .runner import Batch, Job, Rows
from .tuning import Read, heatmap

START, GOAL = {"agent": (2, 4), "key": (1, 3)}, {"agent": (4, 2), "key": (4, 2)}
GOAL_QUERY = Query(**{name: {0: START[name], 9: GOAL[name]} for name in START})  # type: ignore[arg-type]


def targets(length: int, count: int, seed: int = 0) -> list[str]:
    rng = random.Random(f"{length} {seed}")
    return ["".join(rng.choices(ListWorld.symbols, k=length)) for _ in range(count)]


def held_out() -> list[str]:
    """The note's ``abcd`` and 59 other lists, which no training plan reaches or passes through."""
    every = ["".join(each) for each in itertools.product(ListWorld.symbols, repeat=4)]
    return ["abcd", *random.Random(0).sample([each for each in every if each != "abcd"], 59)]


def _timed(attempt: Callable[..., Any], *args: Any, **options: Any) -> tuple[Any, float]:
    """The answer, or None if the method gave up, and the processor seconds."""
    began = time.thread_time()
    try:
        with warnings.catch_warnings(action="ignore"):
            found = attempt(*args, **options)
    except NotFound:
        found = None
    return found, time.thread_time() - began


def _evidence_ratio(found: Plans | None, symbols: int) -> float:
    if found is None or found.log_evidence is None:
        return math.nan
    return math.exp(found.log_evidence - ListWorld().log_evidence(symbols))


@dataclass(frozen=True, kw_only=True)
class Solve(Job):
    """One method on random list-world targets of one length."""

    method: str
    length: int
    samples: int
    count: int = 10

    def run(self, parent: Model | None, device: str = "cpu") -> tuple[Rows, None]:
        rows = []
        for seed, target in enumerate(targets(self.length, self.count)):
            found, seconds = _timed(
                plan, ListWorld(), target, self.method, samples=self.samples, check=False, seed=seed
            )
            ratio = _evidence_ratio(found, self.length)
            rows.append({"solved": int(bool(found)), "seconds": seconds, "evidence_ratio": ratio})
        return rows, None


def scaling(read: Read) -> Batch:
    """Each method goes on until it has stopped solving anything."""
    methods = {"rejection": (1, 6), "exact": (1, 100), "mcmc": (50_000, 30), "smc": (1000, 100)}
    for method, (samples, longest) in methods.items():
        for length in 2, 3, 4, 5, 6, 8, 10, 14, 20, 30, 50, 100:
            if length <= longest:
                job = Solve(method=method, length=length, samples=samples)
                yield {"method": method, "length": length}, job


@dataclass(frozen=True, kw_only=True)
class Proposer(Job):
    """Train on random list-world plans, and propose plans for targets of each length."""

    draws: int = 1_500_000
    recipe: Recipe = Recipe(steps=3000, rate=0.012, decay=0.03, anneal=True, shape=Shape(layers=3))
    proposals: int = 500
    seed: int = 0

    def run(self, parent: Model | None, device: str = "cpu") -> tuple[Rows, Model]:
        world, began = ListWorld(), time.thread_time()
        data = random_plans(world, self.draws, held_out=set(held_out()), seed=self.seed)
        model = train(
            data, "goal", recipe=self.recipe, seed=self.seed, device=device, progress=False
        )
        if model.about["interrupted"]:
            raise KeyboardInterrupt
        rows, training_s = [], time.thread_time() - began
        for length in range(1, model.context):
            for seed, target in enumerate(held_out() if length == 4 else targets(length, 12)):
                options = {
                    "samples": self.proposals,
                    "proposal": model,
                    "check": False,
                    "seed": seed,
                }
                found, seconds = _timed(plan, world, target, "importance", **options)
                facts = found.diagnostics if found else {}
                rows.append(
                    {
                        "length": length,
                        "target": target,
                        "hit_rate": facts.get("hit rate", 0),
                        "effective_share": facts.get("effective sample size", 0) / self.proposals,
                        "evidence_ratio": _evidence_ratio(found, length) if found else 0,
                        "seconds": seconds / self.proposals,
                        "training_s": training_s,
                    }
                )
        return rows, model


def list_world(read: Read) -> Batch:
    yield {"ship": "listworld"}, Proposer()


@dataclass(frozen=True, kw_only=True)
class GoalQuery(Job):
    """How far one method's action marginals are from the exact ones, on one DoorKey query."""

    method: str
    budgets: tuple[int, ...]
    weight: float = 10
    seeds: int = 10

    def run(self, parent: Model | None, device: str = "cpu") -> tuple[Rows, None]:
        world = DoorKey()
        truth, rows = marginals(Exact(world), GOAL_QUERY)["action"][:-1], []
        for budget, seed in itertools.product(self.budgets, range(self.seeds)):
            found, seconds = _timed(self.actions, world, parent, budget, seed)
            distance = 1.0 if found is None else abs(found - truth).sum(1).mean() / 2
            rows.append({"budget": budget, "seed": seed, "seconds": seconds, "distance": distance})
        return rows, None

    def actions(self, world: DoorKey, model: Model | None, budget: int, seed: int) -> Any:
        """``[9, 4]``: the distribution of each action that leads to the goal."""
        if model is None:
            board = TableWorld(world, START)
            found = plan(
                board, GOAL, self.method, weight=self.weight, samples=budget, check=False, seed=seed
            )
            index = {move: i for i, move in enumerate(MOVES)}
            plans = np.array([[index[move] for move in each] for each in found.probabilities])
            return np.average(np.eye(4)[plans], 0, list(found.probabilities.values()))
        if self.method == "one pass":
            return marginals(model, GOAL_QUERY)["action"][:-1]
        if self.method == "corrected":
            particles = round(
                budget**0.5 / 2
            )  # more samples cut the noise, more particles the bias
            episodes = sample(
                model,
                GOAL_QUERY,
                n=budget // particles,
                particles=particles,
                correct_with=world,
                seed=seed,
            )
        else:
            episodes = rollout(model, world, GOAL_QUERY, n=budget, greedy=False, seed=seed)
        hits = episodes["action"][episodes.met, :-1]
        return np.eye(4)[hits].mean(0) if len(hits) else None


def goal_query(read: Read) -> Batch:
    steps = 300, 1000, 3000, 10_000, 30_000, 100_000
    searches = {
        "rejection": GoalQuery(method="rejection", budgets=(1, 3, 10, 30, 100, 300, 1000, 3000)),
        "SMC": GoalQuery(method="smc", budgets=(30, 100, 300, 1000, 3000, 10_000, 30_000)),
        "MCMC, weight 10": GoalQuery(method="mcmc", budgets=steps),
        "MCMC, weight 1": GoalQuery(method="mcmc", budgets=steps, weight=1),
    }
    for name, search in searches.items():
        yield {"name": name, "method": search.method}, search
    plain = next(job for labels, job in heatmap(read, 500) if "ship" in labels)
    for name, parent in ("doorkey", plain), ("doorkey-best", best_trial()):
        for method, each in ("one pass", (1,)), ("rollouts", (10, 30, 100, 300, 1000)):
            job = GoalQuery(parent=parent, method=method, budgets=each)
            yield {"name": name, "method": method}, job
    job = GoalQuery(
        parent=best_trial(),
        method="corrected",
        budgets=(30, 100, 300, 1000, 3000, 10_000, 30_000),
        seeds=5,
    )
    yield {"name": "doorkey-best, corrected", "method": "corrected"}, job
