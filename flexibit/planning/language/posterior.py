"""What inference gives back: a distribution over values, and how far to trust it.

Standard errors and the effective sample size come from the scatter between independent replicates
of a sampler. The chapter *Planning as inference* shows replicates that agree, and some that do not.
"""

import math
import random
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cached_property
from html import escape
from itertools import islice
from numbers import Integral
from operator import mul
from statistics import mean
from typing import Any, NamedTuple

from .choices import draw
from .distributions import Weighted, log_sum_exp, normalise
from .handler import Handler, in_a_model, running
from .progress import with_progress
from .values import frozen

REPLICATES = 8  # more would give surer standard errors, and each costs a whole run of the sampler
# Numbers are refused past these limits, where their standard errors can no longer be trusted.
MIN_EFFECTIVE_SIZE = 20
MIN_REPLICATED_SIZE = 4 * MIN_EFFECTIVE_SIZE  # for correlated samplers, whose size is only a guess
MAX_EVIDENCE_ERROR = 0.15  # as a share of the evidence
MAX_EXPONENT = 700  # math.exp is safe up to here
OVERFLOW_EXPONENT = 709  # and overflows soon after here
MAX_VALUES_SHOWN = 20  # enough for the sum of three dice, and still about a screenful

sample_sizes_read: ContextVar[set[float]] = ContextVar("sample_sizes_read")
"""While ``infer`` runs: the effective sample size of each estimate that the model has read."""

Row = tuple[str, str]
"""A label and its text, in the table that a posterior prints."""


class NotFound(RuntimeError):
    """No run met the conditions, within the effort that was allowed."""


class NotConverged(RuntimeError):
    """A probability was read that the sampler's independent runs do not agree on."""


class TooLarge(ValueError):
    """A problem is past the limit of an exact method."""


def check_integer(name: str, value: Any, least: int = 1) -> int:
    """An argument that must be a whole number, as a plain int."""
    if not isinstance(value, Integral) or value < least:
        raise ValueError(f"{name} must be a whole number, {least} or more, not {value!r}")
    return int(value)


class Estimate(NamedTuple):
    """What one replicate of a method found."""

    probabilities: dict[Any, float]  # by value, most probable first
    log_evidence: float | None
    effective_size: float = math.inf  # an upper bound, which is infinite for an exact answer
    diagnostics: dict[str, float] = {}
    chain: Sequence[Any] = ()

    def capped_at(self, effective_size: float) -> Estimate:
        """The same estimate, with no greater effective sample size than this."""
        return self._replace(effective_size=min(self.effective_size, effective_size))


def weighted_estimate(
    samples: Sequence[tuple[Any, float, Any]], diagnostics: dict[str, float]
) -> Estimate:
    """The self-normalised importance estimate, from each sample's value, log weight and ancestor.

    The effective sample size is Kish's, 1 / sum(p ** 2). Samples with an ancestor in common are
    not independent, so they count as one.
    """
    log_evidence = log_sum_exp([log_weight for _, log_weight, _ in samples])
    by_value = []
    by_ancestor = []
    for value, log_weight, ancestor in samples:
        if log_weight > -math.inf:
            weight = math.exp(log_weight - log_evidence)
            by_value.append((value, weight))
            by_ancestor.append((ancestor, weight))
    ancestor_probabilities = normalise(by_ancestor)
    collision = _collision_probability(ancestor_probabilities)
    effective_size = 1 / collision if collision else 0
    return Estimate(normalise(by_value), log_evidence, effective_size, diagnostics)


def _mean(probabilities: dict[float, float]) -> float:
    return sum(value * p for value, p in probabilities.items())


def _collision_probability(probabilities: dict[Any, float]) -> float:
    """The chance that two independent draws are equal."""
    return sum(p * p for p in probabilities.values())


