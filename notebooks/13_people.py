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
# # Real people
#
# Every agent so far has been a program. Does the method earn its place on
# people? This chapter asks four questions about pairs of people playing the cooking game Overcooked,
# and scores each answer beside the simplest rivals.
#
# To run this chapter, go to your copy of the repository, with Python 3.14 or later. Run
# `pip install ".[notebooks]"`, and then `jupyter lab notebooks`.

# %% tags=["parameters"]
seed = 0
pair = 0  # which of the eight test pairs is drawn
start = 300  # and from which step
rerun = False  # run the sweep, which takes some minutes, and do not read the stored one

# %%
from dataclasses import replace

import numpy as np

import flexibit as fb
from flexibit import paper, plots
from flexibit.book import quote, say, show
from flexibit.experiments import results, verdicts
from flexibit.worlds import kitchen

# %% [markdown]
# ## The kitchen
#
# Two players share a cramped room. They put three onions in the pot, wait for the soup, fetch a dish
# and serve it, as often as they can in three minutes. The games were recorded by
# [Carroll et al. (2019)](https://arxiv.org/abs/1910.05789 "carroll2019utility"), and are MIT licensed.
# We ship one layout as a table, with the licence beside it; `scripts/make_overcooked.py` derives it from
# their package. We keep their split, so the model has never seen the people that it is tested on. But the
# library's defaults were tuned with these games in view, which flatters it a little.

# %%
known, unseen = kitchen.games()
model = fb.load("overcooked")  # made by fb.train(known), with every default
game = unseen.select(pair)
steps = game.to_frame()
steps[start : start + 3]

# %% [markdown]
# ## The report card
#
# As in *Bring your own data*, we first ask whether the model beats something simple. Each entry is the verdict,
# and the model's log-loss less that of the best rival, in nats. Below zero, the model is ahead.

# %%
card = fb.compare(model, known, unseen, cases=400)

# %% tags=["remove-input"]
# Table: the verdict on each question and factor
differences = card.verdicts.difference.map("{:+z.2f}".format)
marked = card.verdicts.verdict + " " + differences
marked.unstack(0, sort=False).fillna("").rename_axis(index=None, columns=None)

# %% tags=["remove-input"]
# Text: the verdicts
counts = card.verdicts.verdict.value_counts().reindex(["wins", "ties", "loses"], fill_value=0)
tally = f"wins {counts.wins}, ties {counts.ties} and loses {counts.loses}"
quote(kitchen_card=tally)
say(
    f"""
    Of these {counts.sum()} comparisons, it {tally}. Its wins are mostly on the next step. Over longer spans the
    shown steps say little, and nobody does much better than the usual value. The exception is the pot, where a
    state from many steps away says more than the model makes of it. The rest of this chapter asks about
    nearer steps, and adds a stronger rival.
    """,
    holds=(card.verdicts.verdict["next step"] == "wins").sum() > counts.wins / 2
    and card.verdicts.verdict["far ahead", "pot"] == "loses",
)

# %% [markdown]
# ## What happened in between?
#
# We blank everything between two moments, nine steps apart, and let `fb.impute` tell one whole story
# that joins them.

# %%
hidden = (start < game.timesteps) & (game.timesteps < start + 9)
tokens = game.tokens.copy()
tokens[hidden] = np.nan
gappy = replace(game, tokens=tokens)
story = fb.impute(model, gappy, draw=True, seed=seed).to_frame()

moments = start + np.array([0, 2, 4, 7, 9])
figure = plots.kitchen({"what happened": steps.iloc[moments], "one story": story.iloc[moments]})

# %% tags=["remove-input"]
# Figure: one story for the gap
show(
    figure,
    "kitchen",
    caption="""Five moments of a test game. The model was shown the first and the last, and not those between.""",
    alt="Two rows of five small kitchens, each with a blue and an orange player. The first and last pictures of the rows are the same.",
)

# %% [markdown]
# A story need not be the true one: people hesitate, and there are several ways round. Nor need it be possible, since
# nothing but the model enforces the rules: a pot may start to cook before anyone has brought the third onion. To
# score the model we ask for probabilities, on 400 stretches of ten steps from each test pair.
#
# | Question | Shown | Asked |
# | --- | --- | --- |
# | in between | the first and last state | the eight states between |
# | partner | player 1 and the pot, throughout | player 2 |
# | next | five states | the next five |
#
# There are two rivals. One is a Markov **chain for each
# factor** alone, and one is `fb.Counted`, a **chain over whole states**. The chains' smoothing is tuned
# on training pairs. The network appears twice: as `fb.train(known)` leaves it, and after 400 more updates
# on these three masks. Then all are fitted again with 30% of the cells of the training table blanked.

