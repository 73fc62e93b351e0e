"""The entry point for planning, P(moves | they reach the target), and what it gives back."""

from __future__ import annotations

import math
import random
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import cached_property
from itertools import islice
from operator import itemgetter
from typing import Any

from ..data.schema import whole
from ..predictor import Predictor
from . import dynamic, symbols_last
from .language.inference import MAX_TRIES, SAMPLES, infer
from .language.mcmc import mcmc
from .language.posterior import REPLICATES, Estimate, NotFound, Posterior, TooLarge, frozen, tally
from .learned import importance
from .particles import smc_plans
from .problem import Moves, PlanWorld, Problem, method_of

METHODS = {"auto": 1000, "exact": 1000, **SAMPLES, "importance": 1000}
DRAWS = 4000  # the exact draws that stand in for plans too many to list


def plan(
    world: PlanWorld,
    target: Any,
    method: str = "auto",
    *,
    lengths: int | Iterable[int] | None = None,
    soft: bool = False,
    weight: float = 10,
    samples: int | None = None,
    burn: int = 0,
    max_tries: int = MAX_TRIES,
    proposal: Predictor | None = None,
    check: bool = True,
    seed: int = 0,
) -> Plans:
    """The posterior over plans: a uniform length of random moves, given that they hit.

    Args:
        world: a :class:`ListWorld`, a :class:`TableWorld`, or any :class:`PlanWorld`.
        target: what the plan should reach, as the world's ``distance`` understands it.
        method: by default ``"exact"`` where that is feasible, and else ``"smc"``. The others are
            ``"rejection"``, ``"mcmc"``, ``"enumerate"`` and ``"importance"``.
        lengths: the numbers of moves that a plan may have; by default the world's own.
        soft: weigh each plan by ``exp(-weight * distance)``, so that near misses count too.
        weight: of the soft score. MCMC always runs on that, and unless ``soft`` keeps the hits.
        samples: as for :func:`infer`. For the exact method, how many plans to list.
        burn: as for :func:`infer`.
        max_tries: as for :func:`infer`.
        proposal: for ``"importance"``, a list-world model such as ``fb.load("listworld")``.
        check: as for :func:`infer`.
        seed: of the sampler.

    Returns:
        The plans. :class:`NotFound` is raised if the method finds none that hits the target.

    Example:
        >>> from flexibit.planning import ListWorld, plan
        >>> round(plan(ListWorld(), "abcde" * 4).expectation(len), 2)
        36.2
    """
    if method not in METHODS:
        raise ValueError(f"Unknown method {method!r}; choose from {', '.join(METHODS)}")
    if not 0 <= weight < math.inf:
        raise ValueError(f"weight must be a finite number, 0 or more, not {weight!r}")
    if (proposal is None) == (method == "importance"):
        raise ValueError(
            "method='importance' and proposal=, such as load('listworld'), go together"
        )
    samples = whole("samples", METHODS[method] if samples is None else samples)
    burn, max_tries = whole("burn", burn, 0), whole("max_tries", max_tries)
    problem = Problem.of(world, target, lengths, weight if soft else math.inf)
    rng, replicates = random.Random(int(seed)), REPLICATES if check else 1
    if method in ("auto", "exact"):
        try:
            solve = symbols_last.solve if symbols_last.applies(problem) else dynamic.solve
            return ExactPlans(problem, solve(problem), samples)
        except TooLarge:
            if method == "exact":
                raise
    if method in ("auto", "smc"):
        found = smc_plans(problem, samples, replicates, rng)
    elif proposal is not None:
        found = importance(problem, proposal, samples, replicates, seed)
    elif method == "mcmc":
        # Every hit has the same soft score, so the hits alone follow the hard posterior.
        keep = None if soft else lambda pair: problem.hits(pair[1])
        model = replace(problem, weight=weight).model
        found = mcmc(model, samples, burn, max_tries, replicates, rng, keep)
    else:
        found = infer(problem.model, method, samples=samples, max_tries=max_tries, seed=seed)
    hits = (moves for e in found.estimates for moves, end in e.shares if problem.hits(end))
    solution = max(dict.fromkeys(hits), key=lambda moves: problem.follow(moves)[1], default=None)
    estimates = [estimate.marginal(itemgetter(0)) for estimate in found.estimates]
    return Plans(problem, solution, found.method, estimates, found.diagnostics, found.chain, check)


