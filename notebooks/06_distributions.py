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
# To run this chapter, go to your copy of the repository, with Python 3.14 or later. Run
# `pip install ".[notebooks]"`, and then `jupyter lab notebooks`.

# %% tags=["parameters"]
seed = 0
episodes = 2000
layout = "..D. / ..#. / ..#. / ..#G"  # the rows of the map

# %%
import numpy as np
import pandas as pd

import flexibit as fb
from flexibit import paper, plots
from flexibit.book import say, show

# %% [markdown]
# The plain model and the best are those of *One model, many questions*. The text describes the paper's map.

# %%
world = fb.DoorKey(layout)
is_papers_map = world.layout == fb.DoorKey().layout
if is_papers_map:
    model = fb.load("doorkey")
    best = fb.load("doorkey-best")
else:
    data = world.sample(500, seed=seed)
    model = fb.train(data, "random", seed=seed, progress=False)
    best = fb.train(data, splice=True, seed=seed, progress=False)
exact = fb.Exact(world)

# %% [markdown]
# ## Does it behave like its teacher?
#
# If we draw each action from the model's distribution, and do not just take the likeliest, its rollouts
# should be hard to tell from the teacher's own episodes. For both, we count the moves that are made in each
# cell, always from the same start.

# %% tags=["hide-input"]
# Code: count the moves of the model and of the teacher
cells = world.layout.cells


def total_variation(one, other):
    return abs(one - other).sum() / 2


def frequencies(data):
    """[cells, actions]: the share of all steps."""
    pairs = 4 * data["agent"] + data["action"]
    return np.bincount(pairs.ravel(), minlength=4 * len(cells)).reshape(-1, 4) / pairs.size


pins = paper.figure5_query(world).pins
start = fb.Query(agent={0: pins["agent"][0]}, key={0: pins["key"][0]})
teachers = fb.rollout(exact, world, start, n=2 * episodes, greedy=False, seed=seed + 3000)

rollouts = frequencies(fb.rollout(model, world, start, n=episodes, greedy=False, seed=seed))
held_out = frequencies(teachers.select(slice(episodes)))
tables = {"FlexiBiT's rollouts": rollouts, "The teacher's episodes": held_out}
figure = plots.frequencies(world.layout, tables, "share of all steps")

# %% tags=["remove-cell"]
# Code: the same counts for two yardsticks
more_held_out = frequencies(teachers.select(slice(episodes, None)))
better = frequencies(fb.rollout(best, world, start, n=episodes, greedy=False, seed=seed))

# %% tags=["remove-input"]
# Figure: how often each move is made
show(
    figure,
    "frequencies",
    caption=f"""How often each move is made in each cell, over {episodes:,} episodes each, with the agent
    starting at {pins["agent"][0]} and the key at {pins["key"][0]}. Each wedge is the move that leaves the cell by that
    side. D is the door and G the exit.""",
    alt="Two boards of shaded wedges with a similar pattern, darkest in the lower left room.",
)

# %% tags=["remove-input"]
# Text: how far apart they are
beyond = [cell not in world.layout.room for cell in cells]
gap = total_variation(rollouts, held_out)
noise = total_variation(more_held_out, held_out)
say(
    f"""
They are alike in outline, mistakes and all. But the model lingers in the first room, and spends
{rollouts[beyond].sum():.0%} of its steps in the doorway or beyond, where the teacher spends {held_out[beyond].sum():.0%}.

The **total variation** puts a number on the difference. It is the share of one distribution that would
have to be moved to turn it into the other: 0 if they are the same, and 100% if they have nothing in
common. Here it is {gap:.1%}, against {noise:.1%} between two samples of the teacher, so the difference is far
more than noise. For the best model it is
{total_variation(better, held_out):.1%}.
""",
    holds=gap > 2 * noise and rollouts[beyond].sum() < held_out[beyond].sum(),
)

# %% [markdown]
# ## Where will the agent be?
#
# The model can also answer for many steps ahead in one pass, with no rollout. The paper's Figure 5
# shows it three states, and asks where the agent is at all the other times.

# %%
query = paper.figure5_query(world)
query

# %%
figure = paper.figure5(model, query, world=world)

# %% tags=["remove-input"]
# Figure: where the agent is at each step
show(
    figure,
    "figure-5",
    caption="""**The paper's Figure 5**, with the exact posterior beneath it. On each board x runs across and
    y down. Grey is wall, the orange frame is the door and the green one the exit.""",
    alt="Two rows of ten small boards, the model above and the exact posterior below, with nearly the same cells shaded.",
)

# %% [markdown]
# Read the lower row from the left. There are two ways to the key, so the agent could be in either of two cells
# at $t = 1$. At $t = 4$ there are two ways to the door, and both lead through (2, 1) at $t = 5$.
# After the last shown state, the probability spreads out. The paper reads two things off this
# picture: that the two cells at $t = 4$ are equally likely, and that the one at $t = 5$ is certain. The second
# and third rows of this table of probabilities check them.

# %%
predictors = {"plain": model, "best": best, "exact": exact}
agent = {name: fb.marginals(each, query)["agent"] for name, each in predictors.items()}

rows = {}
for t in 1, 4, 5, 9:
    likeliest = agent["exact"][t].argmax()
    row = {name: marginals[t, likeliest] for name, marginals in agent.items()}
    rows[f"at {cells[likeliest]} when t = {t}"] = row
pd.DataFrame(rows).T.round(3)

