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
# that learns nothing: write a program that acts at random, and keep only the runs that succeed.
# This chapter follows a short note, *Sequential Planning as Inference*, whose programs are in the
# language WebPPL. We write them in Python, take the step that the note ends on, and check every
# method against the exact answer.
#
# To run this chapter, go to your copy of the repository, with Python 3.14 or later. Run
# `pip install ".[notebooks]"`, and then `jupyter lab notebooks`.

# %% tags=["parameters"]
seed = 0
steps = 200_000

# %%
import math
import random
from collections import Counter

import pandas as pd

import flexibit as fb
from flexibit import plots
from flexibit.book import say, show, source
from flexibit.experiments import results
from flexibit.planning import ListWorld, NotConverged, TableWorld, note, plan, symbols_last
from flexibit.planning.particles import sweep
from flexibit.planning.problem import Problem

world = ListWorld()

# %% [markdown]
# ## A model is a function
#
# A **probabilistic program** ([Goodman and Stuhlmüller, 2014](https://dippl.org "goodman2014dippl")), or model, is ordinary code that makes random
# choices, such as `flip()`. `condition` keeps only the runs in which something holds. `infer` gives
# the distribution of what the function returns in those runs, which is called the **posterior**.
# The distribution before any condition is the **prior**.
#
# In the book, a cell with a Run button can be edited and run in your browser. The first Run
# downloads Python, which is about 14 MB. Try `flip(0.1)` for the second coin.

# %% tags=["runnable"]
from flexibit.planning import condition, flip, infer


def two_coins():
    first = flip()
    second = flip()
    condition(first or second)
    return first


infer(two_coins)

# %% [markdown]
# By default `infer` **enumerates**: it runs the model once for every combination of choices, so its
# answer is exact. The **evidence** is the probability that the conditions hold.
#
# ## The list world
#
# The note's state is a list of the symbols `a` to `e`, empty at first. `push` adds a symbol at the
# back, `pop` removes the one at the *front*, and `swap i` exchanges items $i$ and $i + 1$. A random
# move picks a kind among those that apply, and then its symbol or index:

# %% tags=["remove-input"]
# Source: the note's random move
source(note.sample_move)

# %% [markdown]
# ## Rejection
#
# To plan, draw a length, draw that many moves, and insist that they end on the target. The plans
# soon grow too many to enumerate, so we sample them. The simplest way is **rejection**: run the
# model again and again, and keep the runs in which the condition happens to hold.

# %% tags=["runnable"]
from flexibit.planning import ListWorld, condition, infer, random_integer
from flexibit.planning.note import apply_moves, sample_moves

target = "abc"


def reach():
    length = random_integer(2 * len(target))
    moves = sample_moves("", length)
    end = apply_moves("", moves)
    condition(end == target)
    return moves


plans = infer(reach, "rejection", samples=50, seed=0)
print(ListWorld().show(plans.best))
plans.marginal(len)

# %% [markdown]
# It prints the plan that it drew most often, and then the posterior over the number of moves. After
# each ± is a **standard error**, the typical size of the error that sampling leaves. The
# **effective sample size** is how many independent draws the answer is worth.
#
# Each plan is a fair draw from the posterior, so it need not be the shortest. Change the target to
# the note's own, `abcd`, and the same 50 plans take ten times as many tries. The mean number of tries
# for one plan is one over the evidence, which here has a closed form. Whatever kinds of move a
# plan makes, each symbol left at the end was drawn independently. So for $n$ symbols,
#
# $$P(\text{hit}) = 5^{-n} \; P(\text{the list ends with } n \text{ symbols}).$$

# %% tags=["remove-input"]
# Text: how many tries rejection needs
say(f"""
That is {math.exp(-world.log_evidence(4)):,.0f} tries for four symbols, {math.exp(-world.log_evidence(6)):,.0f} for six and
{math.exp(-world.log_evidence(10)):,.0f} for ten. Rejection collapses because a near miss teaches it nothing.
""")

# %% [markdown]
# ## A soft score, and MCMC
#
# The note's remedy is to replace the condition with a `factor`, which multiplies a run's
# probability by $e^{\text{score}}$. The score falls with the **distance** to the target, counted in
# insertions and deletions, and the 10 that multiplies it is the **weight**.
#
# Now a near miss is worth keeping, and improving. **Markov chain Monte Carlo**, or MCMC ([Wingate et al., 2011](https://proceedings.mlr.press/v15/wingate11a.html "wingate2011lightweight")),
# changes one choice of the current run at each step, and either accepts the new run or keeps the
# old. The runs that it passes through are its **chain**.

