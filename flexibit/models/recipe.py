"""Every choice about a training run, settled before it starts.

The chapter is *The model and a training run*.
"""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from numbers import Real
from typing import Any

import numpy as np

from .. import masks
from ..core import training as core
from ..core.data import check_integer
from ..data.calendar import Calendar, implied_seasons
from ..data.episodes import Episodes
from ..data.snippets import Mask
from ..data.trajectories import Trajectories
from ..masks import Scheme
from . import inputs
from .backbones import Shape
from .model import Model

USUAL_CONTEXT = 10  # the paper's
MAX_CONTEXT = 256
MAX_REACH = 1000
HOLD_OUT = 0.1
PROBES = 256  # the masks that a scheme is judged by
PAPER_ROWS = 5000  # the steps in the paper's data, to which the presets' sizes are relative
ROWS_PER_ACTING = 20_000  # a small table would soon be memorised by much acting, and stop early
ACTING_RANGE = (0.25, 3)
SHARP_NUMBER = 4  # the loss of a number that is predicted sharply drowns out so many labels
NUMBER_RATE = 1 / 3  # a label is one input, but a number is a dozen, and Adam moves each as far
ROWS_FOR_NUMBERS = 5000  # with fewer, the inputs learn more slowly still, or are soon memorised


@dataclass(frozen=True)
class Recipe(core.Recipe):
    """How to train. ``Recipe()`` is for the paper's experiments; :meth:`for_data` is the default.

    A setting of None is settled from the data, or for the memory and the clock, may be measured.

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
        shape: the kind and size of the network. If none is named, that of ``init``.
        smooth_splices: even out their starts and actions; see :func:`flexibit.markov.splice`.
        context: the steps in a window.
        reach: the most timesteps that a window may span. At the context, its steps are in a row.
        acting: the windows on which each step practises acting, as a multiple of the batch. That
            is for windows of two steps. Up to a quarter of a batch of longer ones is added.
        acting_weight: of the loss on the windows of two steps, beside the scheme's. Each longer
            window counts for two of those, until the longer ones together have a weight of 2.
        memory: the steps that the model acts on. Where it practises acting, None measures it.
        clock: whether the model is told the timestep. Where windows skip, None measures that.
        hold_out: the share of the data that decides when to stop, and measures those two.
        finish: then train on all of the data, for this share of the steps taken so far.
        seasons: their periods, in steps. By default, of the day, the week and the year, those
            that the dates imply and that the data see come round.
        input_rate: the rate of the weights outside the backbone, as a share of ``rate``.
    """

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
    seasons: Sequence[float] | None = None

    def __post_init__(self) -> None:
        for field in fields(self):
            value = getattr(self, field.name)
            if field.type is int or (field.type == int | None and value is not None):
                object.__setattr__(self, field.name, check_integer(field.name, value))
        if not self.rate > 0:
            raise ValueError(f"rate must be above 0, not {self.rate!r}")
        context = self.context or MAX_CONTEXT
        if context > MAX_CONTEXT:
            raise ValueError(f"context={context} is out of range 1..{MAX_CONTEXT}")
        if (self.memory or 0) > context:
            raise ValueError(f"memory={self.memory} is past the context, {context}")
        if self.seasons is not None:
            object.__setattr__(self, "seasons", checked_seasons(self.seasons))

    def plain(self) -> dict[str, Any]:
        """As data that hold no code."""
        return vars(self) | {"shape": self.shape.plain()}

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

        It goes by the masks that the scheme draws, and not by its name. If most of them are
        ``general``, as those of ``"flexible"`` are, it gets windows that skip steps, practice in
        acting, and held-out data. Any other scheme gets steps in a row.

        Args:
            data: the episodes to learn from.
            scheme: a scheme, or its name.
            recipe: the settings to start from. By default, a preset for the masks and the data.
            init: the model to be fine-tuned, if any.
            **given: settings that replace the recipe's, such as ``steps`` or ``seasons``.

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
        start = replace(recipe or (FINE_TUNING if init else Recipe()), **given)
        start = with_network(start, data, init)
        probe = data.snippets(start.context or 1, np.zeros(PROBES, int))
        mask = masks.draw(scheme, data.schema, probe, np.random.default_rng(0))
        is_general = bool(np.mean(mask.general) > 0.5)
        stops_itself = recipe is None and "steps" not in given and given.get("hold_out") != 0
        if recipe is None and init is None and (is_general or stops_itself):
            preset = general_preset(data) if is_general else plain_preset(data, mask, probe.valid)
            start = replace(start, **preset | given)
        return settled(start, data, init, is_general, stops_itself)


FINE_TUNING = Recipe(steps=500, rate=0.004)


def checked_seasons(seasons: Any) -> tuple[float, ...]:
    periods = tuple(np.ravel(seasons).tolist())
    if not all(isinstance(period, Real) and 2 <= float(period) < np.inf for period in periods):
        raise ValueError(f"seasons lists periods of 2 steps or more, such as [12], not {seasons!r}")
    return periods


