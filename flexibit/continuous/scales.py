"""The scale of a real-valued column: how a number is standardised, and what its values are like.

Every number is data. Amounts whose spread grows with their size are first put through an inverse
hyperbolic sine (Burbidge, Magee and Robb, 1988), which is like a logarithm that takes zero and
negative numbers too. We call the result *transformed*. It is then *standardised* by the mean and
deviation of the inliers, so that a rare large value does not blur the rest.
"""

import math
from dataclasses import dataclass

import numpy as np

OUTLIER_RANGES = 10  # a value so many ranges away from nearly all the others is an outlier
TRANSFORM_GAIN = 0.2  # nats for each value. For less, the user's own units are the safer ones
MAX_ATOMS = 8  # each costs an output
ATOM_SHARE = 0.01  # an atom is at least this share of the values,
ATOM_COUNT = 20  # and comes at least so often, which a chance repeat does not


@dataclass(frozen=True)
class Scale:
    """All but the knee are in transformed units.

    Attributes:
        mean: of the inliers.
        deviation: of the inliers.
        limits: a value outside these goes into the network as the nearer one.
        inliers: the range outside which the training data had outliers. On a side where they had
            none, it is open. An outlier is no guide to the values beside it.
        change: the deviation of the change from a step to the next.
        knee: the transform is asinh(x / knee): straight below it, and logarithmic above. With
            None there is no transform.
    """

    mean: float = 0
    deviation: float = 1
    limits: tuple[float, float] = (-100, 100)
    inliers: tuple[float, float] = (-math.inf, math.inf)
    change: float = 1
    knee: float | None = None

    @staticmethod
    def fit(values: np.ndarray, follows: np.ndarray, knee: float | None = None) -> Scale:
        """From a column ``[N]``, and whether each row ``follows`` the one before in its episode."""
        if np.isnan(values).all():
            return Scale()
        transformed = Scale(knee=knee).transform(values)
        inliers = inlier_range(transformed[~np.isnan(values)])
        usual = np.where(is_within(transformed, inliers), transformed, np.nan)
        mean, deviation = mean_and_deviation(usual)
        limits = (np.nanmin(usual) - 2 * deviation, np.nanmax(usual) + 2 * deviation)
        _, change = mean_and_deviation(np.diff(usual)[follows[1:]])
        return Scale(mean, deviation, limits, inliers, change, knee)

    def transform(self, values: np.ndarray) -> np.ndarray:
        return values if self.knee is None else np.arcsinh(values / self.knee)

    def untransform(self, transformed: np.ndarray) -> np.ndarray:
        return transformed if self.knee is None else self.knee * np.sinh(transformed)

    def log_slope(self, values: np.ndarray) -> np.ndarray | float:
        """The logarithm of the transform's derivative, which a density must be corrected by."""
        return 0 if self.knee is None else -np.log(np.hypot(values, self.knee))

    def standardise(self, values: np.ndarray) -> np.ndarray:
        return (self.transform(values) - self.mean) / self.deviation

    def as_input(self, values: np.ndarray) -> np.ndarray:
        """Standardised, within the limits."""
        return (self.transform(values).clip(*self.limits) - self.mean) / self.deviation

    def standardise_inliers(self, values: np.ndarray) -> np.ndarray:
        """Standardised, with NaN for an outlier."""
        is_inlier = is_within(self.transform(values), self.inliers)
        return np.where(is_inlier, self.standardise(values), np.nan)


def is_within(values: np.ndarray, bounds: tuple[float, float]) -> np.ndarray:
    return (bounds[0] <= values) & (values <= bounds[1])


def mean_and_deviation(values: np.ndarray) -> tuple[float, float]:
    """The deviation is never 0, so it can be divided by."""
    values = values[~np.isnan(values)]
    if len(values) == 0:
        return 0.0, 1.0
    mean = float(values.mean())
    varies = values.std() > 1e-12 * abs(values).max()  # by more than the rounding of a sum
    return mean, float(values.std()) if varies else max(abs(mean), 1)


def inlier_range(values: np.ndarray) -> tuple[float, float]:
    """All within ``OUTLIER_RANGES`` of the narrowest range that has nearly every distinct value.

    Each value counts once, so it matters neither how often an outlier comes, nor how many zeros
    there are among a few amounts.
    """
    distinct = np.unique(values.astype(np.float32))  # so that a sum's rounding is no difference
    left_out = min(len(distinct) // 3, max(3, len(distinct) // 100))
    lows = distinct[: left_out + 1].astype(float)
    highs = distinct[-left_out - 1 :].astype(float)
    narrowest = np.argmin(highs - lows)
    margin = OUTLIER_RANGES * (highs - lows)[narrowest] or math.inf
    low = lows[narrowest] - margin
    high = highs[narrowest] + margin
    return low if low > values.min() else -math.inf, high if high < values.max() else math.inf


def find_atoms(values: np.ndarray) -> tuple[float, ...]:
    """The values that come far more often than their neighbours do, or all if they are few.

    A value counts when it is arrived at, so one long stay does not make it common.
    """
    known = values[~np.isnan(values)]
    arrivals = known[np.diff(known, prepend=np.inf) != 0]
    distinct, counts = np.unique(arrivals, return_counts=True)
    padded = np.pad(counts, 1)
    stands_out = counts > 3 * np.maximum(padded[:-2], padded[2:])
    is_common = counts >= max(ATOM_COUNT, ATOM_SHARE * counts.sum())
    is_atom = is_common & (stands_out | (len(distinct) <= MAX_ATOMS))
    commonest = np.argsort(-counts[is_atom], kind="stable")[:MAX_ATOMS]
    return tuple(distinct[is_atom][commonest].tolist())


def find_knee(values: np.ndarray, follows: np.ndarray, atoms: tuple[float, ...]) -> float | None:
    """The transform's knee, if a normal model fits the transformed values clearly better.

    This is the maximum likelihood of Box and Cox (1964). The model is of the values or of their
    changes, whichever vary less.
    """
    values = np.where(np.isin(values, atoms), np.nan, values)
    if np.count_nonzero(values[~np.isnan(values)]) < ATOM_COUNT:
        return None
    # A few outliers get a tail of their own, and are no reason to bend the scale of the rest.
    values = np.where(is_within(values, inlier_range(values[~np.isnan(values)])), values, np.nan)
    known = values[~np.isnan(values)]

    def log_likelihood(scale: Scale) -> float:
        transformed = scale.transform(values)
        _, of_values = mean_and_deviation(transformed)
        changes = np.diff(transformed)[follows[1:]]
        deviation = of_values
        if np.count_nonzero(changes[~np.isnan(changes)]) >= ATOM_COUNT:
            deviation = min(of_values, mean_and_deviation(changes)[1])
        return np.mean(scale.log_slope(known)) - math.log(deviation)

    knee = float(np.quantile(abs(known[known != 0]), 0.05))
    gain = log_likelihood(Scale(knee=knee)) - log_likelihood(Scale())
    return knee if gain > TRANSFORM_GAIN else None


def find_decimals(values: np.ndarray) -> int | None:
    """The decimals that a column was rounded to, if there are three or fewer."""
    known = values[~np.isnan(values)]
    for decimals in range(4):
        if len(np.unique(known)) > 1 and np.array_equal(known, known.round(decimals)):
            return decimals
    return None
