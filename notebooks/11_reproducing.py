# ---
# jupyter:
#   jupytext:
#     text_representation:
#       extension: .py
#       format_name: percent
#       format_version: '1.3'
#       jupytext_version: 1.19.8
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Reproducing
#
# Every number and figure in this book comes from code in its repository. Short computations run
# when the book is built. Long ones are stored, and one command remakes them.
#
# To run this chapter, install the library: `pip install "PATH/TO/flexibit[notebooks]"`.

# %% tags=["parameters"]
folder = None  # or where your own `flexibit reproduce` wrote its results

# %%
import pandas as pd

from flexibit.experiments import results
from flexibit.experiments.reproduce import STAGES

# %% [markdown]
# ## Commands
#
# You need Python 3.11 or later, and make. Each command first sets up `.venv`, if it has to.
#
# | Command | What it does | Minutes on two cores |
# | --- | --- | --- |
# | `make book` | runs the notebooks with papermill, and renders `_build/html` | about 3 |
# | `make test` | pytest, nbval, and the figure and browser tests | about 7 |
# | `make reproduce` | retrains the shipped weights and results | see below |
# | `make bench` | measures speed, into `benchmarks/results`; parts need Node and Chromium | about 25 |
# | `make notebooks` | rewrites the notebooks' committed outputs | |
# | `make baselines` | accepts the figures as they now are | |
# | `.ci/run` | lints, tests, builds the book and tries the wheel, as CI does | |
#
# On Linux, pip's default torch is a CUDA build of several gigabytes. For the small CPU build, first
# run `export PIP_EXTRA_INDEX_URL=https://download.pytorch.org/whl/cpu`.
#
# ## The stored results
#
# `make reproduce` runs these stages in order, and `make reproduce ONLY=sweep-500` runs one. Each
# run takes one core, so divide the minutes by the cores that you have.

# %%
about = {name: results.provenance(name, folder or results.SHIPPED) for name in STAGES}
stages = pd.DataFrame(about).T
stages[["runs", "cpu_minutes"]].set_axis(["runs", "processor minutes"], axis=1)

# %% tags=["remove-input"]
say(f"""
On two cores, Figure 6 at 500 trajectories takes about {stages.cpu_minutes["sweep-500"] / 2:.0f} minutes, and
everything about {stages.cpu_minutes.sum() / 2:.0f}. The model `doorkey` is seed 0 of that figure's `random`
row. `doorkey-best` comes from the stage `best`, and `listworld` from `list-world`. They were made
with:
""")

# %%
stages[["machine", "python", "torch", "numpy"]].drop_duplicates().set_index("machine")

# %% [markdown]
# The processor was a virtual AMD EPYC with two cores, with no GPU. `requirements.txt` pins the other versions.
#
# Each finished run is kept in `.runs`, under a key made of its whole configuration and a recipe
# version. So you can stop at any time, and the same command carries on. A run that fails is
# reported at the end, and the others are kept. If you change what a run computes without changing
# its configuration, raise `RECIPE_VERSION` in `flexibit/experiments/runner.py`.
#
# Training is not bit-stable between processors. Expect your tables to agree with these to about the
# spread between seeds, and not digit for digit. So after `make reproduce` or `make bench`, run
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
# ## Other benchmarks
#
# The benchmarks of training (*The model and a training run*) and planning (*Planning as inference*) are in their
# chapters.
#
# `make bench` also loads a shuffled table with `from_frame` and trains on it, at two sizes. Memory
# is the peak outside torch, whose share does not depend on the size of the data.

# %%
results.read("scale", results.BENCHMARKS).set_index("steps").round(1)

# %% [markdown]
# Memory grows in step with the data, and loading time a little more, since it sorts. Training
# stores no snippets but cuts each batch as it goes, so an update takes no longer.
#
# Last, it times the *Playground* in Chromium, from a click until the page is
# laid out again.

# %%
results.read("playground", results.BENCHMARKS).set_index("click").round()

# %% [markdown]
# ## Changing a chapter
#
# Each chapter is a jupytext pair. Edit the `.py`, and run `make notebooks ONLY=04` to rewrite its
# `.ipynb`. To run a chapter with other parameters, send the output to another folder:
#
# ```bash
# .venv/bin/papermill notebooks/03_training.ipynb /tmp/longer.ipynb -p steps 1500 -p seed 1
# ```
#
# `make test` checks a chapter in three ways:
#
# - **The pair** must be in sync, and executed from top to bottom.
# - **Its text outputs** must come out the same under nbval. Only cells that depend on live training
#   are exempt.
# - **Its figures**, which nbval ignores, are compared with `tests/baselines`. Every plotted value
#   must be within 1%, and a small image must match for layout. Figures from live training get a
#   wider tolerance. After a change that you meant, run `make baselines`.
#
# The browser tests open every page in Chromium, and skip if there is none on the `PATH`.
