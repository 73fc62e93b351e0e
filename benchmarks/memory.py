"""Long episodes, where the evidence lies far from the question, each beside its simplest rival."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

import flexibit as fb

from .mlp import Rival
from .series import drifting, read, sticky, terms
from .worlds import Echo

Measures = Iterator[tuple[str, str, float]]
"""What was measured, of whom, and its value."""


def echo(seed: int) -> Measures:
    data = fb.Trajectories.from_env(env := Echo(5), env.answer, 400, seed=seed)
    played = {
        "teacher": data,
        "default": fb.rollout(fb.train(data, seed=seed, progress=False), lambda: Echo(5), n=100),
        "MLP": Rival(data, None, seed).play(Echo(5), 100, 0),
    }
    for who, found in played.items():
        yield "share of coins named", who, found.returns.mean() / 20


def drift(seed: int) -> Measures:
    model = fb.train(read(drifting(300, 80, 0.99, seed)), seed=seed, progress=False)
    true, t = drifting(300, 80, 0.99, seed + 100), np.arange(80)
    gaps = {
        "error in a gap of 24": ((t > 30) & (t < 55), "straight line"),
        "error in the last 40": (t >= 40, "nearest value"),
    }
    for measure, (hidden, rival) in gaps.items():
        shown = np.where(hidden, np.nan, true)
        guesses = {
            "default": fb.impute(model, read(shown))["x"],
            rival: pd.DataFrame(shown).interpolate(axis=1).to_numpy(),
        }
        for who, guess in guesses.items():
            yield measure, who, ((guess - true)[:, hidden] ** 2).mean() ** 0.5


def calendar(seed: int) -> Measures:
    data = read(terms(500, seed=seed))
    truth = 0.15 ** (np.arange(60) // 12)
    for who, each in ("default", fb.train(data, progress=False)), ("counted", fb.Counted(data)):
        at_school = fb.marginals(each, steps=60)["x"][:, 0]
        yield "worst error in a month's share", who, abs(at_school - truth).max()


def panel(seed: int) -> Measures:
    """A state that seldom changes, but half of the people toss it anew each twelfth month."""

    def lives(seed: int) -> np.ndarray:
        tosses = np.random.default_rng([seed, 1]).integers(2, size=(400, 6)).repeat(12, 1)
        return (sticky(400, 72, 0.99, seed) + tosses * (np.arange(400) % 2)[:, None]) % 2

    model, true = fb.train(read(lives(seed)), seed=seed, progress=False), lives(seed + 100)
    since = np.arange(72) - np.random.default_rng(seed).integers(1, 59, (400, 1))
    hidden = (since >= 0) & (since < 12)
    shown = np.where(hidden, np.nan, true)
    guesses = {
        "default": fb.impute(model, read(shown, continuous=()))["x"],
        "nearest value": pd.DataFrame(shown).interpolate("nearest", axis=1).to_numpy(),
    }
    for who, guess in guesses.items():
        yield "share right in a gap of a year", who, (guess == true)[hidden].mean()
