"""Figure 6 on any data: train in every regime, and score each model on every task."""

from __future__ import annotations

import hashlib
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from .. import masks
from ..data.schema import Schema, whole
from ..data.snippets import Snippets
from ..data.trajectories import Trajectories
from ..evaluation import Answers, Exam, Tasks, by_name
from ..markov import Counted
from ..masks import Scheme
from ..network.learning import Recipe
from ..network.model import Model
from ..network.training import DEFAULT_CONTEXT, FINE_TUNING, hold_out, train
from ..predictor import Predictor
from .runner import Batch, Job, Rows, run_all, table_of

Test = Mapping[str, tuple[Exam, Answers | None]]
"""By task: the one exam that every model sits, and the true answers if they are known."""


def fingerprint_of(scheme: str | Scheme, schema: Schema, batch: Snippets) -> str:
    """A digest of the masks that a scheme draws, by which stored results are seen to be stale."""
    parts = vars(masks.draw(scheme, schema, batch, np.random.default_rng(0))).values()
    return hashlib.sha256(
        b"".join(np.packbits(p).tobytes() for p in parts if np.any(p))
    ).hexdigest()[:8]


@dataclass(frozen=True, kw_only=True)
class Trial(Job):
    """Train one model, and score it on every task.

    Attributes:
        scheme: a scheme's name, or ``"counted"`` for the counted Markov model.
        seed: of the training data, the weights and the masks.
        test: the size of the test. At 0, only the validation loss is reported.
        keep: keep the model.
    """

    scheme: str
    recipe: Recipe = Recipe()
    seed: int = 0
    splice: bool = False
    test: int = 3000
    keep: bool = False

    def episodes(self) -> tuple[Trajectories, Trajectories | None]:
        """Those to train on, and those to stop by."""
        raise NotImplementedError

    def exams(self) -> Test:
        raise NotImplementedError

    def masks(self) -> str | Scheme:
        return self.scheme

    def context(self) -> int | None:
        return None

    def run(self, parent: Model | None, device: str = "cpu") -> tuple[Rows, Model | None]:
        data, validation = self.episodes()
        if self.scheme == "counted":
            return self.scores(Counted(data)), None
        began = time.thread_time()
        model = train(
            data,
            self.masks(),
            validation=validation,
            init=parent,
            context=self.context(),
            splice=self.splice,
            recipe=self.recipe,
            seed=self.seed,
            device=device,
            progress=False,
        )
        if model.about["interrupted"]:
            raise KeyboardInterrupt  # half a run must never be kept as a whole one
        facts = {"best_step": model.about["best_step"], "training_s": time.thread_time() - began}
        rows = self.scores(model) if self.test else [{"validation": model.history.validation.min()}]
        return [row | facts for row in rows], model if self.keep else None

    def scores(self, predictor: Predictor) -> Rows:
        """For each task: the loss, the Bayes floor and excess if known, and a standard error."""
        rows = []
        for task, (exam, truth) in self.exams().items():
            answers = exam.answers(predictor)
            scored = exam.loss(answers)
            row = {"task": task, "loss": scored.mean()}
            if truth is not None:
                scored = exam.excess(answers, truth)
                row |= {"floor": exam.loss(truth).mean(), "excess": scored.mean()}
            rows.append(row | {"error": scored.std(ddof=1) / np.sqrt(len(scored))})
        return rows


def regimes(
    base: Trial,
    mixtures: Iterable[str],
    tasks: Sequence[str],
    recipe_for: Callable[[str, str], Recipe],
    specialists: bool = True,
) -> Batch:
    """Each mixture, each fine-tuned to each task, and each task alone.

    ``recipe_for`` is told the regime, and the task or else ``"mixture"``.
    """

    def trial(regime: str, trained_on: str, **changes: Any) -> tuple[dict[str, Any], Trial]:
        job = replace(base, recipe=recipe_for(regime, trained_on), **changes)
        return {
            "regime": regime,
            "trained_on": trained_on,
            "seed": job.seed,
            "rate": job.recipe.rate,
        }, job

    for mixture in mixtures:
        labels, parent = trial(mixture, "mixture", scheme=mixture, keep=True)
        yield labels, parent
        yield from (
            trial(f"{mixture}+finetune", task, scheme=task, parent=parent) for task in tasks
        )
    yield from (trial("specialist", task, scheme=task) for task in tasks if specialists)


