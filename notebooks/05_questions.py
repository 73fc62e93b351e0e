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
# To run this chapter, go to your copy of the repository, with Python 3.14 or later. Run
# `pip install ".[notebooks]"`, and then `jupyter lab notebooks`.

# %% tags=["parameters"]
seed = 0
queries = 500
beam_queries = 100
layout = "..D. / ..#. / ..#. / ..#G"  # the rows of the map

# %%
import numpy as np
import pandas as pd
from PIL import Image, ImageDraw

import flexibit as fb
from flexibit import paper
from flexibit.book import animate, quote, say, show

# %% [markdown]
# We use two shipped models. The plain one, `doorkey`, was trained on random masks, and `doorkey-best` comes later
# in the chapter. A model knows only the map that it learned, so for another `layout` we train two here, which takes
# a few minutes. The text describes the paper's map.

# %%
world = fb.DoorKey(layout)
is_papers_map = world.layout == fb.DoorKey().layout
if is_papers_map:
    model = fb.load("doorkey")
    best = fb.load("doorkey-best")
else:
    data = world.sample(500, seed=seed)
    model = fb.train(data, "random", seed=seed, progress=False)
    best = fb.train(data, splice=True, seed=seed, progress=False)

# %% [markdown]
# ## Asking
#
# A **query** says what is given. It **pins** tokens, which means that it fixes their values, by factor and
# timestep, and it may name a return. This one starts the agent on (2, 4) with the key on (1, 3), and asks
# it to stand on (4, 2) at the last step, with the key in hand.
#
# In a **rollout** the model and the world take turns. The model sees the history and the pins, and picks an
# action, and the world answers with the next state. A rollout is **greedy** if it always picks the
# likeliest action, as this one does, and **sampled** if it draws each action by its probability.

# %%
query = fb.Query(agent={0: (2, 4), 9: (4, 2)}, key={0: (1, 3), 9: (4, 2)})
if not is_papers_map:
    query = paper.held_out_queries(world.sample(1, seed=seed))["goal"][0]

episode = fb.rollout(model, world, query, seed=seed)
print(*episode.to_frame().action)
print("met its conditions:", episode.met[0])

# %% tags=["remove-input", "nbval-ignore-output"]
# Figure: the rollout, as an animation
goal = query.pins["agent"][9]
frames = []
for step in episode.to_frame().itertuples():
    picture = Image.fromarray(world.render(step.agent, step.key))
    tile = picture.width / (world.layout.width + 2)  # MiniGrid adds a wall on each side
    pen = ImageDraw.Draw(picture)
    corner = tile * np.array(goal)
    pen.ellipse([*(corner + 1), *(corner + tile - 1)], outline="white", width=3)
    label = {"fill": "white", "font_size": 16, "anchor": "mm"}
    pen.text((picture.width / 2, tile / 2), f"t = {step.t}      goal: the ring", **label)
    frames.append(np.asarray(picture))
animate(
    frames,
    "rollout",
    caption="That rollout. The white ring marks its goal, and the green square is the exit.",
    alt="An animation in which a red triangle picks up a yellow key, passes a door and stops in a white ring.",
)

# %% [markdown]
# Four of the five kinds differ only in their query. Besides the start, **cloning** pins nothing, a **goal**
# pins the last state, a **return** names the total reward, and **waypoints** pin every third state.
#
# The fifth runs **backward**: it pins only the last state, and asks how the agent got there. There `fb.backward` draws the previous action and state
# from the model, and draws again, 20 times at most, if the world could not have made that step.

# %%
figure = paper.figure3(model, queries, seed, world=world)

# %% tags=["remove-input"]
# Figure: five questions
show(
    figure,
    "figure-3",
    caption=f"""**The paper's Figure 3.** One model, five questions. Under each name is the success rate over
    {queries} queries of that kind, and then the outcome of the one that is drawn. The drawn waypoints lie on
    the teacher's likeliest episode from that start.""",
    alt="Five boards, each with a path that fetches the key and heads for the door, titled cloning, goal, return, waypoints and backward, with a success rate above each.",
)

# %% [markdown]
# The many queries are cut from **held-out** episodes, which the teacher really played but the model never
# trained on. So every one of them can be met. Success is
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
# A **beam search** grows several episodes side by side, and at each step keeps only the likeliest.
# `fb.beam_search` keeps 16, and drops those that miss a condition. The table gives the share of the
# queries that each method meets.

# %%
exact = fb.Exact(world)
asked = paper.held_out_queries(world.sample(queries, seed=3000 + seed))
from_the_start = fb.rollout(exact, world, asked["cloning"], greedy=False, seed=seed)


