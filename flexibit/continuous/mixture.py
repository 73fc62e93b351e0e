"""The distribution of a real-valued column: a mixture density network (Bishop, 1994).

The network places a few normals, relative to the column's baseline if it has one. Other normals
stay put, and it gives only their weights: a narrow one on each atom, and one over any outliers on
each side. The chapter is *A maze, and the rivals*.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from ..core.distributions import Inputs
from .baseline import CERTAIN
from .normals import ATOM_WIDTH, Components, Normals
from .scales import Scale, find_atoms, find_decimals, find_knee

# A floor on a deviation keeps sure targets from swamping the loss. It is the lesser of these:
MIN_DEVIATION = 0.02  # of the column's
MIN_BASELINE_ERRORS = 0.1  # of the baseline's
MAX_TRANSFORMED = 1.0  # a wider normal on a logarithmic scale would have a mean out of all bounds
FEW_ROWS = 50  # with fewer, the floor rises towards the whole of the baseline's error
RARE_JUMP = -7.0  # the logit with which a normal for jumps starts


@dataclass(frozen=True)
class GaussianMixture(Normals):
    """The outputs are a mean and a deviation for each free normal, and then the logits.

    Attributes:
        components: the free normals. The even ones lie near the baseline's forecast. The odd ones
            are for jumps, and have a wider unit.
        tails: a mean and a deviation, in standardised units, for the outliers on each side.
        shares: of the data, for each atom and then each tail.
        baseline: the place of this column among those of the feature ``"baseline"``, if any.
        least_error: no free normal is narrower than this share of its unit. From a few rows, a
            network that seems to beat the baseline has only memorised them.
    """

    components: int = 1
    tails: tuple[tuple[float, float], ...] = ()
    shares: tuple[float, ...] = ()
    baseline: int | None = None
    least_error: float = 0

    @staticmethod
    def fit(
        values: np.ndarray,
        follows: np.ndarray,
        components: int,
        bounds: tuple[float, float] = Normals.bounds,
    ) -> GaussianMixture:
        """From a column ``[N]``, and whether each row ``follows`` the one before in its episode."""
        known = values[~np.isnan(values)]
        atoms = find_atoms(values)
        scale = Scale.fit(values, follows, find_knee(values, follows, atoms))
        shares = [np.mean(known == atom) for atom in atoms]
        others = known[~np.isin(known, atoms)]
        outliers = scale.standardise(others[np.isnan(scale.standardise_inliers(others))])
        tails = []
        for side in outliers[outliers < 0], outliers[outliers > 0]:
            if len(side):
                tails.append((side.mean(), np.hypot(side.std(), 0.1 * side.mean())))
                shares.append(len(side) / len(known))
        if atoms and known.min() < known.max():  # an atom at an edge is taken for a hard limit
            low = known.min() if known.min() in atoms else bounds[0]
            high = known.max() if known.max() in atoms else bounds[1]
            bounds = (low, high)
        decimals = find_decimals(values)
        least_error = max(1 - len(known) / FEW_ROWS, 0)
        return GaussianMixture(
            scale,
            bounds,
            atoms,
            decimals,
            components,
            tuple(tails),
            tuple(shares),
            None,
            least_error,
        )

    @cached_property
    def fixed(self) -> np.ndarray:
        """``[2, normals]``: the means and deviations of those that stay put, standardised."""
        on_atoms = [(mean, ATOM_WIDTH) for mean in self.scale.standardise(np.array(self.atoms))]
        return np.reshape([*on_atoms, *self.tails], (-1, 2)).T

    @cached_property
    def rows(self) -> Tensor:
        """``[components]``: 0 for a free normal near the forecast, and 1 for one of the jumps."""
        return torch.arange(self.components) % 2

    @property
    def width(self) -> int:
        return 3 * self.components - 1 + len(self.atoms) + len(self.tails)

    def initial_outputs(self) -> list[float]:
        """An untrained network believes about what the baseline does."""
        logits = np.zeros(self.components)
        if self.baseline is not None:
            logits[1::2] = RARE_JUMP
        free_share = max(1 - sum(self.shares), 1e-3) / np.exp(logits).sum()
        fixed_logits = [math.log(share / free_share) for share in self.shares]
        return [0.0, 0.5] * self.components + logits[1:].tolist() + fixed_logits

    def anchors(self, outputs: Tensor, inputs: Inputs) -> tuple[Tensor | float, Tensor]:
        """Where each free normal is measured from, and in what unit, ``[N, components]``."""
        if self.baseline is None:
            return 0.0, outputs.new_ones(1)
        own = inputs["baseline"].unflatten(-1, (-1, 2, 2))[:, self.baseline]
        # Its two rows are the forecast with its error, and a jump's centre with its unit.
        centres, units = own[:, self.rows].to(outputs).unbind(-1)
        return centres, units

    def parameters(self, outputs: Tensor, inputs: Inputs) -> tuple[Tensor, Tensor, Tensor]:
        """The means and deviations in standardised units, and the logits, each ``[N, normals]``."""
        pairs, logits = outputs.tensor_split([2 * self.components], -1)
        offsets, raw_deviations = pairs.unflatten(-1, (-1, 2)).unbind(-1)
        if self.components > 1:  # normals that started out alike would stay alike
            offsets = offsets + torch.linspace(-1, 1, self.components).to(outputs)
            raw_deviations = raw_deviations - 1
        centres, units = self.anchors(outputs, inputs)
        means = centres + units * offsets
        floor = (units * MIN_BASELINE_ERRORS).clamp(max=MIN_DEVIATION)
        deviations = units * (F.softplus(raw_deviations) + self.least_error) + floor
        if self.scale.knee is not None:
            most = MAX_TRANSFORMED / self.scale.deviation
            deviations = most * torch.tanh(deviations / most)
        if self.decimals is not None:
            transformed = self.scale.mean + self.scale.deviation * means.detach().cpu().numpy()
            rounding = self.rounding_variance(transformed.astype(float)) / self.scale.deviation**2
            deviations = (deviations**2 + outputs.new_tensor(rounding)).sqrt()
        if self.fixed.size:
            fixed = outputs.new_tensor(self.fixed)[:, None].expand(2, len(outputs), -1)
            means = torch.cat([means, fixed[0]], -1)
            deviations = torch.cat([deviations, fixed[1]], -1)
        return means, deviations, F.pad(logits, (1, 0))

    def nll(self, outputs: Tensor, inputs: Inputs, tokens: np.ndarray) -> Tensor:
        """Of a density in the user's units."""
        means, deviations, logits = self.parameters(outputs.double(), inputs)
        z = (means.new_tensor(self.scale.standardise(tokens))[:, None] - means) / deviations
        log_density = (logits.log_softmax(-1) - deviations.log() - z**2 / 2).logsumexp(-1)
        log_unit = math.log(self.scale.deviation * math.tau**0.5) - self.scale.log_slope(tokens)
        return (means.new_tensor(log_unit) - log_density).float()

    def belief(self, outputs: Tensor, inputs: Inputs) -> np.ndarray:
        means, deviations, logits = self.parameters(outputs, inputs)
        if self.baseline is not None:
            # Training leaves a jump some chance, and in a long sample a constant would take it.
            is_constant = inputs["baseline"].numpy()[:, 4 * self.baseline + 1] <= CERTAIN
            logits.numpy()[is_constant, : self.components : 2] += 20
        return Components(
            self.scale.mean + self.scale.deviation * means.numpy(),
            self.scale.deviation * deviations.numpy(),
            logits.softmax(-1).numpy(),
        ).belief()
