"""Figure 6 on a reader's own data, schemes and tasks."""

from __future__ import annotations

import hashlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ..data.schema import whole
from ..data.trajectories import Trajectories
from ..evaluation import Exam, Tasks, by_name
from ..masks import Scheme
from ..network.learning import Recipe
from ..network.training import FINE_TUNING, chosen_context, hold_out
from ..predictor import Predictor
from .figure6 import Test, Trial, fingerprint_of, regimes
from .runner import Batch, run_all, table_of


@dataclass(frozen=True, eq=False)
class Material:
    """A reader's data and schemes."""

    data: Trajectories
    test: Trajectories
    truth: Predictor | None
    schemes: Mapping[str, str | Scheme]
    tasks: Sequence[str]
    context: int

    @staticmethod
    def of(
        data: Trajectories,
        schemes: Tasks,
        tasks: Tasks,
        test: Trajectories | None = None,
        truth: Predictor | None = None,
        context: int | None = None,
    ) -> Material:
        if test is None:
            data, test = data.split(max(0.2, 1 / len(data)))
        test = test.conform(data.observed_schema())
        if truth is not None:
            data, test = data.conform(truth.schema), test.conform(truth.schema)
        mixtures, scored = by_name(schemes, data.schema), by_name(tasks, data.schema)
        taken = {*mixtures, *scored} & {"counted", "mixture"}
        if clash := taken | mixtures.keys() & {*scored, "specialist"}:
            raise ValueError(
                f"{clash.pop()!r} names two things; pass {{name: scheme}} to rename one"
            )
        context = chosen_context(data, context)
        return Material(data, test, truth, mixtures | scored, list(scored), context)

    @cached_property
    def draws(self) -> dict[str, str]:
        batch = self.data.snippets(self.context, np.resize(self.data.windows(self.context), 256))
        return {k: fingerprint_of(v, self.data.schema, batch) for k, v in self.schemes.items()}

    @cached_property
    def digest(self) -> str:
        """Of the episodes, the tasks, and what the truth says of a few of them."""
        tasks = [(task, self.draws[task]) for task in self.tasks]
        found = hashlib.sha256(repr([self.context, tasks]).encode())
        for each in self.data, self.test:
            found.update(repr(each.schema).encode())
            for array in each.tokens, each.rewards, each.lengths, each.terminated, each.truncated:
                found.update(np.nan_to_num(array.astype(float), nan=np.inf).tobytes())
        for _, truth in self.exams(64).values() if self.truth else ():
            found.update(b"".join(each.round(6).tobytes() for each in (truth or {}).values()))
        return found.hexdigest()

    def exams(self, size: int) -> Test:
        drawn = {
            t: Exam.draw(self.test, self.schemes[t], self.context, size, 0) for t in self.tasks
        }
        return {
            t: (exam, exam.answers(self.truth) if self.truth else None) for t, exam in drawn.items()
        }


@dataclass(frozen=True, kw_only=True)
class OwnTrial(Trial):
    material: Material = field(repr=False)

    def describe(self) -> dict[str, Any]:
        plain = Trial(**{k: v for k, v in vars(self).items() if k not in ("material", "parent")})
        facts = {"data": self.material.digest, "draws": self.material.draws[self.scheme]}
        return plain.describe() | facts | {"parent": self.parent and self.parent.key}

    def episodes(self) -> tuple[Trajectories, Trajectories]:
        return hold_out(self.material.data, self.material.context, self.seed)

    def exams(self) -> Test:
        return self.material.exams(self.test)

    def masks(self) -> str | Scheme:
        return self.material.schemes[self.scheme]

    def context(self) -> int:
        return self.material.context


def sweep(
    data: Trajectories,
    *,
    seeds: int | Iterable[int] = 3,
    schemes: Tasks = ("all", "random"),
    tasks: Tasks = None,
    backbones: str | Sequence[str] | None = None,
    truth: Predictor | None = None,
    test: Trajectories | None = None,
    context: int | None = None,
    recipe: Recipe = Recipe(),
    snippets: int = 2000,
    runs: str | Path = "flexibit-results/runs",
    workers: int | None = None,
    scheduler: str | None = None,
    device: str = "cpu",
    progress: bool = True,
) -> pd.DataFrame:
    """Run Figure 6's regimes on any data: specialists, mixtures, and fine-tuned mixtures.

    Args:
        data: the episodes. For each seed, another tenth of them decides when to stop.
        seeds: how many, or which.
        schemes: the mixtures: names or schemes of your own, as a list or ``{name: scheme}``.
        tasks: those to specialise in and score on, likewise. By default, the paper's.
        backbones: those to try; see :class:`Shape`. After the first, each adds its name to the
            regime's, as in ``"random, gru"``.
        truth: an :class:`Exact`, if there is one. Then the table has the floor and the excess too.
        test: the episodes to score on. By default a fifth of ``data`` is held out.
        context: as for :func:`train`.
        recipe: for every model. Fine-tuning takes a third of its steps, at a lower rate.
        snippets: how many each task is scored on.
        runs: the folder where each run is kept as it finishes, so that a repeated call carries on.
        workers: local processes; by default one for each core.
        scheduler: the address of a Dask scheduler, to use in their place.
        device: where to train, such as ``"cuda"``.
        progress: show a progress bar.

    Returns:
        A row for each model and task, ready for ``paper.figure6`` and ``verdicts.verdicts``.
    """
    material = Material.of(data, schemes, tasks, test, truth, context)
    seeds = seeds if isinstance(seeds, Iterable) else range(whole("seeds", seeds))
    backbones = [backbones] if isinstance(backbones, str) else backbones or [recipe.shape.backbone]
    batch = list(trials(material, seeds, backbones, recipe, whole("snippets", snippets, 2)))
    jobs, label = [job for _, job in batch], "sweep" if progress else None
    done = run_all(
        jobs, Path(runs), workers=workers, scheduler=scheduler, device=device, label=label
    )
    return pd.DataFrame(table_of(batch, done))


def trials(
    material: Material,
    seeds: Iterable[int],
    backbones: Sequence[str] = ("transformer",),
    recipe: Recipe = Recipe(),
    snippets: int = 2000,
) -> Batch:
    """The jobs of a :func:`sweep`."""
    mixtures = [name for name in material.schemes if name not in material.tasks]
    for seed, backbone in product(seeds, backbones):
        base = OwnTrial(material=material, scheme="", seed=whole("seed", seed, 0), test=snippets)
        fresh = replace(recipe, shape=replace(recipe.shape, backbone=backbone))
        for labels, job in regimes(base, mixtures, material.tasks, partial(_for_regime, fresh)):
            regime = labels["regime"] + f", {backbone}" * (backbone != backbones[0])
            labels |= {"regime": regime, "backbone": backbone}
            yield {"trajectories": len(material.data), **labels}, job


def _for_regime(fresh: Recipe, regime: str, trained_on: str) -> Recipe:
    if not regime.endswith("+finetune"):
        return fresh
    rate = round(fresh.rate * FINE_TUNING.rate / Recipe.rate, 9)
    return replace(fresh, steps=max(fresh.steps // 3, 1), rate=rate)
