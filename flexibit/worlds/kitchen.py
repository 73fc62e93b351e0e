"""Pairs of people playing Overcooked's cramped room (Carroll et al., 2019). MIT licensed."""

from pathlib import Path

import pandas as pd

from ..data.trajectories import Trajectories

TABLE = Path(__file__).parent.parent / "shipped" / "data" / "overcooked.csv.gz"
MAP = "XXPXX", "O   O", "X   X", "XDXSX"
FITTINGS = {"P": "pot", "O": "onions", "D": "dishes", "S": "serve"}
STATES = [*(f"{part}_{n}" for n in (1, 2) for part in ("cell", "facing", "holding")), "pot"]


def games() -> tuple[Trajectories, Trajectories]:
    """The authors' training pairs and test pairs. Each game was stopped by the clock."""
    log = pd.read_csv(TABLE)
    data = Trajectories.from_frame(
        log,
        episode="pair",
        time="step",
        states=STATES,
        action=["move_1", "move_2"],
        reward="reward",
        terminated=False,
    )
    is_test = (log.groupby("pair").split.first() == "test").to_numpy()
    return data.select(~is_test), data.select(is_test)
