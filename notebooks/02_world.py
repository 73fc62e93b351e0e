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
# # The DoorKey world
#
# To know whether a model's answers are right, we need a world where the right answers can be
# computed. The paper's is small enough. This chapter introduces it, the teacher whose behaviour the
# models learn, and the exact inference that the rest of the book checks them against.
#
# To run this chapter, go to your copy of the repository, with Python 3.11 or later. Run
# `pip install ".[notebooks]"`, and then `jupyter lab notebooks`.

# %% tags=["parameters"]
seed = 0
episodes = 20_000
layout = "..D. / ..#. / ..#. / ..#G"  # the rows of the map

# %%
import numpy as np
import pandas as pd

import flexibit as fb
from flexibit import plots
from flexibit.book import say, show

# %% [markdown]
# ## The rules
#
# An agent and a key start on two different cells of one room. The goal lies beyond a locked
# door.
#
# - The four actions are `right`, `down`, `left` and `up`. Walls block, and so does the door without
#   the key.
# - Stepping on the key picks it up. From then on the key shares the agent's cell.
# - The reward is the fall in distance to the goal, with the door counted as open: +1, 0 or −1.
# - An episode is always ten steps. Reaching the goal does not end it.
#
# Cells are written $(x, y)$, from (1, 1) at the top left.

# %%
world = fb.DoorKey(layout.replace("/", "\n"))
data = world.sample(episodes, seed=seed)
cells = world.layout.cells
exit_cell = cells.index(world.layout.goal)

steps = data.select(np.argmax(data["agent"][:, 9] == exit_cell)).to_frame()
images = {f"t = {s.t}: {s.action}": world.render(s.agent, s.key) for s in steps.itertuples()}
figure = plots.frames(images)

# %% tags=["remove-input"]
show(
    figure,
    "episode",
    caption="""The first episode of the sample that ends on the goal, drawn by MiniGrid, with the action taken at
    each step.""",
    alt="Ten MiniGrid frames in which a red triangle picks up a yellow key, passes a door and reaches a green square.",
)

# %% tags=["remove-input"]
say(
    f"""
That was a good day: {fb.marginals(fb.Exact(world))["agent"][9, exit_cell]:.1%} of episodes end on the goal.
""",
    holds=0 < (data["agent"][:, 9] == exit_cell).mean() < 0.5,
)

# %% tags=["remove-input"]
say(f"""
The rules are written once, as a MiniGrid environment ([Chevalier-Boisvert et al., 2023](https://arxiv.org/abs/2306.13831 "chevalier2023minigrid")) that
Gymnasium knows as `FlexiBiT/DoorKey-v0`. `fb.DoorKey` tries every move in each of its
{len(world.states)} reachable states and keeps the results as tables. Sampling from those
takes ten array lookups, however many episodes you ask for.
""")


# %% [markdown]
# ## The teacher
#
# The teacher is *noisy-rational* ([Ziebart et al., 2008](https://cdn.aaai.org/AAAI/2008/AAAI08-227.pdf "ziebart2008maximum")): it prefers good moves, but it makes
# every move sometimes.
#
# $$p(a \mid s) \propto \exp\big(\beta \, C(s, a)\big)$$
#
# $C$ is +1 for a step towards what it wants now, −1 for a step away, and 0 for a blocked move. It
# wants the key first and then the goal. The paper has $\beta = 1$.


# %% tags=["hide-input"]
def policy_map(key):
    """[cells, actions], with the key lying at that cell, or held if that is None."""
    table = np.full((len(cells), 4), np.nan)
    for state, policy in zip(world.states, world.tables.policy, strict=True):
        if (None if state.key == state.agent else state.key) == key:
            table[cells.index(state.agent)] = policy
    return table


spot = world.layout.room[min(2, len(world.layout.room) - 1)]
policies = {f"The key lies at {spot}": policy_map(spot), "The key is held": policy_map(None)}
figure = plots.frequencies(world.layout, policies, "probability of the move")

