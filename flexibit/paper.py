"""The paper's figures, from a trained model and a finished sweep."""

from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from . import masks, plots
from .data.trajectories import Trajectories
from .exact import Exact
from .experiments import results, verdicts
from .network.model import load
from .network.storage import SHIPPED
from .predictor import Predictor
from .queries.marginal import marginals
from .queries.query import Query, queries_from
from .queries.rollouts import rollout
from .queries.search import backward
from .worlds.doorkey.layout import Cell
from .worlds.doorkey.world import DoorKey


def _visits(return_to_go: float | None = None, later: dict[int, Cell] | None = None) -> Query:
    """From Figure 5's start, through later cells with the key in hand."""
    agent, key = {0: (2, 4)} | (later or {}), {0: (1, 3)} | (later or {})
    return Query(agent=agent, key=key, return_to_go=return_to_go)


FIGURE_3 = {
    "cloning": _visits(),
    "goal": _visits(later={9: (4, 2)}),
    "return": _visits(return_to_go=3),
    # These lie on the teacher's likeliest episode from that start.
    "waypoints": _visits(later={3: (2, 3), 6: (3, 1), 9: (4, 3)}),
    "backward": Query(agent={9: (4, 4)}, key={9: (4, 4)}),
}
FIGURE_5 = _visits(later={3: (1, 2), 6: (3, 1)})

# The timesteps whose states each kind of query shows.
SHOWN = {"cloning": [0], "goal": [0, 9], "return": [0], "waypoints": [0, 3, 6, 9], "backward": [9]}


def figure1(seed: int = 0) -> Figure:
    """One draw from each of the ten schemes."""
    data = DoorKey().sample(1)
    batch = data.snippets(int(data.lengths[0]))
    drawn = {
        name: masks.draw(name, data.schema, batch, np.random.default_rng([seed, i]))
        for i, name in enumerate(masks.SCHEMES)
    }
    return plots.mask_grid(data.schema, drawn)


def answer(
    predictor: Predictor, world: DoorKey, kind: str, queries: list[Query], seed: int = 0
) -> tuple[Trajectories, np.ndarray]:
    """Answer queries of one kind as the paper does. Gives the episodes, and which succeeded.

    Cloning has no condition to meet, so it succeeds if it reaches the door.
    """
    search = backward if kind == "backward" else rollout
    found = search(predictor, world, queries, seed=seed)
    if kind == "cloning":
        return found, (found["agent"] == world.layout.cells.index(world.layout.door)).any(1)
    return found, np.asarray(found.met)


def held_out_queries(data: Trajectories) -> dict[str, list[Query]]:
    """For each kind, a query from each episode. Every one of them can be met."""
    return {kind: queries_from(data, at, returns=kind == "return") for kind, at in SHOWN.items()}


def figure3(model: Predictor, queries: int = 500, seed: int = 0) -> Figure:
    """One answer of each kind, under the success rate over many queries of that kind."""
    world, panels = DoorKey(), {}
    many = held_out_queries(world.sample(queries, seed=3000 + seed))
    for kind, query in FIGURE_3.items():
        found, (success,) = answer(model, world, kind, [query], seed)
        rate = answer(model, world, kind, many[kind], seed)[1].mean()
        outcome = "this one succeeds" if success else "this one fails"
        if kind == "return":
            outcome = f"asked {query.return_to_go}, got {found.returns[0]:g}"
        panels[f"{kind.capitalize()}\n{rate:.0%} of {queries} succeed\n{outcome}"] = found, query
    return plots.paths(world.layout, panels)


def figure5(model: Predictor, query: Query = FIGURE_5) -> Figure:
    """Where the agent is at each timestep, by the model and by exact inference."""
    world = DoorKey()
    predictors: dict[str, Predictor] = {"FlexiBiT": model, "exact": Exact(world)}
    rows = {name: marginals(each, query)["agent"] for name, each in predictors.items()}
    return plots.marginal_rows(world.layout, rows, given=query.pins.get("agent", {}))


def figure6(sweep: pd.DataFrame) -> Figure:
    """Draw the heatmap of a sweep.

    Args:
        sweep: a table from :func:`flexibit.sweep`, or a stored one.

    Returns:
        The losses as the paper normalises them, and below them the excess. Where the truth is not
        known, that is the excess over the best in each column.
    """
    loss, knows_truth = verdicts.figure6(sweep, "loss"), "excess" in sweep
    floor = "Bayes floor" if knows_truth else "smallest loss in its column"
    title = f"Excess over the {floor}, in nats"
    panels = {title: verdicts.figure6(sweep, "excess") if knows_truth else loss - loss.min()}
    if (loss.min() > 0).all():  # a density's loss may be negative, and then a ratio means nothing
        panels = {"Loss, divided by the smallest in its column": loss / loss.min()} | panels
    ranges, height = [(1, 3), (0.01, 10)][-len(panels) :], 0.9 + len(loss) / 4
    return plots.heatmaps(panels, "task scored on", "trained on", ranges=ranges, height=height)


def write_figures(out: Path, format: str = "png", folder: Path = SHIPPED) -> list[Path]:
    """Write Figures 1, 3, 5 and 6, from the results in ``folder``."""
    sweep, model = results.read("sweep-500", folder), load(folder / "doorkey.safetensors")
    figures = {1: figure1(), 3: figure3(model), 5: figure5(model), 6: figure6(sweep)}
    out.mkdir(parents=True, exist_ok=True)
    paths = [out / f"figure-{number}.{format}" for number in figures]
    for path, figure in zip(paths, figures.values(), strict=True):
        figure.savefig(path, dpi=200)
    return paths
