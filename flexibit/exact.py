"""Exact Bayesian inference: the truth that models are checked against."""

import numpy as np

from .chains import OVER, Chain, in_a_row
from .data.snippets import Snippets
from .heads import Labels
from .predictor import BASIC, Abilities, Beliefs, ImpossibleEvidence, heads_of
from .worlds.tables import World, tables_of


class Exact:
    """The true posterior of a world with tables. It goes wherever a model goes.

    Args:
        world: a :class:`DoorKey`, or any :class:`Tables`.

    Example:
        >>> fb.marginals(fb.Exact(fb.DoorKey()))["agent"][9, -1].round(4).item()
        0.0352
    """

    partial_states = True

    def __init__(self, world: World) -> None:
        self.tables = tables = tables_of(world)
        self.schema, self.context = tables.schema, tables.rows
        chance = tables.policy[:, :, None] * tables.probability
        chance[tables.ended] = 0
        chance[tables.ended, 0, 0] = 1  # a final state has one way out, with no action
        edges = state, action, _ = np.nonzero(chance)
        ended = tables.ended[state]
        looks = [np.eye(len(factor.labels or ())) for factor in self.schema.factors]
        looks[:-1] = [eye[tokens] for eye, tokens in zip(looks, tables.tokens.T, strict=False)]
        action, target = np.where(ended, OVER, [action, tables.next_state[edges]])
        reward = np.where(ended, 0, tables.reward[edges])
        self.chain = Chain(self.schema, looks, state, action, target, reward, chance[edges])
        skills = BASIC | {"far", "ends", "rewards", "accounts"}
        heads = heads_of(self.schema, Labels(tuple(self.chain.rewards)))
        self.abilities = Abilities(skills, heads, self.context, self.context, coherent=True)

    def predict(self, evidence: Snippets) -> Beliefs:
        """The marginal of every token. Raises :class:`ImpossibleEvidence` where there is none.

        Args:
            evidence: B snippets, with NaN for all that is hidden.

        Returns:
            Beliefs as :meth:`Predictor.predict` describes them.
        """
        beliefs, log_evidence = self.posterior(evidence)
        if np.isinf(log_evidence).any():
            raise ImpossibleEvidence(np.isinf(log_evidence))
        return beliefs

    def posterior(self, evidence: Snippets) -> tuple[Beliefs, np.ndarray]:
        """Like :meth:`predict`, but it takes impossible evidence too.

        Args:
            evidence: B snippets.

        Returns:
            The marginals, and log P(evidence) ``[B]``. Where that is -inf, they mean nothing.
        """
        shown = evidence.times * evidence.valid.any(-1)
        latest = max(shown.max(), evidence.timestep.max(), evidence.goal_step.max())
        if latest >= self.context:
            raise ValueError(
                f"Timestep {latest} is past this world's episodes of {self.context} steps. "
                "Build its tables with the horizon of the data."
            )
        odds, log_p = self.chain.blank(evidence), np.zeros(len(evidence))
        for start in np.unique(evidence.timestep):
            rows, counted = evidence.timestep == start, slice(start, self.tables.horizon)
            whole = in_a_row(evidence[rows], evidence.times[rows], self.context)
            found, log_p[rows] = self.chain.posterior(whole, self.tables.start, _paid_up, counted)
            slots = np.minimum(evidence.times[rows], self.context - 1)
            odds[rows] = found[np.arange(len(found))[:, None], slots]
        return self.chain.beliefs(odds), log_p


def _paid_up(states: np.ndarray, owed: np.ndarray) -> np.ndarray:
    return 1.0 * (abs(owed) < 1e-6)
