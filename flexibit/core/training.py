"""Training: mask some snippets, and lower the loss on the targets.

The chapter is *The model and a training run*. :func:`train` puts the parts together.
"""

import copy
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from . import evaluation, masks
from .data import CONTEXT, Positions, Trajectories
from .distributions import categoricals
from .features import Feature, paper_features
from .model import Model, seeded
from .muon import Muon
from .transformer import Shape

CLEAR_RISE = 0.02  # nats. A validation loss so far above its best has turned up, and is no plateau


@dataclass(frozen=True)
class Recipe:
    """The settings of the training loop.

    Attributes:
        steps: the most optimiser steps to take.
        batch: snippets per step.
        rate: the learning rate.
        decay: weight decay on the backbone's matrices, the only regulariser.
        momentum: of Muon.
        warmup: the steps over which the rate rises from zero.
        average: the model is a moving average of the weights, over about this many steps.
            That lets the rate stay constant, so training can stop at any point.
        anneal: let the rate fall to zero instead, for data too plentiful to overfit.
        patience: the checks without a better validation loss after which training stops.
        validation_snippets: the masked snippets behind each validation loss.
        input_rate: the rate of the embedding, the head and the biases, as a share of ``rate``.
    """

    steps: int = 1500
    batch: int = 128
    rate: float = 0.015
    decay: float = 0.3
    momentum: float = 0.85
    warmup: int = 20
    average: int = 100
    anneal: bool = False
    patience: int = 4
    validation_snippets: int = 2000
    input_rate: float | None = field(default=None, kw_only=True)

    def rate_at(self, step: int) -> float:
        rate = self.rate * min(1, step / max(self.warmup, 1))
        if self.anneal:
            rate *= 1 - (step - 1) / self.steps
        return rate


class Batch(NamedTuple):
    """What the training loop takes, from any source."""

    inputs: Tensor  # [B, T, inputs], from Model.encode
    targets: masks.Targets
    weight: float = 1  # of its loss, beside that of other streams of batches


def batches(
    model: Model, data: Trajectories, scheme: masks.Scheme, size: int, rng: np.random.Generator
) -> Iterator[Batch]:
    """Snippets under fresh masks, without end."""
    first_rows = data.windows(model.context)
    while True:
        snippets = data.snippets(model.context, rng.choice(first_rows, size))
        mask = masks.draw(scheme, data.schema, snippets, rng)
        yield Batch(model.encode(snippets.show(mask)), masks.targets(snippets, mask))


def masked_loss(model: Model, batch: Batch) -> Tensor:
    """The mean negative log-likelihood of each column's targets, summed over the columns."""
    has_target = ~np.isnan(list(batch.targets.values())).all(0)  # [B, T]
    at = Positions.where(has_target)
    outputs, inputs = model.run(batch.inputs, at)
    by_column = model.by_column(outputs.float())
    by_feature = model.by_feature(inputs)
    loss = 0 * outputs.sum()  # a batch with no targets still has a gradient, of zero
    for column, targets in batch.targets.items():
        tokens = targets[at]  # [N], NaN at a step whose targets are in other columns
        is_target = ~np.isnan(tokens)
        if is_target.any():
            # Scoring all N steps is faster than picking some. The others get a weight of zero.
            stand_ins = np.where(is_target, tokens, tokens[is_target][0])
            nll = model.distributions[column].nll(by_column[column], by_feature, stand_ins)
            loss = loss + nll @ nll.new_tensor(is_target / is_target.sum())
    return loss


def has_fast_bfloat16(device: torch.device) -> bool:
    """Whether this is a processor that multiplies in bfloat16 itself. Others only emulate it."""
    if device.type != "cpu" or torch.backends.cpu.get_cpu_capability() != "AVX512":
        return False
    is_native = torch.cpu.get_capabilities().get("avx512_bf16")
    return bool(is_native and torch.backends.mkldnn.is_available())


def optimisers(model: Model, recipe: Recipe) -> tuple[Muon, torch.optim.Adam]:
    """Muon for the backbone's weight matrices, and Adam for everything else."""
    matrices = []
    others = []
    for name, weight in model.named_parameters():
        is_matrix = name.startswith("backbone.") and "weight" in name and weight.ndim == 2
        if is_matrix and weight.requires_grad:
            matrices.append(weight)
        else:
            others.append(weight)
    muon = Muon(matrices, recipe.decay, recipe.momentum)
    return muon, torch.optim.Adam(others, betas=(0.9, 0.99), fused=True)


