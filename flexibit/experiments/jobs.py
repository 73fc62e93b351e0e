"""One run of an experiment, and all that determines it. The chapter is *Reproducing*."""

import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pandas as pd

from ..masks import Scheme
from ..models.model import Model
from ..models.recipe import Recipe
from ..models.training import train
from .fingerprints import Data, Probe, digest, probe

Rows = list[dict[str, Any]]


@dataclass(frozen=True, eq=False)
class Job:
    """Train a model if there are data, and then measure it, or the parent's, or none.

    Attributes:
        measure: from that model and the ``settings``, rows for a table.
        settings: plain data.
        size: of the data, where that is free.
        seed: of the data, the weights and the masks.
        parent: the job whose model this one starts from. It must train one, and ``keep`` it.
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

    def __post_init__(self) -> None:
        if self.parent is None:
            return
        if self.parent.data is not None and not self.parent.keep:
            raise ValueError("A job starts from its parent's model, so the parent needs keep=True")
        if self.parent.data is None and self.data is not None:
            raise ValueError("A job starts from its parent's model, and this parent trains none")

    def run(self, model: Model | None, device: str = "cpu") -> tuple[Rows, Model | None]:
        if self.data is None:
            return self.measure(model, **self.settings), None
        data, validation = self.data(self.size, self.seed)
        began = time.thread_time()
        model = train(
            data,
            self.scheme,
            validation=validation,
            init=model,
            splice=self.splice,
            recipe=self.recipe,
            seed=self.seed,
            device=device,
            progress=False,
        )
        if model.about["interrupted"]:
            raise KeyboardInterrupt  # half a run must never be kept as a whole one
        facts = {"best_step": model.about["best_step"], "training_s": time.thread_time() - began}
        rows = [row | facts for row in self.measure(model, **self.settings)]
        return rows, model if self.keep else None

    def _probe(self) -> Probe:
        init = self.parent._probe().model if self.parent else None
        if self.data is None:
            return Probe(init, {}, 0)
        return probe(self.data, self.size, self.scheme, self.recipe, init)

    @cached_property
    def fingerprint(self) -> tuple[str, float]:
        """A digest of its recipe and settings, and a checksum of how its training begins.

        Neither depends on what the functions in ``measure``, ``data`` and ``scheme`` are called.
        The checksum's last digits depend on the processor.
        """
        _, recipe, checksum = self._probe()
        parent_digest, parent_checksum = self.parent.fingerprint if self.parent else ("", 0)
        plain = [
            self.settings,
            self.size,
            recipe,
            self.splice,
            self.seed,
            self.about,
            parent_digest,
        ]
        return digest(plain), checksum + parent_checksum

    @cached_property
    def key(self) -> str:
        """The name under which its result is kept.

        Beside the fingerprint, it has the name of ``measure``, so renaming that runs the job again.
        """
        name = getattr(self.measure, "func", self.measure).__name__
        return digest([name, self.keep, self.fingerprint[0], f"{self.fingerprint[1]:.7g}"])


Jobs = Iterable[tuple[dict[str, Any], Job]]
"""Jobs, each with the labels that its rows get. A job labelled ``ship`` gives a shipped model."""
Read = Callable[[str], pd.DataFrame]
"""Gives a stage the table of an earlier one, by name."""