# %% tags=["runnable"]
from flexibit.planning import ListWorld, factor, infer, random_integer
from flexibit.planning.note import apply_moves, distance, sample_moves

target = "abcdcb"


def approach():
    length = random_integer(2 * len(target))
    moves = sample_moves("", length)
    end = apply_moves("", moves)
    factor(-10 * distance(end, target))
    return moves


plans = infer(approach, "mcmc", samples=50_000, check=False, seed=0)
print(ListWorld().show(plans.best))
plans.marginal(lambda moves: apply_moves("", moves))

# %% [markdown]
# It prints the plan on which the chain stayed longest, and then the share of its steps that it spent
# on each final list. The **acceptance rate** is the share of steps at which it moved. Here `check=False` gives us one chain, with no safeguard, so that we can see what
# goes wrong. Try a longer target, or a weight of 1.
#
# A step redraws one choice, runs the model again with the others kept, and accepts the new run with
# probability
#
# $$\min\left(1, \; e^{\text{new score} - \text{old score}} \cdot \frac{\text{choices in the old run}}{\text{choices in the new run}}\right).$$
#
# The last term keeps the chain correct when a change alters how many choices there are. If it alters
# the options of a later choice, that choice is made again from the same random number. One step in
# twenty redraws every choice, so that the chain cannot be trapped for ever.
#
# `plan` does all this for any world with moves and a distance. It runs the chain on the soft score
# and keeps the **hits**, the plans that end on the target. They all score alike, so they follow the
# same posterior as they would under `condition`.

# %% tags=["nbval-ignore-output"]
distances = {}
for n in 1, 2, 3:
    search = plan(world, "abcdcb", "mcmc", soft=True, samples=20_000, check=False, seed=seed + n)
    distances[f"chain {n}"] = [world.distance(end, "abcdcb") for _, end in search.chain]
climb = pd.DataFrame(distances).iloc[::100]
figure = plots.lines(climb, "step", "distance from abcdcb", height=2.5)

# %% tags=["remove-input"]
# Figure: three chains close in on the target
show(
    figure,
    "mcmc-climb",
    caption="""Three chains on the note's second target, at its weight of 10.""",
    alt="Three staircases of distance falling towards zero over thousands of steps.",
)

# %% [markdown]
# As a search it works: the chain steps downhill and almost never back up. As inference it has a
# problem, which a smaller target makes plain.

# %% tags=["nbval-ignore-output"]
chains = {}
lengths = {}
for weight in 10, 1:
    posterior = plan(world, "abc", "mcmc", weight=weight, samples=steps, check=False, seed=seed)
    chains[weight] = posterior
    by_step = pd.DataFrame({"moves": [len(moves) for moves, _ in posterior.chain]})
    lengths[f"Weight {weight}"] = by_step.iloc[:10_000:50]
figure = plots.lines(lengths, "step", "moves in the current plan", height=2.5)

# %%
posteriors = {"exact": plan(world, "abc", "exact")}
for weight, chain in chains.items():
    posteriors[f"MCMC, weight {weight}"] = chain
by_method = {name: posterior.lengths for name, posterior in posteriors.items()}
table = pd.DataFrame(by_method).fillna(0)
table.rename_axis("P(number of moves)").round(2).T

# %% tags=["remove-input"]
# Figure: how well a chain mixes
show(
    figure,
    "mcmc-mixing",
    caption="""The length of the current plan for the target `abc`, over the first 10,000 steps. The table above
    has each whole chain's posterior over lengths.""",
    alt="At weight 10 the plan length seldom changes. At weight 1 it jumps constantly.",
)

# %% tags=["remove-input"]
# Text: why a sharp score does not mix
say(
    """
To get from one solution to a different one, the chain must pass through a miss or redraw a whole
plan that happens to hit. At weight 10 it accepts a miss about once in $e^{10}$, or 22,000,
proposals. So it stays with one plan and its close variants for a long time, and it can miss a whole length, as the
table shows. At
weight 1 it **mixes**, which means that it moves freely among them, and it nears the exact answer.
""",
    holds=lengths["Weight 10"].moves.diff().abs().sum()
    < lengths["Weight 1"].moves.diff().abs().sum() / 3,
)

