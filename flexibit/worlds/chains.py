"""The core's hidden Markov chain, for episodes that end, show rewards, or have a last state named.

It is the inference behind both ``Exact`` and ``Counted``. An ended episode moves to one more,
absorbing state, which emits nothing. The chapter is *The DoorKey world*.
"""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from ..core import exact as core
from ..core.data import Column
from ..core.exact import Emission, Marginals, Terminal, normalised
from ..data.schema import Schema
from ..data.snippets import GOES_ON, LAST, TERMINATED, Snippets

NONE = -1
"""As an edge's target: the episode is over. As its action: a final state takes none."""


class Edges(NamedTuple):
    """The moves of a chain, sorted by the state that they leave. Each field is ``[M]``."""

    source: np.ndarray
    action: np.ndarray
    target: np.ndarray
    reward: np.ndarray
    probability: np.ndarray  # of the action and its outcome together


@dataclass(frozen=True, eq=False)
class Chain(core.Chain):
    """Its last state is the absorbing one, and its last edge stays there.

    Attributes:
        rewards: the values that a reward can take, in rising order.
        can_end: whether any edge leads to the absorbing state.
    """

    rewards: np.ndarray
    can_end: bool

    @staticmethod
    def build(schema: Schema, tables: list[np.ndarray], edges: Edges) -> Chain:
        """Each factor has a table ``[S or A, labels]``: how a state or an action is recorded."""
        over = len(tables[0])
        source = np.append(edges.source, over)
        target = np.append(np.where(edges.target == NONE, over, edges.target), over)
        reward = np.append(edges.reward, 0).round(9)  # or 0.1 + 0.2 would not be 0.3
        rewards = np.unique(reward)

        def emission(kind: np.ndarray, table: np.ndarray) -> Emission:
            """With one more kind, which emits nothing, for ``NONE`` and for the absorbing state."""
            kinds = np.append(np.where(kind == NONE, len(table), kind), len(table))
            return Emission(kinds, np.vstack([table, np.zeros(table.shape[1])]))

        of_states: dict[Column, Emission] = {}
        of_edges: dict[Column, Emission] = {}
        for column, table in enumerate(tables):
            if column < len(schema.states):
                of_states[column] = emission(np.arange(over), table)
            else:
                of_edges[column] = emission(edges.action, table)
        of_edges["ends"] = emission((edges.target == NONE).astype(int), np.eye(2))
        reward_labels = np.eye(len(rewards), len(rewards) + 1)  # the last is any other reward
        of_edges["rewards"] = emission(rewards.searchsorted(reward[:-1]), reward_labels)
        probability = np.append(edges.probability, 1)
        return Chain(source, target, probability, reward, of_states, of_edges, rewards, schema.ends)

    def posterior(
        self, evidence: Any, initial: np.ndarray, terminal: Terminal, counted: slice
    ) -> tuple[Marginals, np.ndarray]:
        """The core's, given that each step is reached. The last step is where a record stops."""
        index = self.rewards.searchsorted(evidence.rewards - 1e-6)
        is_a_reward = abs(self.rewards.take(index, mode="clip") - evidence.rewards) <= 1e-6
        reward_labels = np.where(is_a_reward, index, len(self.rewards))
        labelled = replace(
            evidence,
            ends=np.where(np.isnan(evidence.ends), np.nan, evidence.ends == TERMINATED),
            rewards=np.where(np.isnan(evidence.rewards), np.nan, reward_labels),
        )
        initial = np.append(initial, 0)
        marginals, log_evidence = super().posterior(labelled, initial, terminal, counted)
        marginals["rewards"] = marginals["rewards"][..., :-1]
        for marginal in marginals.values():
            # Where a step cannot be reached, there is nothing to prefer one label by.
            marginal[~marginal.any(-1)] = 1 / marginal.shape[-1]
        return {column: normalised(each, -1) for column, each in marginals.items()}, log_evidence

    def edge_weights(self, evidence: Any, t: int, edges: np.ndarray) -> np.ndarray:
        """An edge that leaves an episode's last state must agree with the goal too."""
        weights = super().edge_weights(evidence, t, edges)
        if not evidence.has_goal.any():
            return weights
        over = self.source[-1]
        sources = self.source[edges]
        fits_goal = np.ones((len(edges), len(evidence)))
        for column, emission in self.state_emissions.items():
            fits_goal *= emission.likelihood(evidence.goal[:, column], sources)
        is_last = (sources != over) & ((self.target[edges] == over) | (t == evidence.steps - 1))
        return weights * np.where(is_last[:, None], fits_goal, 1)

    def check_size(self, arcs: int, snippets: int, work: int, counted_to_come: int) -> None:
        """Where episodes end, the nodes may thin out again, so the cost cannot be foretold."""
        super().check_size(arcs, snippets, work, 0 if self.can_end else counted_to_come)


def in_a_row(evidence: Snippets, places: np.ndarray, steps: int) -> Snippets:
    """The same evidence with its steps at these ``places``, ``[B, T]``, among so many.

    A goal that has a timestep becomes a token like any other.
    """
    spread = core.spread(evidence, places, steps).copy()
    spread.returns[:, 1:] = np.nan
    spread.ends[np.arange(steps) < places[:, :1]] = GOES_ON
    rows = np.flatnonzero(evidence.goal_step != LAST)
    at = rows, (evidence.goal_step - spread.timestep)[rows]
    spread.tokens[at] = np.fmax(spread.tokens[at], evidence.goal[rows])  # whichever is not NaN
    spread.goal[rows] = np.nan
    spread.origin[:] = np.nan  # a chain knows no calendar, and so more snippets are alike
    return spread
