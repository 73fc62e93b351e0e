"""Derive the shipped table of people playing Overcooked from its source package.

pip download --no-deps --no-binary :all: --no-build-isolation overcooked-ai==1.1.0
python -m scripts.make_overcooked overcooked_ai-1.1.0.tar.gz
"""

import ast
import hashlib
import io
import sys
import tarfile
from pathlib import Path
from typing import Any

import pandas as pd

from flexibit.worlds.kitchen import TABLE

SHA256 = "478bf319274bdb6c5bede8048ee901d088912353111ab85e9fb2bf389c6ccddf"
MEMBER = "overcooked_ai-1.1.0/src/overcooked_ai_py/data/human_data/clean_{}_trials.pickle"
WAYS = {(0, -1): "up", (0, 1): "down", (-1, 0): "left", (1, 0): "right", (0, 0): "wait"}
COOKING_STEPS = 20


def pot_of(state: dict[str, Any]) -> str:
    _, onions, cooked = state["objects"].get("2,0", {}).get("state", (None, 0, 0))
    if onions < 3:
        return ["empty", "1 onion", "2 onions"][onions]
    return "ready" if cooked >= COOKING_STEPS else "cooking"


def row_of(trial: Any) -> dict[str, Any]:
    state, moves = ast.literal_eval(trial.state), ast.literal_eval(trial.joint_action)
    row: dict[str, Any] = {"pair": trial.workerid_num, "step": int(trial.cur_gameloop)}
    for n, player in enumerate(state["players"], 1):
        row[f"cell_{n}"] = "{},{}".format(*player["position"])
        row[f"facing_{n}"] = WAYS[tuple(player["orientation"])]
        row[f"holding_{n}"] = player.get("held_object", {}).get("name", "nothing")
    row["pot"] = pot_of(state)
    for n, move in enumerate(moves, 1):
        row[f"move_{n}"] = "use" if isinstance(move, str) else WAYS[tuple(move)]
    return row | {"reward": int(trial.reward)}


def derive(source: bytes) -> pd.DataFrame:
    # A pickle can run code, so only the very file that was published is opened.
    if hashlib.sha256(source).hexdigest() != SHA256:
        sys.exit("That is not the source package of overcooked-ai 1.1.0: its SHA-256 differs")
    rows = []
    with tarfile.open(fileobj=io.BytesIO(source)) as package:
        for split in "train", "test":
            trials = pd.read_pickle(package.extractfile(MEMBER.format(split)))
            cramped = trials[trials.layout_name == "cramped_room"]
            rows += [{"split": split, **row_of(trial)} for trial in cramped.itertuples()]
    return pd.DataFrame(rows)


if __name__ == "__main__":
    table = derive(Path(sys.argv[1]).read_bytes())
    table.to_csv(TABLE, index=False, compression={"method": "gzip", "mtime": 0})
