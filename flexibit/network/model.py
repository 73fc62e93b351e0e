"""The model. It is built from a schema and knows nothing of any world."""

from __future__ import annotations

from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn

from ..data.schema import Factor, Schema, as_label
from ..data.snippets import END, REWARD, Snippets
from ..heads import Head, Labels, Scale, head_of
from ..predictor import Beliefs, make_certain
from . import storage
from .backbones import Block, Shape, linear, norm
from .encoding import MAX_ATOMS, Encoding, plain_width


class Model(nn.Module):
    """FlexiBiT. Make one with :func:`train` or :func:`load`.

    Attributes:
        schema: its factors, and how the episodes that it learned from run.
        context: the most timesteps that it sees at once.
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
        self.skills: frozenset[str] = frozenset()
        self.history = pd.DataFrame()
        self.about: dict[str, Any] = {}
        self.heads: dict[int, Head] = {
            column: head_of(factor, shape.components, len(encoding.atoms.get(factor.name, ())))
            for column, factor in enumerate(schema.factors)
        }
        factors = sum(head.width for head in self.heads.values())
        paid = Factor("reward", "state", encoding.rewards)
        self.heads |= {END: Labels(2), REWARD: head_of(paid, shape.components)}
        self.widths = [head.width for head in self.heads.values()]
        self.unanchored = torch.zeros(len(self.heads), 2 + MAX_ATOMS)
        self.unanchored[:, 1] = 1
        for name, atoms in encoding.atoms.items():
            self.unanchored[schema.index(name), 2 : 2 + len(atoms)] = torch.tensor(atoms)

        # Inputs other than tokens start at zero, so a model ignores those that it is never shown.
        rng, tokens = torch.Generator().manual_seed(seed), sum(map(plain_width, schema.factors))
        blank = Snippets.of(np.full((1, 1, len(schema.factors)), np.nan))
        self.embed = linear(tokens + 3, shape.width, 0.3, rng)
        self.embed.weight.data[:, tokens:] = 0
        _widen(self.embed, encoding.features(schema, blank).shape[-1], shape.width)
        self.position = nn.Parameter(0.1 * torch.randn(context, shape.width, generator=rng))
        self.backbone = nn.ModuleList(Block(shape, context, rng) for _ in range(shape.layers))
        self.head = linear(shape.width, factors, 0.02, rng)
        _widen(self.head, shape.width, sum(self.widths))
        self.head.bias = nn.Parameter(torch.zeros(sum(self.widths)))

    def forward(self, features: Tensor, wanted: Tensor | None = None) -> Tensor:
        """From ``[B, T, features]`` to the outputs of every head, ``[B, T, outputs]``.

        Training saves time by naming the ``wanted`` ones of the B * T rows: those with a target.
        """
        x = self.embed(features) + self.position[: features.shape[1]]
        *early, last = self.backbone
        for block in early:
            x = block(x)
        return self.head(norm(last(x, wanted)))

    def features(self, evidence: Snippets) -> Tensor:
        features = self.encoding.features(self.schema, evidence)
        return torch.from_numpy(features).to(self.position.device)

    def anchors(self, features: Tensor) -> Tensor:
        """From ``[..., features]`` to ``[..., heads, 2 + MAX_ATOMS]``, which the heads read."""
        found = self.unanchored.to(features.device).repeat(*features.shape[:-1], 1, 1)
        if columns := [self.schema.index(name) for name in self.encoding.drifts]:
            found[..., columns, :2] = features[..., -2 * len(columns) :].unflatten(-1, (-1, 2))
        return found

    def scale(self, column: int) -> Scale:
        """What a head's standardised numbers stand for."""
        if isinstance(self.heads[column], Labels):
            return 0.0, 1.0
        values = self.encoding.values
        return (
            self.encoding.reward if column == REWARD else values[self.schema.factors[column].name]
        )

    @property
    def partial_states(self) -> bool:
        return "partial" in self.skills

    @property
    def reward(self) -> Factor | None:
        """What its beliefs about rewards range over, if it has learned any."""
        return (
            Factor("reward", "state", self.encoding.rewards) if "rewards" in self.skills else None
        )

    @property
    def spreads(self) -> dict[str, float]:
        """The deviation, in the training data, of each number that has more than a few values."""
        spreads = {name: deviation for name, (_, deviation) in self.encoding.values.items()}
        is_real = self.encoding.rewards is None and self.schema.best_return is not None
        return spreads | ({"return_to_go": self.encoding.returns[1]} if is_real else {})

    @torch.no_grad()
    def predict(self, evidence: Snippets) -> Beliefs:
        """A distribution for every token. Unlike :func:`marginals`, this refuses nothing.

        Args:
            evidence: B snippets, with NaN for all that is hidden.

        Returns:
            Beliefs as :meth:`Predictor.predict` describes them, in the user's units.
        """
        size = max(2560 // evidence.steps, 1)  # small batches stay in the processor's cache
        parts = [evidence[row : row + size] for row in range(0, len(evidence), size)]
        answers = [(self(each), self.anchors(each)) for each in map(self.features, parts)]
        outputs, anchors = (torch.cat(each).cpu().double() for each in zip(*answers, strict=True))
        found = {
            column: head.belief(output, anchors[:, :, column], self.scale(column))
            for (column, head), output in zip(
                self.heads.items(), outputs.split(self.widths, -1), strict=True
            )
        }
        beliefs = Beliefs((name, found[column]) for column, name in enumerate(self.schema.names))
        if "ends" in self.skills:
            beliefs.ends = found[END]
            beliefs.ends[must_go_on(self.schema, evidence)] = 1, 0
        beliefs.rewards = found[REWARD] if self.reward else None
        return make_certain(self.schema, beliefs, evidence)

    def describe(self) -> dict[str, Any]:
        """Everything about the model but its weights."""
        parts = {name: asdict(getattr(self, name)) for name in ("schema", "encoding", "shape")}
        return parts | {
            "context": self.context,
            "skills": sorted(self.skills),
            "about": self.about,
            "history": self.history.reset_index().to_dict("list"),
        }

    def to_bytes(self) -> bytes:
        return storage.pack(self.describe(), self.state_dict())

    @staticmethod
    def from_bytes(content: bytes, name: str = "The model") -> Model:
        return storage.unpack(content, name, _rebuild)

    def save(self, path: str | Path) -> None:
        """Write one safetensors file. If that fails, any file already there is left whole.

        Args:
            path: where to. Missing folders are made.
        """
        storage.write_whole(storage.place_for(path), self.to_bytes())

    def __repr__(self) -> str:
        size = sum(weight.numel() for weight in self.parameters())
        return f"Model({', '.join(self.schema.names)}; {self.context} steps; {size:,} weights)"


def must_go_on(schema: Schema, evidence: Snippets) -> np.ndarray:
    """Boolean ``[B, T]``: the steps after which the evidence shows that there is more."""
    valid, t = evidence.valid, np.arange(evidence.steps)
    there = valid.any(-1) | evidence.stops
    later = t < np.where(there, t, 0).max(1, keepdims=True)
    later |= evidence.timestep[:, None] + t < evidence.goal_step[:, None]
    return later | schema.final_state & valid[:, :, ~schema.is_state].any(-1)


def _padded(weight: Tensor, shape: tuple[int, ...]) -> Tensor:
    out = weight.new_zeros(shape)
    out[tuple(map(slice, weight.shape))] = weight
    return out


def _widen(layer: nn.Linear, inputs: int, outputs: int) -> None:
    """Give a layer more inputs or outputs, whose weights are zero."""
    layer.weight = nn.Parameter(_padded(layer.weight.data, (outputs, inputs)))
    layer.in_features, layer.out_features = inputs, outputs


def _rebuild(described: dict[str, Any], weights: dict[str, Tensor]) -> Model:
    def tuples(fields: dict[str, Any]) -> dict[str, Any]:  # JSON has only lists
        return {name: as_label(value) for name, value in fields.items()}

    schema, encoding = tuples(described["schema"]), tuples(described["encoding"])
    schema["factors"] = tuple(Factor(**tuples(factor)) for factor in schema["factors"])
    encoding |= {name: tuples(encoding.get(name, {})) for name in ("values", "drifts", "atoms")}
    shape = Shape(**described["shape"])
    model = Model(Schema(**schema), Encoding(**encoding), described["context"], shape)
    for name in "embed.weight", "head.weight", "head.bias":  # older files have fewer of these
        weights[name] = _padded(weights[name], model.get_parameter(name).shape)
    model.load_state_dict(weights)
    model.skills, model.about = frozenset(described["skills"]), described["about"]
    model.history = pd.DataFrame(described["history"]).set_index("step")
    return model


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
    content = storage.find(name).read_bytes()
    return Model.from_bytes(content, repr(str(name))).to(checked_device(device))


def checked_device(device: str | torch.device) -> torch.device:
    if torch.device(device).type == "cuda" and not torch.cuda.is_available():
        raise ValueError(f"device={str(device)!r} was asked for, but torch finds no CUDA device")
    return torch.device(device)