# %% tags=["remove-input"]
show(
    figure,
    "teacher",
    caption="""The teacher's policy. Each wedge is the move that leaves the cell by that side. Grey cells are
    wall, D is the door and G the goal.""",
    alt="Two boards whose cells are split into four wedges. The darkest wedges point to the key on the first board and along the path to the goal on the second.",
)


# %% [markdown]
# Even its favourite move is far from certain, so returns vary widely. That variety is what lets a
# model learn what a high or a low return looks like.


# %% tags=["hide-input"]
def return_shares(beta):
    returns = fb.DoorKey(layout.replace("/", "\n"), beta=beta).sample(episodes, seed=seed).returns
    return pd.Series(returns.astype(int)).value_counts(normalize=True)


shares = pd.DataFrame({f"β = {beta}": return_shares(beta) for beta in (0, 1, 3)})
figure = plots.lines(shares.sort_index().fillna(0), "return", "share of episodes")

# %% tags=["remove-input"]
show(
    figure,
    "returns",
    caption=f"""Returns of a random teacher, the paper's, and a nearly perfect one, over
    {episodes:,} episodes each.""",
    alt="Three humps of returns, moving to the right as beta grows.",
)

# %% [markdown]
# The authors' code has a slightly different teacher from their paper. It is here too, as
# `fb.DoorKey(teacher="released")`; see *Paper, code and book*.
#
# ## The exact answer
#
# The world and its teacher form a Markov chain, and a mask is evidence $e$ about some of its steps.
# So forward-backward ([Rabiner, 1989](https://doi.org/10.1109/5.18626 "rabiner1989tutorial")) gives the posterior of any token:
#
# $$P(s_t, a_t \mid e) \propto P(s_t, e_{<t}) \; P(a_t, e_{\ge t} \mid s_t).$$
#
# One pass from the start computes the first term, and one from the end the second. To condition on
# the return as well, the reward collected so far joins the state.
#
# `fb.Exact` does this for any world with tables. Like the network it is a **predictor**: shown
# tokens in, a distribution for every token out. So it goes wherever a model goes, and we can score
# it on the eight tasks.

# %%
exact = fb.Exact(world)
fb.evaluate(exact, data, snippets=episodes).round(2).to_frame("Bayes floor, nats").T

# %% [markdown]
# A task's **loss** is the paper's: for each factor, the mean cross-entropy over its targets, and
# then the sum over factors. The exact posterior's loss is the **Bayes floor**, which no model can
# beat in expectation. It is 0 only for forward dynamics. Everywhere else, most of a good model's
# loss is the teacher's own randomness.
#
# These are averages over sampled episodes and masks, so other samples give slightly other values.
#
# So the book reports **excess**, a model's loss minus the floor. It equals the mean KL divergence
# from the exact posterior to the model's answer, and `fb.excess` measures it that way, which avoids
# the noise of sampled targets. **Mean excess** averages it over the eight tasks.
#
# ## Summary
#
# - DoorKey is deterministic, but its teacher is not.
# - `fb.Exact` answers any mask with the true posterior.
# - Excess over the Bayes floor is the part of a loss that is the model's fault.
#
# ## Exercises
#
# **1.** Draw a map of your own, with `.`, `#`, one `D` and one `G`. How likely is the teacher to be
# on the goal at the last step?

# %% tags=["hide-cell"]
corridor = fb.DoorKey(
    """
    ..#G
    ..D.
    ..#.
    """
)
goal = corridor.layout.cells.index(corridor.layout.goal)
print(f"{fb.marginals(fb.Exact(corridor))['agent'][-1, goal]:.1%}")

# %% [markdown]
# **2.** What is the cloning floor for a teacher with $\beta = 0$? Work it out, then check.

# %% tags=["hide-cell"]
# Four equally likely actions give ln 4 = 1.386, whatever the history.
aimless = fb.DoorKey(beta=0)
fb.evaluate(fb.Exact(aimless), aimless.sample(100), "bc", snippets=100).round(3)
