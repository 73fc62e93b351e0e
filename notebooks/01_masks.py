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
# A **trajectory**, or **episode**, is the record of one run of an agent: the states that it was in,
# and the actions that it took. Given many of them, we might want to imitate the agent, to reach a
# goal, to earn a chosen reward, or to predict what an action will do. These are usually four
# separate problems, with a model for each.
#
# Yet each one is handed some pieces of a trajectory and asked for others. The idea of
# [Carroll et al. (2022a)](https://arxiv.org/abs/2204.13326 "carroll2022flexibit") is to say which pieces with a **mask**, and to use one model
# for them all. They call it FlexiBiT, and theirs is "the paper" throughout this book.
#
# This chapter draws the paper's ten masking schemes, explains why its random one works, and adds an
# eleventh.
#
# To run this chapter, go to your copy of the repository, with Python 3.14 or later. Run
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
# We write a trajectory as $s_0, a_0, \dots, s_k, a_k$, with a state and an action for each timestep. A state or an
# action is made of named **factors**, and one factor at one timestep is a **token**. In the paper's
# world, which *The DoorKey world* describes, $k = 9$ and there are three factors:
# the agent's cell, the key's cell and the action. Each row here is a timestep, with its three tokens
# and the **reward**, the score that its action earned.

# %%
data = fb.DoorKey().sample(500, seed=seed)
data.to_frame().head(4)

# %% [markdown]
# A model sees a stretch of steps at once, called a **snippet**. Here that is the whole episode. One more
# token belongs to the snippet as a whole: the **return-to-go** $\hat R_0$, or just the **return**, which
# is the sum of the rewards from the snippet's first step on. It may be shown, but it is never predicted.
#
# ## Ten schemes
#
# A **scheme** is a function that draws a mask: which tokens are *shown*, and which are the
# *targets* to predict. A token can be neither. The simplest is **behavioural cloning**, `bc`, which
# imitates: it shows the history up to some step, and asks what the agent did next.

# %% tags=["remove-input"]
# Source: the cloning scheme
source(masks.bc)

# %% [markdown]
# The argument `g` is the grid of tokens, with an entry for each snippet, timestep and factor. Its parts are NumPy
# arrays that broadcast, so those few lines mask a whole batch.
#
# | Part | What it gives |
# | --- | --- |
# | `g.t`, `g.k` | each token's timestep, and the last timestep |
# | `g.state`, `g.action` | true at the tokens of a state, or of an action |
# | `g.history(i)` | true at the states up to timestep $i$, and at the actions before it |
# | `g.pick(low, high)` | a random whole number for each snippet |
# | `g.chance(p)` | for each snippet, true with probability $p$ |
# | `g.coins()` | a random number between 0 and 1 for each state and each action |

# %%
figure = paper.figure1(seed)

# %% tags=["remove-input"]
# Figure: the ten schemes
show(
    figure,
    "figure-1",
    caption="""**The paper's Figure 1.** One real draw from each scheme. A column is a timestep, and the
    single square in the last row is the return.""",
    alt="Ten grids of tokens by timestep, one for each scheme, with shown tokens in blue and targets in orange.",
)

# %% [markdown]
# The first four differ only in what they add to the history. That is all it takes to turn cloning
# into goal reaching, or into acting for a chosen return, as a Decision Transformer does
# ([Chen et al., 2021](https://arxiv.org/abs/2106.01345 "chen2021decision")). The next four ask about states too. `forward` and `inverse`
# are called **dynamics**, since they ask how the world answers an action.
#
# | Scheme | Shown | Predicted |
# | --- | --- | --- |
# | `bc` | the history: states up to step $i$, and the actions before it | $a_i$ |
# | `goal` | the history and $s_k$ | $a_i$ |
# | `reward` | the history and $\hat R_0$ | $a_i$ |
# | `waypoint` | the history and every third state, as **waypoints** to pass through | $a_i$ |
# | `future` | the history | all the rest |
# | `past` | everything from step $i$ on | all the rest |
# | `forward` | $s_i$ and $a_i$ | $s_{i+1}$ |
# | `inverse` | $s_i$ and $a_{i-1}$ | $s_{i-1}$ |
# | `all` | one of these eight **tasks**, picked anew for each snippet | |
# | `random` | any states and actions, and half the time $\hat R_0$ | all the rest |
#
# ## Why the rate is itself random
#
# BERT ([Devlin et al., 2019](https://arxiv.org/abs/1810.04805 "devlin2019bert")) learns language by filling in hidden words, and hides them at a fixed
# rate of 15%. The paper first draws the rate itself, from $U(0, 1)$, the uniform distribution between 0 and 1:

