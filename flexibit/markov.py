"""Two ways to use the assumption that the recorded state is all that matters for what follows."""

from functools import partial

import numpy as np
import pandas as pd
from scipy.ndimage import gaussian_filter1d

from .chains import OVER, Chain, in_a_row
from .data.schema import Factor, whole
from .data.snippets import END, LAST, REWARD, TERMINATED, Snippets
from .data.trajectories import Trajectories
from .heads import Labels
from .predictor import BASIC, Abilities, Beliefs, heads_of, make_certain

MAX_COUNTS = 20_000_000
RETURN_WORK = 2_000_000
"""The transitions, once for each return so far, that a return is followed over."""
UNKNOWN = -2


def _distinct(
    data: Trajectories, factors: tuple[Factor, ...], purpose: str
) -> tuple[np.ndarray, np.ndarray]:
    """The combinations of these factors that occur, and which each step has, or ``UNKNOWN``."""
    for factor in factors:
        if factor.kind == "continuous":
            raise ValueError(f"{purpose} needs values that recur; {factor.name!r} is continuous")
    tokens = data.tokens[:, [data.schema.index(factor.name) for factor in factors]]
    known, at = ~np.isnan(tokens).any(1), np.full(len(tokens), UNKNOWN)
    values, at[known] = np.unique(tokens[known], axis=0, return_inverse=True)
    return values.astype(int), at


def _evened(situation: np.ndarray, choice: np.ndarray) -> np.ndarray:
    """Weights for observations that amount to a pseudo-count for each choice that was ever made.

    It is the pseudo-count with which each observation is best predicted from all the others.
    """
    pairs = pd.DataFrame({"situation": situation, "choice": choice}).assign(one=1)
    same = pairs.groupby(["situation", "choice"]).one.transform("size").to_numpy()
    by_situation = pairs.groupby("situation").choice
    total, options = (by_situation.transform(how).to_numpy() for how in ("size", "nunique"))
    priors = 2.0 ** np.arange(-6, 9)
    fits = [np.log((same - 1 + each) / (total - 1 + each * options)).sum() for each in priors]
    return 1 + priors[np.argmax(fits)] / same


def splice(
    data: Trajectories, episodes: int, *, smooth: bool = False, seed: int = 0
) -> Trajectories:
    """New episodes made of recorded steps: from each state, go on as any visit to it did.

    This is sound only if neither the agent nor the world has a memory, or a clock, that the state
    does not show. Every step keeps its own action, reward and next state.

    Args:
        data: episodes of one length, with categorical states and no gaps.
        episodes: how many to make.
        smooth: even out how often each start, and each action in a state, is chosen, by as much
            as best predicts a left-out step.
        seed: of the choices.

    Returns:
        The new episodes.
    """
    state, rng = _distinct(data, data.schema.states, "Splicing")[1], np.random.default_rng(seed)
    if (steps := data.lengths.min()) != data.lengths.max():
        raise ValueError(
            f"Splicing needs episodes of one length, and these run from {steps} to "
            f"{data.lengths.max()} steps"
        )
    if (state == UNKNOWN).any():
        raise ValueError("Splicing needs whole states, and these episodes have gaps")
    goes_on = data.timesteps < steps - 1
    # A last step needs no successor. If episodes end on a lone state, it is one of those.
    may_end = ~goes_on if data.observed_schema().final_state else np.ones_like(goes_on)

    weights, starts = np.ones(len(state)), state[data.offsets]
    if smooth:
        action = _distinct(data, data.schema.actions, "Smoothing")[1]
        weights = _evened(state, action)

    def any_visit(current: np.ndarray, usable: np.ndarray) -> np.ndarray:
        """For each state, the row of a random usable visit to it, or -1 if there is none."""
        rows = np.flatnonzero(usable)[np.argsort(state[usable], kind="stable")]
        first, last = (np.searchsorted(state[rows], current, side) for side in ("left", "right"))
        edges = np.append(0, weights[rows].cumsum())
        spots = edges[first] + rng.random(len(current)) * (edges[last] - edges[first])
        picks = np.searchsorted(edges, spots, "right") - 1
        return np.where(last > first, rows[np.minimum(picks, len(rows) - 1)], -1)

    walks, chances = np.empty((episodes, steps), int), _evened(0 * starts, starts)
    current = rng.choice(starts, episodes, p=chances / chances.sum() if smooth else None)
    for t in range(steps):
        walks[:, t] = any_visit(current, goes_on if t < steps - 1 else may_end)
        current = state[(walks[:, t] + 1) % len(state)]
    # A walk can reach a state that was never left. It gives way to a recorded episode.
    stuck = (walks < 0).any(1)
    walks[stuck] = rng.choice(data.offsets, stuck.sum())[:, None] + np.arange(steps)
    ended = data.terminated[data.episode_of[walks[:, -1]]]
    rewards = data.rewards[walks]
    return Trajectories.from_padded(data.schema, data.tokens[walks], rewards, terminated=ended)


