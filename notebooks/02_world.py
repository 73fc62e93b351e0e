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
# To run this chapter, go to your copy of the repository, with Python 3.14 or later. Run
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
from flexibit.book import say, show, source
from flexibit.core.doorkey import Layout

# %% [markdown]
# ## The rules
#
# An agent and a key start on two different cells of one room. The exit lies beyond a locked
# door. (The paper calls it the goal, and so the maps mark it G. We keep that word for any cell that a
# question asks the agent to end on.)
#
# - The four actions are `right`, `down`, `left` and `up`. Walls block, and so does the door without
#   the key.
# - Stepping on the key picks it up. From then on the key shares the agent's cell.
# - The reward is +1 for a step towards the exit, −1 for a step away, and 0 for a blocked move. So an
#   episode's return, the sum of its rewards, is how much nearer to the exit it got. The tenth action is paid too,
#   though the cell that it leads to is not recorded or drawn.
# - An episode is always ten steps. Reaching the exit does not end it.
#
# Cells are written $(x, y)$, from (1, 1) at the top left, with $x$ across and $y$ down.

# %%
world = fb.DoorKey(layout)
data = world.sample(episodes, seed=seed)
cells = world.layout.cells
exit_cell = cells.index(world.layout.goal)

ends_on_exit = data["agent"][:, 9] == exit_cell
episode = data.select(ends_on_exit.argmax())
images = {}
for step in episode.to_frame().itertuples():
    images[f"t = {step.t}: {step.action}"] = world.render(step.agent, step.key)
figure = plots.frames(images)

# %% tags=["remove-input"]
# Figure: one episode, frame by frame
show(
    figure,
    "episode",
    caption="""The first episode of the sample that ends on the exit, with the action taken at each step.
    The red triangle is the agent, the yellow square the door, and the green one the exit.""",
    alt="Ten MiniGrid frames in which a red triangle picks up a yellow key, passes a door and reaches a green square.",
)

# %% tags=["remove-input"]
# Text: how rare that episode is
say(
    f"""
That was a good day. Only {fb.marginals(fb.Exact(world))["agent"][9, exit_cell]:.1%} of episodes end on the exit.
""",
    holds=0 < ends_on_exit.mean() < 0.5,
)

# %% tags=["remove-input"]
# Text: where the rules are written
say(f"""
The rules are one function, in `flexibit/core/doorkey.py`. `fb.DoorKey` tries every move in each of its
{len(world.states)} reachable states, and keeps the results as tables. The grid-world library MiniGrid
([Chevalier-Boisvert et al., 2023](https://arxiv.org/abs/2306.13831 "chevalier2023minigrid")) only draws the pictures.
Gymnasium, the usual interface to such worlds, knows this one as `FlexiBiT/DoorKey-v0`.
""")
source(Layout.step)

# %% [markdown]
# ## The teacher
#
# The **teacher** is the agent whose episodes the models learn from. Its **policy**, the probability that
# it gives to each action $a$ in each state $s$, is *noisy-rational* ([Ziebart et al., 2008](https://cdn.aaai.org/AAAI/2008/AAAI08-227.pdf "ziebart2008maximum")): it prefers good moves, but it makes
# every move sometimes.
#
# $$p(a \mid s) \propto \exp\big(\beta \, C(s, a)\big)$$
#
# $C$ is +1 for a step towards what it wants now, −1 for a step away, and 0 for a blocked move. It
# wants the key first and then the exit. The number $\beta$ is how much it cares: at 0 it moves at random,
# and the paper has $\beta = 1$.


# %% tags=["hide-input"]
# Code: the teacher's policy in each cell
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
# Figure: the teacher's policy
show(
    figure,
    "teacher",
    caption="""The teacher's policy. Each wedge is the move that leaves the cell by that side. Grey cells are
    wall, D is the door and G the exit. A cell is blank if the agent cannot be there while the key
    lies uncollected.""",
    alt="Two boards whose cells are split into four wedges. The darkest wedges point to the key on the first board and along the path to the exit on the second.",
)


# %% [markdown]
# The darkest wedges lead to the key on the first board, and to the exit on the second. But even the teacher's favourite
# move is far from certain, so returns vary widely. That variety is what lets a
# model learn what a high or a low return looks like.


