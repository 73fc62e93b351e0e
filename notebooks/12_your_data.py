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
# # Bring your own data
#
# Nothing in the model, the masks or the queries knows about DoorKey. So will it work on your data, and
# how would you know? This chapter takes the same four steps through two tables: **read** it, **train** with
# the defaults, get a **report card**, and then **ask**. It ends with an environment.
#
# | You have | Read it with |
# | --- | --- |
# | a table with one row per step, such as you load from a CSV file | `fb.Trajectories.from_frame(df, episode=, time=, states=)` |
# | arrays | `fb.Trajectories.from_arrays(states, actions, rewards)` |
# | a Gymnasium environment and a policy | `fb.Trajectories.from_env(env, policy, episodes)` |
# | a Minari dataset | `fb.Trajectories.from_minari(dataset)` |
#
# The defaults were tuned with these two tables in view, so expect a little less on your own. The last
# section tries them on a table that we had never seen.
#
# To run this chapter, go to your copy of the repository, with Python 3.14 or later. Run
# `pip install ".[notebooks]"`, and then `jupyter lab notebooks`.

# %% tags=["parameters"]
seed = 0
progress = False

# %%
import gymnasium
import numpy as np
import pandas as pd

import flexibit as fb
from flexibit import plots
from flexibit.book import DATA, quote, say, show
from flexibit.experiments import results

# %% [markdown]
# ## One long series: the weather
#
# This table has four years of Seattle's daily weather, from the public records of NOAA, as the
# npm package `vega-datasets` 3.3.1 gives them. We keep the rain in millimetres, the day's highest temperature in
# degrees Celsius, and a label for the kind of day.
#
# ### Read
#
# A column holds labels unless you list it in `continuous=`. With no `episode=` column, the table is one
# series. Printing the result shows all that was worked out for you, so look at it before you go on.

# %%
days = pd.read_csv(DATA / "seattle-weather.csv", parse_dates=["date"])
numbers = ["precipitation", "temp_max"]
weather = fb.Trajectories.from_frame(
    days, time="date", states=[*numbers, "weather"], continuous=numbers
)
weather

# %% [markdown]
# Every number is taken as data, however large. The one exception is a far-off code of nines, such as 9999,
# which often means "no reading". The table is then refused, until you pass `nines="blank"` or `nines="keep"`.
#
# ### Train
#
# We hold out the last fifth of the days, to judge the model by. A split by time cuts all dated episodes at
# one date. `fb.train` decides for itself when to stop, which takes a minute or two.

# %% tags=["nbval-ignore-output"]
earlier, later = weather.split(0.2, by="time")
forecaster = fb.train(earlier, seed=seed, progress=progress)
forecaster

# %% [markdown]
# The model looks at ten steps at once, which may lie up to 1,000 steps apart. Its **seasons** come from the
# time step, so daily rows have a week and a year, and each row's date gives its place in them. If your times
# are plain numbers, name the periods yourself, as in
# `fb.train(data, recipe=fb.Recipe.for_data(data, seasons=[12]))`.
#
# ### Get the report card
#
# Does the model beat something simple? `fb.compare` hides a held-out step and asks for it, given the ten steps
# just before it (**next step**), ten that end 30 steps before it (**far ahead**), ten that begin 30 steps after
# it (**past**), or some on both sides of a **gap** of 29. Short episodes get shorter distances. It puts the same
# questions to the rivals that an analyst would try first:
#
# | Rival | Its answer |
# | --- | --- |
# | usual value | ignores the shown steps |
# | nearest value | copies the closest shown step |
# | last season's value | copies the step a week or a year before |
# | straight line | runs through the shown values |
# | seasonal regression | is fitted to sines and cosines of the date |
# | linear forecast | is fitted to those, and to the shown numbers |
# | counted chain | counts how often each label follows another, in one column |
# | chain of all labels | does so for all the columns of labels together |

# %% tags=["nbval-ignore-output"]
card = fb.compare(forecaster, earlier, later)
card

# %% [markdown]
# The numbers are losses, so lower is better, and they score the model's whole distribution. For a label the loss is
# the log-loss. For a number it is the continuous ranked probability score, or **CRPS**, which is in the
# column's own units, and is just the error if the forecast is a single value.
#
# The model *wins* if the 95% interval for its loss less the best rival's lies below zero, *loses* if it lies above,
# and otherwise *ties*. "Every score" unfolds those intervals, all the rivals, and two plainer measures: the mean
# error, and the share of labels guessed right, which alone is better when higher.


# %% tags=["remove-input", "nbval-ignore-output"]
# Text: the verdicts on the weather
def tally(table):
    verdicts = table.verdict.tolist()
    wins = verdicts.count("wins")
    ties = verdicts.count("ties")
    return f"wins {wins}, ties {ties} and loses {verdicts.count('loses')}"


