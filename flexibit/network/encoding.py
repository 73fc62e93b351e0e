"""From a window to the network's inputs: its columns side by side, and when its steps lie."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..data.episodes import Episodes
from ..data.schema import Factor, Schema
from ..data.snippets import CUT, END, LAST, OVER, RETURN, REWARD, TERMINATED, Snippets
from .codecs import UNBOUNDED, Codec, Label, Number
from .guesses import first_guesses

WAVES = np.array([1.5, 3, 6, 12], np.float32)  # radians for each standard deviation
LEVELS = np.linspace(-1.5, 1.5, 5)  # standard deviations
SPANS = np.array([0.5, 2, 8, 32, 128], np.float32)  # timesteps
SOON = np.arange(1, 7)  # to arrive on the dot, the last few steps must be told apart
MAX_REWARDS = 32  # with more distinct values than this, a reward is a real number


@dataclass(frozen=True)
class Encoding:
    """What a model knows of its training data's values and times. It is saved with the model.

    Attributes:
        codecs: one for each column.
        reward: the scale of a reward, which goes in as a number even if it comes out as a label.
        latest: the last timestep of the longest episode.
        periods: those of the clock's hands, in steps. A model of steps in a row has none.
    """

    codecs: tuple[Codec, ...]
    reward: Number
    latest: int
    periods: tuple[float, ...] = ()

    @staticmethod
    def fit(data: Episodes, context: int, components: int = 5) -> Encoding:
        t, pushes = data.timesteps, data.tokens[:, real_actions(data.schema)]
        factors = [
            Label(tuple(range(len(factor.labels))))
            if factor.labels is not None
            else Number.fit(tokens, t, components, (factor.low, factor.high), pushes)
            for factor, tokens in zip(data.schema.factors, data.tokens.T, strict=True)
        ]
        reward = Number.fit(data.rewards, t, components)
        values = np.unique(data.rewards[~np.isnan(data.rewards)]).tolist()
        paid = Label(tuple(values)) if 0 < len(values) <= MAX_REWARDS else reward
        first = data.windows(context)
        owed = Number.fit(data.returns_to_go[first], t[first])
        owed = Number(owed.mean, owed.deviation, owed.limits, UNBOUNDED)
        return Encoding((*factors, Label((0, 1)), paid, owed), reward, max(data.longest - 1, 1))

    @cached_property
    def numbers(self) -> dict[int, Number]:
        """The real-valued factors, by column."""
        return {c: codec for c, codec in enumerate(self.codecs[:END]) if isinstance(codec, Number)}

    def inputs(
        self, schema: Schema, evidence: Snippets, clock: np.ndarray | bool = True
    ) -> tuple[np.ndarray, np.ndarray]:
        """Features ``[B, T, features]``, with zeros for what is hidden, and the first guesses.

        The tokens and the return are the paper's inputs, and ours follow. New ones go last, so
        that a stored model can be given zero weights for them. The guesses, ``[B, T, F + 3, 4]``,
        are those of :func:`first_guesses`.
        """
        numbers, times = self.numbers, evidence.times
        tokens, goal = evidence.tokens, evidence.goal[:, None, : len(schema.states)]
        now, aim = self._standard(tokens), self._standard(goal)
        tame = np.where(self._is_wild(tokens), np.nan, now)
        units = [number.deviation / number.change for number in numbers.values()]
        change = np.diff(tame, axis=1, prepend=np.nan) * units
        change[np.diff(times, prepend=0) != 1] = np.nan
        guesses = np.tile(np.array([0, 1, 0, 1], "f4"), (*evidence.cells.shape, 1))
        drifting = []
        for k, (column, number) in enumerate(numbers.items()):
            if number.drift:
                values = (tokens[..., column] - number.mean) / number.deviation
                values[np.isnan(tame[..., k])] = np.nan
                pushes = tokens[..., real_actions(schema)]
                guesses[:, :, column] = first_guesses(values, times, pushes, number.drift)
                drifting.append(column)
        rough, fine = self._time(evidence, np.reshape(clock, (-1, 1, 1)))
        plain = self._plain(tokens, now)
        paid = self.reward.standard(evidence.cells[..., REWARD, None])
        parts = [plain, *self._return(evidence), _waves(now)]
        parts += [_flagged(change.clip(-8, 8)), *rough]
        parts += [evidence.cells[..., END, None] == [TERMINATED, CUT], self._plain(goal, aim)]
        parts += [_waves(aim), *self._goal(evidence, aim - now[..., : aim.shape[-1]])]
        parts += [guesses[:, :, drifting, :2], evidence.cells[..., END, None] == OVER]
        # A reward is also credited to the action that earned it.
        parts += [_flagged(paid), _or_zero(paid) * plain[..., plain_width(schema.states) :], *fine]
        return _side_by_side(parts, times.shape), guesses

    def _standard(self, tokens: np.ndarray) -> np.ndarray:
        """The real-valued ones among the first few factors, standardised: ``[B, T, K]``."""
        there = [column for column in self.numbers if column < tokens.shape[2]]
        found = [self.numbers[column].standard(tokens[..., column, None]) for column in there]
        return np.concatenate([tokens[..., :0], *found], -1)

    def _is_wild(self, tokens: np.ndarray) -> np.ndarray:
        low, high = np.reshape([number.usual for number in self.numbers.values()], (-1, 2)).T
        return (tokens[..., [*self.numbers]] < low) | (tokens[..., [*self.numbers]] > high)

    def _plain(self, tokens: np.ndarray, standard: np.ndarray) -> np.ndarray:
        """A label is one-hot. A number is a flag that it is shown, and its standardised value."""
        codecs = self.codecs[: tokens.shape[2]]
        is_label = np.array([isinstance(codec, Label) for codec in codecs])
        widths = np.where(is_label, [codec.width for codec in codecs], 2)
        starts, out = widths.cumsum() - widths, np.zeros((*tokens.shape[:2], widths.sum()), "f4")
        shown = np.flatnonzero(~np.isnan(tokens))
        places = np.arange(0, out.size, out.shape[2])[:, None] + starts
        out.put(places.take(shown) + (tokens * is_label).take(shown).astype(int), 1)
        out[..., starts[~is_label] + 1] = _or_zero(standard)
        return out

    def _return(self, evidence: Snippets) -> list[np.ndarray]:
        """The return at every slot, and where rewards are shown, what is still owed of it."""
        known, codec = evidence.cells[..., [RETURN]], self.codecs[RETURN]
        assert isinstance(codec, Number)
        left = (known - evidence.cells[..., [REWARD]])[:, :-1]
        known[:, 1:] = np.where(np.isnan(known[:, 1:]), left, known[:, 1:])
        slots = np.arange(evidence.steps)[:, None]
        latest = np.maximum.accumulate(~np.isnan(known) * slots, 1)
        to_go = codec.standard(np.take_along_axis(known, latest, 1))
        counted_from = ~np.isnan(to_go) * evidence.timestep[:, None, None] / self.latest
        owed = np.where(np.isnan(known + evidence.cells[:, :1, REWARD, None]), np.nan, to_go)
        # Smooth steps, since waves would let a return serve as the name of one episode.
        in_rewards = (owed * codec.deviation + codec.mean) / self.reward.deviation
        steps = np.tanh(np.dstack([2 * (owed - LEVELS), in_rewards / 4]), dtype=np.float32)
        return [_flagged(to_go), counted_from, _flagged(owed), _or_zero(steps)]

    def _goal(self, evidence: Snippets, away: np.ndarray) -> list[np.ndarray]:
        """How soon the far goal is due, which way it lies, and whether it has a timestep."""
        wait = (evidence.goal_step[:, None] - evidence.times)[..., None]
        timed = (evidence.goal_step != LAST)[:, None, None]
        soon = [timed * _fading(abs(wait)), timed & (wait == SOON)]
        way = np.tanh(_or_zero(away)[..., None] * WAVES[::2], dtype=np.float32)
        return [*soon, way, evidence.has_goal[:, None, None] & (timed == [False, True])]

    def _time(self, evidence: Snippets, clock: np.ndarray) -> tuple[list[np.ndarray], ...]:
        """How early and late a window starts; and where it may jump, the gaps and the clock."""
        times = evidence.times[..., None]
        start = np.minimum(times[:, :1], self.latest)
        late = _fading(self.latest - start) - _fading(np.array([self.latest]))
        rough = [1 - _fading(start)[..., :4], clock * late[..., 1:4], clock * start / self.latest]
        if not self.periods:
            return rough, []
        shown, far = evidence.valid.any(-1, keepdims=True), 100 * int(SPANS[-1])
        before = np.maximum.accumulate(np.where(shown, times, times[:, :1] - far), 1)
        after = np.minimum.accumulate(np.where(shown, times, times[:, -1:] + far)[:, ::-1], 1)
        skipped = np.diff(times, axis=1, prepend=times[:, :1] - 1) - 1
        gaps = [_fading(times - before), _fading(after[:, ::-1] - times)]
        speeds = 2 * np.pi / np.array(self.periods)
        angles = (np.minimum(times, self.latest) * speeds).astype("f4")
        hands = [clock * np.sin(angles), clock * np.cos(angles)]
        return rough, [1 - _fading(skipped), *(each * ~shown for each in gaps), *hands]


def real_actions(schema: Schema) -> list[int]:
    return [schema.index(factor.name) for factor in schema.actions if factor.labels is None]


def plain_width(factors: tuple[Factor, ...]) -> int:
    return sum(len(factor.labels or range(2)) for factor in factors)


def _side_by_side(parts: list[np.ndarray], shape: tuple[int, ...]) -> np.ndarray:
    flat = [part.reshape(*part.shape[:2], -1) for part in parts if part.size]
    out, at = np.empty((*shape, sum(part.shape[2] for part in flat)), np.float32), 0
    for part in flat:
        out[..., at : (at := at + part.shape[2])] = part
    return out


def _fading(steps: np.ndarray) -> np.ndarray:
    """From ``[..., 1]`` to how much is left, after so many steps, over each of the spans."""
    return np.exp(np.maximum(steps.astype(np.float32) / -SPANS, -30))


def _or_zero(values: np.ndarray) -> np.ndarray:
    return np.where(np.isnan(values), 0, values)


def _flagged(values: np.ndarray) -> np.ndarray:
    return np.stack([~np.isnan(values), _or_zero(values)], -1)


def _waves(values: np.ndarray) -> np.ndarray:
    """Sines and cosines of the numbers, without which a small network blurs nearby places."""
    angles = _or_zero(values).astype(np.float32)[..., None] * WAVES
    return np.concatenate([np.sin(angles), np.cos(angles) * ~np.isnan(values)[..., None]], -1)
