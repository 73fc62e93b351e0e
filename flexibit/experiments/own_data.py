"""Figure 6 on a reader's own data, schemes and tasks."""

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd

from ..data.schema import whole
from ..data.trajectories import Trajectories
from ..evaluation import Exam, Tasks, by_name
from ..network.recipe import FINE_TUNING, Recipe
from ..network.training import hold_out
from ..predictor import Predictor
from .figure6 import Test, regimes, scores
from .jobs import Batch, Job
from .runner import run_all, table_of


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
    seeds = seeds if isinstance(seeds, Iterable) else range(whole("seeds", seeds))
    backbones = [backbones] if isinstance(backbones, str) else backbones or [recipe.shape.backbone]
    if test is None:
        data, test = data.split(max(0.2, 1 / len(data)))
    recipe = replace(recipe, context=context or recipe.context)
    snippets = whole("snippets", snippets, 2)
    batch = list(trials(data, test, schemes, tasks, seeds, backbones, truth, recipe, snippets))
    jobs = [job for _, job in batch]
    run = partial(run_all, workers=workers, scheduler=scheduler, device=device)
    done = run(jobs, Path(runs), label="sweep" if progress else None)
    return pd.DataFrame(table_of(batch, done))


def trials(
    data: Trajectories,
    test: Trajectories,
    schemes: Tasks,
    tasks: Tasks,
    seeds: Iterable[int],
    backbones: Sequence[str] = ("transformer",),
    truth: Predictor | None = None,
    recipe: Recipe = Recipe(),
    snippets: int = 2000,
) -> Batch:
    """The jobs of a :func:`sweep`. Its exams are drawn here, once."""
    schema = data.observed_schema() if truth is None else truth.schema
    data, test = data.conform(schema), test.conform(schema)
    mixtures, scored = by_name(schemes, schema), by_name(tasks, schema)
    for name in [*mixtures, *scored]:
        if name == "mixture" or (name in mixtures and name in [*scored, "specialist"]):
            raise ValueError(f"{name!r} names two things; pass {{name: scheme}} to rename one")
    context = Recipe.for_data(data, "random", recipe=recipe).context or 1
    drawn = {name: Exam.draw(test, task, context, snippets, 0) for name, task in scored.items()}
    exams = {name: (e, [*e.answers(truth)] if truth else None) for name, e in drawn.items()}
    base = Job(partial(scores, exams), {}, lambda _, seed: hold_out(data, 0.1, seed))
    base = replace(base, about=_digest(data, test, exams))
    slower = round(recipe.rate * FINE_TUNING.rate / Recipe.rate, 9)
    for seed, backbone in product(seeds, backbones):
        fresh = replace(recipe, context=context, shape=replace(recipe.shape, backbone=backbone))
        tuning = replace(fresh, steps=max(fresh.steps // 3, 1), rate=slower)
        seeded = replace(base, recipe=fresh, seed=whole("seed", seed, 0))
        for labels, job in regimes(seeded, tuning, mixtures, scored, {}):
            if backbone != backbones[0]:
                labels["regime"] += f", {backbone}"
            yield {"trajectories": len(data), **labels, "backbone": backbone}, job


def _digest(data: Trajectories, test: Trajectories, exams: Test) -> str:
    """It moves with any cell of the data, any mask of an exam, and any true answer."""
    arrays, beliefs = [data.cells], []
    for exam, truth in exams.values():
        arrays += [exam.batch.show(exam.mask).cells, exam.mask.target]
        beliefs += [belief.round(6) for *_, belief in truth or ()]
    found = hashlib.sha256(repr([data.schema.factors, list(exams)]).encode())
    for array in *arrays, test.cells, *beliefs:
        found.update(np.nan_to_num(array, nan=np.inf).tobytes())
    return found.hexdigest()
