"""The entry point for planning: P(moves | they reach the target), by any method."""

from __future__ import annotations

import math
import random
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from ..predictor import Predictor
from .dynamic import exact
from .inference import MAX_TRIES, SAMPLES, check_counts, infer
from .learned import importance
from .mcmc import effective_length
from .particles import smc_plans
from .plans import Plans
from .posterior import NotFound, Posterior, tally
from .problem import PlanWorld, Problem

METHODS = {"exact": 1000, **SAMPLES, "importance": 1000}


def plan(
    world: PlanWorld,
    target: Any,
    method: str = "smc",
    *,
    lengths: int | Iterable[int] | None = None,
    soft: bool = False,
    weight: float = 10,
    samples: int | None = None,
    burn: int = 0,
    max_tries: int = MAX_TRIES,
    proposal: Predictor | None = None,
    seed: int = 0,
) -> Plans:
    """The posterior over plans: a uniform length of random moves, given that they hit.

    Args:
        world: a :class:`ListWorld`, a :class:`TableWorld`, or any :class:`PlanWorld`.
        method: ``"smc"``, ``"exact"``, ``"rejection"``, ``"mcmc"``, ``"enumerate"``, or
            ``"importance"`` with a list-world model as the ``proposal``.
        lengths: the numbers of moves that a plan may have; by default the world's own.
        soft: weigh each plan by ``exp(-weight * distance)``, so that near misses count too.
        weight: of the soft score. MCMC always runs on that, and unless ``soft`` keeps the hits.
        samples: as for :func:`infer`. For the exact method, how many plans to list.

    Raises:
        NotFound: if the method finds no plan that hits the target.
    """
    if method not in METHODS:
        raise ValueError(f"Unknown method {method!r}; choose from {', '.join(METHODS)}")
    if not 0 <= weight < math.inf:
        raise ValueError(f"weight must be a finite number, 0 or more, not {weight!r}")
    if (proposal is None) == (method == "importance"):
        raise ValueError(
            "method='importance' and proposal=, such as load('listworld'), go together"
        )
    samples = METHODS[method] if samples is None else samples
    check_counts(samples, burn, max_tries)
    problem = Problem.of(world, target, lengths, weight if soft else math.inf)
    if method == "exact":
        return exact(problem, samples)
    if method == "smc":
        found = smc_plans(problem, samples, random.Random(int(seed)))
    elif proposal is not None:
        found = importance(problem, proposal, samples, seed)
    else:
        model = (replace(problem, weight=weight) if method == "mcmc" else problem).model
        found = infer(model, method, samples=samples, burn=burn, max_tries=max_tries, seed=seed)
        if method == "mcmc" and not soft:
            found = _keep_hits(problem, found)
    return Plans.sampled(problem, found)


def _keep_hits(problem: Problem, found: Posterior) -> Posterior:
    """Every hit has the same soft score, so the hits alone follow the hard posterior."""
    hits = [pair for pair in found.chain if problem.hits(pair[1])]
    if not hits:
        nearest = min(problem.world.distance(end, problem.target) for _, end in found.probabilities)
        raise NotFound(
            f"MCMC never hit {problem.target!r} in {len(found.chain):,} steps; the nearest was at "
            f"distance {nearest:g}. Raise samples, lower the weight, or use method='smc'."
        )
    counts = {"effective sample size": effective_length(hits), "hits": len(hits)}
    shares, _ = tally(hits, [0] * len(hits))
    return replace(found, probabilities=shares, diagnostics=found.diagnostics | counts)
