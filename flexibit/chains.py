"""Forward-backward on a hidden Markov chain: the inference behind both Exact and Counted."""

from collections.abc import Callable

import numpy as np
from scipy import sparse

from .data.schema import Schema
from .data.snippets import END, GOES_ON, LAST, RETURN, REWARD, TERMINATED, Snippets
from .predictor import Beliefs

MAX_EDGES = 20_000_000
CHUNK_CELLS = 500_000  # the (edge, snippet) cells worked on at once
OVER = -1
"""The state after an episode's end, and a final state's action. Neither looks like anything."""

Closing = Callable[[np.ndarray, np.ndarray], np.ndarray]
"""From last states ``[nodes]`` and the return still owed ``[nodes, B]``, the chance of it."""


class Chain:
    """S states and A actions, joined by E edges.

    Args:
        schema: of its steps.
        looks: for each factor, ``[S or A, labels]``: how each state or action is recorded.
        edges: five arrays ``[E]``: the state that each edge leaves, in rising order; its action,
            or ``OVER``; the state that it reaches, or ``OVER``; its reward; and the chance of the
            action and its outcome together.
    """

    def __init__(self, schema: Schema, looks: list[np.ndarray], *edges: np.ndarray) -> None:
        source, action, target, reward, chance = edges
        self.schema, self.size, over = schema, len(source), len(looks[0])
        # A last state and action stand for OVER, with an edge that stays there.
        self.source, self.action = np.append(source, over), np.append(action, OVER)
        self.target = np.append(np.where(target == OVER, over, target), over)
        self.reward, self.chance = np.append(reward, 0), np.append(chance, 1)
        # A last label stands for "hidden", which anything may be.
        padded = (np.pad(each, [(0, 1), (0, 0)]) for each in looks)
        self.looks = [np.c_[each, np.ones(len(each))] for each in padded]
        self.rewards = np.unique(self.reward)
        self.widths = [*(each.shape[1] for each in looks), 2, len(self.rewards)]

    def blank(self, evidence: Snippets) -> np.ndarray:
        """``[B, T, sum(widths)]``: room for the odds of each factor, the end and the reward."""
        return np.zeros((*evidence.times.shape, sum(self.widths)))

    def beliefs(self, odds: np.ndarray) -> Beliefs:
        """Where a step cannot be reached, there is nothing to prefer one label by."""
        parts = np.split(odds, np.cumsum(self.widths)[:-1], -1)
        *factors, ends, paid = (_normalised(p + ~p.any(-1, keepdims=True), -1) for p in parts)
        return Beliefs(self.schema, [*factors, ends if self.schema.ends else None, paid, None])

    def posterior(
        self, evidence: Snippets, opening: np.ndarray, closing: Closing, counted: slice
    ) -> tuple[np.ndarray, np.ndarray]:
        """The odds, as :meth:`blank` has them, and log P(evidence) ``[B]``, for steps in a row.

        ``opening``, ``[S]``, is the distribution of the first state. The return is the sum of
        the rewards at the ``counted`` steps, and of whatever ``closing`` allows after them.
        The last step is where a record would stop.
        """
        odds, log_evidence = self.blank(evidence), np.zeros(len(evidence))
        size, asks = max(CHUNK_CELLS // self.size, 16), ~np.isnan(evidence.return_to_go)
        groups = np.flatnonzero(~asks), np.flatnonzero(asks)
        waiting = [rows[i : i + size] for rows in groups for i in range(0, len(rows), size)]
        while waiting:
            rows, paying = waiting.pop(), np.zeros(evidence.steps, bool)
            paying[counted] = asks[rows[0]]
            if solved := _forward_backward(self, evidence[rows], opening, closing, paying):
                odds[rows], log_evidence[rows] = solved
            else:
                waiting += np.array_split(rows, min(4, len(rows)))
        return odds, log_evidence


def _forward_backward(
    chain: Chain, evidence: Snippets, opening: np.ndarray, closing: Closing, paying: np.ndarray
) -> tuple[np.ndarray, np.ndarray] | None:
    """A node is a state together with the reward so far. None if the batch is too big to hold.

    The batch is the last axis in here, where the sparse products want it.
    """
    states, over, size = len(chain.schema.states), len(opening), len(evidence)
    firsts = np.searchsorted(chain.source, np.arange(over + 2))
    goal = _fit(chain.looks[:states], evidence.goal[:, :states])

    def weights(t: int, edge: np.ndarray) -> np.ndarray:
        """``[edges, B]``: each edge's chance, times that of what is shown of it."""
        found = np.broadcast_to(chain.chance[edge, None], (len(edge), size))
        done, (said, paid) = evidence.tokens[:, t, states:], evidence.cells[:, t, [END, REWARD]].T
        real, stops = chain.source[edge] != over, chain.target[edge] == over
        if not np.isnan(done).all():
            found = found * _fit(chain.looks[states:], done)[chain.action[edge]]
        if not np.isnan(said).all():
            agrees = real[:, None] & (stops[:, None] == (said == TERMINATED))
            found = found * (np.isnan(said) | agrees)
        if not np.isnan(paid).all():
            found = found * ~(abs(chain.reward[edge, None] - paid) > 1e-6)
        if evidence.has_goal.any():
            last = real & (stops | (t == evidence.steps - 1))
            found = found * np.where(last[:, None], goal[chain.source[edge]], 1)
        return found

    # Forward: alpha, [nodes, B], is P(node at t | what is shown so far). Dead nodes are dropped.
    state, total = np.arange(over), np.zeros(over)
    alpha, steps, chances, work = np.repeat(opening[:, None], size, 1), [], [], 0
    for t in range(evidence.steps):
        fit = _fit(chain.looks[:states], evidence.tokens[:, t, :states])[state]
        alpha = alpha * fit
        counts = (firsts[state + 1] - firsts[state]) * alpha.any(1)
        node = np.repeat(np.arange(len(state)), counts)
        edge = np.arange(len(node)) + np.repeat(firsts[state] - counts.cumsum() + counts, counts)
        if len(edge) * size > 2 * CHUNK_CELLS and size > 1:
            return None
        # A return's nodes only multiply, so the steps to come will cost at least as much.
        to_come = len(edge) * paying[t + 1 :].sum() * (not chain.schema.ends)
        if (work := work + len(edge)) + to_come > MAX_EDGES:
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
    odds = chain.blank(evidence)
    for t, (state, alpha, fit, node, edge, lands) in reversed(list(enumerate(steps))):
        onward = weights(t, edge) * beta[lands]
        flow, beta = alpha[node] * onward, _sum_by(node, len(state), onward)
        at = _sum_by(state, over + 1, alpha * beta).T
        done = _sum_by(chain.action[edge] % len(chain.looks[-1]), len(chain.looks[-1]), flow).T
        flow[chain.source[edge] == over] = 0  # beliefs are given that the step is reached
        ends = _sum_by(1 * (chain.target[edge] == over), 2, flow).T
        paid = _sum_by(chain.rewards.searchsorted(chain.reward[edge]), len(chain.rewards), flow).T
        seen = [(at if c < states else done) @ looks[:, :-1] for c, looks in enumerate(chain.looks)]
        odds[:, t] = np.hstack([*seen, ends, paid])
        beta = _normalised(beta * fit * (alpha > 0))
    with np.errstate(divide="ignore"):
        return odds, np.log(chances).sum(0)


def _fit(looks: list[np.ndarray], tokens: np.ndarray) -> np.ndarray:
    """``[S or A, B]``: the chance that each is recorded as tokens ``[B, factors]``."""
    fit = np.ones((len(looks[0]), len(tokens)))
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


def in_a_row(evidence: Snippets, places: np.ndarray, steps: int) -> Snippets:
    """The same evidence with its slots at these ``places``, ``[B, T]``, among so many steps.

    A goal that has a timestep becomes a token like any other.
    """
    tokens = np.full((len(evidence), steps, evidence.tokens.shape[2]), np.nan)
    wide = Snippets.of(tokens, evidence.return_to_go)
    wide.goal[:] = evidence.goal
    row, slot = np.nonzero(places < steps)
    wide.cells[row, places[row, slot], :RETURN] = evidence.cells[row, slot, :RETURN]
    wide.cells[np.arange(steps) < places[:, :1], END] = GOES_ON
    rows = np.flatnonzero(evidence.goal_step != LAST)
    at = rows, (evidence.goal_step - evidence.timestep + places[:, 0])[rows]
    wide.tokens[at], wide.goal[rows] = np.fmax(wide.tokens[at], evidence.goal[rows]), np.nan
    return wide
