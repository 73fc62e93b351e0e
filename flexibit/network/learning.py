"""One step of learning: draw snippets, mask them, and lower the loss on the targets."""

from __future__ import annotations

import copy
import itertools
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields

import numpy as np
import torch
from torch import Tensor

from .. import masks
from ..data.episodes import Episodes
from ..data.schema import whole
from ..data.snippets import CUT, END, REWARD, Mask, Snippets
from ..heads import Head
from ..masking import Scheme, name_of
from .backbones import Shape
from .model import Model, must_go_on
from .muon import Muon

SLOW_TO_DRAW = ("flexible", "act", "mixed")  # so several batches of these are drawn at once

Targets = dict[int, np.ndarray]
"""By column, ``[B, T]``: the tokens to predict, and NaN elsewhere."""


@dataclass(frozen=True)
class Recipe:
    """How to train.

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
        spliced_episodes: how many episodes ``splice=True`` makes.
        smooth_splices: even out their starts and actions; see :func:`flexibit.markov.splice`.
        shape: the kind and size of the network.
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
    smooth_splices: bool = False

    def __post_init__(self) -> None:
        for field in fields(self):
            if field.type == "int":
                object.__setattr__(self, field.name, whole(field.name, getattr(self, field.name)))
        if not self.rate > 0:
            raise ValueError(f"rate must be above 0, not {self.rate!r}")


@dataclass(frozen=True)
class Lesson:
    """A scheme, the length of its snippets, and its share of the batch and of the loss."""

    scheme: str | Scheme
    context: int
    share: float = 1
    weight: float = 1


def lessons_of(scheme: str | Scheme, model: Model, steps: int) -> list[Lesson]:
    """Acting needs only a glance back, so it is learned on many short snippets of its own."""
    schema, glance = model.schema, min(masks.GLANCE, model.context)
    if masks.named(scheme) is masks.act:
        return [Lesson(scheme, glance, 3)]
    if masks.named(scheme) is not masks.flexible or not schema.actions:
        return [Lesson(scheme, model.context)]
    # A small table would soon be memorised by those, and training would have to stop too early.
    share = float(np.clip(steps / 20_000, 0.25, 3))
    # Without the weights, many factors or a sharply predicted number would drown out the action.
    loudness = sum(5 if model.encoding.is_sharp(name) else 1 for name in schema.names)
    inference = Lesson(scheme, model.context, 1 - 5 * share / 24, 1 / loudness)
    return [inference, Lesson("act", glance, share, min(share, 1) / len(schema.actions))]


def drills(
    model: Model, data: Episodes, lesson: Lesson, batch: int, rngs: Sequence[np.random.Generator]
) -> Iterator[tuple[Tensor, Targets]]:
    """Batches without end, as features and targets. The model notes what they teach."""
    starts, size = data.windows(lesson.context), math.ceil(batch * lesson.share)
    ahead = 8 if name_of(lesson.scheme) in SLOW_TO_DRAW else 1
    for count in itertools.count():
        snippets = data.snippets(lesson.context, rngs[0].choice(starts, size * ahead), rngs[1])
        mask = masks.draw(lesson.scheme, data.schema, snippets, rngs[0])
        if count < 20 or count % 50 == 0:
            model.skills |= skills_in(model, snippets, mask)
        targets = targets_of(model, snippets, mask)
        for i, features in enumerate(model.features(snippets.show(mask)).split(size)):
            yield features, {column: t[i * size : (i + 1) * size] for column, t in targets.items()}


def targets_of(model: Model, batch: Snippets, mask: Mask) -> Targets:
    """A mask that asks for states asks where the episode ends too. A cut is no ending to learn."""
    schema, tokens = model.schema, np.where(mask.target, batch.tokens, np.nan)
    targets = dict(enumerate(np.moveaxis(tokens, -1, 0)))
    states = mask.target[:, :, schema.is_state]
    imagines = np.reshape(states.any((1, 2)) | ~mask.target.any((1, 2)), (-1, 1)) & states.any()
    if schema.ends:
        told = must_go_on(schema, batch.show(mask)) | np.reshape(mask.show_end, (-1, 1))
        targets[END] = np.where(imagines & ~told & (batch.ends != CUT), batch.ends, np.nan)
    paid = np.reshape(mask.accounts & ~np.asarray(mask.show_return), (-1, 1))
    if schema.rewards and (asked := imagines & paid & mask.shown[:, :, 0]).any():
        rewards, values = np.where(asked, batch.rewards, np.nan), model.encoding.rewards
        if values is not None:
            nearest = abs(rewards[..., None] - values).argmin(-1)
            rewards = np.where(np.isnan(rewards), np.nan, nearest)
        targets[REWARD] = rewards
    return targets


def masked_loss(model: Model, features: Tensor, targets: Targets) -> Tensor:
    """For each factor, the mean negative log-likelihood of its targets; then their sum."""
    targets = {c: t.ravel() for c, t in targets.items() if not np.isnan(t).all()}
    rows = np.flatnonzero(~np.isnan([*targets.values()]).all(0)) if targets else np.zeros(1, int)
    wanted = torch.from_numpy(rows).to(features.device)
    outputs = model(features, wanted).float()
    anchors = model.anchors(features.flatten(0, 1)[wanted])
    starts = dict(zip(model.heads, np.cumsum([0, *model.widths]), strict=False))
    alike, total = defaultdict[Head, list[int]](list), 0 * outputs[0, 0]
    for column in targets:
        alike[model.heads[column]].append(column)
    for head, columns in alike.items():  # factors of one kind and size go through together
        tokens = np.stack([targets[column][rows] for column in columns], -1)
        row, which = np.nonzero(~np.isnan(tokens))
        mean, deviation = np.array([model.scale(column) for column in columns]).T
        first = row * outputs.shape[-1] + np.array([starts[column] for column in columns])[which]
        places = torch.from_numpy(first[:, None] + np.arange(head.width)).to(outputs.device)
        standard = outputs.new_tensor((tokens[row, which] - mean[which]) / deviation[which])
        picked = outputs.flatten().gather(0, places.flatten()).view(places.shape)
        losses = head.loss(picked, standard, anchors[row, np.array(columns)[which]])
        total = total + (losses * outputs.new_tensor(1 / np.bincount(which)[which])).sum()
        total = total + np.log(deviation).sum()  # so that a density is in the user's units
    return total


def skills_in(model: Model, batch: Snippets, mask: Mask) -> set[str]:
    """What one batch of masks teaches."""
    schema, t = model.schema, np.arange(batch.steps)
    shown, target = np.asarray(mask.shown.any(-1)), mask.target.any(-1)
    later = shown & (np.cumsum(target, 1) > target) & model.shape.looks_ahead
    parts = mask.shown[:, :, schema.is_state], mask.shown[:, :, ~schema.is_state]
    targets = targets_of(model, batch, mask)
    found = {
        "states": mask.target[:, :, schema.is_state],
        "actions": mask.target[:, :, ~schema.is_state],
        "return": mask.show_return,
        "partial": [(part != part[:, :, :1]).any() for part in parts],
        "goal": later,
        "waypoints": later & (t < batch.lengths[:, None] - 1),
        "far": mask.show_goal,
        "late": shown.any(1) & ~shown[:, 0] & model.shape.looks_ahead,
        "accounts": mask.show_rewards,
        "ends": ~np.isnan(targets.get(END, np.nan)),
        "rewards": REWARD in targets,
    }
    return {skill for skill, where in found.items() if np.any(where)}


def has_fast_bfloat16(device: torch.device) -> bool:
    """Whether this is a processor that multiplies in bfloat16 itself. Others only emulate it."""
    native = torch.cpu._is_avx512_bf16_supported() and torch.backends.mkldnn.is_available()
    return device.type == "cpu" and native and torch.backends.cpu.get_cpu_capability() == "AVX512"


def descend(
    model: Model, data: Episodes, lessons: Sequence[Lesson], recipe: Recipe, seed: int, age: int = 0
) -> Iterator[float]:
    """Improve the model in place, one step for each training loss that is asked for.

    ``age`` is the number of steps that its weights are already an average over.
    """
    rngs = [np.random.default_rng([seed, stream]) for stream in (1, 2)]
    sources = [
        (lesson.weight, drills(model, data, lesson, recipe.batch, rngs)) for lesson in lessons
    ]
    live = copy.deepcopy(model)  # takes the steps; `model` follows as its moving average
    matrices = [w for name, w in live.backbone.named_parameters() if "weight" in name]
    others = [weight for weight in live.parameters() if all(weight is not m for m in matrices)]
    muon = Muon(matrices, recipe.decay, recipe.momentum)
    adam = torch.optim.Adam(others, betas=(0.9, 0.99), fused=True)
    pairs = list(zip(model.parameters(), live.parameters(), strict=True))
    # A label is one input, but a number is a dozen, and Adam moves each by the whole rate.
    caution = 1 / 3 if model.encoding.values else 1
    fast = has_fast_bfloat16(model.position.device)
    for step in range(1, recipe.steps + 1):
        with torch.autocast("cpu", torch.bfloat16, enabled=fast):
            losses = [weight * masked_loss(live, *next(source)) for weight, source in sources]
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
        adam.param_groups[0]["lr"] = rate * caution
        adam.step()
        muon.step(rate)
        for average, weight in pairs:  # a short memory at first, or the random start would linger
            average.data.lerp_(weight.data, max(1 / recipe.average, 8 / (age + step + 8)))
        yield loss.item()
