"""The one look that all figures share, and the sheet of panels that each is drawn on.

The chapter *Luck, and how to act* draws a figure of its own with these parts.
"""

import io
from collections import Counter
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
MARKERS = "osD^vPX"  # one for each colour, so that series also differ in black and white
INK = "#222222"
GREY = "#777777"
PALE = "#E8E8E8"
SHADES = "Blues"
WIDTH = 7.6  # inches, which fill the book's column of text
DPI = 120  # sharp at that width, while the notebooks that store the pictures stay small
# A legend fits in one row up to these sizes. A larger one is set in columns.
LEGEND_ROW_ENTRIES = 5
LEGEND_ROW_CHARACTERS = 59
LEGEND_COLUMNS = 3

Labels = str | Sequence[str]
"""One label for all panels, or one for each."""
Look = tuple[str, str, int]
"""A series' colour, its marker, and how many earlier series have both."""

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
        fonts: Any = {"pdf.fonttype": 42, "ps.fonttype": 42}
        # PdfPages writes its fonts when it is closed, so its pages must keep the reader's setting.
        if isinstance(fname, PdfPages):
            fonts = None
        with mpl.rc_context(fonts):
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
        count = len(titles)
        self.ax = ax
        self.columns = min(columns or count, count)
        if ax is None:
            # Ours is opaque, so that it reads on a dark page.
            self.figure: Figure = Picture((WIDTH, height), DPI, facecolor="w", layout="constrained")
            rows = ceil(count / self.columns)
            self.figure.subplots(rows, self.columns, **options)
            for spare in self.figure.axes[count:]:
                spare.remove()
            self.axes = self.figure.axes
        elif count == 1:
            self.figure = ax.figure.figure  # the outermost, if the axes are in a subfigure
            self.axes = [ax]
        else:
            raise ValueError(f"ax= takes a plot of one panel, and this one has {count}")
        for panel, title in zip(self.axes, titles, strict=True):
            panel.set_title(plain(title))

    @staticmethod
    def strips(rows: Collection[str], titles: list[str], height: float) -> Sheet:
        """Rows of small pictures, with each row's name at its left and the titles along the top."""
        columns = len(titles)
        untitled = [""] * columns * (len(rows) - 1)
        sheet = Sheet(titles + untitled, None, height, columns, sharex=True, sharey=True)
        for ax in sheet.axes:  # or else the layout leaves too little room for the titles
            ax.set_anchor("N")
        leftmost = sheet.axes[::columns]
        for ax, name in zip(leftmost, rows, strict=True):
            ax.set_ylabel(plain(name), size=8)
        return sheet

    def panels(self, contents: Iterable, x: Labels, y: Labels) -> Iterator[tuple[Axes, Any]]:
        """Each panel with its content, once the panel's axes are named.

        A name that all panels share is written only at the edge of the sheet.
        """
        pairs = zip(self.axes, contents, strict=True)
        for i, (ax, content) in enumerate(pairs):
            is_lowest = i + self.columns >= len(self.axes)
            is_leftmost = i % self.columns == 0
            ax.set_xlabel(_axis_label(x, i, at_edge=is_lowest))
            ax.set_ylabel(_axis_label(y, i, at_edge=is_leftmost))
            yield ax, content

    def scale(self, shaded: Any, label: str, **options: Any) -> None:
        """Add a colour bar, by default beside all the panels."""
        usual: Any = {"ax": self.axes, "aspect": 30, "pad": 0.02}
        self.figure.colorbar(shaded, label=plain(label), **usual | options)

    def with_legend(self, handles: Mapping, edge: str = "upper", **options: Any) -> Figure:
        """The finished figure. A lone series needs no legend."""
        labels = [plain(name) for name in handles]
        if len(labels) <= 1:
            return self.figure
        if self.ax:
            self.ax.legend(handles.values(), labels)
        else:
            usual: Any = {"loc": f"outside {edge} center", "ncols": _legend_columns(labels)}
            self.figure.legend(handles.values(), labels, **usual | options)
        return self.figure


def _axis_label(labels: Labels, panel: int, at_edge: bool) -> str:
    if not isinstance(labels, str):
        return plain(labels[panel])
    return plain(labels) if at_edge else ""


def _legend_columns(labels: list[str]) -> int:
    entries = len(labels)
    characters = sum(map(len, labels))
    if entries <= LEGEND_ROW_ENTRIES and characters <= LEGEND_ROW_CHARACTERS:
        return entries
    return LEGEND_COLUMNS


def looks_of(tables: Iterable[pd.DataFrame]) -> dict[Any, Look]:
    """For each column of any table: a colour, a marker, and how many earlier ones have both.

    Exact answers are black and have no marker, to set them apart from estimates.
    """
    names = [name for table in tables for name in table.columns]
    palette = cycle(zip(PALETTE, MARKERS, strict=True))
    uses: Counter[str] = Counter()
    looks = {}
    for name in dict.fromkeys(names):
        is_exact = str(name).lower().startswith(("exact", "bayes"))
        colour, marker = (INK, "") if is_exact else next(palette)
        looks[name] = colour, marker, uses[colour]
        uses[colour] += 1
    return looks


def square(ax: Axes, cell: Any, side: float = 1, **look: Any) -> Any:
    """Draw a square around the centre of a cell."""
    x, y = cell
    corner = x - side / 2, y - side / 2
    return ax.add_patch(Rectangle(corner, side, side, **look))


def mark(ax: Axes, points: Any, marker: Any, size: float, colour: str, **look: Any) -> Any:
    """Put a marker on one point ``(x, y)`` or on several, above any lines."""
    x, y = np.reshape(points, (-1, 2)).T
    return ax.scatter(x, y, size, colour, marker=marker, zorder=4, **look)


def name_rows(ax: Axes, names: Collection) -> None:
    """Write a name beside each row, from row 0 at the top."""
    rows = len(names)
    ax.set_yticks(range(rows), map(plain, names))
    ax.set_ylim(rows - 0.5, -0.5)


def centred(ax: Axes, at: Any, text: str, **look: Any) -> None:
    """Write in the middle of a cell."""
    x, y = at
    ax.text(x, y, text, ha="center", va="center", **look)


def plain(label: object) -> str:
    """Keep a user's label as text: Matplotlib reads what lies between two dollars as math."""
    return str(label).replace("$", r"\$")
