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
# # Planning with a learned model
#
# The paper and the note ask one question: what is P(actions | outcome)? The note's methods search
# afresh each time. FlexiBiT has paid in advance, by training. This chapter sets the two against
# each other, and then joins them.
#
# To run this chapter, go to your copy of the repository, with Python 3.14 or later. Run
# `pip install ".[notebooks]"`, and then `jupyter lab notebooks`.

# %% tags=["parameters"]
seed = 0
proposals = 2000

# %%
import math

import pandas as pd

import flexibit as fb
from flexibit import plots
from flexibit.book import say, show
from flexibit.experiments import results
from flexibit.planning import ListWorld, TableWorld, plan

# %% [markdown]
# ## One query, four ways
#
# `TableWorld` turns DoorKey into a world to plan in, with the teacher as the prior over moves.
# Planning to reach a state at the last step is then exactly the paper's goal query.

# %%
start = {"agent": (2, 4), "key": (1, 3)}
goal = {"agent": (4, 2), "key": (4, 2)}
doorkey = TableWorld(fb.DoorKey(), start)
plan(doorkey, goal, "exact")

# %% [markdown]
# Each method gives a distribution for each of the nine actions. We measure its total variation from
# the exact one, averaged over the nine, and the processor time that it took. FlexiBiT can answer in
# one forward pass, or sample rollouts and keep those that reach the goal. Or it can propose whole
# trajectories for the world's tables to weigh, with `fb.sample(..., correct_with=world)`. A run that finds no plan
# counts as distance 1.

# %% tags=["hide-input"]
# Code: error against time, for each method
runs = results.read("goal-query")
points = runs.groupby(["name", "method", "budget"], sort=False).agg(
    seconds=("seconds", "median"), distance=("distance", "mean")
)
curves = points.reset_index().pivot_table("distance", "seconds", ["method", "name"], sort=False)
searches = curves[["rejection", "smc", "mcmc"]].droplevel("method", axis=1)
networks = curves[["rollouts", "corrected"]].droplevel("method", axis=1)
panels = {
    "Searches": searches.drop(columns="MCMC, weight 1").rename(columns={"MCMC, weight 10": "MCMC"}),
    "Networks": networks,
}
panels = {title: each.sort_index() for title, each in panels.items()}
figure = plots.lines(panels, "seconds", "distance from the exact posterior", log="xy", height=3.4)
left, right = figure.axes
right.sharex(left)
left.autoscale(axis="x")

# %% tags=["remove-cell"]
# Code: the single passes, the largest budgets, and the training time
largest = points.drop("one pass", level="method").groupby("name").last()
corrected = largest.loc["doorkey-best, corrected"]
rejections = points.loc["rejection"]
as_close = rejections[rejections.distance <= corrected.distance]
one_pass = points.xs("one pass", level="method").droplevel("budget")
sweep = results.read("sweep-500")
training = sweep[(sweep.regime == "random") & (sweep.seed == 0)].training_s.iloc[0]

# %% tags=["remove-input"]
# Figure: error against time
show(
    figure,
    "goal-query",
    caption="""Each point is the mean over several seeds for one budget of samples. The panels share both axes.
    The two uncorrected curves are the networks' rollouts. `doorkey-best` is the model of *How close to Bayes?*.""",
    alt="Two panels of error against time on log axes. On the left, rejection and SMC fall steadily and MCMC falls later. On the right, the plain network levels off, the better one gets closer, and the better one with correction gets closer still, but takes far longer.",
)

# %% tags=["remove-input"]
# Text: search passes the networks
say(
    f"""
    A single pass is not drawn, since it has no budget to vary. It takes {1000 * one_pass.seconds["doorkey"]:.1f} ms and lands {one_pass.distance["doorkey"]:.2f} from the truth,
    or {one_pass.distance["doorkey-best"]:.2f} for the better model. Rejection and SMC soon pass both, and the rollouts
    too. The plain network's rollouts level off near {largest.distance["doorkey"]:.2f}. Their error is bias, which means that more
    samples cannot remove it.

    Only the better network is corrected here. That takes it below the error of its rollouts, but slowly. Those come within
    {largest.distance["doorkey-best"]:.3f} in {largest.seconds["doorkey-best"]:.2f} seconds, and its corrected samples within {corrected.distance:.3f} in
    {corrected.seconds:.1f} seconds. Rejection is as close as that after {as_close.seconds.min():.2f} seconds.
    """,
    holds=as_close.seconds.min() < corrected.seconds
    and corrected.distance < largest.distance["doorkey-best"],
)

# %% [markdown]
# Search wins here because the goal is not rare, so there is little to search for. A network's cost
# is the same however rare the goal is, which the next section puts to use.

# %% tags=["remove-input"]
# Text: the race is not even
say(f"""
The comparison is not even in other ways. The searches were handed the true world and teacher. The
plain network had 500 trajectories, and {training:.0f} seconds of training that the
plot leaves out.
""")

