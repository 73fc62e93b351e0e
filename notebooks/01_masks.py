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
# # Tasks as masks
#
# What do imitation, goal reaching, offline RL and learning a world's dynamics have in common? Each
# one is handed some pieces of a trajectory and asked for others. The idea of
# [Carroll et al. (2022a)](https://arxiv.org/abs/2204.13326 "carroll2022flexibit") is to say which pieces with a *mask*, and to treat everything else
# as the same.
#
# This chapter draws the paper's ten masking schemes, explains why its random one works, and adds an
# eleventh.
#
# To run this chapter, go to your copy of the repository, with Python 3.11 or later. Run
# `pip install ".[notebooks]"`, and then `jupyter lab notebooks`.

# %% tags=["parameters"]
seed = 0
snippets = 20_000

# %%
import numpy as np
import pandas as pd

import flexibit as fb
from flexibit import masks, paper, plots
from flexibit.book import say, show, source

# %% [markdown]
# ## Tokens
#
# A trajectory is a sequence of states and actions, $s_0, a_0, \dots, s_k, a_k$. A state or an
# action is made of named **factors**, and one factor at one timestep is a **token**. In the paper's
# world, which *The DoorKey world* describes, $k = 9$ and there are three factors:
# the agent's cell, the key's cell and the action.

# %%
data = fb.DoorKey().sample(500, seed=seed)
data.to_frame().head(4)

# %% [markdown]
# One more token belongs to the whole **snippet**, the stretch of trajectory that a model sees at
# once. It is the **return-to-go** $\hat R_0$, the sum of the rewards from the snippet's first step
# on. It may be shown, but it is never predicted.
#
# ## Ten schemes
#
# A **scheme** is a function that draws a mask: which tokens are *shown*, and which are the
# *targets* to predict. A token can be neither. Here is behavioural cloning, as the library has it:

# %% tags=["remove-input"]
source(masks.bc)

# %% [markdown]
# `g.t` is the timestep, `g.action` marks the action factors, and `g.pick` draws a number for each
# snippet. They broadcast, so those few lines mask a whole batch. The other tasks are as short.

# %%
figure = paper.figure1(seed)

# %% tags=["remove-input"]
show(
    figure,
    "figure-1",
    caption="""**The paper's Figure 1.** One real draw from each scheme.""",
    alt="Ten grids of tokens by timestep, one for each scheme, with shown tokens in blue and targets in orange.",
)

# %% [markdown]
# The first four differ only in what they add to the history. That is all it takes to turn cloning
# into goal reaching, or into the reward-conditioned imitation of a Decision Transformer
# ([Chen et al., 2021](https://arxiv.org/abs/2106.01345 "chen2021decision")).
#
# | Scheme | Shown | Predicted |
# | --- | --- | --- |
# | `bc` | the history: states up to step $i$, and the actions before it | $a_i$ |
# | `goal` | the history and $s_k$ | $a_i$ |
# | `reward` | the history and $\hat R_0$ | $a_i$ |
# | `waypoint` | the history and every third state | $a_i$ |
# | `future` | the history | all the rest |
# | `past` | everything from step $i$ on | all the rest |
# | `forward` | $s_i$ and $a_i$ | $s_{i+1}$ |
# | `inverse` | $s_i$ and $a_{i-1}$ | $s_{i-1}$ |
# | `all` | one of these eight **tasks**, picked anew for each snippet | |
# | `random` | any states and actions, and half the time $\hat R_0$ | all the rest |
#
# ## Why the rate is drawn from U(0, 1)
#
# BERT ([Devlin et al., 2019](https://arxiv.org/abs/1810.04805 "devlin2019bert")) masks at a fixed rate of 15%. The paper first draws the rate itself:

# %% tags=["remove-input"]
source(masks.random)

# %% [markdown]
# With $n$ states and actions and a rate $p \sim U(0, 1)$, the chance that exactly $m$ are hidden is
#
# $$\int_0^1 \binom{n}{m} p^m (1-p)^{n-m} \, dp = \frac{1}{n+1},$$
#
# whatever $m$ is. We can count, and compare with what the eight tasks need.

