"""The model and recipe of the authors' released code, on torch's stock layers and our masks."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor, nn

import flexibit as fb
from flexibit.encoding import Encoding
from flexibit.training import masked_loss
from flexibit.trajectories import Snippets

WIDTH, BATCH, STEPS = 128, 100, 50_000


class Baseline(fb.Model):
    """Two post-norm layers of width 128, 8 heads, dropout 0.1 and sinusoidal positions."""

    def __init__(self, data: fb.Trajectories, context: int = 10) -> None:
        super().__init__(data.schema, Encoding.fit(data, context), context, fb.Shape())
        del self.blocks, self.position, self.head, self.head_bias
        torch.manual_seed(0)
        self.stack = nn.Linear(sum(self.widths) + 3, WIDTH)
        layer = nn.TransformerEncoderLayer(WIDTH, 8, dim_feedforward=128, dropout=0.1)
        self.encoder = nn.TransformerEncoder(layer, 2, enable_nested_tensor=False)
        self.out = nn.Linear(WIDTH, sum(self.widths))
        angles = torch.arange(context)[:, None] * 10_000 ** (-torch.arange(0, WIDTH, 2) / WIDTH)
        self.waves = torch.stack([angles.sin(), angles.cos()], -1).view(context, 1, WIDTH)

    def forward(self, evidence: Snippets) -> dict[str, Tensor]:
        features = torch.from_numpy(self.encoding.features(self.schema, evidence))
        x = self.out(self.encoder(self.stack(features) + self.waves)).transpose(0, 1)
        return dict(zip(self.schema.names, x.split(self.widths, -1), strict=True))


def descend(model: Baseline, data: fb.Trajectories) -> Iterator[float]:
    """AdamW at 1e-4, with the gradient's norm clipped at 0.5."""
    rng, windows = np.random.default_rng(0), data.windows(model.context)
    optimiser = torch.optim.AdamW(model.parameters(), lr=1e-4)
    for _ in range(STEPS):
        model.train()
        batch = data.snippets(model.context, rng.choice(windows, BATCH))
        loss = masked_loss(model, batch, fb.masks.draw("random", data.schema, batch, rng))
        optimiser.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(model.parameters(), 0.5)
        optimiser.step()
        yield loss.item()
