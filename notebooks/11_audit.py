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
# # How close to Bayes?
#
# The paper finds that its model's answers "seem plausible". We have the true posterior, so we can
# measure them. This chapter builds a better model from the same 500 trajectories, and audits it
# beside the plain one and a rival with no network at all.
#
# To run this chapter, go to your copy of the repository, with Python 3.14 or later. Run
# `pip install ".[notebooks]"`, and then `jupyter lab notebooks`.

# %% tags=["parameters"]
seed = 0
queries = 4000
samples = 200

# %%
import numpy as np
import pandas as pd

import flexibit as fb
from flexibit import masks, paper, plots
from flexibit.book import quote, say, show, source
from flexibit.core.inference import fill
from flexibit.episodes.evaluation import divergence
from flexibit.experiments import results

# %% [markdown]
# ## Three contestants
#
# **Plain** is `doorkey`, the model of the earlier chapters.
#
# **Best** is `doorkey-best`. The plain model's trouble is that it memorises its data, and the cure
# is to **splice** it. Wherever two episodes pass through the same state, one can carry on as the
# other did. That makes as many new episodes as we like out of the recorded steps, with no help
# from the world's rules. Smoothing evens out how often each start and each action recurs. With
# nothing left to memorise, a deeper network can train for longer. It
# has four layers in place of two. Only a quarter of its masks are `random`. The others are the paper's tasks, and
# some of our own, which hide single factors, teach rewards and prepare for drawing whole trajectories:
#
# ```python
# extra = "outcome", "onward", "onward", "story", "story", "opening", "owed", "owed"
# scheme = fb.masks.mixture(*["random"] * 4, "partial", *["all"] * 3, *extra)
# recipe = fb.Recipe(
#     steps=14_000, batch=224, rate=0.02, decay=0.06, momentum=0.9, anneal=True,
#     spliced_episodes=1_000_000, smooth_splices=True, shape=fb.Shape(layers=4),
# )
# best = fb.train(data, scheme, splice=True, recipe=recipe)
# ```
#
# Those settings were chosen among nine that were tried at full length, on fresh episodes that no test below uses.
#
# **Counted** is what a statistician would do with a world this small. It counts starts, actions and
# transitions in the same 500 trajectories, smooths the counts, and runs exact inference on them.

# %%
world = fb.DoorKey()
exact = fb.Exact(world)
contestants = {
    "plain": fb.load("doorkey"),
    "best": fb.load("doorkey-best"),
    "counted": fb.Counted(world.sample(500, seed=0)),
}

sweep = results.read("sweep-500")
by_size = results.read("data-size")
best = results.read("best")
stored = {
    "plain": sweep.query("regime == 'random' and seed == 0"),
    "best": best,
    "counted": by_size.query("model == 'counted' and trajectories == 500"),
}
by_task = {name: rows.set_index("task").excess for name, rows in stored.items()}
excess = pd.DataFrame(by_task).T.rename_axis(columns="excess, nats")
excess.assign(mean=excess.mean(axis=1)).round(3)

# %% tags=["remove-input"]
# Text: the best model's cost
say(f"""
That is the excess on each task, in nats, on the test set of the sweep. The best
model took {best.training_s[0] / 60:.1f} processor minutes, and its file is
{len(contestants["best"].to_bytes()) / 1e6:.2f} MB. It also takes a state in part. Here the agent is at the door at
$t = 6$, and nothing is said of the key:
""")

# %% tags=["remove-cell"]
# Code: the figures for the front page
quote(
    best_excess=f"{excess.loc['best'].mean():.3f}",
    plain_excess=f"{sweep[sweep.regime == 'random'].excess.mean():.2f}",
    counted_excess=f"{excess.loc['counted'].mean():.3f}",
)

# %%
at_the_door = fb.Query(agent={6: (3, 1)})
room = world.layout.room
keys = pd.DataFrame(index=pd.Index(map(str, room), name="the key began at"))
keys["best"] = fb.marginals(contestants["best"], at_the_door)["key"][0, : len(room)]
keys["exact"] = fb.marginals(exact, at_the_door)["key"][0, : len(room)]
keys.round(2).T

