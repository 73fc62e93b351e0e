"""Four questions about people playing Overcooked, put to the network and to its rivals."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import product

import numpy as np
from scipy import stats

from ..data.snippets import Mask, Snippets
from ..data.trajectories import Trajectories
from ..evaluation import Exam, evaluate
from ..markov import Counted
from ..masks import Grid, mixture
from ..network.model import Model
from ..network.recipe import Recipe
from ..queries.rivals import nearest, only
from ..worlds.kitchen import STATES, games
from .jobs import Batch, Job, Read, Rows
from .own_data import trials

CONTEXT, SNIPPETS = 10, 400
TUNING = Recipe(steps=400, rate=0.004, anneal=True, hold_out=0, memory=CONTEXT)
NEAREST = "nearest known value"
ByFactor = dict[str, np.ndarray]


def in_between(g: Grid) -> Mask:
    ends = (g.t == 0) | (g.t == g.k)
    return Mask(shown=g.state & ends, target=g.state & ~ends)


def partner(g: Grid) -> Mask:
    theirs = np.array([name.endswith("_2") for name in g.schema.names])
    return Mask(shown=g.state & ~theirs, target=g.state & theirs)


def next_steps(g: Grid) -> Mask:
    return Mask(shown=g.state & (g.t < 5), target=g.state & (g.t >= 5))


def oddity(g: Grid) -> Mask:
    return Mask(shown=g.state & (g.t < g.k), target=g.state & (g.t == g.k))


QUESTIONS = {"in between": in_between, "partner": partner, "next": next_steps, "odd": oddity}


def blanked(blank: float, watched: int | None, *_: int) -> tuple[Trajectories, None]:
    """The training pairs, with a share of their cells blanked.

    With ``watched``, there are only two whole games, and the states alone of so many more.
    """
    data = games()[0].select(slice(None if watched is None else 2 + watched))
    hidden = np.random.default_rng(0).random(data.tokens.shape) < blank
    if watched is not None:
        hidden |= (data.episode_of >= 2)[:, None] & ~data.schema.is_state
    return replace(data, tokens=np.where(hidden, np.nan, data.tokens)), None


def _nearest_value(data: Trajectories, evidence: Snippets) -> ByFactor:
    """Each slot repeats the nearest that is shown, or else the mode. The odds mean nothing."""
    beliefs, slots = {}, np.arange(CONTEXT)
    for column, factor in enumerate(data.schema.states):
        guess = np.transpose([nearest(evidence.tokens[..., column], slots - t) for t in slots])
        guess[np.isnan(guess)] = stats.mode(data.tokens[:, column], nan_policy="omit").mode
        is_guess = guess[..., None] == range(len(factor.labels or ()))
        beliefs[factor.name] = np.where(is_guess, 0.9, 0.01)
    return beliefs


def _counted(data: Trajectories) -> Counted:
    """Its doubt is chosen on two of the training pairs."""
    rest, held_out = data.split(0.25)

    def loss(doubt: float) -> float:
        return evaluate(Counted(rest, doubt=doubt), held_out, in_between, snippets=300).sum()

    return Counted(data, doubt=min(0.001, 0.01, 0.03, 0.1, key=loss))


def rival(name: str, data: Trajectories) -> Callable[[Snippets], ByFactor]:
    """From windows to beliefs about the state."""
    if name == NEAREST:
        return partial(_nearest_value, data)
    columns = list(range(len(STATES)))
    groups = [columns] if name == "whole-state chain" else [[column] for column in columns]
    chains = [_counted(only(data, group)) for group in groups]

    def predict(evidence: Snippets) -> ByFactor:
        beliefs: ByFactor = {}
        for group, chain in zip(groups, chains, strict=True):
            part = Snippets.of(evidence.tokens[..., group])
            beliefs |= chain.predict(replace(part, times=evidence.times))
        return beliefs

    return predict


def _marks(beliefs: ByFactor, tokens: np.ndarray, target: np.ndarray) -> np.ndarray:
    """For each factor asked about and each of its targets: the nats, and whether it is right."""
    marks = []
    for column in np.flatnonzero(target.any((0, 1))):
        asked = target[..., column]
        belief, real = beliefs[STATES[column]][asked], tokens[asked, column].astype(int)
        marks.append([-np.log(belief[np.arange(len(real)), real]), belief.argmax(1) == real])
    return np.stack(marks, 1)


def scores(model: Model | None, name: str, blank: float) -> Rows:
    """For each test pair: nats and the share right, by hidden token; or for oddities, the AUROC."""
    predict = model.predict if model else rival(name, blanked(blank, None)[0])
    test, rows = games()[1], []
    for question, pair in product(QUESTIONS, range(len(test))):
        game = test.select(pair)
        exam = Exam.draw(game, QUESTIONS[question], CONTEXT, SNIPPETS, seed=0)
        beliefs, target = predict(exam.batch.show(exam.mask)), exam.mask.target
        nats, right = _marks(beliefs, exam.batch.tokens, target)
        found = {"right": right.mean(), "nats": np.nan if name == NEAREST else nats.mean()}
        if question == "odd":
            # The planted oddity is a jump: the state of three steps later, where that differs.
            later = game.tokens[np.minimum(exam.batch.times + 3, len(game.tokens) - 1)]
            differs = (target & (later != exam.batch.tokens)).any((1, 2))
            odd, _ = _marks(beliefs, later, target & differs[:, None, None])
            odd, usual = odd.sum(0).round(6), nats.sum(0).round(6)
            found = {"auroc": stats.mannwhitneyu(odd, usual).statistic / len(odd) / len(usual)}
        rows.append({"question": question, "pair": np.asarray(test.ids)[pair], **found})
    return rows


def rivals(read: Read) -> Batch:
    asked = mixture(in_between, in_between, partner, next_steps)
    for blank in 0, 0.3:
        ours = Job(scores, {"name": "FlexiBiT", "blank": blank}, partial(blanked, blank, None))
        kept = replace(ours, keep=True)
        ship = {} if blank else {"ship": "overcooked"}
        yield {"predictor": "FlexiBiT", "blank": blank, **ship}, kept
        tuned = replace(ours, scheme=asked, recipe=TUNING, parent=kept)
        yield {"predictor": "FlexiBiT, fine-tuned", "blank": blank}, tuned
        for name in "whole-state chain", "chain for each factor", NEAREST:
            yield {"predictor": name, "blank": blank}, Job(scores, {"name": name, "blank": blank})


def _losses(model: Model) -> Rows:
    losses = evaluate(model, games()[1], {"next action": "bc", "in between": in_between})
    return [{"task": task, "loss": loss} for task, loss in losses.items()]


def states_alone(read: Read) -> Batch:
    yield from (({"extra": n}, Job(_losses, {}, partial(blanked, 0, n), about=n)) for n in (0, 6))


def regimes(read: Read) -> Batch:
    """The sweep that the chapter shows."""
    yield from trials(*games(), "random", ["bc", "future", "past"], range(3))