# %% tags=["remove-input"]
# Source: the random scheme
source(masks.random)

# %% [markdown]
# With $n$ states and actions and a rate $p \sim U(0, 1)$, the chance that exactly $m$ are hidden is
#
# $$\int_0^1 \binom{n}{m} p^m (1-p)^{n-m} \, dp = \frac{1}{n+1},$$
#
# whatever $m$ is. We can count, and compare with what the eight tasks need.

# %% tags=["hide-input"]
# Code: count what each scheme hides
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
# Code: the share of masks that hide 17 or more
sparse = counts.loc[17:].sum()

# %% tags=["remove-input"]
# Figure: how much each scheme hides
show(
    figure,
    "mask-counts",
    caption="""How much each scheme hides, of a snippet's ten states and ten actions.""",
    alt="Four curves of how many tokens are hidden. The uniform rate is flat, the fixed rates are narrow humps, and the tasks spread over the whole range with a peak at 18.",
)

# %% tags=["remove-input"]
# Text: what the curves show
say(
    f"""
The random rate gives a flat line, as the formula says, and each fixed rate a narrow hump. The tasks use
nearly the whole range, with a spike at 18 for the two dynamics tasks, and {sparse["the eight tasks"]:.0%} of their masks hide 17 of the 20
or more. A fixed rate of 50% hides that many in {sparse["fixed at 50%"]:.2%} of its draws, and 15%
practically never. So a model trained at a fixed rate would meet many of the tasks unprepared. *How close
to Bayes?* measures how much that matters.
""",
    holds=sparse["the eight tasks"] > 10 * sparse["fixed at 50%"] and sparse["fixed at 15%"] < 1e-4,
)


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


draws = {}
for n in 1, 2:
    draws[f"bridge, draw {n}"] = masks.draw(bridge, data.schema, batch[:1], rng)
figure = plots.mask_grid(data.schema, draws)

# %% tags=["remove-input"]
# Figure: two draws from the new scheme
show(
    figure,
    "own-scheme",
    caption="""Two draws from the new scheme.""",
    alt="Two token grids, each with two shown states three steps apart and the three actions between them as targets.",
)

# %% [markdown]
# It goes wherever a scheme's name does, so you could train on it with `fb.train(data, bridge)`. Here we
# only score a model that comes with the library. It was trained on random masks, and has never heard
# of `bridge`.
#
# The score is a **loss**, so lower is better. For each target, the model pays $-\ln p$, where $p$ is the
# probability that it gave to the true value. That is the **cross-entropy**, and with the natural
# logarithm its unit is the **nat**. Being sure and right costs 0 nats, and guessing evenly among four
# actions costs $\ln 4 \approx 1.39$. The loss is the mean over each factor's targets, summed over the factors.

# %%
model = fb.load("doorkey")
unseen = fb.DoorKey().sample(2000, seed=seed + 1)
loss = fb.evaluate(model, unseen, bridge).item()
print(f"{loss:.2f} nats")

# %% tags=["remove-input"]
# Text: what that loss means
say(
    f"""
    That is well below the 1.39 of guessing. It is the loss of always giving the true action a probability
    of {np.exp(-loss):.0%}, where a guess gives it 25%.
    """,
    holds=loss < 1.1,
)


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
# Solution: the detective's scheme
def detective(g):
    return fb.Mask(shown=g.action, target=g.state & (g.t == 0))


loss = fb.evaluate(model, unseen, detective).item()
say(
    f"""
    It loses {loss:.2f} nats, on the agent's cell and the key's together. Each starts on one of eight cells,
    so guessing would lose 2 ln 8 = {2 * np.log(8):.2f}. The actions give the model only a weak clue.
    """,
    holds=3.5 < loss < 2 * np.log(8),
)

# %% [markdown]
# **2.** How often does `random` draw exactly the cloning mask for $i = 4$? What does that say about
# how the model comes to clone?

# %% tags=["hide-cell"]
# Solution: the odds of one cloning mask
from math import comb

arrangements = comb(20, 9)
say(f"""
That mask shows five states and four actions. `random` shows exactly nine of the 20 once in 21 draws,
picks those nine once in {arrangements:,}, and hides the return once in 2. So it draws this mask once in
{21 * arrangements * 2:,} snippets, and a training run of a few hundred thousand will probably never see it.
The model clones by generalising from other masks.
""")
