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
# # Luck, and how to act
#
# Both halves of this book choose actions by assuming success. FlexiBiT is shown a return and asked for
# an action, and the note's planner is told to `condition` on its target. Is that a good way to act? It
# is in a world with no luck in it. This chapter shows exactly how it fails in the others, and then mends
# it twice: once with a program, and once from data alone.
#
# To run this chapter, go to your copy of the repository, with Python 3.14 or later. Run
# `pip install ".[notebooks]"`, and then `jupyter lab notebooks`.

# %% tags=["parameters"]
seed = 0
episodes = 3000
rollouts = 3000
progress = False

# %%
from functools import cache

import gymnasium
import numpy as np
import pandas as pd

import flexibit as fb
from flexibit.book import quote, say, show, source
from flexibit.experiments import results
from flexibit.planning import condition, draw, expectation, factor, infer, uniform_draw
from flexibit.policies.improving import QIteration, safe_gains
from flexibit.worlds import luck

# %% [markdown]
# ## A gamble, by hand
#
# You make one bet, and the game is over ([Paster et al., 2022](https://arxiv.org/abs/2205.15967 "paster2022luck")).
#
# | Bet | It pays | On average |
# | --- | --- | --- |
# | wild | 5 or −15, at even odds | −5 |
# | poor | 1 or −6, at even odds | −2.5 |
# | safe | 1, for sure | 1 |
#
# Our teacher picks a bet at random. We would like to do better, so we ask for the best return that was
# ever seen, which is 5. By Bayes' rule,
#
# $$P(\text{bet} \mid \text{return} = 5) \;\propto\; P(\text{bet}) \; P(\text{return} = 5 \mid \text{bet}).$$
#
# The right-hand side is $\tfrac13 \cdot \tfrac12$ for the wild bet, and 0 for the other two. So the
# answer is the wild bet, for certain, and that is the worst of the three.
#
# ## Three ways to the same mistake
#
# A masked network, exact inference and the planner all compute that one formula. The network learns it
# from the teacher's episodes, `fb.Exact` works it out from the rules, and the planner tries every run
# of a program.

# %% tags=["nbval-ignore-output"]
gamble = luck.gamble()
wish = fb.Query(return_to_go=5)
gambler = fb.train(gamble.sample(episodes, seed=seed), steps=150, seed=seed, progress=progress)
bets = {"wild": [5, -15], "poor": [1, -6], "safe": [1]}


def hopeful():
    bet = uniform_draw(list(bets))
    condition(uniform_draw(bets[bet]) == 5)
    return bet


chosen = {
    "the mask": fb.marginals(gambler, wish)["bet"][0],
    "exact conditioning": fb.marginals(fb.Exact(gamble), wish)["bet"][0],
    "the planner": [infer(hopeful).probability(bet) for bet in bets],
}
pd.DataFrame(chosen, list(bets)).T.round(2)

# %% tags=["remove-input", "nbval-ignore-output"]
# Text: what the wish earns
earned = fb.rollout(gambler, gamble, wish, n=rollouts, seed=seed).returns.mean()
say(
    f"""
    All three take the wild bet. Over {rollouts:,} games, the network that was asked for 5 earns
    {earned:.1f} on average. More data or a bigger network would not help, since exact inference does the same.

    None of them has miscalculated. They were asked what the players who won 5 had done, and those players
    did take the wild bet. But the condition picks out the coin's toss as well as the bet, and a player can
    choose only the bet.
    """,
    holds=all(each[0] > 0.95 for each in chosen.values()) and earned < -4,
)

# %% [markdown]
# ## A slippery lake
#
# The same mistake is harder to see over many steps. On Gymnasium's FrozenLake
# ([Towers et al., 2024](https://arxiv.org/abs/2407.17032 "towers2024gymnasium")), an agent crosses 4 × 4 cells of ice, from
# cell 0 at the top left to cell 15 at the bottom right. Crossing pays 1, and a hole ends the episode
# with nothing. A move goes as intended only one time in three. Otherwise the agent slips to one side
# or the other, but never backwards. It has 100 moves, and its teacher has a favourite move in each cell, which it
# makes nine times in ten. Those mostly lead towards the goal.
#
# | | column 0 | column 1 | column 2 | column 3 |
# | --- | --- | --- | --- | --- |
# | **row 0** | 0, the start | 1 | 2 | 3 |
# | **row 1** | 4 | 5, a **hole** | 6 | 7, a **hole** |
# | **row 2** | 8 | 9 | 10 | 11, a **hole** |
# | **row 3** | 12, a **hole** | 13 | 14 | 15, the **goal** |
#
# Here is what exact inference expects of one risky move, down from cell 10, with a hole to its right:

