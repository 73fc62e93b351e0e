"""The report card's questions, and a predictor's answers to them. See *Bring your own data*."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from ..continuous.normals import Normals
from ..core.data import Positions
from ..core.distributions import inverse_cdf
from ..data.schema import Schema
from ..data.snippets import Snippets
from ..data.trajectories import Trajectories
from ..episodes.wrapper import EpisodePredictor
from ..inference.marginals import summaries
from ..inference.particles import beyond_reach

SHOWN = 10  # steps on each side
FAR = 30  # steps, at most
PARTICLES = 32  # for a case beyond a model's reach. A score is a mean over many cases
DRAWS = 200  # from each belief about a number. A CRPS from them is good to about 1%


@dataclass(frozen=True, eq=False)
class Question:
    """One step is hidden, and some others are shown.

    Attributes:
        offsets: ``[K]``, rising, with 0 among them: the steps in view, counted from the hidden one.
        shown: boolean ``[K, F]``.
    """

    offsets: np.ndarray
    shown: np.ndarray


def questions(
    predictor: EpisodePredictor, known: Trajectories, unseen: Trajectories
) -> dict[str, Question]:
    """By name, those that the predictor was trained for."""
    run = np.arange(1, SHOWN + 1)
    far = int(np.clip(np.median(known.lengths) // 2, 2, FAR))
    in_view = {"next step": -run, "far ahead": -(far - 1 + run)}
    if {"goal", "waypoints", "late"} <= predictor.skills:
        # The past of a later part is known, so it is asked about only as far as that part lasts.
        back = int(np.clip(np.median(unseen.lengths) // 2, 1, far))
        away = run + (back - 1) // 2
        in_view["gap"] = np.append(-away, away)
        in_view["past"] = run + back - 1
    in_view["action"] = -run
    asked = {}
    for name, others in in_view.items():
        offsets = np.sort(np.append(others, 0))
        shows_own_state = predictor.schema.is_state & (name == "action")
        asked[name] = Question(offsets, (offsets != 0)[:, None] | shows_own_state)
    return asked


@dataclass(frozen=True, eq=False)
class Cases:
    """One question, asked about n steps of some data.

    Attributes:
        data: the episodes, from their first steps on.
        rows: ``[n]``, of those.
        offsets: ``[K]``, the question's.
        tokens: ``[n, K, F]``, what is shown at those, and NaN elsewhere.
    """

    data: Trajectories
    rows: np.ndarray
    offsets: np.ndarray
    tokens: np.ndarray

    @staticmethod
    def draw(data: Trajectories, question: Question, most: int, seed: int) -> Cases:
        """A step can be a case if its episode has the nearest step in view on each side."""
        whole = data.with_past()
        offsets = question.offsets
        before = max(offsets[offsets < 0], default=0)
        after = min(offsets[offsets > 0], default=0)
        t = data.timesteps  # these count any past too
        lengths = whole.lengths[data.episode_of]
        eligible = np.flatnonzero((t + before >= 0) & (t + after < lengths))
        picked = np.sort(np.random.default_rng(seed).permutation(eligible)[:most])
        rows = whole.offsets[data.episode_of[picked]] + t[picked]
        times = t[picked, None] + offsets
        exists = (times >= 0) & (times < lengths[picked, None])
        tokens = whole.tokens.take(rows[:, None] + offsets, 0, mode="clip")
        tokens[~(exists[..., None] & question.shown)] = np.nan
        return Cases(whole, rows, offsets, tokens)

    @property
    def truth(self) -> np.ndarray:
        """``[n, F]``: the right answers."""
        return self.data.tokens[self.rows]

    @property
    def timesteps(self) -> np.ndarray:
        return self.data.timesteps[self.rows]

    @cached_property
    def origins(self) -> np.ndarray:
        return self.data.origins[self.data.episode_of[self.rows]]

    @cached_property
    def nearest(self) -> np.ndarray:
        """``[n, F]``: in each column, the shown value that is nearest, or NaN."""
        columns = self.tokens.transpose(2, 0, 1)
        return np.column_stack([nearest(values, self.offsets) for values in columns])

    def evidence(self, predictor: EpisodePredictor) -> tuple[Snippets, Positions]:
        """In the columns that the predictor knows, which may be only some."""
        columns = [self.data.schema.index(name) for name in predictor.schema.names]
        steps_back = np.minimum(-self.offsets[0], self.timesteps)
        lengths = steps_back + 1 + self.offsets[-1]
        starts = self.timesteps - steps_back
        if predictor.schema.horizon:
            lengths = np.minimum(lengths, predictor.schema.horizon - starts)
        evidence = Snippets.of(np.full((len(self.rows), lengths.max(), len(columns)), np.nan))
        cases, shown = np.nonzero(~np.isnan(self.tokens).all(-1))
        steps = steps_back[cases] + self.offsets[shown]
        evidence.tokens[cases, steps] = self.tokens[cases, shown][:, columns]
        evidence = replace(
            evidence,
            times=evidence.times + starts[:, None],
            lengths=lengths,
            origin=self.origins,
            clock=predictor.calendar.trusts_clock(self.origins),
        )
        return evidence, Positions(np.arange(len(self.rows)), steps_back)

    def answers(self, predictor: EpisodePredictor) -> dict[int, np.ndarray]:
        """By column of the data: probabilities ``[n, labels]``, or draws ``[n, DRAWS]``."""
        evidence, at = self.evidence(predictor)
        schema = predictor.schema
        numbers = [
            c for c in schema.continuous_columns if f"{schema.factors[c].role}s" in predictor.skills
        ]
        by_column: dict[Any, np.ndarray] = {}
        if len(numbers) < len(schema.factors):
            by_column = summaries(predictor, evidence, at, draws=PARTICLES)
        if numbers:
            by_column |= draws_of(predictor, evidence, at, numbers)
        by_column.pop("ends", None)
        return {self.data.schema.index(schema.names[c]): each for c, each in by_column.items()}


def draws_of(
    predictor: EpisodePredictor, evidence: Snippets, at: Positions, columns: list[int]
) -> dict[int, np.ndarray]:
    """By column, ``[n, DRAWS]``: stratified draws from the predictor's own distribution."""
    uniforms = (np.arange(DRAWS)[:, None] + 0.5) / DRAWS  # [DRAWS, 1]
    draws = {}
    for column, beliefs in zip(columns, predictor.predict_at(evidence, at, columns), strict=True):
        distribution: Normals = predictor.distributions[column]
        draws[column] = distribution.draw(beliefs, uniforms).T
    for which, tokens, weights in beyond_reach(predictor, evidence, at, 0, PARTICLES):
        for column in columns:
            is_drawn = ~np.isnan(tokens[column])
            some = is_drawn.any(1)
            picks = inverse_cdf((weights * is_drawn)[some], uniforms).T
            draws[column][which[some]] = np.take_along_axis(tokens[column][some], picks, 1)
    return draws


def nearest(values: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """From ``[n, K]`` at these offsets, ``[n]``: the shown value that is nearest, or NaN."""
    closest = np.where(np.isnan(values), np.inf, abs(offsets)).argmin(1)
    return values[np.arange(len(values)), closest]


def only(data: Trajectories, columns: list[int], keep_roles: bool = False) -> Trajectories:
    """Some factors, for a chain of their own. Unless they keep their roles, all are states."""
    factors = tuple(data.schema.factors[column] for column in columns)
    if not keep_roles:
        factors = tuple(replace(factor, role="state") for factor in factors)
    past = data.past and only(data.past, columns, keep_roles)  # type: ignore[arg-type]
    schema = Schema(factors, rewards=False)
    return replace(data, schema=schema, tokens=data.tokens[:, columns], past=past)
