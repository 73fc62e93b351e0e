"""Exact Bayesian inference by forward-backward: the truth that models are checked against."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from .predictor import Beliefs, ImpossibleEvidence
from .trajectories import Snippets
from .worlds.tables import Tables, World

MAX_EDGES = 20_000_000
CHUNK_CELLS = 1_000_000  # the (snippet, node, action) cells worked on at once


@dataclass(frozen=True)
class Trellis:
    """The world unrolled in time. A node is a state together with the reward collected so far.

    Attributes:
        states: for each step, ``[nodes]``: the state of each node.
        steps: for each step, sparse ``[next nodes, nodes * A]``: transition probabilities.
        totals: ``[nodes after the last step]``: the return of each.
    """

    states: list[np.ndarray]
    steps: list[sparse.csr_array]
    totals: np.ndarray


def unroll(tables: Tables, reward: np.ndarray) -> Trellis:
    """Follow every outcome from the start, merging paths that agree on state and reward."""
    state = np.flatnonzero(tables.start)
    total = np.zeros(len(state))
    states, steps, edges = [], [], 0
    for _ in range(tables.horizon):
        edges += int(np.count_nonzero(tables.probability, axis=(1, 2))[state].sum())
        if edges > MAX_EDGES:
            raise ValueError(
                f"This problem is too large for exact inference: the limit is {MAX_EDGES:,} "
                "transitions over the horizon, each counted once per return so far. "
                "Shorten the horizon or round the rewards."
            )
        node, action, k = np.nonzero((tables.probability > 0)[state])
        outcome = state[node], action, k
        # A complex number packs the pair into one value, which sorts far faster than rows do.
        pairs = tables.next_state[outcome] + 1j * (total[node] + reward[outcome]).round(9)
        merged, lands = np.unique(pairs, return_inverse=True)
        actions = tables.policy.shape[1]
        entries = tables.probability[outcome], (lands, node * actions + action)
        states.append(state)
        steps.append(sparse.csr_array(entries, shape=(len(merged), len(state) * actions)))
        state, total = merged.real.astype(int), merged.imag
    return Trellis(states, steps, total)


class Exact:
    """The true posterior of a world with tables. It goes wherever a model goes."""

    partial_states = True

    def __init__(self, world: World) -> None:
        if not hasattr(world, "tables"):
            raise TypeError(
                f"Exact needs a world with tables, not {type(world).__name__}; see Tables.from_env"
            )
        self.tables = world.tables
        self.schema, self.context = self.tables.schema, self.tables.horizon
        self.plain = unroll(self.tables, np.zeros_like(self.tables.reward))

    @cached_property
    def with_return(self) -> Trellis:
        return unroll(self.tables, self.tables.reward)

    def predict(self, evidence: Snippets) -> Beliefs:
        """The marginal of every token. Raises :class:`ImpossibleEvidence` where there is none."""
        beliefs, log_evidence = self.posterior(evidence)
        if np.isinf(log_evidence).any():
            raise ImpossibleEvidence(np.isinf(log_evidence))
        return beliefs

    def posterior(self, evidence: Snippets) -> tuple[Beliefs, np.ndarray]:
        """The marginals, and log P(evidence) ``[B]``. Where that is -inf, the marginals are 0."""
        if evidence.tokens.shape[1] != self.context or evidence.timestep.any():
            raise ValueError(
                f"Exact takes whole episodes of {self.context} steps. "
                "Build its tables with the horizon of the data."
            )
        beliefs = {
            factor.name: np.zeros((len(evidence), self.context, len(factor.labels or ())))
            for factor in self.schema.factors
        }
        log_evidence = np.zeros(len(evidence))
        for has_return in np.unique(~np.isnan(evidence.return_to_go)):
            trellis = self.with_return if has_return else self.plain
            rows = np.flatnonzero(np.isnan(evidence.return_to_go) != has_return)
            size = max(1, CHUNK_CELLS // sum(step.shape[1] for step in trellis.steps))
            for chunk in np.split(rows, range(size, len(rows), size)):
                marginals, log_evidence[chunk] = self._forward_backward(trellis, evidence[chunk])
                for name, marginal in zip(beliefs, marginals, strict=True):
                    beliefs[name][chunk] = marginal
        return beliefs, log_evidence

    def _forward_backward(
        self, trellis: Trellis, evidence: Snippets
    ) -> tuple[list[np.ndarray], np.ndarray]:
        """The batch is the last axis in here, where the sparse products want it."""
        tables, size = self.tables, len(evidence)

        # fits[t], [nodes, A, B]: the policy, zeroed wherever it contradicts what is shown at t.
        fits = []
        for t, state in enumerate(trellis.states):
            shown = evidence.tokens[:, t, -1]
            action_fits = np.isnan(shown) | (shown == np.arange(tables.policy.shape[1])[:, None])
            state_fits = tables.matching(evidence.tokens[:, t, :-1]).T[state]
            fits.append(tables.policy[state, :, None] * (state_fits[:, None] & action_fits))

        # Forward: alpha[t], [nodes, B], is P(node at t | what is shown before t).
        alpha = [np.repeat(tables.start[trellis.states[0], None], size, axis=1)]
        chances = []
        for fit, step in zip(fits, trellis.steps, strict=True):
            reached = step @ (alpha[-1][:, None] * fit).reshape(-1, size)
            chances.append(reached.sum(0))
            alpha.append(_normalised(reached))

        # Backward: beta, [nodes, B], is proportional to P(what is shown from t on | node at t).
        wanted = evidence.return_to_go
        beta = 1.0 * (np.isnan(wanted) | (abs(trellis.totals[:, None] - wanted) < 1e-6))
        chances.append((alpha[-1] * beta).sum(0))
        out = [np.zeros((size, self.context, len(f.labels or ()))) for f in self.schema.factors]
        for t in reversed(range(self.context)):
            onward = fits[t] * (trellis.steps[t].T @ beta).reshape(fits[t].shape)
            beta = _normalised(onward.sum(1))
            out[-1][:, t] = _normalised(np.einsum("nb,nab->ab", alpha[t], onward)).T
            nodes = _normalised(alpha[t] * beta).T
            for marginal, tokens in zip(out, tables.tokens[trellis.states[t]].T, strict=False):
                marginal[:, t] = nodes @ (tokens[:, None] == np.arange(marginal.shape[-1]))
        with np.errstate(divide="ignore"):
            return out, np.log(chances).sum(0)


def _normalised(weights: np.ndarray) -> np.ndarray:
    """Scale each column to sum to 1. A column of zeros stays as it is."""
    total = weights.sum(0)
    return weights / np.where(total > 0, total, 1)
