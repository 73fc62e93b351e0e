"""Run jobs on local cores or a Dask cluster, keeping each as soon as it finishes."""

from __future__ import annotations

import base64
import hashlib
import json
import multiprocessing
import os
import signal
import threading
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Executor, Future, ProcessPoolExecutor, wait
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import torch
from tqdm import tqdm

from .. import storage
from ..model import Model

# Raise this with any change to the code that alters what a job computes.
RECIPE_VERSION = 1
FORMAT = 1

Rows = list[dict[str, Any]]


@dataclass(frozen=True, kw_only=True)
class Job:
    """A run that its fields describe in full. It may start from the model of a ``parent``."""

    parent: Job | None = None

    def run(self, parent: Model | None) -> tuple[Rows, Model | None]:
        """Rows for a table, and the model if it is worth keeping."""
        raise NotImplementedError

    @property
    def key(self) -> str:
        described = json.dumps([RECIPE_VERSION, type(self).__name__, asdict(self)], sort_keys=True)
        return hashlib.sha256(described.encode()).hexdigest()[:16]


@dataclass(frozen=True)
class Result:
    """All that a job gives back. It travels as a message, so workers need no shared disk."""

    rows: Rows
    seconds: float
    weights: str | None
    format: int = FORMAT

    def model(self) -> Model | None:
        return storage.from_bytes(base64.b64decode(self.weights)) if self.weights else None


def execute(job: Job, key: str, parent: Result | None) -> Result:
    """Do one job, on one thread."""
    if job.key != key:
        raise RuntimeError("This worker has another version of flexibit than the client")
    torch.set_num_threads(1)
    began = time.thread_time()
    rows, model = job.run(parent.model() if parent else None)
    weights = base64.b64encode(storage.to_bytes(model)).decode() if model else None
    return Result(rows, time.thread_time() - began, weights)


def kept(job: Job, folder: Path) -> Result | None:
    """The job's result, if it has been run before."""
    path = folder / f"{job.key}.json"
    if not path.exists():
        return None
    try:
        result = Result(**json.loads(path.read_bytes()))
    except (ValueError, TypeError) as error:
        raise ValueError(f"{path} is not a finished run; delete it to run it again") from error
    if result.format > FORMAT:
        raise ValueError(f"{path} has the newer format {result.format}: upgrade flexibit")
    return result


def run_all(
    jobs: Sequence[Job],
    folder: Path,
    *,
    workers: int | None = None,
    scheduler: str | None = None,
    label: str = "runs",
) -> dict[str, Result]:
    """Results by key. A failure stops only the jobs that need its model, and is raised last."""
    folder.mkdir(parents=True, exist_ok=True)
    family = {each.key: each for job in jobs for each in (job.parent, job) if each is not None}
    done = {key: result for key, job in family.items() if (result := kept(job, folder))}
    waiting = {key: job for key, job in family.items() if key not in done}
    if not waiting:
        return done
    failures: list[tuple[Job, BaseException]] = []
    running: dict[Future[Result], Job] = {}
    with (
        _pool(workers, scheduler) as pool,
        tqdm(desc=label, total=len(family), initial=len(done), unit="run", smoothing=0) as bar,
    ):
        while True:
            for key, job in list(waiting.items()):
                if job.parent is None or job.parent.key in done:
                    parent = done[job.parent.key] if job.parent else None
                    running[pool.submit(execute, job, key, parent)] = waiting.pop(key)
            if not running:
                break
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                job = running.pop(future)
                if error := future.exception():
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
            f"in {folder}. The first was {job}: {error!r}"
        ) from error
    return done


@contextmanager
def _pool(workers: int | None, scheduler: str | None) -> Iterator[Executor]:
    if scheduler is not None:
        from distributed import Client

        with Client(scheduler) as client:
            yield client.get_executor(pure=False)
        return
    others = set(multiprocessing.active_children())
    with ProcessPoolExecutor(workers, multiprocessing.get_context("spawn"), _follow_parent) as pool:
        try:
            yield pool
        except BaseException:  # or leaving the pool would wait for every job in its queue
            for worker in set(multiprocessing.active_children()) - others:
                worker.terminate()
            raise


def _follow_parent() -> None:
    """Leave Ctrl-C to the parent, and die with it."""

    def follow() -> None:
        multiprocessing.parent_process().join()  # type: ignore[union-attr]
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=follow, daemon=True).start()