quote(weather_card=tally(card.verdicts))
wins_by_factor = (card.verdicts.verdict == "wins").groupby("factor").sum()
say(
    f"""
    Of these {len(card.verdicts)} comparisons, the model {tally(card.verdicts)}. It does best on the rain, which is often
    exactly 0, and so fits the rivals' normal distributions badly. For the rest, tomorrow's weather is mostly
    today's, next month's is mostly the season's, and the simple rivals know both.
    """,
    holds=wins_by_factor["precipitation"] == wins_by_factor.max() > 0,
)

# %% [markdown]
# ### Ask
#
# `fb.forecast` gives a tidy table for the steps after the data end. A number has a mean and a standard
# deviation, and a label has a probability.

# %% tags=["nbval-ignore-output"]
days_ahead = len(later.to_frame())
ahead = fb.forecast(forecaster, earlier, steps=days_ahead)
ahead.head(7).set_index("date").round(2).astype(object).fillna("")

# %% tags=["hide-input"]
# Code: the forecast beside what happened
warmth = ahead[ahead.factor == "temp_max"].reset_index()
happened = later.to_frame().temp_max
curves = pd.DataFrame({"forecast": warmth["mean"]}).set_axis(np.arange(1, len(warmth) + 1))
figure = plots.lines(curves, "days ahead", "highest temperature, °C")
(ax,) = figure.axes
spread = 2 * warmth.deviation
ax.fill_between(curves.index, warmth["mean"] - spread, warmth["mean"] + spread, alpha=0.2, lw=0)
ax.lines[0].set_marker("")
_ = ax.plot(curves.index, happened, "k.", ms=3)

# %% tags=["remove-input"]
# Figure: a forecast of the temperature
show(
    figure,
    "weather",
    live=True,
    caption="""One forecast for all the held-out days, from March to December 2015. The line is its mean, the band
    reaches two deviations to each side, and the dots are what happened.""",
    alt="A line that rises to the summer and falls to the winter, in a band that holds nearly all of the dots.",
)

# %% tags=["remove-input", "nbval-ignore-output"]
# Text: how honest the band is
inside = (abs(happened - warmth["mean"]) < spread).mean()
reading = "So it is too wide." if inside > 0.985 else ""
say(
    f"""
    The forecast follows the seasons. An honest band of this width would hold about 95% of
    the days, and this one holds {inside:.0%}. {reading}
    Three years say little of how much one year can differ from another.
    """,
    holds=inside > 0.8 and happened.corr(warmth["mean"]) > 0.75,
)

# %% [markdown]
# ## Many short episodes: a help desk
#
# This log has a row for each ticket on each day. It is simulated, by `scripts/make_tickets.py`. Tickets
# last different numbers of days, and the last row of each has no action.

# %%
log = pd.read_csv(DATA / "tickets.csv")
log.head(4)

# %%
roles = {"episode": "ticket", "time": "day", "states": ["status", "team"], "action": "step"}
tickets = fb.Trajectories.from_frame(log, **roles)
tickets

# %% [markdown]
# An episode has **terminated** if it came to an end of itself, and was not just cut off when the records
# stopped. The table does not say which is which, so the reader made a guess, and tells us its rule. If you
# know better, pass `terminated=`.
#
# With many episodes, we hold out whole ones. There is now a question about the action too.

# %% tags=["nbval-ignore-output"]
known, unseen = tickets.split(0.2, seed=seed)
clerk = fb.train(known, seed=seed, progress=progress)
card = fb.compare(clerk, known, unseen)
card

# %% tags=["remove-input", "nbval-ignore-output"]
# Text: the verdicts on the tickets
quote(tickets_card=tally(card.verdicts))
say(
    f"""
    Here the model {tally(card.verdicts)}. The status, the team and the step depend on each other, but they
    have so few combinations that one chain can count them all. That chain is a hard rival to beat.
    """,
    holds=(card.verdicts["best rival"] == "chain of all labels").mean() > 0.5,
)

# %% [markdown]
# ### What happened in between?
#
# Suppose that a ticket was new on day 0, and that on day 5 engineering had resolved it.

# %%
query = fb.Query(status={0: "new", 5: "resolved"}, team={0: "front line", 5: "engineering"})
story = fb.marginals(clerk, query, steps=6)
figure = plots.beliefs(clerk.schema, story)

# %% tags=["remove-input"]
# Figure: the days between
show(
    figure,
    "tickets",
    live=True,
    caption="""The probability of each label on days 0 to 5, given the two ends.""",
    alt="Three heatmaps of status, team and step by day. The dark cells run from new through open and in review to resolved, and the team changes on day two or three.",
)

