"""A whole training run: hold out some data, stop early, measure, and finish on all of the data.

The loss and the loop are the core's. The chapter is *The model and a training run*.
"""

import warnings
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from itertools import islice

import numpy as np
import pandas as pd
import torch
from tqdm import tqdm

from .. import markov, masks
from ..core.data import check_integer
from ..core.evaluation import EvaluationSet
from ..core.training import EarlyStopping, training_loop
from ..data.trajectories import Trajectories
from ..episodes.sight import SHORTEST_POLICY_WINDOW
from ..episodes.skills import LOOKING_AHEAD
from ..masks import Scheme
from . import inputs
from .backbones import looks_ahead
from .measuring import clock_helps, needed_memory
from .model import Model, checked_device
from .objectives import Objective, batches, objectives, skills_of, validation_sets
from .policy import Policy
from .recipe import Recipe, has_episodes_to_spare
from .starting import grown_model, new_model

LEAST_WAIT = 400  # steps after the best check. On a small held-out set, an early one can be lucky
LEAST_GAIN = 0.01  # nats, over an untrained network that knows the base rates
PLATEAU_SHARE = 1 / 3  # of all the steps: so long may a loss lie flat, before it falls again

Watch = Callable[[Model], Mapping[str, float]]


def train(
    data: Trajectories,
    scheme: str | Scheme = "flexible",
    *,
    validation: Trajectories | None = None,
    init: Model | None = None,
    steps: int | None = None,
    context: int | None = None,
    memory: int | None = None,
    splice: bool = False,
    recipe: Recipe | None = None,
    seed: int = 0,
    device: str | torch.device = "cpu",
    progress: bool = True,
    watch: Watch | None = None,
) -> Model:
    """Train a model. Ctrl-C stops early and returns the best weights so far.

    :meth:`Recipe.for_data` makes every choice. By default a tenth of the data is held out, to find
    when to stop and how much memory the model needs, and training then finishes on all of it.

    Args:
        data: the episodes to learn from.
        scheme: a scheme of your own, or a name. ``"flexible"`` prepares for every query. The
            paper's are ``"random"``, ``"all"``, ``"bc"``, ``"goal"``, ``"reward"``,
            ``"waypoint"``, ``"future"``, ``"past"``, ``"forward"`` and ``"inverse"``. The others
            are ``"act"``, ``"story"``, ``"between"``, ``"partial"``, ``"unrecorded"``,
            ``"onward"``, ``"opening"``, ``"outcome"`` and ``"owed"``.
        validation: other episodes, in place of any that would be held out. Training stops when
            their loss stops falling, and keeps the best weights.
        init: a model to fine-tune. It is left as it was.
        steps: the most steps to take, in place of the recipe's.
        context: the steps seen at once. By default 10, or the longest episode if shorter.
        memory: the steps that the model acts on, the present one included. By default, measured.
        splice: train on episodes re-spliced at shared states. This assumes a Markov state.
        recipe: the optimiser's settings, the network's shape, and any other choice.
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
    if isinstance(init, Policy):
        raise ValueError(
            "A policy from improve cannot be fine-tuned. Fine-tune the model that it was made "
            "from, and improve that."
        )
    given = {"steps": steps, "context": context, "memory": memory}
    given["hold_out"] = None if validation is None else 0
    recipe = Recipe.for_data(data, scheme, recipe=recipe, init=init, **given)
    run = Run.start(data, scheme, recipe, init, validation, check_integer("seed", seed, 0))
    run.model.to(checked_device(device))
    run.splice = splice
    run.watch = watch
    with tqdm(total=recipe.steps, disable=not progress, unit="step", leave=False) as run.bar:
        run.fit_with_held_out_data()
        run.finish_on_all_data()
    if run.is_interrupted:
        warnings.warn("Training was interrupted; keeping the best weights so far", stacklevel=2)
    return run.result()


@dataclass
class Run:
    """A model in training.

    Attributes:
        everything: the data, as the model reads them.
        known: those that it first trains on.
        held_out: those that judge it, if any.
        is_new: whether the model is new, and not being fine-tuned.
        history: a row for each check.
        best_step: that of the weights that the model has.
    """

    model: Model
    scheme: str | Scheme
    recipe: Recipe
    everything: Trajectories
    known: Trajectories
    held_out: Trajectories | None
    is_new: bool
    seed: int
    splice: bool = False
    watch: Watch | None = None
    bar: tqdm = field(default_factory=lambda: tqdm(disable=True))
    history: list[dict[str, float]] = field(default_factory=list)
    best_step: int = 0
    is_interrupted: bool = False

    @staticmethod
    def start(
        data: Trajectories,
        scheme: str | Scheme,
        recipe: Recipe,
        init: Model | None,
        validation: Trajectories | None,
        seed: int,
    ) -> Run:
        if init is not None:
            data = init.calendar.comparable(data.conform(init.schema))
        data = known = data.conform(data.observed_schema())
        if validation is None and recipe.hold_out:
            known, validation = hold_out(data, recipe.hold_out, seed)
        skills = skills_of(objectives(scheme, recipe), data, seed)
        if init is None:
            model = new_model(data, recipe, skills, seed, known)
        else:
            model = grown_model(init, data, recipe, skills, seed)
        if recipe.acting:  # unless held-out data show that states alone will do for a longer memory
            model.acting_span = SHORTEST_POLICY_WINDOW
        if validation is not None:
            validation = model.calendar.comparable(validation.conform(model.schema))
        data, known = (each.conform(model.schema) for each in (data, known))
        return Run(model, scheme, recipe, data, known, validation, init is None, seed)

    @property
    def first_steps(self) -> int:
        """The most that are taken while some data are held out."""
        if not self.recipe.hold_out:
            return self.recipe.steps
        return max(round(self.recipe.steps / (1 + self.recipe.finish)), 1)

    def fit_with_held_out_data(self) -> None:
        model = self.model
        recipe = self.recipe
        terms = objectives(self.scheme, recipe)
        sets = []
        if self.held_out is not None:
            sets = validation_sets(model, self.held_out, terms, recipe, self.seed)
        stopping = EarlyStopping(model, lambda _: self.measure(sets), recipe.patience)
        if recipe.hold_out:
            stopping.least_wait = LEAST_WAIT
            stopping.plateau_wait = max(LEAST_WAIT, round(PLATEAU_SHARE * self.first_steps))
        if recipe.hold_out and sets and self.is_new:
            stopping.least_gain = LEAST_GAIN
        self.descend(stopping, islice(self.loop(self.known, terms, recipe), self.first_steps))
        if self.held_out is None:
            return
        if recipe.clock is None:
            model.clock = clock_helps(model, self.held_out, terms[0], recipe.validation_snippets)
        if "acting" in model.skills or recipe.memory is None:
            sight = needed_memory(model, self.held_out, recipe.memory)
            model.memory = sight.memory
            model.acting_span = sight.acting_span

    def finish_on_all_data(self) -> None:
        model = self.model
        forecasts = model.feature("baseline")
        if forecasts and self.is_new and self.recipe.hold_out:
            refitted = inputs.baseline_feature(self.everything, forecasts.numbers, model.calendar)
            model.features[model.features.index(forecasts)] = refitted
        recipe = self.finishing_recipe()
        if recipe is not None and not self.is_interrupted:
            memory = model.memory if model.sight.acts_on_states else None
            terms = objectives(self.scheme, recipe, memory)
            stopping = EarlyStopping(model, lambda _: self.measure([]), recipe.patience)
            self.descend(stopping, self.loop(self.everything, terms, recipe))

    def finishing_recipe(self) -> Recipe | None:
        recipe = self.recipe
        best = self.best_step
        at_least = min(best // 2, 100)
        steps = min(max(round(recipe.finish * best), at_least), recipe.steps - self.first_steps)
        if steps <= 0:
            return None
        # A falling rate sharpens a model, but helps one that peaked early to memorise its data.
        share = 0.5 if 2 * best >= self.first_steps else 1
        if recipe.anneal:
            share = 1 - best / recipe.steps
        rate = share * recipe.rate
        return replace(recipe, steps=steps, rate=rate, anneal=share < 1, clock=self.model.clock)

    @property
    def steps_taken(self) -> int:
        return int(self.history[-1]["step"]) if self.history else 0

    def loop(self, data: Trajectories, terms: list[Objective], recipe: Recipe) -> Iterator[float]:
        if self.splice:
            count = recipe.spliced_episodes
            data = markov.splice(data, count, smooth=recipe.smooth_splices, seed=self.seed)
        rng = np.random.default_rng([self.seed, self.steps_taken])
        streams = [batches(self.model, data, term, recipe, rng) for term in terms]
        # As the rate falls, the latest weights are the best, so the average starts afresh.
        age = 0 if recipe.anneal else self.steps_taken
        for loss in training_loop(self.model, streams, recipe, self.seed, age):
            self.bar.update()
            yield loss

    def descend(self, stopping: EarlyStopping, loop: Iterator[float]) -> None:
        """Run a loop, and carry the history on with its checks."""
        before = self.steps_taken
        try:
            stopping.run(loop)
        except KeyboardInterrupt:
            self.is_interrupted = True
        rows = stopping.history[1:] if self.history else stopping.history
        self.history += [row | {"step": before + row["step"]} for row in rows]
        if stopping.best_step:
            self.best_step = before + stopping.best_step

    def measure(self, sets: list[tuple[float, EvaluationSet]]) -> dict[str, float]:
        scores = {}
        if sets:
            losses = [each.losses(self.model, each.answers(self.model)).mean() for _, each in sets]
            scores["validation"] = float(np.dot([weight for weight, _ in sets], losses))
            self.bar.set_postfix(loss=scores["validation"])
        return scores | dict(self.watch(self.model) if self.watch else {})

    def result(self) -> Model:
        model = self.model
        if not looks_ahead(model):
            model.skills -= LOOKING_AHEAD
        if self.history:
            model.history = pd.DataFrame(self.history).set_index("step")
        model.about = {
            "scheme": masks.name_of(self.scheme),
            "episodes": len(self.everything),
            "seed": self.seed,
            "splice": self.splice,
            "best_step": self.best_step,
            "interrupted": self.is_interrupted,
            "recipe": self.recipe.plain(),
        }
        return model


def hold_out(data: Trajectories, share: float, seed: int) -> tuple[Trajectories, Trajectories]:
    """Whole episodes if there are enough, or if they are short. Else the latest steps."""
    if has_episodes_to_spare(data, share):
        return data.split(max(share, 1 / len(data)), seed=seed)
    if data.longest == 1:
        return data, data
    return data.split(max(share, 1 / data.longest), by="time")
