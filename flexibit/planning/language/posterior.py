"""What inference gives back: a distribution over values, and how far to trust it."""

from __future__ import annotations

import math
import random
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from html import escape
from typing import Any, NamedTuple

import numpy as np

from ...data.schema import as_label, whole
from .choices import Weighted

REPLICATES = 8
LEAST_SAMPLES = 20  # independent ones; correlated samplers must show several times as many
MOST_SPREAD = 0.15  # the standard error of the evidence, as a share of it


class NotFound(RuntimeError):
    """No run met the conditions, within the effort that was allowed."""


class NotConverged(RuntimeError):
    """A probability was read that the sampler's independent runs do not agree on."""


class TooLarge(ValueError):
    """A problem is past the limit of an exact method."""


def frozen(value: Any) -> Hashable:
    """What a model returned, in a form that it cannot change later."""
    try:
        hash(value := tuple(value) if isinstance(value, list) else value)
    except TypeError:
        try:
            hash(value := as_label(value))
        except TypeError:
            raise TypeError(
                f"A model must return numbers, strings, lists or tuples, not {value!r}"
            ) from None
    return value


def tally(values: Iterable[Any], log_weights: Iterable[float]) -> tuple[dict[Any, float], float]:
    """Each distinct value's share of the weight, largest first, and the log of the total."""
    weights = np.fromiter(log_weights, float)
    if (top := weights.max(initial=-math.inf)) == -math.inf:
        return {}, top
    totals: dict[Hashable, float] = defaultdict(float)
    for value, weight in zip(values, np.exp(weights - top).tolist(), strict=True):
        totals[value] += weight
    total = sum(totals.values())
    ranked = sorted(totals.items(), key=lambda item: -item[1])
    return {value: weight / total for value, weight in ranked if weight}, top + math.log(total)


def effective_size(log_weights: Any, families: Any = None) -> float:
    """How many independent samples these weighted ones are worth. A family counts as one."""
    if (top := np.max(log_weights, initial=-math.inf)) == -math.inf:
        return 0
    weights = np.exp(np.asarray(log_weights) - top)
    weights = weights if families is None else np.bincount(families, weights)
    return float(weights.sum() ** 2 / (weights**2).sum())


class Estimate(NamedTuple):
    """What one run of a method found, and the most independent samples that it can be worth."""

    shares: dict[Any, float]
    log_evidence: float | None
    size: float = math.inf

    def marginal(self, of: Callable[[Any], Any]) -> Estimate:
        values = (frozen(of(value)) for value in self.shares)
        return self._replace(shares=tally(values, map(math.log, self.shares.values()))[0])


