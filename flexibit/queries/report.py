"""The report card: is this model any better than something simple?"""

from html import escape

import numpy as np
import pandas as pd
from scipy import stats

from ..data.trajectories import Trajectories
from ..heads import TINY
from ..markov import Counted
from ..predictor import Predictor, abilities_of
from ..records import readable
from .rivals import Cases, beliefs_of_rivals, only

SHOWN = 10  # steps on each side
FAR = 30  # steps


class Card(pd.DataFrame):
    """A table with a column for the model and for each rival, which is printed with its verdicts.

    Attributes:
        verdicts: for each question and factor, the best rival; the model's loss less that
            rival's, with a 95% interval; and whether the model wins, ties or loses.
    """

    _metadata = ["verdicts"]
    verdicts: pd.DataFrame

    def _sentences(self) -> list[str]:
        sentences = []
        for verdict in "wins", "ties", "loses":
            rows = self.verdicts[self.verdicts.verdict == verdict].reset_index()
            names = (
                rows.factor + " to the " + rows["best rival"] if verdict == "loses" else rows.factor
            )
            listed = names.groupby(rows.question, sort=False).agg(", ".join)
            where = "; ".join(f"{question} ({names})" for question, names in listed.items())
            sentences.append(f"The model {verdict} on: {where or 'nothing'}.")
        return sentences

    def _table(self) -> pd.DataFrame:
        table = pd.DataFrame(self).map(lambda value: "" if pd.isna(value) else f"{value:.3g}")
        gaps = [
            f"{row.difference:+.2g} ({row.low:+.2g} to {row.high:+.2g})"
            for row in self.verdicts.itertuples()
        ]
        return table.assign(**{"model less best rival": np.c_[gaps, [""] * len(gaps)].ravel()})

    def __repr__(self) -> str:
        return "\n".join([*self._sentences(), self._table().to_string()])

    def _repr_html_(self) -> str:
        words = "".join(f"<p>{escape(each)}</p>" for each in self._sentences())
        return f'<div class="tex2jax_ignore mathjax_ignore">{words}{self._table().to_html()}</div>'


def compare(
    model: Predictor, known: Trajectories, unseen: Trajectories, *, cases: int = 1000, seed: int = 0
) -> Card:
    """Score a model on held-out episodes, beside simple rivals.

    Each question hides one step and shows up to ten others: those just before it; those far
    before it; those on both sides of a gap; those far after it; or its history, for its action.
    The rivals are the usual value at that timestep and the nearest shown value; for labels, a
    counted chain of that factor alone; and for numbers, a straight line and a linear forecast.

    Args:
        model: any predictor. It is asked only what it was trained for.
        known: the episodes that it was trained on. The rivals are fitted to them.
        unseen: other episodes, or the later part from ``split(by="time")``.
        cases: the most steps behind each score.
        seed: of the choice of those.

    Returns:
        Two rows for each question and factor. Labels have a log-loss and the share guessed right.
        Numbers have a CRPS, which is a proper loss in their own units, and a mean absolute error.
        The verdicts go by the loss, with an interval over episodes, or over eight stretches of
        time if there are under eight episodes.

    Example:
        >>> known, unseen = fb.DoorKey().sample(500).split()
        >>> card = fb.compare(fb.load("doorkey-best"), known, unseen)
        >>> card.verdicts.verdict["next step", "agent"]
        'wins'
    """
    known, unseen = (readable(model, each, strict=False) for each in (known, unseen))
    schema, scores, verdicts = model.schema, {}, {}
    varied = [
        c for c, tokens in enumerate(known.tokens.T) if np.nanstd(np.append(tokens, np.nan)) > 0
    ]
    chains = {c: Counted(only(known, [c]), doubt=0.01) for c in varied if schema.factors[c].labels}
    for question, (offsets, shown) in questions(model, known, unseen).items():
        practice = Cases.draw(known, offsets, shown, 10 * cases, seed)
        asked = Cases.draw(unseen, offsets, shown, cases, seed)
        answers = asked.answers(model) if len(asked.rows) > 1 and len(practice.rows) else {}
        for column in answers.keys() & varied:
            factor, scored = schema.factors[column], ~np.isnan(real := asked.real[:, column])
            if (factor.role == "action") != (question == "action") or scored.sum() < 2:
                continue
            beliefs = {"model": answers[column], **beliefs_of_rivals(practice, asked, column)}
            if column in chains:
                beliefs["counted chain"] = asked.answers(chains[column])[column]
            score, units = (
                (_of_labels, ["log-loss, nats", "share right"])
                if factor.labels
                else (_of_numbers, ["CRPS, own units", "mean error, own units"])
            )
            found = {who: score(each[scored], real[scored]) for who, each in beliefs.items()}
            for i, unit in enumerate(units):
                scores[question, factor.name, unit] = {
                    who: pair[i].mean() for who, pair in found.items()
                }
            groups = unseen.episode_of[asked.rows[scored]]
            groups = groups if len(set(groups)) >= 8 else 8 * np.arange(len(groups)) // len(groups)
            verdicts[question, factor.name] = _verdict(
                {who: pair[0] for who, pair in found.items()}, groups
            )
    if not scores:
        raise ValueError("These episodes pose no question that the model was trained for")
    card = Card(pd.DataFrame(scores).T.rename_axis(["question", "factor", "measure"]))
    card.verdicts = pd.DataFrame(verdicts).T.infer_objects().rename_axis(["question", "factor"])
    return card


