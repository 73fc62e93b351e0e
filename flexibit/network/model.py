"""The model. It is built from a schema and knows nothing of any world.

Its :class:`Encoding` turns a window into a vector for each slot, and the backbone mixes the slots.
One linear head then has outputs for every column, which that column's codec reads as a belief.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn

from ..data.schema import Factor, Schema, whole
from ..data.snippets import END, RETURN, REWARD, Snippets
from ..masking import must_go_on
from ..predictor import Abilities, Beliefs, make_certain
from . import storage
from .backbones import Block, Shape, linear, norm
from .codecs import Number, codec_of
from .encoding import Encoding, plain_width

ROWS = 2560  # the slots in one pass; small batches stay in the processor's cache


class Model(nn.Module):
    """FlexiBiT. Make one with :func:`train` or :func:`load`.

    Attributes:
        schema: its factors, and how the episodes that it learned from run.
        context: the most steps that it sees at once.
        reach: the most timesteps that those may span.
        memory: the steps that it acts on, the present one included. You may set it.
        clock: whether it is told each step's timestep.
        shape: the kind and size of its network.
        skills: the kinds of question that it was trained on. Others are refused.
        history: the losses along the last training run, by step.
        about: how it was trained.
    """

    def __init__(
        self, schema: Schema, encoding: Encoding, context: int, shape: Shape, seed: int = 0
    ) -> None:
        super().__init__()
        self.schema, self.encoding, self.context, self.shape = schema, encoding, context, shape
        self.reach, self.memory, self.clock = context, context, True
        self.skills: frozenset[str] = frozenset()
        self.history = pd.DataFrame()
        self.about: dict[str, Any] = {}
        widths = [codec.width for codec in encoding.codecs]
        self.outputs = [slice(*pair) for pair in pairwise(np.cumsum([0, *widths]))]  # by column

        # Inputs other than tokens start at zero, so a model ignores those that it is never shown.
        rng = torch.Generator().manual_seed(seed)
        blank = Snippets.of(np.full((1, 1, len(schema.factors)), np.nan))
        self.embed = linear(encoding.inputs(schema, blank)[0].shape[-1], shape.width, 0.3, rng)
        self.embed.weight.data[:, plain_width(schema.factors) :] = 0
        self.position = nn.Parameter(0.1 * torch.randn(context, shape.width, generator=rng))
        self.backbone = nn.ModuleList(Block(shape, context, rng) for _ in range(shape.layers))
        self.head = linear(shape.width, sum(widths), 0.02, rng)
        self.head.bias = nn.Parameter(torch.tensor([x for c in encoding.codecs for x in c.start]))
        self.float()  # whatever torch's default type is

    def forward(self, features: Tensor, wanted: Tensor | None = None) -> Tensor:
        """From ``[B, T, features]`` to the outputs for every column, ``[B, T, outputs]``.

        It saves time to name the ``wanted`` ones of the B * T slots: those that are asked about.
        """
        x = self.embed(features) + self.position[: features.shape[1]]
        *early, last = self.backbone
        for block in early:
            x = block(x)
        return self.head(norm(last(x, wanted)))

    def predict(self, evidence: Snippets) -> Beliefs:
        """A distribution for every token. Unlike :func:`marginals`, this refuses nothing.

        Args:
            evidence: B snippets, with NaN for all that is hidden.

        Returns:
            Beliefs as :meth:`Predictor.predict` describes them, in the user's units.
        """
        slots, columns = np.arange(evidence.times.size), range(len(self.outputs))
        found = self.predict_at(evidence, slots, columns)
        beliefs: list[Any] = [each.reshape(*evidence.times.shape, -1) for each in found]
        for column, skill in (END, "ends"), (REWARD, "rewards"):
            beliefs[column] = beliefs[column] if skill in self.skills else None
        return make_certain(Beliefs(self.schema, beliefs), evidence)

    @torch.no_grad()
    def predict_at(
        self, evidence: Snippets, slots: np.ndarray, columns: Sequence[int]
    ) -> list[np.ndarray]:
        """For each column, the beliefs at some of the B * T slots, which are in rising order."""
        size, parts = max(ROWS // evidence.steps, 1), []
        for first in range(0, len(evidence), size):
            some, own = evidence[first : first + size], slots - first * evidence.steps
            wanted = own[(own >= 0) & (own < some.times.size)]
            inputs, guess = self.encoding.inputs(self.schema, some, self.clock)
            found = self(*(torch.from_numpy(x).to(self.position.device) for x in (inputs, wanted)))
            parts.append((found.cpu(), torch.from_numpy(guess).flatten(0, 1)[wanted]))
        outputs, guesses = (torch.cat(each).double() for each in zip(*parts, strict=True))
        if "ends" in self.skills:  # an episode cannot end before a step that is shown
            outputs[must_go_on(self.schema, evidence).take(slots), self.outputs[END].start] = 1e30
        codecs = self.encoding.codecs
        return [codecs[c].belief(outputs[:, self.outputs[c]], guesses[:, c]) for c in columns]

    @property
    def partial_states(self) -> bool:
        return "partial" in self.skills

    @property
    def abilities(self) -> Abilities:
        """What the queries need to know. A tenth of a number's deviation is near enough."""
        if whole("memory", self.memory) > self.context:
            raise ValueError(f"memory={self.memory} is past this model's context, {self.context}")
        codecs, numbers = self.encoding.codecs, self.encoding.numbers
        real: Any = {self.schema.factors[column].name: numbers[column] for column in numbers}
        if isinstance(codecs[REWARD], Number) and self.schema.best_return is not None:
            real["return_to_go"] = codecs[RETURN]
        still = [c for c, number in numbers.items() if number.drift and number.drift.stride <= 1e-6]
        return Abilities(
            self.skills,
            [codec.head for codec in codecs],
            self.reach,
            self.memory,
            tolerances={name: number.deviation / 10 for name, number in real.items()},
            constants=[c for c in still if self.schema.factors[c].role == "state"],
            predict_at=self.predict_at,
        )

    def adopt(self, weights: Mapping[str, Tensor]) -> None:
        """Take the weights of a model that may have fewer inputs or outputs. New ones get zeros."""
        weights = dict(weights)
        for name in "embed.weight", "head.weight", "head.bias":
            padded = torch.zeros_like(self.get_parameter(name))
            padded[tuple(map(slice, weights[name].shape))] = weights[name]
            weights[name] = padded
        self.load_state_dict(weights)

    def describe(self) -> dict[str, Any]:
        """Everything about the model but its weights."""
        parts = {name: asdict(getattr(self, name)) for name in ("schema", "encoding", "shape")}
        parts |= {name: getattr(self, name) for name in ("context", "reach", "memory", "clock")}
        history = self.history.reset_index().to_dict("list")
        return parts | {"skills": sorted(self.skills), "about": self.about, "history": history}

    def save(self, path: str | Path) -> None:
        """Write one safetensors file. If that fails, any file already there is left whole.

        Args:
            path: where to. Missing folders are made.
        """
        storage.write_whole(storage.place_for(path), self.to_bytes())

    def to_bytes(self) -> bytes:
        return storage.pack(self.describe(), self.state_dict())

    @staticmethod
    def rebuild(described: Any, weights: dict[str, Tensor]) -> Model:
        """The reverse of :meth:`describe`."""
        schema, encoding = described["schema"], described["encoding"]
        schema = Schema(**schema | {"factors": tuple(Factor(**f) for f in schema["factors"])})
        *codecs, reward = map(codec_of, [*encoding["codecs"], encoding["reward"]])
        encoding = Encoding(**encoding | {"codecs": tuple(codecs), "reward": reward})
        model = Model(schema, encoding, described["context"], Shape(**described["shape"]))
        model.adopt(weights)
        model.reach, model.memory, model.clock = map(described.get, ("reach", "memory", "clock"))
        model.skills, model.about = frozenset(described["skills"]), described["about"]
        model.history = pd.DataFrame(described["history"]).set_index("step")
        return model

    def __repr__(self) -> str:
        size, names = sum(weight.numel() for weight in self.parameters()), self.schema.names
        for column, number in self.encoding.numbers.items():
            names[column] += " (usual from {:.3g} to {:.3g})".format(*number.usual)
        sight = f"{self.context} steps"
        sight += f" within {self.reach}" if self.reach > self.context else ""
        sight += f"; memory {self.memory}" if self.schema.actions else ""
        return f"Model({', '.join(names)}; {sight}; {size:,} weights)"


def load(name: str | Path, *, device: str | torch.device = "cpu") -> Model:
    """Open a model.

    Args:
        name: a shipped model (``"doorkey"``, ``"doorkey-best"``, ``"listworld"``, ``"maze"`` or
            ``"overcooked"``), or the path of a saved one.
        device: where to run it, such as ``"cuda"``.

    Returns:
        The model.

    Example:
        >>> fb.load("doorkey").context
        10
    """
    with storage.find(name).open("rb") as file:
        return storage.unpack(file, repr(str(name)), Model.rebuild).to(checked_device(device))


def checked_device(device: str | torch.device) -> torch.device:
    try:
        return torch.zeros(1, device=device).device
    except (AssertionError, RuntimeError, ImportError) as error:
        raise ValueError(f"device={str(device)!r} was asked for, but torch finds none") from error