@dataclass(repr=False, eq=False)
class Posterior:
    """A distribution over what a model returns. Lists come back as tuples.

    A sampler runs several times over, independently. If those replicates disagree, or are worth
    too few samples, ``best`` can still be read, but any number raises :class:`NotConverged`.

    Attributes:
        method: the one that was used.
        estimates: what each replicate found.
        diagnostics: by name: tries, acceptance rate, effective sample size and so on.
        chain: for MCMC, the value after each step of the first chain.
        check: whether to refuse numbers that have not converged.
    """

    method: str
    estimates: Sequence[Estimate]
    diagnostics: dict[str, float] = field(default_factory=dict)
    chain: Sequence[Any] = ()
    check: bool = True

    def __post_init__(self) -> None:
        # A replicate counts in proportion to the evidence that it found.
        logs = np.array([e.log_evidence or 0.0 if e.shares else -math.inf for e in self.estimates])
        weights = np.exp(logs - logs.max())
        self._weights, self._log_mean = (
            weights / weights.sum(),
            logs.max() + math.log(weights.mean()),
        )
        pooled: dict[Any, float] = defaultdict(float)
        for weight, estimate in zip(self._weights.tolist(), self.estimates, strict=True):
            for value, share in estimate.shares.items():
                pooled[value] += weight * share
        self._shares = dict(sorted(pooled.items(), key=lambda item: -item[1]))
        self._size = sum(estimate.size for estimate in self.estimates)
        if len(self.estimates) > 1 and len(pooled) > 1:
            # The independent samples that would scatter as much as the replicates do.
            table = np.array([[e.shares.get(value, 0) for e in self.estimates] for value in pooled])
            spread = 1 - sum(p * p for p in pooled.values())
            self._size = min(self._size, spread / max(self._variance(table).sum(), 1e-300))
        if self._size < math.inf:
            self.diagnostics = self.diagnostics | {"effective sample size": self._size}

    def _variance(self, found: np.ndarray) -> np.ndarray:
        """Of the pooled value, from what the replicates found, ``[..., replicates]``."""
        gaps = (found - (found @ self._weights)[..., None]) * self._weights
        return (gaps**2).sum(-1) * len(self._weights) / max(len(self._weights) - 1, 1)

    @cached_property
    def _evidence_spread(self) -> float:
        if len(self._weights) == 1:
            return self._size**-0.5
        return float(self._weights.std(ddof=1) * len(self._weights) ** 0.5)

    @cached_property
    def doubt(self) -> str | None:
        """Why its numbers cannot be trusted, if they cannot."""
        several = len(self.estimates) > 1
        if several and self._evidence_spread > MOST_SPREAD:
            return f"its {len(self.estimates)} replicates disagree"
        if self._size < LEAST_SAMPLES * (4 if several else 1):
            return f"all its samples are worth only {self._size:.0f} independent ones"
        return None

    def _trusted(self) -> None:
        if self.check and self.doubt:
            raise NotConverged(
                f"The {self.method} sampler has not converged: {self.doubt}. Its best answer can "
                "still be read. For probabilities, raise samples or use an exact method; "
                "check=False gives one run's numbers, right or wrong."
            )

    @property
    def probabilities(self) -> dict[Any, float]:
        """By value, most probable first."""
        self._trusted()
        return self._shares

    @property
    def log_evidence(self) -> float | None:
        """The log of the mean weight of a run. MCMC gives none."""
        if self.estimates[0].log_evidence is None:
            return None
        self._trusted()
        return float(self._log_mean)

    @property
    def evidence(self) -> float | None:
        """The mean weight of a run: with conditions alone, the probability that they hold."""
        with np.errstate(over="ignore"):
            return None if self.log_evidence is None else float(np.exp(self.log_evidence))

    @property
    def evidence_error(self) -> float | None:
        """The standard error of the evidence."""
        return self.evidence and self._evidence_spread and self.evidence * self._evidence_spread

    @property
    def best(self) -> Any:
        """The most probable value."""
        return next(iter(self._shares))

    def probability(self, value: Any) -> float:
        """Look up one value.

        Args:
            value: what the model may return.

        Returns:
            Its probability.
        """
        return self.probabilities.get(frozen(value), 0.0)

    def standard_error(self, value: Any) -> float:
        """Say how far off :meth:`probability` may be.

        Args:
            value: what the model may return.

        Returns:
            The standard error, which is never 0 for a sampler: it may have missed a rare value.
        """
        n, p = self._size, self.probability(value)
        if n == math.inf:
            return 0.0
        found = np.array([estimate.shares.get(frozen(value), 0.0) for estimate in self.estimates])
        hedged = (n * p + 2) / (n + 4)
        return math.sqrt(max(float(self._variance(found)), hedged * (1 - hedged) / n))

    def _whole(self) -> Posterior:
        """One whose values are all listed."""
        return self

    def marginal(self, of: Callable[[Any], Any]) -> Posterior:
        """Push the distribution through a function.

        Args:
            of: a function of the value.

        Returns:
            The distribution of what it gives.
        """
        source = self._whole()
        estimates = [estimate.marginal(of) for estimate in source.estimates]
        found = Posterior(source.method, estimates, source.diagnostics, (), self.check)
        found.doubt = source.doubt or found.doubt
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
        mean = found.expectation()
        means = np.array([sum(v * p for v, p in e.shares.items()) for e in found.estimates])
        spread = found.expectation(lambda value: (value - mean) ** 2)
        return math.sqrt(max(float(found._variance(means)), spread / found._size))

    @cached_property
    def weighted(self) -> Weighted[Any]:
        """The distribution, ready for :func:`draw`."""
        probabilities = self._whole().probabilities
        return Weighted(probabilities, probabilities.values())

    def sample(self, n: int = 1, seed: int = 0) -> list[Any]:
        """Draw from the distribution, outside a model. Inside one, use :func:`draw`.

        Args:
            n: how many values.
            seed: of the draws.

        Returns:
            The values.
        """
        items, edges = self.weighted.items, self.weighted.edges
        return random.Random(int(seed)).choices(items, cum_weights=edges, k=whole("n", n))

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