# %% tags=["remove-input"]
# Text: what the table shows
# The exact posterior is 0 on a cell that no episode with these pins can be on.
astray = (agent["plain"] * (agent["exact"] == 0)).sum(1)
say(
    f"""
    The agent must be at (2, 1) at $t = 5$, as the paper says. The two cells at $t = 4$ are close to equally
    likely, but not exactly, because the teacher's odds of making the *next* right move differ between the
    two routes.

    The upper row looks much like the lower, but the plain model is further off than the eye
    sees. The table shows that both networks get the odds between two possible cells wrong. And the plain one puts up to
    {astray.max():.0%} of its probability, at $t = {astray.argmax()}$, on cells where the agent cannot be at all.
    """,
    holds=is_papers_map
    and astray.max() > 0.05
    and np.isclose(agent["exact"][5, cells.index((2, 1))], 1)
    and 0.01 < abs(agent["exact"][4, cells.index((2, 2))] - 0.5) < 0.05,
)

# %% [markdown]
# These are **marginals**: each board is the distribution of one token, with no regard to how the other
# hidden ones turn out. So picking a cell from each board
# does not give a path. *How close to Bayes?* draws whole trajectories, and repeats
# this comparison over thousands of queries. You can try your own in the
# *Playground*.
#
# ## Events
#
# A pin names a timestep, but many questions do not. Does the agent *ever* get to (4, 3)? Does it get
# there without ever standing on (1, 1)? An **event** is anything that is true or false of a whole episode.
# `fb.ever` and `fb.never` make one, and `&`, `|` and `~` join them as and, or and not. `fb.probability` gives the share
# of a predictor's own samples in which it holds, with a standard error.

# %%
far = (4, 3) if is_papers_map else world.layout.door
corner = next(cell for cell in world.layout.room if cell != pins["agent"][0])
arrives = fb.ever(agent=far)
events = {
    f"ever at {far}": arrives,
    f"and never at {corner}": arrives & fb.never(agent=corner),
    "never through the door": fb.never(agent=world.layout.door),
    "on the exit when t = 2": fb.Query(agent={2: world.layout.goal}),
}

chances = {"best": {}, "exact": {}}
for name in chances:
    for words, event in events.items():
        chances[name][words] = fb.probability(predictors[name], event, start, samples=300)
pd.DataFrame(chances).map(lambda each: f"{each.value:.4f} ± {each.error:.4f}")

# %% tags=["remove-input"]
# Text: what the probabilities show
ours = chances["best"][f"ever at {far}"]
true = chances["exact"][f"ever at {far}"]
say(
    f"""
    From this start, about 1 episode in {1 / true.value:.0f} gets to {far}, so plain sampling would find only a few
    in 300 tries. The library uses **importance sampling** instead: it pins the agent there, samples the rest, and
    weighs each sample by how likely it would have been without the pin.

    The ± is only the error of sampling. It says nothing of the network's own error, which is larger: the network
    gives the first event {ours.value:.4f}, where the truth is {true.value:.4f}.

    The last row is a query, which `fb.Exact` answers with no samples. It is impossible, and the
    network gives it next to no chance. So before you trust an answer, you can ask how likely the question was.
    """,
    holds=true.value < 0.05
    and 2 * ours.error < abs(ours.value - true.value) < true.value
    and chances["best"]["on the exit when t = 2"].value < 1e-3,
)

# %% [markdown]
# To see episodes in which an event holds, pass it to `fb.sample`, which draws whole trajectories with no
# environment. Here are the agent's cells in three for the first event. Any function from episodes to true or false will serve as an event too.

# %%
visits = fb.sample(exact, start, n=3, where=arrives, seed=seed).to_frame()
visits.pivot(index="episode", columns="t", values="agent")

# %% [markdown]
# ## Summary
#
# - Sampled rollouts visit states and take actions roughly as the teacher does.
# - One pass through the network gives the marginals of every token. They are near the exact ones, but
#   they leave some probability on cells that are impossible.
# - An event names no timestep. You can sample the episodes that fit one, or ask how likely it is.
#
# ## Exercises
#
# **1.** The agent ends on the exit. Where did the key lie at the start? Compare the models with the
# truth.

# %% tags=["hide-cell"]
# Solution: where the key lay
ending = fb.Query(agent={9: world.layout.goal}, key={9: world.layout.goal})
keys = {name: fb.marginals(each, ending)["key"][0] for name, each in predictors.items()}
likeliest = keys["exact"].argmax()
chances = {name: belief[likeliest] for name, belief in keys.items()}
say(
    f"""
    Most likely on {world.layout.cells[likeliest]}, just before the door, since there is no time for a long detour. The
    true probability of that is {chances["exact"]:.0%}, up from 1 in 8 before we knew the end. The plain model gives
    it {chances["plain"]:.0%}, and the best {chances["best"]:.0%}.
    """,
    holds=is_papers_map and cells[likeliest] == (2, 1),
)

# %% [markdown]
# **2.** Repeat the frequency count with greedy rollouts. How far is it from the teacher now?

# %% tags=["hide-cell"]
# Solution: the counts of a greedy rollout
greedy = total_variation(frequencies(fb.rollout(model, world, start)), held_out)
say(
    f"""
    The total variation grows from {gap:.0%} to {greedy:.0%}. Every greedy rollout from one start is the same
    path, so it shows none of the teacher's variety.
    """,
    holds=greedy > 2 * gap,
)
