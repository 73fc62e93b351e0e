"""The backbone: a bidirectional transformer over timesteps. See *The model and a training run*.

It has no causal mask, as in BERT, so a step's answer can depend on later steps.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional


def linear(inputs: int, outputs: int, init_std: float) -> nn.Linear:
    layer = nn.Linear(inputs, outputs, bias=False)
    nn.init.normal_(layer.weight, std=init_std)
    return layer


def norm(x: Tensor) -> Tensor:
    return functional.layer_norm(x, x.shape[-1:])


class Attention(nn.Module):
    """Self-attention over timesteps, with a learned bias for each relative position.

    The bias lets a rule such as "this action led to the next state" be learned once for all steps.
    """

    def __init__(self, shape: Shape, context: int) -> None:
        super().__init__()
        self.heads = shape.heads
        self.qkv = linear(shape.width, 3 * shape.width, shape.width**-0.5)
        self.out = linear(shape.width, shape.width, 0.02)
        # The heads start out looking one step back, one step ahead, nearby, and everywhere.
        head = torch.arange(shape.heads) % 4
        centre = torch.tensor([-1, 1, 0, 0])[head, None]
        sharpness = torch.tensor([1.5, 1.5, 0.4, 0])[head, None]
        offsets = torch.arange(1 - context, context)
        self.by_offset = nn.Parameter(-sharpness * (offsets - centre).abs())
        t = torch.arange(context)
        self.offset = nn.Buffer(t - t[:, None] + context - 1, persistent=False)  # into by_offset

    def bias(self, T: int) -> Tensor:
        """``[heads, T, T]``: what is added to the score that each step gives each other step."""
        return self.by_offset[:, self.offset[:T, :T]]

    def weights_and_values(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """The attention weights ``[B * heads, T, T]``, and the values ``[B * heads, T, d]``."""
        B, T, _ = x.shape
        x = x.transpose(0, 1).contiguous()  # with time first, splitting the heads needs no copy
        q, k, v = (
            functional.linear(x, weight).view(T, B * self.heads, -1).transpose(0, 1)
            for weight in self.qkv.weight.chunk(3)
        )
        bias = self.bias(T).repeat(B, 1, 1)
        scores = torch.baddbmm(bias, q, k.mT, alpha=q.shape[-1] ** -0.5)  # bias + q k / √d
        return scores.softmax(-1), v

    def forward(self, x: Tensor) -> Tensor:
        B, T, width = x.shape
        weights, values = self.weights_and_values(x)
        joined = (weights @ values).transpose(0, 1).reshape(T, B, width)
        return self.out(joined).transpose(0, 1)


class Block(nn.Module):
    """A pre-norm transformer layer: mix the timesteps, and then apply an MLP at each one."""

    def __init__(self, shape: Shape, mix: nn.Module) -> None:
        super().__init__()
        self.mix = mix
        self.up = linear(shape.width, shape.hidden, shape.width**-0.5)
        self.down = linear(shape.hidden, shape.width, 0.02)

    def forward(self, x: Tensor, wanted: Tensor | None = None) -> Tensor:
        """From ``[B, T, width]`` to the same, or to the ``wanted`` ones of the B * T steps."""
        x = x + self.mix(norm(x))
        if wanted is not None:
            x = x.flatten(0, 1).index_select(0, wanted)
        hidden = self.up(norm(x)).relu()
        return x + self.down(hidden)


class Transformer(nn.ModuleList):
    """A stack of blocks. The last one's MLP runs only at the steps that are wanted."""

    def __init__(self, shape: Shape, context: int, mix: Any = Attention) -> None:
        super().__init__(Block(shape, mix(shape, context)) for _ in range(shape.layers))

    def forward(self, x: Tensor, wanted: Tensor | None = None) -> Tensor:
        *blocks, last = self
        for block in blocks:
            x = block(x)
        return last(x, wanted)


@dataclass(frozen=True)
class Shape:
    """The network's configuration: its size and its kind.

    Attributes:
        layers: how many blocks are stacked.
        width: of the embedding of one timestep.
        heads: of attention. They must divide the width.
        hidden: the width inside each block's MLP.
        backbone: ``backbone(shape, context)`` gives any module from ``[B, T, width]`` to the same.
    """

    layers: int = 2
    width: int = 64
    heads: int = 4
    hidden: int = 256
    backbone: Callable[[Any, int], nn.Module] = Transformer

    def build(self, context: int) -> nn.Module:
        return self.backbone(self, context)
