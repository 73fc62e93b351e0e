"""The entry point for planning, P(moves | they reach the target), and what it gives back."""

from __future__ import annotations

import math
import random
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import islice
from typing import Any

from ..predictor import Predictor
from . import symbols_last
from .dynamic import Lattice
from .language.choices import Handler, frozen, running, tally, uniform_draw
from .language.inference import MAX_TRIES, SAMPLES, infer
from .language.posterior import REPLICATES, Estimate, NotFound, Posterior, TooLarge, whole
from .language.replay import check_repeatable
from .language.smc import replicated
from .learned import importance
from .listworld import ListWorld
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
    problem = Problem.of(world, target, lengths, weight if soft else math.inf)
    rng, replicates = random.Random(int(seed)), REPLICATES if check else 1
    check_repeatable(replace(problem, weight=1).model)  # softened, so that every end shows
    if method in ("auto", "exact"):
        try:
            return ExactPlans(problem, samples)
        except TooLarge:
            if method == "exact":
                raise
            method = "smc"
    if method == "smc":
        found = replicated(lambda: smc_plans(problem, samples, rng), replicates)
    elif proposal is not None:
        found = importance(problem, proposal, samples, replicates, seed)
    else:
        model = replace(problem, weight=weight).model if method == "mcmc" else problem.model
        options = {"samples": samples, "burn": burn, "max_tries": max_tries, "seed": seed}
        ran = infer(model, method, check=check, **options)
        found = [_plans_alone(each, problem) for each in ran.estimates]
    return Plans(method, found, check, problem=problem)


def _plans_alone(found: Estimate, problem: Problem) -> Estimate:
    """Drop the ends, and any misses that only MCMC's soft score let in. All hits score alike."""
    kept = {moves: p for (moves, end), p in found.shares.items() if problem.score(end) > -math.inf}
    size = min(found.size, sum(kept.values()) * len(found.chain) if found.chain else math.inf)
    return found._replace(shares=tally(kept.items()), size=size)


@dataclass(repr=False, eq=False, kw_only=True)
class Plans(Posterior):
    """What :func:`plan` gives back: a :class:`Posterior` whose values are tuples of moves.

    For MCMC, its ``chain`` holds the plan and its end state after each step, misses included.

    Attributes:
        method: the one that was used.
        estimates: what each replicate found.
        check: whether to refuse numbers that have not converged.
        problem: the one that was posed.
    """

    problem: Problem

    def __post_init__(self) -> None:
        super().__post_init__()
        # Random plans may never have met the states that good ones pass through.
        likeliest = tuple(islice(self._shares, 20))
        check_repeatable(lambda: self.problem.follow(uniform_draw(likeliest)))
        # Plans are many and each is rare, so a disagreement shows more plainly in their lengths.
        self.doubt = self.marginal(len).doubt

    @cached_property
    def solution(self) -> Moves | None:
        """The most probable plan, of those found that hit the target."""
        ends = {moves: self.problem.follow(moves) for moves in self._shares}
        hits = {moves: prior for moves, (end, prior) in ends.items() if self.problem.hits(end)}
        return max(hits, key=hits.__getitem__, default=None)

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

    def __init__(self, problem: Problem, listed: int) -> None:
        world, target = problem.world, problem.target
        self.spell: Callable[[Moves], Moves] = tuple
        if type(world) is ListWorld and not world.start and problem.weight == math.inf:
            self.spell = partial(symbols_last.spell, target=target)
            lattice, log_evidence = symbols_last.solve(world.symbols, len(target), problem.lengths)
        else:
            lattice = Lattice(problem)
            log_evidence = lattice.total[lattice.end]
        if log_evidence == -math.inf:
            raise NotFound(
                f"No plan of {problem.lengths[0]} to {problem.lengths[-1]} moves reaches the "
                "target. Allow other lengths=, or ask for soft=True."
            )
        self.lattice, hits = lattice, lattice.best_first(lattice.hits)
        self.solution = next((self.spell(moves) for moves, _ in hits), None)
        top = {self.spell(moves): p for moves, p in islice(lattice.best_first(lattice.end), listed)}
        found = Estimate(top, log_evidence, facts={"states": lattice.end})
        super().__init__("exact", [found], problem=problem)
        self._shares = top  # they add up to less than 1, unless all are listed

    def probability(self, value: Any) -> float:
        state, log_prior = self.problem.follow(map(frozen, value))
        return math.exp(log_prior + self.problem.score(state) - self._log_mean)

    def program(self) -> Moves:
        return self.spell(self.lattice.draw())

    def marginal(self, of: Callable[[Any], Any]) -> Posterior:
        if of is not len:
            return self._whole.marginal(of)
        ends = self.lattice.way_in(self.lattice.end)
        lengths = tally(zip((n for _, _, (n,) in ends.items), ends.probabilities, strict=True))
        return Posterior("exact", [Estimate(lengths, self._log_mean)])

    @cached_property
    def _whole(self) -> Posterior:
        """One whose values are all listed: these plans if they are, and else many draws."""
        if sum(self._shares.values()) > 1 - 1e-9:
            return Posterior("exact", self.estimates)
        with running(Handler(random.Random(0).random)):
            shares = tally((self.program(), 1) for _ in range(DRAWS))
        return Posterior("exact draws", [Estimate(shares, None, DRAWS)])


def _in_words(plan: Moves) -> str:
    parts = [move if isinstance(move, tuple) else (move,) for move in plan]
    words = [" ".join(str(part) for part in move if part is not None) for move in parts]
    return ", ".join(words[:12]) + f", ... ({len(words)} moves)" * (len(words) > 12) or "do nothing"
