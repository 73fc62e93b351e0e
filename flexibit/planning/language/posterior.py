"""What inference gives back: a distribution over values, and how far to trust it."""

from __future__ import annotations

import math
import random
from collections.abc import Callable, Collection, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cached_property
from html import escape
from numbers import Integral
from operator import mul
from statistics import mean
from typing import Any, NamedTuple

from .choices import Handler, Weighted, draw, frozen, in_a_model, running, tally
from .progress import counted

REPLICATES = 8
LEAST_WORTH = 20  # independent samples; correlated samplers must show four times as many
MOST_SPREAD = 0.15  # the standard error of the evidence, as a share of it

borrowed: ContextVar[set[float]] = ContextVar("borrowed")
"""While ``infer`` runs: for each number that the model has read, the draws that it rests on."""


class NotFound(RuntimeError):
    """No run met the conditions, within the effort that was allowed."""


class NotConverged(RuntimeError):
    """A probability was read that the sampler's independent runs do not agree on."""


class TooLarge(ValueError):
    """A problem is past the limit of an exact method."""


def whole(name: str, value: Any, least: int = 1) -> int:
    """An argument that must be a whole number, as a plain int."""
    if not isinstance(value, Integral) or value < least:
        raise ValueError(f"{name} must be a whole number, {least} or more, not {value!r}")
    return int(value)


def log_sum(logs: Collection[float]) -> float:
    """The log of the sum of what these are the logs of, with no overflow."""
    top = max(logs or [-math.inf])
    return top + math.log(sum([math.exp(each - top) for each in logs])) if top > -math.inf else top


class Estimate(NamedTuple):
    """What one run of a method found, and the most independent samples that it can be worth."""

    shares: dict[Any, float]
    log_evidence: float | None
    size: float = math.inf
    facts: dict[str, float] = {}
    chain: Sequence[Any] = ()


def weigh(samples: Sequence[tuple[Any, float, Any]], facts: dict[str, float]) -> Estimate:
    """From each sample's value, log weight and family. A family is worth one sample at most."""
    total = log_sum([log for _, log, _ in samples])
    kept = [(value, math.exp(log - total), of) for value, log, of in samples if log > -math.inf]
    squares = sum(p * p for p in tally((family, p) for _, p, family in kept).values())
    return Estimate(tally(each[:2] for each in kept), total, squares and 1 / squares, facts)


