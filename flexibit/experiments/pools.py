"""Where jobs run: in local processes, or on a Dask cluster."""

from __future__ import annotations

import os
import queue
import signal
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

import loky

from ..data.schema import whole

ATTEMPTS = 3
Submit = Callable[..., Future[Any]]


@contextmanager
def pool_of(workers: int | None, scheduler: str | None) -> Iterator[Submit]:
    if scheduler is None:
        with _local(whole("workers", loky.cpu_count() if workers is None else workers)) as submit:
            yield submit
        return
    from distributed import Client

    with Client(scheduler) as client:
        yield client.get_executor(pure=False).submit


@contextmanager
def _local(workers: int) -> Iterator[Submit]:
    """A pool fails all its jobs when one process dies, so each process is a pool of its own.

    loky's can be sent functions that were defined in a notebook.
    """
    idle: queue.SimpleQueue[loky.ProcessPoolExecutor] = queue.SimpleQueue()
    made, closing = [], threading.Event()

    def fresh() -> loky.ProcessPoolExecutor:
        options = {
            "initializer": _follow,
            "initargs": (os.getpid(),),
            "env": {"OMP_NUM_THREADS": "1"},
        }
        made.append(pool := loky.ProcessPoolExecutor(1, **options))
        return pool

    def attempt(*call: Any, left: int = ATTEMPTS - 1) -> Any:
        pool = idle.get()
        try:
            return pool.submit(*call).result()
        except loky.BrokenProcessPool:
            pool = fresh()
            if left == 0 or closing.is_set():
                raise
        finally:
            idle.put(pool)
        return attempt(*call, left=left - 1)

    for _ in range(workers):
        idle.put(fresh())
    threads = ThreadPoolExecutor(workers)
    try:
        yield lambda *call: threads.submit(attempt, *call)
    except BaseException:  # or leaving the pools would wait for every job in the queue
        closing.set()
        raise
    finally:
        threads.shutdown(wait=False, cancel_futures=True)
        for pool in made:
            pool.shutdown(kill_workers=closing.is_set())


def _follow(parent: int) -> None:
    """Leave Ctrl-C to the parent, and die with it."""

    def follow() -> None:
        while os.getppid() == parent:
            time.sleep(0.2)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=follow, daemon=True).start()
