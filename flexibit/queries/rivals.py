"""What an analyst would try before a network, and the questions that both are asked."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from ..data.schema import Schema
from ..data.snippets import END
from ..data.trajectories import Trajectories
from ..predictor import Predictor
from ..records import Record
from .marginal import ask


@dataclass(frozen=True, eq=False)
class Cases:
    """One question, asked about n steps of some data.

    Attributes:
        rows: ``[n]``, of the data.
        offsets: ``[K]``, rising, with 0 among them: the steps in view, counted from each row.
        tokens: ``[n, K, F]``, what is shown at those, and NaN elsewhere.
    """

    data: Trajectories
    rows: np.ndarray
    offsets: np.ndarray
    tokens: np.ndarray

    @staticmethod
    def draw(
        data: Trajectories, offsets: np.ndarray, shown: np.ndarray, most: int, seed: int
    ) -> Cases:
        """``shown`` broadcasts to ``[K, F]``. A case has the nearest step in view on each side."""
        whole, rows = data.with_past()
        t, length = whole.timesteps[rows], whole.lengths[data.episode_of]
        before, after = max(offsets[offsets < 0], default=0), min(offsets[offsets > 0], default=0)
        able = np.flatnonzero((t + before >= 0) & (t + after < length))
        picked = np.sort(np.random.default_rng(seed).permutation(able)[:most])
        times = t[picked, None] + offsets
        there = (times >= 0) & (times < length[picked, None])
        tokens = whole.tokens[(rows[picked, None] + offsets) * there]
        return Cases(data, picked, offsets, np.where(there[..., None] & shown, tokens, np.nan))

    @property
    def real(self) -> np.ndarray:
        """``[n, F]``: the answers."""
        return self.data.tokens[self.rows]

    def nearest(self, column: int) -> np.ndarray:
        """``[n]``: the shown value that is nearest, or NaN."""
        return nearest(self.tokens[..., column], self.offsets)

    def answers(self, predictor: Predictor) -> dict[int, np.ndarray]:
        """By column of the data, what :func:`marginals` says. The predictor may know only some."""
        columns = [self.data.schema.index(name) for name in predictor.schema.names]
        t = self.data.timesteps[self.rows]
        back = np.minimum(-self.offsets[0], t)
        lengths = back + 1 + self.offsets[-1]
        if horizon := predictor.schema.horizon:
            lengths = np.minimum(lengths, horizon - t + back)
        rows = np.cumsum(lengths) - lengths + back
        cells = np.full((lengths.sum(), len(columns) + 3), np.nan)
        case, k = np.nonzero(~np.isnan(self.tokens).all(-1))
        cells[rows[case] + self.offsets[k], :END] = self.tokens[case, k][:, columns]
        goal = np.full((len(rows), len(columns)), np.nan)
        found = ask(Record(predictor, cells, lengths, t - back, goal), rows, draws=32)
        return {c: each for c, each in zip(columns, found, strict=False) if each is not None}


def only(data: Trajectories, columns: list[int]) -> Trajectories:
    """Some of the factors, all as states, for a chain of their own."""
    factors = tuple(replace(data.schema.factors[column], role="state") for column in columns)
    return replace(data, schema=Schema(factors, rewards=False), tokens=data.tokens[:, columns])


def nearest(values: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """From ``[n, K]`` at these offsets, ``[n]``: the shown value that is nearest, or NaN."""
    closest = np.where(np.isnan(values), np.inf, abs(offsets)).argmin(1)
    return values[np.arange(len(values)), closest]


def line(values: np.ndarray, x: np.ndarray) -> np.ndarray:
    """``[n]``: a straight line across a gap, or the one that best fits the values on one side."""
    seen = ~np.isnan(values)
    before = np.where(seen & (x < 0), x, -np.inf).max(1, keepdims=True)
    after = np.where(seen & (x > 0), x, np.inf).min(1, keepdims=True)
    used = seen & (np.isinf(after - before) | (x == before) | (x == after))
    weights, y = used / np.maximum(used.sum(1, keepdims=True), 1), np.nan_to_num(values)
    centred = x - (middle := weights @ x)[:, None]
    slope = (weights * centred * y).sum(1) / np.maximum((weights * centred**2).sum(1), 1e-9)
    return np.where(seen.any(1), (weights * y).sum(1) - slope * middle, np.nan)


def rivals_for_labels(practice: Cases, cases: Cases, column: int) -> dict[str, np.ndarray]:
    """By rival, probabilities ``[n, labels]``. Each is fitted on the practice cases."""
    known, real = practice.data, practice.real[:, column]
    labels = np.arange(len(known.schema.factors[column].labels or ()))
    seen = ~np.isnan(known.tokens[:, column])
    hits = known.tokens[seen, column, None] == labels
    overall = (hits.sum(0) + 0.5) / (len(hits) + len(labels) / 2)
    share = (np.sum(practice.nearest(column) == real) + 0.5) / (np.sum(~np.isnan(real)) + 1)
    same = cases.nearest(column)[:, None] == labels
    others = overall * ~same / np.maximum((overall * ~same).sum(1, keepdims=True), 1e-300)
    repeats = np.where(same.any(1, keepdims=True), share * same + (1 - share) * others, overall)
    usual = _by_timestep(known.timesteps[seen], hits, overall, cases)
    return {"usual value": usual, "nearest value": repeats}


def rivals_for_numbers(practice: Cases, cases: Cases, column: int) -> dict[str, np.ndarray]:
    """By rival, a mean and a deviation, ``[n, 2]``. Each is fitted on the practice cases."""
    known, real = practice.data, practice.real[:, column]
    seen, scored = ~np.isnan(known.tokens[:, column]), ~np.isnan(real)
    mean = known.tokens[seen, column].mean()
    moments = (known.tokens[seen, column, None] - mean) ** [1, 2]
    shift, square = _by_timestep(known.timesteps[seen], moments, moments.mean(0), cases).T
    found = {"usual value": np.c_[mean + shift, (square - shift**2) ** 0.5]}
    inputs = [_numbers(each, column) for each in (practice, cases)]
    weights, _, rank, _ = np.linalg.lstsq(inputs[0][scored], real[scored], rcond=1e-7)
    guesses = {
        "nearest value": [each.nearest(column) for each in (practice, cases)],
        "straight line": [line(c.tokens[..., column], c.offsets) for c in (practice, cases)],
        "linear forecast": [each @ weights for each in inputs],
    }
    for name, pair in guesses.items():
        fitted, guess = (np.nan_to_num(each, nan=mean) for each in pair)
        freedom = max(scored.sum() - (rank if name == "linear forecast" else 0), 1)
        deviation = (np.nansum((fitted - real) ** 2) / freedom) ** 0.5
        found[name] = np.c_[guess, np.full(len(guess), deviation)]
    return found


def _by_timestep(t: np.ndarray, terms: np.ndarray, overall: np.ndarray, cases: Cases) -> np.ndarray:
    """The mean of ``terms`` at each case's timestep, with five steps' worth of ``overall`` too."""
    steps = max(t.max() + 1, cases.data.longest)
    sums = np.tile(5 * overall, (steps, 1))
    np.add.at(sums, t, terms)
    return (sums / (5 + np.bincount(t, minlength=steps))[:, None])[cases.data.timesteps[cases.rows]]


def _numbers(cases: Cases, column: int) -> np.ndarray:
    """A constant, this column's shown values, and the nearest shown value of each other number."""
    numbers = [c for c, factor in enumerate(cases.data.schema.factors) if factor.labels is None]
    near = np.array([cases.nearest(c) for c in numbers]).T
    own = cases.tokens[..., column]
    own = np.where(np.isnan(own), near[:, [numbers.index(column)]], own)
    return np.c_[np.ones(len(near)), np.isnan(near), np.nan_to_num(near), np.nan_to_num(own)]
