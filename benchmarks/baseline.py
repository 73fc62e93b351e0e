"""The model and recipe of the authors' released code, on torch's stock layers and our masks."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor, nn

import flexibit as fb
from flexibit.core import masks
from flexibit.core.distributions import categoricals
from flexibit.core.features import paper_features
from flexibit.core.model import Model
from flexibit.core.training import batches, masked_loss
from flexibit.core.transformer import Shape

WIDTH = 128
BATCH = 100
STEPS = 50_000


class Baseline(Model):
    """Two post-norm layers of width 128, 8 heads, dropout 0.1 and sinusoidal positions."""

    def __init__(self, data: fb.Trajectories, context: int = 10) -> None:
        features = paper_features(data, context)
        super().__init__(data.schema, features, categoricals(data.schema), context, Shape())
        torch.manual_seed(0)
        self.embed = nn.Linear(self.embed.in_features, WIDTH)
        layer = nn.TransformerEncoderLayer(
            WIDTH, 8, dim_feedforward=128, dropout=0.1, batch_first=True
        )
        self.backbone = nn.TransformerEncoder(layer, 2, enable_nested_tensor=False)
        self.head = nn.Linear(WIDTH, self.head.out_features)
        angles = torch.arange(context)[:, None] * 10_000 ** (-torch.arange(0, WIDTH, 2) / WIDTH)
        self.waves = torch.stack([angles.sin(), angles.cos()], -1).view(context, WIDTH)

    def forward(self, inputs: Tensor, wanted: Tensor) -> Tensor:
        return self.head(self.backbone(self.embed(inputs) + self.waves)).flatten(0, 1)[wanted]


def training_loop(model: Baseline, data: fb.Trajectories) -> Iterator[float]:
    """AdamW at 1e-4, with the gradient's norm clipped at 0.5."""
    source = batches(model, data, masks.random, BATCH, np.random.default_rng(0))
    optimiser = torch.optim.AdamW(model.parameters(), lr=1e-4)
    for _ in range(STEPS):
        model.train()
        loss = masked_loss(model, next(source))
        optimiser.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(model.parameters(), 0.5)
        optimiser.step()
        yield loss.item()