# %% [markdown]
# ## Thousands of random queries

# %% tags=["remove-input"]
# Text: how the queries are made
say(f"""
Eight tasks are few. So we cut {queries:,} queries from fresh episodes with random
masks, and measure the KL divergence from the exact posterior for every hidden token.
""")

# %% tags=["hide-input"]
# Code: the divergence on every query
test = world.sample(queries, seed=4000 + seed)
batch = test.snippets(10)
mask = masks.draw("random", test.schema, batch, np.random.default_rng(seed))
evidence = batch.show(mask)[mask.target.any((1, 2))]
hidden = ~evidence.valid

truth = exact.predict(evidence)
answers = {name: each.predict(evidence) for name, each in contestants.items()}
kl = {  # [queries, timesteps, factors]
    name: np.stack([divergence(truth[factor], answer[factor]) for factor in truth], -1)
    for name, answer in answers.items()
}

per_query = pd.DataFrame({name: each.sum((1, 2)) / hidden.sum((1, 2)) for name, each in kl.items()})
shown = evidence.valid[:, :, 1:].sum((1, 2))
has_return = ~np.isnan(evidence.return_to_go)
panels = {
    title: per_query[rows].groupby(shown[rows]).mean()
    for title, rows in [("Return hidden", ~has_return), ("Return shown", has_return)]
}
figure = plots.lines(
    panels, "states and actions shown, of 20", "KL per hidden token, nats", log="y"
)

# %% tags=["remove-input"]
# Figure: distance from the exact posterior
show(
    figure,
    "audit-kl",
    caption="""Distance from the exact posterior, in nats, by how much the query shows.""",
    alt="Two panels of three curves on a log scale. Each rises and falls. The plain model is highest and the counted one mostly lowest, and the best one meets it on the right.",
)


# %% tags=["remove-input"]
# Text: where the networks are weak
say(
    """
The networks are good at the two ends. With nothing shown they recite the prior, and with nearly
everything shown a neighbour gives the answer away. They are worst in between, where clues must be
chained over several steps, and a return makes that harder. The counted model chains perfectly, so
it wins there. When much is shown, the best network keeps up with it, since a long query is likely
to hold a step that was never counted.
""",
    holds=panels["Return hidden"].loc[3:10].mean().idxmin() == "counted",
)


# %% [markdown]
# ### Calibration
#
# When a model says 70%, does it happen 70% of the time? We take every probability near 70% that it
# gave to a label of a hidden token, and likewise for the other tenths. The exact posterior says how
# often those come true, with none of the noise of counting.


# %% tags=["hide-input"]
# Code: the calibration of each model
def of_hidden_tokens(beliefs):
    return np.concatenate(
        [each[hidden[:, :, i]].ravel() for i, each in enumerate(beliefs.values())]
    )


def calibration(answer):
    said = of_hidden_tokens(answer)
    happens = of_hidden_tokens(truth)
    centres = np.linspace(0, 1, 11)
    nearness = (np.maximum(0.1 - abs(said - centre), 0) for centre in centres)
    return pd.Series([100 * np.average(happens - said, weights=w) for w in nearness], centres)


gaps = pd.DataFrame({name: calibration(each) for name, each in {**answers, "exact": truth}.items()})
figure = plots.lines(gaps, "probability given", "true minus given, in points")

# %% tags=["remove-input"]
# Figure: calibration
show(
    figure,
    "audit-calibration",
    caption="""Calibration. Below zero, a model is too sure.""",
    alt="Three curves that stay near a dashed line at zero for low probabilities, and dip a few points below it for high ones.",
)

# %% tags=["remove-input"]
# Text: all three are a little too sure
say(
    """
From 0.6 to 0.8, all three are a few points too sure, since they inherit the accidents of one small
sample. Above that the plain model turns too *unsure*. The best model has the deepest dip. It trusts
its data more, which pays on the whole, but calibration alone would have chosen the wrong model.
""",
    holds=(gaps.iloc[6:9, :3] < 0).all(axis=None)
    and gaps.plain.iloc[9] > 0
    and gaps.min().idxmin() == "best",
)

