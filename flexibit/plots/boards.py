"""Pictures on the DoorKey board."""

from collections.abc import Collection, Mapping
from math import ceil

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure
from matplotlib.path import Path

from ..data.trajectories import Trajectories
from ..queries.query import Query
from ..worlds.doorkey.layout import MOVES, Layout
from .style import BLUE, GREEN, GREY, INK, PALE, RED, SHADES, WIDTH, Sheet, mark, square, styled

KEY = Path.make_compound_path(
    Path.circle((-0.6, 0), 0.36),
    Path([(-0.24, 0), (1, 0), (1, -0.42), (0.6, 0), (0.6, -0.42)], [1, 2, 2, 1, 2]),
)
"""A marker in the shape of a key."""


def _board(ax: Axes, layout: Layout, letters: bool = True) -> None:
    for cell in set(layout.cells) - layout.floor:
        square(ax, cell, color=GREY, linewidth=0, zorder=2)
    for (x, y), letter, colour in (layout.door, "D", RED), (layout.goal, "G", GREEN):
        square(ax, (x, y), 0.92, fill=False, ec=colour, zorder=2)
        if letters:
            ax.text(x - 0.41, y - 0.4, letter, color=colour, va="top", size=7, weight="bold")
    for axis, size in (ax.xaxis, layout.width), (ax.yaxis, layout.height):
        axis.set_ticks(range(1, size + 1))
        axis.set_ticks(np.arange(size) + 0.5, minor=True)
    ax.set(xlim=(0.5, layout.width + 0.5), ylim=(layout.height + 0.5, 0.5), aspect="equal")
    ax.grid(True, which="minor", color=PALE)
    ax.tick_params(which="both", length=0, labelsize=8)
    ax.spines[:].set(visible=True, color=GREY)


@styled
def frames(images: Mapping[str, np.ndarray], columns: int = 5, *, ax: Axes | None = None) -> Figure:
    """MiniGrid's own pictures, each under its title.

    Args:
        images: by title, arrays ``[height, width, 3]``.
        columns: the pictures in a row.
        ax: your own axes to draw in, if there is only one panel.

    Returns:
        The figure.
    """
    sheet = Sheet(images, ax, ceil(len(images) / columns) * (WIDTH / columns + 0.25), columns)
    for ax, image in sheet.panels(images.values(), "", ""):
        ax.imshow(image)
        ax.axis("off")
    return sheet.figure


@styled
def paths(
    layout: Layout, episodes: Mapping[str, tuple[Trajectories, Query]], *, ax: Axes | None = None
) -> Figure:
    """The first episode of each entry, with the cells that its query pinned.

    Args:
        layout: the world's map.
        episodes: by title, some episodes and the query that they answer.
        ax: your own axes to draw in, if there is only one panel.

    Returns:
        The figure.
    """
    sheet = Sheet(episodes, ax, min(WIDTH / len(episodes), 2.4) + 1.3, sharey=True)
    arrow = {"arrowstyle": "-|>", "color": BLUE, "mutation_scale": 7}
    for ax, (data, query) in sheet.panels(episodes.values(), "x", "y"):
        _board(ax, layout, letters=False)
        ax.title.set(size=8.5, linespacing=1.4)
        steps, pins = data.select(0).to_frame(), query.pins.get("agent", {})
        cells = np.array(steps.agent.tolist(), float)
        for here, move in zip(cells, np.diff(cells, axis=0), strict=False):
            # Each arrow keeps to its right, so that a step back does not hide the step out.
            start = here + 0.07 * np.array([-move[1], move[0]]) / max(abs(move).sum(), 1)
            if move.any():
                ax.annotate("", start + move, start, arrowprops=arrow)
        pinned = sorted(set(pins.values()))
        keys = np.add(sorted({steps.key[0], *query.pins.get("key", {}).values()}), (-0.22, 0.31))
        for x, y in pinned:
            times = ",".join(str(t) for t, cell in pins.items() if cell == (x, y))
            ax.text(x + 0.47, y - 0.45, times, ha="right", va="top", size=7.5, weight="bold")
        handles = {
            "start": mark(ax, cells[0], "s", 26, BLUE),
            "end": mark(ax, cells[-1], "*", 60, BLUE),
            "pinned, at that step": mark(ax, pinned, "o", 144, "none", ec=INK),
            "key: at first, or pinned": mark(ax, keys, KEY, 90, "none", ec="#A86F00"),
            "door": square(ax, layout.door, 0.92, fc="#F6D9C4", ec="#E5A070", hatch="|||"),
            "exit": square(ax, layout.goal, 0.92, fc="#B5E6D6", ec=GREEN),
        }
    return sheet.with_legend(handles, "lower", ncols=6, columnspacing=1, handletextpad=0.4)


@styled
def marginal_rows(
    layout: Layout, rows: Mapping[str, np.ndarray], given: Collection[int] = (), of: str = "agent"
) -> Figure:
    """A row of boards for each ``[T, cells]`` array of probabilities.

    Args:
        layout: the world's map.
        rows: by name, the probabilities.
        given: the timesteps to mark as shown.
        of: what the probabilities are of.

    Returns:
        The figure.
    """
    boards = np.concatenate(list(rows.values())).reshape(-1, layout.width, layout.height)
    titles = ["given\n" * (t in given) + f"t = {t}" for t in range(len(boards) // len(rows))]
    sheet = Sheet.strips(rows, titles, 0.72 * len(rows) + 1.3)
    extent = 0.5, layout.width + 0.5, layout.height + 0.5, 0.5
    for ax, cells in zip(sheet.axes, boards, strict=True):
        image = ax.imshow(cells.T, SHADES, vmin=0, vmax=1, extent=extent, interpolation="none")
        _board(ax, layout, letters=False)
    label = f"probability that the {of} is in the cell"
    sheet.scale(image, label, location="bottom", shrink=0.4, pad=0.1)
    return sheet.figure


@styled
def frequencies(
    layout: Layout, tables: Mapping[str, np.ndarray], label: str, *, ax: Axes | None = None
) -> Figure:
    """Each ``[cells, 4]`` array as four wedges a cell, one on the side that each move leaves by.

    Args:
        layout: the world's map.
        tables: by title, the arrays.
        label: of the colour bar.
        ax: your own axes to draw in, if there is only one panel.

    Returns:
        The figure.
    """
    sheet = Sheet(tables, ax, min(6.6 / len(tables), 2.6) + 0.6, sharey=True)
    wedges = [
        [(x, y), (x + (dx - dy) / 2, y + (dy - dx) / 2), (x + (dx + dy) / 2, y + (dy + dx) / 2)]
        for x, y in layout.cells
        for dx, dy in MOVES.values()
    ]
    top = max(np.nanmax(table) for table in tables.values())
    for ax, table in sheet.panels(tables.values(), "x", "y"):
        shaded = PolyCollection(wedges, array=table.ravel(), cmap=SHADES, clim=(0, top), ec="white")
        ax.add_collection(shaded)
        _board(ax, layout)
    sheet.scale(shaded, label, shrink=0.85)
    return sheet.figure