@dataclass(frozen=True, eq=False)
class Material:
    """A reader's data and schemes."""

    data: Trajectories
    test: Trajectories
    truth: Predictor | None
    schemes: Mapping[str, str | Scheme]
    tasks: Sequence[str]
    context: int

    @cached_property
    def draws(self) -> dict[str, str]:
        batch = self.data.snippets(self.context, np.resize(self.data.windows(self.context), 256))
        return {k: fingerprint_of(v, self.data.schema, batch) for k, v in self.schemes.items()}

    @cached_property
    def digest(self) -> str:
        """Of the episodes, the tasks, and what the truth says of a few of them."""
        found = hashlib.sha256(
            repr([self.context, [(t, self.draws[t]) for t in self.tasks]]).encode()
        )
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
        plain = Trial(
            scheme=self.scheme,
            recipe=self.recipe,
            seed=self.seed,
            splice=self.splice,
            test=self.test,
            keep=self.keep,
        )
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
    batch = list(
        trials(data, seeds, schemes, tasks, backbones, truth, test, context, recipe, snippets)
    )
    where: dict[str, Any] = {"workers": workers, "scheduler": scheduler, "device": device}
    done = run_all(
        [job for _, job in batch], Path(runs), label="sweep" if progress else None, **where
    )
    return pd.DataFrame(table_of(batch, done))


def trials(
    data: Trajectories,
    seeds: int | Iterable[int] = 3,
    schemes: Tasks = ("all", "random"),
    tasks: Tasks = None,
    backbones: str | Sequence[str] | None = None,
    truth: Predictor | None = None,
    test: Trajectories | None = None,
    context: int | None = None,
    recipe: Recipe = Recipe(),
    snippets: int = 2000,
) -> Batch:
    """The jobs of a :func:`sweep`."""
    if test is None:
        data, test = data.split(max(0.2, 1 / len(data)))
    test = test.conform(data.observed_schema())
    if truth is not None:
        data, test = data.conform(truth.schema), test.conform(truth.schema)
    mixtures, scored = by_name(schemes, data.schema), by_name(tasks, data.schema)
    if clash := (mixtures.keys() & {*scored, "specialist"}) | (
        {*mixtures, *scored} & {"counted", "mixture"}
    ):
        raise ValueError(f"{clash.pop()!r} names two things; pass {{name: scheme}} to rename one")
    context = whole(
        "context", min(DEFAULT_CONTEXT, data.lengths.max()) if context is None else context
    )
    material = Material(data, test, truth, mixtures | scored, list(scored), context)
    listed = [backbones] if isinstance(backbones, str) else backbones or [recipe.shape.backbone]
    for seed in seeds if isinstance(seeds, Iterable) else range(whole("seeds", seeds)):
        for place, backbone in enumerate(listed):
            fresh = replace(recipe, shape=replace(recipe.shape, backbone=backbone))
            rate = recipe.rate * FINE_TUNING.rate / Recipe.rate
            tuned = replace(fresh, steps=max(recipe.steps // 3, 1), rate=round(rate, 9))
            base = OwnTrial(
                material=material,
                scheme="",
                seed=whole("seed", seed, 0),
                test=whole("snippets", snippets, 2),
            )

            def recipe_for(regime: str, _: str, choices: Any = (fresh, tuned)) -> Recipe:
                return choices[regime.endswith("+finetune")]

            for labels, job in regimes(base, mixtures, material.tasks, recipe_for):
                regime = labels["regime"] + f", {backbone}" * (place > 0)
                yield (
                    {"trajectories": len(data), **labels, "regime": regime, "backbone": backbone},
                    job,
                )
