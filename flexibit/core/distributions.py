"""The network's outputs: a distribution for each column. See *The model and a training run*.

In the paper every one is categorical.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Protocol

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from .data import Column, Schema

TINY = 1e-300  # keeps the logarithm of a probability of zero finite

Inputs = Mapping[str, Tensor]
"""By feature, its inputs at the N steps in question, ``[N, width]``."""


class Distribution(Protocol):
    """How one column is predicted.

    The network gives ``width`` *outputs* for the column at each step. Training scores those with
    :meth:`nll`. Inference turns them into a *belief*, the distribution's parameters as a NumPy
    array ``[N, parameters]``, which the other methods read. Exact inference gives beliefs too.

    Both also get the network's ``inputs`` at those steps, as a skip connection, for a distribution
    that predicts a correction to one of them. A categorical distribution has no use for it.
    """

    @property
    def width(self) -> int: ...

    def initial_outputs(self) -> list[float]:
        """The outputs of a network that has learned nothing."""
        ...

    def nll(self, outputs: Tensor, inputs: Inputs, tokens: np.ndarray) -> Tensor:
        """``[N]``: the negative log-likelihood of the true ``tokens``, ``[N]``."""
        ...

    def belief(self, outputs: Tensor, inputs: Inputs) -> np.ndarray: ...

    def certain(self, tokens: np.ndarray, parameters: int) -> np.ndarray:
        """The beliefs, of so many parameters, of one who has been shown these tokens."""
        ...

    def log_prob(self, belief: np.ndarray, tokens: np.ndarray) -> np.ndarray: ...

    def draw(self, belief: np.ndarray, uniforms: np.ndarray) -> np.ndarray:
        """``[N]``: turn draws from U(0, 1) into draws from the beliefs."""
        ...

    def mode(self, belief: np.ndarray) -> np.ndarray: ...

    def kl(self, truth: np.ndarray, belief: np.ndarray) -> np.ndarray:
        """``[N]``: KL(truth || belief), in nats."""
        ...


@dataclass(frozen=True)
class Categorical:
    """A factor with ``width`` labels. Its outputs are logits, and a belief is probabilities."""

    width: int

    def initial_outputs(self) -> list[float]:
        return [0.0] * self.width

    def nll(self, outputs: Tensor, inputs: Inputs, tokens: np.ndarray) -> Tensor:
        labels = torch.as_tensor(tokens, dtype=torch.long, device=outputs.device)
        return cross_entropy(outputs, labels, reduction="none")

    def belief(self, outputs: Tensor, inputs: Inputs) -> np.ndarray:
        return outputs.softmax(-1).numpy()

    def certain(self, tokens: np.ndarray, parameters: int) -> np.ndarray:
        return tokens[:, None] == np.arange(parameters)

    def log_prob(self, belief: np.ndarray, tokens: np.ndarray) -> np.ndarray:
        with np.errstate(divide="ignore"):
            return np.log(belief[np.arange(len(tokens)), tokens.astype(int)])

    def draw(self, belief: np.ndarray, uniforms: np.ndarray) -> np.ndarray:
        return inverse_cdf(belief, uniforms)

    def mode(self, belief: np.ndarray) -> np.ndarray:
        return belief.round(9).argmax(-1)  # rounding breaks a tie the same way on every processor

    def kl(self, truth: np.ndarray, belief: np.ndarray) -> np.ndarray:
        ratio = np.maximum(truth, TINY) / np.maximum(belief, TINY)
        return (truth * np.log(ratio)).sum(-1)


def inverse_cdf(weights: np.ndarray, uniforms: np.ndarray) -> np.ndarray:
    """For uniforms ``[..., N]``, indices into the rows of ``[N, K]``, in proportion to weights.

    Every row must have a weight above zero.
    """
    cumulative = weights.cumsum(-1)
    thresholds = uniforms * cumulative[:, -1]
    return (cumulative > thresholds[..., None]).argmax(-1)


def categoricals(schema: Schema) -> dict[Column, Distribution]:
    return {i: Categorical(len(factor.labels)) for i, factor in enumerate(schema.factors)}
