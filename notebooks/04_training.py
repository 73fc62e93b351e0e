# ---
# jupyter:
#   jupytext:
#     formats: ipynb,py:percent
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # The model and a training run
#
# *FlexiBiT from scratch* wrote the paper's model in a hundred lines. Where is each of those parts in the library, and
# what does the library add? This chapter leads you into its source, and then trains a model on random masks while we
# watch each task's loss fall towards its Bayes floor.
#
# To run this chapter, go to your copy of the repository, with Python 3.14 or later. Run
# `pip install ".[notebooks]"`, and then `jupyter lab notebooks`.

# %% tags=["parameters"]
seed = 0
trajectories = 500
steps = 600
layout = "..D. / ..#. / ..#. / ..#G"  # the rows of the map
device = "cpu"
progress = False

# %%
import numpy as np
import pandas as pd

import flexibit as fb
from flexibit import masks, plots
from flexibit.book import say, show, source
from flexibit.core.model import Model
from flexibit.core.training import masked_loss
from flexibit.core.transformer import Block
from flexibit.experiments import results

# %% [markdown]
# ## The core, file by file
#
# The folder `flexibit/core` holds the paper's method, and imports nothing from the rest of the library.
# Every model in the later chapters is its network, trained by its loss and its loop. Read it in this order:
#
# | File | What it holds | Start at |
# | --- | --- | --- |
# | `data.py` | factors, trajectories and snippets, with NaN for "not known" | `Snippets` |
# | `masks.py` | the ten schemes of *Tasks as masks* | `bc` |
# | `features.py` | what goes into the network: the tokens and the return | `OneHot` |
# | `transformer.py` | the backbone | `Block` |
# | `distributions.py` | what comes out: a distribution for each token | `Categorical` |
# | `model.py` | those three, put together | `Model.forward` |
# | `training.py` | the loss, the loop and early stopping; the optimiser is in `muon.py` | `train` |
# | `inference.py` | queries, marginals, decoding token by token, and rollouts | `fill` |
# | `evaluation.py` | the loss on each task, and its excess | `evaluate` |
# | `worlds.py`, `doorkey.py` | a finite world as tables, and *The DoorKey world* | `Layout.step` |
# | `exact.py` | the true posterior, by forward-backward | `Exact` |
#
# ## The network
#
# FlexiBiT is a transformer encoder with no causal mask, like BERT. The tokens of one timestep are
# stacked into one vector, so attention runs over ten positions and not thirty. A hidden token is
# all zeros. The return-to-go, when it is shown, is fed to every position.

# %%
world = fb.DoorKey(layout)
data = world.sample(trajectories, seed=seed)

shipped = fb.load("doorkey")
snippet = data.snippets(10)[:1]
mask = masks.draw("random", data.schema, snippet, np.random.default_rng(0))
figure = plots.architecture(shipped, mask)

# %% tags=["remove-input"]
# Figure: the network
show(
    figure,
    "figure-2",
    caption="""**The paper's Figure 2**, drawn from the shipped model and a real random mask. The dark lines are
    what one timestep attends to.""",
    alt="A masked grid of tokens feeds ten boxes, which are fully connected to ten more, which lead to a grid of predicted tokens.",
)

# %% [markdown]
# The model is built from a **schema**, the list of factors, and knows nothing else about the world.
# These two methods of `Model` are its forward pass. `B` counts snippets and `T` timesteps, and the `wanted`
# timesteps are those that have a target.

# %% tags=["remove-input"]
# Source: the forward pass
source(Model.embedding, Model.forward)

# %% [markdown]
# The **backbone** is the part that mixes the timesteps. By default it is two of these blocks, with attention as `mix`:

# %% tags=["remove-input"]
# Source: one layer
source(Block)

# %% [markdown]
# ## The loss
#
# Each **update** of the weights draws some snippets, masks them, and lowers
#
# $$L = \sum_{\text{factors } f} \;\; \operatorname*{mean}_{\text{targets } x \text{ of } f} \; -\ln p_\theta(x \mid \text{shown tokens}).$$
#
# This loss is lowest when the model gives the true posterior of each target. That is why a model trained on enough
# masks does inference. In the code, a *column* is a factor, and `nll` is its $-\ln p$, the negative log-likelihood.

# %% tags=["remove-input"]
# Source: the loss
source(masked_loss)

# %% [markdown]
# ## What the library adds
#
# | Addition | What it buys |
# | --- | --- |
# | A learned bias on attention, by how far apart two timesteps are | "this action moved the agent there" is learned once, for all timesteps |
# | Muon ([Jordan et al., 2024](https://kellerjordan.github.io/posts/muon/ "jordan2024muon")), an optimiser that evens out the update of each weight matrix | a far higher learning rate, and so fewer updates |
# | A moving average of the weights, in place of a schedule | a run can stop at any point |
# | Early stopping, on held-out episodes | it stops before it memorises a small data set |
#
# Those four are in the core. The other folders extend it for data unlike DoorKey's, with real numbers, calendars and
# long episodes, and *Building on it* shows how you can extend it too. All the settings of a run are its **recipe**,
# which `fb.Recipe.for_data(data)` gives you to print, change and pass back.

# %% [markdown]
# ## A training run
#
# The validation episodes are extra to the training ones. Training stops if their loss stops falling, and
# keeps the best weights. `steps` is the most updates to make, and `watch` records whatever we like along the way.
# We name the paper's scheme, `"random"`. With none named, `fb.train` uses the **default scheme**, which adds masks of our own.

# %% tags=["nbval-ignore-output"]
validation = world.sample(400, seed=seed + 1000)

