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
# # A maze, and the rivals
#
# DoorKey has ten steps and a few dozen states. Can the same model *act* where states are real numbers
# and episodes are long? And is a bidirectional transformer any better at it than a plain network? This
# chapter reproduces the Maze2D table of the paper's successor
# ([Carroll et al., 2022b](https://arxiv.org/abs/2211.10869 "carroll2022unimask")). It runs from stored
# results and a shipped model, so it needs no physics engine.
#
# To run this chapter, go to your copy of the repository, with Python 3.14 or later. Run
# `pip install ".[notebooks]"`, and then `jupyter lab notebooks`.

# %% tags=["parameters"]
seed = 0
imagined = 4

# %%
import numpy as np
import pandas as pd

import flexibit as fb
from flexibit import masks, plots
from flexibit.book import quote, say, show, source
from flexibit.experiments import results
from flexibit.experiments.published import MAZE
from flexibit.worlds.maze import FREE, cell_at

# %% [markdown]
# ## The world
#
# A ball is pushed through gymnasium-robotics' medium maze for 200 steps. It sees its position and a
# goal, but not its velocity, and is paid for each step's fall in straight-line distance to the goal.
# The teacher follows a shortest path, with a shaky hand. With the `maze` extra, the whole program is:
#
# ```python
# from flexibit.worlds.maze import Maze, teacher
#
# env = Maze()
# model = fb.train(fb.Trajectories.from_env(env, teacher(env), episodes=900))
# fb.rollout(model, Maze, n=100).returns.mean()
# ```
#
# That model is shipped. It can also imagine, with no environment. Here we pin a start, and a place 200
# steps later.

# %%
model = fb.load("maze")
there = {"x": 0.5, "y": 1.5}
query = fb.Query(
    x={0: -2.5, 200: there["x"]},
    y={0: 2.5, 200: there["y"]},
    goal_x={0: there["x"]},
    goal_y={0: there["y"]},
)
samples = fb.sample(model, query, n=imagined, seed=seed)

# %% tags=["hide-input"]
# Code: the three sets of paths
paths = results.read("maze-paths")
panels = {
    title: [steps for _, steps in table.groupby("episode")]
    for title, table in {
        "The teacher": paths[paths.who == "teacher"],
        "The clone": paths[paths.who == "clone"],
        "Imagined": samples.to_frame(),
    }.items()
}
figure = plots.maze(panels)

# %% tags=["remove-input"]
# Figure: paths through the maze
show(
    figure,
    "maze",
    live=True,
    caption="""The first six test episodes, played by the teacher and by the greedy clone, and some imagined paths.""",
    alt="Three mazes with coloured paths. The clone's follow the same corridors as the teacher's, and the imagined ones wind along the corridors from the top left corner to a star.",
)

# %% tags=["remove-input"]
# Text: where the paths end
ends = paths.groupby(["who", "episode"]).last()
arrived = (np.hypot(ends.x - ends.goal_x, ends.y - ends.goal_y) < 0.5).groupby("who").sum()
say(
    f"""
A ring marks where each path ends. In these six episodes the
teacher ends at its own star {arrived.teacher} times, and the
clone {arrived.clone} times. A path that ends elsewhere has run out of time or taken a wrong turn.

The imagined paths are drawn one number at a time, pushes and positions alike, and they keep mostly to the
corridors. But nothing except the model stops them at a wall. The next figure counts how many keep clear.
""",
    holds=np.mean([cell_at(x, y) in FREE for x, y in samples.tokens[:, :2]]) > 0.7,
)

# %% [markdown]
# ## What the default does
#
# The paper's masks teach a model to act on ten steps of history. With real-valued states that goes
# wrong: the best guess at the next action is to repeat the last one, and a model that has learned that
# ignores its goal. So the default also practises acting, with the past actions hidden. Each update has many windows
# of two steps, and a few longer ones in case the teacher remembers more. This is the mask:

# %% tags=["remove-input"]
# Source: practice in acting
source(masks.act)

