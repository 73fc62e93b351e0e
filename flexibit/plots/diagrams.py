"""Diagrams of masks, of the network, and of SMC's particles."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.patches import FancyBboxPatch, Patch

from ..data.schema import Schema
from ..data.snippets import Mask
from ..network.model import Model
from .style import BLUE, GREY, INK, ORANGE, PALE, SKY, canvas, plain, styled

ROLES = {"hidden": PALE, "shown": BLUE, "hidden, and predicted": ORANGE}


def _tokens(ax: Axes, schema: Schema, mask: Mask) -> None:
    """The first snippet's mask, with the return-to-go as a last row of one token."""
    roles = (mask.shown[0] + 2.0 * mask.target[0]).T
    last = np.full((1, roles.shape[1]), np.nan)
    last[0, 0] = np.ravel(mask.show_return)[0]
    roles = np.vstack([roles, last])
    across, down = np.arange(roles.shape[1]), np.arange(len(roles))
    shades = ListedColormap(list(ROLES.values()))
    ax.pcolormesh(across, down, roles, cmap=shades, vmin=0, vmax=2, ec="white", linewidth=1.5)
    for row, t in np.argwhere(roles == 2):
        ax.text(t, row, "?", ha="center", va="center", color=INK, size=8)
    ax.set_yticks(down, [*map(plain, schema.names), "return"])
    ax.set(xticks=across, ylim=(len(roles) - 0.5, -0.5))
    ax.tick_params(length=0, labelsize=8)
    ax.spines[:].set_visible(False)


def _key(figure: Figure) -> None:
    patches = [Patch(color=colour) for colour in ROLES.values()]
    figure.legend(patches, ROLES, loc="outside upper center", ncols=3)


@styled
def mask_grid(schema: Schema, masks: Mapping[str, Mask]) -> Figure:
    """The paper's Figure 1: the first snippet of each mask.

    Args:
        schema: of the data.
        masks: by title.

    Returns:
        The figure.
    """
    rows = -(-len(masks) // 2)
    figure, axes = canvas(rows, 2, 0.75 + rows * (0.45 + 0.2 * len(schema.factors)))
    for ax, (title, mask) in zip(axes.flat, masks.items(), strict=False):
        _tokens(ax, schema, mask)
        ax.set(title=plain(title), xlabel="timestep")
        ax.label_outer()
    for ax in axes.flat[len(masks) :]:
        ax.remove()
    _key(figure)
    return figure


@styled
def architecture(model: Model, mask: Mask) -> Figure:
    """The paper's Figure 2, for this model: from a masked snippet, down to its predictions.

    Args:
        model: any model.
        mask: one that was drawn for it.

    Returns:
        The figure.
    """
    figure, axes = canvas(3, 1, 5.2, sharex=True, height_ratios=[1, 2.6, 0.75])
    top, middle, bottom = axes.flat
    _tokens(top, model.schema, Mask(mask.shown, np.zeros_like(mask.target), mask.show_return))
    _tokens(bottom, model.schema, Mask(np.zeros_like(mask.shown), mask.target))
    bottom.set(xlabel="timestep", ylim=(len(model.schema.factors) - 0.5, -0.5))
    steps, shape = np.arange(model.context), model.shape
    stages = {
        3: f"stack a timestep's tokens,\nembed in {shape.width} numbers,\nand add its position",
        1.5: f"attend both ways,\nthen a small network;\n{shape.layers} such layers",
        0: "a distribution for\nevery token",
    }
    for t in steps:
        middle.plot(
            np.column_stack([steps, np.full_like(steps, t)]).T,
            np.tile([[3], [1.5]], len(steps)),
            color=INK if t == steps[len(steps) // 2] else PALE,
            linewidth=0.7,
            zorder=1 + (t == steps[len(steps) // 2]),
        )
        for start, end in (3.9, 3.25), (1.25, 0.25), (-0.25, -0.8):
            middle.annotate(
                "", (t, end), (t, start), arrowprops={"arrowstyle": "->", "color": GREY}
            )
        for y in stages:
            box = (t - 0.25, y - 0.17), 0.5, 0.34, "round,pad=0.06"
            middle.add_patch(FancyBboxPatch(*box, fc=SKY, ec=INK, linewidth=0.6, zorder=3))
    middle.set_yticks(list(stages), stages.values())
    middle.set_ylim(-0.85, 3.95)
    middle.tick_params(length=0)
    middle.spines[:].set_visible(False)
    _key(figure)
    return figure


@styled
def particles(steps: Sequence[Mapping[str, float]], target: str) -> Figure:
    """For each number of moves, a column of states with their shares of the weight.

    Args:
        steps: for each number of moves, ``{state: share}``.
        target: whose prefixes stand out.

    Returns:
        The figure.
    """
    figure, axes = canvas(1, 1, 2.9)
    ax = axes[0, 0]
    for t, shares in enumerate(steps):
        on_track = [target.startswith(state) for state in shares]
        ranks, colours = np.arange(len(shares)) + 1, np.where(on_track, ORANGE, SKY)
        ax.barh(ranks, 0.92 * np.array(list(shares.values())), 0.8, t - 0.46, color=colours)
        for rank, state in zip(ranks, shares, strict=True):
            ax.text(t - 0.43, rank, plain(state or "(empty)"), va="center", family="monospace")
    ax.set(xticks=range(len(steps)), xlabel="moves made", ylabel="states, heaviest first")
    ax.set(xlim=(-0.5, len(steps) - 0.5), yticks=range(1, 1 + max(map(len, steps))))
    ax.set_xticks(np.arange(len(steps)) + 0.5, minor=True)
    ax.grid(True, which="minor", axis="x")
    ax.invert_yaxis()
    labels = "weight of a prefix of the target", "weight of any other state"
    figure.legend(
        [Patch(color=ORANGE), Patch(color=SKY)], labels, loc="outside upper center", ncols=2
    )
    return figure
