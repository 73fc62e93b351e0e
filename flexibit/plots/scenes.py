"""Pictures of the kitchen and of the maze."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Circle

from ..worlds.doorkey.layout import MOVES
from ..worlds.kitchen import FITTINGS, MAP
from ..worlds.maze import WALLS
from .style import BLUE, INK, ORANGE, PALE, PALETTE, WIDTH, Sheet, centred, mark, square, styled


@styled
def kitchen(rows: Mapping[str, pd.DataFrame]) -> Figure:
    """Draw moments of Overcooked.

    Args:
        rows: by title, a few steps from ``to_frame()``. Each table makes a row of pictures.

    Returns:
        The figure.
    """
    titles = [f"step {step}" for step in next(iter(rows.values())).step]
    sheet = Sheet.strips(rows, titles, len(rows) * 0.8 * WIDTH / len(titles) + 0.6)
    for ax, step in zip(sheet.axes, pd.concat(rows.values()).to_dict("records"), strict=True):
        for y, x in np.argwhere(np.array([list(line) for line in MAP]) != " "):
            square(ax, (x, y), color=PALE)
            name = f"pot: {step['pot']}" if MAP[y][x] == "P" else FITTINGS.get(MAP[y][x], "")
            centred(ax, (x, y), name, size=7.5 if y == 0 else 6, zorder=3)
        for n, colour, ink in (1, BLUE, "white"), (2, ORANGE, INK):
            at = np.array(step[f"cell_{n}"].split(","), float)
            way = np.array(MOVES[step[f"facing_{n}"]])
            ax.add_patch(Circle(tuple(at), 0.36, color=colour))
            ax.arrow(*at, *0.3 * way, head_width=0.3, head_length=0.22, color=colour)
            held = step[f"holding_{n}"].removeprefix("nothing")[:1].upper()
            centred(ax, at, held, color=ink, weight="bold")
        ax.set(xlim=(-0.5, 4.5), ylim=(3.5, -0.5), aspect="equal", xticks=[], yticks=[])
        ax.set_frame_on(False)
    keys = {"player 1": BLUE, "player 2": ORANGE, "in hand: O onion, D dish, S soup": "none"}
    handles = {key: Line2D([], [], ls="", marker="o", c=colour) for key, colour in keys.items()}
    return sheet.with_legend(handles, "lower")


@styled
def maze(panels: Mapping[str, Sequence[pd.DataFrame]], *, ax: Axes | None = None) -> Figure:
    """Draw paths through Maze2D.

    Args:
        panels: by title, some episodes, each with columns ``x``, ``y``, ``goal_x`` and ``goal_y``.
        ax: your own axes to draw in, if there is only one panel.

    Returns:
        The figure. A path runs from a square to a ring, and a star of its colour marks its goal.
    """
    sheet = Sheet(panels, ax, min(WIDTH / len(panels), 3) + 0.85, sharey=True)
    for ax, episodes in sheet.panels(panels.values(), "x", "y"):
        ax.imshow(WALLS, cmap="Greys", vmax=2.2, extent=(-4, 4, -4, 4), interpolation="none")
        for i, steps in enumerate(episodes):
            colour, first, last = PALETTE[i % len(PALETTE)], steps.iloc[0], steps.iloc[-1]
            ax.plot(steps.x, steps.y, color=colour, linewidth=1.3)
            mark(ax, (first.x, first.y), "s", 24, colour, ec=INK, lw=0.4)
            mark(ax, (first.goal_x, first.goal_y), "*", 90, colour, ec=INK, lw=0.4)
            # Wider than a star, and than the ring before, so that nothing hides an end.
            mark(ax, (last.x, last.y), "o", (10 + 1.5 * (i % len(PALETTE))) ** 2, "none", ec=colour)
        ax.set(xlim=(-3.3, 3.3), ylim=(-3.3, 3.3))
    keys = {"start": "s", "goal": "*", "where the path ends": "o"}
    handles = {key: Line2D([], [], ls="", marker=m, c=INK, mfc="none") for key, m in keys.items()}
    return sheet.with_legend(handles, "lower")
