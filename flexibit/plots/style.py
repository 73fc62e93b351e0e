"""The one look that all figures share, and the sheet of panels that each is drawn on."""

from __future__ import annotations

import io
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from itertools import cycle
from math import ceil
from typing import Any

import matplotlib as mpl
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.backends.backend_pdf import PdfPages
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

# Okabe and Ito's palette and one purple, which colour-blind readers can tell apart.
PALETTE = "#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#5D2E8C"
BLUE, ORANGE, GREEN, PINK, SKY, RED, PURPLE = PALETTE
INK, GREY, PALE = "#222222", "#777777", "#E8E8E8"
SHADES = "Blues"
WIDTH = 7.6

Labels = str | Sequence[str]
"""One label for all panels, or one for each."""

styled = mpl.rc_context(
    {
        "font.size": 9,
        "axes.titlesize": 9.5,
        "axes.spines.top": False,
        "axes.spines.right": False,
        "axes.axisbelow": True,
        "grid.color": PALE,
        "legend.frameon": False,
    }
)
"""Decorates a plotting function, leaving the reader's own Matplotlib settings alone."""


class Picture(Figure):
    """A figure that shows itself in a notebook, without pyplot's global list of figures."""

    def savefig(self, fname: Any, **options: Any) -> None:
        """Embed Type 42 fonts, since many journals refuse Matplotlib's default of Type 3."""
        # PdfPages writes its fonts when it is closed, so its pages must keep the reader's setting.
        fonts: Any = {"pdf.fonttype": 42, "ps.fonttype": 42}
        with mpl.rc_context(None if isinstance(fname, PdfPages) else fonts):
            super().savefig(fname, **options)

    def _repr_png_(self) -> bytes:
        png = io.BytesIO()
        self.savefig(png, format="png", metadata={"Software": None})
        return png.getvalue()


class Sheet:
    """A figure with a panel under each title, or else the reader's ``ax`` as the only panel.

    ``columns`` is the panels in a row, by default all of them. The options go to ``subplots``.
    """

    def __init__(
        self, titles: Collection, ax: Axes | None, height: float, columns: int = 0, **options: Any
    ) -> None:
        self.ax, self.columns = ax, min(columns or len(titles), len(titles))
        if ax is None:  # ours is opaque, so that it reads on a dark page
            self.figure: Figure = Picture((WIDTH, height), 120, facecolor="w", layout="constrained")
            self.figure.subplots(ceil(len(titles) / self.columns), self.columns, **options)
            for spare in self.figure.axes[len(titles) :]:
                spare.remove()
        elif len(titles) == 1:
            self.figure = ax.figure.figure  # the outermost, if the axes are in a subfigure
        else:
            raise ValueError(f"ax= takes a plot of one panel, and this one has {len(titles)}")
        self.axes = [ax] if ax else self.figure.axes
        for panel, title in zip(self.axes, titles, strict=True):
            panel.set_title(plain(title))

    @staticmethod
    def strips(rows: Collection[str], titles: list[str], height: float) -> Sheet:
        """Rows of small pictures, with each row's name at its left and the titles along the top."""
        untitled = [""] * len(titles) * (len(rows) - 1)
        sheet = Sheet(titles + untitled, None, height, len(titles), sharex=True, sharey=True)
        for ax in sheet.axes:  # or else the layout leaves too little room for the titles
            ax.set_anchor("N")
        for ax, name in zip(sheet.axes[:: len(titles)], rows, strict=True):
            ax.set_ylabel(plain(name), size=8)
        return sheet

    def panels(self, contents: Iterable, x: Labels, y: Labels) -> Iterator[tuple[Axes, Any]]:
        """Each panel with its content, once the panel's axes are named.

        A name that all panels share is written only at the edge of the sheet.
        """
        for i, (ax, content) in enumerate(zip(self.axes, contents, strict=True)):
            is_lowest, is_leftmost = i + self.columns >= len(self.axes), i % self.columns == 0
            ax.set_xlabel(plain(x * is_lowest if isinstance(x, str) else x[i]))
            ax.set_ylabel(plain(y * is_leftmost if isinstance(y, str) else y[i]))
            yield ax, content

    def scale(self, shaded: Any, label: str, **options: Any) -> None:
        """Add a colour bar, by default beside all the panels."""
        usual: Any = {"ax": self.axes, "aspect": 30, "pad": 0.02}
        self.figure.colorbar(shaded, label=plain(label), **usual | options)

    def with_legend(self, handles: Mapping, edge: str = "upper", **options: Any) -> Figure:
        """The finished figure. A lone series needs no legend."""
        labels = [plain(name) for name in handles]
        if len(labels) > 1 and self.ax:
            self.ax.legend(handles.values(), labels)
        elif len(labels) > 1:
            columns = len(labels) if sum(map(len, labels)) < 60 and len(labels) < 6 else 3
            place: Any = {"loc": f"outside {edge} center", "ncols": columns}
            self.figure.legend(handles.values(), labels, **place | options)
        return self.figure


def looks_of(tables: Iterable[pd.DataFrame]) -> dict[Any, tuple[str, str, int]]:
    """For each column of any table: a colour, a marker, and how many earlier ones have both.

    Exact answers are black and have no marker, to set them apart from estimates.
    """
    looks: dict[Any, tuple[str, str, int]] = {}
    others = cycle(zip(PALETTE, "osD^vPX", strict=True))
    for name in dict.fromkeys(name for table in tables for name in table.columns):
        look = (INK, "") if str(name).lower().startswith(("exact", "bayes")) else next(others)
        looks[name] = *look, sum(earlier[:2] == look for earlier in looks.values())
    return looks


def square(ax: Axes, cell: Any, side: float = 1, **look: Any) -> Any:
    """Draw a square around the centre of a cell."""
    return ax.add_patch(Rectangle((cell[0] - side / 2, cell[1] - side / 2), side, side, **look))


def mark(ax: Axes, points: Any, marker: Any, size: float, colour: str, **look: Any) -> Any:
    """Put a marker on one point ``(x, y)`` or on several, above any lines."""
    x, y = np.reshape(points, (-1, 2)).T
    return ax.scatter(x, y, size, colour, marker=marker, zorder=4, **look)


def name_rows(ax: Axes, names: Collection) -> None:
    """Write a name beside each row, from row 0 at the top."""
    ax.set_yticks(range(len(names)), map(plain, names))
    ax.set_ylim(len(names) - 0.5, -0.5)


def centred(ax: Axes, at: Any, text: str, **look: Any) -> None:
    """Write in the middle of a cell."""
    ax.text(at[0], at[1], text, ha="center", va="center", **look)


def plain(label: object) -> str:
    """Keep a user's label as text: Matplotlib reads what lies between two dollars as math."""
    return str(label).replace("$", r"\$")
