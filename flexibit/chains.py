"""Forward-backward on a hidden Markov chain: the inference behind both Exact and Counted."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from .data.schema import Schema
from .data.snippets import LAST, TERMINATED, Snippets
from .predictor import Beliefs

MAX_EDGES = 20_000_000
CHUNK_CELLS = 500_000  # the (edge, snippet) cells worked on at once
OVER = -1
"""The state after an episode's end, and a final state's action. Neither looks like anything."""

Closing = Callable[[np.ndarray, np.ndarray], np.ndarray]
"""From last states ``[nodes]`` and the return still owed ``[nodes, B]``, the chance of it."""


@dataclass(frozen=True, eq=False)
class Chain:
    """S states and A actions, joined by E edges.

    Attributes:
        looks: for each factor, ``[S or A, labels]``: how each state or action is recorded.
        source: ``[E]``, sorted: the state that each edge leaves.
        action: ``[E]``, or ``OVER``.
        target: ``[E]``, the state that it reaches, or ``OVER``.
        reward: ``[E]``.
        chance: ``[E]``: of the action and its outcome together.
    """

    schema: Schema
    looks: list[np.ndarray]
    source: np.ndarray
    action: np.ndarray
    target: np.ndarray
    reward: np.ndarray
    chance: np.ndarray

    @cached_property
    def _edges(self) -> Chain:
        """With a last state and action that stand for ``OVER``, and a last label for "hidden"."""
        looks = [
            np.pad(np.pad(each, [(0, 1), (0, 0)]), [(0, 0), (0, 1)], constant_values=1)
            for each in self.looks
        ]
        over = len(self.looks[0])
        return replace(
            self,
            looks=looks,
            source=np.append(self.source, over),
            action=np.append(self.action, OVER),
            target=np.append(np.where(self.target == OVER, over, self.target), over),
            reward=np.append(self.reward, 0),
            chance=np.append(self.chance, 1),
        )

    def posterior(
        self, evidence: Snippets, opening: np.ndarray, closing: Closing, counted: slice
    ) -> tuple[Beliefs, np.ndarray]:
        """The marginals, and log P(evidence) ``[B]``. The last step is where a record would stop.

        ``opening``, ``[S]``, is the distribution of the first state. The return is the sum of
        the rewards at the ``counted`` steps, and of whatever ``closing`` allows after them.
        """
        sizes = [each.shape[1] for each in self.looks] + [2]
        found = [np.zeros((len(evidence), evidence.steps, size)) for size in sizes]
        log_evidence, asks = np.zeros(len(evidence)), ~np.isnan(evidence.return_to_go)
        size = max(CHUNK_CELLS // len(self.source), 16)
        groups = [np.flatnonzero(asks == each) for each in (False, True)]
        waiting = [rows[i : i + size] for rows in groups for i in range(0, len(rows), size)]
        while waiting:
            rows = waiting.pop()
            paying = np.zeros(evidence.steps, bool)
            paying[counted] = True
            paying &= asks[rows[0]]
            solved = _forward_backward(self._edges, evidence[rows], opening, closing, paying)
            if solved is None:
                waiting += np.array_split(rows, min(4, len(rows)))
                continue
            *marginals, log_evidence[rows] = solved
            for whole, part in zip(found, marginals, strict=True):
                whole[rows] = part
        # Where a step cannot be reached, there is nothing to prefer one label by.
        *factors, ends = (
            _normalised(each + (each.sum(-1, keepdims=True) == 0), -1) for each in found
        )
        beliefs = Beliefs(zip(self.schema.names, factors, strict=True))
        beliefs.ends = ends if self.schema.ends else None
        return beliefs, log_evidence


def _forward_backward(
    chain: Chain, evidence: Snippets, opening: np.ndarray, closing: Closing, paying: np.ndarray
) -> list[np.ndarray] | None:
    """A node is a state together with the reward so far. None if the batch is too big to hold.

    The batch is the last axis in here, where the sparse products want it.
    """
    states, over, size = len(chain.schema.states), len(opening), len(evidence)
    firsts = np.searchsorted(chain.source, np.arange(over + 2))
    goal = _fit(chain.looks[:states], evidence.goal[:, :states], size)

    def weights(t: int, edge: np.ndarray) -> np.ndarray:
        """``[edges, B]``: each edge's chance, times that of what is shown of its action and end."""
        found = np.broadcast_to(chain.chance[edge, None], (len(edge), size))
        if not np.isnan(evidence.tokens[:, t, states:]).all():
            found = (
                found
                * _fit(chain.looks[states:], evidence.tokens[:, t, states:], size)[
                    chain.action[edge]
                ]
            )
        real, stops, said = (
            chain.source[edge] != over,
            chain.target[edge] == over,
            evidence.ends[:, t],
        )
        if not np.isnan(said).all():
            found = found * (
                np.isnan(said) | real[:, None] & (stops[:, None] == (said == TERMINATED))
            )
        if evidence.has_goal.any():
            last = real & (stops | (t == evidence.steps - 1))
            found = found * np.where(last[:, None], goal[chain.source[edge]], 1)
        return found

    # Forward: alpha, [nodes, B], is P(node at t | what is shown so far). Dead nodes are dropped.
    state, total = np.arange(over), np.zeros(over)
    alpha, steps, chances, work = np.repeat(opening[:, None], size, 1), [], [], 0
    for t in range(evidence.steps):
        fit = _fit(chain.looks[:states], evidence.tokens[:, t, :states], size)[state]
        alpha = alpha * fit
        counts = (firsts[state + 1] - firsts[state]) * alpha.any(1)
        node = np.repeat(np.arange(len(state)), counts)
        edge = np.arange(len(node)) + np.repeat(firsts[state] - counts.cumsum() + counts, counts)
        if len(edge) * size > 2 * CHUNK_CELLS and size > 1:
            return None
        if (work := work + len(edge)) > MAX_EDGES:
            raise ValueError(
                f"This problem is too large for exact inference: the limit is {MAX_EDGES:,} "
                "transitions over the horizon, each counted once per return so far. "
                "Shorten the horizon or round the rewards."
            )
        # A complex number packs the pair into one value, which sorts far faster than rows do.
        pairs = chain.target[edge] + 1j * (total[node] + paying[t] * chain.reward[edge]).round(9)
        merged, lands = np.unique(pairs, return_inverse=True)
        steps.append((state, alpha, fit, node, edge, lands))
        reached = _sum_by(lands, len(merged), alpha[node] * weights(t, edge))
        chances.append(reached.sum(0))
        state, total, alpha = merged.real.astype(int), merged.imag, _normalised(reached)

    # Backward: beta, [nodes, B], is proportional to P(what is shown from t on | node at t).
    beta = np.ones_like(alpha)
    if not np.isnan(evidence.return_to_go[0]):
        beta = closing(np.where(state == over, OVER, state), evidence.return_to_go - total[:, None])
    chances.append((alpha * beta).sum(0))
    out = [np.zeros((size, evidence.steps, each.shape[1] - 1)) for each in chain.looks]
    ends = np.zeros((size, evidence.steps, 2))
    for t, (state, alpha, fit, node, edge, lands) in reversed(list(enumerate(steps))):
        onward = weights(t, edge) * beta[lands]
        flow, beta = alpha[node] * onward, _sum_by(node, len(state), onward)
        at = _sum_by(state, over + 1, alpha * beta).T
        done = _sum_by(chain.action[edge] % len(chain.looks[-1]), len(chain.looks[-1]), flow).T
        for column, (marginal, looks) in enumerate(zip(out, chain.looks, strict=True)):
            marginal[:, t] = (at if column < states else done) @ looks[:, :-1]
        if chain.schema.ends:  # edges go on (0), stop (1), or had stopped already (2)
            kind = (chain.target[edge] == over).astype(int) + (chain.source[edge] == over)
            ends[:, t] = _sum_by(kind, 3, flow)[:2].T
        beta = _normalised(beta * fit * (alpha > 0))
    with np.errstate(divide="ignore"):
        return [*out, ends, np.log(chances).sum(0)]


