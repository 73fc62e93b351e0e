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
# # Building on it
#
# Suppose that you have an idea for the next paper. How do you find out whether it is any good? DoorKey
# is a cheap place to start, because a network trains in seconds and every answer can be checked against
# the true one. This chapter makes four small studies that you can copy. It tries a mask from later work,
# swaps the transformer for another network, and looks inside a trained model. Then it shows that FlexiBiT
# is what is now called a masked diffusion model, and measures the cost of sampling from it in few passes.
#
# To run this chapter, go to your copy of the repository, with Python 3.14 or later. Run
# `pip install ".[notebooks]"`, and then `jupyter lab notebooks`.

# %% tags=["parameters"]
seed = 0
runs = 4
steps = 200
samples = 200

# %%
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import torch
from scipy import special, stats
from torch import nn

import flexibit as fb
from flexibit import plots
from flexibit.book import animate, say, show

world = fb.DoorKey()
exact = fb.Exact(world)
rng = np.random.default_rng(seed)


# %% [markdown]
# ## A fair comparison
#
# A random mask usually shows some tokens on both sides of a hidden one, but an agent that must act has
# seen nothing of its future. Masked Trajectory Models
# ([Wu et al., 2023](https://arxiv.org/abs/2305.02968 "wu2023masked")) therefore train on a **random
# autoregressive** mask: a random one, in which at least one hidden token has nothing shown after it. Our
# version draws FlexiBiT's random mask, picks a place in the episode, and hides everything from there on.


# %%
def random_autoregressive(g):
    mask = fb.masks.random(g)
    place = 2 * g.t + g.action  # state 0, action 0, state 1, action 1, ...
    cut = g.pick(0, 2 * g.k + 1)
    shown = mask.shown & (place < cut)
    return fb.Mask(shown, target=~shown, show_return=mask.show_return)


# %% [markdown]
# Is it better than the random mask alone? Three habits keep the answer honest.
#
# - **Use one recipe.** Left to itself, `fb.train` suits its settings to the masks, so two schemes could
#   differ in more than their masks. We pass the same `Recipe` to both.
# - **Score the excess.** Much of a loss is the teacher's own randomness. The **excess** is the part above
#   the loss of exact inference, so it is the part that a better method could remove.
# - **Use several seeds, in pairs.** Each seed has its own training episodes, first weights and test
#   questions. Both rivals get the same ones, and we take their difference seed by seed.

# %%
small = fb.Shape(width=48, hidden=96)
recipe = fb.Recipe(steps=steps, batch=48, rate=0.025, average=20, anneal=True, shape=small)
seeds = range(seed, seed + runs)


def score(model, seed):
    unseen = world.sample(300, seed=1000 + seed)
    return fb.excess(model, exact, unseen, snippets=300, seed=seed)


def trial(scheme, recipe):
    """The excess, with a row for each seed and a column for each task."""
    rows = []
    for seed in seeds:
        data = world.sample(500, seed=seed)
        model = fb.train(data, scheme, recipe=recipe, seed=seed, progress=False)
        rows.append(score(model, seed))
    table = pd.DataFrame(rows, index=seeds)
    table["mean"] = table.mean(axis=1)
    return table


baseline = trial("random", recipe)
new_mask = trial(random_autoregressive, recipe)


# %% [markdown]
# A rival's **gain** is the baseline's excess minus its own, so a positive gain is good. As in
# *Which claims hold?*, we give the mean gain a 95% interval, by Student's *t*.


# %%
def gains(rival):
    differences = baseline - rival
    gain = differences.mean()
    margin = stats.t.ppf(0.975, runs - 1) * differences.sem()
    return pd.DataFrame({"gain": gain, "low": gain - margin, "high": gain + margin})


mask_gains = gains(new_mask)

# %% tags=["remove-input"]
# Figure: the gains of the new mask
figure = plots.intervals({"": mask_gains}, "gain in nats: to the right, the new mask is better")
figure.axes[0].set_ylabel("task", size=9)
figure.axes[0].locator_params(axis="x", nbins=8)
show(
    figure,
    "building-mask",
    live=True,
    caption=f"""The gain of random autoregressive masks over random masks, on each of the paper's tasks and
    on their mean. A line is a 95% interval over {runs} seeds, and a dot is filled if its interval excludes zero.""",
    alt="A dot with an interval for each task. The dots for future and bc lie to the right of zero, and those for past, forward and inverse lie well to the left.",
)

