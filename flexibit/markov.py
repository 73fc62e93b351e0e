"""Two ways to use the assumption that the recorded state is all that matters for what follows."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from .exact import Exact
from .predictor import Beliefs, make_certain
from .trajectories import Snippets, Trajectories
from .worlds.tables import Tables

MAX_COUNTS = 20_000_000


@dataclass(frozen=True)
class _Visits:
    """The distinct states ``[S, state factors]``, and which one each step ``[E, T]`` is in."""

    states: np.ndarray
    at: np.ndarray

    @staticmethod
    def of(data: Trajectories, purpose: str) -> _Visits:
        for factor in data.schema.states:
            if factor.kind == "continuous":
                raise ValueError(
                    f"{purpose} needs states that recur; {factor.name!r} is continuous"
                )
        if data.lengths.min() != data.lengths.max():
            raise ValueError(
                f"{purpose} needs episodes of one length, "
                f"and these run from {data.lengths.min()} to {data.lengths.max()} steps"
            )
        states, at = np.unique(data.tokens[:, data.schema.is_state], axis=0, return_inverse=True)
        return _Visits(states.astype(int), at.reshape(len(data), -1))


def splice(data: Trajectories, episodes: int, *, seed: int = 0) -> Trajectories:
    """New episodes made of recorded steps: from each state, go on as any visit to it did.

    This is sound only if neither the agent nor the world has a memory, or a clock, that the state
    does not show. Every step keeps its own action, reward and next state.
    """
    at, rng = _Visits.of(data, "Splicing").at, np.random.default_rng(seed)
    state, steps = at.ravel(), at.shape[1]
    goes_on = data.timesteps < steps - 1
    # A last step needs no successor. If episodes end on a lone state, it is one of those.
    lone = np.isnan(data.tokens[:, -1])
    may_end = lone if lone.any() else np.ones_like(lone)

    def any_visit(current: np.ndarray, usable: np.ndarray) -> np.ndarray:
        """For each state, the row of a random usable visit to it, or -1 if there is none."""
        rows = np.flatnonzero(usable)[np.argsort(state[usable], kind="stable")]
        first, last = (np.searchsorted(state[rows], current, side) for side in ("left", "right"))
        picks = first + (rng.random(len(current)) * (last - first)).astype(int)
        return np.where(last > first, rows[np.minimum(picks, len(rows) - 1)], -1)

    walks = np.empty((episodes, steps), int)
    current = rng.choice(at[:, 0], episodes)
    for t in range(steps):
        walks[:, t] = any_visit(current, goes_on if t < steps - 1 else may_end)
        current = state[(walks[:, t] + 1) % len(state)]
    # A walk can reach a state that was never left. It gives way to a recorded episode.
    stuck = (walks < 0).any(1)
    walks[stuck] = rng.choice(data.offsets, stuck.sum())[:, None] + np.arange(steps)
    rows = walks.ravel()
    return Trajectories(
        data.schema, data.tokens[rows], data.rewards[rows], np.full(episodes, steps)
    )


class Counted:
    """A Markov model counted from the data, with exact inference: the network's rival.

    Args:
        prior: the pseudo-count given to each action in each state.
        doubt: the share of each answer that is spread evenly, since what was never counted is
            not thereby impossible.
    """

    partial_states = True

    def __init__(self, data: Trajectories, prior: float = 1.0, doubt: float = 1e-3) -> None:
        visits = _Visits.of(data, "Counting")
        self.schema, self.context, self.doubt = data.schema, visits.at.shape[1], doubt
        if len(data.schema.actions) != 1 or data.schema.actions[0].labels is None:
            raise ValueError("Counting needs exactly one action factor, and a categorical one")
        state, action = visits.at.ravel(), np.nan_to_num(data.tokens[:, -1], nan=-1).astype(int)
        S, A = len(visits.states), len(data.schema.actions[0].labels)
        if S * A * S > MAX_COUNTS:
            raise ValueError(
                f"{S:,} states are too many to count: the limit is {MAX_COUNTS:,} cells"
            )
        taken, paid, moves = np.zeros((S, A)), np.zeros((S, A, S)), np.zeros((S, A, S))
        np.add.at(taken, (state[action >= 0], action[action >= 0]), 1)
        rows = np.flatnonzero(data.timesteps < self.context - 1)
        move = state[rows], action[rows], state[rows + 1]
        np.add.at(moves, move, 1)
        np.add.at(paid, move, np.nan_to_num(data.rewards[rows]))
        reward = paid / np.maximum(moves, 1)
        # A move that was never seen through is taken to stay put, for no reward.
        s, a = np.nonzero(moves.sum(-1) == 0)
        moves[s, a, s] = 1
        self.exact = Exact(
            Tables(
                data.schema,
                self.context,
                start=np.bincount(visits.at[:, 0], minlength=S) / len(data),
                policy=(taken + prior) / (taken + prior).sum(-1, keepdims=True),
                next_state=np.broadcast_to(np.arange(S), moves.shape),
                probability=moves / moves.sum(-1, keepdims=True),
                reward=reward,
                tokens=visits.states,
            )
        )

    def predict(self, evidence: Snippets) -> Beliefs:
        """Where the counts rule the evidence out, drop the return, and failing that, all of it."""
        beliefs, log_evidence = self.exact.posterior(evidence)
        no_return = replace(evidence, return_to_go=np.full(len(evidence), np.nan))
        for less in (no_return, replace(no_return, tokens=np.full_like(evidence.tokens, np.nan))):
            rows = np.flatnonzero(np.isinf(log_evidence))
            again, log_evidence[rows] = self.exact.posterior(less[rows])
            for name, belief in again.items():
                beliefs[name][rows] = belief
        hedged = {n: (1 - self.doubt) * b + self.doubt / b.shape[-1] for n, b in beliefs.items()}
        return make_certain(self.schema, hedged, evidence)
