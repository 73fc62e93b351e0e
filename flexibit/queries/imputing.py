"""Filling the gaps in real episodes."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from .. import masks
from ..data.outliers import without_outliers
from ..data.snippets import END, LAST, REWARD, Mask, Snippets
from ..data.trajectories import Trajectories
from ..evaluation import chunk_size
from ..heads import head_of
from ..predictor import Predictor, need, reward_factor, skills_of
from .filling import Watch, fill, groups, unwatched

DRAWS = 16  # the completions behind a best guess in a gap that is longer than the context


def impute(
    predictor: Predictor, data: Trajectories, *, draw: bool = False, seed: int = 0
) -> Trajectories:
    """Fill each gap from what is known on both sides of it. Known cells stay as they are.

    Args:
        predictor: a model, :class:`Exact` or :class:`Counted`.
        data: episodes of any length, read with ``gaps=True``.
        draw: draw one completion, whose cells fit each other, and not each cell's best guess.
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
    read = without_outliers(data.conform(schema, strict=False))
    read = replace(read, rewards=data.rewards.copy())
    gaps = _gaps(read)
    for factor, missing in zip(schema.factors, gaps.T, strict=True):
        for skill in (f"{factor.role}s", "goal") if missing.any() else ():
            need(predictor, skill, f"{factor.name!r} has gaps to fill from both sides")
    if draw:
        _complete(predictor, read, np.asarray(gaps.any(1)), rng)
    else:
        _guess(predictor, read, gaps, rng)
    if data.schema.rewards and reward_factor(predictor):
        unpaid = np.isnan(read.rewards) & ~(schema.final_state & (read.ends > 0))
        before, after = _neighbours(read)
        for rows in _chunks(predictor, np.flatnonzero(unpaid)):
            evidence, now = _around(predictor, read, rows, before, after)
            fill(predictor, evidence, now, [[REWARD]], rng if draw else None)
            read.rewards[rows] = evidence.rewards[np.arange(len(rows)), now]

    # The table keeps its own labels, and gains any of the model's that it lacked.
    factors = []
    for own in data.schema.factors:
        known = schema.factors[schema.index(own.name)].labels or ()
        factors.append(replace(own, labels=own.labels and tuple(dict.fromkeys(own.labels + known))))
    tokens = np.where(np.isnan(data.tokens), schema.translate(read.tokens, factors), data.tokens)
    widened = replace(data.schema, factors=tuple(factors))
    return replace(data, schema=widened, tokens=tokens, rewards=read.rewards)


def _gaps(data: Trajectories) -> np.ndarray:
    """Boolean ``[N, F]``."""
    final = data.schema.final_state & (data.ends > 0)
    return np.isnan(data.tokens) & ~(final[:, None] & ~data.schema.is_state)


def _neighbours(data: Trajectories) -> tuple[np.ndarray, np.ndarray]:
    """``[N, F]`` twice: the nearest rows before and after at which each factor is known.

    Where there is none, it is the row itself.
    """
    rows, known = np.arange(len(data.tokens))[:, None], ~np.isnan(data.tokens)
    before = np.maximum.accumulate(np.where(known, rows, -1))
    after = np.minimum.accumulate(np.where(known, rows, len(rows))[::-1])[::-1]
    first, last = data.offsets[data.episode_of, None], data.last_rows[data.episode_of, None]
    return np.where(before >= first, before, rows), np.where(after <= last, after, rows)


def _chunks(predictor: Predictor, rows: np.ndarray) -> Iterator[np.ndarray]:
    size = 4 * chunk_size(predictor.schema, predictor.context)
    return (rows[first : first + size] for first in range(0, len(rows), size))


