"""Exact inference by trying everything."""

import math
from collections import deque
from itertools import takewhile
from typing import Any

from .choices import Handler, Program, running
from .posterior import Estimate, TooLarge, weigh
from .progress import counted
from .replay import UNREPEATABLE

MAX_CHOICES = 3_000_000
TOO_LARGE = (
    "This model is too large to enumerate: {}. Use method='rejection', method='mcmc' or "
    "method='smc', which try only some of its runs."
)


class _Branch(Handler):
    """Follows ``path``. Past its end it takes first options, and queues the others for later."""

    def __init__(self) -> None:
        super().__init__(float)
        self.path: tuple[int, ...] = ()
        self.queue = deque[tuple[int, ...]]([self.path])
        self.at = self.needed = 0

    def choose(self, options: Any) -> int:
        chances = getattr(options, "probabilities", None)
        if self.at == len(self.path):
            possible: Any = [i for i, p in enumerate(chances) if p] if chances else range(options)
            # A run is charged for as soon as it is queued, so a huge model is refused early.
            self.needed += 1 + (len(possible) - 1) * (self.at + 1)
            if self.needed > MAX_CHOICES:
                raise TooLarge(TOO_LARGE.format(f"its runs make over {MAX_CHOICES:,} choices"))
            self.queue += [(*self.path, other) for other in possible[1:]]
            self.path += (possible[0],)
        index, self.at = self.path[self.at], self.at + 1
        self.score += math.log(chances[index] if chances else 1 / options)
        return index


def enumerate_runs(model: Program) -> Estimate:
    """Run the model once for every combination of its choices."""
    branch, runs = _Branch(), []
    with running(branch):
        for _ in takewhile(lambda _: branch.queue, counted(MAX_CHOICES, "runs")):
            branch.path, branch.at = branch.queue.popleft(), 0
            try:
                runs.append((branch.run(model), branch.score, None))
            except RecursionError:
                raise TooLarge(TOO_LARGE.format("one of its runs may never end")) from None
            if branch.at < len(branch.path):
                raise ValueError(UNREPEATABLE)
    return weigh(runs, {"runs": len(runs)})._replace(size=math.inf)
