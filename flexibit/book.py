"""How a notebook hands its figures and numbers to the prose. Only the book needs this."""

from __future__ import annotations

from pathlib import Path

from matplotlib.figure import Figure
from myst_nb import glue

CHECKOUT = Path(__file__).parent.parent
"""Where the chapters find their data, whichever folder they are run from."""


def show(figure: Figure, name: str, live: bool = False) -> None:
    """Display a figure under a name, by which a caption and the figure tests know it.

    A ``live`` one comes from training that has just run, so it differs a little between machines.
    """
    glue(name, figure, display=True)


def quote(**numbers: str) -> None:
    """Make formatted numbers available to the prose, as ``{glue:text}`name```."""
    for name, text in numbers.items():
        glue(name, text, display=False)
