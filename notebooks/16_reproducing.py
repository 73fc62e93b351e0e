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
# # Reproducing
#
# Every number and figure in this book comes from code in its repository. Short computations run
# when the book is built. Long ones are stored, and one command remakes them. This chapter says which version of the
# library made each.
#
# To run this chapter, go to your copy of the repository, with Python 3.14 or later. Run
# `pip install ".[notebooks]"`, and then `jupyter lab notebooks`.

# %% tags=["parameters"]
folder = None  # or where your own `flexibit reproduce` wrote its results

# %%
import pandas as pd

import flexibit as fb
from flexibit.book import say
from flexibit.experiments import results
from flexibit.experiments.reproduce import STAGES

# %% [markdown]
# ## Commands
#
# You need Python 3.14 or later, and make. Each command first sets up `.venv`, if it has to.
#
# | Command | What it does |
# | --- | --- |
# | `make book` | runs the notebooks with papermill, and renders `_build/html` |
# | `make test` | pytest, nbval, and the figure and browser tests |
# | `make lab` | opens the chapters in JupyterLab, for this machine only |
# | `make handout ONLY=04` | writes a chapter without its solutions into `_build/handouts`, for a class |
# | `make reproduce` | retrains the shipped weights and results |
# | `make bench` | measures speed and the defaults; parts need Node and Chromium |
# | `.ci/run` | lints, tests, builds the book and tries the wheel, as CI does |
#
# On Linux, pip's default torch is a CUDA build of several gigabytes. For the small CPU build, first
# run `export PIP_EXTRA_INDEX_URL=https://download.pytorch.org/whl/cpu`.
#
# ## The stored results
#
# `make reproduce` runs these stages in order, and `make reproduce ONLY=sweep-500` runs one. Add
# `SEEDS=6` for a quicker sweep of fewer seeds, or `DEVICE=cuda` for a GPU. Each
# run takes one core, so divide the minutes by the cores that you have.

# %% tags=["hide-input"]
# Table: what each stage feeds, and the version that made it
feeds = {
    "tuning": "the sweeps' learning rates",
    "fine-tuning": "their rates for fine-tuning",
    "sweep-50": "the verdicts with less data",
    "sweep-500": "**Figure 6** and the verdicts, in *Which claims hold?*; the model `doorkey`",
    "sweep-1000": "the verdicts with more data",
    "released": "the table beside the published numbers, in the same chapter",
    "best": "the model `doorkey-best`, in *How close to Bayes?*",
    "ablations": "the bars of one change at a time, there",
    "backbones": "its table of backbones",
    "data-size": "its curves against the amount of data",
    "memory": "its bars for a moody teacher",
    "overcooked": "the model `overcooked` and its scores, in *Real people*",
    "overcooked-states": "the games without actions, there",
    "overcooked-sweep": "its Figure 6",
    "maze": "the model `maze` and its row of returns, in *A maze, and the rivals*",
    "maze-rivals": "the other rows of that table",
    "maze-paths": "the paths of teacher and clone, there",
    "maze-goals": "its table of goals that a query names",
    "maze-ingredients": "its bars of ingredients",
    "list-world": "the model `listworld` and its trials, in *Planning with a learned model*",
    "scaling": "success and cost, in *Planning as inference*",
    "goal-query": "error against time, in *Planning with a learned model*",
}
about = {name: results.provenance(name, folder or results.SHIPPED) for name in STAGES}
stages = pd.DataFrame(about).T
lines = ["| Stage, version and processor time | What it feeds |", "| --- | --- |"]
for name, stage in stages.iterrows():
    version = stage.flexibit.replace("; ", " and ")
    lines.append(f"| `{name}`<br>{version}, {stage.cpu_minutes:,.1f} min | {feeds[name]} |")
say("\n".join(lines))

