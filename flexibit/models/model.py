"""The core's network, with all that it has learned of its data and of itself.

The chapter is *The model and a training run*.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch

from ..continuous.baseline import STILL
from ..continuous.normals import Normals
from ..core import model as core
from ..core.data import Column, Positions, check_integer
from ..core.distributions import Distribution
from ..core.features import Feature
from ..core.transformer import Attention, Transformer, norm
from ..data.calendar import Calendar
from ..data.schema import Schema
from ..data.snippets import Snippets
from ..episodes.beliefs import Beliefs
from ..episodes.sight import Sight
from ..episodes.wrapper import EpisodePredictor
from ..masks.grid import must_go_on
from . import storage
from .backbones import Shape


class Inspection(NamedTuple):
    """What :meth:`Model.inspect` gives.

    Attributes:
        hidden: ``[B, layers + 1, T, width]``: the embedding, and then each block's output. A
            backbone of your own counts as one block.
        attention: ``[B, layers, heads, T, T]``: the weight that each step gives each other step.
            It is None unless the backbone is ``"transformer"`` or ``"causal"``.
    """

    hidden: np.ndarray
    attention: np.ndarray | None


class Model(core.Model):
    """FlexiBiT. Make one with :func:`train` or :func:`load`.

    Attributes:
        schema: its factors, and how the episodes that it learned from run.
        context: the most steps that it sees at once.
        reach: the most timesteps that those may span.
        memory: the steps that it acts on, the present one included. You may set it.
        acting_span: the longest memory with which it acts on states alone. With a longer one it
            looks at its earlier actions too.
        clock: whether it is told each step's timestep.
        calendar: the time step of its data, their origin and their seasons.
        ranges: by name, the least and the greatest of each real-valued factor in its data.
        tolerances: by name, how far off a real value or the return may be and still count.
        shape: the kind and size of its network.
        skills: the kinds of question that it was trained on, as ``episodes.skills`` lists them.
        history: the losses along the last training run, by step.
        about: how it was trained.
    """

    kind = "Model"  # in its file
    schema: Schema
    shape: Shape

    def __init__(
        self,
        schema: Schema,
        features: Sequence[Feature],
        distributions: Mapping[Column, Distribution],
        context: int,
        shape: Shape,
        seed: int = 0,
    ) -> None:
        super().__init__(schema, features, distributions, context, shape, seed)
        self.reach = context
        self.memory = context
        self.acting_span = 0
        self.clock = True
        self.calendar = Calendar()
        self.ranges: dict[str, tuple[float, float]] = {}
        self.tolerances: dict[str, float] = {}
        self.skills: frozenset[str] = frozenset()
        self.history = pd.DataFrame(index=pd.Index([], name="step"))
        self.about: dict[str, Any] = {}

    def feature(self, name: str) -> Any:
        """The input feature of that name, or None."""
        return next((feature for feature in self.features if feature.name == name), None)

    @property
    def partial_states(self) -> bool:
        return "partial" in self.skills

    @property
    def sight(self) -> Sight:
        if check_integer("memory", self.memory) > self.context:
            raise ValueError(f"memory={self.memory} is past this model's context, {self.context}")
        # Only a model whose windows skip steps has also been trained with its clock hidden.
        skips = self.reach > self.context
        clock_limit = self.schema.longest if skips and self.schema.longest else math.inf
        return Sight(
            self.schema,
            self.skills,
            self.context,
            self.reach,
            self.memory,
            self.acting_span,
            clock_limit,
        )

    @property
    def wrapper(self) -> EpisodePredictor:
        constants = []
        forecasts = self.feature("baseline")
        if forecasts is not None:
            pairs = zip(forecasts.numbers.columns, forecasts.baselines.each, strict=True)
            still = [column for column, baseline in pairs if baseline.stride <= STILL]
            constants = [column for column in still if column in self.schema.state_columns]
        return EpisodePredictor(self, self.sight, self.calendar, self.tolerances, constants)

    def _as_shown(self, evidence: Any) -> Snippets:
        evidence = Snippets.extending(evidence)
        return evidence if self.clock else replace(evidence, clock=np.zeros(len(evidence), bool))

    def predict_at(
        self, evidence: Any, at: Positions, columns: Sequence[Column]
    ) -> list[np.ndarray]:
        """For each column, the beliefs ``[N, parameters]`` at these N positions."""
        evidence = self._as_shown(evidence)
        beliefs = super().predict_at(evidence, at, columns)
        if "ends" in columns:  # an episode cannot end before a step that is shown
            beliefs[columns.index("ends")][must_go_on(self.schema, evidence)[at]] = (1, 0)
        return beliefs

    def predict(self, evidence: Snippets) -> Beliefs:
        """A distribution for every token. Unlike :func:`marginals`, this refuses nothing.

        Args:
            evidence: B snippets, with NaN for all that is hidden.

        Returns:
            Beliefs as :meth:`Predictor.predict` describes them, in the user's units.
        """
        everywhere = Positions.where(np.ones(evidence.times.shape, bool))
        columns = list(self.distributions)
        by_column = {}
        beliefs = self.predict_at(evidence, everywhere, columns)
        for column, belief in zip(columns, beliefs, strict=True):
            distribution = self.distributions[column]
            if isinstance(distribution, Normals):
                belief = distribution.in_own_units(belief).belief()
            by_column[column] = belief.reshape(*evidence.times.shape, -1)
        return Beliefs(self.schema, by_column).sure_of(evidence)

    @torch.no_grad()
    def inspect(self, evidence: Snippets) -> Inspection:
        """Look inside the network.

        Args:
            evidence: B snippets of at most ``context`` steps, with NaN for all that is hidden.

        Returns:
            The hidden states and the attention weights.
        """
        x = self.embedding(self.encode(self._as_shown(evidence)))
        hidden = [x]
        attention = []
        for block in self.backbone if isinstance(self.backbone, Transformer) else [self.backbone]:
            if isinstance(self.backbone, Transformer) and isinstance(block.mix, Attention):
                weights, _ = block.mix.weights_and_values(norm(x))
                attention.append(weights.unflatten(0, (len(x), -1)))
            x = block(x)
            hidden.append(x)
        return Inspection(stacked(hidden), stacked(attention) if attention else None)

    def save(self, path: str | Path) -> None:
        """Write one safetensors file. If that fails, any file already there is left whole.

        Args:
            path: where to. Missing folders are made.
        """
        storage.write_whole(storage.place_for(path), self.to_bytes())

    def to_bytes(self) -> bytes:
        return storage.pack(storage.describe(self), self.state_dict())

    def __repr__(self) -> str:
        names = self.schema.names
        for name, (low, high) in self.ranges.items():
            names[self.schema.index(name)] += f" (from {low:.3g} to {high:.3g})"
        facts = [", ".join(names), f"{self.context} steps"]
        if self.reach > self.context:
            facts[-1] += f" within {self.reach}"
        if self.calendar.seasons:
            seasons = " and ".join(f"{season:g}" for season in self.calendar.seasons)
            facts.append(f"seasons of {seasons} steps")
        if self.schema.actions:
            facts.append(f"memory {self.memory}")
        facts.append(f"{sum(weight.numel() for weight in self.parameters()):,} weights")
        return f"{type(self).__name__}({'; '.join(facts)})"


def stacked(by_layer: list[torch.Tensor]) -> np.ndarray:
    return torch.stack(by_layer, 1).cpu().numpy()


def checked_device(device: str | torch.device) -> torch.device:
    try:
        return torch.zeros(1, device=device).device
    except (AssertionError, RuntimeError, ImportError) as error:
        raise ValueError(f"device={str(device)!r} was asked for, but torch finds none") from error
