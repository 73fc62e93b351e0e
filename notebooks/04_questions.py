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
# # One model, many questions
#
# The paper's Figure 3 shows one model answering five kinds of question, with one picture each. A
# picture can be lucky, so this chapter redraws all five and asks how often each kind succeeds.
#
# To run this chapter, go to your copy of the repository, with Python 3.11 or later. Run
# `pip install ".[notebooks]"`, and then `jupyter lab notebooks`.

# %% tags=["parameters"]
seed = 0
queries = 500
beam_queries = 100

# %%
import numpy as np
import pandas as pd

import flexibit as fb
from flexibit import paper
from flexibit.book import animate, say, show

# %% [markdown]
# ## Asking
#
# A **query** pins tokens by factor and timestep, and may name a return. A **rollout** then takes
# turns: the model sees the history and the pins and picks the most likely action, and the world
# answers with the next state.

# %%
world = fb.DoorKey()
model = fb.load("doorkey")

query = fb.Query(agent={0: (2, 4), 9: (4, 2)}, key={0: (1, 3), 9: (4, 2)})
episode = fb.rollout(model, world, query, seed=seed)
print(*episode.to_frame().action)
print("met its conditions:", episode.met[0])

# %% tags=["remove-input", "nbval-ignore-output"]
frames = [world.render(step.agent, step.key) for step in episode.to_frame().itertuples()]
animate(
    frames,
    "rollout",
    caption="That rollout, drawn by MiniGrid.",
    alt="An animation in which a red triangle picks up a yellow key, opens a door and walks through it.",
)

# %% [markdown]
# Only the query changes from one kind of question to the next. The exception is the backward
# question, which starts from a last state. There `fb.backward` draws the previous action and state
# from the model, and draws again, 20 times at most, if the world could not have made that step.

# %%
figure = paper.figure3(model, queries, seed)

# %% tags=["remove-input"]
show(
    figure,
    "figure-3",
    caption=f"""**The paper's Figure 3.** One model, five questions. Under each name is the success rate over
    {queries} queries of that kind, and then the outcome of the one that is drawn.""",
    alt="Five boards, each with a path that fetches the key and heads for the door, titled cloning, goal, return, waypoints and backward, with a success rate above each.",
)

# %% [markdown]
# The many queries are cut from held-out episodes, so every one of them can be met. Success is
# strict: each pinned state at exactly its timestep, or exactly the return. Cloning has no
# condition, so it succeeds if it reaches the door. A backward answer succeeds if it is a real
# episode of the world, from a legal start.
#
# ## Is that good?
#
# Two yardsticks help. *By luck* is how often the teacher, given only the start, meets the
# conditions anyway. *Exact* is the same greedy procedure with the true posterior in place of the
# network.
#
# The paper also suggests a beam search for when a rollout misses, without trying it.
# `fb.beam_search` grows the 16 most likely episodes side by side, and drops those that miss a
# condition.

# %%
exact = fb.Exact(world)
asked = paper.held_out_queries(world.sample(queries, seed=3000 + seed))
from_the_start = fb.rollout(exact, world, asked["cloning"], greedy=False, seed=seed)


def success(kind):
    listed = asked[kind]
    by_luck = fb.queries.satisfied(fb.queries.gather(listed, world.schema, 10), from_the_start)
    beams = [fb.beam_search(model, world, each) for each in listed[:beam_queries]]
    return {
        "by luck": by_luck.mean(),
        "FlexiBiT, sampled": fb.rollout(model, world, listed, greedy=False, seed=seed).met.mean(),
        "FlexiBiT, greedy": fb.rollout(model, world, listed).met.mean(),
        "FlexiBiT, beam": np.mean([beam.met[0] for beam in beams]),
        "exact": fb.rollout(exact, world, listed).met.mean(),
    }


rates = pd.DataFrame({kind: success(kind) for kind in ("goal", "return", "waypoints")})
rates.map("{:.0%}".format)

# %% tags=["remove-input"]
say(
    """
On goals and waypoints the model does far better than luck, and clearly worse than Bayes, which
never misses.
""",
    holds=(rates.loc["by luck"] < rates.loc["FlexiBiT, greedy"]).drop("return").all(),
)

# %% tags=["remove-input"]
say(
    f"""
On returns the paper's picture does not carry over: **greedy rollouts do worse than luck**. This
model has only half learned what a return means. Asking for a low one makes a bad move likelier,
but rarely the likeliest, so a greedy rollout makes good moves throughout and overshoots. Sampling
keeps that nudge, and beats luck. The beam, tried on the first {beam_queries} queries,
repairs most misses of every kind, because it checks the model's guesses against the world.
""",
    holds=rates["return"]["FlexiBiT, greedy"]
    < rates["return"]["by luck"]
    < rates["return"]["FlexiBiT, sampled"],
)

# %% [markdown]
# The fault is in the training, and not in the idea. *How close to Bayes?* gets a better
# model out of the same 500 trajectories. Here it is on the same queries.

# %%
figure = paper.figure3(fb.load("doorkey-best"), queries, seed)

# %% tags=["remove-input"]
show(
    figure,
    "figure-3-best",
    caption="""Figure 3 again, with `doorkey-best`.""",
    alt="The same five boards for the better model, with higher success rates for the goal, the return and the waypoints.",
)

# %% [markdown]
# The waypoints that are drawn lie on the teacher's likeliest episode from that start.
#
# ## Questions that cannot be answered
#
# `doorkey` was trained on whole states. Shown the agent without the key, it would answer with
# nonsense, so it is never asked. And only exact inference can tell that a query is impossible.

# %%
attempts = [
    (model, fb.Query(agent={6: (3, 1)})),
    (model, fb.Query(return_to_go=99)),
    (exact, fb.Query(agent={0: (1, 4), 2: (4, 4)})),
]
for predictor, each in attempts:
    try:
        fb.marginals(predictor, each)
    except ValueError as error:
        print(error)

# %% [markdown]
# `doorkey-best` does accept states in part.
#
# ## Summary
#
# - The same weights clone, reach goals, follow waypoints, aim at returns and reason backwards.
# - Conditions are often missed, and a return most of all, so check `met`.
# - When the world is at hand, a beam search is a cheap repair.
#
# ## Exercises
#
# **1.** From the start above, ask for each return from 0 to 9. Which ones does a greedy rollout
# deliver?

# %% tags=["hide-cell"]
start = {"agent": {0: (2, 4)}, "key": {0: (1, 3)}}
wishes = [fb.Query(**start, return_to_go=wanted) for wanted in range(10)]
dict(enumerate(fb.rollout(model, world, wishes).returns.astype(int).tolist()))

# %% [markdown]
# **2.** How much do the redraws matter to backward inference? Try it with none.

# %% tags=["hide-cell"]
for redraws in 0, 20:
    found = fb.backward(model, world, asked["backward"], redraws=redraws, seed=seed)
    print(f"{redraws} redraws: {found.met.mean():.0%} are real episodes")