# %% [markdown]
# By default MCMC runs eight times over, independently, and compares these **replicates**. It reports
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
# **sequential Monte Carlo**, or SMC ([Del Moral et al., 2006](https://doi.org/10.1111/j.1467-9868.2006.00553.x "delmoral2006smc")). Many unfinished plans, called **particles**,
# each make a random move. A particle's **credit** says how promising it looks. Those with more
# credit count for more and are copied, and the rest die out. Here the credit is
# mostly for a correct prefix:

# %% tags=["remove-input"]
# Source: the list world's partial credit
source(ListWorld.credit)

# %% tags=["hide-input"]
# Code: follow 1,000 particles for six moves
problem = Problem.of(world, "abcdcb", lengths=6)
stages = []
for particles, log_weights in sweep(problem, 1000, random.Random(seed)):
    weights = Counter()
    for (state, _, _), log_weight in zip(particles, log_weights, strict=True):
        weights[state] += math.exp(log_weight)
    total = weights.total()
    stages.append({state: weight / total for state, weight in weights.most_common(7)})
figure = plots.particles(stages, "abcdcb")

# %% tags=["remove-input"]
# Figure: the particles
show(
    figure,
    "particles",
    caption="""The heaviest states among 1,000 particles on their way to `abcdcb`. A particle's weight says how much it counts, and a bar across a whole column would be all of the weight.""",
    alt="Seven columns of list states with bars. In each, the prefixes of the target hold most of the weight.",
)

# %% [markdown]
# Credit must not change the answer. With $h$ for the credit, each move multiplies a particle's
# weight by $e^{h(s_t) - h(s_{t-1})}$, and a finished plan by $e^{\text{score} - h(s_T)}$. The
# credits cancel in the product, which leaves $e^{\text{score}}$. So credit decides where the effort goes, and SMC still
# targets the same posterior as the other methods.

# %%
plan(world, "edcbaabcdeedcbaabcdeedcbaabcde", "smc", seed=seed)

# %% [markdown]
# It finds a plan for thirty symbols, and says that it does not know the posterior. It saw as much
# after a few replicates, and skipped the rest. The next two sections show why it is right to say so.
#
# ## Choose the symbols last
#
# The closed form for the evidence holds a better idea than any of these searches. The *kinds* of
# move depend only on the list's size, never on its symbols. So plan in a world where the state is
# just the size:

# %% tags=["remove-input"]
# Source: the world of sizes
source(symbols_last.Sizes)

# %% [markdown]
# That world has so few states that **dynamic programming** solves it exactly: all the plans that have
# the same size after the same number of moves are merged, and counted together. Draw the kinds from
# it, given that the list ends at the right size. Draw each swap's index from the prior, and at each
# pop draw the symbol that is thrown away. Then follow the pushes to see which of them survive, and
# in what order, and read their symbols off the target:

# %% tags=["remove-input"]
# Source: from a plan of sizes to a plan of symbols
source(symbols_last.survivors, symbols_last.spell)

# %% [markdown]
# Every plan of those kinds hits with the same probability, $5^{-n}$, so this is an exact draw from
# the posterior, with nothing rejected. It is what `plan` does by default in this world. In any other,
# it uses dynamic programming if the states are few enough, and else SMC.

# %%
long_target = "abcde" * 20
exactly = plan(world, long_target)
print(f"log evidence {exactly.log_evidence:.2f}, mean length {exactly.expectation(len):.1f}")

(drawn,) = exactly.sample(seed=seed)
hits = note.apply_moves("", drawn) == long_target
print(f"one draw has {len(drawn)} moves, and hits: {hits}")

# %% [markdown]
# So before you sample, look for choices that can be put off until their value
# is forced.
#
# ## Success and cost
#
# `make reproduce` gives each method ten random targets of each length: rejection with up to a
# million tries, MCMC with the note's 50,000 steps, and SMC with 1,000 particles, one run each.

# %% tags=["hide-input"]
# Code: read the stored runs, and plot success and cost
runs = results.read("scaling").replace({"mcmc": "MCMC", "smc": "SMC"})
by_length = runs.groupby(["length", "method"], sort=False)
panels = {
    "Success": by_length.solved.mean().unstack().sort_index(),
    "Cost": by_length.seconds.median().unstack().sort_index(),
}
labels = ["share of targets solved", "median seconds"]
figure = plots.lines(panels, "symbols in the target", labels, log=["x", "xy"])