class Plans(Posterior):
    """What :func:`plan` gives back: a :class:`Posterior` whose values are tuples of moves.

    For MCMC, its ``chain`` holds the plan and its end state after each step, misses included.

    Args:
        problem: the one that was posed.
        solution: the most probable plan, of those found that hit the target.
        *posterior: the fields of :class:`Posterior`.
    """

    def __init__(self, problem: Problem, solution: Moves | None, *posterior: Any) -> None:
        super().__init__(*posterior)
        self.problem, self.solution = problem, solution
        # Plans are many and each is rare, so a disagreement shows more plainly in their lengths.
        self.doubt = self.marginal(len).doubt

    @property
    def lengths(self) -> dict[int, float]:
        """The posterior over the number of moves. ``marginal(len)`` has its standard errors."""
        return dict(sorted(self.marginal(len).probabilities.items()))

    @property
    def best(self) -> list[Any]:
        """The solution, as a list of moves. Raises :class:`NotFound` if every plan misses."""
        if self.solution is None:
            raise NotFound(
                f"No plan that was found reaches {self.problem.target!r}. "
                "Raise samples, or plan without soft=True."
            )
        return list(self.solution)

    def show(self) -> None:
        """Print the best plan, move by move."""
        show = method_of(self.problem.world, "show")
        print(show(self.best) if show else "\n".join(map(str, self.best)))

    def _title(self) -> str:
        soft = "" if self.problem.weight == math.inf else f", soft at {self.problem.weight:g}"
        return f"Plans for {self.problem.target!r} by {self.method}{soft}"

    def _headline(self) -> list[tuple[str, str]]:
        best = "none found that hits" if self.solution is None else _in_words(self.solution)
        return [("best plan", best), ("plans listed", f"{len(self._shares):,}")]


class ExactPlans(Plans):
    """It lists only the most probable plans, but knows the probability of all, and can draw any."""

    def __init__(self, problem: Problem, solved: dynamic.Solution, listed: int) -> None:
        self.problem, self.solved = problem, solved
        top = {moves: self.probability(moves) for moves in islice(solved.ranked(False), listed)}
        estimates, solution = [Estimate(top, solved.log_evidence)], next(solved.ranked(True), None)
        super().__init__(problem, solution, "exact", estimates, {"states": solved.states})

    def probability(self, value: Any) -> float:
        state, log_prior = self.problem.follow(frozen(list(value)))  # type: ignore[arg-type]
        return math.exp(log_prior + self.problem.score(state) - self.solved.log_evidence)

    def marginal(self, of: Callable[[Any], Any]) -> Posterior:
        if of is len:
            lengths = Estimate(self.solved.lengths, self.solved.log_evidence)
            return Posterior("exact", [lengths], self.diagnostics)
        return super().marginal(of)

    def sample(self, n: int = 1, seed: int = 0) -> list[Any]:
        rng = random.Random(int(seed))
        return [self.solved.draw(rng) for _ in range(whole("n", n))]

    @cached_property
    def _drawn(self) -> Posterior:
        shares, _ = tally(self.sample(DRAWS), [0] * DRAWS)
        return Posterior("exact draws", [Estimate(shares, None, DRAWS)])

    def _whole(self) -> Posterior:
        return self if sum(self._shares.values()) > 1 - 1e-9 else self._drawn


def _in_words(plan: Moves) -> str:
    parts = [move if isinstance(move, tuple) else (move,) for move in plan]
    words = [" ".join(str(part) for part in move if part is not None) for move in parts]
    return ", ".join(words[:12]) + f", ... ({len(words)} moves)" * (len(words) > 12) or "do nothing"
