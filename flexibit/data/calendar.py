"""Where a model's steps lie in time. A row's place on the calendar comes from its own time.

The seasons are those that the time step implies: a day, a week and a year. None is searched for.
The chapter is *Bring your own data*.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from . import clocks
from .episodes import Episodes

MIN_CYCLES = 1.5  # with fewer, a place in the season would only be a name for one row


@dataclass(frozen=True)
class Calendar:
    """A *place* counts time steps from the first row of the training data.

    Attributes:
        step: the name of the time step. With None, there were no times, and a place is a timestep.
        has_dates: whether the times were dates.
        origin: of the places, in time steps since that of ``clocks.positions``.
        starts_together: whether every episode started at the origin. Without dates, so then does a
            query. Otherwise a query has no place, and is shown no season.
        seasons: their periods, in steps.
    """

    step: str | None = None
    has_dates: bool = False
    origin: float = 0
    starts_together: bool = False
    seasons: tuple[float, ...] = ()

    @staticmethod
    def of(data: Episodes, seasons: Sequence[float]) -> Calendar:
        if not data.has_time_step:
            return Calendar(seasons=tuple(seasons))
        starts_together = bool(np.ptp(data.origins) == 0)
        step = clocks.step_name(data.columns.every)
        origin = float(data.origins.min())
        return Calendar(step, data.has_dates, origin, starts_together, tuple(seasons))

    def places(self, origins: np.ndarray, times: np.ndarray) -> np.ndarray:
        """``[B, T]``, from the origins of some episodes, ``[B]``, and timesteps in them."""
        if self.step is None:
            return times.astype(float)
        first_places = origins - self.origin
        if self.starts_together and not self.has_dates:
            first_places = np.nan_to_num(first_places)
        return first_places[:, None] + times

    def trusts_clock(self, origins: np.ndarray) -> np.ndarray:
        """Boolean ``[B]``: whether the timesteps of episodes with these origins mean what ours did.

        If ours all started together, nothing tells what comes with age from what comes with a date.
        """
        starts_elsewhere = abs(origins - self.origin) > 0
        return ~(self.starts_together & starts_elsewhere)

    def comparable[Data: Episodes](self, data: Data) -> Data:
        """The data, without their times if those say nothing of a place on this calendar."""
        if self.step is None or not data.has_time_step:
            return data
        if data.has_dates != self.has_dates:
            return replace(data, times=None)
        step = clocks.step_name(data.columns.every)
        if step != self.step:
            raise ValueError(
                f"The model learned from rows with a time step of {self.step}, and these have one "
                f"of {step}. Read them with its step, as every= and gaps=True, or train anew."
            )
        return data


def implied_seasons(data: Episodes) -> tuple[float, ...]:
    """The periods of the seasons that the time step implies, and that the data see come round."""
    if not data.has_dates:
        return ()
    span = np.max(data.origins + data.starts + data.lengths) - np.min(data.origins + data.starts)
    periods = clocks.seasons(data.first_times, data.columns.every).values()
    return tuple(period for period in periods if span >= MIN_CYCLES * period)
