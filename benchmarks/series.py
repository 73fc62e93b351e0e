"""Tables whose right answers are known, each ``[episodes, steps]``."""

from typing import Any

import numpy as np

import flexibit as fb


def read(values: Any, **how: Any) -> fb.Trajectories:
    """One factor, ``x``, which may have gaps. It is continuous if the values are floats."""
    how = {
        "continuous": "x" if np.asarray(values[0]).dtype.kind == "f" else (),
        "gaps": True,
        **how,
    }
    return fb.Trajectories.from_arrays({"x": values}, **how)


def sticky(episodes: int, steps: int, stay: float, seed: int = 0) -> np.ndarray:
    """Zeros and ones. After k steps it is where it was with chance (1 + (2 stay - 1)^k) / 2."""
    rng = np.random.default_rng(seed)
    moves = rng.random((episodes, steps)) > stay
    return (rng.integers(2, size=(episodes, 1)) + moves.cumsum(1)) % 2


def drifting(episodes: int, steps: int, keep: float, seed: int = 0) -> np.ndarray:
    """About 20, with deviation 2. After k steps its mean is 20 + keep^k (x - 20)."""
    x = np.random.default_rng(seed).normal(size=(episodes, steps))
    for t in range(1, steps):
        x[:, t] = keep * x[:, t - 1] + (1 - keep**2) ** 0.5 * x[:, t]
    return 20 + 2 * x


def terms(episodes: int, year: int = 12, seed: int = 0) -> np.ndarray:
    """Five years. All start at school, and 85% of those still there leave at each year's end."""
    left = year * np.random.default_rng(seed).geometric(0.85, (episodes, 1))
    return np.where(np.arange(5 * year) < left, "school", "work")


def seasonal(steps: int, period: float = 12, seed: int = 0) -> np.ndarray:
    """One series, with a trend, a season and noise of deviation 0.5."""
    t, rng = np.arange(steps), np.random.default_rng(seed)
    return 300 + 0.2 * t + 3 * np.sin(2 * np.pi * t / period) + rng.normal(0, 0.5, (1, steps))
