"""Diagrams of masks, of the network, and of SMC's particles."""

from collections.abc import Mapping, Sequence
from math import ceil

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.patches import FancyBboxPatch, Patch

from ..data.schema import Schema
from ..data.snippets import Mask
from ..network.model import Model
from .style import BLUE, GREY, INK, ORANGE, PALE, SKY, Sheet, centred, name_rows, plain, styled

ROLES = {"hidden": PALE, "shown": BLUE, "hidden, and predicted": ORANGE}
LEGEND = {role: Patch(color=colour) for role, colour in ROLES.items()}


def _tokens(ax: Axes, schema: Schema, mask: Mask, return_at: slice = slice(1)) -> None:
    """The first snippet's mask, with the return-to-go in a last row, at those timesteps."""
    roles = (mask.shown[0] + 2.0 * mask.target[0]).T
    roles = np.pad(roles, [(0, 1), (0, 0)], constant_values=np.nan)
    roles[-1, return_at] = np.ravel(mask.show_return)[0]
    across, down = np.arange(roles.shape[1]), np.arange(len(roles))
    shades = ListedColormap(list(ROLES.values()))
    ax.pcolormesh(across, down, roles, cmap=shades, vmin=0, vmax=2, ec="white", linewidth=1.5)
    for row, t in np.argwhere(roles == 2):
        centred(ax, (t, row), "?", color=INK, size=8)
    name_rows(ax, [*schema.names, "return"])
    ax.set(xticks=across, frame_on=False)
    ax.tick_params(length=0, labelsize=8)


@styled
def mask_grid(schema: Schema, masks: Mapping[str, Mask], *, ax: Axes | None = None) -> Figure:
    """The paper's Figure 1: the first snippet of each mask.

    Args:
        schema: of the data.
        masks: by title.
        ax: your own axes to draw in, if there is only one panel.

    Returns:
        The figure.
    """
    height = 0.75 + ceil(len(masks) / 2) * (0.45 + 0.2 * len(schema.factors))
    sheet = Sheet(masks, ax, height, 2, sharey=True)
    for ax, mask in sheet.panels(masks.values(), "timestep", ""):
        _tokens(ax, schema, mask)
    return sheet.with_legend(LEGEND)


@styled
def architecture(model: Model, mask: Mask) -> Figure:
    """The paper's Figure 2, for this model: from a masked snippet, down to its predictions.

    Args:
        model: any model.
        mask: one that was drawn for it.

    Returns:
        The figure.
    """
    sheet = Sheet([""] * 3, None, 5.2, 1, sharex=True, height_ratios=[1, 2.6, 0.75])
    top, middle, bottom = sheet.axes
    # The return goes in at every timestep. It is never predicted, so its row is cut off below.
    given = Mask(mask.shown, np.zeros_like(mask.target), mask.show_return)
    _tokens(top, model.schema, given, return_at=slice(None))
    _tokens(bottom, model.schema, mask)
    bottom.set(xlabel="timestep", ylim=(len(model.schema.factors) - 0.5, -0.5))
    steps, shape = np.arange(model.context), model.shape
    stages = {
        3: f"stack a timestep's tokens,\nembed in {shape.width} numbers,\nand add its position",
        1.5: f"attend both ways,\nthen a small network;\n{shape.layers} such layers",
        0: "a distribution for\nevery token",
    }
    for t in steps:
        colour, layer = (INK, 2) if t == len(steps) // 2 else (PALE, 1)
        middle.plot([steps, np.full_like(steps, t)], [3, 1.5], c=colour, lw=0.7, zorder=layer)
        for start, end in (3.9, 3.25), (1.25, 0.25), (-0.25, -0.8):
            middle.annotate("", (t, end), (t, start), arrowprops={"arrowstyle": "->", "ec": GREY})
        for y in stages:
            box = (t - 0.25, y - 0.17), 0.5, 0.34, "round,pad=0.06"
            middle.add_patch(FancyBboxPatch(*box, fc=SKY, ec=INK, linewidth=0.6, zorder=3))
    middle.set(yticks=list(stages), yticklabels=stages.values(), ylim=(-0.85, 3.95), frame_on=False)
    middle.tick_params(length=0)
    return sheet.with_legend(LEGEND)


@styled
def particles(
    steps: Sequence[Mapping[str, float]], target: str, *, ax: Axes | None = None
) -> Figure:
    """For each number of moves, a column of states with their shares of the weight.

    Args:
        steps: for each number of moves, ``{state: share}``.
        target: whose prefixes stand out.
        ax: your own axes to draw in.

    Returns:
        The figure.
    """
    sheet = Sheet([""], ax, 2.9)
    (ax,) = sheet.axes
    for t, shares in enumerate(steps):
        on_track = [target.startswith(state) for state in shares]
        ranks, colours = range(1, len(shares) + 1), np.where(on_track, ORANGE, SKY)
        ax.barh(ranks, 0.92 * np.array(list(shares.values())), 0.8, t - 0.46, color=colours)
        for rank, state in zip(ranks, shares, strict=True):
            ax.text(t - 0.43, rank, plain(state or "(empty)"), va="center", family="monospace")
    ax.set(xticks=range(len(steps)), xlabel="moves made", ylabel="states, heaviest first")
    ax.set(xlim=(-0.5, len(steps) - 0.5), yticks=range(1, 1 + max(map(len, steps))))
    ax.set_xticks(np.arange(len(steps)) + 0.5, minor=True)
    ax.grid(True, which="minor", axis="x")
    ax.invert_yaxis()
    kinds = {"weight of a prefix of the target": ORANGE, "weight of any other state": SKY}
    return sheet.with_legend({kind: Patch(color=colour) for kind, colour in kinds.items()})