# %% tags=["remove-input"]
# Figure: success and cost
show(
    figure,
    "scaling",
    caption="""Each curve ends where we stopped trying that method.""",
    alt="Success collapses at six symbols for rejection and later for MCMC. It stays at one for SMC and for the exact method, which is the cheapest.",
)

# %% tags=["remove-input"]
# Text: what the figure shows of SMC
solved = runs[runs.method == "SMC"].solved
say(f"""
With the list world's own credit, SMC solves {solved.sum()} of these {len(solved)} targets. But **solving is not the same
as knowing the posterior**. The closed form lets us check its evidence at any length:
""")

# %%
smc_runs = runs[runs.method == "SMC"]
medians = smc_runs.groupby("length").evidence_ratio.median()
shown = medians[[3, 4, 6, 10, 20, 30, 100]].map("{:.2g}".format)
shown.to_frame("SMC's evidence / exact, median").T

# %% [markdown]
# ## Against WebPPL
#
# `make bench` times the same three programs here and in real WebPPL, with `--no-debug`.

# %% tags=["remove-input"]
# Text: what the timings show
bench = results.read("planning", results.BENCHMARKS)
seconds = bench.pivot_table("median seconds", "method", "system")
ratio = seconds.WebPPL / seconds.flexibit
say(f"""
Our speed was {ratio["rejection"]:.1f} times WebPPL's on rejection, {ratio["mcmc"]:.1f} times on MCMC
and {ratio["smc"]:.1f} times on SMC. But WebPPL can copy a running program, where `infer` has to replay one from
its start at every factor or credit. So in SMC, ten times as many of those can cost a hundred times as much. `plan`
keeps each particle's state, and never replays.
""")

# %% [markdown]
# ## Inverse planning
#
# A planner is also a model of *someone else*. An agent starts at 0 on a line, and wants to be at −3,
# 1 or 5 after seven moves. We see it go right, right and left. Which goal is it heading for?
#
# One model says how an agent with a given goal would open. A second draws a goal, and `observe`
# weighs it by the chance of the moves that we saw. `cache` keeps each goal's answer, so that it is
# worked out only once.

# %% tags=["runnable"]
from functools import cache

from flexibit.planning import condition, infer, observe, uniform_draw

seen = (1, 1, -1)


@cache
def openings(goal):
    def walk():
        moves = [uniform_draw([-1, 1]) for _ in range(7)]
        condition(sum(moves) == goal)
        return moves[: len(seen)]

    return infer(walk)


def watcher():
    goal = uniform_draw([-3, 1, 5])
    observe(openings(goal), seen)
    return goal


infer(watcher)

# %% [markdown]
# The far goal on the right needs six of the seven moves to go right, so one step left already makes it
# a little less likely than the near one. The goal on the left is still possible, but only by one plan.
#
# Caching is safe here because all of the function's choices are inside `infer`. A cache around a bare
# `flip` would carry one run's coin into the next, and `infer` refuses such a model. To remember a
# choice within a run, use `mem`. If you call `mem` inside a model, every `infer` nested in that model
# shares its answers.
#
# ## A gamble
#
# So far every move has had a certain result. Where the world has luck of its own, conditioning on
# success can be bad advice. Here are three bets, after [Paster et al. (2022)](https://arxiv.org/abs/2205.15967 "paster2022luck"). Each pays one
# of its listed amounts, at even odds. We ask the planner for the best pay-off, which is 5.

# %% tags=["runnable"]
from flexibit.planning import condition, infer, uniform_draw

bets = {"wild": [5, -15], "poor": [1, -6], "safe": [1]}


def hopeful():
    bet = uniform_draw(list(bets))
    pay = uniform_draw(bets[bet])
    condition(pay == 5)
    return bet


for name, pays in bets.items():
    print(f"The {name} bet pays {sum(pays) / len(pays):g} on average.")
infer(hopeful)

