"""A posterior over plans."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from .posterior import NotFound, Posterior, as_html, as_text, facts
from .problem import Plan, Problem


@dataclass(frozen=True, repr=False)
class Plans:
    """What :func:`plan` gives back.

    Attributes:
        probabilities: by plan, most probable first. The exact method lists only the most
            probable ones, but :meth:`probability` knows them all.
        lengths: the posterior over the number of moves.
        solution: the most probable plan, of those found that hit the target.
        log_evidence: the log of the chance that a random plan hits the target (or of the mean soft
            weight), where the method gives one.
        diagnostics: by name: tries, acceptance rate, effective sample size and so on.
        chain: for MCMC, the plan and its end state after each step, misses included.
    """

    problem: Problem
    method: str
    probabilities: dict[Plan, float]
    lengths: dict[int, float]
    solution: Plan | None
    log_evidence: float | None
    diagnostics: dict[str, float]
    chain: Sequence[tuple[Plan, Any]] = ()

    @staticmethod
    def sampled(problem: Problem, found: Posterior) -> Plans:
        """From a posterior over pairs of a plan and its end state."""
        hits = [plan for plan, state in found.probabilities if problem.hits(state)]
        return Plans(
            problem,
            found.method,
            found.marginal(lambda pair: pair[0]).probabilities,
            dict(sorted(found.marginal(lambda pair: len(pair[0])).probabilities.items())),
            max(hits, key=lambda plan: problem.follow(plan)[1], default=None),
            found.log_evidence,
            found.diagnostics,
            found.chain,
        )

    @property
    def evidence(self) -> float | None:
        return None if self.log_evidence is None else math.exp(self.log_evidence)

    @property
    def best(self) -> list[Any]:
        """The solution, as a list of moves. Raises :class:`NotFound` if every plan misses."""
        if self.solution is None:
            raise NotFound(
                f"No plan that was found reaches {self.problem.target!r}. "
                "Raise samples, or use method='smc' without soft=True."
            )
        return list(self.solution)

    def probability(self, plan: Iterable[Any]) -> float:
        """The posterior probability of one whole plan."""
        if self.method != "exact" or self.log_evidence is None:
            return self.probabilities.get(tuple(plan), 0.0)
        state, log_prior = self.problem.follow(plan)
        return math.exp(log_prior + self.problem.score(state) - self.log_evidence)

    def show(self) -> None:
        """Print the best plan, move by move."""
        world = self.problem.world
        print(world.show(self.best) if hasattr(world, "show") else "\n".join(map(str, self.best)))

    @cached_property
    def _summary(self) -> tuple[str, list[tuple[str, str]]]:
        soft = "" if self.problem.weight == math.inf else f", soft at {self.problem.weight:g}"
        best = "none found that hits" if self.solution is None else _in_words(self.solution)
        rows = [("best plan", best), ("plans listed", f"{len(self.probabilities):,}")]
        title = f"Plans for {self.problem.target!r} by {self.method}{soft}"
        return title, rows + facts(self.evidence, self.diagnostics)

    def __repr__(self) -> str:
        return as_text(*self._summary)

    def _repr_html_(self) -> str:
        return as_html(*self._summary)


def _in_words(plan: Plan) -> str:
    parts = [move if isinstance(move, tuple) else (move,) for move in plan]
    words = [" ".join(str(part) for part in move if part is not None) for move in parts]
    return ", ".join(words[:12]) + f", ... ({len(words)} moves)" * (len(words) > 12) or "do nothing"
