"""Remake the shipped tables and weights, stage by stage."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import pandas as pd

from ..schema import preview
from ..storage import SHIPPED
from . import better, planning, results, runner, sweep
from .sweep import Plan, Read

STAGES: dict[str, Callable[[Read], Plan]] = {
    "tuning": sweep.tuning,
    "fine-tuning": sweep.fine_tuning,
    **{f"sweep-{size}": partial(sweep.heatmap, size=size) for size in sweep.SEEDS},
    "released": partial(sweep.heatmap, size=500, released=True),
    "best": better.best,
    "ablations": better.ablations,
    "data-size": better.data_size,
    "memory": better.memory,
    "list-world": planning.list_world,
    "scaling": planning.scaling,
    "goal-query": planning.goal_query,
}


def reproduce(
    stages: Sequence[str],
    out: Path,
    runs: Path,
    *,
    workers: int | None = None,
    scheduler: str | None = None,
) -> None:
    """Run the stages, or all of them, and write each one's table and models to ``out``.

    A stage that builds on an earlier table takes it from ``out``, or else the shipped one.
    """
    for name in stages:
        if name not in STAGES:
            raise ValueError(f"Unknown stage {name!r}; the stages are {preview(list(STAGES))}")

    def read(name: str) -> pd.DataFrame:
        return results.read(name, out if (out / f"{name}.json").exists() else SHIPPED)

    out.mkdir(parents=True, exist_ok=True)
    failed = []
    for name in stages or STAGES:
        plan = list(STAGES[name](read))
        jobs = [job for _, job in plan]
        try:
            done = runner.run_all(jobs, runs, workers=workers, scheduler=scheduler, label=name)
        except RuntimeError as error:
            failed.append(f"{name}: {error}")
            continue
        rows = []
        for labels, job in plan:
            result, ship = done[job.key], labels.pop("ship", None)
            if ship and (model := result.model()):
                model.save(out / f"{ship}.safetensors")
            rows += [labels | row | {"key": job.key} for row in result.rows]
        results.write(
            name,
            pd.DataFrame(rows),
            out,
            command=f"flexibit reproduce {name}",
            recipe_version=runner.RECIPE_VERSION,
            runs=len(jobs),
            cpu_minutes=round(sum(done[job.key].seconds for job in jobs) / 60, 1),
        )
    if failed:
        raise RuntimeError("\n".join(failed))
