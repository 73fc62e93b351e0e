"""The report card of the default model, on tables that are unlike each other."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import pandas as pd

import flexibit as fb
from flexibit.book import DATA
from flexibit.worlds.kitchen import games

from .series import drifting, read, seasonal

Split = tuple[fb.Trajectories, fb.Trajectories]


def series(path: Path, time: str) -> Split:
    table = pd.read_csv(path, parse_dates=[time])
    numbers, states = list(table.select_dtypes("number")), list(table.drop(columns=time))
    data = fb.Trajectories.from_frame(table, time=time, states=states, continuous=numbers)
    return data.split(0.2, by="time")


def monthly() -> Split:
    months = pd.date_range("1980-01-01", periods=500, freq="MS")
    table = pd.DataFrame({"month": months, "x": seasonal(500)[0]})
    data = fb.Trajectories.from_frame(table, time="month", states="x", continuous="x")
    return data.split(0.2, by="time")


def tickets() -> Split:
    roles: dict[str, Any] = {"episode": "ticket", "time": "day", "action": "step"}
    log = pd.read_csv(DATA / "tickets.csv")
    return fb.Trajectories.from_frame(log, states=["status", "team"], **roles).split()


TABLES: dict[str, Callable[[], Split]] = {
    "Seattle's weather": lambda: series(DATA / "seattle-weather.csv", "date"),
    "US employment": lambda: series(Path(__file__).parent / "data" / "us-employment.csv", "month"),
    "Overcooked": games,
    "Tickets": tickets,
    "A trend with seasons": monthly,
    "Drifting numbers": lambda: read(drifting(300, 80, 0.99)).split(),
}


def card(_: None, table: str) -> list[dict[str, Any]]:
    return verdicts_on(*TABLES[table]())


def verdicts_on(known: fb.Trajectories, unseen: fb.Trajectories) -> list[dict[str, Any]]:
    """For each question and factor, the loss of the default and of its best rival."""
    found = fb.compare(fb.train(known, progress=False), known, unseen)
    losses = found.iloc[::2].droplevel("measure")
    rows = []
    for place, verdict in found.verdicts.iterrows():
        for who, column in ("default", "model"), (verdict["best rival"],) * 2:
            row = {"measure": ": ".join(place), "who": who, "value": losses.loc[place, column]}
            rows.append(row | {"verdict": verdict.verdict})
    return rows
