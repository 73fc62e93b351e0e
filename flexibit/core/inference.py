"""Questions, and the ways to answer them: the paper's Figures 3 and 5.

A query becomes *evidence*: snippets with NaN for all that is not known. One pass of a predictor
gives the marginals of all hidden tokens. Tokens that must fit each other are decoded
autoregressively, by :func:`fill`. For a new way of decoding, write a ``Choose``, or copy
:func:`decode` and visit the positions in another order.

The chapters are *One model, many questions* and *Distributions*.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Protocol

import numpy as np

from .data import Column, Positions, Schema, Snippets
from .distributions import Distribution
from .worlds import Tables


class Predictor(Protocol):
    """Anything that answers "given these tokens, what are the others?": a model, or the truth."""

    @property
    def schema(self) -> Schema: ...

    @property
    def distributions(self) -> Mapping[Column, Distribution]:
        """By column, how to read its beliefs."""
        ...

    def predict_at(
        self, evidence: Any, at: Positions, columns: Sequence[Column]
    ) -> list[np.ndarray]:
        """For each column, the beliefs ``[N, parameters]`` at these N positions of the evidence.

        A belief about a token that is shown may be anything, since no loss ever asks for one.
        Exact inference raises ``ImpossibleEvidence``, whose ``rows`` say which snippets are that.
        """
        ...


class Query:
    """What is known of one trajectory: its return, and by factor, ``{timestep: label}``."""

    def __init__(self, /, *, return_to_go: float | None = None, **pins: Mapping[int, Any]) -> None:
        self.pins = {name: dict(labels) for name, labels in pins.items()}
        self.return_to_go = return_to_go

    def evidence(self, schema: Schema, steps: int) -> Snippets:
        """The query as one snippet of so many steps."""
        tokens = np.full((1, steps, len(schema.factors)), np.nan)
        for name, labels in self.pins.items():
            column = schema.index(name)
            for t, label in labels.items():
                if t not in range(steps):
                    raise ValueError(f"Timestep {t} of {name!r} is out of range 0..{steps - 1}")
                tokens[0, t, column] = schema.factors[column].token(label)
        return Snippets.of(tokens, self.return_to_go)


def marginals(predictor: Predictor, evidence: Snippets) -> dict[str, np.ndarray]:
    """By factor, the belief about each token by itself, ``[B, T, K]``. Shown ones are certain."""
    names = predictor.schema.names
    everywhere = Positions.where(np.ones(evidence.times.shape, bool))
    beliefs = predictor.predict_at(evidence, everywhere, range(len(names)))
    by_name = {}
    for column, belief in enumerate(beliefs):
        tokens = evidence.column(column)[everywhere]
        shown = ~np.isnan(tokens)
        belief[shown] = predictor.distributions[column].certain(tokens[shown], belief.shape[1])
        by_name[names[column]] = belief.reshape(*evidence.times.shape, -1)
    return by_name


Choose = Callable[[Distribution, np.ndarray, Positions, Column], np.ndarray]
"""Picks tokens ``[N]``, given a distribution, N beliefs, their positions and their column."""
Order = Sequence[Sequence[Column]]
"""Groups of columns, in the order in which they are decoded at a step. A group takes one pass.

The columns of one group are drawn *independently*, so they may not fit each other.
"""


def by_factor(schema: Schema) -> Order:
    """The chain rule itself. Exact inference needs this order, or it draws impossible states."""
    return [[column] for column in range(len(schema.factors))]


def by_role(schema: Schema) -> Order:
    """The state, and then the action. A model of the paper's has only ever seen whole states."""
    return [schema.state_columns, schema.action_columns]


def greedy(distribution: Distribution, beliefs: np.ndarray, *_: Any) -> np.ndarray:
    """Choose the likeliest tokens."""
    return distribution.mode(beliefs)


def sampling(rng: np.random.Generator) -> Choose:
    """Choose tokens at random, by their probabilities."""
    return lambda distribution, beliefs, *_: distribution.draw(beliefs, rng.random(len(beliefs)))


def fill(
    predictor: Predictor, evidence: Snippets, at: Positions, order: Order, choose: Choose
) -> np.ndarray:
    """One step of the chain rule: predict a group, choose it, show it, and predict the next.

    It fills in the evidence in place, at N positions. Tokens that are shown already are kept.
    Gives ``[N]``: the log-probability of all that was chosen at each position.
    """
    log_probs = np.zeros(len(at.rows))
    for group in order:
        hidden = np.isnan([evidence.column(column)[at] for column in group])  # [columns, N]
        if not hidden.any():
            continue
        beliefs = predictor.predict_at(evidence, at, group)
        for column, belief, is_hidden in zip(group, beliefs, hidden, strict=True):
            distribution = predictor.distributions[column]
            here = at.select(is_hidden)
            tokens = choose(distribution, belief[is_hidden], here, column)
            evidence.column(column)[here] = tokens
            log_probs[is_hidden] += distribution.log_prob(belief[is_hidden], tokens)
    return log_probs