def questions(
    model: Predictor, known: Trajectories, unseen: Trajectories
) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    """By name, the offsets of the steps in view, and what is shown of them."""
    skills, run = abilities_of(model).skills, np.arange(1, SHOWN + 1)
    far = int(np.clip(np.median(known.lengths) // 2, 2, FAR))
    steps = {"next step": -run, "far ahead": 1 - far - run}
    if {"goal", "waypoints", "late"} <= skills:
        # The past of a later part is known, so it is asked about only as far as that part lasts.
        back = int(np.clip(np.median(unseen.lengths) // 2, 1, far))
        steps |= {
            "gap": np.r_[-run - (back - 1) // 2, run + (back - 1) // 2],
            "past": run + back - 1,
        }
    found = {}
    for name, others in (steps | {"action": -run}).items():
        offsets = np.sort(np.append(others, 0))
        found[name] = offsets, (offsets != 0)[:, None] | model.schema.is_state & (name == "action")
    return found


def _of_labels(belief: np.ndarray, real: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    chance = belief[np.arange(len(real)), real.astype(int)]
    return -np.log(np.maximum(chance, TINY)), belief.round(9).argmax(1) == real


def _of_numbers(belief: np.ndarray, real: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The continuous ranked probability score of a normal, and the error of its mean."""
    error, deviation = abs(real - belief[:, 0]), np.maximum(belief[:, 1], 1e-12)
    z = error / deviation
    return deviation * (
        z * (2 * stats.norm.cdf(z) - 1) + 2 * stats.norm.pdf(z) - np.pi**-0.5
    ), error


def _verdict(losses: dict[str, np.ndarray], groups: np.ndarray) -> dict[str, object]:
    """Cases from one group are alike, so the interval counts groups."""
    own = losses.pop("model")
    best = min(losses, key=lambda who: losses[who].mean())
    gaps, count = own - losses[best], len(set(groups))
    spread = np.sqrt((np.bincount(groups, gaps - gaps.mean()) ** 2).sum() * count / (count - 1))
    low, high = gaps.mean() + np.array([-1, 1]) * stats.t.ppf(0.975, count - 1) * spread / len(gaps)
    verdict = "wins" if high < 0 else "loses" if low > 0 else "ties"
    return {
        "best rival": best,
        "difference": gaps.mean(),
        "low": low,
        "high": high,
        "verdict": verdict,
    }
