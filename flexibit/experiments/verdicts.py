"""Verdicts on the paper's hypotheses. These definitions were fixed before the sweep was run."""

from __future__ import annotations

import numpy as np
import pandas as pd
from scipy import stats

from ..masks import TASKS

CONFIDENCE = 0.95
OFTEN = 5  # better on at least this many of the eight tasks
SOMETIMES = 2  # one win in eight could be a fluke of making eight comparisons
SLIGHTLY = 0.1  # better by more than nothing and at most this many nats, averaged over the tasks

SUPPORTED, REFUTED, UNDECIDED = "supported", "not supported", "undecided"

# A claim: the pairs that it compares, and either the wins it needs or the range of its mean gain.
CLAIMS: dict[str, tuple[list[tuple[str, str]], int | tuple[float, float]]] = {
    "H1": ([("random+finetune", "specialist"), ("all+finetune", "specialist")], OFTEN),
    "H2": ([("random", "specialist"), ("all", "specialist")], SOMETIMES),
    "H3": ([("random", "all")], (0, np.inf)),
    "H4": ([("random+finetune", "random"), ("all+finetune", "all")], (0, SLIGHTLY)),
    "4 of 8": ([("random", "specialist")], 4),
    "6 of 8": ([("random+finetune", "specialist")], 6),
}


def on_task(sweep: pd.DataFrame) -> pd.DataFrame:
    """The rows behind the verdicts: a model that was trained for one task counts on that task."""
    return sweep[(sweep.trained_on == "mixture") | (sweep.trained_on == sweep.task)]


def figure6(sweep: pd.DataFrame, value: str) -> pd.DataFrame:
    """The heatmap's cells, averaged over seeds. A fine-tuned row is eight models, one a column."""
    rows = pd.concat([sweep[sweep.regime == "specialist"], on_task(sweep)]).drop_duplicates()
    names = rows.regime.where(rows.regime != "specialist", rows.trained_on)
    cells = rows.groupby([names, "task"])[value].mean().unstack()
    order = [*TASKS, "all", "random", "all+finetune", "random+finetune"]
    return cells.loc[[name for name in order if name in cells.index], list(TASKS)]


def gains(sweep: pd.DataFrame, regime: str, rival: str) -> pd.DataFrame:
    """How much lower a regime's excess is than its rival's, paired by seed, with a t interval."""
    excess = on_task(sweep).pivot(index="seed", columns=["regime", "task"], values="excess")
    paired = pd.DataFrame(excess[rival] - excess[regime])[list(TASKS)]
    paired["mean"] = paired.mean(axis=1)
    gain, margin = paired.mean(), paired.sem() * stats.t.ppf(0.5 + CONFIDENCE / 2, len(paired) - 1)
    return pd.DataFrame({"gain": gain, "low": gain - margin, "high": gain + margin})


def judge(found: pd.DataFrame, need: int | tuple[float, float]) -> tuple[str, str]:
    """The verdict on one comparison, and the evidence in words."""
    if isinstance(need, int):
        tasks = found.drop("mean")
        wins, losses = int((tasks.low > 0).sum()), int((tasks.high < 0).sum())
        holds, fails = wins >= need, len(tasks) - losses < need
        evidence = f"{wins} better, {losses} worse, {len(tasks) - wins - losses} unclear"
    else:
        gain, low, high = found.loc["mean"].to_numpy()
        holds, fails = need[0] < low and high <= need[1], high <= need[0] or need[1] < low
        evidence = f"mean gain {gain:+.3f} ({low:+.3f} to {high:+.3f})"
    return SUPPORTED if holds else REFUTED if fails else UNDECIDED, evidence


def verdicts(sweep: pd.DataFrame) -> pd.DataFrame:
    """A row for each comparison. A claim holds if all of its do, and fails if any one fails."""
    rows = []
    for claim, (pairs, need) in CLAIMS.items():
        judged = [judge(gains(sweep, *pair), need) for pair in pairs]
        overall = min((own for own, _ in judged), key=[REFUTED, UNDECIDED, SUPPORTED].index)
        for pair, (own, evidence) in zip(pairs, judged, strict=True):
            rows.append((claim, overall, " vs ".join(pair), evidence, own))
    return pd.DataFrame(rows, columns=["claim", "verdict", "comparison", "evidence", "alone"])