@dataclass(repr=False, eq=False)
class Posterior:
    """A distribution over what a model returns. Lists come back as tuples.

    A sampler runs several times over, independently. If those replicates disagree, or are worth
    too few samples, ``best`` can still be read, but any number raises :class:`NotConverged`.

    A model may read another posterior. If that one is an estimate then so is the answer, even by
    enumeration. Its method says so, and it is worth no more samples than what the model read.

    Attributes:
        method: the one that was used.
        estimates: what each replicate found.
        diagnostics: tries, acceptance rate, effective sample size and so on, by name.
        chain: for MCMC, the value after each step of the first chain.
        check: whether to refuse numbers that have not converged.
    """

    method: str
    estimates: Sequence[Estimate]
    check: bool = True

    def __post_init__(self) -> None:
        first, estimates = self.estimates[0], self.estimates
        self.chain = first.chain
        self.diagnostics = {name: mean(e.facts[name] for e in estimates) for name in first.facts}
        if not any(estimate.shares for estimate in estimates):
            effort = ", ".join(f"{name}: {n:,.7g}" for name, n in self.diagnostics.items())
            raise NotFound(
                f"No run met the conditions, by {self.method} ({effort}). They may be impossible. "
                "If not, raise max_tries or samples, or guide method='smc' with partial credit."
            )
        # A replicate counts in proportion to the evidence that it found.
        logs = [e.log_evidence or 0.0 if e.shares else -math.inf for e in estimates]
        self._log_mean = log_sum(logs) - math.log(len(logs))
        self._weights = [math.exp(each - self._log_mean) / len(logs) for each in logs]
        both = zip(self._weights, estimates, strict=True)
        self._shares = pooled = tally((v, w * p) for w, e in both for v, p in e.shares.items())
        self.worth = sum(estimate.size for estimate in estimates)
        if len(logs) > 1 and len(pooled) > 1:
            # The independent samples that would scatter as much as the replicates do.
            scatter = sum(self._variance([e.shares.get(v, 0) for e in estimates]) for v in pooled)
            spread = 1 - sum(p * p for p in pooled.values())
            self.worth = min(self.worth, spread / max(scatter, 1e-300))
        if self.worth < math.inf:
            self.diagnostics["effective sample size"] = self.worth

    def _variance(self, found: list[float]) -> float:
        """Of a pooled number, from what each replicate found for it."""
        pooled, n = sum(map(mul, found, self._weights)), len(found)
        gaps = [(each - pooled) * w for each, w in zip(found, self._weights, strict=True)]
        return sum(map(mul, gaps, gaps)) * n / max(n - 1, 1)

    @cached_property
    def _evidence_spread(self) -> float:
        if (n := len(self._weights)) == 1:
            return max(self.worth, 1) ** -0.5
        return math.sqrt(sum((weight - 1 / n) ** 2 for weight in self._weights) * n / (n - 1))

    @cached_property
    def doubt(self) -> str | None:
        """Why its numbers cannot be trusted, if they cannot."""
        several = len(self.estimates) > 1
        if several and self._evidence_spread > MOST_SPREAD:
            return f"its {len(self.estimates)} replicates disagree"
        if self.worth < LEAST_WORTH * (4 if several else 1):
            return f"all its samples are worth only {self.worth:.0f} independent draws"
        return None

    def _read(self, share: float = 1) -> None:
        """Called before a number is given out, which rests on this share of the samples."""
        if self.check and self.doubt:
            raise NotConverged(
                f"Inference by {self.method} has not converged: {self.doubt}. Its best answer can "
                "still be read. For probabilities, raise samples or use an exact method; "
                "check=False gives one run's numbers, right or wrong."
            )
        if (read := borrowed.get(None)) and self.worth < math.inf:
            if self.method == "exact draws":  # an estimate that nobody asked for
                raise ValueError(
                    f"The plans are too many to list, so this is an estimate from {self.worth:,} "
                    "draws, which may miss a rare value. In a model, use draw(plans), which is "
                    "exact; or read its probabilities beforehand, if the estimate will do."
                )
            read.add(self.worth * share)

    @property
    def probabilities(self) -> dict[Any, float]:
        """By value, most probable first."""
        self._read()
        return self._shares

    @property
    def log_evidence(self) -> float | None:
        """The log of the mean weight of a run. MCMC gives none."""
        if self.estimates[0].log_evidence is None:
            return None
        self._read()
        return self._log_mean

    @property
    def evidence(self) -> float | None:
        """The mean weight of a run. With conditions alone, it is the probability that they hold."""
        log = self.log_evidence
        return None if log is None else math.exp(log) if log < 709 else math.inf

    @property
    def evidence_error(self) -> float | None:
        """The standard error of the evidence."""
        return self.evidence and self._evidence_spread and self.evidence * self._evidence_spread

    @property
    def best(self) -> Any:
        """The most probable value."""
        borrowed.get(set()).add(self.worth)
        return next(iter(self._shares))

    def probability(self, value: Any) -> float:
        """Look up one value.

        Args:
            value: what the model may return.

        Returns:
            Its probability.
        """
        self._read(p := self._shares.get(frozen(value), 0.0))
        return p

    def standard_error(self, value: Any) -> float:
        """Say how far off :meth:`probability` may be.

        Args:
            value: what the model may return.

        Returns:
            The standard error. It is never 0 for a sampler, which may have missed a rare value.
        """
        n, p = max(self.worth, 1), self.probability(value)
        found = [estimate.shares.get(frozen(value), 0) for estimate in self.estimates]
        hedged = p + (2 - 4 * p) / (n + 4)  # as if two more samples had gone each way
        return math.sqrt(max(self._variance(found), hedged * (1 - hedged) / n))

    def marginal(self, of: Callable[[Any], Any]) -> Posterior:
        """Push the distribution through a function.

        Args:
            of: a function of the value.

        Returns:
            The distribution of what it gives.
        """
        estimates = [
            e._replace(shares=tally((frozen(of(v)), p) for v, p in e.shares.items()), chain=())
            for e in self.estimates
        ]
        found = Posterior(self.method, estimates, self.check)
        found.doubt = self.doubt or found.doubt
        return found

    def expectation(self, of: Callable[[Any], float] = float) -> float:
        """Average a function over the distribution.

        Args:
            of: a function of the value. By default, the value itself.

        Returns:
            Its mean.
        """
        return sum(value * p for value, p in self.marginal(of).probabilities.items())

    def expectation_error(self, of: Callable[[Any], float] = float) -> float:
        """Say how far off :meth:`expectation` may be.

        Args:
            of: a function of the value.

        Returns:
            The standard error.
        """
        found = self.marginal(of)
        centre = found.expectation()
        means = [sum(v * p for v, p in estimate.shares.items()) for estimate in found.estimates]
        spread = found.expectation(lambda value: (value - centre) ** 2)
        return math.sqrt(max(found._variance(means), spread / max(found.worth, 1)))

    @cached_property
    def weighted(self) -> Weighted[Any]:
        """The distribution, ready for :func:`draw`."""
        return Weighted.of(self.marginal(frozen).probabilities)

    def program(self) -> Any:
        # What draw calls. A subclass may have a better way than to pick from a list.
        self._read()
        return draw(self.weighted)

    def sample(self, n: int = 1, seed: int = 0) -> list[Any]:
        """Draw from the distribution, outside a model. Inside one, use :func:`draw`.

        Args:
            n: how many values.
            seed: of the draws.

        Returns:
            The values.
        """
        if in_a_model():
            raise ValueError("sample would give every run the same values. In a model, use draw.")
        with running(Handler(random.Random(int(seed)).random)):
            return [self.program() for _ in counted(whole("n", n), "draws")]

    def _title(self) -> str:
        return self.method

    def _headline(self) -> list[tuple[str, str]]:
        if self.check and self.doubt:
            return [("best", repr(self.best))]
        top = list(self._shares.items())[:8]
        rows = [(f"P({v!r})", _with_error(p, self.standard_error(v))) for v, p in top]
        return rows + [("other values", f"{len(self._shares) - 8:,}")] * (len(self._shares) > 8)

    def _rows(self) -> list[tuple[str, str]]:
        rows = self._headline()
        if self.check and self.doubt:
            rows.append(("not converged", self.doubt))
        elif self.log_evidence is not None and abs(self.log_evidence) > 700:
            rows.append(("log evidence", _with_error(self.log_evidence, self._evidence_spread)))
        elif self.evidence is not None:
            rows.append(("evidence", _with_error(self.evidence, self.evidence_error)))
        for name, v in self.diagnostics.items():
            rows.append((name, f"{v:,.0f}" if isinstance(v, int) or v >= 100 else f"{v:.4g}"))
        return rows

    def __repr__(self) -> str:
        return "\n".join([self._title(), *(f"  {name}: {value}" for name, value in self._rows())])

    def _repr_html_(self) -> str:
        cells = "".join(
            f"<tr><th>{escape(k)}</th><td>{escape(v)}</td></tr>" for k, v in self._rows()
        )
        head = f'<thead><tr><th colspan="2">{escape(self._title())}</th></tr></thead>'
        return f'<table class="dataframe tex2jax_ignore mathjax_ignore">{head}{cells}</table>'


def _with_error(value: float, error: float | None) -> str:
    return f"{value:.4g} ± {error:.2g}" if error else f"{value:.4g}"


def expectation(posterior: Posterior, of: Callable[[Any], float] = float) -> float:
    """Average a function over a posterior.

    Args:
        posterior: from :func:`infer` or :func:`plan`.
        of: a function of the value. By default, the value itself.

    Returns:
        Its mean.
    """
    return posterior.expectation(of)