def _around(
    predictor: Predictor,
    data: Trajectories,
    rows: np.ndarray,
    before: np.ndarray,
    after: np.ndarray,
) -> tuple[Snippets, np.ndarray]:
    """A window on each row, holding the known values on both sides if they fit; and its place."""
    context, episode, is_state = predictor.context, data.episode_of[rows], data.schema.is_state
    first, last = data.offsets[episode], data.last_rows[episode]
    low, high = before[rows].min(1), after[rows].max(1)
    start = np.where(high - low < context, (low + high + 1) // 2, rows) - context // 2
    start = np.clip(
        np.clip(start, rows - context + 1, rows), first, np.maximum(last - context + 1, first)
    )
    batch = data.snippets(context, start)
    everything = masks.draw(
        lambda g: Mask(g.t >= 0, g.t < 0), data.schema, batch, np.random.default_rng(0)
    )
    evidence = batch.show(everything)
    # What is next known of the state beyond the window is shown as a far goal.
    beyond = np.where(
        is_state & (after[rows] >= (start + context)[:, None]), after[rows], last[:, None] + 1
    ).min(1)
    far = (beyond <= last) & ("far" in skills_of(predictor))
    evidence.goal[far] = np.where(is_state, data.tokens[beyond[far]], np.nan)
    evidence.goal_step[:] = np.where(far, beyond - first, LAST)
    return evidence, rows - start


def _guess(
    predictor: Predictor, data: Trajectories, gaps: np.ndarray, rng: np.random.Generator
) -> None:
    """Each cell's best guess, from one window if that sees the gap's ends, and else from draws."""
    schema, (before, after) = data.schema, _neighbours(data)
    distant = (gaps & (after - before >= predictor.context) & schema.is_state).any(1)
    guesses = data.tokens.copy()
    for rows in _chunks(predictor, np.flatnonzero(gaps.any(1) & ~distant)):
        evidence, now = _around(predictor, data, rows, before, after)
        fill(predictor, evidence, now, [range(len(schema.factors))], None)
        guesses[rows] = evidence.tokens[np.arange(len(rows)), now]
    if len(rows := np.flatnonzero(distant)):
        episodes = np.unique(data.episode_of[rows])
        involved = np.isin(data.episode_of, episodes)
        copies, slot = (
            data.select(np.tile(episodes, DRAWS)),
            np.tile(distant[involved].cumsum() - 1, DRAWS),
        )
        totals = [np.zeros((len(rows), head_of(factor).width)) for factor in schema.factors]

        def add(column: int, where: np.ndarray, belief: np.ndarray) -> None:
            np.add.at(totals[column], slot[where], head_of(schema.factors[column]).summary(belief))

        _complete(predictor, copies, np.tile(distant[involved], DRAWS), rng, add)
        for column, (factor, total) in enumerate(zip(schema.factors, totals, strict=True)):
            guesses[rows, column] = (
                total[:, 0] / DRAWS if factor.labels is None else total.argmax(1)
            )
    data.tokens[gaps] = guesses[gaps]


def _complete(
    predictor: Predictor,
    data: Trajectories,
    wanted: np.ndarray,
    rng: np.random.Generator,
    watch: Watch = unwatched,
) -> None:
    """Draw the gaps of the ``wanted`` rows, in place. Rows far apart are drawn together."""
    gaps, (_, after), context = _gaps(data), _neighbours(data), predictor.context
    before = np.maximum(np.arange(len(after)) - 2, data.offsets[data.episode_of])[:, None]
    order = [group for group in groups(predictor) if group != [END]]
    todo = np.flatnonzero(wanted)
    apart = (np.diff(todo, prepend=-context) >= context) | (
        np.diff(data.episode_of[todo], prepend=-1) > 0
    )
    following, cursors = np.append(~apart[1:], False), np.flatnonzero(apart)
    while len(cursors):
        for rows in _chunks(predictor, todo[cursors]):
            evidence, now = _around(predictor, data, rows, before, after)

            def tell(
                column: int, here: np.ndarray, belief: np.ndarray, rows: np.ndarray = rows
            ) -> None:
                watch(column, rows[here], belief)

            fill(predictor, evidence, now, order, rng, tell)
            data.tokens[rows] = np.where(
                gaps[rows], evidence.tokens[np.arange(len(rows)), now], data.tokens[rows]
            )
        cursors = cursors[following[cursors]] + 1
