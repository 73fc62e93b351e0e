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
# Nothing in the model, the masks or the queries knows about DoorKey. Once your episodes are
# `fb.Trajectories`, you can train on them and ask the same questions. Only the checks against
# `fb.Exact` need a world with tables.
#
# | You have | Use |
# | --- | --- |
# | a Gymnasium environment and a policy | `fb.Trajectories.from_env(env, policy, episodes)` |
# | a Minari dataset | `fb.Trajectories.from_minari(dataset)` |
# | a table with one row per step, such as you load from a CSV file | `fb.Trajectories.from_frame(df, episode=, time=, states=)` |
# | arrays | `fb.Trajectories.from_arrays(states, actions, rewards)` |
#
# `fb.train(data)` with no options is the place to start: it takes a minute or two, and prepares for
# every query. This chapter works through three cases, with shorter runs to save time. *Limits and formats* has the fine print.
#
# To run this chapter, go to your copy of the repository, with Python 3.11 or later. Run
# `pip install ".[notebooks]"`, and then `jupyter lab notebooks`.

# %% tags=["parameters"]
seed = 0
steps = 600
rollouts = 500
progress = False

# %%
import os
import warnings
from importlib.util import find_spec
from tempfile import TemporaryDirectory
from unittest.mock import patch

import gymnasium
import numpy as np
import pandas as pd

import flexibit as fb
from flexibit import plots
from flexibit.book import DATA, say, show

# Annealing suits data that are too plentiful to memorise in so few steps.
options = {
    "recipe": fb.Recipe(steps=steps, anneal=True, decay=0.03),
    "seed": seed,
    "progress": progress,
}

# %% [markdown]
# ## A slippery lake: the model expects luck
#
# On Gymnasium's FrozenLake ([Towers et al., 2024](https://arxiv.org/abs/2407.17032 "towers2024gymnasium")) the agent crosses 4 × 4 cells from cell 0
# to the goal at 15, and a hole ends the episode. The ice is slippery, so a move goes as intended
# only one time in three. The environment publishes its transition table, which gives us `fb.Exact`
# for any policy. Its episodes end where the environment's do, or are cut off after 16 moves.

# %%
lake = gymnasium.make("FrozenLake-v1")
LEFT, DOWN, RIGHT, UP = range(4)
habit = [
    [DOWN, RIGHT, DOWN, LEFT],
    [LEFT, LEFT, RIGHT, LEFT],
    [UP, DOWN, DOWN, LEFT],
    [LEFT, RIGHT, DOWN, LEFT],
]
policy = 0.9 * np.eye(4)[np.ravel(habit)] + 0.025
tables = fb.Tables.from_env(lake, policy, horizon=16)

crossings = tables.sample(20_000, seed=seed)
scheme = fb.masks.mixture("random", "forward", "future", "outcome")
skater = fb.train(crossings, scheme, context=17, **options)
skaters = {"FlexiBiT": skater, "exact": fb.Exact(tables)}


# %% [markdown]
# Only a crossing pays, so asking for a return of 1 is asking for success. We look at what each
# predictor then expects of the ice, and at what happens when it acts.


# %% tags=["hide-input"]
def lands(predictor, wanted):
    query = fb.Query(obs={8: 10}, action={8: DOWN}, return_to_go=wanted)
    return fb.marginals(predictor, query)["obs"][9, [9, 11, 14]]


outcomes = ["slips left", "slips into\nthe hole", "goes down"]
panels = {
    title: pd.DataFrame({name: lands(each, wanted) for name, each in skaters.items()}, outcomes)
    for title, wanted in [("Told nothing more", None), ("Told that it succeeds", 1)]
}
figure = plots.bars(panels, "after moving down from cell 10", "probability")

# %% tags=["remove-input"]
show(
    figure,
    "lake",
    live=True,
    caption="""What each predictor expects of one risky step, at $t = 8$.""",
    alt="Told nothing, three outcomes are about equally likely. Told that it succeeds, the hole drops to zero and going down rises to three quarters.",
)

# %% tags=["nbval-ignore-output"]
success = fb.Query(return_to_go=1)
crossed = {
    name: fb.rollout(
        each, tables, success, n=rollouts, steps=16, greedy=False, seed=seed
    ).met.mean()
    for name, each in skaters.items()
}
crossed = pd.Series({"the teacher": crossings.returns.mean(), **crossed})
crossed.map("{:.1%}".format).to_frame("really crosses").T

# %% tags=["remove-input"]
say(
    """
Told that it succeeds, the model believes that the ice will be kind: the hole all but vanishes. Then
it acts, on real ice, and still seldom crosses.
""",
    holds=crossed.max() < 0.2
    and (told := panels["Told that it succeeds"].FlexiBiT).iloc[1] < 0.15 < 0.45 < told.iloc[2]
    and abs(panels["Told nothing more"].FlexiBiT - 1 / 3).max() < 0.15,
)