def success(kind):
    listed = asked[kind]
    conditions = fb.queries.gather(listed, world.schema, 10)
    sampled = fb.rollout(model, world, listed, greedy=False, seed=seed)
    beams = [fb.beam_search(model, world, each) for each in listed[:beam_queries]]
    return {
        "by luck": fb.queries.satisfied(conditions, from_the_start).mean(),
        "FlexiBiT, sampled": sampled.met.mean(),
        "FlexiBiT, greedy": fb.rollout(model, world, listed).met.mean(),
        "FlexiBiT, beam": np.mean([beam.met[0] for beam in beams]),
        "exact": fb.rollout(exact, world, listed).met.mean(),
    }


rates = pd.DataFrame({kind: success(kind) for kind in ("goal", "return", "waypoints")})
rates.map("{:.0%}".format)

# %% tags=["remove-input"]
# Text: goals and waypoints
say(
    """
On goals and waypoints the model does far better than luck, and clearly worse than exact inference,
which never misses.
""",
    holds=(rates.loc["by luck"] < rates.loc["FlexiBiT, greedy"]).drop("return").all()
    and (rates.loc["exact"] == 1).all(),
)

# %% tags=["remove-input"]
# Text: returns, and the beam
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
# model out of the same 500 trajectories, by cutting and rejoining them into new ones, and training a deeper network
# for longer on more kinds of mask.
# Here it is on the same queries.

# %%
figure = paper.figure3(best, queries, seed, world=world)

# %% tags=["remove-input"]
# Figure: the same questions for the better model
show(
    figure,
    "figure-3-best",
    caption="""Figure 3 again, with the better model, `doorkey-best`.""",
    alt="The same five boards for the better model, with higher success rates for the goal, the return and the waypoints.",
)

# %% tags=["remove-input"]
# Text: what the backward rate owes to the world
unaided = fb.backward(best, world, asked["backward"], redraws=0, seed=seed).met.mean()
quote(
    plain_return=f"{rates['return']['FlexiBiT, greedy']:.0%}",
    lucky_return=f"{rates['return']['by luck']:.0%}",
    unaided_backward=f"{unaided:.0%}",
)
say(
    f"""
    Beside the first figure, the return gains the most. In both, the backward rate owes much to the redraws,
    which consult the world's rules. With none, {unaided:.0%} of this model's answers are real episodes.
    """,
    holds=is_papers_map,
)

# %% [markdown]
# ## Questions that cannot be answered
#
# The library refuses a question when it knows that the answer would be meaningless. Here are three.
#
# 1. `doorkey` only ever saw the agent and the key together, so it cannot be shown one without the other.
# 2. No episode of this world has a return of 99.
# 3. The agent cannot get from the first room to the exit in two steps.

# %%
attempts = [
    (model, fb.Query(agent={6: world.layout.door})),
    (model, fb.Query(return_to_go=99)),
    (exact, fb.Query(agent={0: world.layout.room[0], 2: world.layout.goal})),
]
for predictor, each in attempts:
    try:
        fb.marginals(predictor, each)
    except ValueError as error:
        print(error)

# %% [markdown]
# `doorkey-best` would answer the first, since it was also trained on parts of states. Only exact inference
# refuses the third. A network answers it, and can at most find the pins very unlikely, as you can see in
# the *Playground*.
#
# ## Summary
#
# - The same weights clone, reach goals, follow waypoints, aim at returns and reason backwards.
# - Conditions are often missed, and a return most of all, so check a rollout's `met`, which says
#   whether it met them.
# - When the world is at hand, a beam search is a cheap repair.
#
# ## Exercises
#
# **1.** From the start above, ask for each return from 0 to 9. Which ones does a greedy rollout
# deliver?

# %% tags=["hide-cell"]
# Solution: each return in turn
start = {name: {0: pins[0]} for name, pins in query.pins.items()}
possible = [wanted for wanted in world.schema.returns if wanted >= 0]
by_return = [fb.Query(**start, return_to_go=wanted) for wanted in possible]
earned = fb.rollout(model, world, by_return).returns
delivered = np.flatnonzero(earned == possible)
say(
    f"""
    Asked for 0 to 9 in turn, it earns {", ".join(f"{each:g}" for each in earned)}. So the only return that it
    delivers is {" or ".join(map(str, delivered))}, and it overshoots every lower one. A return of 9 is out of
    reach from this start.
    """,
    holds=is_papers_map and delivered.tolist() == [8] and (earned[:8] > range(8)).all(),
)

# %% [markdown]
# **2.** How much do the redraws matter to the plain model's backward inference? Try it with none.

# %% tags=["hide-cell"]
# Solution: backward inference with no redraws
none = fb.backward(model, world, asked["backward"], redraws=0, seed=seed).met.mean()
usual = fb.backward(model, world, asked["backward"], redraws=20, seed=seed).met.mean()
say(
    f"""
    They matter a great deal. With none, {none:.0%} of the answers are real episodes, and with 20 it is
    {usual:.0%}. An answer has nine steps to get right, and one impossible step spoils it.
    """,
    holds=none < usual / 2,
)
