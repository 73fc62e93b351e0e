"""The wrapper that lets any predictor take whole episodes, of any length.

A question hands it evidence, and says which tokens it wants. Which steps the predictor inside then
sees is the wrapper's business alone. The chapters are *Distributions* and *Bring your own data*.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from tqdm import tqdm

from ..core import inference as core
from ..core.data import Column, Positions
from ..core.exact import ImpossibleEvidence
from ..core.inference import Choose, Order
from ..data.calendar import Calendar
from ..data.schema import Schema
from ..data.snippets import Snippets
from .sight import Sight
from .skills import SKILLS
from .windows import NEVER, Windows, next_known

PARTICLES = 12  # proposals for each sample. More buy little validity for their time
PROGRESS: dict[str, Any] = {"delay": 3, "leave": False}

Cut = Callable[[Snippets, Snippets, Positions], Windows]
ByColumn = dict[Column, np.ndarray]


@dataclass(frozen=True)
class EpisodePredictor:
    """A predictor, in the core's sense, whose evidence is whole episodes with steps in a row.

    Attributes:
        inner: the predictor of windows.
        sight: cuts those.
        calendar: that it learned on.
        tolerances: by name, how far off a real value or the return may be and still count.
        constants: the columns of the state that never change within an episode.
        particles: the proposals behind a sample that is steered towards later conditions.
    """

    inner: Any
    sight: Sight
    calendar: Calendar = Calendar()
    tolerances: Mapping[str, float] = field(default_factory=dict)
    constants: Sequence[int] = ()
    particles: int = PARTICLES

    @property
    def schema(self) -> Schema:
        return self.sight.schema

    @property
    def distributions(self) -> Mapping[Column, Any]:
        return self.inner.distributions

    @property
    def skills(self) -> frozenset[str]:
        return self.sight.skills

    @property
    def longest(self) -> int:
        """The timesteps in the longest episode that it knows of."""
        return self.schema.longest or self.sight.context

    @property
    def tracks_return(self) -> bool:
        """Whether a return-to-go can be kept up to date for it, with rewards that it draws."""
        return {"rewards", "accounts"} <= self.skills

    def need(self, skill: str, purpose: str) -> None:
        """Refuse a question that the predictor cannot have learned to answer."""
        if skill not in self.skills:
            raise ValueError(
                f"{purpose}, but this model was never trained {SKILLS[skill]}. "
                "One from fb.train(data), with the default scheme, is."
            )

    def need_every_factor(self, purpose: str) -> None:
        for factor in self.schema.factors:
            self.need(f"{factor.role}s", purpose)

    def _groups(self, columns: list[Column]) -> list[list[Column]]:
        """One at a time, if the predictor can be shown a part of a state or an action."""
        if "partial" in self.skills or not columns:
            return [[column] for column in columns]
        return [columns]

    @cached_property
    def state_order(self) -> list[list[Column]]:
        return self._groups(self.schema.state_columns)

    @cached_property
    def later_state_order(self) -> list[list[Column]]:
        """After an episode's first step a constant is certain, and needs no pass of its own."""
        changing = [group for group in self.state_order if not set(group) <= set(self.constants)]
        first, *others = changing or [[]]
        return [sorted({*first, *self.constants}), *others]

    @cached_property
    def action_order(self) -> list[list[Column]]:
        return self._groups(self.schema.action_columns)

    @cached_property
    def end_order(self) -> list[list[Column]]:
        return [["ends"]] if self.schema.ends and "ends" in self.skills else []

    @cached_property
    def step_order(self) -> list[list[Column]]:
        """The chain rule within a step. A final state has no action, so its end comes first."""
        if self.schema.final_state:
            return self.state_order + self.end_order + self.action_order
        return self.state_order + self.action_order + self.end_order

    def predict_at(
        self,
        evidence: Snippets,
        at: Positions,
        columns: Sequence[Column],
        future: Snippets | None = None,
    ) -> list[np.ndarray]:
        """For each column, the beliefs ``[N, parameters]`` at these N positions.

        If a ``future`` is given, each position's own step and all later ones are read from that.
        """
        answered = []
        parts = []
        for which, windows in self._windows(evidence, at, self.sight.for_tokens, future):
            with rows_of(evidence, at.rows[which]):
                parts.append(self.inner.predict_at(*windows, columns))
            answered.append(which)
        in_order = np.argsort(np.concatenate(answered))
        return [np.concatenate(beliefs)[in_order] for beliefs in zip(*parts, strict=True)]

    def fill(
        self,
        evidence: Snippets,
        at: Positions,
        order: Order,
        choose: Choose,
        cut: Cut | None = None,
    ) -> np.ndarray:
        """The core's ``fill``, on one window for each position. It fills the evidence in place."""
        log_probs = np.zeros(len(at.rows))
        tokens = [evidence.column(column)[at] for group in order for column in group]
        if not np.isnan(tokens).any():
            return log_probs
        todo = np.flatnonzero(np.isnan(tokens).any(0))
        cut = cut or self.sight.for_tokens
        for which, windows in self._windows(evidence, at.select(todo), cut):
            here = at.select(todo[which])
            with rows_of(evidence, here.rows):
                choose_here = writing_to(evidence, here, choose)
                log_probs[todo[which]] = core.fill(self.inner, *windows, order, choose_here)
        return log_probs

    def act_in_world(self, evidence: Snippets, at: Positions, choose: Choose) -> None:
        """Act, in a real world. A policy window holds one goal, and a whole episode holds all."""
        sight = self.sight
        sees_all = np.zeros(len(at.rows), bool)
        if sight.acts_on_states and sight.holds_whole_episodes and "goal" in self.skills:
            sees_all = next_known(evidence, at) < NEVER
        self.fill(evidence, at.select(sees_all), self.action_order, choose)
        self.fill(evidence, at.select(~sees_all), self.action_order, choose, sight.for_acting)

    def imagine_actions(self, evidence: Snippets, at: Positions, choose: Choose) -> np.ndarray:
        """Act, in an imagined world. With no pin in sight, that is done as it was practised."""
        sight = self.sight
        is_free = self._acts_freely(evidence, at)
        log_probs = np.zeros(len(at.rows))
        for which, cut in (~is_free, sight.for_tokens), (is_free, sight.for_acting):
            log_probs[which] = self.fill(evidence, at.select(which), self.action_order, choose, cut)
        return log_probs

    def _acts_freely(self, conditions: Snippets, at: Positions) -> np.ndarray:
        """Boolean ``[N]``: where an imagined action is drawn from a policy's window."""
        sight = self.sight
        if not sight.acts_on_states or sight.holds_whole_episodes or len(at.rows) == 0:
            return np.zeros(len(at.rows), bool)
        return next_known(conditions, at) >= sight.reach

    def imagine_rewards(self, evidence: Snippets, at: Positions, choose: Choose) -> None:
        """With no regard to any return that was asked for, so that they can be held to it."""
        self.fill(evidence, at, [["rewards"]], choose, self.sight.for_rewards)

    def score(
        self,
        evidence: Snippets,
        at: Positions,
        order: Order,
        true_tokens: ByColumn,
        future: Snippets | None = None,
        cut: Cut | None = None,
    ) -> ByColumn:
        """Teacher forcing: like ``fill``, but each choice is the true token, ``[N]``.

        Gives their log-probabilities by column. That is NaN for a token that is shown already or
        has no true value, and for one whose past is impossible.
        """
        log_probs = {column: np.full(len(at.rows), np.nan) for group in order for column in group}
        cut = cut or self.sight.for_tokens
        for which, (snippets, now) in self._windows(evidence, at, cut, future):
            # A reward is told only after the state that it led to, or it would give that away.
            previous = Positions(now.rows, now.steps - 1).select(now.steps > 0)
            rewards = snippets.rewards[previous]
            for group in order:
                snippets.rewards[previous] = np.nan if group in self.state_order else rewards
                truth = {column: true_tokens[column][which] for column in group}
                for column, scored in score_group(self.inner, snippets, now, truth).items():
                    log_probs[column][which] = scored
        return log_probs

    def score_steps(
        self,
        episodes: Snippets,
        at: Positions,
        given: Snippets,
        cut: Cut | None = None,
        order: Order | None = None,
    ) -> ByColumn:
        """That of each token, given those before it. What is ``given`` is known from the start."""
        order = order or self.step_order
        true_tokens = {column: episodes.column(column)[at] for group in order for column in group}
        return self.score(episodes, at, order, true_tokens, given, cut)

    def log_evidence(self, evidence: Snippets, given: Snippets) -> np.ndarray:
        """``[B]``: log P(what the evidence adds | what is given), as a sample would draw it."""
        adds_token = np.any(evidence.valid & ~given.valid, -1)
        adds_end = ~np.isnan(evidence.ends) & np.isnan(given.ends)
        at = Positions.where(adds_token | adds_end)
        log_probs = self.score_steps(evidence, at, given)
        is_free = self._acts_freely(given, at)
        if is_free.any():
            as_policy = self.score_steps(evidence, at.select(is_free), given, self.sight.for_acting)
            for column in self.schema.action_columns:
                log_probs[column][is_free] = as_policy[column]
        return np.bincount(at.rows, total(log_probs), len(evidence))

    def exact_probability(self, both: Snippets, given: Snippets) -> float | None:
        """P(what ``both`` adds | what is given) for one snippet, if that needs no samples.

        For a network it is None, unless only labels are added, with nothing hidden before them.
        """
        is_added = (both.valid & ~given.valid).ravel()
        on_the_way = both.valid.ravel()[: np.flatnonzero(is_added).max(initial=0)]
        adds_number = is_added.reshape(both.steps, -1)[:, self.schema.continuous_columns].any()
        if both.has_goal[0] or both.has_return[0] or adds_number or not on_the_way.all():
            return None
        return float(np.exp(self.log_evidence(both, given)[0]))

    def refuse_impossible(self, evidence: Snippets) -> None:
        """Raise ``ImpossibleEvidence``, if it is that. Only a ``ChainPredictor`` can tell."""

    def _windows(
        self, evidence: Snippets, at: Positions, cut: Cut, future: Snippets | None = None
    ) -> Iterator[tuple[np.ndarray, Windows]]:
        """Some of the positions at a time: their indices, and their windows."""
        if future is None:
            future = evidence
        batches = self.sight.batches(evidence, future, at)
        for which in tqdm(batches, unit="batch", **PROGRESS) if len(batches) > 2 else batches:
            yield which, cut(evidence, future, at.select(which))


