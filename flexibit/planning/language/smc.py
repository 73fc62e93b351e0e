"""Sequential Monte Carlo: advance many runs a stage at a time, and copy the promising ones.

This is a particle filter (Del Moral, Doucet and Jasra, 2006). It resamples systematically whenever
the effective sample size is low. The chapter *Planning as inference* draws its particles.
"""

import math
import random
from bisect import bisect
from collections.abc import Callable, Iterator
from itertools import accumulate
from operator import add, mul
from typing import Any, NamedTuple

from .handler import STOPPED, Program, Stop, running
from .posterior import MIN_REPLICATED_SIZE, REPLICATES, Estimate, Posterior, weighted_estimate
from .progress import with_progress
from .replay import Replayer, RunCache, Trace

MAX_STAGES = 200  # each stage replays those before it, so the cost grows as their number squared
PILOT_PARTICLES = 16  # more would reach rarer long runs, and take longer to refuse them
MIN_PILOTED = 10 * PILOT_PARTICLES  # a smaller sweep is soon refused anyway
RESAMPLE_BELOW = 0.5
"""The usual threshold, as a share of the particles. Resampling evens weights, but loses variety."""
HOPELESS_SIZE = MIN_REPLICATED_SIZE / 2  # a projection this far short is unlikely to be mistaken


class Population(NamedTuple):
    """The particles after some stage. Each list has one entry for each of them."""

    particles: list[Any]
    log_weights: list[float]
    ancestors: list[int]  # which of the first particles it descends from


def particle_filter(
    initial: Any, advance: Callable[[Any], tuple[Any, float]], n: int, rng: random.Random
) -> Iterator[Population]:
    """A population of n at the start and after each stage, until every particle has died.

    ``advance`` gives a particle's successor and its incremental log weight. The weights are never
    normalised, so their sum is an unbiased estimate of the evidence so far.

    After resampling, the copies of a particle are one object, and are advanced one after another.
    They must stay adjacent: the planner's ``advance`` spots them so, to spread out their moves.
    """
    particles = [initial] * n
    log_weights = [-math.log(n)] * n
    ancestors = list(range(n))
    while True:
        largest = max(log_weights)
        if largest == -math.inf:
            return
        yield Population(particles, log_weights, ancestors)

        weights = [math.exp(each - largest) for each in log_weights]
        if _needs_resampling(weights):
            parents, mean_weight = _systematic_resample(weights, rng)
            particles = [particles[i] for i in parents]
            ancestors = [ancestors[i] for i in parents]
            log_weights = [largest + math.log(mean_weight)] * n

        advanced = list(map(advance, particles))
        particles = [particle for particle, _ in advanced]
        increments = [increment for _, increment in advanced]
        log_weights = list(map(add, log_weights, increments, strict=True))


def _needs_resampling(weights: list[float]) -> bool:
    if 0 in weights:  # a dead particle cannot be advanced
        return True
    sum_of_squares = sum(map(mul, weights, weights, strict=True))
    effective_size = sum(weights) ** 2 / sum_of_squares
    return effective_size < RESAMPLE_BELOW * len(weights)


def _systematic_resample(weights: list[float], rng: random.Random) -> tuple[list[int], float]:
    """The particles at evenly spaced points of the cumulative weight, and the spacing."""
    n = len(weights)
    cumulative = list(accumulate(weights))
    spacing = cumulative[-1] / n
    offset = rng.random()
    parents = [bisect(cumulative, (offset + i) * spacing) for i in range(n)]
    return parents, spacing


def replicate_sweeps(sweep: Callable[[], Estimate], max_sweeps: int) -> list[Estimate]:
    """Sweep until the numbers can be trusted, or until more sweeps would change nothing."""
    estimates: list[Estimate] = []
    values_seen: set[Any] = set()
    total_size = 0.0
    for _ in with_progress(max_sweeps, "sweeps"):
        latest = sweep()
        estimates.append(latest)
        done = len(estimates)

        # If the numbers are out of reach, go on only until two sweeps find a value in common.
        total_size += latest.effective_size
        projected_size = total_size / done * max_sweeps
        if projected_size < HOPELESS_SIZE and values_seen.intersection(latest.probabilities):
            break
        values_seen.update(latest.probabilities)

        ends_a_round = done % REPLICATES == 0
        if ends_a_round and latest.probabilities and not Posterior("smc", estimates).doubt:
            break
    return estimates


class _Stepper(Replayer):
    """Advances a model's particles. A stage ends at each factor or credit.

    Python cannot copy a running function, so a particle is the trace that leads back to it. The
    value of a paused run is ``STOPPED``.
    """

    def __init__(self, model: Program, rng: random.Random) -> None:
        super().__init__(rng.random)
        self.model = model
        self.stage = 0  # the particles are on their way to this factor or credit, counting from 1
        self.caches: dict[int, RunCache] = {}  # by particle; its copies share one

    def advance(self, old: Trace) -> tuple[Trace, float]:
        """Replay a particle's choices, then carry on to its next factor or credit."""
        if old.value is not STOPPED:  # it has finished
            return old, 0.0
        self.stages_passed = 0
        self.last_credit = 0.0
        cache = self.caches.setdefault(id(old), {})
        new = self.replay(self.model, old.choices, [], cache)
        return new, new.score - old.score

    def factor(self, score: float) -> None:
        self.score += score
        self.credit(self.last_credit)  # a factor ends a stage too, and leaves the credit as it was

    def credit(self, score: float) -> None:
        self.last_credit = score
        self.stages_passed += 1
        if self.stages_passed == self.stage:
            self.score += score  # only a paused run has its credit, so at the end it is taken back
            raise Stop


def smc(model: Program, n: int, rng: random.Random) -> Estimate:
    """One sweep of n particles, from the start of the model until all have finished or died."""
    stepper = _Stepper(model, rng)
    unstarted = Trace([], 0.0, STOPPED)
    populations = particle_filter(unstarted, stepper.advance, n, rng)
    extinct = Population([], [], [])
    with running(stepper):
        # Beside the model's own stages, there is the start, and the stretch after its last factor.
        for stage in with_progress(MAX_STAGES + 2, "stages"):
            stepper.stage = stage
            stepper.caches.clear()
            population = next(populations, extinct)
            alive = [
                (trace.value, log_weight, ancestor)
                for trace, log_weight, ancestor in zip(*population, strict=True)
                if log_weight > -math.inf
            ]
            if all(value is not STOPPED for value, _, _ in alive):
                return weighted_estimate(alive, {"particles": n})
    raise ValueError(
        f"A run has more than {MAX_STAGES} factors and credits, and SMC replays it for "
        "each one. Merge some, or write it as a world for plan(), which never replays."
    )


def check_stages(model: Program, n: int) -> None:
    """Refuse a model of too many stages in a small pilot sweep, before one of n particles is made.

    A plain run from the prior would not do, since a condition may end it long before the limit.
    """
    if n >= MIN_PILOTED:
        smc(model, PILOT_PARTICLES, random.Random(0))
