"""The model and recipe of the authors' released code, on torch's stock layers and our masks."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor, nn

import flexibit as fb
from flexibit.network.encoding import Encoding
from flexibit.network.learning import Objective, batches, masked_loss

WIDTH, BATCH, STEPS = 128, 100, 50_000


class Baseline(fb.Model):
    """Two post-norm layers of width 128, 8 heads, dropout 0.1 and sinusoidal positions."""

    def __init__(self, data: fb.Trajectories, context: int = 10) -> None:
        super().__init__(data.schema, Encoding.fit(data, context), context, fb.Shape())
        del self.backbone, self.head
        torch.manual_seed(0)
        self.stack = nn.Linear(self.embed.in_features, WIDTH)
        layer = nn.TransformerEncoderLayer(
            WIDTH, 8, dim_feedforward=128, dropout=0.1, batch_first=True
        )
        self.encoder = nn.TransformerEncoder(layer, 2, enable_nested_tensor=False)
        self.out = nn.Linear(WIDTH, self.outputs[-1].stop)
        angles = torch.arange(context)[:, None] * 10_000 ** (-torch.arange(0, WIDTH, 2) / WIDTH)
        self.waves = torch.stack([angles.sin(), angles.cos()], -1).view(context, WIDTH)

    def forward(self, features: Tensor, wanted: Tensor | None = None) -> Tensor:
        x = self.out(self.encoder(self.stack(features) + self.waves))
        return x if wanted is None else x.flatten(0, 1)[wanted]


def descend(model: Baseline, data: fb.Trajectories) -> Iterator[float]:
    """AdamW at 1e-4, with the gradient's norm clipped at 0.5."""
    recipe, rng = fb.Recipe(batch=BATCH, clock=True), np.random.default_rng(0)
    source = batches(model, data, Objective("random", model.context), recipe, rng)
    optimiser = torch.optim.AdamW(model.parameters(), lr=1e-4)
    for _ in range(STEPS):
        model.train()
        loss = masked_loss(model, next(source))
        optimiser.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(model.parameters(), 0.5)
        optimiser.step()
        yield loss.item()