# %% [markdown]
# ### The worst answers
#
# Averages hide disasters. For each contestant, this is the query on which it misplaced the agent
# most badly.

# %% tags=["hide-input"]
# Code: each model's worst query
worst = {}
figures = {}
for name, answer in answers.items():
    row = kl[name][:, :, 0].sum(1).argmax()
    worst[name] = fb.Query.of(test.schema, evidence.tokens[row], evidence.return_to_go[row])
    rows = {name: answer["agent"][row], "exact": truth["agent"][row]}
    figures[name] = plots.marginal_rows(world.layout, rows, worst[name].pins.get("agent", {}))

# %% tags=["remove-input"]
# Figure: the worst answers
for name, figure in figures.items():
    show(
        figure,
        f"worst-{name}",
        caption=f"The {name} model, asked `{worst[name]}`.",
        alt=f"Two rows of ten boards, in which the {name} model shades other cells than the exact posterior does.",
    )

# %% [markdown]
# The networks fail at puzzles: a rare run of actions and a return leave only a path or two, and they give a typical
# path instead. Counting fails where the answer rests on moves that it saw seldom or
# never. At some step, each of the three all but misses the cell where the agent most likely is.
#
# ## Whole trajectories
#
# Marginals say nothing of how tokens go together. To draw a whole trajectory, with no environment,
# fill in one token, show it, and ask again. That is **autoregressive** decoding, and this is the core's:

# %% tags=["remove-input"]
# Source: the chain rule
source(fill)


# %% [markdown]
# By the chain rule any order will do, and with `fb.Exact` every order gives the true joint
# posterior.
#
# ### Does the order matter?
#
# A network's answers need not be the conditionals of any one distribution. If they are not, the
# same trajectory gets a different likelihood in each order. We try six orders on 100 episodes.


# %%
def consistency(predictor):
    episodes = test.select(slice(100))
    forward = fb.log_likelihood(predictor, episodes, order="forward")
    backward = fb.log_likelihood(predictor, episodes, order="backward")
    random = [
        fb.log_likelihood(predictor, episodes, order="random", seed=seed + n) for n in range(4)
    ]
    deviations = np.std([forward, backward, *random], axis=0, ddof=1)
    return {
        "log-likelihood, forward": forward.mean(),
        "backward": backward.mean(),
        "random": np.mean(random),
        "deviation between orders, median": np.median(deviations),
    }


everyone = {**contestants, "exact": exact}
pd.DataFrame({name: consistency(each) for name, each in everyone.items()}).T.round(2)

# %% [markdown]
# A deviation of one nat means that the probability of an episode changes by a factor of about three
# with the order. Both networks do best going forwards. The counted model is one distribution, so its orders agree.
#
# ### Are the samples real?

# %% tags=["remove-input"]
# Text: what a valid sample is
say(f"""
A sample is **valid** if the world could have produced it, from a legal start, and it meets its
conditions. One wrong token in thirty spoils it. We draw one for each of
{samples:,} held-out queries of each kind.
""")

# %% tags=["hide-input"]
# Table: the share of valid samples
some = test.select(slice(samples))
asked = {"nothing": [fb.Query()] * samples, **paper.held_out_queries(some)}
ways = {
    "plain, one proposal": ("plain", {"particles": 1}),
    "best, one proposal": ("best", {"particles": 1}),
    "best": ("best", {}),
    "counted": ("counted", {}),
    "best, all at once": ("best", {"order": "at once"}),
    "exact, all at once": ("exact", {"order": "at once"}),
}
valid = pd.DataFrame()
for way, (name, options) in ways.items():
    for kind in "nothing", "goal", "return", "waypoints":
        drawn = fb.sample(everyone[name], asked[kind], world=world, seed=seed, **options)
        valid.loc[way, kind] = drawn.met.mean()