# %% tags=["remove-input"]
# Text: which version made the stages
say(
    f"""
    This is version {fb.__version__}, and it made all {len(stages)} of these stages.
    All the stages take about {stages.cpu_minutes.sum() / 60:.0f} processor hours, and the maze's need the `maze` extra.
    They ran on virtual AMD EPYCs with two cores and no GPU. `results.provenance(name)` gives a table's command,
    machine and packages.
    """,
    holds=(stages.flexibit == fb.__version__).all(),
)

# %% [markdown]
# Each finished run is kept in `.runs`, so you can stop at any time, and the same command carries on. A run
# whose process dies is tried again. One that fails is reported at the end, and the others are kept.
#
# A finished run is reused only if its **fingerprint** is the same. That is a digest of its settings, and a checksum
# of a few updates of training on a few of its episodes. So the fingerprint changes with the data, the masks, the
# network, the loss and the optimiser, and not with a renamed function. It does not cover the code that asks a
# trained model questions. `make test` checks each table's fingerprint.
#
# Training is not bit-stable between processors, and it runs in bfloat16 on those that support that natively.
# So after `make reproduce` or `make bench`, run
# `make notebooks baselines`, or `make test` will report the changed numbers.
#
# ### Without the checkout, or on a cluster
#
# The installed package has the same command, and another that draws Figures 1, 3, 5 and 6.
#
# ```bash
# flexibit reproduce sweep-500 --out mine
# flexibit figures --results mine --out figures --format svg   # or png, or pdf
# ```
#
# Without `--results`, the figures come from the shipped results. To use a Dask cluster, install the
# same version of the package, with its `dask` extra, on every machine. They need no shared disk.
#
# ```bash
# dask scheduler                                          # on one machine
# dask worker tcp://HOST:8786 --nworkers 8 --nthreads 1   # on each of the others
# flexibit reproduce --scheduler tcp://HOST:8786          # or: make reproduce SCHEDULER=...
# ```
#
# ## The benchmarks
#
# `make bench ONLY=training` runs one of these, and `results.read("training", results.BENCHMARKS)` opens its table.

# %% tags=["hide-input"]
# Table: what each benchmark measures, and the version that made it
measures = {
    "training": "the race with the authors' recipe, in *The model and a training run*",
    "step": "the time of one update, and of a whole run",
    "defaults": "the defaults on other worlds and tables, in *A maze, and the rivals*",
    "unseen": "the report card on a table that was never tuned on, in *Bring your own data*",
    "luck": "`fb.improve` beside its rivals, in *Luck, and how to act*",
    "gaps": "what the default's share of gap masks buys, on validation data",
    "queries": "the time and memory of each kind of question",
    "planning": "the race with WebPPL, in *Planning as inference*",
    "scale": "reading, training and imputing on large tables",
    "playground": "the time from a click to the answer, in the *Playground*",
}
lines = ["| Benchmark and version | What it measures |", "| --- | --- |"]
for name, words in measures.items():
    version = results.provenance(name, results.BENCHMARKS)["flexibit"]
    lines.append(f"| `{name}`<br>{version} | {words} |")
say("\n".join(lines))

# %% [markdown]
# ## Changing a chapter
#
# Each chapter is a jupytext pair. Edit the `.py`, or edit the notebook in `make lab`, which saves both.
# Then run `make notebooks ONLY=04` to rewrite its outputs.
#
# This runs a chapter with other parameters, into `_build/runs`, and refuses one that it lacks. Any
# paragraph whose reading no longer holds gets a warning above it.
#
# ```bash
# make run ONLY=04 SET="steps=1500 seed=1"
# ```
#
# `make test` checks a chapter's text outputs with nbval, and its figures against `tests/baselines`. Whatever comes
# from live training is checked for what its text claims instead. A failure leaves its pictures in
# `_build/failed-figures`. After a change that you meant, run `make baselines`.
#
# To publish the book, set `FLEXIBIT_REPOSITORY` to the repository's address, as the workflow does. That
# fills in the install commands, and turns on the Binder button.