# %% tags=["hide-input"]
# Code: the stored scores
scores = results.read("overcooked")
order = ["FlexiBiT", "FlexiBiT, fine-tuned", "whole-state chain", "chain for each factor"]


def with_interval(values):
    """The mean, and half the width of its 95% t interval over the eight pairs."""
    return "" if values.isna().all() else f"{values.mean():.2f} ± {2.365 * values.sem():.2f}"


def table(measure, rows):
    cells = rows.groupby(["blank", "predictor", "question"], sort=False)[measure].agg(with_interval)
    return cells.unstack(sort=False).rename("{:.0%} blank".format, level=0)


asked = scores[scores.question != "odd"]
nats = asked.pivot_table("nats", ["blank", "question"], "predictor", sort=False)[order]
panels = {f"{blank:.0%} of training cells blank": nats.loc[blank] for blank in (0, 0.3)}
figure = plots.bars(panels, "question", "nats per hidden token", height=3)

# %% tags=["remove-input"]
# Figure: log-loss on the test pairs
show(
    figure,
    "kitchen-scores",
    caption="""Log-loss on the test pairs. Lower is better.""",
    alt="Two panels of grouped bars. A network's bar is the lowest in every group, and the whole-state chain grows much taller in the second panel.",
)

# %% [markdown]
# Here are the same losses, in **nats per hidden token**, with 95% intervals over the pairs:

# %% tags=["remove-input"]
# Table: nats per hidden token
table("nats", asked[asked.predictor.isin(order)])

# %% tags=["remove-input"]
# Text: where the network wins
less = 1 - nats[order[:2]].div(nats[order[2:]].min(axis=1), axis=0)
between = less.loc[0, "in between"]
by_pair = asked.query("blank == 0 and question == 'in between'").pivot(
    index="pair", columns="predictor", values="nats"
)
wins = (by_pair["FlexiBiT"] < by_pair[order[2:]].min(axis=1)).sum()
quote(kitchen_gain=f"{between['FlexiBiT']:.0%}")
say(
    f"""
    **In between, the network wins.** It has {between["FlexiBiT"]:.0%} less log-loss than the best
    rival, or {between["FlexiBiT, fine-tuned"]:.0%} after fine-tuning. The intervals overlap
    because pairs differ, but it is ahead on {wins} of the 8. On what comes next it has
    {less.loc[(0, "next"), "FlexiBiT"]:.0%} less.

    **On the partner, the default is slightly behind** the whole-state chain, at {nats.FlexiBiT[0, "partner"]:.2f} nats against
    {nats["whole-state chain"][0, "partner"]:.2f}. Few of its training masks hide one player for ten steps on end, so this is the
    question that gains most from practice. After fine-tuning it has {less.loc[(0, "partner"), "FlexiBiT, fine-tuned"]:.0%} less log-loss than that rival.

    **Gaps hardly hurt it.** With 30% of the table's entries blank, few whole states are left to count, and that chain
    collapses. The network learns from whatever is there. On the steps in between, its lead over the best remaining
    rival grows
    to {less.loc[(0.3, "in between"), "FlexiBiT"]:.0%}.
    """,
    holds=(less.loc[0].FlexiBiT.drop("partner") > 0).all()
    and -0.06 < less.FlexiBiT[0, "partner"] < 0
    and (less.loc[0].iloc[:, 1] - less.loc[0].FlexiBiT).idxmax() == "partner"
    and less.loc[(0.3, "in between"), "FlexiBiT"] > between["FlexiBiT"] > 0,
)

# %% [markdown]
# ## Where did this pair do something odd?
#
# `fb.surprise` reads the game from the start, and scores each step given those before it.

# %%
surprises = fb.surprise(model, game)
oddest = int(surprises.total[2:-2].idxmax())
surprises.iloc[[oddest]].round(1)