# %% tags=["remove-input", "nbval-ignore-output"]
# Text: what the new mask gains and loses
shipped = score(fb.load("doorkey"), seed).mean()
gain = mask_gains.gain
say(
    f"""
    The new mask is better at some questions and worse at others. It gains {gain["future"]:.2f} nats on
    `future` and {gain["bc"]:.2f} on `bc`, the cloning task. Both show an episode up to some place, just as the mask does.
    It loses {-gain["past"]:.2f} on `past`, {-gain["forward"]:.2f} on `forward` and {-gain["inverse"]:.2f} on `inverse`. Those three often
    show nothing but late steps, which the new mask seldom shows. Over all
    eight tasks the mean excess rises from {baseline["mean"].mean():.2f} to {new_mask["mean"].mean():.2f} nats.
    So which mask is better depends on what you will ask.

    Our recipe is tiny, so that a run takes seconds, and that has a price. The model `"doorkey"` that comes
    with the library is larger and was trained for longer, and its mean excess is {shipped:.2f}. The figure
    tells you which mask learns more *on this budget*, and the order may change on a larger one. Raise `steps`
    before you rely on it. Our trial also does not test the claims of Wu et al., which are about control with real-valued
    states.
    """,
    holds=gain[["future", "bc"]].min() > 0
    and gain[["past", "forward", "inverse", "mean"]].max() < -0.05
    and shipped < baseline["mean"].mean(),
)


# %% [markdown]
# ## Your own backbone
#
# The **backbone** is the part of the network that lets the timesteps inform each other. It can be any torch
# module that takes an array `[batch, steps, width]` and gives one of the same shape. The library keeps
# the embedding before it, the predictions after it, the loss and the training loop.
#
# The rules of DoorKey only ever join one step to the next, so perhaps attention is more than we need. In
# each layer of this backbone, a step sees only itself and its two neighbours. That is a **convolution** over time.


# %%
class Neighbours(nn.Module):
    def __init__(self, shape, context):
        super().__init__()
        self.layers = nn.ModuleList()
        for _ in range(shape.layers):
            up = nn.Linear(3 * shape.width, shape.hidden)
            down = nn.Linear(shape.hidden, shape.width)
            self.layers.append(nn.Sequential(nn.LayerNorm(3 * shape.width), up, nn.ReLU(), down))

    def forward(self, x):
        for layer in self.layers:
            padded = nn.functional.pad(x, (0, 0, 1, 1))  # a step of zeros at each end
            x = x + layer(torch.cat([padded[:, :-2], x, padded[:, 2:]], -1))
        return x


local = replace(recipe, shape=replace(small, backbone=Neighbours))
backbone_gains = gains(trial("random", local))

# %% tags=["remove-input"]
# Figure: the gains of the new backbone
figure = plots.intervals({"": backbone_gains}, "gain in nats: to the right, Neighbours is better")
figure.axes[0].set_ylabel("task", size=9)
figure.axes[0].locator_params(axis="x", nbins=8)
show(
    figure,
    "building-backbone",
    live=True,
    caption=f"""The gain of `Neighbours` over the transformer, with random masks and the same recipe. A line is a
    95% interval over {runs} seeds, and a dot is filled if its interval excludes zero.""",
    alt="A dot with an interval for each task. The dot for forward lies well to the right of zero, and those for future and past lie well to the left.",
)

# %% tags=["remove-input", "nbval-ignore-output"]
# Text: what the new backbone gains and loses
some_data = world.sample(100, seed=seed)
brief = {
    name: fb.train(some_data, "random", recipe=each, steps=1, progress=False)
    for name, each in {"transformer": recipe, "Neighbours": local}.items()
}
weights = {name: sum(w.numel() for w in model.parameters()) for name, model in brief.items()}
gain = backbone_gains.gain
say(
    f"""
    The two networks are of about one size, with {weights["Neighbours"]:,} weights for `Neighbours` and
    {weights["transformer"]:,} for the transformer. `Neighbours` gains {gain["forward"]:.2f} nats on `forward`,
    where all the evidence lies one step away. But two layers carry news only two steps, so it loses
    {-gain["future"]:.2f} on `future` and {-gain["past"]:.2f} on `past`, where the evidence may lie nine steps away.
    The means of all eight tasks differ by only {abs(gain["mean"]):.2f}, which hides both effects, so look at the tasks one by one.
    """,
    holds=gain["forward"] > 0.05
    and gain[["future", "past"]].max() < -0.05
    and abs(gain["mean"]) < 0.15
    and abs(weights["Neighbours"] / weights["transformer"] - 1) < 0.1,
)

