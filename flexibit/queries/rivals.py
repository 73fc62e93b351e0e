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
        there = (t[picked, None] + offsets >= 0) & (
            t[picked, None] + offsets < length[picked, None]
        )
        tokens = whole.tokens[(rows[picked, None] + offsets) * there]
        return Cases(data, picked, offsets, np.where(there[..., None] & shown, tokens, np.nan))

    @property
    def real(self) -> np.ndarray:
        """``[n, F]``: the answers."""
        return self.data.tokens[self.rows]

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
        return {
            column: each for column, each in zip(columns, found, strict=False) if each is not None
        }


def only(data: Trajectories, columns: list[int]) -> Trajectories:
    """Some of the factors, all as states, for a chain of their own."""
    factors = tuple(replace(data.schema.factors[column], role="state") for column in columns)
    return replace(data, schema=Schema(factors, rewards=False), tokens=data.tokens[:, columns])


def nearest(values: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """From ``[n, K]`` at these offsets, ``[n]``: the shown value that is nearest, or NaN."""
    return values[
        np.arange(len(values)), np.where(np.isnan(values), np.inf, abs(offsets)).argmin(1)
    ]


def line(values: np.ndarray, x: np.ndarray) -> np.ndarray:
    """``[n]``: a straight line across a gap, or the one that best fits the values on one side."""
    seen = ~np.isnan(values)
    before, after = (
        np.where(seen & (way * x > 0), way * x, np.inf).min(1)[:, None] for way in (-1, 1)
    )
    used = seen & (np.isinf(before + after) | (x == -before) | (x == after))
    weights, y = used / np.maximum(used.sum(1, keepdims=True), 1), np.nan_to_num(values)
    centred = x - (middle := weights @ x)[:, None]
    slope = (weights * centred * y).sum(1) / np.maximum((weights * centred**2).sum(1), 1e-9)
    return np.where(seen.any(1), (weights * y).sum(1) - slope * middle, np.nan)


def beliefs_of_rivals(practice: Cases, cases: Cases, column: int) -> dict[str, np.ndarray]:
    """By rival, probabilities or a mean and deviation. Each is fitted on the practice cases."""
    known, factor = practice.data, practice.data.schema.factors[column]
    values, real = known.tokens[:, column], practice.real[:, column]
    seen, scored, size = ~np.isnan(values), ~np.isnan(real), len(factor.labels or ())
    # Sums by timestep, with five steps' worth of the overall mean to fall back on.
    mean = values[seen].mean()
    terms = (
        np.eye(size)[values[seen].astype(int)] if size else (values[seen, None] - mean) ** [1, 2]
    )
    steps = max(known.longest, cases.data.longest)
    overall = (terms.sum(0) + 0.5 * (size > 0)) / (len(terms) + size / 2)
    sums = np.tile(5 * overall, (steps, 1))
    counts = 5 + np.bincount(known.timesteps[seen], minlength=steps)
    np.add.at(sums, known.timesteps[seen], terms)
    usual = (sums / counts[:, None])[cases.data.timesteps[cases.rows]]
    if size:
        share = ((nearest(practice.tokens[..., column], cases.offsets) == real).sum() + 0.5) / (
            scored.sum() + 1
        )
        same = nearest(cases.tokens[..., column], cases.offsets)[:, None] == np.arange(size)
        others = overall * ~same / np.maximum((overall * ~same).sum(1, keepdims=True), 1e-300)
        repeats = np.where(same.any(1, keepdims=True), share * same + (1 - share) * others, overall)
        return {"usual value": usual, "nearest value": repeats}
    found = {"usual value": np.c_[mean + usual[:, 0], (usual[:, 1] - usual[:, 0] ** 2) ** 0.5]}
    inputs = [_numbers(each, column) for each in (practice, cases)]
    weights, _, rank, _ = np.linalg.lstsq(inputs[0][scored], real[scored], rcond=1e-7)
    guesses = {
        "nearest value": [
            nearest(each.tokens[..., column], each.offsets) for each in (practice, cases)
        ],
        "straight line": [
            line(each.tokens[..., column], each.offsets) for each in (practice, cases)
        ],
        "linear forecast": [each @ weights for each in inputs],
    }
    for name, pair in guesses.items():
        fitted, guess = np.nan_to_num(pair[0], nan=mean), np.nan_to_num(pair[1], nan=mean)
        freedom = max(scored.sum() - rank * (name == "linear forecast"), 1)
        found[name] = np.c_[
            guess, np.full(len(guess), (np.nansum((fitted - real) ** 2) / freedom) ** 0.5)
        ]
    return found


def _numbers(cases: Cases, column: int) -> np.ndarray:
    """A constant, this column's shown values, and the nearest shown value of each other number."""
    numbers = [c for c, factor in enumerate(cases.data.schema.factors) if factor.labels is None]
    near = np.array([nearest(cases.tokens[..., c], cases.offsets) for c in numbers]).T
    own = cases.tokens[..., column]
    own = np.where(np.isnan(own), near[:, [numbers.index(column)]], own)
    return np.c_[np.ones(len(near)), np.isnan(near), np.nan_to_num(near), np.nan_to_num(own)]