# %% [markdown]
# This is no fault of training, since exact inference does the same. Conditioning asks what happened
# in the episodes that succeeded, and mostly they were lucky ([Paster et al., 2022](https://arxiv.org/abs/2205.15967 "paster2022luck")). It does not
# ask which actions *cause* success. In DoorKey the two are the same, because the agent's choices
# are the only randomness. In a random world, read a conditioned answer as a story and not as a
# plan.
#
# ## A continuous task: asking for more
#
# In MountainCarContinuous a weak car must rock itself up a hill. It earns 100 at the top, less the
# fuel that it burned. Our scripted driver pushes the way the car is moving, with a hand that is
# steady in some episodes and shaky in others.

# %%
car = gymnasium.make("MountainCarContinuous-v0")
rng, shake = np.random.default_rng(seed), 0.0


def driver(observation):
    global shake
    position, velocity = observation
    if velocity == 0 and position > -1:  # at rest in the valley: a new episode
        shake = rng.uniform(0.05, 1)
    return np.clip([0.45 * np.tanh(velocity / 0.003) + rng.normal(0, shake)], -1, 1)


drives = fb.Trajectories.from_env(car, driver, episodes=300, seed=seed)
drives


# %% [markdown]
# Offline datasets often come in Minari's format. If Minari is installed, we store these episodes as
# a local dataset, and train on what we read back.


# %%
def as_buffer(rows):
    ends = [False] * (len(rows) - 2) + [True]
    return minari.data_collector.EpisodeBuffer(
        observations=rows[["obs_0", "obs_1"]].to_numpy(np.float32),
        actions=rows[["action"]].to_numpy(np.float32)[:-1],
        rewards=rows.reward.tolist()[:-1],
        terminations=ends,
        truncations=[False] * len(ends),
    )


if find_spec("minari"):
    import minari

    with (
        TemporaryDirectory() as folder,
        patch.dict(os.environ, MINARI_DATASETS_PATH=folder),
        warnings.catch_warnings(action="ignore"),  # Minari would like an author and a description
    ):
        buffers = [as_buffer(rows) for _, rows in drives.to_frame().groupby("episode")]
        minari.create_dataset_from_buffers("shaky-driver-v0", buffers, env=car)
        drives = fb.Trajectories.from_minari("shaky-driver-v0")

# %% [markdown]
# Position, velocity and push are continuous, so the model predicts a mixture of normals for each,
# in your units. Episodes are far longer than the context, so a rollout slides its window along and
# takes the reward so far off the return. We keep the context short on purpose: a long history would
# give away the driver's shakiness, and the model would have no need to heed the return.

# %%
pilot = fb.train(drives, fb.masks.mixture("bc", "reward"), context=3, **options)

asked = [88, 91, 94, 97]
queries = [fb.Query(), *(fb.Query(return_to_go=wanted) for wanted in asked)]
cars = gymnasium.make_vec("MountainCarContinuous-v0", 100, "sync")  # side by side is far faster
found = fb.rollout(pilot, cars, queries, n=40, greedy=False, seed=seed + 1)
cloned, *achieved = found.returns.reshape(len(queries), -1).mean(1)

table = pd.DataFrame({"asked for a return": achieved, "cloned": cloned}, asked)
table["teacher"] = drives.returns.mean()
figure = plots.lines(table, "return asked for", "mean return achieved")

# %% tags=["remove-input"]
show(
    figure,
    "car",
    live=True,
    caption="""Means over 40 sampled rollouts each. The flat lines are the clone, asked for nothing, and the
    teacher.""",
    alt="Achieved return rises with the return asked for, crossing two flat lines for the clone and the teacher.",
)

# %% tags=["remove-input", "nbval-ignore-output"]
say(
    f"""
The clone averages {cloned:.1f} against its teacher's {drives.returns.mean():.1f}. Asking
for more gets more, from {achieved[0]:.1f} up to {achieved[-1]:.1f}. A car that never reached the top would score below zero.
""",
    holds=abs(cloned / drives.returns.mean() - 1) < 0.1 and achieved[-1] > achieved[0] + 1,
)

# %% [markdown]
# ## A log in a CSV file: what happened in between?
#
# The last case has no environment and no rewards. It is a help-desk log with a row for each ticket
# on each day, simulated by `scripts/make_tickets.py`. Tickets last different numbers of
# days, and the last row of each has no action.

# %%
log = pd.read_csv(DATA / "tickets.csv")
log.head(4)

# %% [markdown]
# Suppose that a ticket was new on day 0, and that on day 5 engineering had resolved it. What
# probably happened? This is the whole program:

# %%
tickets = fb.Trajectories.from_frame(
    log, episode="ticket", time="day", states=["status", "team"], action="step"
)
known, unseen = tickets.split(0.2, seed=seed)
clerk = fb.train(known, context=12, **options)