# %% [markdown]
# One recipe is fair only if it suits both rivals. For a paper, try the same few learning rates for each, and
# compare their best. A model with your backbone can be queried and saved like any other. Its file holds
# no code, so read it back with `fb.load(path, backbone=Neighbours)`.
#
# ## What does it know?
#
# No token says whether the agent holds the key. That fact is a relation between two tokens: the key is held when its cell
# is the agent's cell. Does the network work it out?
#
# A **probe** is a simple classifier that tries to read a fact from a network's **hidden states**, which are the
# vectors that pass between its layers ([Alain and Bengio, 2016](https://arxiv.org/abs/1610.01644 "alain2016probes")). They have
# nothing to do with the states that a mask hides.
# We ask whether the key is held at step 3, and set the network two problems. In the easy one, it is shown
# every state. In the hard one, it is shown only the first state and the actions, and must follow the agent's moves
# for itself.
#
# What a predictor is shown is called **evidence**. Its `tokens` are an array `[episodes, steps, factors]`, with NaN for
# all that is hidden. An empty `Query` gives evidence that shows nothing, and we fill in the rest.

# %%
episodes = world.sample(2000, seed=seed + 2000)
true_tokens = np.stack([episodes[name] for name in world.schema.names], -1)  # agent, key, action
holds_key = episodes["agent"][:, 3] == episodes["key"][:, 3]
nothing = fb.Query().evidence(world.schema, 10)

easy = nothing.repeat(len(episodes))
easy.tokens[:, :, :2] = true_tokens[:, :, :2]

hard = nothing.repeat(len(episodes))
hard.tokens[:, 0, :2] = true_tokens[:, 0, :2]
hard.tokens[:, :, 2] = true_tokens[:, :, 2]

# %% [markdown]
# `model.inspect` gives the hidden states after the embedding and after each layer. Our probe is a linear
# function, fitted by least squares on half of the episodes and tested on the other half. We probe `"doorkey-best"`,
# the stronger of the library's two DoorKey models.
#
# A probe can also succeed by its own efforts, since even a random network mixes its inputs in useful ways. So we need
# a **control**: a network of the same shape that has learned nothing. One training step at a negligible rate gives us that.

# %%
best = fb.load("doorkey-best")
idle = fb.Recipe(steps=1, rate=1e-9, shape=best.shape)
untrained = fb.train(episodes, "random", recipe=idle, seed=seed, progress=False)


def probe(vectors, facts):
    """The share of unseen facts that a linear function of the vectors gets right."""
    inputs = np.column_stack([vectors, np.ones(len(vectors))])
    half = len(facts) // 2
    weights = np.linalg.pinv(inputs[:half], rcond=1e-4) @ facts[:half]
    guesses = inputs[half:] @ weights > 0.5
    return np.mean(guesses == facts[half:])


def by_layer(model, evidence):
    hidden = model.inspect(evidence).hidden  # [episodes, layers + 1, steps, width]
    return [probe(hidden[:, layer, 3], holds_key) for layer in range(hidden.shape[1])]


accuracy = {}
for problem, evidence in {"easy": easy, "hard": hard}.items():
    accuracy[problem] = pd.DataFrame(
        {"trained": by_layer(best, evidence), "untrained": by_layer(untrained, evidence)}
    )

