"""Charts of tables. Most take ``{panel title: DataFrame}``, with a column for each series."""

from collections.abc import Mapping, Sequence
from math import ceil
from typing import Any

import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator

from ..data.schema import Schema
from .style import BLUE, GREY, INK, SHADES, Labels, Sheet, looks_of, name_rows, plain, styled

Panels = Mapping[str, pd.DataFrame] | pd.DataFrame


def _panels(panels: Panels) -> Mapping[str, pd.DataFrame]:
    return {"": panels} if isinstance(panels, pd.DataFrame) else panels


@styled
def lines(
    panels: Panels,
    x: Labels,
    y: Labels,
    *,
    log: Labels = "",
    columns: int = 4,
    height: float = 3.1,
    ax: Axes | None = None,
) -> Figure:
    """Each column against the index.

    Args:
        panels: a table, or several by title.
        x: the label of the x axis, or one for each panel.
        y: likewise. With one label, the panels share the axis.
        log: the logarithmic axes, ``"x"``, ``"y"`` or ``"xy"``, or a list of those.
        columns: the panels in a row.
        height: in inches.
        ax: your own axes to draw in, if there is only one panel.

    Returns:
        The figure.
    """
    panels = _panels(panels)
    looks, handles = looks_of(panels.values()), {}
    sheet = Sheet(panels, ax, height, columns, sharey=isinstance(y, str))
    for i, (ax, table) in enumerate(sheet.panels(panels.values(), x, y)):
        for name, column in table.items():
            (colour, marker, repeats), points = looks[name], column.dropna()
            at = points.index.map(plain) if points.index.dtype.kind == "O" else points.index
            every = len(points) // 10 if len(points) > 25 else 1
            (handles[name],) = ax.plot(at, points, marker, c=colour, ms=4, markevery=every, lw=1.4)
            # Black starts out dashed. Whenever a colour comes again, its dashes gain a dot.
            gaps = repeats + (colour == INK)
            handles[name].set_linestyle((0, (3.7, 1.6) + (1, 1.6) * (gaps - 1)) if gaps else "-")
        if table.index.dtype.kind == "i":
            ax.xaxis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10]))
        for name in log if isinstance(log, str) else log[i]:
            ax.set(**{f"{name}scale": "log"})
            axis = ax.xaxis if name == "x" else ax.yaxis
            axis.set(major_formatter="{x:g}", minor_formatter="")
            low, high = axis.get_view_interval()
            if high / low < 150:
                axis.set_major_locator(LogLocator(subs=[1, 2, 5]))
        ax.grid(True)
    return sheet.with_legend(handles)


@styled
def bars(
    panels: Panels,
    x: Labels,
    y: Labels,
    *,
    sideways: bool = False,
    height: float = 3,
    ax: Axes | None = None,
) -> Figure:
    """A group of bars for each row. Sideways, they carry their values.

    Args:
        panels: a table, or several by title.
        x: the label of the x axis, or one for each panel.
        y: likewise.
        sideways: lay the bars flat.
        height: in inches.
        ax: your own axes to draw in, if there is only one panel.

    Returns:
        The figure.
    """
    panels = _panels(panels)
    looks, handles = looks_of(panels.values()), {}
    sheet = Sheet(panels, ax, height, sharey=isinstance(y, str))
    for ax, table in sheet.panels(panels.values(), x, y):
        size, rows = 0.8 / table.shape[1], np.arange(len(table))
        draw = ax.barh if sideways else ax.bar
        for j, (name, column) in enumerate(table.items()):
            (colour, _, repeats), place = looks[name], rows - 0.4 + size * (j + 0.5)
            handles[name] = draw(place, column, size, color=colour, ec="w", hatch="//" * repeats)
            if sideways:
                ax.bar_label(handles[name], fmt="{:.3g}", padding=2, fontsize=8)
        ax.grid(True, axis="x" if sideways else "y")
        if sideways:
            name_rows(ax, table.index)
            ax.margins(x=0.16)
        else:
            ax.set_xticks(rows, map(plain, table.index))
    return sheet.with_legend(handles)