# %% [markdown]
# A goal is shown at any distance, in part or whole, and the return is kept up to date. After training, held-out
# episodes decide how many steps the model acts on, which is its `memory`. For the shipped model that is two, just
# enough to tell the ball's velocity.
#
# For the other questions, a window has ten slots that need not be in a row. It holds the step that is asked
# about, and the nearest steps on each side that show anything. So the pin at step 200 is in view from
# the start. The rest of the default is about real numbers:
#
# - An input comes with its change since the last step, and with **Fourier features**, which are its sines and
#   cosines at four scales.
# - An output is a **mixture** of five normal distributions, so it can have several peaks. A greedy choice takes the
#   middle of the peak that holds the most probability.
#   A value that recurs exactly, as a push of ±1 does, gets a narrow normal of its own.
# - The ball moves less than a hundredth of the maze's width in a step, which is finer than a small network
#   can place it. So a **baseline** first forecasts that the ball keeps its last known velocity, and the
#   network only has to correct that.

# %% tags=["hide-input"]
# Code: one ingredient at a time
changes = results.read("maze-ingredients").groupby("change", sort=False).mean(numeric_only=True)
shares = changes["return"] / changes.teacher
clear = changes["clear of walls"]
panels = {"Cloning": shares.round(2).to_frame("share"), "Imagining": clear.to_frame("share")}
labels = ["share of the teacher's return", "share of paths clear of the walls"]
figure = plots.bars(panels, labels, "", sideways=True, height=2.6)

# %% tags=["remove-input"]
# Figure: what each ingredient is worth
show(
    figure,
    "maze-ingredients",
    caption="""One ingredient changed at a time, on one seed. The paths are 100 samples of
    200 steps, each from a test start.""",
    alt="Two panels of four horizontal bars, one for each change to the default: the clone's share of the teacher's return, and the share of imagined paths that keep out of the walls.",
)

# %% tags=["remove-input"]
# Text: the ingredients
quote(maze_walls=f"{1 - clear.iloc[0]:.0%}")
say(
    f"""
    **Practice in acting matters most, for cloning and for imagining.** Without it the clone falls from {shares.iloc[0]:.0%} of the teacher's
    return to {shares.min():.0%}, and the imagined paths that keep out of the walls fall from {clear.iloc[0]:.0%} to
    {clear.min():.0%}. The other two changes each cost a little on both counts, but one seed is too few to be sure of
    that. Walls are a weak spot
    even with every ingredient: the real ball often bumps one, and an imagined ball may then sink in.
    """,
    holds=shares.idxmin() == clear.idxmin() == "no practice in acting"
    and shares.idxmax() == clear.idxmax() == "all ingredients",
)

# %% [markdown]
# ## Does it go where a query says?
#
# The clone heads for the goal that is part of its state. A query can name a place too, as in
# `fb.Query(x={-1: 0.5}, y={-1: 1.5})`. We name either the episode's own goal, or that of another episode, and count how
# often the ball ends within half a cell of it. A model that sees the goal has little reason to learn from such a pin.
# So we also train one on the same episodes with the goal left out of the state. Each model has one seed, and each
# share is of 200 greedy rollouts.

# %% tags=["hide-input"]
# Table: the share of rollouts that end at a place
goals = results.read("maze-goals")
goals["goal"] = np.where(goals["goal in the state"], "in the state", "left out")
arrives = goals.set_index(["goal", "place"])[["teacher", "not asked", "asked"]]
arrives.map("{:.1%}".format)

# %% tags=["remove-input"]
# Text: asking seldom steers it
gains = 100 * (arrives.asked - arrives["not asked"])
blind = arrives.loc["left out", "the episode's goal"]
say(
    f"""
    **Seldom.** A model that sees its goal all but ignores the query: asking adds {gains["in the state"].max():.0f} percentage points at
    most, which is about the noise of 200 rollouts. A model without it does learn something from the pin. Asked for the
    episode's goal, it arrives {blind.asked:.0%} of the time, against {blind["not asked"]:.0%} when it is not asked. But the teacher, who
    often runs out of time, arrives {blind.teacher:.0%} of the time. If your agent must reach far goals past
    walls, record each episode's goal as a column of its state.
    """,
    holds=gains["in the state"].abs().max() < 7
    and gains["left out"].min() > 10
    and blind.asked < blind.teacher / 2,
)

