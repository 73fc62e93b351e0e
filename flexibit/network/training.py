"""A whole training run: the model to start from, the checks along the way, and when to stop."""

import copy
import math
import warnings
from collections.abc import Callable, Mapping
from dataclasses import asdict, replace
from itertools import islice

import numpy as np
import pandas as pd
import torch
from tqdm import tqdm

from .. import markov
from ..data.schema import whole
from ..data.snippets import END, RETURN, REWARD
from ..data.trajectories import Trajectories
from ..evaluation import Exam
from ..masking import Scheme, name_of
from ..records import readable
from .codecs import Label
from .encoding import Encoding
from .learning import Objective, batches, descend, objectives
from .measuring import least_needed, memory_losses, skills_in
from .model import Model, checked_device
from .recipe import Recipe, has_episodes_to_spare

LEAST_WAIT = 400  # steps; on a small held-out set, an early check can look best by luck
Watch = Callable[[Model], Mapping[str, float]]
Exams = list[tuple[float, Exam]]  # each with its weight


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
    given = {"steps": steps, "context": context, "memory": memory}
    given["hold_out"] = None if validation is None else 0
    recipe = Recipe.for_data(data, scheme, recipe=recipe, init=init, **given)
    seed = whole("seed", seed, 0)
    model = starting_model(data, recipe, init, seed).to(checked_device(device))
    everything = rest = readable(model, data, strict=True)
    if validation is not None:
        validation = readable(model, validation, strict=True)
    elif recipe.hold_out:
        rest, validation = hold_out(everything, recipe.hold_out, seed)
    terms = objectives(scheme, recipe)
    samples = [term.exam(everything, 1000, seed) for term in terms]
    if not samples[0].mask.target.any():
        raise ValueError(f"Scheme {name_of(scheme)!r} finds nothing to predict in these episodes")
    model.skills = model.skills.union(*(skills_in(model, each) for each in samples))
    model.skills |= {"acting"} if recipe.acting else set()

    def spliced(some: Trajectories) -> Trajectories:
        count, smooth = recipe.spliced_episodes, recipe.smooth_splices
        return markov.splice(some, count, smooth=smooth, seed=seed) if splice else some

    first = max(round(recipe.steps / (1 + recipe.finish if recipe.hold_out else 1)), 1)
    with tqdm(total=recipe.steps, disable=not progress, unit="step", leave=False) as bar:
        run = Run(model, terms, seed, watch, bar)
        best, stopped = run.fit(spliced(rest), validation, recipe, first)
        if validation is not None and recipe.memory is None:
            losses = memory_losses(model, validation, recipe.validation_snippets)
            model.memory = least_needed(losses)
        more = min(max(round(recipe.finish * best), min(best // 2, 100)), recipe.steps - first)
        if more > 0 and not stopped:
            # A falling rate sharpens a model, but helps one that peaked early to memorise its data.
            share = 1 - best / recipe.steps if recipe.anneal else 0.5 if 2 * best >= first else 1
            last = replace(recipe, steps=more, rate=share * recipe.rate, anneal=share < 1)
            last = replace(last, clock=model.clock)
            best, stopped = run.fit(spliced(everything), None, last, more)
    if stopped:
        warnings.warn("Training was interrupted; keeping the best weights so far", stacklevel=2)
    model.history = pd.DataFrame(run.history).set_index("step")
    model.about = {"scheme": name_of(scheme), "episodes": len(data), "seed": seed, "splice": splice}
    model.about |= {"best_step": best, "interrupted": stopped, "recipe": asdict(recipe)}
    return model


class Run:
    """A model in training. Each :meth:`fit` carries on its ``history``, a row for each check."""

    def __init__(
        self, model: Model, terms: list[Objective], seed: int, watch: Watch | None, bar: tqdm
    ) -> None:
        self.model, self.terms, self.seed, self.watch, self.bar = model, terms, seed, watch, bar
        self.history: list[dict[str, float]] = []

    def fit(
        self, data: Trajectories, validation: Trajectories | None, recipe: Recipe, steps: int
    ) -> tuple[int, bool]:
        """Leave the model at its best on the validation data, or without any, at its latest.

        Gives the step at which that was, and whether the run was interrupted.
        """
        model, size = self.model, recipe.validation_snippets
        best = step = before = int(self.history[-1]["step"]) if self.history else 0
        drawn = [(t.weight, t.exam(validation, size, self.seed)) for t in self.terms if validation]
        exams = [(weight, exam) for weight, exam in drawn if exam.mask.target.any()]
        rng = np.random.default_rng([self.seed, before])
        sources = [(term.weight, batches(model, data, term, recipe, rng)) for term in self.terms]
        training = islice(descend(model, sources, recipe, 0 if recipe.anneal else before), steps)
        since, wait = 0, LEAST_WAIT if recipe.hold_out else 0
        lowest = math.inf if self.history else self.check(0, [math.nan], exams, recipe)
        kept = copy.deepcopy((model.state_dict(), model.clock))
        try:
            while step < before + steps and (since < recipe.patience or step < best + wait):
                # Checks thin out, since one run peaks after 50 steps and another after 1,500.
                losses = []
                for loss in islice(training, min(max(10, (step - before) // 5), 500)):
                    losses.append(loss)
                    self.bar.update()
                step, since = step + len(losses), since + 1
                loss = self.check(step, losses, exams, recipe)
                if not exams or loss <= lowest:
                    best, lowest, since = step, loss, 0
                    kept = copy.deepcopy((model.state_dict(), model.clock))
        except KeyboardInterrupt:
            return best, True
        finally:
            weights, model.clock = kept
            model.load_state_dict(weights)
        return best, False

    def check(self, step: int, losses: list[float], exams: Exams, recipe: Recipe) -> float:
        """Add a row to the history. Gives the validation loss, or else the training loss."""
        row = {"step": step, "training": float(np.mean(losses))}
        if exams:
            row["validation"] = validate(self.model, exams, recipe)
        self.history.append({**row, **(self.watch(self.model) if self.watch else {})})
        self.bar.set_postfix(loss=(loss := row.get("validation", row["training"])))
        return loss


def validate(model: Model, exams: Exams, recipe: Recipe) -> float:
    """The loss on held-out data. The model keeps its clock only if that is lower with it."""
    (_, first), *others = exams
    losses = {}
    for model.clock in (False, True) if recipe.clock is None else (recipe.clock,):
        losses[model.clock] = first.losses(first.answers(model))
    model.clock = least_needed(losses)
    rest = sum(weight * exam.losses(exam.answers(model)).mean() for weight, exam in others)
    return float(losses[model.clock].mean() + rest)


def hold_out(data: Trajectories, share: float, seed: int) -> tuple[Trajectories, Trajectories]:
    """Whole episodes if there are enough, or if they are short. Else the end of each."""
    if has_episodes_to_spare(data, share):
        return data.split(max(share, 1 / len(data)), seed=seed)
    return data.split(max(share, 1 / data.longest), by="time") if data.longest > 1 else (data, data)


def starting_model(data: Trajectories, recipe: Recipe, init: Model | None, seed: int) -> Model:
    """A new model, or a copy of ``init`` that has made room for what is new in these data."""
    context, reach = recipe.context or 1, recipe.reach or 1
    data = data if init is None else data.conform(init.schema)
    schema, encoding = data.observed_schema(), Encoding.fit(data, context, recipe.shape.components)
    if reach > context:  # the clock's hands, from the fastest to one that turns once an episode
        periods = 4 * 2.0 ** np.arange(np.log2(data.longest))
        encoding = replace(encoding, periods=tuple(periods.tolist()))
    if init is not None:
        returns = [s.best_return for s in (schema, init.schema) if s.best_return is not None]
        best, ends = max(returns, default=None), schema.ends or init.schema.ends
        schema = replace(schema, best_return=best, ends=ends, rewards=init.schema.rewards)
        encoding, reach = merged(init, encoding, data), max(reach, init.reach)
    model = Model(schema, encoding, context, recipe.shape, seed)
    if init is not None:
        weights, model.skills = init.state_dict(), init.skills
        if encoding.codecs[REWARD] != init.encoding.codecs[REWARD]:  # it learns to pay anew
            for name in "head.weight", "head.bias":
                weights[name] = weights[name][: init.outputs[REWARD].start]
        model.adopt(weights)
    model.reach = reach
    model.memory = recipe.memory or context
    model.clock = recipe.clock is not False
    return model


def merged(init: Model, new: Encoding, data: Trajectories) -> Encoding:
    """The encoding of ``init``, but with the new data's rewards if it has never seen the like."""
    old = init.encoding

    def fits(column: int) -> bool:
        values, codec = data.cells[:, column], old.codecs[column]
        values = values[~np.isnan(values)]
        if isinstance(codec, Label):
            return bool(np.isin(values.round(9), np.round(codec.values, 9)).all())
        return np.sum(abs(values - codec.mean) > 5 * codec.deviation) <= 0.2 * len(values)

    for column, number in old.numbers.items():
        if not fits(column):
            raise ValueError(
                f"{init.schema.names[column]!r} lies about {new.numbers[column].mean:.3g} in these "
                f"data, but init learned it as {number.mean:.3g} ± {number.deviation:.3g}. "
                "Put it in the same units, or train a new model."
            )
    kept = old if fits(REWARD) and fits(RETURN) else new
    codecs, periods = old.codecs[:END] + kept.codecs[END:], old.periods or new.periods
    return Encoding(codecs, kept.reward, max(old.latest, new.latest), periods)
