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
from .rivals import Cases, only, rivals_for_labels, rivals_for_numbers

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
            names = rows.factor + (" to the " + rows["best rival"] if verdict == "loses" else "")
            listed = names.groupby(rows.question, sort=False).agg(", ".join)
            where = "; ".join(f"{question} ({names})" for question, names in listed.items())
            sentences.append(f"The model {verdict} on: {where or 'nothing'}.")
        return sentences

    def _table(self) -> pd.DataFrame:
        table = pd.DataFrame(self).map(lambda value: "" if pd.isna(value) else f"{value:.3g}")
        form = "{0.difference:+.2g} ({0.low:+.2g} to {0.high:+.2g})"
        gaps = [form.format(row) for row in self.verdicts.itertuples()]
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
    known, unseen = readable(model, known), readable(model, unseen)
    schema, scores, verdicts = model.schema, {}, {}
    varied = np.flatnonzero(pd.DataFrame(known.tokens).nunique() > 1).tolist()
    chains = {c: Counted(only(known, [c]), doubt=0.01) for c in varied if schema.factors[c].labels}
    for question, (offsets, shown) in questions(model, known, unseen).items():
        practice = Cases.draw(known, offsets, shown, 10 * cases, seed)
        asked = Cases.draw(unseen, offsets, shown, cases, seed)
        answers = asked.answers(model) if len(asked.rows) > 1 and len(practice.rows) else {}
        for column in answers.keys() & varied:
            factor, scored = schema.factors[column], ~np.isnan(real := asked.real[:, column])
            if (factor.role == "action") != (question == "action") or scored.sum() < 2:
                continue
            rivals = rivals_for_labels if factor.labels else rivals_for_numbers
            beliefs = {"model": answers[column], **rivals(practice, asked, column)}
            if column in chains:
                beliefs["counted chain"] = asked.answers(chains[column])[column]
            score = _of_labels if factor.labels else _of_numbers
            measures = score(np.stack([*beliefs.values()])[:, scored], real[scored])
            for measure, values in measures.items():
                means = values.mean(1)
                scores[question, factor.name, measure] = dict(zip(beliefs, means, strict=True))
            losses, episodes = [*measures.values()][0], unseen.episode_of[asked.rows[scored]]
            verdicts[question, factor.name] = _verdict([*beliefs], losses, episodes)
    if not scores:
        raise ValueError("These episodes pose no question that the model was trained for")
    card = Card(pd.DataFrame(scores).T.rename_axis(["question", "factor", "measure"]))
    table = pd.DataFrame(verdicts, ["best rival", "difference", "low", "high", "verdict"])
    card.verdicts = table.T.infer_objects().rename_axis(["question", "factor"])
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
        away = run + (back - 1) // 2
        steps |= {"gap": np.r_[-away, away], "past": run + back - 1}
    found = {}
    for name, others in (steps | {"action": -run}).items():
        offsets = np.sort(np.append(others, 0))
        found[name] = offsets, (offsets != 0)[:, None] | model.schema.is_state & (name == "action")
    return found


def _of_labels(beliefs: np.ndarray, real: np.ndarray) -> dict[str, np.ndarray]:
    """From the beliefs of W contestants, ``[W, n, labels]``, a loss and a plainer measure."""
    chance = beliefs[:, np.arange(len(real)), real.astype(int)]
    right = beliefs.round(9).argmax(-1) == real
    return {"log-loss, nats": -np.log(np.maximum(chance, TINY)), "share right": right}


def _of_numbers(beliefs: np.ndarray, real: np.ndarray) -> dict[str, np.ndarray]:
    """The continuous ranked probability score of a normal, and the error of its mean."""
    error, deviation = abs(real - beliefs[..., 0]), np.maximum(beliefs[..., 1], 1e-12)
    z = error / deviation
    crps = deviation * (z * (2 * stats.norm.cdf(z) - 1) + 2 * stats.norm.pdf(z) - np.pi**-0.5)
    return {"CRPS, own units": crps, "mean error, own units": error}


def _verdict(names: list[str], losses: np.ndarray, episodes: np.ndarray) -> list[object]:
    """From ``[W, n]``, the model's first. Cases in a group are alike, so groups are counted."""
    n, best = len(episodes), 1 + losses[1:].mean(1).argmin()
    groups = episodes if len(set(episodes)) >= 8 else 8 * np.arange(n) // n
    gaps, count = losses[0] - losses[best], len(set(groups))
    spread = np.sqrt((np.bincount(groups, gaps - gaps.mean()) ** 2).sum() * count / (count - 1))
    low, high = gaps.mean() + np.array([-1, 1]) * stats.t.ppf(0.975, count - 1) * spread / n
    verdict = "wins" if high < 0 else "loses" if low > 0 else "ties"
    return [names[best], gaps.mean(), low, high, verdict]
