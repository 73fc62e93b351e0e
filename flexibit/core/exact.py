"""The true posterior of a world with tables, which every model is checked against.

A world and its agent are a hidden Markov model, so the posterior comes from the forward-backward
algorithm (Rabiner, 1989). To condition on a return, the hidden state is widened to a *node*: a
state together with the reward so far. The chapter is *The DoorKey world*.

The batch is the last axis in here, where the sparse products want it.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from .data import Column, Positions, Snippets
from .distributions import categoricals
from .worlds import Tables

MAX_EDGES = 20_000_000  # over the horizon; more would take minutes and gigabytes
CELLS_AT_ONCE = 500_000  # edges times snippets; about what stays in the processor's cache

Marginals = dict[Column, np.ndarray]
"""By column, probabilities ``[B, T, K]``."""
Terminal = Callable[[np.ndarray, np.ndarray], np.ndarray]
"""The likelihood ``[nodes, B]`` of a return, from the last states ``[nodes]`` and how much of the
return the rewards have not accounted for, ``[nodes, B]``."""


class ImpossibleEvidence(ValueError):
    """The evidence has probability zero.

    Attributes:
        rows: boolean ``[B]``: the snippets in which it has.
    """

    def __init__(self, rows: np.ndarray) -> None:
        super().__init__(rows)
        self.rows = rows

    def __str__(self) -> str:
        return "The evidence is impossible: it has probability zero in this world"


class TooManyNodes(Exception):
    """The batch must be split, to fit in memory."""


class Emission(NamedTuple):
    """How one column is observed. State or edge i emits label k with chance table[kind[i], k]."""

    kind: np.ndarray  # integer [S] or [M]
    table: np.ndarray  # [kinds, K]

    def likelihood(self, tokens: np.ndarray, which: np.ndarray) -> Any:
        """``[which, B]``: the chance that those states or edges emit the tokens ``[B]``."""
        hidden = np.isnan(tokens)
        by_kind = self.table[:, np.where(hidden, 0, tokens).astype(int)]  # [kinds, B]
        by_kind[:, hidden] = 1
        return by_kind[self.kind[which]]

    def marginal(self, posterior: np.ndarray, which: np.ndarray) -> np.ndarray:
        """``[B, K]``, from the posterior ``[which, B]`` of those states or edges."""
        by_kind = sum_by(self.kind[which], len(self.table), posterior)
        return by_kind.T @ self.table


class Trellis(NamedTuple):
    """One step of the forward pass, which the backward pass walks again."""

    states: np.ndarray  # [nodes], the state of each node
    alpha: np.ndarray  # [nodes, B], ∝ P(node, the evidence up to this state)
    state_likelihood: Any  # [nodes, B], of this step's state tokens
    edges: np.ndarray  # [arcs]. An arc is one of the chain's edges, taken from one node
    sources: np.ndarray  # [arcs], the node that each leaves
    targets: np.ndarray  # [arcs], the node of the next step that it reaches


@dataclass(frozen=True, eq=False)
class Chain:
    """A hidden Markov model of S states, joined by M edges. An edge is an action and an outcome.

    Attributes:
        source: ``[M]``, the state that each edge leaves, in rising order.
        target: ``[M]``, the state that it reaches.
        probability: ``[M]``, of the edge, given its source.
        reward: ``[M]``.
        state_emissions: by column, what a state shows.
        edge_emissions: by column, what an edge shows.
    """

    source: np.ndarray
    target: np.ndarray
    probability: np.ndarray
    reward: np.ndarray
    state_emissions: dict[Column, Emission]
    edge_emissions: dict[Column, Emission]

    def posterior(
        self, evidence: Snippets, initial: np.ndarray, terminal: Terminal, counted: slice
    ) -> tuple[Marginals, np.ndarray]:
        """The marginals, and log P(evidence) ``[B]``. Where that is -inf, they mean nothing.

        ``initial``, ``[S]``, is the distribution of the first state. A return is the sum of the
        rewards at the ``counted`` steps, and ``terminal`` judges what is left of it after them.
        """
        marginals = {
            column: np.zeros((*evidence.times.shape, emission.table.shape[1]))
            for column, emission in (self.state_emissions | self.edge_emissions).items()
        }
        log_evidence = np.zeros(len(evidence))
        has_return = ~np.isnan(evidence.return_to_go)
        size = max(CELLS_AT_ONCE // len(self.source), 16)
        waiting = []
        for rows in np.flatnonzero(has_return), np.flatnonzero(~has_return):
            waiting += [rows[first : first + size] for first in range(0, len(rows), size)]
        while waiting:
            rows = waiting.pop()
            batch = evidence[rows]
            is_counted = np.zeros(evidence.steps, bool)
            is_counted[counted] = has_return[rows[0]]
            try:
                trellis, beta, log_evidence[rows] = self.forward(
                    batch, initial, terminal, is_counted
                )
            except TooManyNodes:
                waiting += np.array_split(rows, min(4, len(rows)))
                continue
            for t, column, marginal in self.backward(batch, trellis, beta):
                marginals[column][rows, t] = marginal
        return marginals, log_evidence

    def forward(
        self, evidence: Snippets, initial: np.ndarray, terminal: Terminal, is_counted: np.ndarray
    ) -> tuple[list[Trellis], np.ndarray, np.ndarray]:
        """Gives the trellis, the last nodes' likelihood of the return, and log P(evidence)."""
        states = np.arange(len(initial))
        totals = np.zeros(len(initial))  # each node's reward so far
        alpha = np.tile(initial[:, None], len(evidence))
        trellis: list[Trellis] = []
        normalisers = []
        work = 0
        for t in range(evidence.steps):
            state_likelihood = likelihood(self.state_emissions, evidence, t, states)
            alpha = alpha * state_likelihood
            sources, edges = self.arcs_from(states, is_live=alpha.any(1))
            work += len(edges)
            self.check_size(len(edges), len(evidence), work, is_counted[t + 1 :].sum())
            totals = totals[sources] + is_counted[t] * self.reward[edges]
            # A complex number packs a pair into one value, which sorts far faster than rows do.
            pairs = self.target[edges] + 1j * totals.round(9)
            nodes, targets = np.unique(pairs, return_inverse=True)
            trellis.append(Trellis(states, alpha, state_likelihood, edges, sources, targets))
            flow = alpha[sources] * self.edge_weights(evidence, t, edges)
            alpha = sum_by(targets, len(nodes), flow)
            normalisers.append(alpha.sum(0))  # P(this step's evidence | that before)
            alpha = normalised(alpha)
            states = nodes.real.astype(int)
            totals = nodes.imag
        beta = np.ones_like(alpha)
        if not np.isnan(evidence.return_to_go[0]):
            beta = terminal(states, evidence.return_to_go - totals[:, None])
        normalisers.append((alpha * beta).sum(0))
        with np.errstate(divide="ignore"):
            return trellis, beta, np.log(normalisers).sum(0)

    def backward(self, evidence: Snippets, trellis: list[Trellis], beta: np.ndarray) -> Any:
        """Yields a step, a column and its marginal ``[B, K]``. beta ∝ P(what follows | node)."""
        for t, step in reversed(list(enumerate(trellis))):
            onward = self.edge_weights(evidence, t, step.edges) * beta[step.targets]  # [arcs, B]
            beta = sum_by(step.sources, len(step.states), onward)
            on_nodes = step.alpha * beta
            for column, emission in self.state_emissions.items():
                yield t, column, normalised(emission.marginal(on_nodes, step.states), -1)
            on_arcs = step.alpha[step.sources] * onward
            for column, emission in self.edge_emissions.items():
                yield t, column, normalised(emission.marginal(on_arcs, step.edges), -1)
            beta = normalised(beta * step.state_likelihood * (step.alpha > 0))

    def arcs_from(self, states: np.ndarray, is_live: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Every edge out of each node that the evidence allows: the nodes, and the edges."""
        first_edges = self.source.searchsorted(states)
        counts = (self.source.searchsorted(states, "right") - first_edges) * is_live
        return np.arange(len(states)).repeat(counts), ranges(first_edges, counts)

    def edge_weights(self, evidence: Any, t: int, edges: np.ndarray) -> np.ndarray:
        """``[edges, B]`` or ``[edges, 1]``: each one's probability, times that of what it shows."""
        return self.probability[edges, None] * likelihood(self.edge_emissions, evidence, t, edges)

    def check_size(self, arcs: int, snippets: int, work: int, counted_to_come: int) -> None:
        if arcs * snippets > 2 * CELLS_AT_ONCE and snippets > 1:
            raise TooManyNodes
        # A return's nodes only multiply, so each counted step to come will cost at least as much.
        if work + arcs * counted_to_come > MAX_EDGES:
            raise ValueError(
                f"This problem is too large for exact inference: the limit is {MAX_EDGES:,} "
                "transitions over the horizon, each counted once per return so far. "
                "Shorten the horizon or round the rewards."
            )


def likelihood(
    emissions: dict[Column, Emission], evidence: Snippets, t: int, which: np.ndarray
) -> Any:
    """``[which, B]``, or 1 if nothing is shown: that of the evidence in these columns at step t."""
    product: Any = 1
    for column, emission in emissions.items():
        tokens = evidence.column(column)[:, t]
        if not np.isnan(tokens).all():
            product = product * emission.likelihood(tokens, which)
    return product


def ranges(firsts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """``range(first, first + length)`` for each pair, end to end."""
    starts_in_result = np.cumsum(lengths) - lengths
    return np.arange(lengths.sum()) + np.repeat(firsts - starts_in_result, lengths)


def sum_by(group: np.ndarray, groups: int, values: np.ndarray) -> np.ndarray:
    """``[groups, B]``: the sum of the rows of ``values`` in each group, as a sparse product."""
    rows = len(group)
    return sparse.csc_array((np.ones(rows), group, np.arange(rows + 1)), (groups, rows)) @ values


def normalised(weights: np.ndarray, axis: int = 0) -> np.ndarray:
    """Scaled to sum to 1. Zeros stay as they are."""
    total = weights.sum(axis, keepdims=True)
    return weights / np.where(total > 0, total, 1)


def chain_of(world: Tables) -> Chain:
    probability = world.policy[:, :, None] * world.probability  # [S, A, O]
    edges = np.nonzero(probability)
    sources, actions, _ = edges
    *state_labels, action_labels = (np.eye(len(f.labels)) for f in world.schema.factors)
    return Chain(
        sources,
        world.next_state[edges],
        probability[edges],
        world.reward[edges],
        {i: Emission(world.tokens[:, i], table) for i, table in enumerate(state_labels)},
        {len(state_labels): Emission(actions, action_labels)},
    )


class Exact:
    """The true posterior of a world. It is a predictor, and goes wherever a model goes."""

    def __init__(self, world: Tables) -> None:
        self.tables = world
        self.schema = world.schema
        self.context = world.horizon
        self.distributions = categoricals(world.schema)
        self.chain = chain_of(world)

    def predict_at(
        self, evidence: Snippets, at: Positions, columns: Sequence[Column]
    ) -> list[np.ndarray]:
        """For each column, the probabilities ``[N, K]`` at these N positions."""
        self.check_timesteps(evidence, evidence.times[at].max(initial=0))
        evidence, which = evidence.distinct()
        marginals, log_evidence = self.infer(evidence)
        if np.isinf(log_evidence).any():
            raise ImpossibleEvidence(np.isinf(log_evidence)[which])
        return [marginals[column][which[at.rows], at.steps] for column in columns]

    def infer(self, evidence: Snippets) -> tuple[Marginals, np.ndarray]:
        """The marginals of every column, and log P(evidence) ``[B]``."""
        marginals = {
            column: np.zeros((*evidence.times.shape, distribution.width))
            for column, distribution in self.distributions.items()
        }
        log_evidence = np.zeros(len(evidence))
        for start in np.unique(evidence.timestep):  # a return is counted from a snippet's start
            rows = evidence.timestep == start
            episodes = self.as_episodes(evidence[rows])
            counted = slice(start, self.tables.horizon)
            whole, log_evidence[rows] = self.chain.posterior(
                episodes, self.tables.start, is_paid_in_full, counted
            )
            times = np.minimum(evidence.times[rows], self.context - 1)
            for column in marginals:
                marginals[column][rows] = np.take_along_axis(whole[column], times[..., None], 1)
        return marginals, log_evidence

    def as_episodes(self, evidence: Snippets) -> Snippets:
        """Each snippet at its place in a whole episode, of which nothing else is known."""
        self.check_timesteps(evidence)
        return spread(evidence, evidence.times, self.context)

    def check_timesteps(self, evidence: Snippets, asked: int = 0) -> None:
        shown = evidence.times * evidence.valid.any(-1)
        latest = max(shown.max(), evidence.timestep.max(), asked)
        if latest >= self.context:
            raise ValueError(
                f"Timestep {latest} is past this world's episodes of {self.context} steps. "
                "Build its tables with the horizon of the data."
            )


def is_paid_in_full(states: np.ndarray, rest_of_return: np.ndarray) -> np.ndarray:
    return (abs(rest_of_return) < 1e-6).astype(float)


def spread(evidence: Any, places: np.ndarray, steps: int) -> Any:
    """Snippets of so many steps, with those of the evidence at ``places``, ``[B, T]``."""
    at = Positions.where(places < steps)
    arrays = {}
    for name in evidence.BY_STEP:
        given = getattr(evidence, name)
        arrays[name] = np.full((len(evidence), steps, *given.shape[2:]), np.nan)
        arrays[name][at.rows, places[at]] = given[at]
    arrays["returns"][:, 0] = evidence.return_to_go
    first_times = evidence.timestep - places[:, 0]
    return replace(evidence, times=first_times[:, None] + np.arange(steps), **arrays)