class Counted:
    """A Markov model counted from the data, with exact inference: the network's rival.

    What was never counted is not thereby impossible. A move may lead to a state that stands for
    all the unseen ones, and a token may be misrecorded, so it conditions on whatever it is shown.

    Args:
        data: episodes of categorical factors. They may have gaps, any lengths and any actions.
        prior: the pseudo-count given to each action in each state.
        doubt: the chance that a token is recorded at random.
        context: the timesteps in the snippets that it is scored on. By default the episodes'
            length if they have one and it is at most 64, and else as for :func:`train`.

    Example:
        >>> counted = fb.Counted(fb.DoorKey().sample(500))
        >>> fb.marginals(counted, fb.Query(return_to_go=7))["action"].shape
        (10, 4)
    """

    partial_states = True

    def __init__(
        self,
        data: Trajectories,
        prior: float = 1.0,
        doubt: float = 1e-3,
        context: int | None = None,
    ) -> None:
        if not (prior > 0 and 0 < doubt < 1):
            raise ValueError(
                f"prior={prior!r} must be above 0, and doubt={doubt!r} between 0 and 1"
            )
        self.schema = schema = data.observed_schema()
        data, self.longest = data.conform(schema), data.longest
        usual = self.longest if data.lengths.min() == self.longest <= 64 else min(self.longest, 10)
        self.context = whole("context", usual if context is None else context)
        self.prior, self.doubt = prior, doubt
        states, at = _distinct(data, schema.states, "Counting")
        actions, did = _distinct(data, schema.actions, "Counting")
        if len(schema.actions) == 1:  # a label that was never used is still an option
            actions = np.arange(len(schema.actions[0].labels or ()))[:, None]
            did = np.nan_to_num(data.tokens[:, -1], nan=UNKNOWN).astype(int)
        labels = sum(len(factor.labels or ()) for factor in schema.states)
        if not 0 < len(states) * max(20 * len(actions), labels) <= MAX_COUNTS:
            raise ValueError(
                f"Counting needs whole states that recur, and found {len(states):,} with "
                f"{len(actions):,} actions: the limit is {MAX_COUNTS:,} cells"
            )
        # One more state and action stand for any other, and look like the average one.
        combinations, looks = [*states.T, *actions.T], []
        for factor, seen, tokens in zip(schema.factors, combinations, data.tokens.T, strict=True):
            size = len(factor.labels or ())
            counts = np.bincount(tokens[~np.isnan(tokens)].astype(int), minlength=size) + 0.5
            table = np.vstack([np.eye(size)[seen], counts / counts.sum()])
            looks.append((1 - doubt) * table + doubt / size)
        self.openings = [_smoothed(rows, len(states), doubt) for rows in (at[data.offsets], at)]
        self._count_returns(data, at, len(states))
        edges = _edges(self, data, at, did, len(actions))
        self.chain = Chain(schema, looks, *(edges[name].to_numpy() for name in edges))
        skills, far = BASIC | {"far", "ends"} | (set() if self.blurred else {"rewards"}), 1 << 30
        heads = heads_of(schema, Labels(tuple((self.chain.rewards * self.unit).round(9))))
        self.abilities = Abilities(skills, heads, far, far, coherent=True, markov=True)

    def _count_returns(self, data: Trajectories, at: np.ndarray, states: int) -> None:
        """Returns are counted in whole units: exactly if the rewards allow, and else coarsely."""
        known = ~np.isnan(data.returns_to_go) & (at != UNKNOWN)
        to_go, paid = np.append(data.returns_to_go[known], 0), np.nan_to_num(data.rewards)
        grain = (abs(paid).max() or 1) / 720_720_000  # divisible by all the small numbers
        exact = np.gcd.reduce((paid / grain).round().astype(int)) * grain or 1.0
        self.blurred = np.ptp(to_go) > 200 * exact
        self.unit = np.ptp(to_go) / 40 if self.blurred else exact
        units = (to_go / self.unit).round().astype(int)
        self.lowest = units.min() - 4
        rest = np.zeros((states + 2, np.ptp(units) + 9))  # the return still to come, by state
        np.add.at(rest, (at[known], units[:-1] - self.lowest), 1)
        rest[:-1] += rest.sum(0) / max(rest.sum(), 1)
        rest[OVER, -self.lowest] = 1
        self.rest = rest / np.maximum(rest.sum(1, keepdims=True), 1)
        if self.blurred:
            self.rest = gaussian_filter1d(self.rest, 1, mode="constant")

    def predict(self, evidence: Snippets) -> Beliefs:
        """The marginal of every token, under the counted model."""
        start, places = evidence.timestep, evidence.times - evidence.times[:, :1]
        odds, left = self.chain.blank(evidence), self.longest - start
        # The chain runs on to a goal, and follows a return as far as it can afford to.
        goal = np.where(evidence.goal_step == LAST, left, evidence.goal_step - start + 1)
        afford = RETURN_WORK // (self.chain.size * self.rest.shape[1])
        asks = ~np.isnan(evidence.return_to_go)
        steps = np.maximum(goal * evidence.has_goal, np.minimum(left, afford) * asks)
        # Where records stop matters to those two, so a window's padding must not put it off.
        shown = (places * evidence.valid.any(-1)).max(1) + 1
        needed = np.clip(np.where(steps > 0, left, np.inf), shown, places[:, -1] + 1)
        steps = np.maximum(steps, needed)
        kinds = np.column_stack([steps, start > 0, asks & (steps >= left)]).astype(int)
        for size, late, finishes in np.unique(kinds, axis=0):
            rows = (kinds == [size, late, finishes]).all(1)
            wide = in_a_row(evidence[rows], places[rows], size)
            wide.return_to_go[:] = (wide.return_to_go / self.unit).round()
            wide.cells[..., REWARD] = np.nan
            wide, which = wide.distinct()
            paying = slice(0, size - (finishes and self.schema.final_state))
            closing = partial(self._closing, finishes)
            found, _ = self.chain.posterior(wide, self.openings[late], closing, paying)
            odds[rows] = found[which[:, None], np.minimum(places[rows], size - 1)]
        return make_certain(self.chain.beliefs(odds), evidence)

    def _closing(self, finishes: bool, states: np.ndarray, owed: np.ndarray) -> np.ndarray:
        """The chance that what is ``owed`` is still to come. If the chain ``finishes``, none is."""
        place = (owed.astype(int) - self.lowest).clip(0, self.rest.shape[1] - 1)
        chance = self.rest[np.where(finishes, OVER, states)[:, None], place]
        # Where no path pays what is asked, the nearest ones are preferred.
        return chance + self.doubt**3 * np.exp(-2 * (abs(owed) - abs(owed).min(0)))


