"""The one look that all figures share."""

from __future__ import annotations

import io
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.figure import Figure

# Okabe and Ito's palette, which colour-blind readers can tell apart.
BLUE, ORANGE, GREEN, PINK, SKY, RED = (
    "#0072B2",
    "#E69F00",
    "#009E73",
    "#CC79A7",
    "#56B4E9",
    "#D55E00",
)
INK, GREY, PALE = "#222222", "#777777", "#E8E8E8"
PALETTE = BLUE, ORANGE, GREEN, PINK, SKY, RED
MARKERS = "osD^vP"
SHADES = "Blues"
WIDTH = 7.6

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

    def _repr_png_(self) -> bytes:
        png = io.BytesIO()
        self.savefig(png, format="png", metadata={"Software": None})
        return png.getvalue()


def canvas(
    rows: int, columns: int, height: float, width: float = WIDTH, **options: Any
) -> tuple[Figure, np.ndarray]:
    """A figure and its axes ``[rows, columns]``. It is opaque, so that it reads on a dark page."""
    figure = Picture(figsize=(width, height), dpi=120, layout="constrained", facecolor="white")
    return figure, figure.subplots(rows, columns, squeeze=False, **options)


def plain(label: object) -> str:
    """Keep a user's label as text: Matplotlib reads what lies between two dollars as math."""
    return str(label).replace("$", r"\$")


def is_truth(name: object) -> bool:
    """Exact answers are always drawn in black, to set them apart from estimates."""
    return str(name).lower().startswith(("exact", "bayes"))