valid.map("{:.0%}".format).rename_axis(columns="valid, given")

# %% [markdown]
# Filling in every token at once almost never works, even with the exact marginals. One at a time,
# the best model is right far more often than the plain one, but its small errors add up. Most are
# jumps: it strays too far from a pin, and then arrives there anyway.

# %% tags=["remove-input"]
# Text: choosing among proposals
say(
    rf"""
It can catch those itself, still with no environment, and by default it does. It draws up to 12 trajectories, which we
call proposals. For each, $q$ is the probability that the network gave it with the conditions shown, and $p$ is its
probability with them hidden. One is kept, with a chance in proportion to $p / q$, which is importance resampling. A jump that looked fine on the way
to a pin looks absurd without it. The network also reads each state back with the key before the agent, the reverse of
the order in which it drew them, so that it does not make the same slip twice. For a
return, it also predicts each step's reward, and checks the sum.
To save time, it draws fewer than 12 if one's $p / q$ is already near the chance of the conditions. A perfect network would give every proposal that ratio.
Averaged over the goal, return and waypoint columns, that lifts the share of valid samples from
{valid.loc["best, one proposal"].drop("nothing").mean():.0%} to
{valid.loc["best"].drop("nothing").mean():.0%}.

Validity could be bought by always drawing the likeliest path. So we also draw many samples for one
query, and measure the total variation between their whole paths and the exact posterior. Exact
samples show how much of that is only the noise of a finite sample.
""",
    holds=valid.loc["best"].drop("nothing").mean()
    > valid.loc["best, one proposal"].drop("nothing").mean()
    and valid.loc["best"].drop("nothing").min() >= 0.93
    and valid.loc["best", ["goal", "waypoints"]].min() >= 0.97,
)

# %% tags=["hide-input"]
# Table: the distance of whole paths from the posterior
narrow = fb.Query(agent={0: (2, 4), 9: (4, 3)}, key={0: (1, 3), 9: (4, 3)})
log_evidence = exact.posterior(narrow.evidence(world.schema, 10))[1]


def distance(predictor, **how):
    drawn = fb.sample(predictor, narrow, n=5 * samples, seed=seed, **how)
    _, first, counts = np.unique(
        drawn.padded(drawn.tokens), axis=0, return_index=True, return_counts=True
    )
    true = np.exp(fb.log_likelihood(exact, drawn.select(first)) - log_evidence)
    return 1 - np.minimum(counts / len(drawn), true).sum()


distances = {
    "best, one proposal": distance(contestants["best"], particles=1),
    "best": distance(contestants["best"]),
    "best, corrected by the tables": distance(contestants["best"], correct_with=world),
    "exact": distance(exact),
}
pd.Series(distances).round(2).to_frame("total variation").T

# %% tags=["remove-input"]
# Text: the samples near the truth
say(
    """
Choosing among proposals moves the samples towards the truth, and the world's own tables close the
rest of the gap.
""",
    holds=distances["best"] < distances["best, one proposal"]
    and distances["best, corrected by the tables"] < distances["best"],
)

# %% [markdown]
# ## Asking for a return
#
# For every return that the world allows, we draw sixty starts from the exact posterior given that
# return, and roll out each contestant greedily from them.

# %% tags=["hide-input"]
# Code: ask for each return in turn
by_return = [fb.Query(return_to_go=wanted) for wanted in world.schema.returns]
starts = fb.queries_from(
    fb.sample(exact, by_return, n=60, world=world, seed=seed), [0], returns=True
)
wanted = pd.Series([int(query.return_to_go) for query in starts])
got = pd.DataFrame({k: fb.rollout(each, world, starts).returns for k, each in everyone.items()})
panels = {
    "On average": got.groupby(wanted).mean(),
    "Exactly": got.eq(wanted, axis=0).groupby(wanted).mean(),
}
labels = ["mean return achieved", "share that achieve it"]
figure = plots.lines(panels, "return asked for", labels)

