"""Run jobs on local cores or a Dask cluster, keeping each as soon as it finishes."""

import base64
import io
import json
import platform
import sys
import time
from collections.abc import Sequence
from concurrent.futures import FIRST_COMPLETED, CancelledError, Future, wait
from dataclasses import asdict, dataclass, field
from pathlib import Path

import numpy as np
import torch
from tqdm import tqdm

from .. import __version__
from ..masking import name_of
from ..network import storage
from ..network.model import Model, checked_device
from .jobs import Batch, Job, Rows
from .pools import pool_of

FORMAT = 3


@dataclass(frozen=True)
class Result:
    """All that a job gives back. It travels as a message, so workers need no shared disk."""

    rows: Rows
    seconds: float
    weights: str | None
    format: int = FORMAT
    made_by: dict[str, str] = field(default_factory=dict)

    def model(self) -> Model | None:
        content = io.BytesIO(base64.b64decode(self.weights or ""))
        return storage.unpack(content, "The model", Model.rebuild) if self.weights else None


def this_machine(device: str = "cpu") -> dict[str, str]:
    kernels = torch.backends.cpu.get_cpu_capability()
    chip = torch.cuda.get_device_name(device) if torch.device(device).type == "cuda" else kernels
    return {
        "machine": f"{platform.system()} {platform.machine()}, {chip}",
        "python": platform.python_version(),
        "torch": str(torch.__version__),
        "numpy": np.__version__,
        "flexibit": __version__,
    } | ({"mujoco": sys.modules["mujoco"].__version__} if "mujoco" in sys.modules else {})


def execute(job: Job, version: str, parent: Result | None, device: str) -> Result:
    """Do one job, on one thread."""
    if version != __version__:
        raise RuntimeError("This worker has another version of flexibit than the client")
    torch.set_num_threads(1)
    began = time.thread_time()
    start = parent.model() if parent else None
    rows, model = job.run(start.to(checked_device(device)) if start else None, device)
    weights = base64.b64encode(model.to_bytes()).decode() if model else None
    return Result(rows, time.thread_time() - began, weights, FORMAT, this_machine(device))


def finished(path: str | Path) -> Result:
    """Open a finished run, of this release or any earlier one.

    Args:
        path: its file, which is named after the ``key`` in a sweep's table.

    Returns:
        Its ``rows``, its ``seconds``, and with ``model()``, any model that it kept.
    """
    try:
        record = json.loads(Path(path).read_bytes())
        if record["format"] <= FORMAT:
            return Result(**{name: part for name, part in record.items() if name != "draws"})
    except (ValueError, TypeError, KeyError) as error:
        raise ValueError(f"{path} is not a finished run; delete it to run it again") from error
    raise ValueError(f"{path} has the newer format {record['format']}: upgrade flexibit")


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
    done = {key: finished(path) for key in family if (path := folder / f"{key}.json").exists()}
    waiting = [job for key, job in family.items() if key not in done]
    if not waiting:
        return done
    failures: list[tuple[Job, BaseException]] = []
    running: dict[Future[Result], Job] = {}
    bar = tqdm(desc=label, total=len(family), initial=len(done), smoothing=0, disable=not label)
    with bar, pool_of(workers, scheduler) as submit:
        while True:
            for job in [job for job in waiting if not job.parent or job.parent.key in done]:
                parent = done[job.parent.key] if job.parent else None
                running[submit(execute, job, __version__, parent, device)] = job
                waiting.remove(job)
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
            f"in {folder}, and the same call carries on from them. "
            f"The first was {name_of(job.scheme)!r}, seed {job.seed}: {error!r}"
        ) from error
    return done


def table_of(batch: Batch, done: dict[str, Result]) -> Rows:
    """Each job's rows, under its labels."""
    keyed = [({k: v for k, v in labels.items() if k != "ship"}, job.key) for labels, job in batch]
    return [labels | row | {"key": key} for labels, key in keyed for row in done[key].rows]
