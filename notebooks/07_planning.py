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
# # Planning as inference
#
# FlexiBiT learns P(actions | outcome) from data. There is an older way to the same distribution
# that learns nothing: write a program that acts at random, and condition it on success. This
# chapter follows a short WebPPL note, *Sequential Planning as Inference*, in
# Python. It then takes the step that the note ends on, and checks every method against the exact
# answer.
#
# To run this chapter, go to your copy of the repository, with Python 3.11 or later. Run
# `pip install ".[notebooks]"`, and then `jupyter lab notebooks`.

# %% tags=["parameters"]
seed = 0
steps = 200_000

# %%
import math
import random
from collections import Counter

import pandas as pd

from flexibit import plots
from flexibit.book import say, show, source
from flexibit.experiments import results
from flexibit.planning import (
    ListWorld,
    NotConverged,
    condition,
    flip,
    infer,
    note,
    observe,
    partial_credit,
    plan,
    symbols_last,
    uniform_draw,
)
from flexibit.planning.particles import sweep
from flexibit.planning.problem import Problem

# %% [markdown]
# ## A model is a function
#
# A probabilistic program ([Goodman and Stuhlmüller, 2014](https://dippl.org "goodman2014dippl")) is ordinary code that makes random choices.
# `condition` keeps only the runs in which something holds, and `infer` gives the distribution of
# what the function returns.


# %%
def two_coins():
    first, second = flip(), flip()
    condition(first or second)
    return first


infer(two_coins)

# %% [markdown]
# The **evidence** is the probability that the conditions hold.
#
# ## The list world
#
# The note's state is a list of the symbols `a` to `e`, empty at first. `push` adds a symbol at the
# back, `pop` removes the one at the *front*, and `swap i` exchanges items $i$ and $i + 1$. A random
# move picks a kind among those that apply, and then its symbol or index:

# %% tags=["remove-input"]
source(note.sample_move)

# %% [markdown]
# To plan, draw a length, draw that many moves, and insist that they end on the target:

# %% tags=["remove-input"]
source(note.hard_model)

# %% [markdown]
# ## Rejection
#
# The simplest inference runs the model until the condition happens to hold.

# %%
world = ListWorld()
found = infer(note.hard_model("abcd"), "rejection", samples=1, seed=seed)
print(world.show(found.best))
print(f"after {found.diagnostics['tries']:,} tries")

# %% [markdown]
# The result is a fair draw from the posterior, so it need not be the shortest plan. But the mean
# number of tries is one over the evidence, which here has a closed form. Whatever kinds of move a
# plan makes, each symbol left at the end was drawn independently. So for $n$ symbols,
#
# $$P(\text{hit}) = 5^{-n} \; P(\text{the list ends with } n \text{ symbols}).$$

# %% tags=["remove-input"]
say(f"""
That is {math.exp(-world.log_evidence(4)):,.0f} tries for four symbols, {math.exp(-world.log_evidence(6)):,.0f} for six and
{math.exp(-world.log_evidence(10)):,.0f} for ten. Rejection collapses because a near miss teaches it nothing.
""")

# %% [markdown]
# ## A soft score, and MCMC
#
# The note's remedy is to replace the condition with a `factor`, which multiplies a run's
# probability by $e^{\text{score}}$. The score falls with the **distance** to the target, counted in
# insertions and deletions.

# %% tags=["remove-input"]
source(note.soft_model)

# %% [markdown]
# Now a near miss is worth keeping. MCMC ([Wingate et al., 2011](https://proceedings.mlr.press/v15/wingate11a.html "wingate2011lightweight")) redraws one choice of the
# current run, runs the model again with the others kept, and accepts the new run with probability
#
# $$\min\left(1, \; e^{\text{score}' - \text{score}} \cdot \frac{\text{choices in the old run}}{\text{choices in the new run}} \cdot \prod_{\text{kept choices}} \frac{p'}{p}\right).$$
#
# The last two terms keep it correct when a change alters how many choices there are, or the range
# of a later one. A choice is kept by its value, and one proposal in twenty redraws them all, so that
# no mode is a trap for ever. `plan` does the same for any world with moves and a distance. It runs the chain on
# the soft score and keeps the hits, which all score alike and so follow the hard posterior. Here
# `check=False` gives us one chain, with no safeguard, so that we can see what goes wrong.

# %%
chains = {
    w: plan(world, "abc", "mcmc", weight=w, samples=steps, check=False, seed=seed) for w in (10, 1)
}
lengths = {
    f"Weight {w}": pd.DataFrame({"moves": [len(moves) for moves, _ in chain.chain]})[:10_000:50]
    for w, chain in chains.items()
}
climbs = {
    f"chain {n}": [
        world.distance(end, "abcdcb")
        for _, end in plan(
            world, "abcdcb", "mcmc", soft=True, samples=20_000, check=False, seed=seed + n
        ).chain
    ]
    for n in (1, 2, 3)
}
climb = pd.DataFrame(climbs).iloc[::100]
figure = plots.lines(climb, "step", "distance from abcdcb", height=2.5)

