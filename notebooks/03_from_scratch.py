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
# # FlexiBiT from scratch
#
# What does it take to build a network that answers any mask? About a hundred lines of plain torch,
# and all of them are on this page. We turn tokens into vectors, hide some at random, write the
# transformer and its loss, and train it for about a minute. Then we ask it for something that it was
# never trained to do, and look at where its attention goes.
#
# The library supplies only the world, the exact answers to check against, and the pictures. Near the
# end, a ten-line wrapper lets its tools score our network and run it in the world.
#
# To run this chapter, go to your copy of the repository, with Python 3.14 or later. Run
# `pip install ".[notebooks]"`, and then `jupyter lab notebooks`.

# %% tags=["parameters"]
seed = 0
episodes = 500
steps = 2000

# %%
import numpy as np
import pandas as pd
import torch
import torch.nn.functional as F
from torch import nn

import flexibit as fb
from flexibit import plots
from flexibit.book import say, show

# %% [markdown]
# ## One vector for each step
#
# An episode of *The DoorKey world* has ten steps, and each step has three tokens: the agent's cell,
# the key's cell and the action. A token is the number of its label. The 16 cells are numbered down
# each column in turn, so (1, 1) is 0 and (2, 4) is 7. The actions `right`, `down`, `left` and `up`
# are 0 to 3. Here is the first episode, with a row for each factor.

# %%
torch.manual_seed(seed)
world = fb.DoorKey()
data = world.sample(episodes, seed=seed)

SIZES = {"agent": 16, "key": 16, "action": 4}
all_tokens = torch.tensor(np.stack([data[name] for name in SIZES], -1)).float()  # [episodes, 10, 3]
all_returns = torch.tensor(data.returns).float()  # [episodes]
all_tokens[0].T


# %% [markdown]
# We write a token **one-hot**: as a row of zeros, one for each label, with a 1 at its own. A hidden
# token is NaN, which equals no label, so its row stays all zeros. The paper stacks the tokens of a
# step into one vector, so that the transformer has ten positions to relate and not thirty:
#
# $$x_t = [\,\text{agent}_t,\ \text{key}_t,\ \text{action}_t,\ \text{return}\,].$$
#
# The return takes two more numbers, which are the same at every step: whether it is shown, and its
# value, scaled to lie roughly between −2 and 2. That makes 16 + 16 + 4 + 2 = 38 numbers a step.


# %%
def one_hots(tokens):
    """For each factor, [batch, 10, labels]."""
    return [tokens[..., [f]] == torch.arange(size) for f, size in enumerate(SIZES.values())]


def encode(tokens, returns):
    is_shown = ~returns.isnan()
    scaled = ((returns - 3) / 3).nan_to_num()
    return_inputs = torch.stack([is_shown, scaled], -1)  # [batch, 2]
    at_every_step = return_inputs[:, None].expand(-1, 10, -1)
    return torch.cat([*one_hots(tokens), at_every_step], -1)


encode(all_tokens, all_returns).shape


# %% [markdown]
# ## A random mask
#
# Each episode draws its own rate between 0 and 1, for the reason given in *Tasks as masks*, and hides
# each state and each action with that chance. The agent and the key make up one state, so they share
# a coin. The return is hidden half of the time.


# %%
def hide(tokens, returns):
    rate = torch.rand(len(tokens), 1, 1)
    coins = torch.rand(len(tokens), 10, 2)[..., [0, 0, 1]]
    hides_return = torch.rand(len(tokens)) < 0.5
    seen = tokens.masked_fill(coins < rate, torch.nan)
    seen_returns = returns.masked_fill(hides_return, torch.nan)
    return seen, seen_returns


seen, seen_returns = hide(all_tokens[:4], all_returns[:4])

