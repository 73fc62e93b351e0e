"""A whole training run: the model to start from, the checks along the way, and when to stop."""

from __future__ import annotations

import copy
import math
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, replace

import numpy as np
import pandas as pd
import torch
from tqdm import tqdm

from .. import markov, masks
from ..data.outliers import without_outliers
from ..data.schema import whole
from ..data.trajectories import Trajectories
from ..evaluation import Exam
from ..masking import Scheme, name_of
from .backbones import Shape
from .encoding import Encoding
from .learning import Lesson, Recipe, descend, lessons_of
from .memory import note_memory
from .model import Model, checked_device

DEFAULT_CONTEXT = 10
MAX_CONTEXT = 256
HELD_OUT = 0.1
LEAST_WAIT = 400  # steps; on a small held-out set, an early check can look best by luck

FLEXIBLE = Recipe(steps=3000, rate=0.012, patience=5, validation_snippets=1000)
# Random masks ask for half of all the tokens, so they learn in fewer steps than a task does.
QUICK = Recipe(steps=500, decay=0.17, momentum=0.92, validation_snippets=500)
FINE_TUNING = Recipe(steps=500, rate=0.004)


def train(
    data: Trajectories,
    scheme: str | Scheme = "flexible",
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

    Given none of ``validation``, ``steps`` and ``recipe``, it holds out a tenth of the data to find
    when to stop, and then finishes on all of it.

    Args:
        data: the episodes to learn from.
        scheme: a scheme of your own, or a name. ``"flexible"`` prepares for every query. The
            paper's are ``"random"``, ``"all"``, ``"bc"``, ``"goal"``, ``"reward"``,
            ``"waypoint"``, ``"future"``, ``"past"``, ``"forward"`` and ``"inverse"``. The others
            are ``"act"``, ``"story"``, ``"between"``, ``"partial"``, ``"onward"``, ``"opening"``
            and ``"outcome"``.
        validation: other episodes. Training stops when their loss stops falling, and keeps the
            best weights.
        init: a model to fine-tune. It is left as it was.
        steps: the most steps to take, in place of the recipe's.
        context: the timesteps seen at once. By default 10, or the longest episode if shorter.
        splice: train on episodes re-spliced at shared states. This assumes a Markov state.
        recipe: the optimiser's settings, and the network's shape.
        seed: of the weights, the batches and the masks.
        device: where to train, such as ``"cuda"``.
        progress: show a progress bar.
        watch: called with the model at each check; what it returns joins ``model.history``.

    Returns:
        The model.

    Example:
        >>> model = fb.train(fb.DoorKey().sample(100), "bc", steps=20, progress=False)
        >>> sorted(model.skills)
        ['actions']
    """
    if len(data) == 0:
        raise ValueError("There are no episodes to train on")
    seed, data = whole("seed", seed, 0), without_outliers(data)
    if validation is not None:
        validation = without_outliers(validation)
    stops_itself = validation is None and steps is None and recipe is None and not splice
    chosen = recipe or (_recipe_for(data, scheme, stops_itself) if init is None else FINE_TUNING)
    model = _starting_model(data, init, context, chosen.shape, seed).to(checked_device(device))
    chosen = replace(chosen, steps=chosen.steps if steps is None else steps, shape=model.shape)
    data, lessons = data.conform(model.schema), lessons_of(scheme, model, len(data.tokens))
    model.skills -= {"reflex", "markov"}
    model.skills |= {"glance" for each in lessons if masks.named(each.scheme) is masks.act}
    about = {"scheme": name_of(scheme), "episodes": len(data), "seed": seed, "splice": splice}
    if splice:
        data = markov.splice(data, chosen.spliced_episodes, smooth=chosen.smooth_splices, seed=seed)
    run = _Trainer(model, lessons, seed, progress, watch)
    if not any(exam.mask.target.any() for exam in run.exams(data, 500)):
        raise ValueError(f"Scheme {about['scheme']!r} finds nothing to predict in these episodes")
    try:
        if stops_itself:
            rest, validation = hold_out(data, model.context, seed)
            run.fit(rest, validation, chosen, wait=LEAST_WAIT)
            run.fit(data, None, _finishing(chosen, scheme, int(run.best["step"])))
        else:
            run.fit(data, None if validation is None else validation.conform(model.schema), chosen)
        if len(lessons) > 1:
            note_memory(model, data, validation)
        interrupted = False
    except KeyboardInterrupt:
        if not run.history:
            raise
        interrupted = True
        warnings.warn("Training was interrupted; keeping the best weights so far", stacklevel=2)
    model.history = pd.DataFrame(run.history).set_index("step")
    outcome = {"best_step": run.best["step"], "interrupted": interrupted}
    model.about = {**about, **outcome, "recipe": asdict(chosen)}
    return model


def _recipe_for(data: Trajectories, scheme: str | Scheme, stops_itself: bool) -> Recipe:
    """More data need less decay and more steps. Many inputs make a step slow, so they get fewer."""
    size, labels = len(data.tokens), sum(len(f.labels or ()) for f in data.schema.factors)
    decay = round(float(np.clip(Recipe.decay * (5000 / size) ** 0.5, 0.03, Recipe.decay)), 3)
    if masks.named(scheme) in (masks.flexible, masks.act):
        numbers = sum(factor.labels is None for factor in data.schema.factors)
        steps = FLEXIBLE.steps / min(max(labels / 250, 1) + numbers / 50, 3)
        return replace(FLEXIBLE, steps=round(steps), decay=decay)
    if not stops_itself:
        return Recipe()
    if masks.named(scheme) is masks.random:
        steps = QUICK.steps * np.clip((size / 5000) ** 0.5, 1, 7)
        return replace(QUICK, steps=round(steps), decay=min(decay, QUICK.decay))
    return Recipe(steps=round(Recipe.steps * np.clip(size / 20_000, 1, 3)), decay=decay)


def _finishing(recipe: Recipe, scheme: str | Scheme, best: int) -> Recipe:
    """The last stretch, on all of the data, after the best step on most of it.

    A falling rate sharpens a model, but helps one that peaked early to memorise its data.
    """
    if masks.named(scheme) is masks.random:  # its short recipe leaves it more to learn
        return replace(recipe, steps=max(3 * best // 4, 10))
    steps = max(best // 5, min(best // 2, 100), 10)
    if best < recipe.steps / 2:
        return replace(recipe, steps=steps)
    return replace(recipe, steps=steps, anneal=True, rate=recipe.rate / 2)


class _Trainer:
    """Trains a model in one or more stretches, with one history."""

    def __init__(
        self,
        model: Model,
        lessons: Sequence[Lesson],
        seed: int,
        progress: bool,
        watch: Callable[[Model], Mapping[str, float]] | None,
    ) -> None:
        self.model, self.lessons, self.seed = model, lessons, seed
        self.progress, self.watch = progress, watch
        self.history: list[dict[str, float]] = []
        self.best: dict[str, float] = {}

    def exams(self, data: Trajectories, size: int) -> list[Exam]:
        return [
            Exam.draw(data, each.scheme, each.context, math.ceil(size * each.share), self.seed)
            for each in self.lessons
        ]

    def fit(
        self, data: Trajectories, validation: Trajectories | None, recipe: Recipe, wait: int = 0
    ) -> None:
        """Leave the model at its best on the validation data, or without any, at its latest."""
        model, before = self.model, self.history[-1]["step"] if self.history else 0
        exams = [] if validation is None else self.exams(validation, recipe.validation_snippets)
        asked = [
            pair for pair in zip(self.lessons, exams, strict=False) if pair[1].mask.target.any()
        ]
        weights, since_best = copy.deepcopy(model.state_dict()), 0

        def check(step: int, losses: list[float]) -> None:
            nonlocal weights, since_best
            row = {"step": before + step, "training": float(np.mean(losses or math.nan))}
            if asked:
                row["validation"] = sum(each.weight * exam.score(model) for each, exam in asked)
            self.history.append(row := {**row, **(self.watch(model) if self.watch else {})})
            since_best += 1
            if step == 0 or not asked or row["validation"] <= self.best["validation"]:
                self.best, weights, since_best = row, copy.deepcopy(model.state_dict()), 0

        losses: list[float] = []
        with tqdm(total=recipe.steps, disable=not self.progress, unit="step", leave=False) as bar:
            try:
                if not self.history:
                    check(0, losses)
                age = 0 if recipe.anneal else int(before)
                steps = descend(model, data, self.lessons, recipe, self.seed + int(before), age)
                for step, loss in enumerate(steps, 1):
                    losses.append(loss)
                    bar.update()
                    # Checks thin out, since one run peaks after 50 steps and another after 1,500.
                    if len(losses) >= min(max(10, step // 6), 500) or step == recipe.steps:
                        check(step, losses)
                        latest, losses = self.history[-1], []
                        bar.set_postfix(loss=latest.get("validation", latest["training"]))
                        if since_best >= recipe.patience and step >= self.best["step"] + wait:
                            break
            finally:
                model.load_state_dict(weights)


def hold_out(data: Trajectories, context: int, seed: int) -> tuple[Trajectories, Trajectories]:
    """Whole episodes if there are enough. Else stretches, which become gaps in the other part."""
    if len(data) >= 2 / HELD_OUT:
        return data.split(HELD_OUT, seed=seed)
    size = max(len(data.tokens) // 40, min(2 * context, len(data.tokens) // 4), 1)
    stretch = np.arange(len(data.tokens)) // size
    order = np.random.default_rng(seed).permutation(stretch[-1] + 1)
    held = (order < math.ceil(HELD_OUT * len(order)))[stretch, None]
    if held.all():
        return data, data
    rest, held_out = (
        replace(data, tokens=np.where(hide, np.nan, data.tokens)) for hide in (held, ~held)
    )
    return rest, held_out


def chosen_context(data: Trajectories, context: int | None) -> int:
    usual = min(DEFAULT_CONTEXT, data.lengths.max())
    return whole("context", usual if context is None else context)


def _starting_model(
    data: Trajectories, init: Model | None, context: int | None, shape: Shape, seed: int
) -> Model:
    if init is not None:
        if context not in (None, init.context):
            raise ValueError(f"context={context} differs from that of init, {init.context}")
        model, seen = copy.deepcopy(init), data.observed_schema()
        if seen.best_return is not None and model.schema.best_return is not None:
            best = max(seen.best_return, model.schema.best_return)
            model.schema = replace(model.schema, best_return=best)
        return model
    if (context := chosen_context(data, context)) > MAX_CONTEXT:
        raise ValueError(f"context={context!r} is out of range 1..{MAX_CONTEXT}")
    return Model(data.observed_schema(), Encoding.fit(data, context), context, shape, seed)
