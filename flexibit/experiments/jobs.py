"""One run of an experiment, and all that determines it."""

from __future__ import annotations

import hashlib
import json
import time
from collections.abc import Callable, Iterable
from dataclasses import asdict, dataclass, replace
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
import pandas as pd

from ..data.trajectories import Trajectories
from ..masking import Scheme
from ..network.learning import batches, objectives
from ..network.model import Model
from ..network.recipe import Recipe
from ..network.training import starting_model, train

Rows = list[dict[str, Any]]
Data = Callable[[int, int], tuple[Trajectories, Trajectories | None]]
"""From a size and a seed, the episodes to train on, and any to stop by."""
PROBE = 0.02  # the share of a run's data that its fingerprint is taken on


@dataclass(frozen=True, eq=False)
class Job:
    """Train a model if there are data, and then measure it, or the parent's, or none.

    Attributes:
        measure: from that model and the ``settings``, rows for a table.
        settings: plain data.
        size: of the data, where that is free.
        seed: of the data, the weights and the masks.
        parent: the job whose model this one starts from.
        keep: keep the model.
        about: plain data that tell it from other jobs, where nothing else here does.
    """

    measure: Callable[..., Rows]
    settings: dict[str, Any]
    data: Data | None = None
    size: int = 0
    scheme: str | Scheme = "flexible"
    recipe: Recipe | None = None
    splice: bool = False
    seed: int = 0
    parent: Job | None = None
    keep: bool = False
    about: Any = None

    def run(self, model: Model | None, device: str = "cpu") -> tuple[Rows, Model | None]:
        if self.data is None:
            return self.measure(model, **self.settings), None
        data, validation = self.data(self.size, self.seed)
        began = time.thread_time()
        options: dict[str, Any] = {"splice": self.splice, "seed": self.seed, "progress": False}
        options |= {"validation": validation, "init": model, "recipe": self.recipe}
        model = train(data, self.scheme, device=device, **options)
        if model.about["interrupted"]:
            raise KeyboardInterrupt  # half a run must never be kept as a whole one
        facts = {"best_step": model.about["best_step"], "training_s": time.thread_time() - began}
        rows = [row | facts for row in self.measure(model, **self.settings)]
        return rows, model if self.keep else None

    def _probed(self) -> tuple[Model | None, dict[str, Any], float]:
        """Its untrained model, its settled recipe, and the checksum of its first batch."""
        init = self.parent._probed()[0] if self.parent else None
        if self.data is None:
            return init, {}, 0
        return _probe(self.data, self.size, self.scheme, self.recipe, init)

    @cached_property
    def fingerprint(self) -> tuple[str, float]:
        """A digest of its recipe and settings, and a checksum of its data, masks and inputs.

        No name in the code is part of either. The checksum's last digits depend on the processor.
        """
        _, recipe, checksum = self._probed()
        parent, inherited = self.parent.fingerprint if self.parent else ("", 0)
        plain = [self.settings, self.size, recipe, self.splice, self.seed, self.about, parent]
        return digest(plain), checksum + inherited

    @cached_property
    def key(self) -> str:
        """The name under which its result is kept."""
        name = getattr(self.measure, "func", self.measure).__name__
        return digest([name, self.keep, self.fingerprint[0], f"{self.fingerprint[1]:.7g}"])


Batch = Iterable[tuple[dict[str, Any], Job]]
"""Jobs, each with the labels that its rows get. A job labelled ``ship`` gives a shipped model."""
Read = Callable[[str], pd.DataFrame]
"""Gives a stage the table of an earlier one, by name."""


def digest(plain: Any) -> str:
    return hashlib.sha256(json.dumps(plain, sort_keys=True).encode()).hexdigest()[:16]


def checksum(table: np.ndarray) -> float:
    """A number that moves with any column of ``[..., columns]``, whatever its scale."""
    rows = np.nan_to_num(table.reshape(-1, table.shape[-1]).astype(float), nan=-1)
    weights = np.random.default_rng(0).random(rows.shape)
    sizes = np.log1p(abs(rows * weights).mean(0) * 100)
    return float(sizes.sum() + (np.tanh(rows) * weights).mean())


@lru_cache(maxsize=512)
def _probe(
    source: Data, size: int, scheme: str | Scheme, recipe: Recipe | None, init: Model | None
) -> tuple[Model, dict[str, Any], float]:
    """Go as far as the first batch of a run, on a few of its episodes, repeated."""
    few, validation = _few(source, size)
    episodes = min(size, 1000) if size else len(few)
    data = few.select(np.arange(episodes) % len(few))
    hold_out = None if validation is None else 0
    recipe = Recipe.for_data(data, scheme, recipe=recipe, init=init, hold_out=hold_out)
    model = starting_model(data, recipe, init, 0)
    total = checksum(few.cells)
    for term in objectives(scheme, recipe):
        small, rng = replace(recipe, batch=64), np.random.default_rng(0)
        first = next(batches(model, data.conform(model.schema), term, small, rng))
        total += checksum(first.features) + checksum(first.targets) + len(model.head.bias)
    return model, asdict(recipe), total


@lru_cache(maxsize=16)
def _few(source: Data, size: int) -> tuple[Trajectories, Trajectories | None]:
    return source(round(PROBE * size + 0.5), 0)
