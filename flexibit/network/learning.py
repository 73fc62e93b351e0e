"""One step of learning: draw snippets, mask them, and lower the loss on the targets."""

from __future__ import annotations

import copy
import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from .. import masks
from ..data.episodes import Episodes
from ..data.snippets import Snippets
from ..evaluation import Exam
from ..masking import Scheme, targets
from ..predictor import GLANCE
from .codecs import Number
from .model import Model
from .muon import Muon
from .recipe import Recipe

AT_ONCE = 8  # batches


@dataclass(frozen=True)
class Objective:
    """One term of the loss: a scheme, the windows that it masks, and how much it counts.

    Attributes:
        share: its snippets in each step, as a multiple of the recipe's batch.
    """

    scheme: str | Scheme
    context: int
    reach: int = 0
    share: float = 1
    weight: float = 1

    def exam(self, data: Episodes, snippets: int, seed: int) -> Exam:
        size = math.ceil(snippets * self.share)
        return Exam.draw(data, self.scheme, self.context, size, seed, self.reach)


def objectives(scheme: str | Scheme, recipe: Recipe) -> list[Objective]:
    """The scheme on whole windows, and any practice in acting on short ones."""
    context, acting = recipe.context or 1, recipe.acting or 0
    whole = Objective(scheme, context, recipe.reach or 0, max(1 - 5 * acting / 24, 0.25))
    short = Objective("act", min(GLANCE, context), 0, acting, recipe.acting_weight or 1)
    return [whole, short] if acting else [whole]


class Batch(NamedTuple):
    """The inputs and first guesses of :meth:`Encoding.inputs`, and the cells to predict."""

    features: np.ndarray
    guesses: np.ndarray
    targets: np.ndarray

    @staticmethod
    def split(
        model: Model, shown: Snippets, cells: np.ndarray, clock: Any, parts: int
    ) -> Iterator[Batch]:
        """Several batches are made at once, which spares NumPy's cost for each call."""
        arrays = *model.encoding.inputs(model.schema, shown, clock), cells
        return map(Batch, *(np.split(each, parts) for each in arrays))


def batches(
    model: Model, data: Episodes, objective: Objective, recipe: Recipe, rng: np.random.Generator
) -> Iterator[Batch]:
    """Masked snippets, without end."""
    starts, size = data.windows(objective.context), math.ceil(recipe.batch * objective.share)
    while True:
        rows = rng.choice(starts, size * AT_ONCE)
        if objective.reach > objective.context:  # every sample and most queries begin at the start
            rows = np.where(rng.random(len(rows)) < 0.1, data.offsets[data.episode_of[rows]], rows)
        snippets = data.snippets(objective.context, rows, rng, objective.reach)
        mask = masks.draw(objective.scheme, data.schema, snippets, rng)
        # Until it is known whether the clock helps, half of the snippets go without it.
        clock = rng.random(len(rows)) < 0.5 if recipe.clock is None else recipe.clock
        cells = targets(data.schema, snippets, mask)
        yield from Batch.split(model, snippets.show(mask), cells, clock, AT_ONCE)


def masked_loss(model: Model, batch: Batch) -> Tensor:
    """For each column, the mean negative log-likelihood of its targets; then their sum."""
    cells, codecs = batch.targets.reshape(-1, batch.targets.shape[2]), model.encoding.codecs
    asked, device = ~np.isnan(cells), model.position.device
    slots = np.flatnonzero(asked.any(1)) if asked.any() else np.zeros(1, int)
    guesses = batch.guesses.reshape(*asked.shape, 4)[slots]
    cells, asked = cells[slots], asked[slots]
    features, wanted = (torch.from_numpy(each).to(device) for each in (batch.features, slots))
    outputs = model(features, wanted).float()
    alike, total = defaultdict(list), 0 * outputs[0, 0]
    for column in np.flatnonzero(asked.any(0)):
        alike[codecs[column].width, getattr(codecs[column], "components", 0)].append(column)
    for (width, _), columns in alike.items():  # columns of one kind and size go through together
        which, row = np.nonzero(asked[:, columns].T)
        true = np.concatenate([codecs[c].targets(cells[asked[:, c], c]) for c in columns])
        first = row * outputs.shape[1] + np.array([model.outputs[c].start for c in columns])[which]
        places = torch.from_numpy(first[:, None] + np.arange(width)).to(device)
        picked = outputs.flatten().gather(0, places.flatten()).view(places.shape)
        guess = outputs.new_tensor(guesses[row, np.take(columns, which)])
        losses = codecs[columns[0]].loss(picked, outputs.new_tensor(true), guess)
        total = total + losses @ outputs.new_tensor(1 / np.bincount(which)[which])
    # This puts each density in the user's units, as the validation loss is.
    numbers = (codecs[c] for c in np.flatnonzero(asked.any(0)))
    scales = [number.deviation * math.tau**0.5 for number in numbers if isinstance(number, Number)]
    return total + sum(map(math.log, scales))


def has_fast_bfloat16(device: torch.device) -> bool:
    """Whether this is a processor that multiplies in bfloat16 itself. Others only emulate it."""
    if device.type != "cpu" or torch.backends.cpu.get_cpu_capability() != "AVX512":
        return False
    native = torch.cpu.get_capabilities().get("avx512_bf16")
    return bool(native and torch.backends.mkldnn.is_available())


def descend(
    model: Model, sources: list[tuple[float, Iterator[Batch]]], recipe: Recipe, age: int = 0
) -> Iterator[float]:
    """Improve the model in place, one step for each training loss that is asked for.

    The loss is a weighted sum over the ``sources`` of batches. ``age`` is the number of steps
    that the model's weights are already an average over.
    """
    live = copy.deepcopy(model)  # takes the steps; `model` follows as its moving average
    matrices = [w for name, w in live.backbone.named_parameters() if "weight" in name]
    others = [weight for weight in live.parameters() if all(weight is not m for m in matrices)]
    muon = Muon(matrices, recipe.decay, recipe.momentum)
    adam = torch.optim.Adam(others, betas=(0.9, 0.99), fused=True)
    pairs = list(zip(model.parameters(), live.parameters(), strict=True))
    fast = has_fast_bfloat16(model.position.device)
    for step in range(1, recipe.steps + 1):
        with torch.autocast("cpu", torch.bfloat16, enabled=fast):
            losses = [weight * masked_loss(live, next(source)) for weight, source in sources]
        loss = torch.stack(losses).sum()
        if not loss.isfinite():
            raise FloatingPointError(
                f"The loss turned {loss.item()} at step {step}. Lower the learning rate "
                f"(now {recipe.rate:g}), or look for extreme values in the data."
            )
        live.zero_grad()
        loss.backward()
        rate = recipe.rate * min(1, step / recipe.warmup)
        rate *= 1 - recipe.anneal * (step - 1) / recipe.steps
        adam.param_groups[0]["lr"] = rate * (recipe.input_rate or 1)
        adam.step()
        muon.step(rate)
        for average, weight in pairs:  # a short memory at first, or the random start would linger
            average.data.lerp_(weight.data, max(1 / recipe.average, 8 / (age + step + 8)))
        yield loss.item()
