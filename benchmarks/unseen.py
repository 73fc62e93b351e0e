"""The default's report card on a real table that played no part in making the library.

The table was chosen from its description, and this program was written before any row was read.
Never tune on it. If a default is changed because of it, choose another table.
"""

from pathlib import Path

import pandas as pd

import flexibit as fb

from .cards import verdicts_on

NUMBERS = ["count", "rate"]


def measure() -> pd.DataFrame:
    table = pd.read_csv(Path(__file__).parent / "data" / "us-unemployment.csv")
    table["date"] = pd.to_datetime(table[["year", "month"]].assign(day=1))
    data = fb.Trajectories.from_frame(
        table, episode="series", time="date", states=NUMBERS, continuous=NUMBERS
    )
    return pd.DataFrame(verdicts_on(*data.split(0.2, by="time")))