def _fit(looks: list[np.ndarray], tokens: np.ndarray, size: int) -> np.ndarray:
    """``[S or A, B]``: the chance that each is recorded as tokens ``[B, factors]``."""
    fit = np.ones((len(looks[0]), size))
    for table, shown in zip(looks, tokens.T, strict=True):
        if not np.isnan(shown).all():
            fit *= table[:, np.nan_to_num(shown, nan=-1).astype(int)]
    return fit


def _sum_by(group: np.ndarray, groups: int, values: np.ndarray) -> np.ndarray:
    """``[groups, B]``: the sum of the rows of ``values`` in each group."""
    rows = len(group)
    return sparse.csc_array((np.ones(rows), group, np.arange(rows + 1)), (groups, rows)) @ values


def _normalised(weights: np.ndarray, axis: int = 0) -> np.ndarray:
    """Scale to sum to 1. Zeros stay as they are."""
    total = weights.sum(axis, keepdims=True)
    return weights / np.where(total > 0, total, 1)


def extended(evidence: Snippets, before: int, steps: int) -> Snippets:
    """The same evidence in a window of ``steps`` that starts earlier, with timed goals in place."""
    tokens = np.full((len(evidence), steps, evidence.tokens.shape[2]), np.nan)
    wide = replace(Snippets.of(tokens, evidence.return_to_go), goal=evidence.goal.copy())
    fits = min(evidence.steps, steps - before)
    tokens[:, before : before + fits] = evidence.tokens[:, :fits]
    wide.ends[:, before : before + fits] = evidence.ends[:, :fits]
    wide.ends[:, :before] = 0
    rows = np.flatnonzero(evidence.goal_step != LAST)
    at = rows, evidence.goal_step[rows] - evidence.timestep[rows] + before
    tokens[at], wide.goal[rows] = np.fmax(tokens[at], evidence.goal[rows]), np.nan
    return wide


def blank_beliefs(schema: Schema, evidence: Snippets) -> Beliefs:
    """Even odds on everything, to be overwritten by :func:`copy_beliefs`."""
    shape, sizes = evidence.tokens.shape[:2], [len(f.labels or ()) for f in schema.factors]
    beliefs = Beliefs(
        (n, np.full((*shape, k), 1 / k)) for n, k in zip(schema.names, sizes, strict=True)
    )
    beliefs.ends = np.full((*shape, 2), 0.5) if schema.ends else None
    return beliefs


def copy_beliefs(source: Beliefs, before: int, target: Beliefs, rows: np.ndarray) -> None:
    """Put the answers about an :func:`extended` window back where they were asked."""
    for wide, asked in zip(
        [*source.values(), source.ends], [*target.values(), target.ends], strict=True
    ):
        if wide is not None and asked is not None:
            part = wide[:, before : before + asked.shape[1]]
            asked[rows, : part.shape[1]] = part
