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
# # Which claims hold?
#
# Is one model for every task worse than a model for each? The paper compares a **specialist**, trained on one task,
# with two **mixtures**: `all`, trained on the eight tasks together, and `random`, trained on random masks. A mixture
# may then be **fine-tuned**, which is to train it some more on one task alone. We repeat that experiment, add error
# bars, and give each of the paper's claims a verdict.
#
# To run this chapter, go to your copy of the repository, with Python 3.14 or later. Run
# `pip install ".[notebooks]"`, and then `jupyter lab notebooks`.

# %% tags=["parameters"]
folder = None  # or where your own `flexibit reproduce` wrote its results

# %% tags=["hide-input"]
# Code: read the stored results
import pandas as pd

from flexibit import paper, plots
from flexibit.book import say, show
from flexibit.experiments import results, verdicts
from flexibit.experiments.published import PUBLISHED


def read(name):
    return results.read(name, folder or results.SHIPPED)


sweeps = {size: read(f"sweep-{size}") for size in (50, 500, 1000)}
sweep = sweeps[500]

# %% tags=["remove-input"]
# Table: the claims and their verdicts
loss = verdicts.figure6(sweep, "loss")
excess = verdicts.figure6(sweep, "excess")
between_seeds = verdicts.on_task(sweep).groupby(["regime", "task"]).excess.sem()
judged = verdicts.verdicts(sweep)
verdict = judged.groupby("claim").verdict.first().str.capitalize()
survives = judged.groupby("claim").survives.first()


def record(regime):
    by_task = verdicts.gains(sweep, regime, "specialist").drop("mean")
    return f"wins {(by_task.low > 0).sum()} and loses {(by_task.high < 0).sum()}"


def gain(regime, rival):
    return f"{verdicts.gains(sweep, regime, rival).gain['mean']:.3f}"


say(f"""
| The paper's claim, and what it needs | Verdict, at 500 trajectories |
| --- | --- |
| **H1.** A fine-tuned mixture is often better than the specialist: on 5 of the 8 tasks | **{verdict["H1"]}.** Fine-tuned `random` {record("random+finetune")}. Fine-tuned `all` {record("all+finetune")} |
| **H2.** Each mixture is sometimes better than the specialist: on 2 tasks | **{verdict["H2"]}.** `random` {record("random")}. `all` {record("all")} |
| **H3.** `random` is better than `all`, on average | **{verdict["H3"]}.** It gains {gain("random", "all")} nats |
| **H4.** Fine-tuning helps slightly: by at most 0.1 nats | **{verdict["H4"]}.** `random` gains {gain("random+finetune", "random")} nats, and `all` {gain("all+finetune", "all")} |
| **4 of 8.** `random` beats the specialist on 4 tasks | **{verdict["4 of 8"]}.** It {record("random")} |
| **6 of 8.** Fine-tuned `random` does so on 6 | **{verdict["6 of 8"]}.** It {record("random+finetune")}, and the rest are too close to call |

A task counts as won or lost only if the error bars bear that out. The numbers for "often", "sometimes" and "slightly" are ours, and we fixed them before the experiment.
""")

# %% [markdown]
# ## The experiment
#
# A way of training is a **regime**, and running them all is the **sweep**.

# %% tags=["remove-input"]
# Text: the size of the sweep
say(f"""
A sweep has 26 models: eight specialists, the two mixtures, and eight fine-tunings of
each mixture. Training is partly luck, so we repeat it all with {sweep.seed.nunique()} **seeds**, each of which
draws its own 500 trajectories and its own first weights. That is {sweep.key.nunique()} models.
""")

# %% tags=["remove-input"]
# Text: how each regime is trained and scored
say(f"""
Every regime gets the same care:

- **Its own learning rate.** It tries several, on two seeds that the sweep does not use, and keeps the best.
  If that is the highest or the lowest that it tried, it tries further, until the rate is too low to change
  anything. This is done at 50 trajectories and at 500, whose rates also serve for 1,000.
- **Early stopping.** It is scored as it trains on 1,000 separate **validation** episodes, under its own
  masks, and stops when that loss stops falling. It gets 1,500 updates at most, or 500 to fine-tune.
- **One test.** All models are then scored on the same fresh episodes, with the same masks.

The test is large enough that its own **standard error**, the typical size of an error due to chance, is at
most {max(verdicts.on_task(each).error.max() for each in sweeps.values()):.4f} nats. The seeds add noise of their own, which the intervals below include. The
standard error of a mean over them is typically {between_seeds.median():.3f}, and at worst {between_seeds.max():.3f}.
""")

# %% [markdown]
# The results are stored. *Reproducing* says which version of the library made them, and how to remake them.
#
# ## Figure 6

# %%
figure = paper.figure6(sweep)