# %% tags=["remove-input"]
# Figure: the oddest step
figure = plots.kitchen({"the oddest step": steps[oddest - 2 : oddest + 3]})
factor = surprises.loc[oddest, model.schema.names].astype(float).idxmax()
show(
    figure,
    "kitchen-odd",
    caption=f"""The most surprising step of this game is {oddest}, and the largest part of that surprise is that `{factor}` has the value `{steps.loc[oddest, factor]}`. The step costs {surprises.total[oddest]:.0f} nats, and the median step
    {surprises.total.median():.1f}.""",
    alt="Five small kitchens in a row, showing the two players just before and after the most surprising step.",
)

# %% [markdown]
# Nobody has labelled the truly odd moments. So to score this, we plant some: a state is replaced by
# that of three steps later. The AUROC is the chance that a planted jump is found more surprising than a
# real step. A third rival, the nearest known value, takes surprise to be the number of factors that changed. This table is the
# **AUROC**, where 0.5 is a guess and 1 is perfect:

# %% tags=["remove-input"]
# Table: finding planted jumps
table("auroc", scores[scores.question == "odd"])

# %% tags=["remove-input"]
# Text: the network earns nothing
auroc = scores.query("blank == 0").groupby("predictor").auroc.mean()
say(
    """
Here the network earns nothing. Counting how many factors changed finds a jump just as well.
""",
    holds=auroc["FlexiBiT"] < auroc["nearest known value"] + 0.01,
)

# %% [markdown]
# ## Do games without actions help?
#
# Suppose that only two games had their key presses recorded, and six more were merely watched. With
# `gaps=True`, all eight can be trained on. These are losses on the test pairs, in **nats per hidden token**:

# %% tags=["hide-input"]
# Table: games of states alone
watched = results.read("overcooked-states").pivot(index="extra", columns="task", values="loss")
watched /= [len(known.schema.states), len(known.schema.actions)]  # stored as sums over factors
watched.rename_axis(index="games of states alone", columns=None).round(2)

# %% tags=["remove-input"]
# Text: they help with states
saved = 1 - watched.loc[6] / watched.loc[0]
say(
    f"""
    They help with what they show. The loss on states in between falls by {saved["in between"]:.0%}. They do next to nothing for the
    next action, which they never show: that loss moves by {abs(saved["next action"]):.0%}, on this one seed.
    """,
    holds=saved["in between"] > 0.1 and abs(saved["next action"]) < 0.03,
)

# %% [markdown]
# ## Figure 6, on these games
#
# `fb.sweep` runs the paper's experiment on any data. There is no exact posterior here, so it scores by
# held-out loss.

# %%
if rerun:
    sweep = fb.sweep(known, test=unseen, schemes=["random"], tasks=["bc", "future", "past"])
else:
    sweep = results.read("overcooked-sweep")
figure = paper.figure6(sweep)
verdicts.gains(sweep, "random+finetune", "specialist").round(2)

# %% tags=["remove-input"]
# Figure: the sweep on these games
show(
    figure,
    "kitchen-sweep",
    caption="""Three specialists, random masks, and random masks fine-tuned, as means of three seeds.""",
    alt="Two heatmaps of five regimes by three tasks. Each specialist is pale on its own task, and the two rows of random masks are pale throughout.",
)

# %% tags=["remove-input"]
# Text: fine-tuning against specialists
gain = verdicts.gains(sweep, "random+finetune", "specialist").drop("mean")
say(f"""
The table above the figure has the gain of fine-tuned random masks over each specialist, with its 95%
interval. As in the paper, and in this figure, the nats are summed over the factors. Of the {len(gain)}
tasks they clearly win {(gain.low > 0).sum()}, and clearly lose {(gain.high < 0).sum()}.
""")

# %% [markdown]
# ## Summary
#
# - On real people, one model with every default fills short gaps and forecasts a few steps better than counting does.
#   It does no better on a hidden partner. Over long spans it mostly ties with simple rivals, and loses on the pot.
# - It keeps its lead on short spans when the training data have gaps.
# - Fine-tuning helps most on a question that is rare among its training masks. Gross anomalies need no network.
#
# ## Exercises
#
# **1.** The story above was one draw. Ask for the best guess at each hidden value instead. Which gets more of
# them right?

# %% tags=["hide-cell"]
# Solution: impute without drawing
drawn, guessed = (
    (filled == steps).loc[hidden, kitchen.STATES].to_numpy().mean()
    for filled in (story, fb.impute(model, gappy).to_frame())
)
say(f"""
The draw gets {drawn:.0%} right, and the best guesses {guessed:.0%}. Over many gaps the best guesses do better, but
each is made on its own, so together they need not be a story that could have happened.
""")
