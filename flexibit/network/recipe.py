"""Every choice about a training run, settled before it starts."""

from __future__ import annotations

from dataclasses import dataclass, fields, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from .. import masks
from ..data.schema import whole
from ..data.trajectories import Trajectories
from ..masking import Scheme
from .backbones import Shape
from .encoding import Encoding

if TYPE_CHECKING:
    from .model import Model

MAX_CONTEXT = 256
MAX_REACH = 1000


@dataclass(frozen=True)
class Recipe:
    """How to train. ``Recipe()`` is for the paper's experiments; :meth:`for_data` is the default.

    A setting of None is settled from the data.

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
        shape: the kind and size of the network. If none is named, that of ``init``.
        context: the slots in a window.
        reach: the most timesteps that a window may span. At the context, its steps are in a row.
        acting: the short windows on which each step practises acting, as a multiple of the batch.
        acting_weight: of their loss, beside the scheme's.
        memory: the steps that the model acts on. Where it practises acting, None measures it.
        clock: whether the model is told the timestep. Where windows jump, None measures that.
        hold_out: the share of the data that decides when to stop, and measures those two.
        finish: then train on all of the data, for this share of the steps taken so far.
        input_rate: the rate of the weights outside the backbone, as a share of ``rate``.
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
    context: int | None = None
    reach: int | None = None
    acting: float | None = None
    acting_weight: float | None = None
    memory: int | None = None
    clock: bool | None = None
    hold_out: float | None = None
    finish: float = 0.2
    input_rate: float | None = None

    def __post_init__(self) -> None:
        for field in fields(self):
            value = getattr(self, field.name)
            if field.type == "int" or (field.type == "int | None" and value is not None):
                object.__setattr__(self, field.name, whole(field.name, value))
        if not self.rate > 0:
            raise ValueError(f"rate must be above 0, not {self.rate!r}")
        if (context := self.context or MAX_CONTEXT) > MAX_CONTEXT:
            raise ValueError(f"context={context} is out of range 1..{MAX_CONTEXT}")
        if (self.memory or 0) > context:
            raise ValueError(f"memory={self.memory} is past the context, {context}")

    @staticmethod
    def for_data(
        data: Trajectories,
        scheme: str | Scheme = "flexible",
        *,
        recipe: Recipe | None = None,
        init: Model | None = None,
        **given: Any,
    ) -> Recipe:
        """All that :func:`train` would choose. Print it, change it, and pass it back.

        A scheme whose masks are ``general``, as those of ``"flexible"`` are, gets windows that
        jump, practice in acting, and held-out data. Any other gets steps in a row.

        Args:
            data: the episodes to learn from.
            scheme: a scheme, or its name.
            recipe: the settings to start from. By default, a preset for the scheme and the data.
            init: the model to be fine-tuned, if any.
            **given: settings that replace the recipe's, such as ``steps`` or ``memory``.

        Returns:
            A recipe with nothing left open but what training measures.

        Example:
            >>> recipe = fb.Recipe.for_data(fb.DoorKey(horizon=40).sample(100), memory=3)
            >>> recipe.context, recipe.reach, recipe.memory
            (10, 40, 3)
        """
        if len(data) == 0:
            raise ValueError("There are no episodes to train on")
        given = {name: value for name, value in given.items() if value is not None}
        # Masks are drawn for a probe, so that a wrapper or another name changes nothing.
        slots = given.get("context") or (recipe and recipe.context) or (init and init.context)
        probe = data.snippets(whole("context", slots or min(10, data.longest)), np.zeros(64, int))
        mask = masks.draw(scheme, data.schema, probe, np.random.default_rng(0))
        general = bool(np.all(mask.general))
        stops_itself = recipe is None and "steps" not in given and given.get("hold_out") != 0
        if recipe is None:
            recipe = FINE_TUNING if init else _preset(data, scheme, general, stops_itself)
        recipe = replace(recipe, **given)
        if init is not None:
            # Only the class's own default stands for "no shape was named".
            shape = init.shape if recipe.shape is Recipe.shape else recipe.shape
            for name, own in ("shape", shape), ("context", recipe.context or init.context):
                if own != (kept := getattr(init, name)):
                    raise ValueError(f"{name}={own} differs from that of init, {kept}")
            recipe = replace(recipe, shape=shape, context=init.context)
        context = recipe.context or max(min(10, data.longest), recipe.memory or 1)
        codecs = (init.encoding if init else Encoding.fit(data, context)).numbers.values()
        acts, actions = general and bool(data.schema.actions), max(len(data.schema.actions), 1)
        # A small table would soon be memorised by much acting, and training would stop too early.
        acting = round(float(np.clip(len(data.tokens) / 20_000, 0.25, 3)), 3) * acts
        acting = acting if recipe.acting is None else recipe.acting
        # Many factors, or a sharply predicted number, would drown out the action.
        loud = len(data.schema.factors) + 4 * sum(bool(c.drift or c.atoms) for c in codecs)
        reach = max(recipe.reach or min(data.longest, MAX_REACH) * general, context)
        practised = acting > 0 or (init is not None and "acting" in init.skills)
        # With few episodes, what is held out is their ends, whose timesteps have never been seen.
        clock = None if has_episodes_to_spare(data, recipe.hold_out or 0.1) else False
        settled = {
            "context": context,
            "acting": acting,
            "acting_weight": round(loud * min(acting, 1) / actions, 3),
            "memory": None if practised else context,
            "clock": clock if reach > context else init.clock if init else True,
            "hold_out": 0.1 if stops_itself or practised or reach > context else 0,
            # A label is one input, but a number is a dozen, and Adam moves each by the whole rate.
            "input_rate": 1 / 3 if codecs else 1,
        }
        still_open: Any = {k: value for k, value in settled.items() if getattr(recipe, k) is None}
        return replace(recipe, reach=reach, **still_open)


FINE_TUNING = Recipe(steps=500, rate=0.004)


def has_episodes_to_spare(data: Trajectories, share: float) -> bool:
    """Whether to hold out whole episodes, as when they are many or short, and not their ends."""
    return len(data) >= np.clip(share * data.lengths.max(), 2, 2 / share)


def _preset(data: Trajectories, scheme: str | Scheme, general: bool, stops_itself: bool) -> Recipe:
    """More data need less decay and more steps. Many inputs make a step slow, so they get fewer."""
    size, labels = len(data.tokens), sum(len(f.labels or ()) for f in data.schema.factors)
    decay = round(float(np.clip(Recipe.decay * (5000 / size) ** 0.5, 0.03, Recipe.decay)), 3)
    if general:
        numbers = sum(factor.labels is None for factor in data.schema.factors)
        steps = round(3500 / min(max(labels / 250, 1) + numbers / 30, 3))
        return Recipe(steps, rate=0.012, decay=decay, patience=5, validation_snippets=1000)
    if not stops_itself:
        return Recipe()
    if masks.named(scheme) is masks.random:  # it asks for half of all tokens, and so learns fast
        steps = round(1040 * np.clip((size / 5000) ** 0.5, 1, 7))
        quick = Recipe(steps, batch=96, rate=0.025, decay=min(decay, 0.17), momentum=0.92)
        return replace(quick, validation_snippets=500, finish=0.75)
    return Recipe(round(1800 * np.clip(size / 20_000, 1, 3)), decay=decay)