# %% tags=["remove-input"]
# Figure: four random masks
drawn = fb.Mask(~seen.isnan().numpy(), seen.isnan().numpy(), ~seen_returns.isnan().numpy())
grids = {
    f"Episode {i}": fb.Mask(drawn.shown[[i]], drawn.target[[i]], drawn.show_return[i])
    for i in range(4)
}
show(
    plots.mask_grid(world.schema, grids),
    "scratch-masks",
    caption="""Four draws of `hide`. Every hidden state and action is to be predicted. The return is
    only ever an input.""",
    alt="Four grids of tokens by timestep, each with a different share of its tokens hidden.",
)

# %% [markdown]
# ## The encoder
#
# The steps learn about each other through **attention**. From its vector, each step computes a
# *query* $q$, a *key* $k$ and a *value* $v$. (These are the transformer's own words. This key opens no
# door.) Step $t$ then takes a weighted mean of all the steps' values, with the most weight on those
# whose key matches its query:
#
# $$w_{ts} = \operatorname*{softmax}_s \frac{q_t \cdot k_s}{\sqrt{d}}, \qquad y_t = \sum_s w_{ts} \, v_s.$$
#
# Here $d$ is the length of a key, and the **softmax** turns any scores into weights that add up to 1, by
# taking $e$ to the power of each and dividing by the total. Eight **heads** do this side by side, each with its own eighth of
# the numbers, so that a step can look for several things at once.
#
# A language model forbids $s > t$. We do not, and that is all that **bidirectional** means: a goal at
# the last step can inform the action at the first.


# %%
class Attention(nn.Module):
    def __init__(self, width, heads=8):
        super().__init__()
        self.heads = heads
        self.qkv = nn.Linear(width, 3 * width)
        self.out = nn.Linear(width, width)

    def forward(self, x):
        qkv = self.qkv(x).unflatten(-1, (3, self.heads, -1))
        q, k, v = qkv.permute(2, 0, 3, 1, 4)  # each is [batch, heads, 10, d]
        scores = q @ k.mT / k.shape[-1] ** 0.5
        weights = scores.softmax(-1)
        self.weights = weights.detach()  # kept for a picture, later on
        by_head = weights @ v
        return self.out(by_head.transpose(1, 2).flatten(2))


# %% [markdown]
# A **layer** is attention, and then a small network that works on each step alone. Each of the two
# reads a normalised copy of the vector, and adds its result to the original. That keeps a stack of
# layers easy to train.


# %%
def norm(x):
    return F.layer_norm(x, x.shape[-1:])