# %% [markdown]
# The planner is sure of the bet that does worst on average. Its posterior is correct: whoever won 5
# did take that bet. But the condition has chosen the luck as well as the action, and a player can
# choose only the action. The last exercise mends this, and *Luck, and how to act* goes further.
#
# ## Summary
#
# - A planner is a random agent, conditioned on success.
# - Rejection is exact and exponentially slow. MCMC on a sharp score finds plans, but does not mix.
# - SMC with partial credit finds long plans quickly. Correct weights do not make it accurate there,
#   and independent replicates show it.
# - Choosing the symbols last gives the exact posterior at any length.
# - A planner inside another model infers what someone wants.
# - Where outcomes are random, conditioning on success picks the lucky action, and not the good one.
#
# ## Exercises
#
# **1.** `partial_credit` works in your own models. Make SMC find 20 heads in a row with 200
# particles, and compare its evidence with $2^{-20}$.

# %% tags=["hide-cell", "runnable"]
# Solution: give credit for each head so far
from flexibit.planning import condition, flip, infer, partial_credit


def twenty_heads():
    heads = 0
    for _ in range(20):
        if flip():
            heads += 1
        partial_credit(4 * heads)
    condition(heads == 20)


posterior = infer(twenty_heads, "smc", samples=200, seed=0)
print(f"SMC puts the evidence at {posterior.evidence:.1e}, and the truth is {2**-20:.1e}.")
print("Particles that throw tails die out, and copies of the others take their place.")

# %% [markdown]
# **2.** Give `plan` a world of your own: start from 1, and reach 22 by doubling and adding one.


# %% tags=["hide-cell"]
# Solution: a world needs a start, moves, their effect and a distance
class Numbers:
    start = 1

    def moves(self, state):
        return ["double", "add one"]

    def apply(self, state, move):
        return 2 * state if move == "double" else state + 1

    def distance(self, state, target):
        return abs(state - target)


posterior = plan(Numbers(), 22, "exact", lengths=range(10))
say(f"""
The likeliest of the {len(posterior.probabilities)} plans is: {", ".join(posterior.best)}.
Every move halves a plan's prior, so the likeliest is also the shortest.
""")

# %% [markdown]
# **3.** In DoorKey, an agent starts at (1, 4), the bottom left, and goes up, up and right. Where was
# the key? Ask once with a mask, by `fb.marginals` on `fb.Exact`, and once with a program. For that,
# `TableWorld(doorkey, start)` is DoorKey as a world with `moves` and `apply`, whose moves have the
# teacher's probabilities.

# %% tags=["hide-cell"]
# Solution: hide the key's token, or draw the key and observe the moves
doorkey = fb.DoorKey()
corner = (1, 4)
path = ["up", "up", "right"]

query = fb.Query(agent={0: corner}, action=dict(enumerate(path)))
beliefs = fb.marginals(fb.Exact(doorkey), query)
by_mask = dict(zip(doorkey.layout.cells, beliefs["key"][0], strict=True))

places = [cell for cell in doorkey.layout.room if cell != corner]
worlds = {key: TableWorld(doorkey, {"agent": corner, "key": key}) for key in places}


def hidden_key():
    key = uniform_draw(places)
    state = worlds[key].start
    for move in path:
        observe(worlds[key].moves(state), move)
        state = worlds[key].apply(state, move)
    return key


by_program = infer(hidden_key)
likeliest = by_program.best
gaps = [abs(by_program.probability(cell) - p) for cell, p in by_mask.items()]
say(
    f"""
    The key was most likely at {likeliest}, with probability {by_mask[likeliest]:.3f} by the mask and
    {by_program.probability(likeliest):.3f} by the program. The two agree on every cell. A token that the mask
    shows is one that the program observes, and a token that it hides is one that the program draws.
    """,
    holds=max(gaps) < 1e-6,
)

# %% [markdown]
# **4.** Mend the gambler. Average over the luck with an inner `infer` and `expectation`, and weigh
# each bet by what it can expect.

# %% tags=["hide-cell", "runnable"]
# Solution: the luck is averaged out before the bet is scored
from flexibit.planning import expectation, factor, infer, uniform_draw

bets = {"wild": [5, -15], "poor": [1, -6], "safe": [1]}


def prudent():
    bet = uniform_draw(list(bets))
    pay = infer(lambda: uniform_draw(bets[bet]))
    factor(expectation(pay))
    return bet


posterior = infer(prudent)
print(
    f"It now takes the {posterior.best} bet {posterior.probability(posterior.best):.0%} of the time."
)
print("The factor sees only the average, so it cannot choose the luck.")
