"""What inference gives back: a distribution over values, and how far to trust it."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from html import escape
from typing import Any

import numpy as np

from ..schema import as_label


class NotFound(RuntimeError):
    """No run met the conditions, within the effort that was allowed."""


def tally(values: Iterable[Any], log_weights: Iterable[float]) -> tuple[dict[Any, float], float]:
    """Each distinct value's share of the weight, largest first, and the log of the total."""
    weights = np.fromiter(log_weights, float)
    top = weights.max()
    totals: dict[Hashable, float] = defaultdict(float)
    for value, weight in zip(values, np.exp(weights - top).tolist(), strict=True):
        try:
            totals[value] += weight
        except TypeError:  # lists are welcome, but turning each value into tuples would be slow
            if not isinstance(value := as_label(value), Hashable):
                raise TypeError(
                    f"A model must return numbers, strings, lists or tuples, not {value!r}"
                ) from None
            totals[value] += weight
    total = sum(totals.values())
    ranked = sorted(totals.items(), key=lambda item: -item[1])
    return {value: weight / total for value, weight in ranked if weight}, top + math.log(total)


def effective_size(log_weights: Sequence[float] | np.ndarray) -> float:
    """How many equally weighted samples these weighted ones are worth."""
    weights = np.exp(np.asarray(log_weights) - np.max(log_weights))
    return float(weights.sum() ** 2 / (weights**2).sum())


@dataclass(frozen=True, repr=False)
class Posterior:
    """A distribution over what a model returns. Lists come back as tuples.

    Attributes:
        probabilities: by value, most probable first.
        log_evidence: the log of the mean weight of a run, where the method gives one. With
            conditions alone, the evidence is the probability that they hold.
        diagnostics: by name: tries, acceptance rate, effective sample size and so on.
        chain: for MCMC, the value after each step.
    """

    method: str
    probabilities: dict[Any, float]
    log_evidence: float | None = None
    diagnostics: dict[str, float] = field(default_factory=dict)
    chain: Sequence[Any] = ()

    @property
    def evidence(self) -> float | None:
        return None if self.log_evidence is None else math.exp(self.log_evidence)

    @property
    def best(self) -> Any:
        """The most probable value."""
        return next(iter(self.probabilities))

    def probability(self, value: Any) -> float:
        return self.probabilities.get(as_label(value), 0.0)

    def marginal(self, of: Callable[[Any], Any]) -> Posterior:
        """The distribution of a function of the value."""
        shares, _ = tally(map(of, self.probabilities), map(math.log, self.probabilities.values()))
        return replace(self, probabilities=shares, chain=())

    def __repr__(self) -> str:
        return as_text(self.method, self._rows())

    def _repr_html_(self) -> str:
        return as_html(self.method, self._rows())

    def _rows(self) -> list[tuple[str, str]]:
        top = [(f"P({value!r})", f"{p:.4g}") for value, p in list(self.probabilities.items())[:8]]
        rest = [("other values", f"{len(self.probabilities) - 8:,}")]
        return top + rest * (len(self.probabilities) > 8) + facts(self.evidence, self.diagnostics)


def facts(evidence: float | None, diagnostics: dict[str, float]) -> list[tuple[str, str]]:
    known = diagnostics if evidence is None else {"evidence": evidence, **diagnostics}
    return [
        (k, f"{v:,.0f}" if isinstance(v, int) or v >= 100 else f"{v:.4g}") for k, v in known.items()
    ]


def as_text(title: str, rows: list[tuple[str, str]]) -> str:
    return "\n".join([title, *(f"  {name}: {value}" for name, value in rows)])


def as_html(title: str, rows: list[tuple[str, str]]) -> str:
    cells = "".join(f"<tr><th>{escape(k)}</th><td>{escape(v)}</td></tr>" for k, v in rows)
    head = f'<thead><tr><th colspan="2">{escape(title)}</th></tr></thead>'
    return f'<table class="dataframe tex2jax_ignore mathjax_ignore">{head}{cells}</table>'
