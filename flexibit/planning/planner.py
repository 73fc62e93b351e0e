"""The entry point for planning, P(moves | they reach the target), and what it gives back.

``plan`` poses a :class:`Problem` and hands it to one method: dynamic programming, SMC, importance
sampling, or any method of ``infer``. The chapter *Planning as inference* compares them.
"""

import math
import random
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import islice
from typing import Any

from ..episodes.predictors import Predictor
from . import symbols_last
from .dynamic import Lattice
from .language.choices import uniform_draw
from .language.distributions import normalise
from .language.handler import Handler, running
from .language.inference import MAX_TRIES, SAMPLES, infer
from .language.posterior import (
    REPLICATES,
    Estimate,
    NotFound,
    Posterior,
    Row,
    TooLarge,
    check_integer,
)
from .language.replay import check_repeatable
from .language.smc import replicate_sweeps
from .language.values import frozen
from .learned import importance
from .listworld import EMPTY_PLAN, ListWorld
from .particles import smc_plans
from .problem import Moves, PlanWorld, Problem, optional_method

METHODS = {"auto": 1000, "exact": 1000, **SAMPLES, "importance": 1000}
"""Each method, with its default for ``samples``."""
DRAWS = 4000  # exact draws that stand in for plans too many to list; a share is then within 0.008
CHECKED_PLANS = 20  # the likeliest plans, on which the world is tested for randomness of its own
ALL_LISTED = 1 - 1e-9  # the total probability of a complete list of plans, less rounding
MAX_MOVES_SHOWN = 12  # about a line of text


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
        check: as for :func:`infer`, except that SMC makes at most eight sweeps, and not 24.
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
    has_proposal = proposal is not None
    needs_proposal = method == "importance"
    if has_proposal != needs_proposal:
        raise ValueError(
            "method='importance' and proposal=, such as load('listworld'), go together"
        )
    if samples is None:
        samples = METHODS[method]
    samples = check_integer("samples", samples)
    problem = Problem.of(world, target, lengths, weight if soft else math.inf)
    rng = random.Random(int(seed))
    replicates = REPLICATES if check else 1
    softened = replace(problem, weight=1)  # so that no run is stopped, and every end shows
    check_repeatable(softened.model)

    if method in ("auto", "exact"):
        try:
            return ExactPlans(problem, samples)
        except TooLarge:
            if method == "exact":
                raise
            method = "smc"
    if method == "smc":
        estimates = replicate_sweeps(lambda: smc_plans(problem, samples, rng), replicates)
    elif proposal is not None:
        estimates = importance(problem, proposal, samples, replicates, seed)
    else:
        model = problem.model
        if method == "mcmc":  # a chain needs near misses to pass through
            model = replace(problem, weight=weight).model
        posterior = infer(
            model, method, samples=samples, burn=burn, max_tries=max_tries, check=check, seed=seed
        )
        estimates = [_over_plans(estimate, problem) for estimate in posterior.estimates]
    return Plans(method, estimates, check, problem=problem)


def _over_plans(estimate: Estimate, problem: Problem) -> Estimate:
    """From an estimate over (plan, end state), one over plans.

    It drops the misses that only MCMC's soft score let in. All hits score alike, so what is left
    is the posterior under the hard condition.
    """
    kept = {}
    for (moves, end), p in estimate.probabilities.items():
        if problem.score(end) > -math.inf:
            kept[moves] = p
    if estimate.chain:
        steps_kept = sum(kept.values()) * len(estimate.chain)
        estimate = estimate.capped_at(steps_kept)
    return estimate._replace(probabilities=normalise(kept.items()))


