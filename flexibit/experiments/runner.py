"""Run jobs on local cores or a Dask cluster, keeping each as soon as it finishes."""

from __future__ import annotations

import base64
import hashlib
import json
import platform
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, CancelledError, Future, wait
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import torch
from tqdm import tqdm

from .. import __version__
from ..network import storage
from ..network.model import Model, checked_device
from .pools import pool_of

# Raise this with any change to the code that alters what a job computes.
RECIPE_VERSION = 1
FORMAT = 2
# Settings that the first release lacked. At these values a job keeps the key that it had then.
LATER_SETTINGS = {"backbone": "transformer", "components": 5, "smooth_splices": False}

Rows = list[dict[str, Any]]


@dataclass(frozen=True, kw_only=True)
class Job:
    """A run that its fields describe in full. It may start from the model of a ``parent``."""

    parent: Job | None = None
    stored_as: ClassVar[str] = ""

    def run(self, parent: Model | None, device: str = "cpu") -> tuple[Rows, Model | None]:
        """Rows for a table, and the model if it is worth keeping."""
        raise NotImplementedError

    def describe(self) -> dict[str, Any]:
        def kept(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
            return {k: v for k, v in pairs if k not in LATER_SETTINGS or LATER_SETTINGS[k] != v}

        return asdict(self, dict_factory=kept)

    @property
    def key(self) -> str:
        return digest([RECIPE_VERSION, self.stored_as or type(self).__name__, self.describe()])

    @property
    def fingerprint(self) -> str:
        """A digest of what its schemes draw. Names alone would miss a scheme being redefined."""
        return self.parent.fingerprint if self.parent else ""


Batch = Iterator[tuple[dict[str, Any], Job]]
"""Jobs, each with the labels that its rows get. A job labelled ``ship`` gives a shipped model."""


def digest(plain: Any) -> str:
    return hashlib.sha256(json.dumps(plain, sort_keys=True).encode()).hexdigest()[:16]


@dataclass(frozen=True)
class Result:
    """All that a job gives back. It travels as a message, so workers need no shared disk."""

    rows: Rows
    seconds: float
    weights: str | None
    format: int = FORMAT
    draws: str | None = None
    made_by: dict[str, str] = field(default_factory=dict)

    def model(self) -> Model | None:
        return Model.from_bytes(base64.b64decode(self.weights)) if self.weights else None


def this_machine(device: str = "cpu") -> dict[str, str]:
    kernels = torch.backends.cpu.get_cpu_capability()
    chip = torch.cuda.get_device_name(device) if torch.device(device).type == "cuda" else kernels
    return {
        "machine": f"{platform.system()} {platform.machine()}, {chip}",
        "python": platform.python_version(),
        "torch": str(torch.__version__),
        "numpy": np.__version__,
        "flexibit": __version__,
    }


def execute(job: Job, expected: tuple[str, str, str], parent: Result | None, device: str) -> Result:
    """Do one job, on one thread."""
    if (__version__, job.key, job.fingerprint) != expected:
        raise RuntimeError("This worker has another version of flexibit than the client")
    torch.set_num_threads(1)
    began, start = time.thread_time(), parent and parent.model()
    rows, model = job.run(start.to(checked_device(device)) if start else None, device)
    weights = base64.b64encode(model.to_bytes()).decode() if model else None
    return Result(
        rows, time.thread_time() - began, weights, FORMAT, job.fingerprint, this_machine(device)
    )


def kept(job: Job, folder: Path) -> Result | None:
    """The job's result, if it has been run before and its schemes still draw what they did."""
    path = folder / f"{job.key}.json"
    if not path.exists():
        return None
    try:
        record = json.loads(path.read_bytes())
        result = Result(**record) if record["format"] <= FORMAT else None
    except (ValueError, TypeError, KeyError) as error:
        raise ValueError(f"{path} is not a finished run; delete it to run it again") from error
    if result is None:
        raise ValueError(f"{path} has the newer format {record['format']}: upgrade flexibit")
    is_current = result.draws in (None, job.fingerprint)  # format 1 did not record them
    return result if is_current else None


def run_all(
    jobs: Sequence[Job],
    folder: Path,
    *,
    workers: int | None = None,
    scheduler: str | None = None,
    device: str = "cpu",
    label: str | None = "runs",
) -> dict[str, Result]:
    """Results by key. A failure stops only the jobs that need its model, and is raised last."""
    folder.mkdir(parents=True, exist_ok=True)
    family = {each.key: each for job in jobs for each in (job.parent, job) if each is not None}
    done = {key: result for key, job in family.items() if (result := kept(job, folder))}
    waiting = {
        key: (job, job.parent and job.parent.key) for key, job in family.items() if key not in done
    }
    if not waiting:
        return done
    failures: list[tuple[Job, BaseException]] = []
    running: dict[Future[Result], Job] = {}
    bar = tqdm(
        desc=label, total=len(family), initial=len(done), unit="run", smoothing=0, disable=not label
    )
    with bar, pool_of(workers, scheduler) as submit:
        while True:
            for key, (job, parent) in list(waiting.items()):
                if parent is None or parent in done:
                    expected = __version__, key, job.fingerprint
                    running[submit(execute, job, expected, done.get(parent or ""), device)] = job
                    del waiting[key]
            if not running:
                break
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                job = running.pop(future)
                error = CancelledError() if future.cancelled() else future.exception()
                if isinstance(error, CancelledError):
                    gone = ConnectionError(f"The scheduler at {scheduler} has gone away")
                    failures.insert(0, (job, gone))
                    waiting.clear()
                elif error:
                    failures.append((job, error))
                else:
                    done[job.key] = future.result()
                    record = json.dumps(asdict(done[job.key])).encode()
                    storage.write_whole(folder / f"{job.key}.json", record)
                bar.update()
    if failures:
        job, error = failures[0]
        raise RuntimeError(
            f"{len(failures)} of {len(family)} runs failed; the {len(done)} that finished are kept "
            f"in {folder}, and the same call carries on from them. The first was {job}: {error!r}"
        ) from error
    return done


def table_of(batch: Sequence[tuple[dict[str, Any], Job]], done: dict[str, Result]) -> Rows:
    """Each job's rows, under its labels."""
    keyed = [({k: v for k, v in labels.items() if k != "ship"}, job.key) for labels, job in batch]
    return [labels | row | {"key": key} for labels, key in keyed for row in done[key].rows]