# %% tags=["hide-input"]
rng = np.random.default_rng(seed)
batch = data.snippets(10, rng.choice(data.windows(10), snippets))


def hidden_counts(scheme):
    shown = masks.draw(scheme, data.schema, batch, rng).shown
    hidden = (~shown[:, :, 1:]).sum((1, 2))  # agent and key hide together, so count one of them
    return np.bincount(hidden, minlength=21) / snippets


counts = pd.DataFrame(
    {
        "rate from U(0, 1)": hidden_counts("random"),
        "fixed at 15%": hidden_counts(masks.fixed_rate(0.15)),
        "fixed at 50%": hidden_counts(masks.fixed_rate(0.5)),
        "the eight tasks": hidden_counts("all"),
    }
)
figure = plots.lines(counts, "states and actions hidden, of 20", "share of snippets")

# %% tags=["remove-cell"]
sparse = counts.loc[17:].sum()

# %% tags=["remove-input"]
show(
    figure,
    "mask-counts",
    caption="""How much each scheme hides.""",
    alt="Four curves of how many tokens are hidden. The uniform rate is flat, the fixed rates are narrow humps, and the tasks spread over the whole range with a peak at 18.",
)

# %% tags=["remove-input"]
say(f"""
The tasks use nearly the whole range, and {sparse["the eight tasks"]:.0%} of their masks hide 17 tokens
or more. A fixed rate of 50% hides that many in {sparse["fixed at 50%"]:.2%} of its draws, and 15%
practically never. *How close to Bayes?* measures how much that matters.
""")


# %% [markdown]
# ## A scheme of your own
#
# Any function from a grid to a `Mask` is a scheme. This one shows the states at the two ends of a
# stretch, and asks for the actions that joined them.


# %%
def bridge(g):
    first = g.pick(0, g.k - 3)
    last = first + 3
    return fb.Mask(
        shown=g.state & ((g.t == first) | (g.t == last)),
        target=g.action & (first <= g.t) & (g.t < last),
    )


draws = {f"bridge, draw {n}": masks.draw(bridge, data.schema, batch[:1], rng) for n in (1, 2)}
figure = plots.mask_grid(data.schema, draws)

# %% tags=["remove-input"]
show(
    figure,
    "own-scheme",
    caption="""Two draws from the new scheme.""",
    alt="Two token grids, each with two shown states three steps apart and the three actions between them as targets.",
)

# %% [markdown]
# It goes wherever a name does. You could train on it with `fb.train(data, bridge)`. Here we score
# the shipped model, which was trained on random masks and has never heard of it. Guessing among
# four actions would lose $\ln 4 \approx 1.39$ nats.

# %%
model = fb.load("doorkey")
fb.evaluate(model, fb.DoorKey().sample(2000, seed=seed + 1), bridge).round(2)


# %% [markdown]
# ## Summary
#
# - A task is a mask: what is shown, and what is predicted.
# - Drawing the rate from $U(0, 1)$ makes every amount of evidence equally common in training.
# - A new task costs a few lines, and a model trained on random masks can attempt it at once.
#
# ## Exercises
#
# **1.** Write a scheme for a detective, who sees every action but no state, and wants the first
# state. How many nats does the shipped model lose on it?


# %% tags=["hide-cell"]
def detective(g):
    return fb.Mask(shown=g.action, target=g.state & (g.t == 0))


fb.evaluate(model, fb.DoorKey().sample(2000, seed=seed + 1), detective).round(2)

# %% [markdown]
# **2.** How often does `random` draw exactly the cloning mask for $i = 4$? What does that say about
# how the model comes to clone?

# %% tags=["hide-cell"]
from math import comb

# Nine of the 20 are shown, in one particular arrangement, and the return is hidden.
print(f"once in {21 * comb(20, 9) * 2:,} snippets: it has to generalise from other masks")
