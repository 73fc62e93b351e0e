"""Planning as inference: a small probabilistic programming language, and planners built on it."""

from .choices import (
    Weighted,
    categorical,
    condition,
    draw,
    factor,
    flip,
    partial_credit,
    random_integer,
    uniform_draw,
)
from .inference import infer
from .listworld import ListWorld
from .planner import plan
from .plans import Plans
from .posterior import NotFound, Posterior
from .problem import PlanWorld
from .tabular import TableWorld

__all__ = [
    "ListWorld",
    "NotFound",
    "PlanWorld",
    "Plans",
    "Posterior",
    "TableWorld",
    "Weighted",
    "categorical",
    "condition",
    "draw",
    "factor",
    "flip",
    "infer",
    "partial_credit",
    "plan",
    "random_integer",
    "uniform_draw",
]