def _smoothed(at: np.ndarray, states: int, doubt: float) -> np.ndarray:
    """``[S + 1]``: frequencies. As often as a state was seen only once, it is some other (Good)."""
    at = at[at != UNKNOWN]
    weights = _evened(0 * at, at) if len(at) else np.zeros(0)
    counts = np.bincount(at, weights / weights.sum() * len(at), states + 1).astype(float)
    lone = (np.bincount(at, minlength=1) == 1).sum()
    counts += (lone + doubt) * (counts == 0) / (counts == 0).sum()
    return counts / counts.sum()


def _edges(
    counted: Counted, data: Trajectories, at: np.ndarray, did: np.ndarray, actions: int
) -> pd.DataFrame:
    """P(action | state) P(reward, end | both) P(next state | all those), a row for each edge.

    ``at`` and ``did``, ``[N]``, number each step's state and action, or are ``UNKNOWN``.
    """
    visits, prior, doubt = counted.openings[1], counted.prior, counted.doubt
    other, ends, move = len(visits) - 1, data.cells[:, END], ["source", "action"]
    stops, paid = ends == TERMINATED, (data.rewards / counted.unit).round()
    after = np.where(ends == 0, np.roll(at, -1), np.where(stops, OVER, UNKNOWN))
    lone = data.schema.final_state & (did == UNKNOWN) & (ends > 0)
    steps = pd.DataFrame({"source": at, "action": np.where(lone, OVER, did), "target": after})
    # Whether it went on is known even where the next state is not, so that is counted apart.
    steps = steps.assign(reward=np.where(lone, 0, paid), stops=1 * stops)
    steps = steps[(at != UNKNOWN) & (stops | ~lone)]
    usual = float(next(iter(steps.reward[steps.action != OVER].mode()), 0))
    # An unknown action or reward is borrowed from a step that is otherwise the same.
    steps["action"] = steps.action.where(steps.action != UNKNOWN)
    for name, alike, default in ("action", ["source", "target"], actions), ("reward", move, usual):
        same = steps.groupby(alike)[name]
        steps[name] = same.ffill().fillna(same.bfill()).fillna(default)
    steps["action"] = steps.action.astype(int)

    # Each action gets its pseudo-count, except in a state where every episode has stopped.
    options = pd.MultiIndex.from_product([range(other), range(actions)], names=move)
    is_final = (steps.action == OVER).groupby(steps.source).all()
    priors = np.where(is_final.reindex(range(other), fill_value=False), doubt, prior)
    pseudo = pd.Series(priors.repeat(actions), options)
    policy = pseudo.add(steps.groupby(move).size(), fill_value=0)
    by_move = steps.groupby(move)[["reward", "stops"]]
    pays = by_move.value_counts(normalize=True).reset_index(name="pays")
    chances = (policy / policy.groupby("source").transform("sum")).reset_index(name="chance")
    moves = chances.merge(pays, how="left").fillna({"reward": usual, "stops": 0, "pays": 1})
    moves = moves.assign(chance=moves.chance * moves.pays).drop(columns="pays")

    # A move may still surprise, as often as moves that had been seen before did surprise.
    move = [*move, "reward", "stops"]
    outcomes = steps[steps.target != UNKNOWN].value_counts([*move, "target"]).reset_index()
    tries = outcomes.groupby(move)["count"].transform("sum")
    again = outcomes["count"][tries > 1]
    novelty = doubt + (again == 1).sum() / max((again / (tries[tries > 1] - 1)).sum(), 1)
    moves = moves.merge(outcomes.groupby(move)["count"].sum().reset_index(name="tries"), how="left")
    moves["tries"] = moves.tries.fillna(0)
    moves["chance"] /= moves.tries + novelty * (moves.stops == 0)
    seen, unseen = moves.merge(outcomes), moves[moves.stops == 0]
    stays = 0.5 * (unseen.tries == 0)  # a move that was never seen through may well change nothing
    # The state that stands for the others leads anywhere. Any state may, rarely, be the last.
    hazard, every = stops.mean() if data.schema.ends else 0, np.arange(other + 1)
    lost = {"source": other, "action": actions, "reward": usual, "target": every}
    final = OVER if data.schema.final_state else actions
    last = {"source": every, "action": final, "reward": 0.0, "target": OVER}
    parts = [
        seen.assign(chance=seen.chance * seen["count"]),
        unseen.assign(target=unseen.source, chance=unseen.chance * novelty * stays),
        unseen.assign(target=other, chance=unseen.chance * novelty * (1 - stays)),
        pd.DataFrame(lost).assign(chance=visits * (1 - hazard)),
        pd.DataFrame(last).assign(chance=hazard * np.where(every < other, doubt, 1)),
    ]
    edges = pd.concat(parts).query("chance > 0").sort_values("source", kind="stable")
    return edges[["source", "action", "target", "reward", "chance"]]
