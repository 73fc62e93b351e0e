"""A Sphinx extension that gives the playground its scripts, and the shipped model's weights."""

import base64
import json
import math
import shutil
from dataclasses import asdict
from pathlib import Path
from typing import Any

from sphinx.application import Sphinx

import flexibit as fb
from flexibit import paper
from flexibit.episodes.features import LEVELS
from flexibit.episodes.wrapper import PARTICLES

MODEL = "doorkey-best"
FILES = (
    "playground.css",
    "network.js",
    "exact.js",
    "sampler.js",
    "address.js",
    "rules.js",
    "boards.js",
    "page.js",
)
EXPLANATIONS = {
    "Cloning": "Only the start is pinned. What would the agent do from there?",
    "Goal": "The start and the last step are pinned. How does the agent get from one to the other?",
    "Return": "The start is pinned, and the return is set. Which moves earn just that much?",
    "Waypoints": "The start and three later steps are pinned. What happens between them?",
    "Backward": "Only the last step is pinned, on the exit. What must have come before it?",
    "Figure 5": "The paper pins t = 0, 3 and 6 here. Where may the agent be at the other steps?",
    "Clear": "Nothing is pinned. Click a cell, or start from one of the paper's questions above.",
}
"""The line that the page shows under the presets, while it holds the question of one."""


def question(query: fb.Query, model: fb.Model) -> dict[str, Any]:
    steps = query.evidence(model.schema, model.context).tokens[0]
    tokens = [[None if math.isnan(token) else int(token) for token in step] for step in steps]
    return {"tokens": tokens, "returnToGo": query.return_to_go}


def exported() -> dict[str, Any]:
    model, world = fb.load(MODEL), fb.DoorKey()
    tables, layout = world.tables, world.layout
    weights = {
        name: base64.b64encode(weight.numpy().astype("<f4").tobytes()).decode()
        for name, weight in model.state_dict().items()
    }
    description = {
        "schema": asdict(model.schema),
        "context": model.context,
        "shape": model.shape.plain(),
        "features": [{"name": f.name, "width": f.width, **asdict(f)} for f in model.features],
        "rewards": model.distributions["rewards"].values,
    }
    marks = {cell: "wall" for cell in layout.cells if cell not in layout.floor}
    marks |= {layout.door: "door", layout.goal: "goal"}
    presets = {kind.capitalize(): query for kind, query in paper.FIGURE_3.items()}
    presets |= {"Figure 5": paper.FIGURE_5, "Clear": fb.Query()}
    return {
        "model": {
            "name": MODEL,
            "description": description,
            "levels": LEVELS.tolist(),
            "particles": PARTICLES,
            "weights": weights,
        },
        "tables": {
            "start": tables.start.tolist(),
            "policy": tables.policy.tolist(),
            "next": tables.next_state[..., 0].tolist(),
            "reward": tables.reward[..., 0].tolist(),
            "tokens": tables.tokens.tolist(),
        },
        "layout": {"width": layout.width, "marks": [marks.get(cell) for cell in layout.cells]},
        "presets": {name: question(query, model) for name, query in presets.items()},
        "explanations": {name: EXPLANATIONS[name] for name in presets},
    }


def add_files(app: Sphinx, page: str, *_: Any) -> None:
    if page != "book/playground":
        return
    folder = Path(app.outdir) / "_static" / "playground"
    folder.mkdir(parents=True, exist_ok=True)
    # A script and not JSON, since a page opened from a file may not fetch.
    (folder / "data.js").write_text(f"const PLAYGROUND = {json.dumps(exported())};\n")
    app.add_js_file("playground/data.js")
    for name in FILES:
        shutil.copy(Path(__file__).with_name(name), folder)
        (app.add_css_file if name.endswith(".css") else app.add_js_file)(f"playground/{name}")


def setup(app: Sphinx) -> dict[str, bool]:
    app.connect("html-page-context", add_files)
    return {"parallel_read_safe": True}