class Layer(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.attend = Attention(width)
        self.up = nn.Linear(width, 4 * width)
        self.down = nn.Linear(4 * width, width)

    def forward(self, x):
        x = x + self.attend(norm(x))
        return x + self.down(self.up(norm(x)).relu())


# %% [markdown]
# A linear map turns each step's 38 inputs into its **embedding**, the vector that the layers work on.
# Attention is blind to order, so each timestep adds a learned vector of its own, its **position**.
# After two layers, a last linear map gives every label of every token a score, called a **logit**.
# The softmax of a token's logits is the network's distribution for it.


# %%
class FlexiBiT(nn.Module):
    def __init__(self, width=64, depth=2):
        super().__init__()
        labels = sum(SIZES.values())
        self.embed = nn.Linear(labels + 2, width)
        self.position = nn.Parameter(0.1 * torch.randn(10, width))
        self.layers = nn.Sequential(*(Layer(width) for _ in range(depth)))
        self.head = nn.Linear(width, labels)

    def forward(self, tokens, returns):
        """For each factor, logits [batch, 10, labels]."""
        x = self.embed(encode(tokens, returns)) + self.position
        x = self.layers(x)
        logits = self.head(norm(x))
        return logits.split(list(SIZES.values()), -1)


network = FlexiBiT()
print(f"{sum(weight.numel() for weight in network.parameters()):,} weights")


# %% [markdown]
# ## The loss
#
# The network pays $-\ln p$ for each hidden token, where $p$ is the probability that it gave to the
# true label. Shown tokens cost nothing, since copying them would teach it nothing. We average within
# each factor and add up the three:
#
# $$L = \sum_{\text{factors}} \; \operatorname*{mean}_{\text{hidden } x} \; -\ln p(x \mid \text{what is shown}).$$
#
# The way to pay least is to report the true probability of each label, given what is shown. So a
# network that lowers this loss over all masks is learning to do Bayesian inference.


# %%
def loss_of(network, tokens, returns):
    seen, seen_returns = hide(tokens, returns)
    loss = 0
    for f, logits in enumerate(network(seen, seen_returns)):
        hidden = seen[..., f].isnan()
        loss += F.cross_entropy(logits[hidden], tokens[..., f][hidden].long())
    return loss


# %% [markdown]
# ## The loop
#
# Each update takes 128 episodes, masks them afresh, and moves the weights a little with the AdamW
# optimiser. The learning rate rises for 50 updates and then falls to zero. The layers are big enough
# to learn a few hundred episodes by heart, so they get strong **weight decay**, which shrinks their
# weights at every update and leaves only what the data keep asking for.

# %%
outer = [network.position, *network.embed.parameters(), *network.head.parameters()]
groups = [{"params": outer}, {"params": network.layers.parameters(), "weight_decay": 1.2}]
optimiser = torch.optim.AdamW(groups, lr=0.008, betas=(0.9, 0.98))
schedule = torch.optim.lr_scheduler.LambdaLR(optimiser, lambda i: min((i + 1) / 50, 1 - i / steps))

losses = []
for _ in range(steps):
    rows = torch.randint(episodes, (128,))
    loss = loss_of(network, all_tokens[rows], all_returns[rows])
    optimiser.zero_grad()
    loss.backward()
    optimiser.step()
    schedule.step()
    losses.append(loss.item())

# %% tags=["remove-input"]
# Figure: the training loss
curve = pd.Series(losses).groupby(np.arange(steps) // 20 * 20 + 20).mean()
show(
    plots.lines(curve.to_frame(), "updates", "training loss, nats", height=2.4),
    "scratch-loss",
    live=True,
    caption="""The training loss, averaged over each 20 updates.""",
    alt="A curve that drops steeply in the first hundred updates and then falls slowly.",
)

# %% tags=["remove-input", "nbval-ignore-output"]
# Text: what the curve shows
say(
    f"""
    Guessing evenly among the labels would cost ln 16 + ln 16 + ln 4 = {np.log(1024):.1f} nats. The loss
    ends near {curve.iloc[-1]:.1f}. It could never reach 0, because the teacher moves at random and many
    masks show little. To see how much of the rest is the network's fault, we need the exact answers.
    """,
    holds=1 < curve.iloc[-1] < curve.iloc[0],
)


# %% [markdown]
# ## A question about a goal
#
# To ask a question, we fill in the tokens that we know and leave the others NaN. Suppose that the agent
# starts on (2, 4) with the key lying on (1, 3), and that at the last step it stands on (4, 2), key in
# hand. Where was it in between? One pass through the network answers for all the steps.


# %%
@torch.no_grad()
def infer(network, tokens, returns):
    """By factor, probabilities [batch, 10, labels]. A token that is shown is certain."""
    answers = {}
    for name, given, logits in zip(SIZES, one_hots(tokens), network(tokens, returns), strict=True):
        is_shown = given.any(-1, keepdim=True)
        answers[name] = torch.where(is_shown, given, logits.softmax(-1)).numpy()
    return answers


cell = world.layout.cells.index
question = torch.full((1, 10, 3), torch.nan)
question[0, 0, :2] = torch.tensor([cell((2, 4)), cell((1, 3))])
question[0, 9, :2] = cell((4, 2))
no_return = torch.tensor([torch.nan])
ours = infer(network, question, no_return)["agent"][0]

# %% [markdown]
# The library writes the same question as a `Query`, and `fb.marginals` gets the true answer from
# `fb.Exact`.

# %%
exact = fb.Exact(world)
goal = fb.Query(agent={0: (2, 4), 9: (4, 2)}, key={0: (1, 3), 9: (4, 2)})
truth = fb.marginals(exact, goal)["agent"]

# %% tags=["remove-input"]
# Figure: our answer above the exact one
show(
    plots.marginal_rows(world.layout, {"ours": ours, "exact": truth}, given=[0, 9]),
    "scratch-goal",
    live=True,
    caption="""Where the agent is at each step, given the first state and the last. On each board x runs
    across and y down. Grey is wall, the orange frame is the door and the green one the exit.""",
    alt="Two rows of ten boards. In both, the shading moves from the lower left up to the door and through it.",
)

# %% tags=["remove-input", "nbval-ignore-output"]
# Text: how the two rows compare
overlap = np.minimum(ours, truth).sum(1)[1:9].mean()
say(
    f"""
    Both rows go up the room and through the door, though nobody told the network what a door is. They are not the
    same: at an average hidden step, {overlap:.0%} of our probability lies
    where the exact answer has it.
    """,
    holds=0.5 < overlap < 0.99,
)


# %% [markdown]
# ## Making it a predictor
#
# The library's tools take any **predictor**: an object that is shown some tokens and gives a
# distribution for each. It needs a `schema`, which lists the factors and their labels; a `context`,
# the number of steps that it sees at once; and `partial_states`, which says whether it can be shown
# the agent without the key. Ours cannot, since the two always shared a coin.


# %%
class Ours:
    schema = world.schema
    context = 10
    partial_states = False

    def __init__(self, network):
        self.network = network

    def predict(self, evidence):
        tokens = torch.tensor(evidence.tokens).float()  # NaN where hidden, like ours
        returns = torch.tensor(evidence.return_to_go).float()
        return infer(self.network, tokens, returns)


# %% [markdown]
# Now `fb.excess` can score it on the paper's eight tasks, with episodes that it has not seen. A task's
# excess is the number of nats by which the network's loss lies above that of exact inference.

# %% tags=["nbval-ignore-output"]
unseen = world.sample(1000, seed=seed + 2000)
excess = fb.excess(Ours(network), exact, unseen, snippets=1000)
excess.to_frame("excess, nats").T.round(2)

# %% tags=["remove-input", "nbval-ignore-output"]
# Text: the mean excess
untrained = fb.excess(Ours(FlexiBiT()), exact, unseen, snippets=200).mean()
say(
    f"""
    The mean excess is **{excess.mean():.2f} nats**, where an untrained network has {untrained:.1f}. We never
    wrote down any of these eight tasks. Each is just a mask, and the network has learned to cope with
    masks in general.
    """,
    holds=excess.mean() <= 0.3,
)

# %% [markdown]
# ## A rollout
#
# A predictor can also act. In a **rollout**, it is shown the episode so far and the goal, and its
# likeliest action is taken. The world answers with the next state, and so on for ten steps.

# %%
episode = fb.rollout(Ours(network), world, goal)

# %% tags=["remove-input"]
# Figure: our rollout beside that of exact inference
walks = {"Ours": (episode, goal), "Exact": (fb.rollout(exact, world, goal), goal)}
show(
    plots.paths(world.layout, walks),
    "scratch-rollout",
    live=True,
    caption="""A rollout towards the goal (4, 2), by our network and by exact inference. An arrow is a
    move. A move into a wall leaves none.""",
    alt="Two boards, each with a path of arrows that starts at the bottom and fetches the key.",
)

# %% tags=["remove-input", "nbval-ignore-output"]
# Text: how often a rollout reaches its goal
goals = fb.queries_from(unseen.select(slice(300)), [0, 9])
reached = fb.rollout(Ours(network), world, goals).met.mean()
aimless = fb.rollout(Ours(network), world, fb.queries_from(unseen.select(slice(300)), [0]))
ends_there = [aimless[name][:, 9] == unseen[name][:300, 9] for name in ("agent", "key")]
by_luck = np.all(ends_there, 0).mean()
say(
    f"""
    Ours {"ends on the goal" if episode.met[0] else "misses the goal this time"}. One path proves little,
    so we also took the first and last states of {len(goals)} unseen episodes as starts and goals. The
    network arrives, at exactly the last step, in {reached:.0%} of them. Shown only the start, it ends
    there in {by_luck:.0%}.
    """,
    holds=reached > 2 * by_luck,
)

# %% [markdown]
# ## What the attention looks at
#
# We kept the weights $w_{ts}$, so we can see where each step gets its information. Show the states at
# steps 0, 3, 6 and 9 of the unseen episodes, hide all else, and average the first layer's weights over
# its heads and over the episodes.

# %%
waypoints = torch.full((len(unseen), 10, 3), torch.nan)
for f, name in enumerate(["agent", "key"]):
    waypoints[:, ::3, f] = torch.tensor(unseen[name][:, ::3])
infer(network, waypoints, torch.full((len(unseen),), torch.nan))
attention = network.layers[0].attend.weights.mean((0, 1)).numpy()

# %% tags=["remove-input"]
# Figure: the attention weights
names = [f"{t}\nshown" if t % 3 == 0 else str(t) for t in range(10)]
table = pd.DataFrame(attention, columns=names)
show(
    plots.heatmaps(
        {"": table}, "step looked at, s", "step that looks, t", ranges=[(0.05, 0.45)], height=3.6
    ),
    "scratch-attention",
    live=True,
    caption="""The first layer's mean attention. Each row adds up to 1, so even attention would be 0.1
    everywhere.""",
    alt="A ten by ten grid of weights, darkest in the columns of the shown steps and near the diagonal.",
)

# %% tags=["remove-input", "nbval-ignore-output"]
# Text: what the weights show
either_side = np.mean(
    [attention[t, t // 3 * 3] + attention[t, t // 3 * 3 + 3] for t in range(10) if t % 3]
)
say(
    f"""
    Read along the row of a hidden step, such as 4. Much of its weight goes to the shown steps on either
    side of it, 3 and 6. On average that pair gets {either_side:.0%} of a hidden step's attention, where an
    even spread would give it 20%. Exact inference does likewise: once the nearest state on each side is
    known, those further off tell it nothing more.
    """,
    holds=either_side > 0.35,
)

# %% [markdown]
# ## Summary
#
# - A step is one vector of one-hot tokens, and a hidden token is all zeros.
# - The network is an ordinary transformer encoder, in which every step may look at every other.
# - Cross-entropy on randomly hidden tokens is the only thing that it is trained on. Goals, cloning and
#   the other tasks come from what we choose to show it afterwards.
#
# *The model and a training run* turns to the library's own network, which has the same design.
#
# ## Exercises
#
# **1.** What are the positions worth? Set them to zero in a copy of the trained network, and measure
# its mean excess again.

# %% tags=["hide-cell", "nbval-ignore-output"]
# Solution: a network with no positions
orderless = FlexiBiT()
orderless.load_state_dict(network.state_dict() | {"position": torch.zeros_like(network.position)})
without = fb.excess(Ours(orderless), exact, unseen, snippets=300).mean()
say(
    f"""
    The mean excess rises from {excess.mean():.2f} to {without:.2f} nats. All hidden steps now have the
    same vector, so they all get the same answer, and the step before a shown state cannot be told from
    the step after it.
    """,
    holds=without > 2 * excess.mean(),
)

# %% [markdown]
# **2.** Has the network learned what a return means? Ask for a return of 0 and then of 7, drawing each
# action from its distribution, and compare what it earns.


# %% tags=["hide-cell", "nbval-ignore-output"]
# Solution: asking for a low return and a high one
def mean_return(wanted):
    query = fb.Query(return_to_go=wanted)
    return fb.rollout(Ours(network), world, query, n=300, greedy=False).returns.mean()


low = mean_return(0)
high = mean_return(7)
say(
    f"""
    Asked for 0 it earns {low:.1f} on average, and asked for 7 it earns {high:.1f}. The teacher's mean is
    {data.returns.mean():.1f}. So the return does steer it, in both directions.
    """,
    holds=low < data.returns.mean() < high,
)
