"""Stored results: tidy CSV tables, each with a JSON file that says where it came from."""

from __future__ import annotations

import json
import os
import platform
from datetime import date
from importlib.metadata import version
from pathlib import Path
from typing import Any

import pandas as pd

from ..storage import SHIPPED, write_whole

FORMAT = 1


def write(name: str, table: pd.DataFrame, folder: Path, **facts: Any) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    about = {
        "format": FORMAT,
        **facts,
        "date": date.today().isoformat(),
        "machine": f"{platform.system()} {platform.machine()}, {os.cpu_count()} cores",
        "python": platform.python_version(),
        **{package: version(package) for package in ("torch", "numpy")},
    }
    text = table.to_csv(index=False, float_format="%.5g", lineterminator="\n")
    write_whole(folder / f"{name}.csv", text.encode())
    write_whole(folder / f"{name}.json", (json.dumps(about, indent=2) + "\n").encode())


def provenance(name: str, folder: str | Path = SHIPPED) -> dict[str, Any]:
    """The command, recipe version, machine and package versions behind a table."""
    path = Path(folder) / f"{name}.json"
    if not path.is_file():
        raise FileNotFoundError(f"There is no table {name!r} in {folder}")
    about: dict[str, Any] = json.loads(path.read_bytes())
    if about["format"] > FORMAT:
        raise ValueError(f"{path} has the newer format {about['format']}: upgrade flexibit")
    return about


def read(name: str, folder: str | Path = SHIPPED) -> pd.DataFrame:
    """A stored table, by default the shipped one."""
    provenance(name, folder)
    return pd.read_csv(Path(folder) / f"{name}.csv", dtype={"key": str})
