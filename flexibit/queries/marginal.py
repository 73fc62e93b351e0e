"""The distribution of every token, given a query."""

from __future__ import annotations

import numpy as np

from ..data.snippets import END, Snippets
from ..heads import head_of
from ..predictor import Beliefs, Predictor, certain, skills_of
from .asking import Script, context_for, prepared, steps_for
from .filling import head_for
from .joint import propose
from .query import Query, gather, listed

DRAWS = 256


def marginals(
    predictor: Predictor, query: Query | None = None, *, steps: int | None = None, seed: int = 0
) -> Beliefs:
    """The distribution of every token, given the query.

    Within the context this is one pass. Beyond it, it is the average of what the predictor
    believes along 256 sampled trajectories.

    Args:
        predictor: a model, :class:`Exact` or :class:`Counted`.
        query: what is known.
        steps: T, the timesteps to answer for. By default the context, or up to the last pin.
        seed: of the samples, where there are any.

    Returns:
        For each factor that the predictor has learned, probabilities ``[T, labels]`` in the order
        of its labels, or for a continuous one a mean and a standard deviation, ``[T, 2]``. Shown
        tokens are certain. Each row assumes that the episode gets as far as that step, and the
        result's ``reached``, ``[T]``, is the chance that it does.

    Example:
        >>> found = fb.marginals(fb.Exact(fb.DoorKey()), fb.Query(agent={0: (2, 4)}))
        >>> found["agent"].shape, found.reached[-1].item()
        ((10, 16), 1.0)
    """
    schema, queries = predictor.schema, listed([query or Query()])
    steps = steps_for(predictor, queries, steps, entire=False)
    wanted = prepared(predictor, gather(queries, schema, steps))
    if steps > (context := context_for(predictor, steps)):
        found = _along_samples(predictor, wanted, np.random.default_rng(seed))
    else:
        beliefs = predictor.predict(Script.of(predictor, wanted).window(np.arange(1), 0, context))
        found = Beliefs(
            (f.name, head_of(f).summary(beliefs[f.name][0, :steps])) for f in schema.factors
        )
        found.ends = None if beliefs.ends is None else beliefs.ends[0, :steps]
    for factor in schema.factors:
        if f"{factor.role}s" not in skills_of(predictor):
            del found[factor.name]
    return found


def _along_samples(predictor: Predictor, wanted: Snippets, rng: np.random.Generator) -> Beliefs:
    schema, found = predictor.schema, Beliefs()
    for column, factor in enumerate(schema.factors):
        # A step that no sample reached has no estimate.
        tokens = wanted.tokens[0, :, column]
        shown = certain(factor, tokens, head_of(factor).width)
        found[factor.name] = np.where(np.isnan(tokens)[:, None], np.nan, shown)
    ends = np.tile([0.0, 1.0], (wanted.steps, 1))

    def record(t: int, column: int, belief: np.ndarray) -> None:
        head = head_for(predictor, column)
        table = ends if column == END else found[schema.names[column]]
        table[t] = head.pooled(head.summary(belief))

    propose(predictor, wanted[np.zeros(DRAWS, int)], "forward", rng, record)
    for factor in schema.factors:  # the latest estimate stands in for those that are missing
        table = found[factor.name]
        latest = np.maximum.accumulate(np.where(np.isnan(table[:, 0]), 0, np.arange(len(table))))
        found[factor.name] = table[latest]
    found.ends = ends if schema.ends else None
    return found
