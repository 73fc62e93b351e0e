"""Sequential Monte Carlo: advance many runs a stage at a time, and copy the promising ones."""

import math
import random
from bisect import bisect
from collections.abc import Callable, Iterator
from functools import partial
from itertools import accumulate
from operator import add, itemgetter, mul
from typing import TypeVar

from .choices import STOPPED, Program, Stop, running
from .posterior import LEAST_WORTH, REPLICATES, Estimate, Posterior, weigh
from .progress import counted
from .replay import Rerun, Trace

P = TypeVar("P")
MAX_STAGES = 200


def generations(
    first: P, advance: Callable[[P], tuple[P, float]], n: int, rng: random.Random
) -> Iterator[tuple[list[P], list[float], list[int]]]:
    """At the start and after each stage: n particles, their log weights and first ancestors.

    ``advance`` gives a particle's successor and the log of the weight that it gains. The weights
    are never normalised, so their sum is an unbiased estimate of the evidence so far.
    """
    particles, log_weights, ancestors = [first] * n, [-math.log(n)] * n, list(range(n))
    while (top := max(log_weights)) > -math.inf:
        yield particles, log_weights, ancestors
        weights = [math.exp(each - top) for each in log_weights]
        if 0 in weights or sum(weights) ** 2 < n / 2 * sum(map(mul, weights, weights)):
            edges, offset = list(accumulate(weights)), rng.random()
            gap = edges[-1] / n  # systematic resampling: the picks are evenly spaced
            picks = [bisect(edges, (offset + i) * gap) for i in range(n)]
            particles, ancestors = [particles[i] for i in picks], [ancestors[i] for i in picks]
            log_weights = [top + math.log(gap)] * n
        moved = list(map(advance, particles))
        particles = [particle for particle, _ in moved]
        log_weights = list(map(add, log_weights, map(itemgetter(1), moved)))


def replicated(sweep: Callable[[], Estimate], most: int) -> list[Estimate]:
    """Sweep until the numbers can be trusted, or until more sweeps would change nothing."""
    estimates: list[Estimate] = []
    for done in counted(most, "sweeps"):
        latest = sweep()
        is_confirmed = any(latest.shares.keys() & each.shares for each in estimates)
        estimates.append(latest)
        # At this rate, even all the sweeps would be worth under half of what trust needs.
        is_hopeless = sum(each.size for each in estimates) / (done + 1) * most < 2 * LEAST_WORTH
        is_due = (done + 1) % REPLICATES == 0 and latest.shares
        if (is_hopeless and is_confirmed) or (is_due and not Posterior("smc", estimates).doubt):
            break
    return estimates


class _Replay(Rerun):
    """Python cannot copy a running function, so a particle is the choices that lead back to it."""

    stage = 0  # the particles are on their way to this factor or credit, counting from 1

    def advance(self, model: Program, known: dict, old: Trace) -> tuple[Trace, float]:
        """Replay a particle's choices, then carry on to its next factor or credit."""
        if old.value is not STOPPED:
            return old, 0.0
        self.stages_left, self.owed = self.stage - 1, 0.0
        new = self(model, old.choices, [], known.setdefault(id(old), {}))
        return new, new.score - old.score

    def factor(self, score: float) -> None:
        self.score += score
        self.credit(self.owed)

    def credit(self, score: float) -> None:
        self.owed, self.stages_left = score, self.stages_left - 1
        if self.stages_left == -1:
            self.score += score  # only a paused run has its credit, so at the end it is taken back
            raise Stop


def smc(model: Program, n: int, rng: random.Random) -> Estimate:
    """One sweep. Each stage replays those before it, so the cost grows as their number squared."""
    replay, known = _Replay(rng.random), dict[int, dict]()
    sweep = generations(Trace([], 0.0, STOPPED), partial(replay.advance, model, known), n, rng)
    with running(replay):
        for replay.stage in counted(MAX_STAGES + 2, "stages"):
            stage = zip(*next(sweep, ()), strict=True)
            alive = [(each.value, w, ancestor) for each, w, ancestor in stage if w > -math.inf]
            if all(value is not STOPPED for value, _, _ in alive):
                return weigh(alive, {"particles": n})
            known.clear()
    raise ValueError(
        f"A run has more than {MAX_STAGES} factors and credits, and SMC replays it for "
        "each one. Merge some, or write it as a world for plan(), which never replays."
    )
