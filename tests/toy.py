"""Quick jobs. They live in a module of their own so that worker processes can import them."""

import time
from dataclasses import dataclass
from pathlib import Path

from flexibit.experiments.runner import Job


@dataclass(frozen=True, kw_only=True)
class Toy(Job):
    """Leaves a line in ``log`` when it starts. Fails, or waits, while a file says so."""

    name: str
    log: str

    def run(self, parent):
        with open(self.log, "a") as log:
            print(self.name, file=log)
        if Path(f"{self.log}.fail-{self.name}").exists():
            raise ValueError("told to fail")
        while Path(f"{self.log}.wait-{self.name}").exists():
            time.sleep(0.05)
        return [{"name": self.name}], None