# %% tags=["remove-input"]
show(
    figure,
    "mcmc-climb",
    caption="""Three chains on the note's second target, at its weight of 10.""",
    alt="Three staircases of distance falling towards zero over thousands of steps.",
)

# %% [markdown]
# As a search it works: the chain steps downhill and almost never back up. As inference it has a
# problem, which a smaller target makes plain.

# %%
figure = plots.lines(lengths, "step", "moves in the current plan", height=2.5)

# %%
truth = plan(world, "abc", "exact")
posteriors = {"exact": truth, **{f"MCMC, weight {w}": chain for w, chain in chains.items()}}
table = pd.DataFrame({name: each.lengths for name, each in posteriors.items()}).fillna(0)
table.rename_axis("P(number of moves)").round(2).T

# %% tags=["remove-input"]
show(
    figure,
    "mcmc-mixing",
    caption="""The length of the current plan for the target `abc`, over the first 10,000 steps. The table above
    has each whole chain's posterior over lengths.""",
    alt="At weight 10 the plan length stays flat for thousands of steps. At weight 1 it jumps constantly.",
)

# %% tags=["remove-input"]
say(
    """
To get from one solution to a different one, the chain must pass through a miss or redraw a whole
plan that happens to hit. At weight 10 it accepts a miss about once in $e^{10}$, or 22,000,
proposals. So it seldom leaves one family of solutions for another, and its shares are rough. At
weight 1 it mixes, and nears the exact answer.
""",
    holds=lengths["Weight 10"].moves.diff().abs().sum()
    < lengths["Weight 1"].moves.diff().abs().sum() / 3,
)

# %% [markdown]
# By default a sampler runs eight times over, independently, and compares the runs. It reports
# standard errors if they agree, and refuses to give a number if they do not:

# %%
stuck = plan(world, "abcd", "mcmc", samples=10_000, seed=seed)
print(stuck.best)
try:
    stuck.lengths
except NotConverged as error:
    print(error)

# %% [markdown]
# ## Move by move: SMC
#
# The note ends by suggesting that moves be sampled one at a time, with partial credit. That is
# sequential Monte Carlo ([Del Moral et al., 2006](https://doi.org/10.1111/j.1467-9868.2006.00553.x "delmoral2006smc")). Many **particles** each make a random move.
# Those that look promising gain weight and are copied, and the rest die out. Here the credit is
# mostly for a correct prefix:

# %% tags=["remove-input"]
source(ListWorld.credit)

# %% tags=["hide-input"]
stages = []
for particles, log_weights in sweep(Problem.of(world, "abcdcb", 6), 1000, random.Random(seed)):
    weights = Counter()
    for particle, log_weight in zip(particles, log_weights, strict=True):
        weights[particle[0]] += math.exp(log_weight)
    stages.append({state: weight / weights.total() for state, weight in weights.most_common(7)})
figure = plots.particles(stages, "abcdcb")

# %% tags=["remove-input"]
show(
    figure,
    "particles",
    caption="""The heaviest states among 1,000 particles on their way to `abcdcb`. A bar across its whole column
    would be all of the weight.""",
    alt="Seven columns of list states with bars. In each, the prefixes of the target hold most of the weight.",
)

# %% [markdown]
# Credit must not change the answer. With $h$ for the credit, each move multiplies a particle's
# weight by $e^{h(s_t) - h(s_{t-1})}$, and a finished plan by $e^{\text{score} - h(s_T)}$. The
# product telescopes to $e^{\text{score}}$. So credit decides where the effort goes, and SMC still
# targets the same posterior as the other methods.

# %%
target = "edcbaabcdeedcbaabcdeedcbaabcde"
plan(world, target, "smc", seed=seed)

# %% [markdown]
# It finds a plan for thirty symbols, and says that it does not know the posterior. The next two
# sections show why it is right to say so.
#
# ## Choose the symbols last
#
# The closed form for the evidence holds a better idea than any of these searches. The *kinds* of
# move depend only on the list's size, never on its symbols. So plan in a world where the state is
# just the size:

# %% tags=["remove-input"]
source(symbols_last.Sizes)

# %% [markdown]
# That world has so few states that dynamic programming solves it exactly, by merging all the plans
# that have the same size after the same number of moves. Draw the kinds from it, given that the list
# ends at the right size. Draw each swap's index and each push's symbol from the prior. Then follow
# the pushes to see which of them survive, and in what order, and overwrite just those with the
# target:

# %% tags=["remove-input"]
source(symbols_last.survivors, symbols_last.spell)

# %% [markdown]
# Every plan of those kinds hits with the same probability, $5^{-n}$, so this is an exact draw from
# the posterior, with nothing rejected. It is what `plan` does by default in this world. In any other,
# it uses dynamic programming if the states are few enough, and else SMC.

# %%
exactly = plan(world, "abcde" * 20)
(drawn,) = exactly.sample(seed=seed)
print(f"log evidence {exactly.log_evidence:.2f}, mean length {exactly.expectation(len):.1f}")
print(f"one draw has {len(drawn)} moves, and hits: {note.apply_moves('', drawn) == 'abcde' * 20}")

