"""The network's inputs: the tokens, and the return-to-go. See *The model and a training run*.

There is no mask token: a hidden token's inputs are all zero. A feature of your own is a few lines:

    >>> class HoldsKey:
    ...     name, width, init_std = "holds key", 1, 0.0
    ...     def __call__(self, evidence):
    ...         agent, key = evidence.column(0), evidence.column(1)
    ...         return (agent == key)[..., None]  # false where either is hidden, as NaN != NaN

Pass it to ``training.train(data, scheme, features=[*paper_features(data), HoldsKey()])``.
"""

from dataclasses import dataclass
from typing import Any, ClassVar, Protocol

import numpy as np

from .data import CONTEXT, Snippets, Trajectories


class Feature(Protocol):
    """Some of the network's inputs. To add inputs, write one and put it in a model's list.

    Attributes:
        name: its own, among a model's features.
        width: how many inputs it gives at each step.
        init_std: of its weights in the embedding. At 0, an input that is never shown in training
            keeps weights of zero, and so can do no harm later.
    """

    name: ClassVar[str]
    init_std: ClassVar[float]

    @property
    def width(self) -> int: ...

    def __call__(self, evidence: Any) -> np.ndarray:
        """From ``Snippets`` to ``[B, T, width]``, or a shape that broadcasts. Hidden gives 0."""
        ...


@dataclass(frozen=True)
class OneHot:
    """The tokens of these factors, which have so many labels each."""

    columns: tuple[int, ...]
    sizes: tuple[int, ...]

    name: ClassVar[str] = "labels"
    init_std: ClassVar[float] = 0.3

    @property
    def width(self) -> int:
        return sum(self.sizes)

    def __call__(self, evidence: Snippets) -> np.ndarray:
        return self.encode(evidence.tokens)

    def encode(self, tokens: np.ndarray) -> np.ndarray:
        """From ``[B, T, F]`` to ``[B, T, width]``."""
        first_inputs = np.cumsum(self.sizes) - self.sizes  # where each factor's labels begin
        hot = tokens[..., self.columns] + first_inputs
        hot = np.where(np.isnan(hot), self.width, hot)  # a hidden token lights a spare input
        inputs = np.zeros((*tokens.shape[:2], self.width + 1), np.float32)
        np.put_along_axis(inputs, hot.astype(int), 1, axis=-1)
        return inputs[..., :-1]


@dataclass(frozen=True)
class ReturnToGo:
    """A snippet's return, given to every step: that it is shown, its value, and its timestep.

    Attributes:
        mean: of the returns in the training data.
        deviation: of those.
        limits: a return outside these goes in as the nearer one.
        last_timestep: of the longest episode. The same return means more when less time is left.
    """

    mean: float
    deviation: float
    limits: tuple[float, float]
    last_timestep: int

    name: ClassVar[str] = "return"
    init_std: ClassVar[float] = 0.0
    width: ClassVar[int] = 3

    @staticmethod
    def fit(data: Trajectories, context: int) -> ReturnToGo:
        returns = data.returns_to_go[data.windows(context)]
        deviation = returns.std() or 1.0
        limits = (returns.min() - 2 * deviation, returns.max() + 2 * deviation)
        return ReturnToGo(returns.mean(), deviation, limits, max(data.timesteps.max(), 1))

    def __call__(self, evidence: Snippets) -> np.ndarray:
        is_shown = ~np.isnan(evidence.return_to_go)  # [B]
        value = (evidence.return_to_go.clip(*self.limits) - self.mean) / self.deviation
        inputs = np.column_stack([is_shown, value, evidence.timestep / self.last_timestep])
        inputs[~is_shown] = 0
        return inputs[:, None, :]


def paper_features(data: Trajectories, context: int = CONTEXT) -> list[Feature]:
    """The paper's inputs: the tokens, and the return-to-go."""
    sizes = tuple(len(factor.labels) for factor in data.schema.factors)
    tokens = OneHot(tuple(range(len(sizes))), sizes)
    return [tokens, ReturnToGo.fit(data, context)] if data.schema.rewards else [tokens]
