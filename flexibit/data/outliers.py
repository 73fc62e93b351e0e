"""Numbers so far from all others that a model cannot learn both, such as 9999 for "no reading"."""

from __future__ import annotations

import warnings
from dataclasses import replace

import numpy as np

from .schema import preview
from .trajectories import Trajectories

RARE = 0.01
FAR = 20  # times the range of the usual values
FEWEST = 20  # with fewer distinct values, none can be called usual


def without_outliers(data: Trajectories) -> Trajectories:
    """A copy with gaps in their place. One would set its factor's scale, and blur all the rest."""
    tokens = data.tokens.copy()
    for factor, column in zip(data.schema.factors, tokens.T, strict=True):
        known = column[~np.isnan(column)]
        # Each value counts once, or the amounts among many zeros would all seem far off.
        if factor.labels is not None or len(values := np.unique(known)) < FEWEST:
            continue
        trim = int(np.ceil(RARE * len(values)))
        low, high = values[trim], values[-1 - trim]
        far = abs(column - (low + high) / 2) > FAR * (high - low)
        if 0 < far.sum() <= np.ceil(RARE * len(known)):
            found = preview(np.unique(column[far]).tolist())
            warnings.warn(
                f"{factor.name!r} mostly lies between {low:g} and {high:g}, so the model is not "
                f"shown {far.sum()} of its values: {found}",
                stacklevel=3,
            )
            column[far] = np.nan
    return replace(data, tokens=tokens)


def without_jackpots(returns: np.ndarray) -> np.ndarray:
    """The returns that should set the scale. A jackpot is learned too: it may be what is wanted."""
    if len(returns := returns[~np.isnan(returns)]) == 0:
        return returns
    low, high = np.quantile(returns, [RARE, 1 - RARE])
    varies = high - low > 1e-9 * abs(high)  # by more than the rounding of a sum
    return returns[abs(returns - (low + high) / 2) <= FAR * (high - low)] if varies else returns