# %% tags=["hide-input"]
# Code: the returns of three teachers
def return_shares(beta):
    returns = fb.DoorKey(layout, beta=beta).sample(episodes, seed=seed).returns
    return pd.Series(returns.astype(int)).value_counts(normalize=True)


shares = pd.DataFrame({f"β = {beta}": return_shares(beta) for beta in (0, 1, 3)})
figure = plots.lines(shares.sort_index().fillna(0), "return", "share of episodes")

# %% tags=["remove-input"]
# Figure: the returns of three teachers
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
# A mask shows some tokens, the **evidence** $e$. The true distribution of a hidden token, given that
# evidence, is its **posterior**. We could find it by listing every possible episode, keeping those that
# fit, and adding up their probabilities.
#
# There is a far quicker way. The next step depends only on the present state, and not on how the agent
# got there, which makes an episode a **Markov chain**. So the posterior splits into what came before
# step $t$ and what comes from it on:
#
# $$P(s_t, a_t \mid e) \propto P(s_t, e_{<t}) \; P(a_t, e_{\ge t} \mid s_t).$$
#
# One pass from the start computes the first term for every $t$, and one from the end the second. This is
# the **forward-backward** algorithm ([Rabiner, 1989](https://doi.org/10.1109/5.18626 "rabiner1989tutorial")). When the evidence includes the return, the
# reward collected so far is treated as part of the state.
#
# `fb.Exact` does this for any world with tables. Like the network it is a **predictor**: shown
# tokens in, a distribution for every token out. So it goes wherever a model goes, and we can score
# it on the eight tasks.

# %%
exact = fb.Exact(world)
floors = fb.evaluate(exact, data, snippets=episodes)
floors.round(2).to_frame("Bayes floor, nats").T

# %% [markdown]
# These are losses in nats, as in *Tasks as masks*, averaged over sampled episodes and masks. The exact
# posterior's loss is the **Bayes floor**: on average, no model can do better. It is 0 only for `forward`,
# since the world answers each move in one way. Everywhere else even perfect inference is left guessing,
# because the teacher moves at random.
#
# So a loss says little by itself, and the book reports **excess**, which is a model's loss minus the floor.
# Where the posterior is $p$ and the model says $q$, the excess on one token is on average
#
# $$\mathrm{KL}(p \,\|\, q) = \sum_x p(x) \ln \frac{p(x)}{q(x)},$$
#
# which is called the **KL divergence**. It is 0 if the two agree, and grows as they differ. `fb.excess`
# computes this sum directly, which is less noisy than subtracting two sampled losses. **Mean excess**
# is its average over the eight tasks.
#
# ## Summary
#
# - DoorKey's rules leave nothing to chance, but its teacher moves partly at random.
# - `fb.Exact` answers any mask with the true posterior.
# - Excess over the Bayes floor is the part of a loss that is the model's fault.
#
# ## Exercises
#
# **1.** Draw a map of your own, with `.`, `#`, one `D` and one `G`. How likely is the teacher to be
# on the exit at the last step?

# %% tags=["hide-cell"]
# Solution: a smaller map
corridor = fb.DoorKey("..#G / ..D. / ..#.")
its_exit = corridor.layout.cells.index(corridor.layout.goal)
chance = fb.marginals(fb.Exact(corridor))["agent"][-1, its_exit]
usual = fb.marginals(exact)["agent"][-1, exit_cell]
say(
    f"""
    On this map the teacher ends on the exit in {chance:.1%} of its episodes, against {usual:.1%} on the
    chapter's. The room is smaller and the exit nearer the door, so it can afford more mistakes.
    """,
    holds=chance > usual,
)

# %% [markdown]
# **2.** What is the cloning floor for a teacher with $\beta = 0$? Work it out, then check.

# %% tags=["hide-cell"]
# Solution: the floor of a random teacher
aimless = fb.DoorKey(beta=0)
floor = fb.evaluate(fb.Exact(aimless), aimless.sample(100), "bc", snippets=100).item()
say(
    f"""
    Its four actions are equally likely whatever the history, so nothing beats guessing, which loses
    ln 4 nats. The check agrees: it gives {floor:.3f}.
    """,
    holds=np.isclose(floor, np.log(4)),
)
