"""Pictures on the DoorKey board."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch, Rectangle
from matplotlib.path import Path

from ..data.trajectories import Trajectories
from ..queries.query import Query
from ..worlds.doorkey.layout import MOVES, Layout
from .style import BLUE, GREEN, GREY, INK, PALE, RED, SHADES, WIDTH, canvas, plain, styled

KEY = Path.make_compound_path(
    Path.circle((-0.6, 0), 0.36),
    Path([(-0.24, 0), (1, 0), (1, -0.42), (0.6, 0), (0.6, -0.42)], [1, 2, 2, 1, 2]),
)
"""A marker in the shape of a key."""
KEY_LOOK: dict[str, Any] = {
    "ls": "",
    "marker": KEY,
    "ms": 11,
    "mfc": "none",
    "mec": "#A86F00",
    "mew": 1.3,
}
PIN_LOOK: dict[str, Any] = {"ls": "", "marker": "o", "ms": 12, "mfc": "none", "mec": INK}
DOOR_LOOK: dict[str, Any] = {"fc": "#F6D9C4", "ec": "#E5A070", "hatch": "|||"}
GOAL_LOOK: dict[str, Any] = {"fc": "#B5E6D6", "ec": GREEN}


def _board(ax: Axes, layout: Layout, ticks: bool = True, letters: bool = True) -> None:
    for x, y in set(layout.cells) - layout.floor:
        ax.add_patch(Rectangle((x - 0.5, y - 0.5), 1, 1, color=GREY, linewidth=0, zorder=2))
    for (x, y), letter, colour in (layout.door, "D", RED), (layout.goal, "G", GREEN):
        ax.add_patch(Rectangle((x - 0.46, y - 0.46), 0.92, 0.92, fill=False, ec=colour, zorder=2))
        if ticks and letters:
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
    """MiniGrid's own pictures, each under its title.

    Args:
        images: by title, arrays ``[height, width, 3]``.
        columns: the pictures in a row.

    Returns:
        The figure.
    """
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
    """The first episode of each entry, with the cells that its query pinned.

    Args:
        layout: the world's map.
        episodes: by title, some episodes and the query that they answer.

    Returns:
        The figure.
    """
    figure, axes = canvas(1, len(episodes), min(WIDTH / len(episodes), 2.4) + 1.3)
    for ax, (title, (data, query)) in zip(axes.flat, episodes.items(), strict=True):
        _board(ax, layout, letters=False)
        for (x, y), look in (layout.door, DOOR_LOOK), (layout.goal, GOAL_LOOK):
            ax.add_patch(Rectangle((x - 0.46, y - 0.46), 0.92, 0.92, **look))
        steps = data.select(0).to_frame()
        cells = np.array(steps.agent.tolist(), float)
        for here, move in zip(cells, np.diff(cells, axis=0), strict=False):
            # Each arrow keeps to its right, so that a step back does not hide the step out.
            start = here + 0.07 * np.array([-move[1], move[0]]) / max(abs(move).sum(), 1)
            if move.any():
                arrow: dict[str, Any] = {
                    "arrowstyle": "-|>",
                    "color": BLUE,
                    "mutation_scale": 7,
                    "shrinkA": 2,
                    "shrinkB": 2,
                }
                ax.annotate("", start + move, start, arrowprops=arrow)
        ax.scatter(*cells[0], 26, BLUE, marker="s", zorder=4)
        ax.scatter(*cells[-1], 60, BLUE, marker="*", zorder=4)
        for x, y in {steps.key[0], *query.pins.get("key", {}).values()}:
            ax.plot(x - 0.22, y + 0.31, **KEY_LOOK | {"ms": 9}, zorder=5)
        pins = query.pins.get("agent", {})
        for x, y in set(pins.values()):
            times = ",".join(str(t) for t, cell in pins.items() if cell == (x, y))
            ax.plot(x, y, **PIN_LOOK, zorder=3)
            ax.text(
                x + 0.47, y - 0.45, times, ha="right", va="top", size=7.5, weight="bold", zorder=5
            )
        ax.set_title(plain(title), size=8.5, linespacing=1.4)
    handles = {
        "start": Line2D([], [], ls="", marker="s", color=BLUE),
        "end": Line2D([], [], ls="", marker="*", ms=9, color=BLUE),
        "pinned, at that step": Line2D([], [], **PIN_LOOK),
        "key: at first, or pinned": Line2D([], [], **KEY_LOOK),
        "door": Patch(**DOOR_LOOK),
        "exit": Patch(**GOAL_LOOK),
    }
    figure.legend(
        handles.values(),
        handles,
        loc="outside lower center",
        ncols=6,
        columnspacing=1,
        handletextpad=0.4,
    )
    return figure


@styled
def marginal_rows(
    layout: Layout,
    rows: Mapping[str, np.ndarray],
    given: Collection[int] = (),
    of: str = "agent",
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
    """Each ``[cells, 4]`` array as four wedges a cell, one on the side that each move leaves by.

    Args:
        layout: the world's map.
        tables: by title, the arrays.
        label: of the colour bar.

    Returns:
        The figure.
    """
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
