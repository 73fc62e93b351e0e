"""The names that ``import flexibit as fb`` offers."""

from .data.schema import Factor, Schema
from .data.snippets import Mask
from .data.trajectories import Trajectories
from .evaluation import evaluate, excess
from .exact import Exact
from .experiments.own_data import sweep
from .markov import Counted
from .network.backbones import Shape
from .network.improving import improve
from .network.model import Model, load
from .network.recipe import Recipe
from .network.training import train
from .predictor import ImpossibleEvidence, Predictor
from .queries.chances import probability
from .queries.events import ever, never
from .queries.imputing import impute
from .queries.joint import sample
from .queries.likelihood import log_likelihood, surprise
from .queries.marginal import forecast, marginals
from .queries.query import Query, queries_from
from .queries.report import compare
from .queries.rollouts import rollout
from .queries.search import backward, beam_search
from .worlds.doorkey.world import DoorKey
from .worlds.tables import Tables

__all__ = [name for name in dir() if not name.startswith("_")]
