"""Planning as inference: a small probabilistic programming language, and planners built on it."""

from .language.choices import (
    Weighted,
    categorical,
    condition,
    draw,
    factor,
    flip,
    mem,
    observe,
    partial_credit,
    random_integer,
    uniform_draw,
)
from .language.inference import infer
from .language.posterior import NotConverged, NotFound, Posterior, expectation
from .listworld import ListWorld
from .planner import Plans, plan
from .problem import PlanWorld
from .tabular import TableWorld

__all__ = [
    "ListWorld",
    "NotConverged",
    "NotFound",
    "PlanWorld",
    "Plans",
    "Posterior",
    "TableWorld",
    "Weighted",
    "categorical",
    "condition",
    "draw",
    "expectation",
    "factor",
    "flip",
    "infer",
    "mem",
    "observe",
    "partial_credit",
    "plan",
    "random_integer",
    "uniform_draw",
]
