"""Charts of tables. Most take ``{panel title: DataFrame}``, with a column for each series."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, NullFormatter

from ..data.schema import Schema
from .style import BLUE, GREY, INK, MARKERS, PALETTE, SHADES, canvas, is_truth, plain, styled

Panels = Mapping[str, pd.DataFrame] | pd.DataFrame
Labels = str | Sequence[str]


def _panels(panels: Panels) -> Mapping[str, pd.DataFrame]:
    return {"": panels} if isinstance(panels, pd.DataFrame) else panels


def _each(labels: Labels, panel: int) -> str:
    return plain(labels if isinstance(labels, str) else labels[panel])


def _looks(panels: Mapping[str, pd.DataFrame]) -> dict[Any, tuple[str, str]]:
    """A colour and a marker for each series, the same in every panel."""
    names = dict.fromkeys(name for table in panels.values() for name in table.columns)
    others = [name for name in names if not is_truth(name)]
    looks = {name: (PALETTE[i % 6], MARKERS[(i + i // 6) % 6]) for i, name in enumerate(others)}
    return {name: looks.get(name, (INK, "")) for name in names}


def _legend(figure: Figure, handles: Mapping[Any, Any]) -> None:
    if len(handles) > 1:
        labels = [plain(name) for name in handles]
        columns = len(labels) if sum(map(len, labels)) < 60 and len(labels) < 6 else 3
        figure.legend(handles.values(), labels, loc="outside upper center", ncols=columns)


@styled
def lines(
    panels: Panels, x: Labels, y: Labels, *, log: Labels = "", columns: int = 4, height: float = 3.1
) -> Figure:
    """Each column against the index.

    Args:
        panels: a table, or several by title.
        x: the label of the x axis, or one for each panel.
        y: likewise. With one label, the panels share the axis.
        log: the logarithmic axes, ``"x"``, ``"y"`` or ``"xy"``, or a list of those.
        columns: the panels in a row.
        height: in inches.

    Returns:
        The figure.
    """
    panels = _panels(panels)
    looks, handles, columns = _looks(panels), {}, min(columns, len(panels))
    same_y = isinstance(y, str)
    figure, axes = canvas(-(-len(panels) // columns), columns, height, sharey=same_y)
    for i, (ax, (title, table)) in enumerate(zip(axes.flat, panels.items(), strict=False)):
        for name, column in table.items():
            (colour, marker), points = looks[name], column.dropna()
            (handles[name],) = ax.plot(
                points.index.map(plain) if points.index.dtype.kind == "O" else points.index,
                points,
                "--" if is_truth(name) else "-",
                color=colour,
                marker=marker,
                markersize=4,
                markevery=max(1, len(points) // 10) if len(points) > 25 else 1,
                linewidth=1.4,
            )
        if table.index.dtype.kind == "i":
            ax.xaxis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10]))
        for name in _each(log, i):
            ax.set(**{f"{name}scale": "log"})
            axis = ax.xaxis if name == "x" else ax.yaxis
            axis.set_major_formatter("{x:g}")
            axis.set_minor_formatter(NullFormatter())
            low, high = axis.get_view_interval()
            if high / low < 150:
                axis.get_major_locator().set_params(subs=[1, 2, 5])
        ax.set(title=plain(title), xlabel=_each(x, i), ylabel=_each(y, i))
        ax.grid(True)
        if same_y and isinstance(x, str):
            ax.label_outer()
        elif same_y and i % columns:
            ax.set_ylabel("")
    _legend(figure, handles)
    return figure


@styled
def bars(
    panels: Panels, x: Labels, y: Labels, *, sideways: bool = False, height: float = 3
) -> Figure:
    """A group of bars for each row. Sideways, they carry their values.

    Args:
        panels: a table, or several by title.
        x: the label of the x axis, or one for each panel.
        y: likewise.
        sideways: lay the bars flat.
        height: in inches.

    Returns:
        The figure.
    """
    panels = _panels(panels)
    looks, handles = _looks(panels), {}
    figure, axes = canvas(1, len(panels), height, sharey=isinstance(y, str))
    for i, (ax, (title, table)) in enumerate(zip(axes.flat, panels.items(), strict=True)):
        size, rows = 0.8 / table.shape[1], np.arange(len(table))
        for j, (name, column) in enumerate(table.items()):
            place = rows - 0.4 + size * (j + 0.5)
            draw = ax.barh if sideways else ax.bar
            handles[name] = draw(place, column, size, color=looks[name][0], edgecolor="white")
            if sideways:
                ax.bar_label(handles[name], fmt="{:.3g}", padding=2, fontsize=8)
        (ax.yaxis if sideways else ax.xaxis).set_ticks(rows, [plain(row) for row in table.index])
        ax.set(title=plain(title), xlabel=_each(x, i), ylabel=_each(y, i))
        ax.grid(True, axis="x" if sideways else "y")
        if sideways:
            ax.set_ylim(len(table) - 0.5, -0.5)
            ax.margins(x=0.16)
        if isinstance(y, str):
            ax.label_outer()
    _legend(figure, handles)
    return figure


@styled
def heatmaps(
    panels: Mapping[str, pd.DataFrame],
    x: str,
    y: str,
    *,
    ranges: Sequence[tuple[float, float]],
    height: float = 4.4,
) -> Figure:
    """Annotated cells, each panel coloured on a log scale over its range.

    Args:
        panels: tables by title.
        x: the label of the columns.
        y: that of the rows.
        ranges: the palest and darkest value of each panel.
        height: of each panel, in inches.

    Returns:
        The figure.
    """
    figure, axes = canvas(len(panels), 1, height * len(panels))
    for ax, (title, table), (low, high) in zip(axes.flat, panels.items(), ranges, strict=True):
        sns.heatmap(
            table.clip(lower=low).rename(index=plain, columns=plain),
            ax=ax,
            annot=table.map(_short),
            fmt="",
            cmap=SHADES,
            norm=LogNorm(low, high),
            linewidths=0.5,
            cbar_kws={"extend": "max", "format": "{x:g}", "aspect": 30, "pad": 0.02},
        )
        ax.figure.axes[-1].yaxis.set_minor_formatter(
            "{x:g}" if high < 10 * low else NullFormatter()
        )
        ax.set(title=plain(title), xlabel=plain(x), ylabel=plain(y))
        ax.tick_params(length=0, labelrotation=0)
    return figure


def _short(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.{3 if value < 1 else 2}f}"


@styled
def intervals(panels: Mapping[str, pd.DataFrame], x: str, columns: int = 3) -> Figure:
    """Columns ``gain``, ``low`` and ``high``. A marker is filled if its interval excludes zero.

    Args:
        panels: tables by title.
        x: the label of the x axis.
        columns: the panels in a row.

    Returns:
        The figure.
    """
    rows = -(-len(panels) // columns)
    figure, axes = canvas(rows, columns, 2.3 * rows + 0.3, sharey=True)
    for ax, (title, table) in zip(axes.flat, panels.items(), strict=False):
        places, clear = np.arange(len(table)), (table.low > 0) | (table.high < 0)
        ax.axvline(0, color=GREY, linewidth=0.8)
        ax.hlines(places, table.low, table.high, color=BLUE)
        ax.scatter(
            table.gain, places, 18, np.where(clear, BLUE, "white"), edgecolors=BLUE, zorder=3
        )
        ax.set_yticks(places, [plain(row) for row in table.index])
        ax.set(title=plain(title), ylim=(len(table) - 0.5, -0.5))
        ax.xaxis.set_major_locator(MaxNLocator(4))
        ax.grid(True, axis="y")
    for ax in axes.flat[len(panels) :]:
        ax.remove()
    figure.supxlabel(plain(x), fontsize=9)
    return figure


@styled
def beliefs(schema: Schema, marginals: Mapping[str, np.ndarray]) -> Figure:
    """What :func:`flexibit.marginals` gives, for any schema: a panel for each factor.

    Args:
        schema: the predictor's.
        marginals: by factor.

    Returns:
        The figure.
    """
    factors = [schema.factors[schema.index(name)] for name in marginals]
    sizes = [min(len(factor.labels), 40) if factor.labels else 6 for factor in factors]
    figure, axes = canvas(
        len(factors), 1, 0.7 + 0.23 * sum(sizes), sharex=True, height_ratios=sizes
    )
    for ax, factor in zip(axes.flat, factors, strict=True):
        belief = marginals[factor.name]
        if factor.labels is None:
            ax.errorbar(np.arange(len(belief)), *belief.T, color=BLUE, marker="o", capsize=3)
        else:
            _probabilities(ax, belief, factor.labels)
        ax.set_ylabel(plain(factor.name))
    axes[-1, 0].set_xlabel("timestep")
    axes[-1, 0].xaxis.set_major_locator(MaxNLocator(16, integer=True))
    figure.align_ylabels()
    if shaded := [ax for ax in axes.flat if ax.images]:
        figure.colorbar(shaded[0].images[0], ax=shaded, label="probability", aspect=30, pad=0.02)
    return figure


def _probabilities(ax: Axes, belief: np.ndarray, labels: Sequence[Any]) -> None:
    ax.imshow(belief.T, cmap=SHADES, vmin=0, vmax=1, aspect="auto", interpolation="none")
    ticks = range(0, len(labels), -(-len(labels) // 40))
    short = [text if len(text) <= 40 else f"{text[:19]}…{text[-19:]}" for text in map(str, labels)]
    # Labels that differ only in what was cut out are told apart by their number.
    names = [f"{text} ({i})" if short.count(text) > 1 else text for i, text in enumerate(short)]
    ax.set_yticks(ticks, [plain(names[i]) for i in ticks])
