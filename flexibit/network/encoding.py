"""From the user's tokens to the network's numbers: one-hot labels and standardised values."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from ..data.episodes import Episodes
from ..data.outliers import without_jackpots
from ..data.schema import Factor, Schema
from ..data.snippets import CUT, LAST, TERMINATED, Snippets
from ..heads import Scale
from .anchors import Drift, anchors, drift_of

WAVES = np.array([1.5, 3, 6, 12], np.float32)  # radians for each standard deviation
LEVELS = np.linspace(-1.5, 1.5, 5)  # standard deviations
SPANS = np.array([0.5, 2, 8, 32, 128])  # timesteps
SOON = np.arange(1, 7)  # to arrive on the dot, the last few steps must be told apart
MAX_RETURN = 100  # standard deviations
MAX_ATOMS = 3
MAX_REWARDS = 32  # with more distinct values than this, a reward is a continuous number


@dataclass(frozen=True)
class Encoding:
    """The scales of the training data, which are saved with the model.

    Attributes:
        values: the scale of each continuous factor.
        changes: the deviation of each one's change from a step to the next.
        returns: the scale of the return-to-go.
        last_start: the latest timestep at which a training snippet starts.
        reward: the scale of one step's reward.
        rewards: the values that it takes, if they are few.
        drifts: how each continuous factor moves, if its last value is a guide to its next.
        atoms: for each continuous factor, the standardised values that it often takes exactly.
    """

    values: dict[str, Scale]
    changes: dict[str, float]
    returns: Scale
    last_start: int
    reward: Scale = (0.0, 1.0)
    rewards: tuple[float, ...] | None = None
    drifts: dict[str, Drift] = field(default_factory=dict)
    atoms: dict[str, tuple[float, ...]] = field(default_factory=dict)

    @staticmethod
    def fit(data: Episodes, context: int) -> Encoding:
        first, values, changes, drifts, atoms = data.windows(context), {}, {}, {}, {}
        for factor, tokens in zip(data.schema.factors, data.tokens.T, strict=True):
            if factor.kind == "continuous":
                values[factor.name] = _scale(tokens)
                atoms[factor.name] = _atoms(tokens, values[factor.name])
                change = np.where(data.timesteps > 0, np.diff(tokens, prepend=np.nan), np.nan)
                changes[factor.name] = _scale(change)[1]
                if drift := drift_of(change / values[factor.name][1]):
                    drifts[factor.name] = drift
        paid = np.unique(data.rewards[~np.isnan(data.rewards)])
        return Encoding(
            values,
            changes,
            _scale(without_jackpots(data.returns_to_go[first])),
            int(data.timesteps[first].max()),
            _scale(data.rewards),
            tuple(paid.tolist()) if 0 < len(paid) <= MAX_REWARDS else None,
            drifts,
            atoms,
        )

    def is_sharp(self, name: str) -> bool:
        """Whether a factor is a number that is predicted far more finely than its spread."""
        return name in self.drifts or bool(self.atoms.get(name))

    def features(self, schema: Schema, evidence: Snippets) -> np.ndarray:
        """``[B, T, features]``: a timestep's tokens side by side, with zeros for hidden ones.

        The return-to-go, at every position, completes the paper's inputs. Ours follow: finer views
        of the numbers, where in its episode a step lies, and the far goal.
        """
        tokens, start = evidence.tokens, evidence.timestep[:, None]
        last = self.last_start or max((schema.longest or 1) - 1, 1)
        # Where rewards are shown, the return is brought up to date step by step.
        paid = np.pad(evidence.rewards[:, :-1], [(0, 0), (1, 0)])
        to_go = evidence.return_to_go[:, None] - np.nan_to_num(paid).cumsum(1)
        to_go = ((to_go - self.returns[0]) / self.returns[1]).clip(-MAX_RETURN, MAX_RETURN)
        counted_from = ~np.isnan(to_go) * start / last
        columns = [self._plain(schema.factors, tokens), _flagged(to_go), counted_from[..., None]]

        accounts = np.where(np.isnan(paid) | np.isnan(evidence.rewards[:, :1]), np.nan, to_go)
        # Smooth steps, since waves would let a return serve as the name of one episode.
        owed = (accounts * self.returns[1] + self.returns[0]) / self.reward[1]
        steps = np.dstack([2 * (accounts[..., None] - LEVELS), owed / 4])
        columns += [
            _flagged(accounts),
            np.nan_to_num(np.tanh(steps)),
            self._fine(schema.factors, tokens),
        ]
        for name, deviation in self.changes.items():
            change = np.diff(tokens[:, :, schema.index(name)], axis=1, prepend=np.nan) / deviation
            columns.append(_flagged(change.clip(-8, 8)))
        columns += [self._clock(start, last), evidence.ends[..., None] == [TERMINATED, CUT]]

        goal = evidence.goal[:, None]
        wait = evidence.goal_step[:, None] - start - np.arange(evidence.steps)
        timed = (evidence.goal_step != LAST)[:, None, None]
        soon = timed * np.dstack([np.exp(-abs(wait[..., None]) / SPANS), wait[..., None] == SOON])
        columns += [self._plain(schema.states, goal), self._fine(schema.states, goal), soon]
        for i, factor in enumerate(schema.states):  # which way the goal lies, near or far
            if factor.labels is None:
                away = (goal[..., i] - tokens[..., i]) / self.values[factor.name][1]
                columns.append(np.tanh(np.nan_to_num(away)[..., None] * WAVES[::2]))
        columns.append(evidence.has_goal[:, None, None] & (timed == [False, True]))
        for name, drift in self.drifts.items():  # last of all, where the heads look for them
            columns.append(anchors(self._standard(name, tokens[..., schema.index(name)]), drift))
        full = [np.broadcast_to(each, (*tokens.shape[:2], each.shape[-1])) for each in columns]
        return np.concatenate(full, axis=-1, dtype=np.float32)

    def _standard(self, name: str, values: np.ndarray) -> np.ndarray:
        return (values - self.values[name][0]) / self.values[name][1]

    def _plain(self, factors: tuple[Factor, ...], tokens: np.ndarray) -> np.ndarray:
        """A label is one-hot. A number is a flag that it is shown, and its standardised value."""
        widths = np.array([plain_width(factor) for factor in factors])
        starts, out = widths.cumsum() - widths, np.zeros((*tokens.shape[:2], widths.sum()), "f4")
        is_label = np.array([factor.labels is not None for factor in factors])
        row, t, column = np.nonzero(~np.isnan(tokens[..., : len(factors)]) & is_label)
        out[row, t, starts[column] + tokens[row, t, column].astype(int)] = 1
        for i in np.flatnonzero(~is_label):
            values = self._standard(factors[i].name, tokens[..., i])
            out[..., starts[i] : starts[i] + 2] = _flagged(values)
        return out

    def _fine(self, factors: tuple[Factor, ...], tokens: np.ndarray) -> np.ndarray:
        """Sines and cosines of the numbers, without which a small network blurs nearby places."""
        numbers = [(i, f.name) for i, f in enumerate(factors) if f.labels is None]
        waves = [_waves(self._standard(name, tokens[..., i])) for i, name in numbers]
        return np.concatenate([tokens[..., :0], *waves], -1, dtype=np.float32)

    def _clock(self, start: np.ndarray, last: int) -> np.ndarray:
        """Smooth signs of how early and how late a snippet starts. All are 0 at timestep 0."""
        start = np.minimum(start, last)[..., None]
        early = 1 - np.exp(-start / SPANS[:4])
        late = np.exp((start - last) / SPANS[1:4]) - np.exp(-last / SPANS[1:4])
        return np.concatenate([early, late, start / last], -1)


def plain_width(factor: Factor) -> int:
    return 2 if factor.labels is None else len(factor.labels)


def _scale(values: np.ndarray) -> Scale:
    values = values[~np.isnan(values)]
    if len(values) == 0:
        return 0.0, 1.0
    # Values that differ only by the rounding of a sum are one value.
    varies = values.std() > 1e-12 * abs(values).max()
    return float(values.mean()), float(values.std() if varies else max(abs(values.mean()), 1))


def _atoms(tokens: np.ndarray, scale: Scale) -> tuple[float, ...]:
    """A value counts when it is arrived at, so one long stay does not make it common."""
    arrivals = tokens[(np.diff(tokens, prepend=np.inf) != 0) & ~np.isnan(tokens)]
    values, counts = np.unique(arrivals, return_counts=True)
    top = np.argsort(-counts, kind="stable")[:MAX_ATOMS]
    common = values[top[counts[top] >= max(20, 0.03 * len(arrivals))]]
    return tuple(((common - scale[0]) / scale[1]).tolist())


def _flagged(values: np.ndarray) -> np.ndarray:
    return np.stack([~np.isnan(values), np.nan_to_num(values)], axis=-1)


def _waves(values: np.ndarray) -> np.ndarray:
    angles = np.nan_to_num(values).astype(np.float32)[..., None] * WAVES
    waves = np.concatenate([np.sin(angles), np.cos(angles)], axis=-1)
    return waves * ~np.isnan(values)[..., None]