# %%
lake = luck.lake()
exact = fb.Exact(lake)
LEFT, DOWN, RIGHT, UP = range(4)

outcomes = {"slips left": 9, "slips into the hole": 11, "goes down": 14}
expected = {}
for told, wanted in {"told nothing more": None, "told that it crosses": 1}.items():
    query = fb.Query(obs={8: 10}, action={8: DOWN}, return_to_go=wanted)
    expected[told] = fb.marginals(exact, query)["obs"][9, list(outcomes.values())]
pd.DataFrame(expected, list(outcomes)).T.round(2)

# %% [markdown]
# Once it is told that it crosses, it believes that the ice will be kind. The hole cannot happen, so
# there is little reason to steer clear of it.
#
# ## The first remedy: average over the luck
#
# We want to choose the actions and leave the luck alone. So the luck goes in an inner `infer`, where no
# condition can reach it, and the outer one sees only its **expectation**, which is its average outcome.
# The **worth** of a move, or its **Q-value**, is the reward that it can expect, if every later move is chosen in the same
# way. That makes the program a recursion.

# %%
slips = gymnasium.make("FrozenLake-v1").unwrapped.P  # by cell and move, three equal outcomes


@cache
def policy(cell, left):
    def agent():
        move = uniform_draw([LEFT, DOWN, RIGHT, UP])
        factor(10_000 * worth(cell, move, left))  # so large that it all but picks the best
        return move

    return infer(agent)


@cache
def worth(cell, move, left):
    def ice():
        _, after, paid, over = uniform_draw(slips[cell][move])
        return paid if over or left == 1 else worth(after, draw(policy(after, left - 1)), left - 1)

    return expectation(infer(ice))


# %% [markdown]
# `cache` remembers each answer, so that a cell is worked out once for each number of moves left. We
# start with few moves left and work up, which keeps the recursion shallow.

# %%
for left in range(1, 101):
    planned = max(worth(0, move, left) for move in (LEFT, DOWN, RIGHT, UP))
print(f"The program crosses {planned:.1%} of the time. The optimum is {lake.optimal_return():.1%}.")

# %% [markdown]
# This is **dynamic programming**, written as inference. It meets the optimum, but it had to be told the
# rules of the ice.
#
# ## The second remedy: from data alone
#
# `fb.improve` needs only the teacher's episodes. It runs the same recursion, with recorded steps in
# place of the rules. For a step from state $s$ by action $a$, which paid $r$ and led to $s'$, a network
# called the **critic** learns the Q-value
#
# $$Q(s, a) \;\leftarrow\; r + \gamma \, V(s'),$$
#
# averaged over all such steps. This is **fitted Q-iteration**, and each round of it is a **backup**. The
# discount $\gamma$, 0.99 by default, makes a later reward count a little less, so that the agent does not
# dawdle for ever. After an end there is nothing more to earn, but after a record that was merely cut short
# there is.
#
# The textbook takes the next state's value to be that of its best action, $V(s') = \max_{a'} Q(s', a')$.
# With the rules in hand, that is right. With data it can ruin a good policy, in two ways.
#
# **The greatest estimate may be noise.** So we start from the **greedy clone**, which takes the
# model's likeliest action, and leave it only where the data show a gain. That idea is called *safe policy
# improvement* ([Laroche et al., 2019](https://arxiv.org/abs/1712.06924 "laroche2019safe")). Six critics each learn from a
# random half of the steps. An action's *safe gain* is its mean lead over the clone's action, less the
# critics' standard deviation about that lead. The policy $\pi$ takes the action with the greatest safe gain,
# among those that were tried in that state or that the model finds likely there.

# %% tags=["remove-input"]
# Source: the gain that the critics agree on
source(safe_gains)

# %% [markdown]
# **Outside the data, $Q$ is a guess.** A new policy goes to new places, and nothing in the data warns it
# off them. So we are **pessimistic**. A state's *novelty* $u$ is about $1/n$, if $n$ recorded steps start from
# states like it. To that extent, the state counts as the worst one that we know:
#
# $$V(s') \;=\; (1 - u) \, Q\big(s', \pi(s')\big) \;+\; u \, V_\text{worst}.$$
#
# Here are both equations, as the library has them:

