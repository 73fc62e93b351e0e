"""Trajectories: episodes, with every way to read them in and write them out.

The chapter *Bring your own data* shows the readers.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import gymnasium
import pandas as pd

from . import arrays, environments, frames
from .episodes import Columns, Episodes
from .nines import Nines


class Trajectories(Episodes):
    """E episodes of any lengths, with N steps between them. Make them with a ``from_`` method.

    ``data["agent"]`` is one factor as an ``[E, T]`` array: indices into its labels, with -1 for a
    gap or padding, or for a continuous factor its values, with NaN.

    Attributes:
        schema: the factors.
        tokens: ``[N, F]``, episode after episode, NaN where unobserved.
        rewards: ``[N]``, NaN where unobserved.
        lengths: ``[E]``.
        terminated: boolean ``[E]``: the episode came to an end of its own.
        truncated: boolean ``[E]``: it did not, or is not known to have: the record stops.
        ids: ``[E]``, the episodes' names, where they came with any.
        times: ``[N]``, each step's time as it came.
        met: ``[E]``, for an answer to a query: whether each episode met its conditions.
        columns: what the table called its episode, time and reward columns, and its time step.
        past: for the later part of a split by time, the steps that came before, which are evidence.
    """

    @staticmethod
    def from_frame(
        df: pd.DataFrame,
        *,
        episode: str | None = None,
        time: str,
        states: str | Sequence[str],
        action: str | Sequence[str] | None = None,
        reward: str | None = None,
        continuous: str | Sequence[str] = (),
        gaps: bool = False,
        every: Any = None,
        terminated: str | bool | None = None,
        nines: Nines = "refuse",
    ) -> Trajectories:
        """Read a table with one row per step, in any order.

        Args:
            df: the table. An episode's last row may leave action and reward blank.
            episode: the column that names each row's episode. Without it, the table is one series.
            time: the column of evenly spaced numbers or dates.
            states: the columns of the state.
            action: the columns of the action, if there are any.
            reward: the column of rewards, if there is one.
            continuous: the columns that are measurements. All others are labels. One with many
                different fractions is refused as labels, unless its dtype is categorical.
            gaps: take blank cells and skipped steps as unobserved, and not as errors.
            every: the time from one step to the next, such as ``0.5``, ``"1D"`` or ``"1MS"``; or
                ``"row"`` if time only orders the rows. By default it is worked out, and the table
                is refused if that would invent most of its steps, or reach out to a stray time.
                A ``Timedelta`` of one day is 24 hours, even when the clocks change.
            terminated: whether episodes came to an end of their own or were cut off: True, False,
                or a column to read at each one's last row. By default all did, bar the longest and
                those that reach the table's last time; but if a step is skipped, none is known to.
            nines: what to do with a code of nines, such as 9999 or -99, that lies far from all the
                other values of a continuous column or the reward: ``"refuse"`` the table,
                ``"keep"`` it as a true value, or ``"blank"`` it as unobserved.

        Returns:
            The episodes, in the order of their names. Printed, they show what was worked out.

        Example:
            >>> log = pd.DataFrame({"id": 7, "day": [1, 2, 4], "job": ["study", None, "work"]})
            >>> fb.Trajectories.from_frame(log, episode="id", time="day", states="job", gaps=True)
            Trajectories(1 episode, 4 steps of job)
              time step: 1
              terminated: 0 (unknown, as rows are missing; see terminated=)
              job: 'study', 'work'
        """
        factors = frames.factors_of(states, action, continuous, reward)
        columns = Columns(episode, time, reward, every)
        episodes = frames.read(df, columns, factors, gaps, terminated, nines)
        return Trajectories(**vars(episodes))

    @staticmethod
    def from_arrays(
        states: Mapping[str, Any],
        actions: Mapping[str, Any] | None = None,
        rewards: Any = None,
        *,
        continuous: str | Sequence[str] = (),
        gaps: bool = False,
        terminated: bool | None = None,
        nines: Nines = "refuse",
    ) -> Trajectories:
        """Read arrays, each ``[E, T]`` or a list of 1-D episodes.

        Args:
            states: ``{name: values}``. They may run one step longer than the rest: the final state.
            actions: ``{name: values}``, if there are any.
            rewards: values, if there are any.
            continuous: the names that are measurements. All others are labels. Many different
                fractions are refused as labels, unless each episode is a ``pd.Categorical``.
            gaps: take None and NaN as unobserved, and not as errors.
            terminated: whether episodes came to an end of their own. By default all did, bar the
                longest.
            nines: ``"refuse"``, ``"keep"`` or ``"blank"`` a far-off code of nines, such as 9999,
                as in :meth:`from_frame`.

        Returns:
            The episodes, in the order given.
        """
        if actions is None:
            actions = {}
        table, columns = arrays.as_table(states, actions, rewards)
        factors = frames.factors_of(list(states), list(actions), continuous, columns.reward)
        episodes = frames.read(table, columns, factors, gaps, terminated, nines)
        return Trajectories(**vars(episodes))

    @staticmethod
    def from_env(
        env: gymnasium.Env,
        policy: Callable[[Any], Any] | None = None,
        episodes: int = 100,
        *,
        seed: int = 0,
        max_steps: int = 10_000,
    ) -> Trajectories:
        """Record episodes in a Gymnasium environment, MiniGrid and BabyAI included.

        Args:
            env: one environment, and not a ``VectorEnv``.
            policy: from the environment's own observation to an action. By default, random.
            episodes: how many to record.
            seed: of the starts, and of the random actions.
            max_steps: the actions after which an episode is cut off.

        Returns:
            The episodes, each with its final observation.
        """
        recorded = environments.record(env, policy, episodes, seed, max_steps)
        return Trajectories(**vars(recorded))

    @staticmethod
    def from_minari(dataset: Any) -> Trajectories:
        """Read a Minari dataset. This needs the ``minari`` extra.

        Args:
            dataset: the dataset, or the id of a local one.

        Returns:
            Its episodes.
        """
        return Trajectories(**vars(environments.read_minari(dataset)))

    def to_frame(self) -> pd.DataFrame:
        """Write the episodes out.

        Returns:
            One row per step, with labels and times as they were given.
        """
        return frames.write(self)
