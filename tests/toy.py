"""Quick jobs. They live in a module of their own so that worker processes can import them."""

import os
import time
from pathlib import Path

from flexibit.experiments.jobs import Job


def play(_, name, log):
    with open(log, "a") as file:
        print(name, file=file)
    if Path(f"{log}.fail-{name}").exists():
        raise ValueError("told to fail")
    if (marker := Path(f"{log}.die-{name}")).exists():
        marker.unlink()
        os._exit(1)
    while Path(f"{log}.wait-{name}").exists():
        time.sleep(0.05)
    return [{"name": name}]


def toy(name, log, parent=None):
    """Leaves a line in ``log`` when it starts. Fails, dies or waits while a file says so."""
    return Job(play, {"name": name, "log": str(log)}, parent=parent)
