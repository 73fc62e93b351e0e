"""Pictures on the DoorKey board."""

from __future__ import annotations

from collections.abc import Collection, Mapping

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Rectangle

from ..queries import Query
from ..trajectories import Trajectories
from ..worlds.layout import MOVES, Layout
from .style import BLUE, GREEN, GREY, INK, ORANGE, PALE, RED, SHADES, WIDTH, canvas, plain, styled


def _board(ax: Axes, layout: Layout, ticks: bool = True) -> None:
    for x, y in set(layout.cells) - layout.floor:
        ax.add_patch(Rectangle((x - 0.5, y - 0.5), 1, 1, color=GREY, linewidth=0, zorder=2))
    for (x, y), letter, colour in (layout.door, "D", RED), (layout.goal, "G", GREEN):
        ax.add_patch(Rectangle((x - 0.46, y - 0.46), 0.92, 0.92, fill=False, ec=colour, zorder=2))
        if ticks:
            ax.text(x - 0.41, y - 0.4, letter, color=colour, va="top", size=7, weight="bold")
    xs, ys = np.arange(layout.width) + 1, np.arange(layout.height) + 1
    ax.set(xlim=(0.5, xs[-1] + 0.5), ylim=(ys[-1] + 0.5, 0.5), aspect="equal")
    ax.set(xticks=xs if ticks else [], yticks=ys if ticks else [])
    ax.set_xticks(xs - 0.5, minor=True)
    ax.set_yticks(ys - 0.5, minor=True)
    ax.grid(True, which="minor", color=PALE)
    ax.tick_params(which="both", length=0, labelsize=8)
    ax.spines[:].set(visible=True, color=GREY)
    if ticks:
        ax.set(xlabel="x", ylabel="y")
        ax.label_outer()


@styled
def frames(images: Mapping[str, np.ndarray], columns: int = 5) -> Figure:
    """MiniGrid's own pictures, each under its title."""
    rows = -(-len(images) // columns)
    figure, axes = canvas(rows, columns, rows * (WIDTH / columns + 0.25))
    for ax in axes.flat:
        ax.axis("off")
    for ax, (title, image) in zip(axes.flat, images.items(), strict=False):
        ax.imshow(image)
        ax.set_title(plain(title))
    return figure


@styled
def paths(layout: Layout, episodes: Mapping[str, tuple[Trajectories, Query]]) -> Figure:
    """The first episode of each entry, with the cells that its query pinned."""
    figure, axes = canvas(1, len(episodes), min(WIDTH / len(episodes), 2.4) + 1.3)
    for ax, (title, (data, query)) in zip(axes.flat, episodes.items(), strict=True):
        _board(ax, layout)
        cells = np.array(layout.cells)[data["agent"][0, : data.lengths[0]]]
        # The path drifts a little with time, so that a step back does not hide the step out.
        drawn = cells + np.linspace(-0.2, 0.2, len(cells))[:, None]
        ax.scatter(*layout.cells[data["key"][0, 0]], 150, ORANGE, marker="P", linewidths=0)
        ax.plot(*drawn.T, color=BLUE, linewidth=1.3, marker="o", markersize=2.5, zorder=3)
        ax.scatter(*drawn[0], 34, BLUE, marker="s", zorder=4)
        ax.scatter(*drawn[-1], 90, BLUE, marker="*", zorder=4)
        for t, (x, y) in query.pins.get("agent", {}).items():
            ax.scatter(x, y, 260 * (5 / len(episodes)) ** 0.5, "none", edgecolors=INK, zorder=3)
            ax.text(x + 0.48, y - 0.47, t, ha="right", va="top", size=7, zorder=5)
        ax.set_title(plain(title), size=8.5, linespacing=1.4)
    marks = {
        "start": ("s", BLUE, BLUE),
        "end": ("*", BLUE, BLUE),
        "key": ("P", ORANGE, ORANGE),
        "given, at that timestep": ("o", "none", INK),
    }
    handles = [Line2D([], [], ls="", marker=m, mfc=c, mec=e, ms=8) for m, c, e in marks.values()]
    figure.legend(handles, marks, loc="outside lower center", ncols=4)
    return figure


@styled
def marginal_rows(
    layout: Layout,
    rows: Mapping[str, np.ndarray],
    given: Collection[int] = (),
    of: str = "agent",
) -> Figure:
    """A row of boards for each ``[T, cells]`` array of probabilities. ``given`` marks timesteps."""
    steps = len(next(iter(rows.values())))
    figure, axes = canvas(len(rows), steps, 0.72 * len(rows) + 1.2)
    for row, (name, belief) in zip(axes, rows.items(), strict=True):
        for ax, cells in zip(row, belief, strict=True):
            image = ax.imshow(
                cells.reshape(layout.width, layout.height).T,
                cmap=SHADES,
                vmin=0,
                vmax=1,
                extent=(0.5, layout.width + 0.5, layout.height + 0.5, 0.5),
                interpolation="none",
            )
            _board(ax, layout, ticks=False)
        row[0].set_ylabel(plain(name), size=8)
    for t, ax in enumerate(axes[0]):
        ax.set_title(("given\n" if t in given else "") + f"t = {t}", size=8.5)
    label = f"probability that the {of} is in the cell"
    figure.colorbar(image, ax=axes, location="bottom", label=label, shrink=0.4, aspect=30)
    return figure


@styled
def frequencies(layout: Layout, tables: Mapping[str, np.ndarray], label: str) -> Figure:
    """Each ``[cells, 4]`` array as four wedges a cell, one on the side that each move leaves by."""
    figure, axes = canvas(1, len(tables), min(6.6 / len(tables), 2.6) + 0.6)
    wedges = [
        [(x, y), (x + (dx - dy) / 2, y + (dy - dx) / 2), (x + (dx + dy) / 2, y + (dy + dx) / 2)]
        for x, y in layout.cells
        for dx, dy in MOVES.values()
    ]
    top = max(np.nanmax(table) for table in tables.values())
    for ax, (title, table) in zip(axes.flat, tables.items(), strict=True):
        shaded = PolyCollection(wedges, array=table.ravel(), cmap=SHADES, clim=(0, top), ec="white")
        ax.add_collection(shaded)
        _board(ax, layout)
        ax.set_title(plain(title))
    figure.colorbar(shaded, ax=axes, label=label, shrink=0.85, pad=0.02)
    return figure
