"""The bidirectional transformer. It is built from a schema and knows nothing of any world."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from .encoding import Encoding, width_of
from .predictor import Beliefs, make_certain
from .schema import Schema
from .trajectories import Snippets

MIN_DEVIATION = 0.02  # of a standardised value; without a floor, sure targets swamp the loss


@dataclass(frozen=True)
class Shape:
    """The size of the network."""

    layers: int = 2
    width: int = 64
    heads: int = 4
    hidden: int = 256

    def __post_init__(self) -> None:
        if min(self.layers, self.width, self.heads, self.hidden) < 1 or self.width % self.heads:
            raise ValueError(f"{self} needs positive sizes, and heads that divide the width")


def _normal(rng: torch.Generator, deviation: float, *size: int) -> nn.Parameter:
    """Weights come from our own generator: torch's layers would draw from the global one."""
    return nn.Parameter(deviation * torch.randn(size, generator=rng))


class Block(nn.Module):
    """Self-attention over all timesteps, then a small network at each one."""

    def __init__(self, shape: Shape, context: int, rng: torch.Generator) -> None:
        super().__init__()
        width, self.heads = shape.width, shape.heads
        self.qkv = _normal(rng, width**-0.5, 3 * width, width)
        self.mix = _normal(rng, 0.02, width, width)
        self.up = _normal(rng, width**-0.5, shape.hidden, width)
        self.down = _normal(rng, 0.02, width, shape.hidden)
        # A learned bias on attention, by the offset between two steps. The heads start out looking
        # one step back, one step ahead, nearby and everywhere.
        habits = torch.tensor([[-1, 1.5], [1, 1.5], [0, 0.4], [0, 0]]).repeat(shape.heads, 1)
        centre, sharpness = habits[: shape.heads].split(1, dim=1)
        offsets = torch.arange(1 - context, context)
        self.by_offset = nn.Parameter(-sharpness * (offsets - centre).abs())

    def matrices(self) -> list[Tensor]:
        return [self.qkv, self.mix, self.up, self.down]

    def forward(self, x: Tensor) -> Tensor:
        """``[T, B, width]`` in and out. With time first, splitting the heads needs no copy."""
        T, B, width = x.shape
        x = x.view(T * B, width)
        normed = F.layer_norm(x, [width])
        q, k, v = (
            F.linear(normed, weight).view(T, B * self.heads, -1).transpose(0, 1)
            for weight in self.qkv.chunk(3)
        )  # each [B * heads, T, width / heads]
        t = torch.arange(T, device=x.device)
        bias = self.by_offset[:, t - t[:, None] + T - 1].repeat(B, 1, 1)
        scores = torch.baddbmm(bias, q, k.mT, alpha=q.shape[-1] ** -0.5)
        attended = (scores.softmax(-1) @ v).transpose(0, 1).reshape(T * B, width)
        x = torch.addmm(x, attended, self.mix.T)
        hidden = F.linear(F.layer_norm(x, [width]), self.up).relu_()
        return torch.addmm(x, hidden, self.down.T).view(T, B, width)


class Model(nn.Module):
    """FlexiBiT. Make one with :func:`train` or :func:`load`.

    Attributes:
        history: the losses along the last training run, by step.
        about: how it was trained.
    """

    def __init__(
        self, schema: Schema, encoding: Encoding, context: int, shape: Shape, seed: int = 0
    ) -> None:
        super().__init__()
        self.schema, self.encoding, self.context, self.shape = schema, encoding, context, shape
        self.partial_states = False
        self.history = pd.DataFrame()
        self.about: dict[str, Any] = {}
        self.widths = [width_of(factor) for factor in schema.factors]
        rng = torch.Generator().manual_seed(seed)
        self.embed = _normal(rng, 0.3, shape.width, sum(self.widths) + 3)
        self.embed.data[:, -3:] = 0  # a model that is never shown a return ignores one
        self.position = _normal(rng, 0.1, context, 1, shape.width)
        self.blocks = nn.ModuleList(Block(shape, context, rng) for _ in range(shape.layers))
        self.head = _normal(rng, 0.02, sum(self.widths), shape.width)
        self.head_bias = nn.Parameter(torch.zeros(sum(self.widths)))

    def forward(self, evidence: Snippets) -> dict[str, Tensor]:
        """By factor, ``[B, T, ...]``: logits, or a standardised mean and deviation."""
        features = torch.from_numpy(self.encoding.features(self.schema, evidence))
        x = F.linear(features.to(self.embed.device), self.embed) + self.position
        for block in self.blocks:
            x = block(x)
        x = F.linear(F.layer_norm(x, [self.shape.width]), self.head, self.head_bias)
        outputs = dict(
            zip(self.schema.names, x.transpose(0, 1).split(self.widths, -1), strict=True)
        )
        for name in self.encoding.values:
            mean, spread = outputs[name].unbind(-1)
            outputs[name] = torch.stack([mean, MIN_DEVIATION + F.softplus(spread)], -1)
        return outputs

    @torch.no_grad()
    def predict(self, evidence: Snippets) -> Beliefs:
        """A distribution for every token, in the user's units."""
        # Small batches stay in the processor's cache.
        parts = [self(evidence[row : row + 256]) for row in range(0, len(evidence), 256)]
        beliefs = {}
        for name in self.schema.names:
            output = torch.cat([part[name] for part in parts]).cpu().double()
            if name in self.encoding.values:
                mean, deviation = self.encoding.values[name]
                beliefs[name] = output.numpy() * deviation + np.array([mean, 0])
            else:
                beliefs[name] = output.softmax(-1).numpy()
        return make_certain(self.schema, beliefs, evidence)

    def save(self, path: str | Path) -> None:
        """Write one safetensors file. If that fails, any file already there is left whole."""
        from .storage import save

        save(self, path)

    def __repr__(self) -> str:
        size = sum(weight.numel() for weight in self.parameters())
        return f"Model({', '.join(self.schema.names)}; {self.context} steps; {size:,} weights)"
