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
# # Distributions
#
# A rollout shows one answer. But the model gives probabilities, and those can be right or wrong in
# ways that no single path reveals. The paper looks at them and finds that they "seem plausible".
# This chapter puts them beside the truth.
#
# To run this chapter, go to your copy of the repository, with Python 3.11 or later. Run
# `pip install ".[notebooks]"`, and then `jupyter lab notebooks`.

# %% tags=["parameters"]
seed = 0
episodes = 2000

# %%
import numpy as np
import pandas as pd

import flexibit as fb
from flexibit import paper, plots
from flexibit.book import say, show

# %% [markdown]
# ## Does it behave like its teacher?
#
# Sample each action from the model in place of taking the likeliest, and the rollouts should be
# hard to tell from the teacher's. We count how often each move is made in each cell, from the start
# that the paper uses.

# %% tags=["hide-input"]
world = fb.DoorKey()
model, best, exact = fb.load("doorkey"), fb.load("doorkey-best"), fb.Exact(world)


def frequencies(data):
    """[cells, actions]: the share of all steps."""
    pairs = 4 * data["agent"] + data["action"]
    return np.bincount(pairs.ravel(), minlength=64).reshape(16, 4) / pairs.size


start = fb.Query(agent={0: (2, 4)}, key={0: (1, 3)})
fresh = world.sample(120 * episodes, seed=seed + 3000)
same_start = np.flatnonzero((fresh["agent"][:, 0] == 7) & (fresh["key"][:, 0] == 2))

rollouts = frequencies(fb.rollout(model, world, start, n=episodes, greedy=False, seed=seed))
held_out = frequencies(fresh.select(same_start[:episodes]))
tables = {"FlexiBiT's rollouts": rollouts, "Held-out episodes": held_out}
figure = plots.frequencies(world.layout, tables, "share of all steps")

# %% tags=["remove-cell"]
more_held_out = frequencies(fresh.select(same_start[episodes : 2 * episodes]))
better = frequencies(fb.rollout(best, world, start, n=episodes, greedy=False, seed=seed))

# %% tags=["remove-input"]
show(
    figure,
    "frequencies",
    caption=f"""State-action frequencies over {episodes:,} episodes each, with the agent
    starting at (2, 4) and the key at (1, 3). Each wedge is the move that leaves the cell by that
    side.""",
    alt="Two boards of shaded wedges with a similar pattern, darkest in the lower left room.",
)

# %% tags=["remove-input"]
say(
    f"""
They are alike in outline, mistakes and all, but the model lingers near the key and reaches the
door less often. The total variation between the two is {abs(rollouts - held_out).sum() / 2:.1%}, against
{abs(more_held_out - held_out).sum() / 2:.1%} between two samples of the teacher. So the difference is far more
than noise. For the better model of *How close to Bayes?* it is {abs(better - held_out).sum() / 2:.1%}.
""",
    holds=abs(rollouts - held_out).sum() > 2 * abs(more_held_out - held_out).sum(),
)

# %% [markdown]
# ## Where will the agent be?
#
# The model can also answer for many steps ahead in one pass, with no rollout. The paper's Figure 5
# shows it three states, and asks where the agent is at all the other times.

# %%
query = paper.FIGURE_5
query

# %%
figure = paper.figure5(model, query)

# %% tags=["remove-input"]
show(
    figure,
    "figure-5",
    caption="""**The paper's Figure 5**, with the exact posterior beneath it.""",
    alt="Two rows of ten small boards, the model above and the exact posterior below, with nearly the same cells shaded.",
)

# %% [markdown]
# Read it from the left. There are two ways to the key, so the agent could be in either of two cells
# at $t = 1$. At $t = 4$ there are two ways to the door, and both lead through (2, 1) at $t = 5$.
# After the last shown state, the probability spreads out. The paper makes two claims about this
# picture, which the second and third rows check:

# %%
predictors = {"doorkey": model, "doorkey-best": best, "exact": exact}
agent = {name: fb.marginals(each, query)["agent"] for name, each in predictors.items()}
cell = world.layout.cells.index
events = [(1, (1, 4)), (4, (2, 2)), (5, (2, 1)), (9, (4, 3))]
pd.DataFrame(
    {name: [belief[t, cell(at)] for t, at in events] for name, belief in agent.items()},
    index=[f"at {at} when t = {t}" for t, at in events],
).round(3)

# %% [markdown]
# The agent must be at (2, 1) at $t = 5$, as the paper says. Its "equal probability" of going up or
# right at $t = 3$ is close but not exact, because the teacher's odds of making the *next* right
# move differ between the two routes. The plain model shades the right cells, but its odds can be
# off by more than the eye sees on the boards.
#
# These are **marginals**: each is right or wrong on its own, and picking a cell from each board
# does not give a path. *How close to Bayes?* draws whole trajectories, and repeats
# this comparison over thousands of queries. You can try your own in the
# *Playground*.
#
# ## Summary
#
# - Sampled rollouts visit states and take actions roughly as the teacher does.
# - One forward pass gives the marginals of every token, near the exact ones but not equal to them.
#
# ## Exercises
#
# **1.** The agent ends on the goal. Where did the key lie at the start? Compare the models with the
# truth.

# %% tags=["hide-cell"]
ending = fb.Query(agent={9: (4, 4)}, key={9: (4, 4)})
keys = {name: fb.marginals(each, ending)["key"][0] for name, each in predictors.items()}
pd.DataFrame(keys, index=map(str, world.layout.cells)).iloc[:8].round(2).T

# %% [markdown]
# **2.** Repeat the frequency count with greedy rollouts. How far is it from the teacher now?

# %% tags=["hide-cell"]
# Every greedy rollout from one start is the same path, so one is enough.
greedy = frequencies(fb.rollout(model, world, start))
print(f"total variation: {abs(greedy - held_out).sum() / 2:.0%}")