def decode(predictor: Predictor, evidence: Snippets, order: Order, choose: Choose) -> Snippets:
    """Imagine whole trajectories, step by step and with no world. Gives a filled-in copy."""
    episodes = evidence.copy()
    for t in range(episodes.steps):
        fill(predictor, episodes, Positions.at_step(t, np.arange(len(episodes))), order, choose)
    return episodes


class Environment(Protocol):
    """Runs B episodes, and writes what the agent observes into their evidence."""

    def reset(self, evidence: Any) -> np.ndarray:
        """Write the first states. Gives the rows of the episodes that are running: all B."""
        ...

    def step(self, evidence: Any, at: Positions) -> np.ndarray:
        """Take the actions there, and write the next states. Gives the rows still running."""
        ...


class TabularEnvironment:
    """The environment of a world with tables. The real state overwrites any pin at its step."""

    def __init__(self, world: Tables, rng: np.random.Generator) -> None:
        self.world = world
        self.rng = rng

    def reset(self, evidence: Snippets) -> np.ndarray:
        self.states = self.world.draw_starts(evidence.tokens[:, 0, :-1], self.rng)
        self.rewards = np.zeros(evidence.times.shape)
        evidence.tokens[:, 0, :-1] = self.world.tokens[self.states]
        return np.arange(len(evidence))

    def step(self, evidence: Snippets, at: Positions) -> np.ndarray:
        t = at.steps[0]
        actions = evidence.tokens[:, t, -1].astype(int)
        self.states, self.rewards[:, t] = self.world.step(self.states, actions, self.rng)
        if t + 1 == evidence.steps:
            return np.arange(0)
        evidence.tokens[:, t + 1, :-1] = self.world.tokens[self.states]
        return at.rows


def act(environment: Environment, evidence: Snippets, policy: Callable[[Positions], Any]) -> None:
    """The policy and the environment take turns to fill in the evidence, until no episode runs."""
    running = environment.reset(evidence)
    t = 0
    while len(running):
        now = Positions.at_step(t, running)
        policy(now)
        running = environment.step(evidence, now)
        t += 1


def rollout(
    predictor: Predictor, world: Tables, evidence: Snippets, choose: Choose = greedy, seed: int = 0
) -> Snippets:
    """Act in the world, towards any later states or return in the evidence.

    Gives the episodes, with the returns that they really earned. The world draws what is left open
    of the first state, with no regard to the later pins, which may then be out of reach.
    """
    episodes = evidence.copy()
    order = [predictor.schema.action_columns]
    environment = TabularEnvironment(world, np.random.default_rng(seed))
    act(environment, episodes, lambda now: fill(predictor, episodes, now, order, choose))
    episodes.returns[:] = environment.rewards[:, ::-1].cumsum(1)[:, ::-1]
    return episodes


def backward(
    predictor: Predictor,
    world: Tables,
    evidence: Snippets,
    order: Order,
    choose: Choose,
    redraws: int = 20,
) -> tuple[Snippets, np.ndarray]:
    """Infer how the last state was reached: the action before it, the state before that, and so on.

    As in the paper, a step that the world could not have made is drawn again, up to ``redraws``
    times, so ``choose`` should sample. After that the step stays as it is. The last step's own
    action is not drawn. Gives the episodes, and ``[B]``: whether all their steps are possible.
    """
    order = order[::-1]
    episodes = evidence.copy()
    succeeded = np.ones(len(episodes), bool)
    for t in reversed(range(evidence.steps - 1)):
        before = episodes.copy()
        rows = np.arange(len(episodes))  # those that still need a possible step
        for _ in range(1 + redraws):
            drawn = before[rows]
            fill(predictor, drawn, Positions.at_step(t, np.arange(len(rows))), order, choose)
            episodes.tokens[rows] = drawn.tokens
            is_possible = world.could_step(drawn.tokens[:, t], drawn.tokens[:, t + 1], t)
            rows = rows[~is_possible]
            if len(rows) == 0:
                break
        succeeded[rows] = False
    return episodes, succeeded
