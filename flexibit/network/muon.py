"""Muon (Jordan et al., 2024): momentum whose every direction is scaled to the same length."""

from collections import defaultdict
from collections.abc import Iterable

import torch
from torch import Tensor


def orthogonalise(x: Tensor) -> Tensor:
    """Push the singular values of matrices ``[N, rows, columns]`` towards 1 (Newton-Schulz)."""
    if x.shape[1] > x.shape[2]:
        return orthogonalise(x.mT).mT
    x = x / (x.norm(dim=(1, 2), keepdim=True) + 1e-12)
    for _ in range(3):  # five is usual; more than three barely helps here
        gram = x @ x.mT
        polynomial = torch.baddbmm(gram, gram, gram, beta=-4.775, alpha=2.0315)
        x = torch.baddbmm(x, polynomial, x, beta=3.4445)
    return x


class Muon:
    """Matrices of one size are handled as one batch, and in float32.

    ``torch.optim.Muon`` takes them one by one in bfloat16, which most laptop processors emulate.
    """

    def __init__(self, matrices: Iterable[Tensor], decay: float, momentum: float = 0.9) -> None:
        self.decay, self.momentum = decay, momentum
        self.groups: dict[torch.Size, list[Tensor]] = defaultdict(list)
        for matrix in matrices:
            self.groups[matrix.shape].append(matrix)
        self.velocity = {size: torch.zeros_like(torch.stack(g)) for size, g in self.groups.items()}

    @torch.no_grad()
    def step(self, rate: float) -> None:
        for size, group in self.groups.items():
            gradient = torch.stack([matrix.grad for matrix in group])  # type: ignore[misc]
            velocity = self.velocity[size].lerp_(gradient, 1 - self.momentum)
            updates = orthogonalise(gradient.lerp_(velocity, self.momentum))
            # This length gives an update the size of AdamW's, so the two share a learning rate.
            length = 0.2 * max(size) ** 0.5
            for matrix, update in zip(group, updates, strict=True):
                matrix.mul_(1 - rate * self.decay).sub_(update, alpha=rate * length)