# %% [markdown]
# ## The table
#
# **Every row has a fixed number of steps, chosen to take about the processor time of our default.** A fine-tuned row
# spends half of it on its mixture, and half on its task. The table has the seconds that each row really took, but our
# default's are from a slower machine than the rest. Every row but ours sees five steps, encodes numbers in the same way, and lowers
# its learning rate in the same way. We score the weights that training ends with. Each of three seeds has its own 900
# episodes,
# its own pretraining and its own 200 test starts. For reward conditioning, we ask for 1.1 times the
# return of the training episode with the nearest start and goal.
#
# Single-task trains on cloning or on reward conditioning alone, and multi-task on all eight of the paper's tasks. The
# last five rows each learn those two tasks at once, and they try each backbone. Decision-GPT is a
# causal transformer that is shown one return. Decision Transformer
# ([Chen et al., 2021](https://arxiv.org/abs/2106.01345 "chen2021decision")) is the same with the return
# brought up to date at each step.

# %% tags=["hide-input"]
# Table: mean returns in the maze
runs = pd.concat(map(results.read, ["maze", "maze-rivals"]), ignore_index=True)
teacher = runs.groupby("seed").teacher.first()
# Starts differ between seeds, so each return is scaled by how the teacher did on the same ones.
runs["scaled"] = runs["return"] / runs.teacher * teacher.mean()
by_row = runs.groupby(["model", "task"], sort=False).scaled
means = by_row.mean().unstack(sort=False)
margins = 4.303 * by_row.sem().unstack(sort=False)
ours = means.map("{:.2f}".format) + " ± " + margins.map("{:.2f}".format)
published = MAZE.map("{:.2f}".format).reindex(ours.index).fillna("")
seconds = runs.groupby("model", sort=False).training_s.mean()
seconds[seconds.index.str.contains("fine-tuned")] *= 2  # only the second half is stored
ours["seconds"] = seconds.map("{:.0f}".format)
pd.concat({"this book": ours, "published": published}, axis=1).rename_axis(
    index=None, columns=[None, None]
)

# %% tags=["remove-input"]
# Text: what the table finds
both = means.mean(axis=1)
theirs = MAZE.mean(axis=1)
mixtures = ["Multi-task", "Random masks"]
tuned = [f"{name}, fine-tuned" for name in mixtures]
shortfall = 1 - seconds[mixtures].mean() / seconds["Single-task"]
say(
    f"""
    These are mean returns, with 95% intervals over the seeds. The teacher gets
    {teacher.mean():.2f}. The published figures are means of five seeds, from larger models that
    trained far longer and were chosen by their return, on an older MuJoCo. Below, each figure is the mean of a
    row's two tasks. With three seeds the intervals are wide, up to ±{margins.max(axis=None):.2f}, so only large
    differences count.

    **A model of one task comes close to the published return**, at {both["Single-task"]:.2f} against {theirs["Single-task"]:.2f}.

    **The paper's mixtures need more time than this.** Multi-task gets {both["Multi-task"]:.2f} and random masks {both["Random masks"]:.2f},
    since most of the tokens that they learn to predict are not the next action. Their steps also took {shortfall:.0%} less
    time than a single task's, which counts against them. Spending half of the time on fine-tuning lifts them to
    {both[tuned[0]]:.2f} and {both[tuned[1]]:.2f}. That is level with one task alone.
    Our default is a mixture too, but it practises acting throughout, and it gets {both["Our default"]:.2f}.

    **Bidirectional attention shows no gain here.** It gets {both["Bidirectional transformer"]:.2f}, against
    {both["Decision-GPT"]:.2f} for Decision-GPT, which is the same network made causal, and
    {both["Bidirectional GRU"]:.2f} for the GRU. That is no surprise: to choose
    the next action, there is nothing later to attend to. The MLP is well behind, as published. But Decision Transformer is
    not: it gets {both["Decision Transformer"]:.2f} here, and {theirs["Decision Transformer"]:.2f} in the published table.
    """,
    holds=abs(both[tuned] - both["Single-task"]).max() < 0.2
    and abs(both["Single-task"] - theirs["Single-task"]) < 0.2
    and both[[*mixtures, "MLP on the window"]].max() < 2
    and shortfall > 0
    and both["Bidirectional transformer"] < both[["Decision-GPT", "Bidirectional GRU"]].min(),
)