# %% tags=["remove-input"]
# Figure: the return asked for and achieved
show(
    figure,
    "audit-returns",
    caption="""Sixty rollouts for each return, each from a start that allows it.""",
    alt="The plain model overshoots every low return and hits only the highest ones. The other three lie on top of each other, along the diagonal on the left and along the top on the right.",
)

# %% tags=["remove-input"]
# Text: who hits the return
hits = panels["Exactly"]
say(
    f"""
The plain model can be told to do its best, and little else: ask for less, and it overshoots. The
best model hits {hits.best.mean():.0%} of the returns, over the whole range, because some of its masks show how much
of the return is still to be earned, and ask for the next action. Its curve is hidden under those of counting and
exact inference, which never miss.
""",
    holds=hits.best.min() > 0.9 and (hits.counted == hits.exact).all(),
)

# %% [markdown]
# ## What helps
#
# The remaining comparisons need many models, so `make reproduce` trains them, with one seed each.
# Here the best recipe is cut to 1,500 updates of 128 snippets, as the plain one takes.

# %%
curves = by_size.pivot_table("excess", "trajectories", "model")[list(contestants)]
figure = plots.lines(curves, "training trajectories", "mean excess, nats", log="xy")

# %% tags=["remove-input"]
# Figure: excess against the amount of data
show(
    figure,
    "audit-data-size",
    caption="""Mean excess against the amount of data.""",
    alt="Three falling curves on log axes. The two networks level off while the counted model keeps falling.",
)

# %% tags=["remove-input"]
# Text: counting is ahead
say(
    """
Counting is ahead at every size, though by the smallest ratio at 50 trajectories. With more data the networks
level off, held back by their 1,500 updates, and counting goes on improving.
""",
    holds=(curves.idxmin(axis=1) == "counted").all(),
)

# %%
changes = results.read("ablations").groupby("change", sort=False).excess.mean()
figure = plots.bars(changes.to_frame(), "mean excess, nats", "", sideways=True, height=3.6)

# %% tags=["remove-input"]
# Figure: one change at a time
show(
    figure,
    "audit-ablations",
    caption="""The best recipe, with one change at a time.""",
    alt="Horizontal bars of mean excess, one for each change to the recipe. No splicing and a fixed masking rate of 15% are by far the longest, and the rest are close together.",
)

# %% tags=["remove-input"]
# Text: splicing matters most
say(f"""
Splicing is what matters: without it, this recipe overfits badly. Training for longer is the other
large gain, from the first bar to `doorkey-best`'s {excess.loc["best"].mean():.3f}. Depth helps a
little, and smoothing makes no difference in so short a run.
""")

# %% [markdown]
# The extra masks do not help this measure at all, and plain random masks score better. They are
# there for what it does not test, which is states in part, rewards and whole trajectories.
#
# The bar "random masks only" has the paper's rate, from $U(0, 1)$. Beside it, BERT's fixed 15% is indeed far worse,
# but a fixed 50% is only a little worse.
#
# ### Does it have to be a transformer?
#
# The **backbone** is the part that mixes the timesteps. A causal transformer lets each step see only itself and
# earlier ones. An MLP is a plain network that takes all ten steps as one long vector. A GRU reads the steps in turn
# and carries a summary along, here in both directions. This is the plain recipe on random masks, with each:

# %% tags=["hide-input"]
# Table: the backbones
backbones = results.read("backbones").groupby("backbone", sort=False)
by_backbone = backbones.agg(excess=("excess", "mean"), seconds=("training_s", "mean"))
by_backbone.round({"excess": 3, "seconds": 0}).rename(columns={"excess": "excess, nats"})

# %% tags=["remove-input"]
# Text: a GRU does better
say(
    """
No: on a world this small, a bidirectional GRU is better, and with one layer it is faster too. The
causal transformer cannot see ahead, so it cannot infer the past or steer to a goal. The MLP can, but
it has to learn each rule anew at every timestep, and 500 trajectories are too few for that.
""",
    holds=by_backbone.excess["gru, 1 layer"]
    < by_backbone.excess["transformer"]
    < by_backbone.excess[["causal", "mlp"]].min()
    and by_backbone.seconds["gru, 1 layer"] < by_backbone.seconds["transformer"],
)