# %% tags=["remove-input"]
# Text: the likely story
say(
    """
    Most likely the ticket was triaged, escalated within a day or two, and in review on day 4.
    `story.to_frame()` gives the same numbers as a table.
    """,
    holds=[clerk.schema.states[0].labels[i] for i in story["status"].argmax(1)[[1, 4]]]
    == ["open", "in review"],
)

# %% [markdown]
# ### How long will it take?
#
# The model has learned when tickets end, so its samples stop as real ones do. A marginal for day 8
# means "if the ticket lasts that long", and `reached` is the chance that it does.

# %%
day = np.arange(12)
samples = fb.sample(clerk, n=1000, seed=seed)
lasting = pd.DataFrame(
    {
        "real tickets": [np.mean(tickets.lengths > t) for t in day],
        "sampled": [np.mean(samples.lengths > t) for t in day],
        "marginals, reached": fb.marginals(clerk, steps=12).reached,
    }
)
figure = plots.lines(lasting, "day", "share of tickets that last so long", height=2.7)

# %% tags=["remove-input"]
# Figure: how long tickets last
show(
    figure,
    "ticket-ends",
    live=True,
    caption="""How long tickets last: in the log, in 1,000 samples, and by the marginals.""",
    alt="Three curves that start at one and fall together, to a small share by day eleven.",
)

# %% tags=["remove-input", "nbval-ignore-output"]
# Text: how well the curves agree
points_off = 100 * lasting.sub(lasting["real tickets"], axis=0).abs().max()
say(
    f"""
    At worst, the samples are {points_off["sampled"]:.0f} percentage points from the log, and the marginals
    {points_off["marginals, reached"]:.0f}. A marginal looks many days ahead in one pass, which is a harder question.
    """,
    holds=points_off["sampled"] < 8 and points_off["marginals, reached"] < 12,
)

# %% [markdown]
# ### Gaps and surprises
#
# With `gaps=True`, a blank cell or a skipped day is unobserved. Training passes over it, and
# `fb.impute` fills it from both sides. We blank a third of the statuses, and see how many come back.

# %% tags=["nbval-ignore-output"]
truth = unseen.to_frame()
blank = np.random.default_rng(seed).random(len(truth)) < 1 / 3
with_blanks = truth.assign(status=truth.status.mask(blank))
gappy = fb.Trajectories.from_frame(with_blanks, **roles, gaps=True)

filled = fb.impute(clerk, gappy).to_frame()
is_right = filled.status == truth.status
print(f"{is_right[blank].mean():.0%} of the blanks are filled in rightly.")

# %% [markdown]
# That is an easy test, since the steps on either side mostly give a status away.
#
# `fb.surprise` says how unexpected each step was, in nats, given those before it. This ticket is closed without ever
# being answered:

# %% tags=["nbval-ignore-output"]
odd = pd.DataFrame(
    {
        "ticket": "X",
        "day": range(4),
        "status": ["new", "open", "with customer", "closed"],
        "team": "front line",
        "step": ["triage", "ask", "wait", None],
    }
)
nats = fb.surprise(clerk, fb.Trajectories.from_frame(odd, **roles, terminated=True))
nats.round(1)

# %% tags=["remove-input"]
# Text: what stands out
say(
    "The status on the last day stands out.", holds=nats.status.idxmax() == 3 and nats.status[3] > 3
)

# %% [markdown]
# ## An environment: asking for more
#
# In MountainCarContinuous, from Gymnasium ([Towers et al., 2024](https://arxiv.org/abs/2407.17032 "towers2024gymnasium")), a weak car must rock itself up a hill. It earns 100 at the top, less the
# fuel that it burned. Our scripted driver pushes the way the car is moving, with a hand that is
# steady in some episodes and shaky in others.

# %%
car = gymnasium.make("MountainCarContinuous-v0")
rng = np.random.default_rng(seed)
shake = 0.0


def driver(observation):
    global shake
    position, velocity = observation
    if velocity == 0 and position > -1:  # at rest in the valley: a new episode
        shake = rng.uniform(0.05, 1)
    return np.clip([0.45 * np.tanh(velocity / 0.003) + rng.normal(0, shake)], -1, 1)


drives = fb.Trajectories.from_env(car, driver, episodes=300, seed=seed)
drives

# %% [markdown]
# When it acts, a model sees its last `model.memory` steps, the present one included, and any goal or
# return that you ask for. Training measures how many steps help to predict the teacher's action, and you
# can set another number. Here we set it to 1. A longer history would give away how shaky the hand is, and
# the model would copy that, whatever return we asked for. We also stop early, to save time.

# %%
pilot = fb.train(drives, memory=1, steps=600, seed=seed, progress=progress)