@styled
def heatmaps(
    panels: Mapping[str, pd.DataFrame],
    x: str,
    y: str,
    *,
    ranges: Sequence[tuple[float, float]],
    height: float = 4.4,
    ax: Axes | None = None,
) -> Figure:
    """Annotated cells, each panel coloured on a log scale over its range.

    Args:
        panels: tables by title.
        x: the label of the columns.
        y: that of the rows.
        ranges: the palest and darkest value of each panel.
        height: of each panel, in inches.
        ax: your own axes to draw in, if there is only one panel.

    Returns:
        The figure.
    """
    sheet = Sheet(panels, ax, height * len(panels), 1)
    for ax, table, (low, high) in zip(sheet.axes, panels.values(), ranges, strict=True):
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
        ax.figure.axes[-1].yaxis.set_minor_formatter("{x:g}" if high < 10 * low else "")
        ax.set(xlabel=plain(x), ylabel=plain(y))
        ax.tick_params(length=0, labelrotation=0)
    return sheet.figure


def _short(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.{3 if value < 1 else 2}f}"


@styled
def intervals(
    panels: Mapping[str, pd.DataFrame], x: str, columns: int = 3, *, ax: Axes | None = None
) -> Figure:
    """Columns ``gain``, ``low`` and ``high``. A marker is filled if its interval excludes zero.

    Args:
        panels: tables by title.
        x: the label of the x axis.
        columns: the panels in a row.
        ax: your own axes to draw in, if there is only one panel.

    Returns:
        The figure.
    """
    sheet = Sheet(panels, ax, 2.3 * ceil(len(panels) / columns) + 0.3, columns, sharey=True)
    (ax.set_xlabel if ax else sheet.figure.supxlabel)(plain(x), fontsize=9)
    for ax, table in zip(sheet.axes, panels.values(), strict=True):
        places, clear = np.arange(len(table)), (table.low > 0) | (table.high < 0)
        ax.axvline(0, color=GREY, linewidth=0.8)
        ax.hlines(places, table.low, table.high, color=BLUE)
        ax.scatter(table.gain, places, 18, np.where(clear, BLUE, "white"), ec=BLUE, zorder=3)
        name_rows(ax, table.index)
        ax.xaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10]))
        ax.grid(True, axis="y")
    return sheet.figure


@styled
def beliefs(
    schema: Schema, marginals: Mapping[str, np.ndarray], *, ax: Axes | None = None
) -> Figure:
    """What :func:`flexibit.marginals` gives, for any schema: a panel for each factor.

    Args:
        schema: the predictor's.
        marginals: by factor.
        ax: your own axes to draw in, if there is only one panel.

    Returns:
        The figure.
    """
    factors = [schema.factors[schema.index(name)] for name in marginals]
    sizes = [min(len(factor.labels), 40) if factor.labels else 6 for factor in factors]
    height = 0.7 + 0.23 * sum(sizes)
    sheet = Sheet([""] * len(sizes), ax, height, 1, sharex=True, height_ratios=sizes)
    for ax, factor in sheet.panels(factors, "timestep", list(marginals)):
        belief = marginals[factor.name]
        if factor.labels is None:
            ax.errorbar(np.arange(len(belief)), *belief.T, color=BLUE, marker="o", capsize=3)
        else:
            _probabilities(ax, belief, factor.labels)
        ax.xaxis.set_major_locator(MaxNLocator(16, integer=True))
    sheet.figure.align_ylabels(sheet.axes)
    if shaded := [ax for ax in sheet.axes if ax.images]:
        sheet.scale(shaded[0].images[0], "probability", ax=shaded)
    return sheet.figure


def _probabilities(ax: Axes, belief: np.ndarray, labels: Sequence[Any]) -> None:
    ax.imshow(belief.T, cmap=SHADES, vmin=0, vmax=1, aspect="auto", interpolation="none")
    ticks = range(0, len(labels), ceil(len(labels) / 40))
    short = [text if len(text) <= 40 else f"{text[:19]}…{text[-19:]}" for text in map(str, labels)]
    # Labels that differ only in what was cut out are told apart by their number.
    names = [f"{text} ({i})" if short.count(text) > 1 else text for i, text in enumerate(short)]
    ax.set_yticks(ticks, [plain(names[i]) for i in ticks])