@dataclass(repr=False, eq=False, kw_only=True)
class Plans(Posterior):
    """What :func:`plan` gives back: a :class:`Posterior` whose values are tuples of moves.

    For MCMC, its ``chain`` holds the plan and its end state after each step, misses included.

    For the exact method, ``probabilities`` lists only the ``samples`` likeliest plans, 1,000 by
    default, so it may add up to less than 1. ``probability`` is exact for any plan, and so are
    ``lengths``, ``marginal(len)`` and ``expectation(len)``. Unless every plan is listed, any other
    function, even ``lambda moves: len(moves)``, is estimated from 4,000 exact draws, and
    ``expectation_error`` says how far off that may be.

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
        likeliest = tuple(islice(self._probabilities, CHECKED_PLANS))
        check_repeatable(lambda: self.problem.follow(uniform_draw(likeliest)))
        # Plans are many and each is rare, so a disagreement shows more plainly in their lengths.
        self.doubt = self.marginal(len).doubt

    @cached_property
    def solution(self) -> Moves | None:
        """The most probable plan, of those found that hit the target."""
        solution = None
        best_log_prior = -math.inf  # all hits score alike, so the prior ranks them
        for moves in self._probabilities:
            end, log_prior = self.problem.follow(moves)
            if self.problem.hits(end) and log_prior > best_log_prior:
                solution = moves
                best_log_prior = log_prior
        return solution

    @property
    def lengths(self) -> dict[int, float]:
        """The posterior over the number of moves. ``marginal(len)`` has its standard errors."""
        by_length = self.marginal(len).probabilities
        return dict(sorted(by_length.items()))

    @property
    def best(self) -> list[Any]:
        """The solution, as a list of moves. Raises :class:`NotFound` if every plan misses.

        Unlike :attr:`Posterior.best`, it need not be the first of ``probabilities``. That may be a
        miss under a soft score, or a plan that a sampler drew often by chance.
        """
        if self.solution is None:
            raise NotFound(
                f"No plan that was found reaches {self.problem.target!r}. "
                "Raise samples, or plan without soft=True."
            )
        return list(self.solution)

    def show(self) -> None:
        """Print the best plan, move by move."""
        show = optional_method(self.problem.world, "show")
        if not self.best:
            print(EMPTY_PLAN)
        elif show:
            print(show(self.best))
        else:
            print(*self.best, sep="\n")

    def _title(self) -> str:
        title = f"Plans for {self.problem.target!r} by {self.method}"
        if self.problem.weight < math.inf:
            title += f", soft at {self.problem.weight:g}"
        return title

    def _value_rows(self) -> list[Row]:
        best = "none found that hits" if self.solution is None else _in_words(self.solution)
        return [("best plan", best), ("plans listed", f"{len(self._probabilities):,}")]


class ExactPlans(Plans):
    """It lists only the most probable plans, but knows the probability of all, and can draw any.

    Attributes:
        lattice: of all the plans.
        spell: turns a path through the lattice into a plan in the problem's own world.
    """

    def __init__(self, problem: Problem, listed: int) -> None:
        world = problem.world
        target = problem.target
        self.spell: Callable[[Moves], Moves] = tuple
        # A subclass may have other rules, under which the symbols cannot be left until last.
        if type(world) is ListWorld and not world.start and problem.weight == math.inf:
            self.spell = partial(symbols_last.spell, target=target)
            lattice, log_evidence = symbols_last.solve(world.symbols, len(target), problem.lengths)
        else:
            lattice = Lattice(problem)
            log_evidence = lattice.log_forward[lattice.end]
        if log_evidence == -math.inf:
            raise NotFound(
                f"No plan of {problem.lengths[0]} to {problem.lengths[-1]} moves reaches the "
                "target. Allow other lengths=, or ask for soft=True."
            )
        self.lattice = lattice

        hits = (self.spell(path) for path, _ in lattice.best_first(lattice.hits))
        self.solution = next(hits, None)
        paths = islice(lattice.best_first(lattice.end), listed)
        likeliest = {self.spell(path): p for path, p in paths}
        estimate = Estimate(likeliest, log_evidence, diagnostics={"states": lattice.end})
        super().__init__("exact", [estimate], problem=problem)
        self._probabilities = likeliest  # they add up to less than 1, unless all are listed

    def probability(self, value: Any) -> float:
        end, log_prior = self.problem.follow(map(frozen, value))
        log_joint = log_prior + self.problem.score(end)
        return math.exp(log_joint - self._log_evidence)

    def program(self) -> Moves:
        return self.spell(self.lattice.draw())

    def marginal(self, of: Callable[[Any], Any]) -> Posterior:
        """Exact for ``len`` itself, or if all plans are listed. Else an estimate from draws."""
        if of is not len:
            return self._fully_listed.marginal(of)
        # The edges into the lattice's end carry the lengths, so those are always exact.
        last_edge = self.lattice.edge_posterior(self.lattice.end)
        lengths = [length for _, _, (length,) in last_edge.items]
        by_length = normalise(zip(lengths, last_edge.probabilities, strict=True))
        return Posterior("exact", [Estimate(by_length, self._log_evidence)])

    @cached_property
    def _fully_listed(self) -> Posterior:
        """A posterior whose values are all listed: these plans if they are, and else many draws."""
        if sum(self._probabilities.values()) > ALL_LISTED:
            return Posterior("exact", self.estimates)
        rng = random.Random(0)
        with running(Handler(rng.random)):
            frequencies = normalise((self.program(), 1) for _ in range(DRAWS))
        return Posterior("exact draws", [Estimate(frequencies, None, DRAWS)])


def _in_words(moves: Moves) -> str:
    """A plan on one line, such as "push a, swap 0, pop"."""
    if not moves:
        return EMPTY_PLAN
    phrases = []
    for move in moves[:MAX_MOVES_SHOWN]:
        parts = move if isinstance(move, tuple) else (move,)
        words = [str(part) for part in parts if part is not None]
        phrases.append(" ".join(words))
    if len(moves) > MAX_MOVES_SHOWN:
        phrases.append(f"... ({len(moves)} moves)")
    return ", ".join(phrases)
