"""Filling the gaps in real episodes."""

from dataclasses import replace

import numpy as np

from ..data.snippets import END, REWARD
from ..data.trajectories import Trajectories
from ..predictor import Predictor, need
from ..records import Record, readable
from .filling import drawing, settle
from .marginal import ask
from .particles import complete

DRAWS = 64  # the completions behind a best guess in a gap that is beyond the predictor's reach


def impute(
    predictor: Predictor, data: Trajectories, *, draw: bool = False, seed: int = 0
) -> Trajectories:
    """Fill each gap from what is known on both sides of it. Known cells stay as they are.

    Args:
        predictor: a model, :class:`Exact` or :class:`Counted`.
        data: episodes of any length, read with ``gaps=True``. A label that the predictor has never
            seen is an error beside a gap, and is otherwise passed over with a warning.
        draw: draw one completion, whose cells fit each other. Otherwise each cell gets the best
            guess of :func:`marginals`: the likeliest label, or the mean.
        seed: of the draws.

    Returns:
        The same episodes, with no gaps. A final state still has no action, and a reward stays
        unknown unless the predictor has learned rewards.

    Example:
        >>> log = pd.DataFrame({"id": 0, "t": range(8), "light": [*"rgrg", None, *"grg"]})
        >>> roles = {"episode": "id", "time": "t", "states": "light"}
        >>> data = fb.Trajectories.from_frame(log, **roles, gaps=True)
        >>> "".join(fb.impute(fb.Counted(data), data).to_frame().light)
        'rgrgrgrg'
    """
    schema, rng = predictor.schema, np.random.default_rng(seed)
    # A label that the predictor never saw is refused where a gap would have leaned on it.
    beside = np.convolve(np.isnan(data.tokens).any(1), np.ones(3))[1:-1] > 0
    record, rows = Record.of_data(predictor, readable(predictor, data, beside))
    record.cells[rows[data.last_rows[data.terminated & schema.ends]], END] = 1
    is_final = np.zeros(len(rows), bool)
    is_final[data.last_rows] = schema.final_state
    gaps = np.isnan(record.cells[rows, :END]) & ~(is_final[:, None] & ~schema.is_state)
    for factor, missing in zip(schema.factors, gaps.T, strict=True):
        for skill in (f"{factor.role}s", "goal") if missing.any() else ():
            need(predictor, skill, f"{factor.name!r} has gaps to fill from both sides")
    todo, tokens = np.flatnonzero(gaps.any(1)), record.cells[rows, :END]
    if draw:
        complete(record, rows[todo], rng, may_end=False)
        tokens = record.cells[rows, :END]
    else:
        answers = ask(record, rows[todo], seed, DRAWS)
        for column in np.flatnonzero(gaps.any(0)).tolist():
            tokens[todo, column] = record.able.heads[column].guess(answers[column])
    rewards = data.rewards.copy()
    if data.schema.rewards and "rewards" in record.able.skills:
        unpaid = np.isnan(rewards) & ~is_final
        settle(record, rows[unpaid], [[REWARD]], drawing(rng if draw else None))
        rewards[unpaid] = record.cells[rows[unpaid], REWARD]

    # The table keeps its own labels, and gains any of the model's that it lacked.
    factors = []
    for own in data.schema.factors:
        known = schema.factors[schema.index(own.name)].labels
        labels = known and tuple(dict.fromkeys((own.labels or ()) + known))
        factors.append(replace(own, labels=labels))
    filled = schema.translate(np.where(gaps, tokens, np.nan), factors)
    tokens = np.where(np.isnan(data.tokens), filled, data.tokens)
    widened = replace(data.schema, factors=tuple(factors))
    return replace(data, schema=widened, tokens=tokens, rewards=rewards)
