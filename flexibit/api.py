"""The names that ``import flexibit as fb`` offers."""

from .data.schema import Factor, Schema
from .data.snippets import Mask
from .data.trajectories import Trajectories
from .evaluation import evaluate, excess
from .exact import Exact
from .experiments.own_data import sweep
from .markov import Counted
from .network.backbones import Shape
from .network.model import Model, load
from .network.recipe import Recipe
from .network.training import train
from .predictor import ImpossibleEvidence, Predictor
from .queries.imputing import impute
from .queries.joint import sample
from .queries.likelihood import log_likelihood, surprise
from .queries.marginal import marginals
from .queries.query import Query, queries_from
from .queries.report import compare
from .queries.rollouts import rollout
from .queries.search import backward, beam_search
from .worlds.doorkey.world import DoorKey
from .worlds.tables import Tables

__all__ = [
    "Counted",
    "DoorKey",
    "Exact",
    "Factor",
    "ImpossibleEvidence",
    "Mask",
    "Model",
    "Predictor",
    "Query",
    "Recipe",
    "Schema",
    "Shape",
    "Tables",
    "Trajectories",
    "backward",
    "beam_search",
    "compare",
    "evaluate",
    "excess",
    "impute",
    "load",
    "log_likelihood",
    "marginals",
    "queries_from",
    "rollout",
    "sample",
    "surprise",
    "sweep",
    "train",
]
