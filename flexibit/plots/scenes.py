"""Pictures of the kitchen and of the maze."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Circle, Rectangle

from ..worlds.doorkey.layout import MOVES
from ..worlds.kitchen import FITTINGS, MAP
from ..worlds.maze import WALLS
from .style import BLUE, INK, ORANGE, PALE, PALETTE, WIDTH, canvas, plain, styled


@styled
def kitchen(rows: Mapping[str, pd.DataFrame]) -> Figure:
    """Draw moments of Overcooked.

    Args:
        rows: by title, a few steps from ``to_frame()``. Each table makes a row of pictures.

    Returns:
        The figure.
    """
    columns = len(next(iter(rows.values())))
    figure, axes = canvas(len(rows), columns, len(rows) * 0.8 * WIDTH / columns + 0.6)
    for row, (title, steps) in zip(axes, rows.items(), strict=True):
        for ax, step in zip(row, steps.to_dict("records"), strict=True):
            for y, x in np.argwhere(np.array([list(line) for line in MAP]) != " "):
                ax.add_patch(Rectangle((x - 0.5, y - 0.5), 1, 1, color=PALE))
                name = f"pot: {step['pot']}" if MAP[y][x] == "P" else FITTINGS.get(MAP[y][x], "")
                ax.text(x, y, name, ha="center", va="center", size=7.5 if y == 0 else 6, zorder=3)
            for n, colour in (1, BLUE), (2, ORANGE):
                at, way = (
                    np.array(step[f"cell_{n}"].split(","), float),
                    np.array(MOVES[step[f"facing_{n}"]]),
                )
                ax.add_patch(Circle(tuple(at), 0.36, color=colour))
                ax.arrow(*at, *0.3 * way, head_width=0.3, head_length=0.22, color=colour)
                held = step[f"holding_{n}"].removeprefix("nothing")[:1].upper()
                ax.text(
                    *at,
                    held,
                    ha="center",
                    va="center",
                    color="white" if n == 1 else INK,
                    weight="bold",
                )
            ax.set(xlim=(-0.5, 4.5), ylim=(3.5, -0.5), aspect="equal", xticks=[], yticks=[])
            ax.set_title(f"step {step['step']}" * (title == next(iter(rows))), size=8.5)
            ax.spines[:].set_visible(False)
        row[0].set_ylabel(plain(title))
    players = [Line2D([], [], ls="", marker="o", color=colour) for colour in (BLUE, ORANGE)]
    labels = "player 1", "player 2", "in hand: O onion, D dish, S soup"
    figure.legend([*players, Line2D([], [], ls="")], labels, loc="outside lower center", ncols=3)
    return figure


@styled
def maze(panels: Mapping[str, Sequence[pd.DataFrame]]) -> Figure:
    """Draw paths through Maze2D.

    Args:
        panels: by title, some episodes, each with columns ``x``, ``y``, ``goal_x`` and ``goal_y``.

    Returns:
        The figure. A path runs from a square, and a star marks its goal.
    """
    figure, axes = canvas(1, len(panels), min(WIDTH / len(panels), 3) + 0.6, sharey=True)
    for ax, (title, episodes) in zip(axes.flat, panels.items(), strict=True):
        ax.imshow(WALLS, cmap="Greys", vmax=2.2, extent=(-4, 4, -4, 4), interpolation="none")
        for i, steps in enumerate(episodes):
            colour, first = PALETTE[i % len(PALETTE)], steps.iloc[0]
            ax.plot(steps.x, steps.y, color=colour, linewidth=1.3)
            ax.scatter(
                first.x, first.y, 24, colour, marker="s", edgecolors=INK, linewidths=0.4, zorder=3
            )
            ax.scatter(
                first.goal_x,
                first.goal_y,
                90,
                colour,
                marker="*",
                edgecolors=INK,
                linewidths=0.4,
                zorder=3,
            )
        ax.set(title=plain(title), xlabel="x", ylabel="y", xlim=(-3.3, 3.3), ylim=(-3.3, 3.3))
        ax.label_outer()
    return figure
