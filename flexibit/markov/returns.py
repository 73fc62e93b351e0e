"""How a counted chain conditions on a return: in whole units, and by counts past its last step."""

import math
from dataclasses import dataclass
from fractions import Fraction

import numpy as np
from scipy.ndimage import gaussian_filter1d

from ..data.trajectories import Trajectories
from .counts import UNKNOWN

MAX_EXACT_UNITS = 200  # returns that span more would make inference slow,
COARSE_UNITS = 40  # and are rounded to so many
MARGIN = 4  # units on each side of the returns that were seen, for the blur to spread into


@dataclass(frozen=True, eq=False)
class Returns:
    """The distribution of the return-to-go in each state.

    Attributes:
        unit: of reward.
        is_coarse: whether rewards had to be rounded to it.
        lowest: the return, in units, of the table's first column.
        table: ``[S + 2, returns]``. Its last rows are for any other state, and for after the end.
    """

    unit: float
    is_coarse: bool
    lowest: int
    table: np.ndarray

    @staticmethod
    def count(data: Trajectories, states: np.ndarray, count: int) -> Returns:
        """From the number of each row's state, ``[N]``, among so many."""
        is_known = ~np.isnan(data.returns_to_go) & (states != UNKNOWN)
        returns = np.append(data.returns_to_go[is_known], 0)
        unit = common_divisor(np.nan_to_num(data.action_rewards))
        is_coarse = bool(np.ptp(returns) > MAX_EXACT_UNITS * unit)
        if is_coarse:
            unit = np.ptp(returns) / COARSE_UNITS
        units = np.round(returns / unit).astype(int)
        lowest = units.min() - MARGIN
        table = np.zeros((count + 2, np.ptp(units) + 2 * MARGIN + 1))
        np.add.at(table, (states[is_known], units[:-1] - lowest), 1)
        table[:-1] += table.sum(0) / max(table.sum(), 1)  # one pseudo-count, from all states
        table[-1, -lowest] = 1
        table /= np.maximum(table.sum(1, keepdims=True), 1)
        if is_coarse:
            table = gaussian_filter1d(table, 1, mode="constant")
        return Returns(unit, is_coarse, lowest, table)

    def likelihood(
        self, states: np.ndarray, rest: np.ndarray, is_over: bool, floor: float
    ) -> np.ndarray:
        """``[nodes, B]``: the chance that the ``rest`` of a return is still to come."""
        if is_over:
            states = np.full_like(states, -1)
        columns = np.clip(rest.astype(int) - self.lowest, 0, self.table.shape[1] - 1)
        # Where no path pays what is asked, the nearest ones are preferred.
        shortfall = abs(rest) - abs(rest).min(0)
        return self.table[states[:, None], columns] + floor * np.exp(-2 * shortfall)


def common_divisor(rewards: np.ndarray) -> float:
    """The greatest unit that divides all the rewards. It is tiny if there is none."""
    sizes = np.unique(abs(rewards[rewards != 0]))
    if len(sizes) == 0:
        return 1.0
    ratios = [
        Fraction(size / sizes[0]).limit_denominator(10**6) for size in sizes[:MAX_EXACT_UNITS]
    ]
    return sizes[0] / min(math.lcm(*(ratio.denominator for ratio in ratios)), 10**9)
