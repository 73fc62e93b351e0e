"""Remake the shipped tables and weights, stage by stage. The chapter is *Reproducing*."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from ..core.data import check_integer, preview
from ..models.storage import SHIPPED
from . import audit, kitchen, maze, planning, results, runner, tuning
from .fingerprints import digest
from .jobs import Job, Jobs
from .runner import Result

STAGES: dict[str, Callable[..., Jobs]] = {
    "tuning": tuning.tuning,
    "fine-tuning": tuning.fine_tuning,
    **{f"sweep-{size}": partial(tuning.heatmap, size=size) for size in tuning.SEEDS},
    "released": partial(tuning.heatmap, size=500, teacher="released"),
    "best": audit.best,
    "ablations": audit.ablations,
    "backbones": audit.backbones,
    "data-size": audit.data_size,
    "memory": audit.memory,
    "overcooked": kitchen.rivals,
    "overcooked-states": kitchen.states_alone,
    "overcooked-sweep": kitchen.regimes,
    "maze": maze.defaults,
    "maze-rivals": maze.rivals,
    "maze-paths": maze.paths,
    "maze-goals": maze.goals,
    "maze-ingredients": maze.ingredients,
    "list-world": planning.list_world,
    "scaling": planning.scaling,
    "goal-query": planning.goal_query,
}


def fingerprint_of(jobs: Iterable[Job]) -> dict[str, Any]:
    digests, checksums = zip(*(job.fingerprint for job in jobs), strict=True)
    return {"digest": digest(sorted(digests)), "checksum": sum(checksums) / len(checksums)}


def is_current(name: str, folder: Path = SHIPPED) -> bool:
    """Whether a stage would make its stored table again, as far as its fingerprint can tell."""
    stored = results.provenance(name, folder)
    now = fingerprint_of(job for _, job in STAGES[name](partial(results.read, folder=folder)))
    return are_alike(now, stored)


def are_alike(one: dict[str, Any], other: dict[str, Any]) -> bool:
    """Whether two fingerprints differ by no more than two processors' rounding would explain."""
    return one["digest"] == other.get("digest") and abs(one["checksum"] - other["checksum"]) < 1e-4


def reproduce(
    stages: Sequence[str], out: Path, runs: Path, seeds: int | None = None, **where: Any
) -> None:
    """Run the stages, or all of them, and write each one's table and models to ``out``.

    A stage that builds on an earlier table takes it from ``out``, or else the shipped one.
    ``runs`` keeps the finished runs, and ``seeds`` replaces the sweeps' own numbers of seeds.
    ``where`` is the workers, scheduler and device, as for :func:`flexibit.sweep`.
    """
    for name in stages:
        if name not in STAGES:
            raise ValueError(f"Unknown stage {name!r}; the stages are {preview(list(STAGES))}")

    def read(name: str) -> pd.DataFrame:
        return results.read(name, out if (out / f"{name}.json").exists() else SHIPPED)

    out.mkdir(parents=True, exist_ok=True)
    failed = []
    for name in stages or STAGES:
        stage = partial(STAGES[name], read)
        command = f"flexibit reproduce {name}"
        if seeds is not None and name.startswith("sweep"):
            stage = partial(stage, seeds=check_integer("seeds", seeds))
            command += f" --seeds {seeds}"
        if where.get("device", "cpu") != "cpu":
            command += f" --device {where['device']}"
        try:
            for jobs, done in _rounds(stage, runs, label=name, **where):
                _store(name, jobs, done, out, command)
        except RuntimeError as error:
            failed.append(f"{name}: {error}")
    if failed:
        raise RuntimeError("\n".join(failed))


def _rounds(
    stage: Callable[[], Jobs], runs: Path, **options: Any
) -> Iterator[tuple[Jobs, dict[str, Result]]]:
    """A search reads its own table, and may then ask for more runs. Others take one round.

    The caller must store each round's table before taking the next, since the stage sees new
    results only there. Otherwise the stage asks for the same jobs again, and the search ends early.
    """
    done: dict[str, Result] = {}
    while True:
        labelled = list(stage())
        jobs = {job.key: job for _, job in labelled}
        if jobs.keys() == done.keys():
            return
        with_parents = runner.run_all(list(jobs.values()), runs, **options)
        done = {key: with_parents[key] for key in jobs}
        yield labelled, done


def _store(name: str, jobs: Jobs, done: dict[str, Result], out: Path, command: str) -> None:
    for labels, job in jobs:
        model = done[job.key].model() if "ship" in labels else None
        if model is not None:
            model.save(out / f"{labels['ship']}.safetensors")
    facts: dict[str, Any] = {"command": command, **fingerprint_of(job for _, job in jobs)}
    facts["runs"] = len(done)
    facts["cpu_minutes"] = round(sum(each.seconds for each in done.values()) / 60, 1)
    makers = pd.DataFrame([each.made_by for each in done.values()])
    for fact, values in makers.items():
        facts[str(fact)] = "; ".join(sorted(set(values.dropna())))
    results.write(name, pd.DataFrame(runner.table_of(jobs, done)), out, **facts)