# %% [markdown]
# ## The same defaults elsewhere
#
# `make bench` runs `fb.train(data)` and then `fb.rollout`, with no options, in worlds that are unlike
# each other. The rival is a **small MLP**, a plain network with two hidden layers that sees the last two states and is
# trained for one job at a time. ("MLP on the window", above, is a backbone of our model.)
#
# - In the **ring**, a point mass goes round a block to one of three corners, and only one corner pays. We also ask it
#   for returns of 40, 60 and 80, draw its actions, and measure how far off the returns are.
# - The **lock** has five stages, each opened by its own action, and a random teacher.
# - **MiniGrid** is the stock environment, with an expert who errs one time in five. **CartPole** and **Acrobot** are
#   Gymnasium's tasks of balancing a pole and swinging up an arm. In both, a higher return is better.
#
# The maze's figures are means of three seeds, and those of the next four worlds are means of two. The last three
# played no part in choosing the defaults, and have one seed each. The seconds are processor time on a shared machine
# whose speed varies, so take them as a rough guide.

# %% tags=["hide-input"]
# Table: the defaults in eight worlds
bench = results.read("defaults", results.BENCHMARKS)
rows = bench[bench.part == "acting"]
acting = rows.pivot_table("value", ["world", "measure"], "who", sort=False)
table = acting[["default", "teacher", "MLP", "counted"]].rename(columns={"MLP": "small MLP"})
table.map(lambda x: "" if pd.isna(x) else f"{x:.3g}").rename_axis(columns=None)

# %% tags=["remove-cell"]
# Code: the figures for the front page
share = acting.loc["Maze2D", "share of the teacher's return"]
took = acting.loc["Maze2D", "seconds of training"]
quote(maze_default=f"{share['default']:.0%}", maze_mlp=f"{share['MLP']:.0%}")

# %% tags=["remove-input"]
# Text: level with the small MLP, and behind counting
both_ran = acting.dropna(subset=["default", "MLP"]).drop("seconds of training", level="measure")
excess = acting.loc["DoorKey", "mean excess"]
large = acting["default"]["DoorKey, 14 × 14"]
say(
    f"""
**At cloning, the default is level with the small MLP** in every world that has both. In the maze it gets
{share["default"]:.0%} of the teacher's return, and the MLP {share["MLP"]:.0%}. There the MLP trains in {took["MLP"]:.0f} seconds and the
default in {took["default"]:.0f}, but the MLP must be trained anew for each job, and it answers no other question.

**On DoorKey, counting is far closer to the true answers.** The default's excess is {excess["default"]:.2f} nats, and that of
counting {excess["counted"]:.2f}. On the 14 × 14 map the default's excess grows to {large["mean excess"]:.2f}, and it earns the return
that it is asked for only {large["hits the return asked for"]:.0%} of the time.
""",
    holds=np.allclose(both_ran["default"], both_ran["MLP"], rtol=0.03)
    and 3 * excess["counted"] < excess["default"] < large["mean excess"],
)

# %% [markdown]
# ## Summary
#
# - With every default, the model clones the maze's teacher about as well as an MLP that does nothing else.
# - It reaches a goal that the query names in the ring and in MiniGrid, but seldom in the maze. There the goal should
#   be part of the state.
# - What matters most for acting is practice at it, and not bidirectional attention.
# - The same weights imagine smooth paths along the corridors, though many of them enter a wall.
#
# ## Exercises
#
# **1.** The ball is in the top left corner, and the goal is in the cell below it. Which way will it be
# pushed? Is the model right?

# %% tags=["hide-cell", "nbval-ignore-output"]
# Solution: the marginals of the two pushes
start = fb.Query(x={0: -2.5}, y={0: 2.5}, goal_x={0: -2.5}, goal_y={0: 1.5})
marginals = fb.marginals(model, start)
across = marginals["action_0"][0]  # a mean and a deviation
up = marginals["action_1"][0]
say(
    f"""
    Down, and a little to the left. The push along y is {up[0]:.1f} ± {up[1]:.1f}, where −1 is the hardest, and along x
    it is {across[0]:.1f} ± {across[1]:.1f}. The teacher would push straight down on average, so the push to the left is the
    model's mistake.
    """,
    holds=up[0] < -0.5 < across[0] < -0.1,
)
