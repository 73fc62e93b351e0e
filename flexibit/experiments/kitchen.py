"""Four questions about people playing Overcooked, put to the network and to its rivals."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import stats

from ..data.schema import Schema
from ..data.snippets import Mask, Snippets
from ..data.trajectories import Trajectories
from ..evaluation import Exam, evaluate
from ..markov import Counted
from ..masks import Grid, mixture
from ..network.learning import Recipe
from ..network.model import Model
from ..network.training import train
from ..predictor import Beliefs, Predictor
from ..worlds.kitchen import games
from .own_data import Material, trials
from .runner import Batch, Job, Rows
from .tuning import Read

CONTEXT, SNIPPETS = 10, 400
TUNING = Recipe(steps=400, rate=0.004, anneal=True)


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


def only(data: Trajectories, columns: list[int]) -> Trajectories:
    schema = Schema(tuple(data.schema.factors[column] for column in columns), rewards=False)
    return replace(data, schema=schema, tokens=data.tokens[:, columns])


class Chains:
    """A counted Markov chain for each group of state factors, as one predictor."""

    partial_states, context = True, CONTEXT

    def __init__(self, data: Trajectories, groups: list[list[int]]) -> None:
        self.schema, self.chains = data.schema, []
        for columns in groups:
            # Each chain's doubt is tuned on two of the training pairs.
            own = only(data, columns)
            rest, held_out = own.split(0.25)
            doubts = 0.001, 0.01, 0.03, 0.1
            losses = [
                evaluate(Counted(rest, doubt=d), held_out, in_between, snippets=300).sum()
                for d in doubts
            ]
            self.chains.append((columns, Counted(own, doubt=doubts[int(np.argmin(losses))])))

    def predict(self, evidence: Snippets) -> Beliefs:
        beliefs = Beliefs(
            {f.name: np.ones((len(evidence), CONTEXT, 1)) for f in self.schema.actions}
        )
        for columns, chain in self.chains:
            beliefs |= chain.predict(
                replace(Snippets.of(evidence.tokens[..., columns]), timestep=evidence.timestep)
            )
        return beliefs


class Nearest:
    """The nearest known value, or failing that the commonest. Its odds mean nothing."""

    partial_states, context = True, CONTEXT

    def __init__(self, data: Trajectories) -> None:
        self.schema, self.commonest = data.schema, stats.mode(data.tokens, nan_policy="omit").mode

    def predict(self, evidence: Snippets) -> Beliefs:
        t, beliefs = np.arange(CONTEXT), Beliefs()
        for column, factor in enumerate(self.schema.factors):
            tokens = evidence.tokens[:, :, column]
            nearest = (abs(t[:, None] - t) + 99 * np.isnan(tokens)[:, None]).argmin(-1)
            guess = np.nan_to_num(
                np.take_along_axis(tokens, nearest, 1), nan=self.commonest[column]
            )
            beliefs[factor.name] = np.where(
                guess[..., None] == range(len(factor.labels or ())), 0.9, 0.01
            )
        return beliefs


@dataclass(frozen=True, kw_only=True)
class Cook(Job):
    """One predictor, fitted to the training pairs with a share of their cells blanked."""

    predictor: str
    blank: float = 0

    def run(self, parent: Model | None, device: str = "cpu") -> tuple[Rows, Model | None]:
        data, test = games()
        hidden = np.random.default_rng(0).random(data.tokens.shape) < self.blank
        data, states = (
            replace(data, tokens=np.where(hidden, np.nan, data.tokens)),
            range(len(data.schema.states)),
        )
        asked = mixture(in_between, in_between, partner, next_steps)
        makers: dict[str, Any] = {
            "FlexiBiT": lambda: train(data, device=device, progress=False),
            "FlexiBiT, fine-tuned": lambda: train(
                data, asked, init=parent, recipe=TUNING, progress=False
            ),
            "whole-state chain": lambda: Chains(data, [list(states)]),
            "chain for each factor": lambda: Chains(data, [[column] for column in states]),
            "nearest known value": lambda: Nearest(data),
        }
        predictor = makers[self.predictor]()
        rows = [
            {"question": name, "pair": pair, **scores(predictor, test.select(i), name)}
            for name in QUESTIONS
            for i, pair in enumerate(np.asarray(test.ids))
        ]
        return rows, predictor if isinstance(predictor, Model) else None


def scores(predictor: Predictor, game: Trajectories, question: str) -> dict[str, float]:
    """Nats and the share right, for each hidden token; or for oddities, the AUROC."""
    exam = Exam.draw(game, QUESTIONS[question], CONTEXT, SNIPPETS, seed=0)
    answers, target, real = exam.answers(predictor), exam.mask.target, exam.batch.tokens
    states = [
        (c, answers[f.name]) for c, f in enumerate(game.schema.states) if target[..., c].any()
    ]

    def given(tokens: np.ndarray) -> list[np.ndarray]:
        return [
            belief[np.arange(len(belief)), tokens[..., c][target[..., c]].astype(int)]
            for c, belief in states
        ]

    if question == "odd":
        # The planted oddity is a jump: the state of three steps later, where that differs.
        later = np.minimum(exam.batch.timestep + CONTEXT + 2, len(game.tokens) - 1)
        planted = np.broadcast_to(game.tokens[later, None], real.shape)
        differs = ((planted != real) & target).any((1, 2))[target.any((1, 2))]
        usual, odd = (-np.log(given(tokens)).sum(0).round(6) for tokens in (real, planted))
        return {
            "auroc": stats.mannwhitneyu(odd[differs], usual).statistic / differs.sum() / len(usual)
        }
    right = np.mean([belief.argmax(1) == real[..., c][target[..., c]] for c, belief in states])
    return {
        "right": right,
        "nats": np.nan if isinstance(predictor, Nearest) else -np.log(given(real)).mean(),
    }


def rivals(read: Read) -> Batch:
    for blank in 0, 0.3:
        for name in "FlexiBiT", "whole-state chain", "chain for each factor", "nearest known value":
            ship = {"ship": "overcooked"} if (name, blank) == ("FlexiBiT", 0) else {}
            yield {"predictor": name, "blank": blank, **ship}, Cook(predictor=name, blank=blank)
        name, parent = "FlexiBiT, fine-tuned", Cook(predictor="FlexiBiT", blank=blank)
        yield {"predictor": name, "blank": blank}, Cook(predictor=name, blank=blank, parent=parent)


@dataclass(frozen=True, kw_only=True)
class Onlookers(Job):
    """Train on two whole games, and on the states alone of so many more."""

    extra: int

    def run(self, parent: Model | None, device: str = "cpu") -> tuple[Rows, None]:
        data, test = games()
        data = data.select(slice(2 + self.extra))
        unrecorded = (data.episode_of >= 2)[:, None] & ~data.schema.is_state
        data = replace(data, tokens=np.where(unrecorded, np.nan, data.tokens))
        model = train(data, device=device, progress=False)
        tasks = {"next action": "bc", "in between": in_between}
        return [{"task": k, "loss": v} for k, v in evaluate(model, test, tasks).items()], None


def states_alone(read: Read) -> Batch:
    yield from (({"extra": extra}, Onlookers(extra=extra)) for extra in (0, 6))


def regimes(read: Read) -> Batch:
    """The sweep that the chapter shows."""
    data, test = games()
    yield from trials(Material.of(data, "random", ["bc", "future", "past"], test), range(3))