# %% tags=["remove-input"]
# Source: one backup
source(QIteration.backup)

# %% [markdown]
# The critics are trained by the same loop as every other model in this book, with a squared error for
# their loss. Last, a copy of the model learns to rank the actions by their safe gains. All that takes
# about a minute.

# %% tags=["nbval-ignore-output"]
crossings = lake.sample(episodes, seed=seed)
skater = fb.train(crossings, steps=300, seed=seed, progress=progress)
better = fb.improve(skater, crossings, seed=seed, progress=progress)

# %% tags=["hide-input"]
# Code: each policy as arrows, with its chance of crossing
from flexibit.plots.style import BLUE, GREY, Sheet, centred, square, styled

MAP = "SFFFFHFHFFFHHFFG"
NOW = 10
ice = [cell for cell in range(16) if MAP[cell] in "SF"]
after, paid, over = (
    np.array([[(slips[c][m] * 3)[:3] for m in range(4)] for c in range(16)])[..., i].astype(int)
    for i in (1, 2, 3)
)


def backed_up(value):
    """[cells, moves]: the chance of crossing after each move, from that in each cell."""
    return (paid + (1 - over) * value[after]).mean(-1)


# Bayes' rule at every step: the teacher's habit, times its chance of crossing after each move.
habit = lake.policy[:16]
by_teacher = np.zeros(16)
by_wish = np.zeros(16)
for t in reversed(range(100)):
    lucky = habit * backed_up(by_teacher)
    by_teacher = lucky.sum(1)
    wishful = (lucky + 1e-300 * habit) / (by_teacher[:, None] + 1e-300)
    by_wish = (wishful * backed_up(by_wish)).sum(1)
    if t == NOW:
        conditioned = wishful[ice]

learned = [fb.marginals(better, fb.Query(obs={0: cell}))["action"][0] for cell in ice]
greedy = np.zeros(16, int)
by_learned = np.zeros(16)
greedy[ice] = np.argmax(learned, 1)
for _ in range(100):
    by_learned = backed_up(by_learned)[range(16), greedy]
best = [[policy(cell, 100 - NOW).probability(move) for move in range(4)] for cell in ice]
panels = {
    f"The teacher\ncrosses {by_teacher[0]:.0%}": habit[ice],
    f"Conditioned on crossing\ncrosses {by_wish[0]:.0%}": conditioned,
    f"The improved model\ncrosses {by_learned[0]:.0%}": learned,
    f"The optimum\ncrosses {planned:.0%}": best,
}