@dataclass(repr=False, eq=False)
class Posterior:
    """A distribution over what a model returns.

    Lists come back as tuples, sets as frozensets, and dicts as read-only dicts.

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
        first = self.estimates[0]
        self.chain = first.chain
        self.diagnostics = {}
        for name in first.diagnostics:
            self.diagnostics[name] = mean(each.diagnostics[name] for each in self.estimates)
        self._pool_replicates()
        self.effective_size = self._effective_size()
        if self.effective_size < math.inf:
            self.diagnostics["effective sample size"] = self.effective_size

    def _pool_replicates(self) -> None:
        """Average the replicates, each weighted by the evidence that it found."""
        log_evidences = []
        for estimate in self.estimates:
            if estimate.probabilities:
                log_evidences.append(estimate.log_evidence or 0.0)  # MCMC's chains count equally
            else:
                log_evidences.append(-math.inf)
        n = len(log_evidences)
        self._log_evidence = log_sum_exp(log_evidences) - math.log(n)
        if self._log_evidence == -math.inf:
            raise NotFound(self._why_nothing_was_found())

        self._weights = [math.exp(each - self._log_evidence) / n for each in log_evidences]
        self._probabilities = normalise(
            (value, weight * p)
            for weight, estimate in zip(self._weights, self.estimates, strict=True)
            for value, p in estimate.probabilities.items()
        )

    def _why_nothing_was_found(self) -> str:
        effort = ", ".join(f"{name}: {n:,.7g}" for name, n in self.diagnostics.items())
        if self.method == "enumerate":
            cause = (
                "Every run was tried, so they are impossible: in each, a condition fails, an "
                "observed value has probability 0, or a factor is minus infinity."
            )
        elif self.method == "enumerate, from an estimate":
            cause = (
                "Every run was tried, so they are impossible, unless a sampled posterior that the "
                "model reads has missed a rare value. An exact one would tell."
            )
        else:
            cause = (
                "They may be impossible. If not, raise max_tries or samples, or guide "
                "method='smc' with partial credit."
            )
        return f"No run met the conditions, by {self.method} ({effort}). {cause}"

    def _effective_size(self) -> float:
        """The number of independent draws that would scatter as much as the replicates do."""
        upper_bound = sum(estimate.effective_size for estimate in self.estimates)
        if len(self.estimates) == 1 or len(self._probabilities) == 1:
            return upper_bound
        # Both variances are summed over the values. That of one draw is p * (1 - p) for each.
        variance = sum(map(self._variance_of_probability, self._probabilities))
        if not variance:
            return upper_bound
        variance_of_one_draw = 1 - _collision_probability(self._probabilities)
        return min(upper_bound, variance_of_one_draw / variance)

    def _variance(self, by_replicate: list[float]) -> float:
        """The variance of a pooled number, from what each replicate found for it."""
        n = len(by_replicate)
        if n == 1:
            return 0.0
        pooled = sum(map(mul, by_replicate, self._weights, strict=True))
        pairs = zip(by_replicate, self._weights, strict=True)
        deviations = [(each - pooled) * weight for each, weight in pairs]
        sum_of_squares = sum(map(mul, deviations, deviations, strict=True))
        return sum_of_squares * n / (n - 1)

    def _variance_of_probability(self, value: Any) -> float:
        return self._variance([each.probabilities.get(value, 0) for each in self.estimates])

    @cached_property
    def _relative_evidence_error(self) -> float:
        """The standard error of the evidence, as a share of it."""
        n = len(self._weights)
        if n == 1:
            return max(self.effective_size, 1) ** -0.5
        even_weight = 1 / n
        sum_of_squares = sum((weight - even_weight) ** 2 for weight in self._weights)
        return math.sqrt(sum_of_squares * n / (n - 1))

    @cached_property
    def doubt(self) -> str | None:
        """Why its numbers cannot be trusted, if they cannot."""
        replicates = len(self.estimates)
        size_needed = MIN_EFFECTIVE_SIZE
        if replicates > 1:
            size_needed = MIN_REPLICATED_SIZE
            if self._relative_evidence_error > MAX_EVIDENCE_ERROR:
                return f"its {replicates} replicates disagree"
        if self.effective_size < size_needed:
            return f"all its samples are worth only {self.effective_size:.0f} independent draws"
        return None

    def _before_reading(self, share_of_samples: float = 1) -> None:
        """Refuse a number that has not converged, and tell any running ``infer`` of an estimate.

        ``share_of_samples`` is the part of them that the number rests on: a rare value's
        probability is only as sure as the few samples that gave that value.
        """
        if self.check and self.doubt:
            raise NotConverged(
                f"Inference by {self.method} has not converged: {self.doubt}. Its best answer can "
                "still be read. For probabilities, raise samples or use an exact method; "
                "check=False gives one run's numbers, right or wrong."
            )
        sizes_read = sample_sizes_read.get(None)
        if sizes_read is None or self.effective_size == math.inf:
            return
        if self.method == "exact draws":  # an estimate that nobody asked for
            raise ValueError(
                "The plans are too many to list, so this is an estimate from "
                f"{self.effective_size:,} draws, which may miss a rare value. In a model, use "
                "draw(plans), which is exact; or read its probabilities beforehand, if the "
                "estimate will do."
            )
        sizes_read.add(self.effective_size * share_of_samples)

    @property
    def probabilities(self) -> dict[Any, float]:
        """By value, most probable first. Exact :class:`Plans` list only the likeliest."""
        self._before_reading()
        return self._probabilities

    @property
    def log_evidence(self) -> float | None:
        """The log of the mean weight of a run. MCMC gives none."""
        if self.estimates[0].log_evidence is None:
            return None
        self._before_reading()
        return self._log_evidence

    @property
    def evidence(self) -> float | None:
        """The mean weight of a run. With conditions alone, it is the probability that they hold."""
        log_evidence = self.log_evidence
        if log_evidence is None:
            return None
        if log_evidence >= OVERFLOW_EXPONENT:
            return math.inf
        return math.exp(log_evidence)

    @property
    def evidence_error(self) -> float | None:
        """The standard error of the evidence."""
        if self.evidence is None:
            return None
        if not self._relative_evidence_error:  # even if the evidence has overflowed
            return 0.0
        return self.evidence * self._relative_evidence_error

    @property
    def best(self) -> Any:
        """The most probable value."""
        sizes_read = sample_sizes_read.get(set())
        sizes_read.add(self.effective_size)
        return next(iter(self._probabilities))

    def probability(self, value: Any) -> float:
        """Look up one value.

        Args:
            value: what the model may return.

        Returns:
            Its probability.
        """
        p = self._probabilities.get(frozen(value), 0.0)
        self._before_reading(share_of_samples=p)
        return p

    def standard_error(self, value: Any) -> float:
        """Say how far off :meth:`probability` may be.

        Args:
            value: what the model may return.

        Returns:
            The standard error. It is never 0 for a sampler, which may have missed a rare value.
        """
        p = self.probability(value)
        n = max(self.effective_size, 1)
        # Agresti and Coull's adjustment: as if two more samples had gone each way.
        adjusted = p + (2 - 4 * p) / (n + 4)
        binomial_variance = adjusted * (1 - adjusted) / n
        replicate_variance = self._variance_of_probability(frozen(value))
        return math.sqrt(max(replicate_variance, binomial_variance))

    def marginal(self, of: Callable[[Any], Any]) -> Posterior:
        """Push the distribution through a function.

        Args:
            of: a function of the value.

        Returns:
            The distribution of what it gives.
        """
        estimates = []
        for estimate in self.estimates:
            mapped = ((frozen(of(value)), p) for value, p in estimate.probabilities.items())
            estimates.append(estimate._replace(probabilities=normalise(mapped), chain=()))
        marginal = Posterior(self.method, estimates, self.check)
        if self.doubt:
            marginal.doubt = self.doubt
        return marginal

    def expectation(self, of: Callable[[Any], float] = float) -> float:
        """Average a function over the distribution.

        Args:
            of: a function of the value. By default, the value itself.

        Returns:
            Its mean.
        """
        return _mean(self.marginal(of).probabilities)

    def expectation_error(self, of: Callable[[Any], float] = float) -> float:
        """Say how far off :meth:`expectation` may be.

        Args:
            of: a function of the value.

        Returns:
            The standard error.
        """
        marginal = self.marginal(of)
        centre = marginal.expectation()
        variance_of_one_draw = marginal.expectation(lambda value: (value - centre) ** 2)
        independent_variance = variance_of_one_draw / max(marginal.effective_size, 1)
        means = [_mean(estimate.probabilities) for estimate in marginal.estimates]
        replicate_variance = marginal._variance(means)
        return math.sqrt(max(replicate_variance, independent_variance))

    @cached_property
    def weighted(self) -> Weighted[Any]:
        """The distribution, ready for :func:`draw`."""
        # Through a marginal, which has all of the probability even if only some values are listed.
        return Weighted.of(self.marginal(frozen).probabilities)

    def program(self) -> Any:
        # What draw calls. A subclass may have a better way than to pick from a list.
        self._before_reading()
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
        n = check_integer("n", n)
        rng = random.Random(int(seed))
        with running(Handler(rng.random)):
            return [self.program() for _ in with_progress(n, "draws")]

    def _title(self) -> str:
        return self.method

    def _value_rows(self) -> list[Row]:
        if self.check and self.doubt:
            return [("best", repr(self.best))]
        rows = []
        for value, p in islice(self._probabilities.items(), MAX_VALUES_SHOWN):
            text = _with_error(p, self.standard_error(value))
            rows.append((f"P({value!r})", text))
        count = len(self._probabilities)
        if count > MAX_VALUES_SHOWN:
            rows.append(("not shown", f"{count - MAX_VALUES_SHOWN:,} of {count:,} values"))
        return rows

    def _evidence_rows(self) -> list[Row]:
        if self.check and self.doubt:
            return [("not converged", self.doubt)]
        if self.evidence is None:
            return []
        if abs(self._log_evidence) > MAX_EXPONENT:
            text = _with_error(self._log_evidence, self._relative_evidence_error)
            return [("log evidence", text)]
        return [("evidence", _with_error(self.evidence, self.evidence_error))]

    def _rows(self) -> list[Row]:
        """The table that is shown as text, in Jupyter, and in the book's live cells."""
        rows = self._value_rows() + self._evidence_rows()
        for name, number in self.diagnostics.items():
            is_count = isinstance(number, int) or number >= 100
            text = f"{number:,.0f}" if is_count else f"{number:.4g}"
            rows.append((name, text))
        return rows

    def __repr__(self) -> str:
        lines = [f"  {label}: {text}" for label, text in self._rows()]
        return "\n".join([self._title(), *lines])

    def _repr_html_(self) -> str:
        head = f'<thead><tr><th colspan="2">{escape(self._title())}</th></tr></thead>'
        body = ""
        for label, text in self._rows():
            body += f"<tr><th>{escape(label)}</th><td>{escape(text)}</td></tr>"
        return f'<table class="dataframe tex2jax_ignore mathjax_ignore">{head}{body}</table>'


def _with_error(value: float, error: float | None) -> str:
    if error:
        return f"{value:.4g} ± {error:.2g}"
    return f"{value:.4g}"


def expectation(posterior: Posterior, of: Callable[[Any], float] = float) -> float:
    """Average a function over a posterior.

    Args:
        posterior: from :func:`infer` or :func:`plan`.
        of: a function of the value. By default, the value itself.

    Returns:
        Its mean.
    """
    return posterior.expectation(of)
