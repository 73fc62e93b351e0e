"""Exact inference by trying everything."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from .choices import Handler, Program, Stop, Weighted, chance, running
from .posterior import Estimate, NotFound, Posterior, TooLarge, frozen, tally

MAX_CHOICES = 3_000_000


class _Branch(Handler):
    """Follows ``path``. Past its end it takes first options, and notes the others for later."""

    def __init__(self) -> None:
        super().__init__(float)
        self.path: list[int] = []
        self.untried: list[list[int]] = []  # for each choice on the path
        self.at = self.made = 0

    def choose(self, items: Sequence[Any], weighted: Weighted[Any] | None) -> int:
        self.made += len(items) if self.at == len(self.path) else 1
        if self.made > MAX_CHOICES:
            raise TooLarge(
                f"This model is too large to enumerate: the limit is {MAX_CHOICES:,} choices "
                "over all its runs. Use a sampling method, such as method='smc'."
            )
        if self.at == len(self.path):
            options = reversed(range(len(items)))
            self.untried.append([i for i in options if chance(i, items, weighted)])
            self.path.append(self.untried[-1].pop())
        index = self.path[self.at]
        self.at += 1
        self.score += math.log(chance(index, items, weighted))
        return index

    def turn(self) -> bool:
        """Move to the next path, as an odometer does. False when there is none."""
        while self.path and not self.untried[-1]:
            del self.path[-1], self.untried[-1]
        if self.path:
            self.path[-1] = self.untried[-1].pop()
        return bool(self.path)


def enumerate_runs(model: Program) -> Posterior:
    """Run the model once for every combination of its choices."""
    branch, values, scores, runs = _Branch(), [], [], 0
    with running(branch):
        while runs == 0 or branch.turn():
            branch.at, branch.score, runs = 0, 0.0, runs + 1
            try:
                values.append(frozen(model()))
            except Stop:
                continue
            scores.append(branch.score)
    if not values:
        raise NotFound(f"The conditions are impossible: none of the {runs:,} runs meets them")
    return Posterior("enumerate", [Estimate(*tally(values, scores))], {"runs": runs})
