"""Quick jobs. They live in a module of their own so that worker processes can import them."""

import os
import time
from dataclasses import dataclass
from pathlib import Path

from flexibit.experiments.runner import Job


@dataclass(frozen=True, kw_only=True)
class Toy(Job):
    """Leaves a line in ``log`` when it starts. Fails, dies or waits while a file says so."""

    name: str
    log: str

    def run(self, parent, device="cpu"):
        with open(self.log, "a") as log:
            print(self.name, file=log)
        if Path(f"{self.log}.fail-{self.name}").exists():
            raise ValueError("told to fail")
        if (marker := Path(f"{self.log}.die-{self.name}")).exists():
            marker.unlink()
            os._exit(1)
        while Path(f"{self.log}.wait-{self.name}").exists():
            time.sleep(0.05)
        return [{"name": self.name}], None