# %% [markdown]
# ## When the state is not Markov
#
# Splicing and counting both assume that what happens next depends on the recorded state alone. To
# break that, give the teacher a mood that lasts the whole episode and that no token shows: keen
# ($\beta = 3$) or contrary ($\beta = -1$). A few moves now reveal a great deal about the rest.

# %% tags=["hide-input"]
# Code: the moody teacher's results
moody = results.read("memory")
tasks = {"Cloning": ["bc"], "Future": ["future"], "Mean of all eight": list(masks.TASKS)}
panels = {
    title: moody[moody.task.isin(some)].pivot_table("excess", "trajectories", "model", sort=False)
    for title, some in tasks.items()
}
figure = plots.bars(panels, "trajectories", ["excess, nats", "", ""], height=2.7)

# %% tags=["remove-input"]
# Figure: when the state is not Markov
show(
    figure,
    "audit-memory",
    caption="""The shortened best recipe on episodes as recorded and spliced, and counting, with a moody teacher.""",
    alt="Three panels of bars. With more data, the model trained on episodes as recorded becomes the lowest on cloning and on the future, while the spliced and counted ones improve far less.",
)

# %% [markdown]
# Splicing joins keen beginnings to contrary endings, and so erases the very thing that there was to
# learn. Ten times the data helps it little, and counting has the same flaw. The network that sees
# episodes as recorded learns to read the mood, and with 5,000 it beats both where the mood matters
# most. That is why `splice=True` is never the default. Even so, counting keeps the best mean here,
# because it is nearly perfect on the tasks that the mood barely touches.
#
# ## Summary: where the transformer loses

# %% tags=["remove-input"]
# Text: the summary
say(f"""
- Splicing, longer training and twice the depth cut the mean excess from {excess.loc["plain"].mean():.3f} to
  {excess.loc["best"].mean():.3f}, on the same 500 trajectories.
- **Counting still wins**, at {excess.loc["counted"].mean():.3f} with no training, and it pulls far ahead
  with more data. If your states can be listed and are Markov, count.
- A network is weak at long deductions, and its answers do not form one distribution. It answers an impossible
  query as if it were possible, so ask `fb.probability` first.
- It earns its place on tasks where history matters, given enough data. *Real people* tries it where states
  are too many to count well.
""")

# %% [markdown]
# ## Exercises
#
# **1.** Draw whole trajectories for Figure 5's query. Does the order of filling in change how many
# are valid?

# %% tags=["hide-cell"]
# Solution: sample in three orders
shares = {}
for order in "forward", "backward", "random":
    drawn = fb.sample(contestants["best"], paper.FIGURE_5, n=200, order=order, world=world)
    shares[order] = drawn.met.mean()
say(f"""
Going forwards, {shares["forward"]:.0%} are valid. Backwards it is {shares["backward"]:.0%}, and in a random order
{shares["random"]:.0%}. Exact inference would give 100% in each.
""")

# %% [markdown]
# **2.** Splicing cannot invent a step. How many of the 500 trajectories are distinct, how many of
# 5,000 spliced ones, and how many distinct state-action pairs does each set hold?

# %% tags=["hide-cell"]
# Solution: count the distinct episodes and steps
recorded = world.sample(500, seed=0)
both = recorded, fb.markov.splice(recorded, 5000)
episodes = [len(np.unique(each.tokens.reshape(len(each), -1), axis=0)) for each in both]
pairs = [len(np.unique(each.tokens, axis=0)) for each in both]
say(
    f"""
    There are {episodes[0]:,} distinct recorded episodes, and {episodes[1]:,} spliced ones. But they hold {pairs[0]} and
    {pairs[1]} pairs of a state and an action, so splicing has only put the same steps together in new ways.
    """,
    holds=pairs[1] <= pairs[0],
)