# %% [markdown]
# ## The network as a proposal
#
# We can have both speed and correctness. Let the network *propose* plans from a distribution $q$,
# and give each one the **importance weight**
#
# $$w(\text{plan}) = \frac{p(\text{plan}) \; [\text{it hits the target}]}{q(\text{plan} \mid \text{target})},$$
#
# where $p$ is the prior. The mean weight estimates the evidence without bias however poor $q$ is,
# so long as it rules no plan out. To make sure of that, 2% of each guess is left to the prior. This
# is inference compilation ([Le et al., 2017](https://arxiv.org/abs/1610.09900 "le2017inference")), with a masked model as the compiler.
#
# The list-world model is the same `fb.Model` class, trained on the `goal` task. Its data are random
# plans of up to seven moves. Each place in the list is a factor, and a plan says `stop` from its
# last move on, so the network also chooses the length. Most random plans end in a very short list,
# so those are thinned out, which leaves P(moves | outcome) unchanged.
#
# Sixty lists of four symbols, `abcd` among them, were **held out**: no training plan ends on one,
# or even passes through it.

# %%
world = ListWorld()
proposer = fb.load("listworld")
learned = plan(world, "abcd", "importance", proposal=proposer, samples=proposals, seed=seed)
learned

# %% tags=["hide-input"]
# Code: three posteriors over plan length
posteriors = {
    "weighted proposals": learned,
    "SMC, as many particles": plan(world, "abcd", "smc", samples=proposals, check=False, seed=seed),
    "exact": plan(world, "abcd", "exact"),
}
lengths = pd.DataFrame({name: each.lengths for name, each in posteriors.items()})
figure = plots.bars(lengths, "moves in the plan", "posterior probability", height=2.7)

# %% tags=["remove-cell"]
# Code: the stored trials
trials = results.read("list-world")
four = trials[trials.length == 4]
scaling = results.read("scaling")
rejection = scaling[(scaling.method == "rejection") & (scaling.solved == 0)].seconds.median() / 1e6
rejection /= math.exp(world.log_evidence(4))
per_sample = four.seconds.mean() / four.effective_share.mean()

# %% tags=["remove-input"]
# Figure: the posterior over plan length
show(
    figure,
    "proposal",
    caption=f"""The posterior over plan length for `abcd`, whose exact evidence is {posteriors["exact"].evidence:.4g}.""",
    alt="Grouped bars for plan lengths four to seven. The weighted proposals match the exact bars closely and SMC less so.",
)

# %% tags=["remove-input"]
# Text: how often proposals hit
say(f"""
Over all sixty held-out targets, {four.hit_rate.mean():.0%} of proposals hit, and
{four.hit_rate.min():.0%} on the worst of them. Rejection needs {1 / posteriors["exact"].evidence:,.0f}
tries for one hit. The estimated evidence averages {four.evidence_ratio.mean():.3f} ± {four.evidence_ratio.sem():.3f} times the exact
value (mean and standard error over targets).
""")

# %% [markdown]
# ## Where it stops helping

# %% tags=["hide-input"]
# Code: the trials by length of target
by_length = trials.groupby("length")
shares = by_length[["hit_rate", "effective_share"]].mean()
shares.columns = ["hits", "effective samples"]
evidence = by_length.evidence_ratio.median().to_frame("estimate")
evidence["exact"] = 1
panels = {"Proposals": shares, "Evidence": evidence}
labels = ["share of proposals", "estimate / exact, median"]
figure = plots.lines(panels, "symbols in the target", labels)

# %% tags=["remove-input"]
# Figure: where proposals stop helping
show(
    figure,
    "proposal-limits",
    caption="""500 proposals for each target, with `check=False`. Only at four symbols were the targets held out.""",
    alt="The hit rate peaks at four symbols and falls beyond. The evidence ratio is one up to four symbols and then drops.",
)

# %% [markdown]
# Past four symbols it often still hits, but its evidence falls well short. Those targets allow
# plans of more than seven moves, which the network has never seen and almost never proposes. The estimate is still
# right on average, but a typical run draws none of those plans. Past
# seven symbols it cannot even be shown the target, and `plan` says so. Below four it wastes
# proposals on plans that are too long for the prior. Choosing the symbols last works at any length, and
# needs no training.

# %% tags=["remove-input"]
# Text: when training pays for itself
say(f"""
Training is the other cost. Making the data and training took {four.training_s.iloc[0]:.0f}
processor seconds. After that an effective sample costs {1000 * per_sample:.1f} ms, against
{1000 * rejection:.0f} ms by rejection in the same run, so the network has paid for itself after about
{round(four.training_s.iloc[0] / (rejection - per_sample), -2):,.0f} samples. Against the exact method it never does.
""")

# %% [markdown]
# ## Summary
#
# - A trained model answers at a fixed cost, with a bias that more samples do not remove. Search
#   converges, at a cost that grows as the goal gets rarer.
# - As an importance-weighted proposal, the model gets its speed and keeps the right answer.
# - That holds for questions like those it was trained on, and only pays if you have many.
#
# ## Exercises
#
# If long plans are the trouble at five symbols, then allowing at most seven moves should
# mend the evidence. Does it?

# %% tags=["hide-cell"]
# Solution: restrict the lengths, and compare with the exact evidence
options = {"target": "edcba", "lengths": range(8)}
guess = plan(world, method="importance", proposal=proposer, check=False, seed=seed, **options)
exact = plan(world, method="exact", **options)
ratio = guess.evidence / exact.evidence
say(
    f"""
    It does. The estimate is now {ratio:.2f} times the exact evidence, so the network can handle five symbols, as
    long as the plans are no longer than those that it was trained on.
    """,
    holds=abs(ratio - 1) < 0.25,
)
