"""Training: draw snippets, mask them, and learn to predict the targets."""

from __future__ import annotations

import copy
import math
import warnings
from collections.abc import Callable, Iterator, Mapping
from dataclasses import asdict, dataclass, replace

import numpy as np
import pandas as pd
import torch
from torch.nn import functional as F
from tqdm import tqdm

from . import markov, masks
from .encoding import Encoding
from .evaluation import Exam
from .masks import Mask, Scheme
from .model import Model, Shape
from .muon import Muon
from .storage import checked_device
from .trajectories import Snippets, Trajectories

DEFAULT_CONTEXT = 10
MAX_CONTEXT = 256


@dataclass(frozen=True)
class Recipe:
    """How to train.

    Attributes:
        steps: the most optimiser steps to take.
        batch: snippets per step.
        rate: the learning rate.
        decay: weight decay on the blocks' matrices, the only regulariser.
        average: the model is a moving average of the weights, over about this many steps.
            That lets the rate stay constant, so training can stop at any point.
        anneal: let the rate fall to zero instead, for data too plentiful to overfit.
        patience: the checks without a better validation loss after which training stops.
        validation_snippets: the masked snippets behind each validation loss.
        spliced_episodes: how many episodes ``splice=True`` makes.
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
    spliced_episodes: int = 200_000
    shape: Shape = Shape()

    def __post_init__(self) -> None:
        for name, value in asdict(self).items():
            if name not in ("decay", "momentum", "anneal", "shape") and not value > 0:
                raise ValueError(f"{name} must be above 0, not {value!r}")


FINE_TUNING = Recipe(steps=500, rate=0.004)


def masked_loss(model: Model, batch: Snippets, mask: Mask) -> torch.Tensor:
    """For each factor, the mean negative log-likelihood of its targets; then their sum."""
    outputs, losses = model(batch.show(mask)), []
    for column, (name, output) in enumerate(outputs.items()):
        where = np.nonzero(mask.target[:, :, column])
        tokens, predicted = batch.tokens[:, :, column][where], output[where]
        if name in model.encoding.values:
            mean, deviation = model.encoding.values[name]
            target = predicted.new_tensor((tokens - mean) / deviation)
            centre, spread = predicted.unbind(-1)
            loss = (0.5 * ((target - centre) / spread) ** 2 + spread.log()).sum()
            loss = loss + len(tokens) * math.log(deviation * math.sqrt(2 * math.pi))
        else:
            loss = F.cross_entropy(predicted, predicted.new_tensor(tokens).long(), reduction="sum")
        losses.append(loss / max(len(tokens), 1))
    return torch.stack(losses).sum()


def descend(
    model: Model, data: Trajectories, scheme: str | Scheme, recipe: Recipe, seed: int
) -> Iterator[float]:
    """Improve the model in place, one step for each training loss that is asked for."""
    rng, windows = np.random.default_rng([seed, 1]), data.windows(model.context)
    live = copy.deepcopy(model)  # takes the steps; `model` follows as its moving average
    matrices = [weight for block in live.blocks for weight in block.matrices()]  # type: ignore[operator]
    muon = Muon(matrices, recipe.decay, recipe.momentum)
    others = [weight for weight in live.parameters() if all(weight is not m for m in matrices)]
    adam = torch.optim.Adam(others, betas=(0.9, 0.99), fused=True)
    pairs = list(zip(model.parameters(), live.parameters(), strict=True))
    for step in range(1, recipe.steps + 1):
        batch = data.snippets(model.context, rng.choice(windows, recipe.batch))
        mask = masks.draw(scheme, data.schema, batch, rng)
        model.partial_states = model.partial_states or _shows_part(mask, data.schema.is_state)
        loss = masked_loss(live, batch, mask)
        if not loss.isfinite():
            raise FloatingPointError(
                f"The loss turned {loss.item()} at step {step}. Lower the learning rate "
                f"(now {recipe.rate:g}), or look for extreme values in the data."
            )
        live.zero_grad()
        loss.backward()
        rate = recipe.rate * min(1, step / recipe.warmup)
        adam.param_groups[0]["lr"] = rate = rate * (1 - recipe.anneal * (step - 1) / recipe.steps)
        adam.step()
        muon.step(rate)
        for average, weight in pairs:  # a short memory at first, or the random start would linger
            average.data.lerp_(weight.data, max(1 / recipe.average, 8 / (step + 8)))
        yield loss.item()


def _shows_part(mask: Mask, is_state: np.ndarray) -> bool:
    wholes = mask.shown[:, :, is_state], mask.shown[:, :, ~is_state]
    return any(bool((whole != whole[:, :, :1]).any()) for whole in wholes)


def train(
    data: Trajectories,
    scheme: str | Scheme = "random",
    *,
    validation: Trajectories | None = None,
    init: Model | None = None,
    steps: int | None = None,
    context: int | None = None,
    splice: bool = False,
    recipe: Recipe | None = None,
    seed: int = 0,
    device: str | torch.device = "cpu",
    progress: bool = True,
    watch: Callable[[Model], Mapping[str, float]] | None = None,
) -> Model:
    """Train a model. Ctrl-C stops early and returns the best weights so far.

    Args:
        scheme: a scheme's name, or a scheme of your own.
        validation: other episodes. Training stops when their loss stops falling, and keeps the
            best weights. Without them, a small data set gets fewer steps, to limit overfitting.
        init: a model to fine-tune. It is left as it was.
        steps: the most steps to take, in place of the recipe's.
        context: the timesteps seen at once. By default 10, or the longest episode if shorter.
        splice: train on episodes re-spliced at shared states. This assumes a Markov state.
        watch: called at each check; what it returns joins ``model.history``.
    """
    if len(data) == 0:
        raise ValueError("There are no episodes to train on")
    chosen = recipe or (Recipe() if init is None else FINE_TUNING)
    model = _starting_model(data, init, context, chosen.shape, seed).to(checked_device(device))
    data = _for_model(data, model)
    about = {"scheme": masks.name_of(scheme), "episodes": len(data), "seed": seed, "splice": splice}
    if splice:
        data = markov.splice(data, chosen.spliced_episodes, seed=seed)
    if steps is None and recipe is None and validation is None:
        steps = safe_steps(len(data.windows(model.context)), scheme, chosen, init is not None)
    chosen = replace(chosen, steps=chosen.steps if steps is None else steps, shape=model.shape)
    held_out = data if validation is None else _for_model(validation, model)
    exam = Exam.draw(held_out, scheme, model.context, chosen.validation_snippets, seed)
    if not exam.mask.target.any():
        raise ValueError(f"Scheme {about['scheme']!r} finds nothing to predict in these episodes")

    history: list[dict[str, float]] = []
    best, best_weights = 0, copy.deepcopy(model.state_dict())

    def check(step: int, losses: list[float]) -> None:
        nonlocal best, best_weights
        row = {"step": step, "training": float(np.mean(losses)) if losses else math.nan}
        if validation is not None:
            row["validation"] = float(exam.loss(exam.answers(model)).mean())
        history.append({**row, **(watch(model) if watch else {})})
        if validation is None or row["validation"] <= history[best]["validation"]:
            best, best_weights = len(history) - 1, copy.deepcopy(model.state_dict())

    interrupted = False
    losses: list[float] = []
    with tqdm(total=chosen.steps, disable=not progress, unit="step", leave=False) as bar:
        try:
            check(0, losses)
            for step, loss in enumerate(descend(model, data, scheme, chosen, seed), 1):
                losses.append(loss)
                bar.update()
                # Checks thin out as they go: one run peaks after 50 steps and another after 1,500.
                if len(losses) >= min(max(10, step // 6), 500) or step == chosen.steps:
                    check(step, losses)
                    bar.set_postfix(loss=history[-1].get("validation", history[-1]["training"]))
                    losses = []
                    if len(history) - 1 - best >= chosen.patience:
                        break
        except KeyboardInterrupt:
            if not history:
                raise
            interrupted = True
            warnings.warn("Training was interrupted; keeping the best weights so far", stacklevel=2)
    model.load_state_dict(best_weights)
    model.history = pd.DataFrame(history).set_index("step")
    outcome = {"best_step": history[best]["step"], "interrupted": interrupted}
    model.about = {**about, **outcome, "recipe": asdict(chosen)}
    return model


def safe_steps(snippets: int, scheme: str | Scheme, recipe: Recipe, fine_tuning: bool) -> int:
    """How long to train with nothing to stop on. Cloning tasks start to memorise far sooner."""
    cloning = masks.name_of(scheme) in ("bc", "goal", "reward", "waypoint")
    passes = (40 if cloning else 400) / (3 if fine_tuning else 1)
    return int(np.clip(passes * snippets / recipe.batch, 50, recipe.steps))


def _starting_model(
    data: Trajectories, init: Model | None, context: int | None, shape: Shape, seed: int
) -> Model:
    if init is not None:
        if context not in (None, init.context):
            raise ValueError(f"context={context} differs from that of init, {init.context}")
        return copy.deepcopy(init)
    context = min(DEFAULT_CONTEXT, int(data.lengths.max())) if context is None else context
    if not 1 <= context <= MAX_CONTEXT:
        raise ValueError(f"context={context!r} is out of range 1..{MAX_CONTEXT}")
    return Model(data.schema, Encoding.fit(data, context), context, shape, seed)


def _for_model(data: Trajectories, model: Model) -> Trajectories:
    """The data in the model's labels, and without rewards if the model knows of none."""
    data = data.conform(model.schema)
    rewards = data.schema.rewards and model.schema.rewards
    return replace(data, schema=replace(data.schema, rewards=rewards))