# %% [markdown]
# The lesson is general: before you sample, look for choices that can be put off until their value
# is forced.
#
# ## Success and cost
#
# `make reproduce` gives each method ten random targets of each length: rejection with up to a
# million tries, MCMC with the note's 50,000 steps, and SMC with 1,000 particles, one run each.

# %% tags=["hide-input"]
runs = results.read("scaling").replace({"mcmc": "MCMC", "smc": "SMC"})
by_length = runs.groupby(["length", "method"], sort=False)
panels = {
    "Success": by_length.solved.mean().unstack().sort_index(),
    "Cost": by_length.seconds.median().unstack().sort_index(),
}
labels = ["share of targets solved", "median seconds"]
figure = plots.lines(panels, "symbols in the target", labels, log=["x", "xy"])

# %% tags=["remove-input"]
show(
    figure,
    "scaling",
    caption="""Each curve ends where we stopped trying that method.""",
    alt="Success collapses at six symbols for rejection and later for MCMC. It stays at one for SMC and for the exact method, which is the cheapest.",
)

# %% [markdown]
# SMC solves everything here. But **solving is not the same as knowing the posterior**. The closed
# form lets us check its evidence at any length:

# %%
smc = runs[runs.method == "SMC"].groupby("length").evidence_ratio.median()
smc[[3, 4, 6, 10, 20, 30, 100]].map("{:.2g}".format).to_frame("SMC's evidence / exact, median").T

# %% [markdown]
# For a long target, nearly all of the posterior lies on roundabout plans that push symbols out of
# order and swap them into place. A prefix score gives those little credit, so 1,000 particles never
# find them. The estimate is still unbiased, but its mean is carried by runs too rare to see. That is why `plan`
# checks its particles' ancestry as well as its replicates, and withholds these numbers by default.
#
# ## Against WebPPL
#
# `make bench` times the same three programs in real WebPPL, with `--no-debug`, and here: the same
# method and number of samples, and one run each. Times are processor seconds of inference alone. MCMC
# counts as solved if its last step is a hit, as in the note. The last row has no counterpart.

# %% tags=["remove-input"]
bench = results.read("planning", results.BENCHMARKS)
bench.set_index(["target", "method", "system"]).round(2)


# %% tags=["remove-input"]
seconds = bench.pivot_table("median seconds", "method", "system")
ratio = seconds.WebPPL / seconds.flexibit
say(f"""
Our speed is {ratio["rejection"]:.1f} times WebPPL's on rejection, {ratio["mcmc"]:.1f} times on MCMC
and {ratio["smc"]:.1f} times on SMC. Our distance comes from a compiled library, and our MCMC does
not rerun a proposal whose outcome it already knows. WebPPL can copy a running program, where our
SMC has to replay one.
""")


# %% [markdown]
# ## Inverse planning
#
# A planner is also a model of *someone else*. An agent starts at 0 on a line, and wants to be at −3,
# 1 or 5 after seven moves. We see it go right, right and left. Which goal is it heading for?
#
# For each goal, `plan` says how such an agent would move, and `observe` weighs the goal by the chance
# of what we saw.


# %%
class Line:
    start = 0

    def moves(self, state):
        return [-1, 1]

    def apply(self, state, move):
        return state + move

    def distance(self, state, target):
        return abs(state - target)


openings = {
    goal: plan(Line(), goal, lengths=7).marginal(lambda moves: moves[:3]) for goal in (-3, 1, 5)
}


def watcher():
    goal = uniform_draw(list(openings))
    observe(openings[goal], (1, 1, -1))
    return goal


infer(watcher)


# %% [markdown]
# The far goal on the right needs six of the seven moves to go right, so one step left already makes it
# a little less likely than the near one. The goal on the left is still possible, but only by one plan.
#
# ## Summary
#
# - A planner is a random agent, conditioned on success.
# - Rejection is exact and exponentially slow. MCMC on a sharp score finds plans, but does not mix.
# - SMC with partial credit finds long plans quickly. Correct weights do not make it accurate there,
#   and independent replicates show it.
# - Choosing the symbols last gives the exact posterior at any length.
#
# ## Exercises
#
# **1.** `partial_credit` works in your own models. Make SMC find 20 heads in a row with 200
# particles, and compare its evidence with $2^{-20}$.


# %% tags=["hide-cell"]
def twenty_heads():
    heads = 0
    for _ in range(20):
        heads += flip()
        partial_credit(4 * heads)
    condition(heads == 20)


print(f"{infer(twenty_heads, 'smc', samples=200, seed=seed).evidence:.1e} against {2**-20:.1e}")


# %% [markdown]
# **2.** Give `plan` a world of your own: start from 1, and reach 22 by doubling and adding one.


# %% tags=["hide-cell"]
class Numbers:
    start = 1

    def moves(self, state):
        return ["double", "add one"]

    def apply(self, state, move):
        return 2 * state if move == "double" else state + 1

    def distance(self, state, target):
        return abs(state - target)


plan(Numbers(), 22, "exact", lengths=range(10))