def total(log_probs: ByColumn) -> np.ndarray:
    """``[N]``: the sum over the columns, passing over all that was not scored."""
    return np.nansum(list(log_probs.values()), 0)


def writing_to(evidence: Snippets, at: Positions, choose: Choose) -> Choose:
    """Choose in the windows of these positions, and copy each choice back to the evidence."""

    def choose_and_write(
        distribution: Any, beliefs: np.ndarray, in_windows: Positions, column: Column
    ) -> np.ndarray:
        here = at.select(in_windows.rows)
        tokens = choose(distribution, beliefs, here, column)
        evidence.column(column)[here] = tokens
        return tokens

    return choose_and_write


def score_group(predictor: Any, snippets: Snippets, now: Positions, truth: ByColumn) -> ByColumn:
    """In one pass, score the true tokens of some columns where they are hidden, and show them."""
    log_probs = {column: np.full(len(snippets), np.nan) for column in truth}
    is_asked = {c: np.isnan(snippets.column(c)[now]) & ~np.isnan(truth[c]) for c in truth}
    rows = np.flatnonzero(np.any(list(is_asked.values()), 0))
    beliefs = None
    while beliefs is None and len(rows):
        try:
            here = Positions(np.arange(len(rows)), now.steps[rows])
            beliefs = predictor.predict_at(snippets[rows], here, list(truth))
        except ImpossibleEvidence as error:
            rows = rows[~error.rows]
    for column, belief in zip(truth, beliefs or [], strict=False):
        is_scored = is_asked[column][rows]
        scored = rows[is_scored]
        tokens = truth[column][scored]
        distribution = predictor.distributions[column]
        log_probs[column][scored] = distribution.log_prob(belief[is_scored], tokens)
        snippets.column(column)[now.select(scored)] = tokens
    return log_probs


@contextmanager
def rows_of(evidence: Snippets, rows: np.ndarray) -> Iterator[None]:
    """If some windows are impossible, say which rows of the evidence they were cut from."""
    try:
        yield
    except ImpossibleEvidence as error:
        is_impossible = np.isin(np.arange(len(evidence)), rows[error.rows])
        raise ImpossibleEvidence(is_impossible) from None
