"""FlexiBiT: every question about a trajectory is a mask, and one model answers them all."""

from . import masks
from .evaluation import evaluate, excess
from .exact import Exact
from .joint import log_likelihood, sample
from .markov import Counted
from .masks import Mask
from .model import Model, Shape
from .predictor import ImpossibleEvidence, Predictor
from .queries import Query, marginals, queries_from
from .rollouts import rollout
from .schema import Factor, Schema
from .search import backward, beam_search
from .storage import load
from .training import Recipe, train
from .trajectories import Trajectories
from .worlds.doorkey import DoorKey
from .worlds.tables import Tables

__version__ = "0.1.0"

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
    "evaluate",
    "excess",
    "load",
    "log_likelihood",
    "marginals",
    "masks",
    "queries_from",
    "rollout",
    "sample",
    "train",
]