# %% tags=["remove-input"]
# Figure: the heatmap of regimes by tasks
show(
    figure,
    "figure-6",
    caption="""**The paper's Figure 6**, above as the paper scales it, and below as excess over the Bayes floor. Paler is better.
    Each cell is the mean over the seeds at 500 trajectories. A fine-tuned row is eight models, one for
    each column.""",
    alt="Two heatmaps of twelve regimes by eight tasks. The specialists are pale only on and near their own task, and the four multi-task rows at the bottom are paler overall.",
)

# %% [markdown]
# The first eight rows are specialists. Each is good on its own task, and most are lost on the
# others. The last four rows, the mixtures with and without fine-tuning, are lost nowhere.

# %% tags=["remove-input"]
# Text: why the ratios mislead
say(
    f"""
Take care with the upper panel's `forward` column. That task's floor is 0, so the best loss in it
is tiny, and dividing by it turns any gap into a huge ratio. `random` shows there as
{loss.forward["random"] / loss.forward.min():,.0f}, for an excess of {excess.forward["random"]:.3f} nats. The `past` column
has the opposite fault. Its floor is about 4 nats, so a *larger* excess of
{excess.past["random"]:.3f} shows as only {loss.past["random"] / loss.past.min():.2f}. The lower panel has one unit
throughout, and the verdicts use it.
""",
    holds=excess.past["random"] > excess.forward["random"],
)

# %% [markdown]
# ## How the verdicts are reached
#
# A regime's **gain** over a rival is how much lower its excess is, on the same seed. From the spread of the gains
# over the seeds we get a 95% confidence interval for their mean, by Student's *t*. A regime wins a task if that
# interval lies above zero, and loses if it lies below. Otherwise the task is unclear.

# %% tags=["hide-input"]
# Code: the gains behind each claim
pairs = dict.fromkeys(pair for listed, _ in verdicts.CLAIMS.values() for pair in listed)
gains = {f"{ours}\nvs {rival}": verdicts.gains(sweep, ours, rival) for ours, rival in pairs}
figure = plots.intervals(gains, "gain in nats: to the right, the first is better", 4)

# %% tags=["remove-input"]
# Figure: the gains and their intervals
show(
    figure,
    "gains",
    caption="""Mean gains at 500 trajectories, with their intervals. A filled dot's interval excludes zero. Each panel has its own
    scale.""",
    alt="Seven panels of gains by task, each a dot with an interval on one side or the other of a line at zero.",
)

# %% [markdown]
# A claim is **supported** if the intervals show what it needs. It is **not supported** if it would
# fail even with every unclear case counted in its favour, and otherwise it is **undecided**. A claim
# about both `all` and `random` must hold for both. To see how firm a verdict is, we draw new sets of seeds from
# the ones that we have, with repeats allowed, and count how often it survives.

# %% tags=["remove-input"]
# Text: how firm the verdicts are
h3 = gains["random\nvs all"].drop("mean")
tuned = gains["random+finetune\nvs specialist"].drop("mean")
tie = tuned.drop(["past", "future"])[["low", "high"]].abs().max(axis=None)
say(
    f"""
    - **H1 and H2 fail because of `all`.** By itself, `random` meets H2, and leaves H1 undecided. Some of the losses
      of fine-tuned `all` are so slight that the verdict on H1 survives only {survives["H1"]:.0%} of the time.
    - **H3 is firm.** Most of the gain is on waypoints and goals. On cloning, `all` is the better.
    - **H4 is firm, though near its limit.** Fine-tuning `all` gains {gain("all+finetune", "all")} nats, where "slightly" allows 0.1. The
      verdict survives {survives["H4"]:.0%} of the time.
    - **Fine-tuned `random` wins by a margin only on `past` and `future`.** On the other six tasks it is within
      {tie:.3f} nats of the specialist: just ahead on waypoints, just behind on the two dynamics, and unclear on the rest.
      "6 of 8" would need all three unclear tasks, and the differences would still be too small to matter.
    """,
    holds=judged.alone.tolist()
    == [
        *("undecided", "not supported"),  # H1, for random and for all
        *("supported", "not supported"),  # H2, likewise
        *("supported", "supported", "supported", "not supported", "undecided"),
    ]
    and h3.gain[["waypoint", "goal"]].sum() > h3.gain.sum() / 2
    and h3.high["bc"] < 0
    and (tuned.low[["past", "future"]] > 0.04).all()
    and survives["H4"] > 0.95
    and tuned.index[tuned.low > 0].tolist() == ["waypoint", "future", "past"]
    and tuned.index[tuned.high < 0].tolist() == ["forward", "inverse"]
    and tie < 0.04,
)

# %% [markdown]
# Our specialists are strong rivals, since each has its own learning rate. And many models, of every
# regime, are still improving when their updates run out, so these
# verdicts are about a laptop's budget.
#
# ## With less data, and more
#
# Here are the same verdicts from sweeps on 50 trajectories and on 1,000.