query = fb.Query(status={0: "new", 5: "resolved"}, team={0: "front line", 5: "engineering"})
story = {name: belief[:6] for name, belief in fb.marginals(clerk, query).items()}
figure = plots.beliefs(clerk.schema, story)

# %% tags=["remove-input"]
show(
    figure,
    "tickets",
    live=True,
    caption="""The marginals of days 0 to 5, given the two ends.""",
    alt="Three heatmaps of status, team and step by day. The dark cells run from new through open and in review to resolved, and the team changes on day two or three.",
)


# %% tags=["remove-input"]
say(
    """
The ticket was triaged, escalated within a day or two, and in review on day 4. To measure such
answers, we show the model only the first and last state of each held-out ticket, and let it guess
the status on the days between.
""",
    holds=[clerk.schema.states[0].labels[i] for i in story["status"].argmax(1)[[1, 4]]]
    == ["open", "in review"],
)


# %% tags=["nbval-ignore-output"]
def between(g):
    ends = (g.t == 0) | (g.t == g.end)
    return fb.Mask(shown=g.state & ends, target=g.state & ~ends)


batch = unseen.snippets(12)
mask = fb.masks.draw(between, unseen.schema, batch, rng)
hidden, real = mask.target[:, :, 0], batch.tokens[:, :, 0]
guesses = {
    "FlexiBiT": clerk.predict(batch.show(mask))["status"].argmax(-1),
    "that day's commonest status": pd.DataFrame(known.snippets(12).tokens[:, :, 0])
    .mode()
    .to_numpy()[0],
}
right = pd.Series({name: (guess == real)[hidden].mean() for name, guess in guesses.items()})
right.map("{:.0%}".format).to_frame("days guessed right")

# %% tags=["remove-input"]
say(
    """
The two ends say far more than the day alone does.
""",
    holds=right.iloc[0] > right.iloc[1] + 0.1,
)

# %% [markdown]
# ### Ends
#
# The model has learned when tickets end, so its samples stop as real ones do. A marginal for day 8
# means "if the ticket lasts that long", and `reached` is the chance that it does.

# %%
days = np.arange(12)
lasting = pd.DataFrame(
    {
        "real tickets": (tickets.lengths[:, None] > days).mean(0),
        "sampled": (fb.sample(clerk, n=1000, seed=seed).lengths[:, None] > days).mean(0),
        "marginals, reached": fb.marginals(clerk).reached,
    }
)
figure = plots.lines(lasting, "day", "share of tickets that last so long", height=2.7)

# %% tags=["remove-input"]
show(
    figure,
    "ticket-ends",
    live=True,
    caption="""How long tickets last.""",
    alt="Three curves that start at one and fall together, to about a tenth by day eleven.",
)

# %% tags=["remove-input"]
say(
    """
The three roughly agree, even after this short run.
""",
    holds=(lasting.max(axis=1) - lasting.min(axis=1)).max() < 0.15,
)

# %% [markdown]
# ### Gaps and surprises
#
# With `gaps=True`, a blank cell or a skipped day is unobserved. Training passes over it, and
# `fb.impute` fills it from both sides. We blank a third of the statuses, and see how many come back.

# %% tags=["nbval-ignore-output"]
roles = {"episode": "ticket", "time": "day", "states": ["status", "team"], "action": "step"}
truth = unseen.to_frame()
blank = np.random.default_rng(seed).random(len(truth)) < 1 / 3
gappy = fb.Trajectories.from_frame(
    truth.assign(status=truth.status.mask(blank)), **roles, gaps=True
)
filled = fb.impute(clerk, gappy).to_frame()
print(f"{(filled.status == truth.status)[blank].mean():.0%} of the blanks are filled in rightly")

# %% [markdown]
# `fb.surprise` gives the nats of each step, given those before it. This ticket is closed without ever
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
nats = fb.surprise(clerk, fb.Trajectories.from_frame(odd, **roles))
nats.round(1)

# %% tags=["remove-input"]
say(
    """
The status on the last day stands out.
""",
    holds=nats.status.idxmax() == 3 and nats.status[3] > 3,
)

# %% [markdown]
# ## Summary
#
# - Environments, datasets and tables all become `fb.Trajectories`, and the rest is unchanged.
# - Factors may be labels or numbers. Episodes may have any length, gaps, and no actions.
# - Where the world is random, conditioning on success expects luck.
#
# ## Exercises
#
# **1.** Marginals are not a story. Draw three whole ones for the ticket above.

# %% tags=["hide-cell", "nbval-ignore-output"]
stories = fb.sample(clerk, query, n=3, seed=seed).to_frame()
stories[stories.t < 5].pivot(index="episode", columns="t", values="step")

# %% [markdown]
# **2.** Delete a row from the middle of a ticket. What does `from_frame` say?

# %% tags=["hide-cell"]
try:
    fb.Trajectories.from_frame(
        log.drop(index=1), episode="ticket", time="day", states="status", action="step"
    )
except ValueError as error:
    print(error)