def with_network(recipe: Recipe, data: Episodes, init: Model | None) -> Recipe:
    """Settle the context and the shape. A model that is fine-tuned keeps its own."""
    if init is None:
        usual = max(min(USUAL_CONTEXT, data.longest), recipe.memory or 1)
        return replace(recipe, context=recipe.context or usual)
    kept: dict[str, Any] = {
        "shape": init.shape,
        "context": init.context,
        "seasons": init.calendar.seasons,
    }
    for name, value in kept.items():
        asked = getattr(recipe, name)
        is_named = asked is not getattr(Recipe, name)  # only the class's own default names nothing
        if is_named and asked != value:
            raise ValueError(f"{name}={asked} differs from that of init, {value}")
    return replace(recipe, **kept)


def weight_decay(data: Episodes) -> float:
    """More data need less."""
    decay = Recipe.decay * (PAPER_ROWS / len(data.tokens)) ** 0.5
    return round(min(max(decay, 0.03), Recipe.decay), 3)


def general_preset(data: Episodes) -> dict[str, Any]:
    """Many inputs make a step slow, so they get fewer steps, in about the same time."""
    labels = sum(factor.size for factor in data.schema.factors)
    cost_of_a_step = max(labels / 250, 1) + len(data.schema.continuous_columns) / 30
    preset = {
        "steps": round(3500 / min(cost_of_a_step, 3)),
        "rate": 0.012,
        "decay": weight_decay(data),
        "patience": 5,
        "validation_snippets": 1000,
    }
    if data.schema.continuous_columns:  # these can serve as the names of a small table's rows
        share = np.clip(len(data.tokens) / ROWS_FOR_NUMBERS, 0.2, 1)
        preset["input_rate"] = round(float(share) * NUMBER_RATE, 3)
    return preset


def plain_preset(data: Episodes, mask: Mask, is_known: np.ndarray) -> dict[str, Any]:
    """Masks with many targets, as random ones have, learn in fewer steps and at a higher rate.

    Each setting has a value for few targets and one for many, and is interpolated between them.
    """
    size = len(data.tokens) / PAPER_ROWS
    decay = weight_decay(data)
    ends = {
        "steps": (1800 * np.clip(size / 4, 1, 3), 1040 * np.clip(size**0.5, 1, 7)),
        "batch": (Recipe.batch, 96),
        "rate": (Recipe.rate, 0.025),
        "decay": (decay, min(decay, 0.17)),
        "momentum": (Recipe.momentum, 0.92),
        "validation_snippets": (Recipe.validation_snippets, 500),
        "finish": (Recipe.finish, 0.75),
    }
    target_share = mask.target.sum() / max(is_known.sum(), 1)
    preset = {}
    for name, values in ends.items():
        value = float(np.interp(target_share, (0.25, 0.4), values))
        preset[name] = round(value) if isinstance(getattr(Recipe, name), int) else round(value, 3)
    return preset


def has_episodes_to_spare(data: Episodes, share: float) -> bool:
    """Whether to hold out whole episodes, as when they are many or short, and not their ends."""
    return bool(len(data) >= np.clip(share * data.lengths.max(), 2, 2 / share))


def settled(
    recipe: Recipe, data: Episodes, init: Model | None, is_general: bool, stops_itself: bool
) -> Recipe:
    """Fill in each setting that is None, but for those that training will measure."""
    context = recipe.context or 1
    reach = recipe.reach or (min(data.longest, MAX_REACH) if is_general else context)
    recipe = replace(recipe, reach=max(reach, context))
    recipe = filled_in(recipe, seasons=implied_seasons(data))
    recipe = filled_in(recipe, acting=acting_share(data) if is_general else 0)
    practises_acting = bool(recipe.acting) or (init is not None and "acting" in init.skills)
    skips = reach > context
    # With few episodes, what is held out is their ends, whose timesteps have never been seen.
    may_have_clock = has_episodes_to_spare(data, recipe.hold_out or HOLD_OUT)
    clock = may_have_clock if init is None else init.clock
    if skips:
        clock = None if may_have_clock else False  # type: ignore[assignment]
    return filled_in(
        recipe,
        acting_weight=acting_weight(data, recipe),
        memory=None if practises_acting else context,
        clock=clock,
        hold_out=HOLD_OUT if stops_itself or practises_acting or skips else 0,
        input_rate=NUMBER_RATE if data.schema.continuous_columns else 1,
    )


def filled_in(recipe: Recipe, **defaults: Any) -> Recipe:
    still_open = {name: value for name, value in defaults.items() if getattr(recipe, name) is None}
    return replace(recipe, **still_open)


def acting_share(data: Episodes) -> float:
    if not data.schema.actions:
        return 0
    return round(float(np.clip(len(data.tokens) / ROWS_PER_ACTING, *ACTING_RANGE)), 3)


def acting_weight(data: Episodes, recipe: Recipe) -> float:
    """Enough that the action is not drowned out by many factors, or by sharp numbers."""
    if not recipe.acting:
        return 0
    schema = data.schema
    distributions = inputs.factor_distributions(data, components=1)
    calendar = Calendar.of(data, recipe.seasons or ())
    sharp = set(inputs.predictable_columns(data, inputs.scales_of(schema, distributions), calendar))
    sharp |= {column for column in schema.continuous_columns if distributions[column].atoms}
    loudness = len(schema.factors) + SHARP_NUMBER * len(sharp)
    return round(loudness * min(recipe.acting, 1) / max(len(schema.actions), 1), 3)