@styled
def arrows(panels):
    sheet = Sheet(panels, None, 2.5, sharey=True)
    for ax, chances in sheet.panels(panels.values(), "column", "row"):
        for cell, kind in enumerate(MAP):
            square(
                ax, (cell % 4, cell // 4), fc={"H": GREY, "G": "#CDEBDD"}.get(kind, "w"), ec=GREY
            )
            word = {"H": "hole", "G": "goal"}.get(kind, "")
            centred(ax, (cell % 4, cell // 4), word, size=8, c="w" if kind == "H" else "k")
            corner = (cell % 4 - 0.32, cell // 4 - 0.34)
            centred(ax, corner, str(cell), size=7, c="w" if kind == "H" else "k")
        for cell, row in zip(ice, chances, strict=True):
            for p, way in zip(row, np.array([[-1, 0], [0, 1], [1, 0], [0, -1]]), strict=True):
                if p > 0.1:
                    look = {
                        "width": 0.07 * p,
                        "head_width": 0.26 * p**0.5,
                        "head_length": 0.2 * p**0.5,
                    }
                    reach = 0.44 * p**0.5 * way
                    ax.arrow(
                        cell % 4,
                        cell // 4,
                        *reach,
                        length_includes_head=True,
                        color=BLUE,
                        lw=0,
                        **look,
                    )
        ax.set(xlim=(-0.5, 3.5), ylim=(3.5, -0.5), aspect=1, xticks=range(4), yticks=range(4))
    return sheet.figure


figure = arrows(panels)

# %% tags=["remove-input"]
# Figure: four policies on the lake
show(
    figure,
    "lake",
    live=True,
    caption=f"""The move that each policy makes in each cell, at $t = {NOW}$. A longer arrow is a likelier move, and
    moves under 10% are left out. The agent starts in cell 0, at the top left. Each chance of crossing is worked out
    exactly, from the rules.""",
    alt="Four boards of arrows. The teacher's and the conditioned ones are nearly alike, and mostly point towards the goal. Those of the improved model and of the optimum point away from the holes, and often into the edge of the lake.",
)

# %% tags=["remove-input", "nbval-ignore-output"]
# Text: what the arrows show
told = fb.marginals(exact, fb.Query(obs={NOW: 10}, return_to_go=1), steps=NOW + 1)["action"][NOW]
say(
    f"""
    Conditioning keeps the teacher's habits, and lifts its crossings only from {by_teacher[0]:.0%} to
    {by_wish[0]:.0%}. The good policies look odd, since they often push against the edge of the lake. But the
    agent never slips backwards, so a move straight *away* from a hole can never fall into it. They wait, safely,
    until a slip carries them the right way. The improved model has found that in episodes that seldom
    crossed, and it crosses {by_learned[0]:.0%} of the time.

    Cell 6 has a hole on each side, and there the best move points straight *at* one. That move falls in one
    time in three. A move up or down could slip into either hole, and so falls in two times in three.
    """,
    holds=by_learned[0] > 0.6
    and np.argmax(best[ice.index(6)]) in (LEFT, RIGHT)
    and by_wish[0] < 0.2
    and np.allclose(told, conditioned[ice.index(10)]),
)

# %% [markdown]
# An improved model is a **policy**: it saves, loads and rolls out like any other model, but it no longer
# describes the data. So it refuses goals, returns and questions about states. Ask those of the model that it
# came from.
#
# ## How well does it work?
#
# The benchmark trains a model for 300 steps on a teacher's episodes, and then runs `fb.improve` with every
# default. Four of its games have states that can be counted. You have met the gamble, the lake and DoorKey.
# In Gymnasium's **Blackjack** a player draws cards to get nearer to 21 than the dealer does, without going
# over. A win pays 1 and a loss −1, the dealer has the edge, and our teacher plays at random.
#
# The rival is the textbook's Q-iteration on **counted** tables, with no network. "Asking for the best" shows
# the model the best return on record, and takes its likeliest action. These are mean returns, over three
# seeds. They come from rollouts, so chance can put one a little above the optimum.

# %% tags=["hide-input"]
# Table: mean returns in the games whose states can be counted
bench = results.read("luck", results.BENCHMARKS)
runs = bench.query("measure == 'mean return'")
returns = runs.pivot_table("value", "world", "who", sort=False).rename_axis(
    index=None, columns=None
)
players = ["teacher", "greedy clone", "asking for the best", "improved"]
countable = returns.dropna(subset="counted")[[*players, "counted", "optimum"]]
countable.map(lambda x: "no tables" if pd.isna(x) else f"{x:.3f}")

# %% tags=["remove-input"]
# Text: where counting wins
lead = (countable.counted - countable.improved) / (countable.counted - countable.teacher)
on_ice = returns.loc["FrozenLake"]
quote(lake_wish=f"{on_ice['asking for the best']:.0%}", lake_improved=f"{on_ice.improved:.0%}")
by_lake_seed = runs.query("world == 'FrozenLake' and who == 'improved'").value
crossed = "{:.0%}, {:.0%} and {:.0%}".format(*by_lake_seed)
say(
    f"""
    In every game, `improve` does better than the teacher, than its clone, and than asking for the best return on
    record. **Counting does as well or better, and at once**, because these games have few states, and each is
    seen many times. The widest gap is on the lake, where the three seeds of `improve` crossed {crossed} of the time.
    That is the price of caution: where the critics doubt a gain, the clone's move stays, even if the gain is real.
    """,
    holds=(countable.improved > countable[players[:3]].max(axis=1)).all()
    and (lead > -0.01).all()
    and lead.idxmax() == "FrozenLake",
)

# %% [markdown]
# ### States that are real numbers
#
# A real-valued state never comes twice, so there is nothing to count. In **CartPole** the agent pushes a cart
# left or right to keep a pole upright, and earns 1 for each step that it lasts, up to 500. One teacher follows
# a good rule three times in ten, and acts at random otherwise. The other always acts at random. In
# **Pendulum** the agent has three torques with which to swing a rod upright and hold it there, and it pays
# for every step that the rod is not. Pendulum had no part in choosing the settings of `improve`.
#
# Here the rival is the textbook's Q-iteration with a **plain MLP**, which is given as much time as `improve`
# took. Each cell has the mean return, and then the worst and the best of the three seeds.

# %% tags=["hide-input"]
# Table: mean returns in the games with real-valued states
real = returns.dropna(subset="plain MLP")[[*players, "plain MLP"]]
by_seed = runs.pivot_table("value", ["world", "seed"], "who").loc[real.index, real.columns]
by_seed.groupby("world", sort=False).agg(
    lambda x: f"{x.mean():.0f} ({x.min():.0f} to {x.max():.0f})"
).rename_axis(index=None, columns=None)

# %% tags=["remove-input"]
# Text: what the safeguards buy
noisy, random_play, pendulum = (real.loc[game] for game in real.index)
seconds = bench.query("measure == 'seconds of improving'").value
say(
    f"""
    This is where a network earns its place. The noisy teacher's clone is good already, since taking the
    likeliest action strips the noise away. Plain Q-iteration throws that away, and lasts
    {noisy["plain MLP"]:.0f} steps, where `improve` lasts {noisy.improved:.0f}. Random play lasts
    {random_play.teacher:.0f} steps, and from nothing else `improve` learns to last {random_play.improved:.0f}.
    On Pendulum, random play wanders over all the states, so there is little to be cautious about, and the
    plain MLP does about as well. In all seven games, `improve` took at most {seconds.max():.0f} seconds.

    The safeguards are no guarantee. The critics' deviation is only an estimate, and so with few data and noisy
    rewards a little of a good clone can still be lost. Nor can any method that learns from records see a
    cause that the state leaves out. Try a policy before you trust it.
    """,
    holds=(by_seed.improved >= by_seed["greedy clone"]).all()
    and noisy["plain MLP"] < noisy["greedy clone"]
    and random_play.improved > 400
    and abs(pendulum["plain MLP"] - pendulum.improved)
    < (pendulum.improved - pendulum.teacher) / 10,
)

# %% [markdown]
# ## When conditioning is right after all
#
# - **When the agent's choices are the only randomness.** In DoorKey every move has one result, so an
#   episode that earned a return shows a sure way to earn it again. You need only ask for a return that is
#   possible from where you stand.
# - **When you want to know what happened.** "They crossed, so how did they probably go?" is a question
#   about the evidence, and luck is part of the true answer. Filling a gap, inferring the past and
#   inferring someone's goal are all of this kind.
#
# ## Summary
#
# - A mask, exact conditioning and the note's planner are one computation. In a random world it picks the
#   lucky episodes, and not the good actions.
# - To act well, average over the luck and choose only the actions. With the rules, that is an
#   expectation inside a recursion. With data, it is `fb.improve`.
# - Data are noisy, and they run out. So `improve` leaves the clone's action only for a gain that its critics
#   agree on, and keeps near the states that it has seen.
#
# ## Exercises
#
# **1.** Ask the gamble for a return of 1, which the safe bet always pays. Is that a safe thing to ask for?

# %% tags=["hide-cell"]
# Solution: condition on a return of 1
wild, poor, safe = fb.marginals(fb.Exact(gamble), fb.Query(return_to_go=1))["bet"][0]
say(f"""
No. A 1 also comes from the poor bet when it is lucky, so that bet is taken {poor:.0%} of the time. On
average the wish earns {safe - 2.5 * poor:.2f}.
""")

# %% [markdown]
# **2.** How many moves does the best policy need before it crosses at least half of the time?

# %% tags=["hide-cell"]
# Solution: read it off the recursion
chances = {left: max(worth(0, move, left) for move in range(4)) for left in range(1, 101)}
needed = min(left for left, chance in chances.items() if chance >= 0.5)
say(f"""
It needs {needed} moves, though the goal is only six away. Waiting for a safe slip takes time, and with 16
moves the best that any policy can do is {chances[16]:.0%}.
""")

# %% [markdown]
# **3.** `fb.rollout(..., allowed=rule)` keeps to the actions that a rule lists for each state. Forbid the
# wild bet, and ask the network for a return of 5 again.

# %% tags=["hide-cell", "nbval-ignore-output"]
# Solution: a rule that lists the other two bets
tamed = fb.rollout(gambler, gamble, wish, n=rollouts, allowed=lambda state: ["poor", "safe"])
taken = tamed.to_frame().bet.mode()[0]
say(f"""
It takes the {taken} bet, and earns {tamed.returns.mean():.1f} on average. The rule is always obeyed, but it
gives no reason to choose well among the bets that are left, since neither of them can pay 5.
""")