asked = [88, 91, 94, 97]
queries = [fb.Query()] + [fb.Query(return_to_go=wanted) for wanted in asked]
cars = gymnasium.make_vec("MountainCarContinuous-v0", 200, "sync")  # side by side is far faster
rollouts = fb.rollout(pilot, cars, queries, n=40, greedy=False, seed=seed + 1)
means = rollouts.returns.reshape(len(queries), 40).mean(1)
cloned = means[0]
achieved = means[1:]

table = pd.DataFrame({"asked for a return": achieved, "cloned": cloned}, asked)
table["teacher"] = drives.returns.mean()
figure = plots.lines(table, "return asked for", "mean return achieved")

# %% tags=["remove-input"]
# Figure: the return that is achieved
show(
    figure,
    "car",
    live=True,
    caption="""Means over 40 sampled rollouts each. The flat lines are the clone, asked for nothing, and the
    teacher.""",
    alt="Achieved return rises with the return asked for, crossing two flat lines for the clone and the teacher.",
)

# %% tags=["remove-input", "nbval-ignore-output"]
# Text: asking for more gets more
say(
    f"""
The clone averages {cloned:.1f} against its teacher's {drives.returns.mean():.1f}. Asking
for more gets more, from {achieved[0]:.1f} up to {achieved[-1]:.1f}. A car that never reached the top would score below zero.
This works because the car's world has no luck in it. If yours has, read *Luck, and how to act* first.
""",
    holds=abs(cloned / drives.returns.mean() - 1) < 0.1 and achieved[-1] > achieved[0] + 1,
)

# %% [markdown]
# ## A table that we had never seen
#
# While we chose the defaults, we looked at the weather and the tickets, at the data of the other chapters, and at a
# few more real and simulated tables. So here is a fairer test. It is monthly US unemployment by
# industry from 2000 to 2010, from the Bureau of Labor Statistics, as a **count** in thousands and as a **rate** in percent. We
# picked it from its description, held out the last fifth of the months, and ran the defaults once.
# `make bench ONLY=unseen` does the same. The losses are CRPS.

# %% tags=["hide-input"]
# Table: the card on monthly unemployment
stored = results.read("unseen", results.BENCHMARKS).set_index("measure")
ours = stored[stored.who == "default"]
rivals = stored[stored.who != "default"]
table = ours[["verdict"]].assign(model=ours.value.map("{:.3g}".format))
table["best rival"] = rivals.value.map("{:.3g} ".format) + rivals.who
table.rename_axis(None)

# %% tags=["remove-input"]
# Text: the verdicts on unemployment, and on a smaller table
quote(unseen_card=tally(ours))
cards = results.read("defaults", results.BENCHMARKS)
jobs = cards.query("world == 'US employment' and who == 'default'").verdict
say(
    f"""
    The model {tally(ours)}. It is best at the next month's count, and worst at working back to an earlier month.
    The held-out months are those of a recession, so every contestant is far off when it looks far ahead.

    A smaller table is harder still. On one series of monthly US employment in four sectors, with only 96 months
    to learn from, the default model lost {(jobs == "loses").sum()} of {len(jobs)} comparisons.
    Its test is a steady recovery, which suits a straight line. With so little, trust the card and not the network.
    *Limits and formats* has the rest of the fine print.
    """,
    holds=(jobs == "loses").mean() > 0.25
    and ours.verdict["next step: count"] == "wins"
    and set(ours.index[ours.verdict == "loses"]) == {"past: count", "past: rate"},
)

# %% [markdown]
# ## Summary
#
# - Read your data, and check what was worked out. Train with the defaults. Get the card, and only then ask.
# - Factors may be labels or numbers. Episodes may have any length, gaps, and no actions.
# - One model answers every question, but a simple rival matches or beats it on many. On a hundred rows, the
#   network may lose badly.
#
# ## Exercises
#
# **1.** How likely is it that a ticket ever reaches engineering? Ask the model, and count in the log.

# %% tags=["hide-cell", "nbval-ignore-output"]
# Solution: an event, asked of the model and of the data
escalated = fb.ever(team="engineering")
chance = fb.probability(clerk, escalated, samples=300)
say(f"""
The model says {chance.value:.0%}, give or take {100 * chance.error:.0f} points. In the log it is {escalated(tickets).mean():.0%}.
""")

# %% [markdown]
# **2.** Delete a row from the middle of a ticket, and then set one day's temperature to 9999. What does
# `from_frame` say each time?

# %% tags=["hide-cell"]
# Solution: a skipped day, and a code of nines
try:
    fb.Trajectories.from_frame(log.drop(index=1), **roles)
except ValueError as error:
    print(error)

spoilt = days.copy()
spoilt.loc[100, "temp_max"] = 9999
try:
    fb.Trajectories.from_frame(spoilt, time="date", states=numbers, continuous=numbers)
except ValueError as error:
    print(error)
say("Each time it refuses the table, names the place, and says which argument would accept it.")
