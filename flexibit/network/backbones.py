"""What mixes the timesteps. Each backbone maps ``[B, T, width]`` to the same."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ..data.schema import whole


@dataclass(frozen=True)
class Shape:
    """The kind and size of the network.

    Attributes:
        layers: how many blocks are stacked.
        width: the numbers that stand for one timestep.
        heads: of attention. They must divide the width.
        hidden: the width inside each block's small network.
        backbone: ``"transformer"``, ``"causal"``, ``"mlp"`` or ``"gru"``.
        components: the normals in the mixture that predicts a continuous factor.
    """

    layers: int = 2
    width: int = 64
    heads: int = 4
    hidden: int = 256
    backbone: str = "transformer"
    components: int = 5

    def __post_init__(self) -> None:
        for name in "layers", "width", "heads", "hidden", "components":
            object.__setattr__(self, name, whole(name, getattr(self, name)))
        if self.backbone not in BACKBONES:
            raise ValueError(f"Unknown backbone {self.backbone!r}; choose from {list(BACKBONES)}")
        if self.width % self.heads or (self.backbone == "gru" and self.width % 2):
            raise ValueError(f"{self} needs heads that divide the width, and a GRU an even width")

    @property
    def looks_ahead(self) -> bool:
        """Whether a timestep's answer can depend on later ones, as most masks need."""
        return self.backbone != "causal"


def linear(inputs: int, outputs: int, deviation: float, rng: torch.Generator) -> nn.Linear:
    """A layer with no bias. Its weights come from our own generator, not torch's global one."""
    layer = nn.utils.skip_init(nn.Linear, inputs, outputs, bias=False)
    nn.init.normal_(layer.weight, std=deviation, generator=rng)
    return layer


def norm(x: Tensor) -> Tensor:
    return F.layer_norm(x, x.shape[-1:])


class Attention(nn.Module):
    """Each timestep gathers from the others, with a learned bias by how far off they are."""

    def __init__(self, shape: Shape, context: int, rng: torch.Generator) -> None:
        super().__init__()
        self.heads, self.context, self.causal = shape.heads, context, not shape.looks_ahead
        self.qkv = linear(shape.width, 3 * shape.width, shape.width**-0.5, rng)
        self.out = linear(shape.width, shape.width, 0.02, rng)
        # The heads start out looking one step back, one step ahead, nearby and everywhere.
        habits = torch.tensor([[-1, 1.5], [1, 1.5], [0, 0.4], [0, 0]]).repeat(shape.heads, 1)
        centre, sharpness = habits[: shape.heads].split(1, dim=1)
        offsets = torch.arange(1 - context, context)
        self.by_offset = nn.Parameter(-sharpness * (offsets - centre).abs())

    def bias(self, T: int) -> Tensor:
        """``[heads, T, T]``."""
        t = torch.arange(T, device=self.by_offset.device)
        offset = t - t[:, None]
        bias = self.by_offset[:, offset + self.context - 1]
        return bias.masked_fill(offset > 0, -torch.inf) if self.causal else bias

    def forward(self, x: Tensor) -> Tensor:
        B, T, width = x.shape
        x = x.transpose(0, 1).contiguous()  # with time first, splitting the heads needs no copy
        q, k, v = (
            F.linear(x, weight).view(T, B * self.heads, -1).transpose(0, 1)
            for weight in self.qkv.weight.chunk(3)
        )  # each [B * heads, T, width / heads]
        gathered = attend(q, k, v, self.bias(T).repeat(B, 1, 1))
        return self.out(gathered.transpose(0, 1).reshape(T, B, width)).transpose(0, 1)


def attend(q: Tensor, k: Tensor, v: Tensor, bias: Tensor) -> Tensor:
    """softmax(q k / √d + bias) v."""
    return torch.baddbmm(bias, q, k.mT, alpha=q.shape[-1] ** -0.5).softmax(-1) @ v


class Recurrence(nn.Module):
    """A GRU each way along the snippet."""

    def __init__(self, shape: Shape, context: int, rng: torch.Generator) -> None:
        super().__init__()
        half = shape.width // 2
        gru = nn.GRU(shape.width, half, batch_first=True, bidirectional=True, device="meta")
        self.gru = gru.to_empty(device="cpu")
        for weight in self.gru.parameters():
            nn.init.uniform_(weight, -(half**-0.5), half**-0.5, generator=rng)
        self.out = linear(shape.width, shape.width, 0.1, rng)

    def forward(self, x: Tensor) -> Tensor:
        with torch.autocast(x.device.type, enabled=False):
            return self.out(self.gru(x.float())[0])


class Flattened(nn.Module):
    """A plain network on the whole window, laid out as one vector."""

    def __init__(self, shape: Shape, context: int, rng: torch.Generator) -> None:
        super().__init__()
        size = context * shape.width
        self.up = linear(size, shape.hidden, size**-0.5, rng)
        self.down = linear(shape.hidden, size, 0.02, rng)

    def forward(self, x: Tensor) -> Tensor:
        size = x.shape[1] * x.shape[2]  # a short window uses the weights of the first positions
        hidden = F.linear(x.flatten(1), self.up.weight[:, :size]).relu()
        return F.linear(hidden, self.down.weight[:size]).view(x.shape)


BACKBONES = {"transformer": Attention, "causal": Attention, "mlp": Flattened, "gru": Recurrence}


class Block(nn.Module):
    """Mix the timesteps, and then apply a small network at each one."""

    def __init__(self, shape: Shape, context: int, rng: torch.Generator) -> None:
        super().__init__()
        self.mix = BACKBONES[shape.backbone](shape, context, rng)
        self.up = linear(shape.width, shape.hidden, shape.width**-0.5, rng)
        self.down = linear(shape.hidden, shape.width, 0.02, rng)

    def forward(self, x: Tensor, wanted: Tensor | None = None) -> Tensor:
        """``[B, T, width]`` to the same, or to the ``wanted`` ones of its B * T rows."""
        rows = (x + self.mix(norm(x))).flatten(0, 1)
        rows = rows if wanted is None else rows.index_select(0, wanted)
        rows = rows + self.down(self.up(norm(rows)).relu_())
        return rows.view(x.shape) if wanted is None else rows