def training_loop(
    model: Model, streams: Sequence[Iterator[Batch]], recipe: Recipe, seed: int = 0, age: int = 0
) -> Iterator[float]:
    """Train the model in place. Each ``next`` takes one step, and gives its training loss.

    A step takes one batch from each stream. A copy of the model takes the steps, and the model
    follows it as a moving average, of ``age`` steps so far if it has been trained before. Each
    step is seeded, for a backbone with dropout.
    """
    learner = copy.deepcopy(model).train()
    muon, adam = optimisers(learner, recipe)
    # A model in double precision is one whose steps must be the same on every processor.
    in_bfloat16 = model.position.dtype == torch.float32 and has_fast_bfloat16(model.position.device)
    dropout_seeds = np.random.default_rng([seed, age]).integers(2**31, size=recipe.steps).tolist()
    for step, dropout_seed in enumerate(dropout_seeds, 1):
        step_batches = [next(stream) for stream in streams]
        with seeded(dropout_seed), torch.autocast("cpu", torch.bfloat16, enabled=in_bfloat16):
            losses = [batch.weight * masked_loss(learner, batch) for batch in step_batches]
        loss = torch.stack(losses).sum()
        if not loss.isfinite():
            raise FloatingPointError(
                f"The loss turned {loss.item()} at step {step}. "
                + likely_cause(model, step_batches, recipe)
            )
        learner.zero_grad()
        loss.backward()
        rate = recipe.rate_at(step)
        adam.param_groups[0]["lr"] = rate if recipe.input_rate is None else rate * recipe.input_rate
        adam.step()
        muon.step(rate)
        # At first the average is over the last eighth of the steps, or the random start would stay.
        move_towards(model, learner, max(1 / recipe.average, 8 / (age + step + 8)))
        yield loss.item()


def likely_cause(model: Model, step_batches: list[Batch], recipe: Recipe) -> str:
    for batch in step_batches:
        for name, inputs in model.by_feature(batch.inputs).items():
            if not inputs.isfinite().all():
                return f"The feature {name!r} gave NaN or infinity. What is hidden must give 0."
    return f"Lower the learning rate (now {recipe.rate:g}), or look for extreme values in the data."


@torch.no_grad()
def move_towards(average: Model, learner: Model, share: float) -> None:
    for old, new in zip(average.parameters(), learner.parameters(), strict=True):
        old.lerp_(new, share)
    for kept, latest in zip(average.buffers(), learner.buffers(), strict=True):
        kept.copy_(latest)


@dataclass
class EarlyStopping:
    """Runs a training loop, checks the model now and then, and leaves it at its best.

    Attributes:
        measure: scores the model, by name. If it gives a ``"validation"`` loss, that decides when
            to stop and which weights to keep. If not, the loop runs out and the last are kept.
        patience: the checks without a better loss after which training stops.
        least_wait: the steps that must have passed too. On few data, an early check can be lucky.
        plateau_wait: the same, while the loss has not clearly risen. It may yet fall again.
        least_gain: by which a loss must beat that of the starting weights, or it may be luck too.
        history: a row for each check.
        best_step: that of the weights that were kept.
    """

    model: Model
    measure: Callable[[Model], Mapping[str, float]]
    patience: int
    least_wait: int = 0
    plateau_wait: int = 0
    least_gain: float = 0
    history: list[dict[str, float]] = field(default_factory=list)
    best_step: int = 0

    def run(self, loop: Iterator[float]) -> None:
        """Even if this is interrupted, the model is left with its best weights so far."""
        step = 0
        checks_since_best = 0
        lowest = self.check(step, [math.nan]) - self.least_gain
        best_weights = copy.deepcopy(self.model.state_dict())
        try:
            while True:
                # Checks thin out, since one run peaks after 50 steps and another after 1,500.
                losses = list(islice(loop, np.clip(step // 5, 10, 500)))
                if not losses:
                    break
                step += len(losses)
                checks_since_best += 1
                loss = self.check(step, losses)
                if loss <= lowest:
                    lowest = loss
                    checks_since_best = 0
                    self.best_step = step
                    best_weights = copy.deepcopy(self.model.state_dict())
                wait = self.least_wait if loss > lowest + CLEAR_RISE else self.plateau_wait
                if checks_since_best >= self.patience and step >= self.best_step + wait:
                    break
        finally:
            self.model.load_state_dict(best_weights)

    def check(self, step: int, training_losses: list[float]) -> float:
        """Add a row to the history. Gives the validation loss, or 0 if there is none."""
        scores = self.measure(self.model)
        self.history.append({"step": step, "training": float(np.mean(training_losses)), **scores})
        return scores.get("validation", 0)


def train(
    data: Trajectories,
    scheme: masks.Scheme,
    recipe: Recipe = Recipe(),
    *,
    validation: Trajectories | None = None,
    init: Model | None = None,
    features: Sequence[Feature] | None = None,
    context: int = CONTEXT,
    shape: Shape = Shape(),
    seed: int = 0,
) -> tuple[Model, list[dict[str, float]]]:
    """Train a new model, or fine-tune a copy of ``init``. Gives it, and its losses on the way."""
    model = copy.deepcopy(init)
    if model is None:
        features = features or paper_features(data, context)
        model = Model(data.schema, features, categoricals(data.schema), context, shape, seed)
    held_out = {}
    if validation is not None:
        size = recipe.validation_snippets
        held_out = evaluation.draw_sets(validation, {"validation": scheme}, model.context, size)
    stream = batches(model, data, scheme, recipe.batch, np.random.default_rng(seed))
    stopping = EarlyStopping(model, lambda m: evaluation.evaluate(m, held_out), recipe.patience)
    stopping.run(training_loop(model, [stream], recipe, seed))
    return model, stopping.history
