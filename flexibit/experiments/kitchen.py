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
from .jobs import Batch, Job, Rows
from .own_data import trials
from .tuning import Read

CONTEXT, SNIPPETS = 10, 400
TUNING = Recipe(steps=400, rate=0.004, anneal=True, hold_out=0, memory=CONTEXT)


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
    hidden |= (watched is not None) & (data.episode_of >= 2)[:, None] & ~data.schema.is_state
    return replace(data, tokens=np.where(hidden, np.nan, data.tokens)), None


def rival(name: str, data: Trajectories) -> Callable[[Snippets], dict[str, np.ndarray]]:
    """From windows to beliefs about the state. The odds of the nearest value mean nothing."""
    columns, slots = list(range(len(STATES))), np.arange(CONTEXT)

    def repeat(evidence: Snippets, column: int) -> np.ndarray:
        guess = np.transpose([nearest(evidence.tokens[..., column], slots - t) for t in slots])
        guess = np.nan_to_num(guess, nan=stats.mode(data.tokens[:, column], nan_policy="omit").mode)
        return np.where(
            guess[..., None] == range(len(data.schema.factors[column].labels or ())), 0.9, 0.01
        )

    def tuned(own: Trajectories) -> Counted:  # its doubt is chosen on two of the training pairs
        rest, held_out = own.split(0.25)
        doubts = 0.001, 0.01, 0.03, 0.1
        losses = [
            evaluate(Counted(rest, doubt=d), held_out, in_between, snippets=300).sum()
            for d in doubts
        ]
        return Counted(own, doubt=doubts[int(np.argmin(losses))])

    if name == "nearest known value":
        return lambda evidence: {STATES[column]: repeat(evidence, column) for column in columns}
    groups = [columns] if name == "whole-state chain" else [[column] for column in columns]
    chains = [(group, tuned(only(data, group))) for group in groups]
    return lambda evidence: {
        factor: belief
        for group, chain in chains
        for factor, belief in chain.predict(
            replace(Snippets.of(evidence.tokens[..., group]), times=evidence.times)
        ).items()
    }


def scores(model: Model | None, name: str, blank: float) -> Rows:
    """For each test pair: nats and the share right, by hidden token; or for oddities, the AUROC."""
    predict = model.predict if model else rival(name, blanked(blank, None)[0])
    test = games()[1]
    rows = []
    for question, pair in product(QUESTIONS, range(len(test))):
        exam = Exam.draw(game := test.select(pair), QUESTIONS[question], CONTEXT, SNIPPETS, seed=0)
        beliefs, target = predict(exam.batch.show(exam.mask)), exam.mask.target
        # The planted oddity is a jump: the state of three steps later, where that differs.
        later = game.tokens[np.minimum(exam.batch.times + 3, len(game.tokens) - 1)]
        asked = [
            (beliefs[STATES[c]][target[..., c]], c) for c in np.flatnonzero(target.any((0, 1)))
        ]
        real, planted = (
            [each[target[..., c], c].astype(int) for _, c in asked]
            for each in (exam.batch.tokens, later)
        )
        usual, odd = (
            -np.log([b[np.arange(len(b)), x] for (b, _), x in zip(asked, each, strict=True)])
            for each in (real, planted)
        )
        if question == "odd":
            odd = odd.sum(0).round(6)[np.not_equal(real, planted).any(0)]
            found = {
                "auroc": stats.mannwhitneyu(odd, usual.sum(0).round(6)).statistic
                / len(odd)
                / usual.shape[1]
            }
        else:
            right = np.equal([belief.argmax(1) for belief, _ in asked], real).mean()
            found = {
                "right": right,
                "nats": np.nan if name == "nearest known value" else usual.mean(),
            }
        rows.append({"question": question, "pair": np.asarray(test.ids)[pair], **found})
    return rows


def rivals(read: Read) -> Batch:
    asked = mixture(in_between, in_between, partner, next_steps)
    for blank in 0, 0.3:
        ours = Job(
            scores, {"name": "FlexiBiT", "blank": blank}, partial(blanked, blank, None), keep=True
        )
        jobs = {
            "FlexiBiT": ours,
            "FlexiBiT, fine-tuned": replace(
                ours, scheme=asked, recipe=TUNING, parent=ours, keep=False
            ),
        }
        for name in "whole-state chain", "chain for each factor", "nearest known value":
            jobs[name] = Job(scores, {"name": name, "blank": blank})
        for name, job in jobs.items():
            ship = {"ship": "overcooked"} if job is ours and not blank else {}
            yield {"predictor": name, "blank": blank, **ship}, job


def _losses(model: Model) -> Rows:
    losses = evaluate(model, games()[1], {"next action": "bc", "in between": in_between})
    return [{"task": task, "loss": loss} for task, loss in losses.items()]


def states_alone(read: Read) -> Batch:
    yield from (({"extra": n}, Job(_losses, {}, partial(blanked, 0, n), about=n)) for n in (0, 6))


def regimes(read: Read) -> Batch:
    """The sweep that the chapter shows."""
    yield from trials(*games(), "random", ["bc", "future", "past"], range(3))
