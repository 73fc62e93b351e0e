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
# # Planning as inference
#
# FlexiBiT learns P(actions | outcome) from data. There is an older way to the same distribution
# that learns nothing: write a program that acts at random, and condition it on success. This
# chapter follows a short WebPPL note, *Sequential Planning as Inference* (author unconfirmed), in
# Python. It then takes the step that the note ends on, and checks every method against the exact
# answer.
#
# To run this chapter, install the library: `pip install "PATH/TO/flexibit[notebooks]"`.

# %% tags=["parameters"]
seed = 0
steps = 400_000

# %%
import math
import random
from collections import Counter

import pandas as pd

from flexibit import plots
from flexibit.book import say, show, source
from flexibit.experiments import results
from flexibit.planning import ListWorld, condition, flip, infer, note, partial_credit, plan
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
# of a later one. `plan` does the same for any world with moves and a distance. It runs the chain on
# the soft score and keeps the hits, which all score alike and so follow the hard posterior.

# %% tags=["hide-input"]
chains = {w: plan(world, "abc", "mcmc", weight=w, samples=steps, seed=seed) for w in (10, 1)}
lengths = {
    f"Weight {w}": pd.DataFrame({"moves": [len(moves) for moves, _ in chain.chain]})[:10_000:50]
    for w, chain in chains.items()
}
climbs = {
    f"chain {n}": [
        world.distance(end, "abcdcb")
        for _, end in plan(world, "abcdcb", "mcmc", soft=True, samples=20_000, seed=seed + n).chain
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

# %% [markdown]
# To get from one solution to a different one, the chain must pass through a miss, and at weight 10
# it accepts a miss about once in $e^{10} \approx 22{,}000$ proposals. So it seldom leaves one
# family of solutions for another, and its shares are accidents. At weight 1 it mixes, and nears the exact answer. That
# answer comes from dynamic programming, which merges all the plans that reach the same state after
# the same number of moves.
#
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
# ## Success and cost
#
# `make reproduce` gives each method ten random targets of each length: rejection with up to a
# million tries, MCMC with the note's 50,000 steps, and SMC with 1,000 particles.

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
    caption="""Each curve ends where we stopped trying that method. The exact method "fails" by refusing a
    problem that is too large.""",
    alt="Success collapses at six symbols for rejection and the exact method, later for MCMC, and stays at one for SMC, which is the cheapest past four symbols.",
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
# find them. The estimate is still unbiased, but its mean is carried by runs too rare to see. Trust
# SMC's plans at any length, and its probabilities only for short targets.
#
# ## Against WebPPL
#
# `make bench` times the note's two programs in real WebPPL and here, with the same method and
# number of samples. Times are processor seconds of inference alone. For these two programs MCMC
# counts as solved if its last step is a hit, as in the note.

# %% tags=["remove-input"]
bench = results.read("planning", results.BENCHMARKS)
bench.set_index(["target", "method", "system"]).round(2)


# %% [markdown]
# Python holds its own for two plain reasons: its distance comes from a compiled library, and its
# MCMC does not rerun a proposal whose outcome it already knows.
#
# ## Summary
#
# - A planner is a random agent, conditioned on success.
# - Rejection is exact and exponentially slow. MCMC on a sharp score finds plans, but does not mix.
# - SMC with partial credit finds long plans quickly. Correct weights do not make it accurate there.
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