model = fb.train(
    data,
    "random",
    validation=validation,
    steps=steps,
    seed=seed,
    device=device,
    progress=progress,
    watch=lambda model: fb.evaluate(model, validation, snippets=400),
)
model

# %% tags=["hide-input"]
# Code: the curves of the run
exact = fb.Exact(world)
floors = fb.evaluate(exact, validation, snippets=400)
curves = {
    task: pd.DataFrame({"FlexiBiT": model.history[task], "Bayes floor": floor})
    for task, floor in floors.items()
}
figure = plots.lines(curves, "updates", ["loss, nats", "", "", ""] * 2, height=4.2)

# %% tags=["remove-input"]
# Figure: the loss on each task
show(
    figure,
    "training-curves",
    live=True,
    caption="""Validation loss on each task, during one run on random masks. Each panel has its own scale. The floors
    are those of these 400 snippets, so they differ a little from those in *The DoorKey world*.""",
    alt="Eight loss curves, each falling quickly and flattening a little above a dashed line.",
)

# %% tags=["remove-input"]
# Text: what the curves show
say(
    f"""
Every task improves together, though hardly any of these masks comes up in training. Fresh test
episodes show the excess that is left after {steps} updates on {trajectories} trajectories. On the
paper's map the shipped model stands beside it, which had 1,500 updates on 500.
""",
    holds=(model.history[floors.index].iloc[-1] < model.history[floors.index].iloc[0]).all(),
)

# %% tags=["nbval-ignore-output"]
test = world.sample(1500, seed=seed + 2000)
models = {"this run": model}
if world.layout == fb.DoorKey().layout:
    models["shipped"] = shipped

excess = pd.DataFrame()
for name, each in models.items():
    excess[name] = fb.excess(each, exact, test, snippets=1500)
excess = excess.T
excess.assign(mean=excess.mean(axis=1)).round(2)

# %% [markdown]
# The numbers of a live run differ a little from one processor to another, so the other chapters use
# the shipped weights. `model.save(path)` and `fb.load(path)` keep your own.
#
# ## Fine-tuning, and the limit of a small data set
#
# `init=` starts from a trained model and leaves that model as it was. Compare a fine-tuned goal
# model with one trained on the goal task alone:

# %%
options = {"validation": validation, "seed": seed, "device": device, "progress": progress}
options["recipe"] = fb.Recipe(steps=248, rate=0.005, patience=99, validation_snippets=400)
runs = {
    "From scratch": fb.train(data, "goal", **options),
    "Fine-tuned from random masks": fb.train(data, "goal", init=model, **options),
}
curves = {}
for name, run in runs.items():
    curves[name] = run.history[["training", "validation"]].copy()
    curves[name]["Bayes floor"] = floors["goal"]
figure = plots.lines(curves, "updates", "goal loss, nats")

# %% tags=["remove-input"]
# Figure: fine-tuning
show(
    figure,
    "fine-tuning",
    live=True,
    caption="""The goal task, with early stopping turned off.""",
    alt="Two panels of training and validation loss. From scratch both start high. The fine-tuned run starts near the floor. In both, training loss falls below validation loss.",
)

# %% tags=["remove-input"]
# Text: the model memorises
scratch, tuned = (run.history for run in runs.values())
overfits = all(run.training.iloc[-1] < run.validation.iloc[-1] - 0.03 for run in (scratch, tuned))
overfits &= tuned.validation.iloc[-1] > tuned.validation.min() + 0.01
say(
    f"""
    The fine-tuned run starts far ahead, and then its validation loss turns up while its training
    loss goes on falling: it is memorising its {trajectories} trajectories. That, and not speed, is
    what limits the tasks that choose actions. *Which claims hold?* settles which way of training
    ends up best.
    """,
    holds=overfits and tuned.validation.iloc[0] < scratch.validation.iloc[0],
)

# %% [markdown]
# ## Speed
#
# `make bench` races `fb.Recipe()`, the recipe of this book's experiments, against the authors' model and recipe,
# written with torch's stock layers. Each has one processor thread and the same 500 trajectories, and trains until
# its mean excess is 0.30 nats.

# %% tags=["remove-input"]
# Text: the race to a mean excess of 0.30
race = results.read("training", results.BENCHMARKS).set_index("measure").value
say(f"""
Ours took {race["ours: seconds to 0.30"]:,.0f} seconds and {race["ours: steps to 0.30"]:,.0f} updates, and theirs
{race["baseline: seconds to 0.30"]:,.0f} seconds and {race["baseline: steps to 0.30"]:,.0f} updates. So ours is {race["speed-up"]:.0f} times as fast.
""")

# %% [markdown]
# Training and loading take `device="cuda"`. Training, the questions and a sweep have been run on an NVIDIA H200, with
# torch 2.11, and the tests of that path run wherever torch finds a GPU. No result in this book was made on one.
#
# ## Summary

# %% tags=["remove-input"]
# Text: the summary
say(
    f"""
- The network is a small bidirectional transformer over stacked timesteps, and `flexibit/core` holds all of it.
- One run on random masks brings all eight tasks near their floors.
- With {trajectories} trajectories, a model soon starts to memorise the actions.
""",
    holds=excess.loc["this run"].mean() < 0.35 and overfits,
)

# %% [markdown]
# ## Exercises
#
# The goal model that was trained from scratch has seen one kind of mask. How does it do on the other tasks?

# %% tags=["hide-cell", "nbval-ignore-output"]
# Solution: score it on all eight
narrow = fb.excess(runs["From scratch"], exact, test, snippets=300)
say(f"""
It can still clone, with an excess of {narrow.bc:.2f} nats. But nothing has ever trained its predictions of
states, so on the future its excess is {narrow.future:.1f}.
""")
