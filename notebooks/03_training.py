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
# Can one small network learn all eight tasks from a few hundred trajectories, without being trained on any of
# them? This chapter builds the network and trains it from scratch on random masks, while we watch
# each task's loss fall towards its Bayes floor. The chapter runs in about a minute.
#
# To run this chapter, go to your copy of the repository, with Python 3.11 or later. Run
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
from flexibit.experiments import results
from flexibit.network.backbones import Attention, Block, attend

# %% [markdown]
# ## The network
#
# FlexiBiT is a transformer encoder with no causal mask, like BERT. The tokens of one timestep are
# stacked into one vector, so attention runs over ten positions and not thirty. A hidden token is
# all zeros. The return-to-go, when it is shown, is fed to every position.

# %%
world = fb.DoorKey(layout.replace("/", "\n"))
data = world.sample(trajectories, seed=seed)

shipped = fb.load("doorkey")
mask = masks.draw("random", data.schema, data.snippets(10)[:1], np.random.default_rng(0))
figure = plots.architecture(shipped, mask)

# %% tags=["remove-input"]
show(
    figure,
    "figure-2",
    caption="""**The paper's Figure 2**, drawn from the shipped model and a real random mask. The dark lines are
    what one timestep attends to.""",
    alt="A masked grid of tokens feeds ten boxes, which are fully connected to ten more, which lead to a grid of predicted tokens.",
)

# %% [markdown]
# The model is built from a **schema**, the list of factors, and knows nothing else about the world.
# Its forward pass is short:

# %% tags=["remove-input"]
source(fb.Model.forward)

# %% [markdown]
# and so is a layer:

# %% tags=["remove-input"]
source(Block.forward, Attention.forward, attend)

# %% [markdown]
# `by_offset` is a learned bias on attention that depends on how far apart two steps are. It lets a
# rule such as "this action moved the agent there" be learned once, for all timesteps. Attention is one
# of four **backbones** that can mix the timesteps; `fb.Shape(backbone="gru")` picks another.
#
# ## The loss
#
# Each training step draws snippets, masks them, and lowers
#
# $$L = \sum_{\text{factors } f} \;\; \operatorname*{mean}_{\text{targets } x \text{ of } f} \; -\log p_\theta(x \mid \text{shown tokens}).$$
#
# Its minimum is the true posterior of each target. That is why a model trained on enough masks does
# inference, and why we can compare it with Bayes.
#
# ## A run from scratch
#
# The validation episodes are extra to the training ones. Training stops if their loss stops falling, and
# keeps the best weights. `watch` records whatever we like along the way.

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
exact = fb.Exact(world)
floors = fb.evaluate(exact, validation, snippets=400)
curves = {
    task: pd.DataFrame({"FlexiBiT": model.history[task], "Bayes floor": floor})
    for task, floor in floors.items()
}
figure = plots.lines(curves, "step", ["loss, nats", "", "", ""] * 2, height=4.2)

# %% tags=["remove-input"]
show(
    figure,
    "training-curves",
    live=True,
    caption="""Validation loss on each task during one run on random masks. Each panel has its own scale. The floors
    are those of these 400 snippets, so they differ a little from the last chapter's.""",
    alt="Eight loss curves, each falling quickly and flattening a little above a dashed line.",
)

# %% tags=["remove-input"]
say(
    f"""
Every task improves together, though hardly any of these masks comes up in training. Fresh test
episodes show the excess that is left after {steps} steps on {trajectories} trajectories. On the
paper's map the shipped model stands beside it, which had 1,500 steps on 500.
""",
    holds=(model.history[floors.index].iloc[-1] < model.history[floors.index].iloc[0]).all(),
)

# %% tags=["nbval-ignore-output"]
test = world.sample(1500, seed=seed + 2000)
models = {"this run": model}
if world.layout == fb.DoorKey().layout:
    models["shipped"] = shipped
excess = pd.DataFrame({k: fb.excess(m, exact, test, snippets=1500) for k, m in models.items()}).T
excess.assign(mean=excess.mean(axis=1)).round(2)

# %% [markdown]
# The numbers of a live run differ a little from one processor to another, so the other chapters use
# the shipped weights, `fb.load("doorkey")`.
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
curves = {
    name: run.history[["training", "validation"]].assign(**{"Bayes floor": floors["goal"]})
    for name, run in runs.items()
}
figure = plots.lines(curves, "step", "goal loss, nats")

# %% tags=["remove-input"]
show(
    figure,
    "fine-tuning",
    live=True,
    caption="""The goal task, with early stopping turned off.""",
    alt="Two panels of training and validation loss. From scratch both start high. The fine-tuned run starts near the floor. In both, training loss falls below validation loss.",
)

# %% tags=["remove-input"]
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
# The recipe for the paper's schemes, `fb.Recipe()`, departs from the authors' in ways that were kept because they measured faster:
#
# - **Muon** ([Jordan et al., 2024](https://kellerjordan.github.io/posts/muon/ "jordan2024muon")) for the matrices, at a far higher learning rate;
# - a **moving average of the weights** in place of a schedule, so that a run can stop at any point;
# - **weight decay in place of dropout**, which spends much of a step drawing random numbers;
# - a narrower, pre-norm network with the bias by offset, whose last layer runs only where there
#   are targets;
# - **bfloat16** while training, on processors that have it built in. Predictions stay float32.
#
# `make bench` races it against the authors' model and recipe, on torch's stock layers with our
# masks, on one thread and the same fresh 500 trajectories. Time spent scoring is left out of the
# race. It also sets a step's GFLOP/s, batch assembly included, against the fastest matrix product
# that torch has on the machine.

# %% tags=["remove-input"]
tables = [results.read(name, results.BENCHMARKS) for name in ("training", "step")]
bench = pd.concat(tables).set_index("measure").value
bench.map(lambda value: f"{value:,.0f}" if value >= 100 else f"{value:.3g}").to_frame()

# %% tags=["remove-input"]
say(f"""
This recipe reaches a mean excess of 0.30 about {bench["speed-up"]:.0f} times sooner, and needs no compiler.
The last two rows are `fb.train(data, "random")` with no recipe. It holds out a tenth of the data for up
to 500 steps, in case they are too many, and then takes three quarters as many again on all of it.
""")

# %% [markdown]
# Training and loading take `device="cuda"`. That path has **not been measured or run** for this
# book, which was made without a GPU. Its tests run wherever torch finds one.
#
# ## Summary

# %% tags=["remove-input"]
say(
    f"""
- The network is a small bidirectional transformer over stacked timesteps.
- One run on random masks brings all eight tasks near their floors.
- With {trajectories} trajectories, a model soon starts to memorise the actions.
""",
    holds=excess.loc["this run"].mean() < 0.35 and overfits,
)

# %% [markdown]
# ## Exercises
#
# **1.** Save your model and load it again. What does the file remember about the run?

# %% tags=["hide-cell"]
from pathlib import Path
from tempfile import TemporaryDirectory

with TemporaryDirectory() as folder:
    model.save(Path(folder) / "my-model")
    again = fb.load(Path(folder) / "my-model")
list(again.about), list(again.history.columns)

# %% [markdown]
# **2.** The goal model that was trained from scratch has seen one kind of mask. How does it do on
# the other tasks?

# %% tags=["hide-cell", "nbval-ignore-output"]
# It can still clone, but nothing has ever trained its predictions of states.
fb.excess(runs["From scratch"], exact, test, snippets=300).round(2)