# %% tags=["remove-input"]
# Figure: the probe's accuracy at each layer
tested = holds_key[len(holds_key) // 2 :]
panels = {
    "Easy: every state is shown": 100 * accuracy["easy"],
    "Hard: the first state and the actions": 100 * accuracy["hard"],
}
show(
    plots.lines(panels, "layer (0 is the embedding)", "right answers, %", height=2.8),
    "building-probe",
    live=True,
    caption=f"""How often a linear probe tells whether the key is held at step 3, in {len(tested):,} unseen
    episodes. Always saying yes would be right in {tested.mean():.0%}. Exact inference is always right, in both problems.""",
    alt="Two panels of accuracy by layer. In the easy problem, both networks come near 100%. In the hard one, the trained network climbs well above the untrained one.",
)

# %% tags=["remove-input", "nbval-ignore-output"]
# Text: what the probes show
on_easy = accuracy["easy"].iloc[-1]
on_hard = accuracy["hard"].iloc[-1]
say(
    f"""
    In the easy problem, the probe of the last layer is right in {on_easy.trained:.0%} of episodes. That looks like a
    discovery, until we see that the untrained network gives {on_easy.untrained:.0%}. Even a random layer mixes the two
    tokens well enough for a probe to compare them. The hard problem tells the networks apart: the trained one gives
    {on_hard.trained:.0%}, and the untrained one {on_hard.untrained:.0%}. So training has taught the network to work out
    much of what the actions did. A probe shows only that a fact can be read, however. To show that the network
    *uses* the fact, you would have to change the hidden state and see the predictions change.
    """,
    holds=on_easy.min() > 0.88 and on_hard.trained > on_hard.untrained + 0.08,
)

# %% [markdown]
# ## FlexiBiT is a masked diffusion model
#
# ### Three losses that are nearly one
#
# Say that an episode has $D$ tokens. Hide $m$ of them, chosen at random, and let $\ell_m$ be the network's mean
# cross-entropy on one hidden token. Three kinds of model are trained on the same losses, $\ell_1$ to $\ell_D$.
#
# An **any-order autoregressive model** ([Uria et al., 2014](https://arxiv.org/abs/1310.1757 "uria2014deep");
# [Hoogeboom et al., 2022](https://arxiv.org/abs/2110.02037 "hoogeboom2022autoregressive")) puts the tokens in a random order, and
# predicts each from those before it. It predicts the first with $D$ hidden, the second with $D - 1$ hidden, and so on. So its
# loss for a whole episode is
#
# $$L_\text{any order} = \sum_{m=1}^{D} \ell_m.$$
#
# A **masked diffusion model** ([Sahoo et al., 2024](https://arxiv.org/abs/2406.07524 "sahoo2024simple");
# [Shi et al., 2024](https://arxiv.org/abs/2406.04329 "shi2024simplified")) learns to undo a process that hides more and more
# tokens. In its simplest form, it draws a rate $r$ between 0 and 1, hides each token with that chance, adds up the cross-entropies of the hidden tokens,
# and divides by $r$. The number hidden is binomial, with chances $P(m \mid r)$, and the integral of $P(m \mid r) / r$ is $1/m$. So
#
# $$L_\text{diffusion} = \sum_{m=1}^{D} m \, \ell_m \int_0^1 \frac{P(m \mid r)}{r} \, dr = \sum_{m=1}^{D} \ell_m.$$
#
# **FlexiBiT** draws its rate in the same way, but does not divide by it. Every $m$ is then equally likely, as
# *Tasks as masks* showed, and all of a factor's hidden tokens in a batch count the same. So
#
# $$L_\text{FlexiBiT} \;\propto\; \sum_{m=1}^{D} m \, \ell_m.$$
#
# Only the weights differ. One predictor makes every $\ell_m$ as small as it can be, namely the true posterior, so all three
# losses have the same target. The weights only decide where an imperfect network spends its effort. (The paper also hides the agent and the key together, and sometimes shows the return. That
# changes which questions are practised, but not their right answers.)
#
# ### A decoder that draws several tokens in a pass
#
# So we can borrow the way in which those models generate. Start with all 30 tokens hidden. In each **pass**, run the
# predictor, draw a value for every hidden token, and keep some of the draws. With one token kept in each pass, this is the chain
# rule. Keeping more saves passes, but tokens that are drawn together cannot take account of each other. For example, the agent and
# the key never start on the same cell, yet two separate draws put them there one time in eight.
#
# The decoder takes a `rule` that says which draws to keep. It treats an episode as one row of 30 tokens. Its last argument,
# `forced`, replaces the draws by given tokens, and we will need it later.


# %%
def probabilities(beliefs):
    """[episodes, 30, 16]. An action has only four labels, so zeros fill up its row."""
    actions = np.pad(beliefs["action"], [(0, 0), (0, 0), (0, 12)])
    return np.stack([beliefs["agent"], beliefs["key"], actions], 2).reshape(-1, 30, 16)


def draw(p):
    cumulative = p.cumsum(-1)
    thresholds = rng.random((len(p), 30, 1)) * cumulative[..., -1:]
    return (cumulative < thresholds).sum(-1)


def decode(predict, rule, start=nothing, forced=None):
    """The episodes, and for each token, the pass that kept it and the chance that it had."""
    evidence = start.repeat(samples)
    tokens = evidence.tokens.reshape(samples, 30)  # a view: writing to it changes the evidence
    passes = np.zeros(tokens.shape, int)
    chances = np.ones(tokens.shape)
    while np.isnan(tokens).any():
        p = probabilities(predict(evidence))
        drawn = draw(p) if forced is None else forced
        chance = np.take_along_axis(p, drawn[..., None], -1)[..., 0]
        entropy = special.entr(p).sum(-1)
        keep = rule(np.isnan(tokens), entropy, chance)
        tokens[keep] = drawn[keep]
        chances[keep] = chance[keep]
        passes[keep] = passes.max() + 1
    return evidence, passes, chances


# %% [markdown]
# Here are four rules. The first three keep a fixed number of tokens in each pass.
#
# - **At random** is how an any-order model chooses.
# - **Least entropy** keeps the tokens that the predictor is surest about. The **entropy** of a distribution,
#   $-\sum p \ln p$, is 0 if one value is certain, and grows as the distribution spreads out.
# - **Likeliest draws** keeps the draws that had the highest chances. This is the heart of the decoder of MaskGIT
#   ([Chang et al., 2022](https://arxiv.org/abs/2202.04200 "chang2022maskgit")), which also adds noise for variety, and keeps more tokens in later passes.
# - **All sure, and one more** keeps every token whose entropy is next to nothing, and also the one with the *most* entropy.


# %%
def lowest(scores, hidden, count):
    """Mark the hidden tokens with the lowest scores. The earlier token wins a tie."""
    scores = np.where(hidden, scores.round(6), np.inf)
    ranks = scores.argsort(kind="stable").argsort()
    return hidden & (ranks < count)


def at_random(hidden, entropy, chance, count):
    return lowest(rng.random(hidden.shape), hidden, count)


def least_entropy(hidden, entropy, chance, count):
    return lowest(entropy, hidden, count)


def likeliest_draws(hidden, entropy, chance, count):
    return lowest(-chance, hidden, count)


def sure_and_one_more(hidden, entropy, chance):
    is_sure = hidden & (entropy < 0.01)
    return is_sure | lowest(-entropy, hidden, 1)


# %% [markdown]
# ### What speed costs
#
# When a language model writes nonsense in few passes, either the network or the decoder may be at fault, and nobody has the
# true distribution of text to settle which. We do have the true distribution of episodes. With exact inference as the
# predictor, every fault is the decoder's. We then repeat each trial with `"doorkey-best"`. The decoder may
# show it the agent without the key, and unlike the paper's model, it has been trained for that.
#
# `exact.posterior` gives the true log-probability of an episode, and that yields two measures. An episode is **valid** if its
# probability is above zero, so that the world could have made it. For **variety**, we take the mean **surprise**, $-\ln p$, of the valid
# episodes. A decoder that keeps to a few common episodes has less surprise than the teacher does.


# %%
def predict_exactly(evidence):
    """Unlike exact.predict, this goes on after the draws have become impossible."""
    beliefs, _ = exact.posterior(evidence)
    return beliefs


def measure(predict, rule):
    evidence, passes, _ = decode(predict, rule)
    _, log_p = exact.posterior(evidence)
    is_valid = np.isfinite(log_p)
    return {
        "passes": passes.max(1).mean(),
        "valid": is_valid.mean(),
        "surprise": -log_p[is_valid].mean() if is_valid.sum() >= 20 else np.nan,
        "distinct": len(np.unique(evidence.tokens[is_valid], axis=0)),
    }


predictors = {"Exact inference": predict_exactly, "The network": best.predict}
rules = {"at random": at_random, "least entropy": least_entropy, "likeliest draws": likeliest_draws}
rows = []
for who, predict in predictors.items():
    for name, rule in rules.items():
        for count in 30, 6, 3, 2, 1:
            rows.append({"who": who, "rule": name} | measure(predict, partial(rule, count=count)))
    rows.append(
        {"who": who, "rule": "all sure, and one more"} | measure(predict, sure_and_one_more)
    )
trials = pd.DataFrame(rows)

# %% tags=["remove-input"]
# Figure: validity and variety against passes
whole = nothing.repeat(len(episodes))
whole.tokens[:] = true_tokens
surprises = -exact.posterior(whole)[1]
teacher_surprise = surprises.mean()
SURE = "all sure, and one more"
panels = {}
for column, title in {"valid": "validity", "surprise": "variety"}.items():
    for who in predictors:
        table = trials[trials.who == who].pivot(index="passes", columns="rule", values=column)
        table = table[[*rules, SURE]]
        if column == "valid":
            table = 100 * table
        else:
            table["exact samples of the teacher"] = teacher_surprise
        panels[f"{who}: {title}"] = table
labels = ["valid episodes, %", "", "mean surprise, nats", ""]
figure = plots.lines(panels, "passes", labels, columns=2, height=5.2)
for ax, limits in zip(figure.axes, [(-4, 104), (-4, 104), (10, 17), (10, 17)], strict=True):
    ax.set(xlim=(0, 31), ylim=limits)
    ax.lines[3].set(markersize=9, zorder=3)  # the rule with a single point
show(
    figure,
    "building-passes",
    live=True,
    caption=f"""Validity and variety against the mean number of passes. Each point stands for {samples} episodes, so
    a share is good to about {100 / samples**0.5:.0f} points either way. A mean surprise is good to about {2 * surprises.std() / samples**0.5:.1f} nats
    if all are valid, and it is left out if fewer than 20 are.""",
    alt="Four panels. With exact inference, three rules climb from no valid episodes in one pass to all in thirty, and the fourth has all valid in about twelve. The network's curves are lower at thirty passes. With both predictors, keeping the likeliest draws gives much less surprise than the teacher has.",
)

# %% tags=["remove-input", "nbval-ignore-output"]
# Text: what the curves show
by_exact = trials[trials.who == "Exact inference"].set_index(["rule", "passes"]).sort_index()
by_network = trials[trials.who == "The network"].set_index(["rule", "passes"]).sort_index()
in_ten = by_exact.valid.xs(10, level="passes")
slowly = by_exact.xs(30, level="passes")
network_slowly = by_network.valid.xs(30, level="passes")
sure = by_exact.loc[SURE].reset_index().iloc[0]
network_sure = by_network.loc[SURE].reset_index().iloc[0]
say(
    f"""
    Start at the top left, where the predictor is perfect. With one token in each of 30 passes, every episode is valid. With three
    tokens in each of 10 passes, only {in_ten["at random"]:.0%} are valid if the three are chosen at random. Choosing the three with the least
    entropy sounds safer, but it gives {in_ten["least entropy"]:.0%}. Entropy says how unsure each token is by itself, and says
    nothing of whether the three depend on each other.

    The triangle is the fourth rule, *all sure, and one more*, which gives {sure.valid:.0%} in {sure.passes:.0f} passes. A token that is certain depends on no other, so any number of those can be
    kept at no cost. The one real draw in each pass goes to the most uncertain token, which often settles several more.

    The lower left panel shows another way to fail. Keeping the likeliest draws is always valid in 30 passes, but its episodes have
    {slowly.surprise["likeliest draws"]:.1f} nats of surprise, where the teacher's have {teacher_surprise:.1f}. Only {slowly.distinct["likeliest draws"]} of the {samples} are
    distinct, against {slowly.distinct["at random"]} in a random order. This rule looks at a draw before it decides, so an unlikely value
    is usually thrown away and drawn again.

    On the right, the network adds errors of its own. Even in 30 passes, only {network_slowly["at random"]:.0%} of its episodes are valid in a random order.
    That is fewer than in *How close to Bayes?*, where it decodes forwards or weighs several proposals. The fourth
    rule gives {network_sure.valid:.0%} in {network_sure.passes:.0f} passes: it saves passes still, but cannot mend the network's mistakes. Keeping the likeliest draws gives {network_slowly["likeliest draws"]:.0%} in 30,
    since it throws away the network's rare mistakes along with the teacher's rare moves. Judged by validity alone, the
    rule with the least variety would be the winner.
    """,
    holds=(slowly.valid == 1).all()
    and in_ten["least entropy"] + 0.1 < in_ten["at random"] < 0.7
    and sure.valid > 0.98
    and sure.passes < 15
    and slowly.surprise["likeliest draws"] < teacher_surprise - 2
    and max(network_slowly["at random"], network_sure.valid) < 0.85
    and network_slowly.idxmax() == "likeliest draws",
)

# %% [markdown]
# Here is the fourth rule at work on one episode, with exact inference.

# %% tags=["hide-input"]
# Code: a frame for each pass of one episode
from matplotlib.backends.backend_agg import FigureCanvasAgg

from flexibit.plots.style import BLUE, GREY, INK, PALE, Sheet, centred, name_rows, square, styled

decoded, passes, _ = decode(predict_exactly, sure_and_one_more)
episode = decoded.tokens[0]
kept_in = passes[0].reshape(10, 3)


@styled
def frame(done):
    """The episode after so many passes."""
    evidence = nothing.repeat(1)
    evidence.tokens[0] = np.where(kept_in <= done, episode, np.nan)
    entropy = special.entr(probabilities(exact.predict(evidence))).sum(-1).reshape(10, 3)
    sheet = Sheet([f"After pass {done} of {kept_in.max()}" if done else "At the start"], None, 2.3)
    (ax,) = sheet.axes
    for (t, row), when in np.ndenumerate(kept_in):
        label = str(world.schema.factors[row].label(episode[t, row]))
        if when > done:
            square(ax, (t, row), 0.92, fc="w", ec=GREY, ls=":")
            centred(ax, (t, row), f"{entropy[t, row]:.2f}", c=GREY, style="italic")
        elif when == done:
            square(ax, (t, row), 0.92, fc=BLUE, ec=BLUE)
            centred(ax, (t, row), label, c="w", weight="bold")
        else:
            square(ax, (t, row), 0.92, fc=PALE, ec=GREY)
            centred(ax, (t, row), label, c=INK)
    name_rows(ax, world.schema.names)
    ax.set(xlim=(-0.5, 9.5), xticks=range(10), xlabel="timestep", ylabel="factor")
    canvas = FigureCanvasAgg(sheet.figure)
    canvas.draw()
    return np.array(canvas.buffer_rgba())[..., :3]


frames = [frame(done) for done in range(kept_in.max() + 1)]

# %% tags=["remove-input"]
# Figure: an episode being unmasked
animate(
    [picture for picture in frames for _ in range(4)],  # time to read each one
    "building-unmasking",
    caption="""An episode being unmasked. A dotted box is a hidden token, and its number is its entropy in nats. The dark
    boxes were kept in the latest pass. The next pass will keep every token at 0.00, and the one with the largest number.""",
    alt="A grid of three factors by ten timesteps fills up, pass by pass. Each draw lowers the entropies of the hidden tokens, and those that reach zero are filled in together.",
)

# %% [markdown]
# ### The cost in nats
#
# Validity and variety each catch one kind of fault. The **KL divergence** from the true distribution $p$ to the decoder's
# distribution $q$ catches every kind. It is the mean of $\ln p(x) - \ln q(x)$ over the teacher's episodes $x$, and it is 0 only
# if the two distributions are the same.
#
# To find $q(x)$, we force the decoder to draw the tokens of $x$, and multiply the chances that it gave them. That works for
# any rule that does not look at the draws, which excludes only the likeliest draws. Where the order is random, we get
# the mean divergence of a single order, which is at least that of the decoder as a whole.

# %% tags=["nbval-ignore-output"]
teachers = nothing.repeat(samples)
teachers.tokens[:] = true_tokens[:samples]
_, true_log_p = exact.posterior(teachers)
forced = true_tokens[:samples].reshape(samples, 30).astype(int)


def divergence(predict, rule):
    _, _, chances = decode(predict, rule, forced=forced)
    return np.mean(true_log_p - np.log(chances).sum(1))


decoders = {
    "all 30 at once": partial(at_random, count=30),
    "three, at random": partial(at_random, count=3),
    "three, by least entropy": partial(least_entropy, count=3),
    "one, at random": partial(at_random, count=1),
    "all sure, and one more": sure_and_one_more,
}
costs = pd.DataFrame(index=list(decoders))
for who, predict in predictors.items():
    costs[who] = [divergence(predict, rule) for rule in decoders.values()]
costs.clip(lower=0).round(2)  # a cost of zero may come out a hair below it

# %% tags=["remove-input", "nbval-ignore-output"]
# Text: whose fault it is
of_decoder = costs["Exact inference"]
of_both = costs["The network"]
say(
    f"""
    These are nats for each episode, averaged over {samples} episodes. The first column is the cost of the decoder alone. It is 0 for one token in
    each pass, as the chain rule says it must be, and the fourth rule matches that in far fewer passes. The second column adds the network's
    error. With one token in each pass, that error is the whole cost, {of_both["one, at random"]:.1f} nats, which is also how far
    $L_\\text{{any order}}$ lies above its least possible value. With three tokens by least entropy the cost is {of_both["three, by least entropy"]:.1f}, and a perfect network would still pay
    {of_decoder["three, by least entropy"]:.1f}. There, a better rule is worth more than a perfect network.
    """,
    holds=abs(of_decoder["one, at random"]) < 1e-6
    and abs(of_decoder[SURE]) < 0.005
    and of_both["three, by least entropy"] - of_both[SURE]
    > of_both["three, by least entropy"] - of_decoder["three, by least entropy"],
)

# %% [markdown]
# DoorKey's moves are certain, so many of its tokens are fixed by the others. Where fewer tokens are fixed, the fourth rule
# saves fewer passes. What carries over is the method: try a decoder on a perfect predictor first. `fb.Tables` lets you do
# so in a noisier world of your own.
#
# ## Summary
#
# - A new mask is a function, and a new backbone is a module. Compare either with its rival on one recipe and several
#   paired seeds, by the excess on each task.
# - A probe means little until you have run it on an untrained network too.
# - Random masking trains a masked diffusion model, up to the weights in the loss.
# - Tokens that are drawn in one pass cannot take account of each other, and even a perfect predictor pays for that. Exact inference tells the
#   decoder's error from the network's.
#
# ## Exercises
#
# **1.** Suppose that you had run only one seed. On which task could the choice of seed have changed the new mask's gain the
# most, and by how much?

# %% tags=["hide-cell", "nbval-ignore-output"]
# Solution: the range of the gains over the seeds
differences = baseline - new_mask
task = (differences.max() - differences.min()).idxmax()
say(f"""
It is `{task}`, where the gain runs from {differences[task].min():.2f} to {differences[task].max():.2f} nats in these {runs} seeds.
One seed would give you one number from that range, with no hint of how wide the range is.
""")

# %% [markdown]
# **2.** With two layers, `Neighbours` should carry news only two steps. Check that with `inspect`: show a goal at step 9, and
# find the steps whose last hidden state changes.

# %% tags=["hide-cell"]
# Solution: compare the hidden states with and without the goal
model = fb.train(episodes, "random", recipe=local, steps=5, progress=False)
goal = fb.Query(agent={9: (4, 2)}, key={9: (4, 2)}).evidence(world.schema, 10)
change = model.inspect(goal).hidden[0, -1] - model.inspect(nothing).hidden[0, -1]
reached = np.flatnonzero(abs(change).max(1) > 1e-5)
say(
    f"""
    The goal reaches only steps {reached.min()} to {reached.max()}. However long this network is trained, a goal at the last
    step cannot affect its first action. It would need nine layers for that, where attention needs one.
    """,
    holds=reached.tolist() == [7, 8, 9],
)

# %% [markdown]
# **3.** The decoder can start from any evidence. Give it the query of the paper's Figure 5, `fb.paper.FIGURE_5`, and exact
# inference. With one token in each pass, how many different paths does the agent take in a random order, and how many by the likeliest draws?

# %% tags=["hide-cell", "nbval-ignore-output"]
# Solution: count the distinct paths
start = fb.paper.FIGURE_5.evidence(world.schema, 10)
paths = {}
for rule in at_random, likeliest_draws:
    decoded, _, _ = decode(predict_exactly, partial(rule, count=1), start)
    paths[rule] = len(np.unique(decoded.tokens[:, :, 0], axis=0))
say(
    f"""
    Among {samples} episodes, a random order gives {paths[at_random]} different paths, and the likeliest draws give
    {paths[likeliest_draws]}. A planner that wanted several routes to choose from would get very few from the second rule.
    """,
    holds=paths[at_random] > 3 * paths[likeliest_draws],
)