# %%
table = {}
for size, each in sweeps.items():
    by_claim = verdicts.verdicts(each).groupby("claim", sort=False)
    table[size] = by_claim.verdict.first()
pd.DataFrame(table).rename_axis(columns="trajectories")

# %% tags=["hide-input"]
# Code: excess by kind of task and amount of data
cells = verdicts.on_task(pd.concat(sweeps.values()))
groups = {
    "Choosing actions": ["bc", "goal", "reward", "waypoint"],
    "Past and future": ["past", "future"],
    "Dynamics": ["forward", "inverse"],
}
panels = {
    title: cells[cells.task.isin(tasks)].pivot_table("excess", "trajectories", "regime")
    for title, tasks in groups.items()
}
figure = plots.lines(panels, "trajectories", "excess, nats", log="xy", height=3.4)

# %% tags=["remove-input"]
# Figure: excess against the amount of data
show(
    figure,
    "sweep-sizes",
    caption="""Each regime's excess, averaged over tasks of one kind, on logarithmic axes. There are three seeds at 50 and at 1,000
    trajectories, so those verdicts have wider intervals.""",
    alt="Three panels of five falling curves, one curve for each regime, against the number of trajectories.",
)

# %% tags=["remove-input"]
# Text: the verdicts with less data and more
say(
    """
Every regime gains from more data. With 50 trajectories, random masks are the worst way to learn to choose
actions, and H1 fails. With 1,000,
fine-tuned `random` pulls ahead and wins five tasks, which is what H1 asks of it. H1 stays
undecided there only because fine-tuned `all` wins fewer. At both sizes H4 fails on the word
"slightly": fine-tuning helps by *more* than 0.1 nats, for one mixture or both.
""",
    holds=panels["Choosing actions"].loc[50].idxmax() == "random"
    and [table[size]["H1"] for size in (50, 1000)] == ["not supported", "undecided"]
    and all((panel.loc[1000] < panel.loc[50]).all() for panel in panels.values()),
)

# %% [markdown]
# ## Beside the published numbers
#
# The authors' code has another teacher and other masks than their paper (see *Paper, code and book*),
# and so other floors. To compare like for like, we trained three more seeds with theirs. These are
# losses, in nats.

# %%
released = read("released")
ours = verdicts.figure6(released, "loss")
rows = {("Bayes floor", ""): released.groupby("task").floor.mean()}
for regime in "random", "random+finetune":
    rows[regime, "published"] = PUBLISHED[regime]
    rows[regime, "this book"] = ours.loc[regime]
pd.DataFrame(rows).T[ours.columns].round(2)

# %% tags=["remove-input"]
# Text: our losses beside the published ones
say(
    """
Our losses are lower on every task. For plain `random` the gap is widest on the dynamics, and after
fine-tuning it is widest on `future`. But treat the published table as context, and not as a bar
that we have cleared. We lack the data set behind it, and the authors' own code does better than it
on fresh data from their generator.
""",
    holds=(PUBLISHED[ours.index].loc[ours.columns] > ours.T).all(axis=None),
)

# %% [markdown]
# ## Summary
#
# - At the paper's 500 trajectories, H3 and H4 are supported: random masks beat the mixture of tasks on average, and
#   fine-tuning helps a little.
# - H1, H2 and "4 of 8" are not supported, and "6 of 8" is undecided. Random masks seldom beat a well-tuned
#   specialist, but once fine-tuned they are well ahead on two tasks, and about level on the rest.
# - Verdicts depend on the amount of data, and ratios of losses mislead where floors differ.
#
# ## Exercises
#
# **1.** The paper counts a win wherever one mean is lower, with no interval. Count that way. How
# many tasks does `random` win, before and after fine-tuning?

# %% tags=["hide-cell"]
# Solution: wins without intervals
before, after = (
    (verdicts.gains(sweep, regime, "specialist").drop("mean").gain > 0).sum()
    for regime in ("random", "random+finetune")
)
say(
    f"""
    It wins {before} of the 8 before fine-tuning and {after} after, where the paper counts 4 and 6. So even
    by the paper's own rule, random masks do less well here.
    """,
    holds=before < 4 and after < 6,
)

# %% [markdown]
# **2.** How much would one seed have misled you? Find the range of `random`'s mean excess.

# %% tags=["hide-cell"]
# Solution: the range over seeds
by_seed = sweep[sweep.regime == "random"].groupby("seed").excess.mean()
say(
    f"""
    It runs from {by_seed.min():.3f} to {by_seed.max():.3f} nats, around a mean of {by_seed.mean():.3f}. One seed would have
    given the right general picture. But that spread is wider than several of the gains that the verdicts
    turn on, so one seed could not have settled those.
    """,
    holds=(tuned.gain.abs() < by_seed.max() - by_seed.min()).sum() >= 3,
)
