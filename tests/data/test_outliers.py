from dataclasses import replace

import numpy as np
import pytest
from reference import TINY

import flexibit as fb
from flexibit.data.outliers import without_outliers

RNG = np.random.default_rng(0)
WALKS = RNG.normal(size=(40, 50)).cumsum(1)


def readings(values):
    return fb.Trajectories.from_arrays({"x": values}, continuous=["x"])


@pytest.mark.parametrize(
    ("wild", "rows"), [(99999, [7]), (-1e30, [7, 900]), (9999, range(5, 2000, 150))]
)
def test_a_wild_reading_trains_the_model_that_a_gap_would(wild, rows):
    clean, rows = readings(WALKS), list(rows)
    spoilt, blank = (replace(clean, tokens=clean.tokens.copy()) for _ in range(2))
    spoilt.tokens[rows], blank.tokens[rows] = wild, np.nan
    with pytest.warns(UserWarning, match=f"'x' .* {len(rows)} of its values"):
        model = fb.train(spoilt, validation=spoilt, recipe=TINY, progress=False)
    same = fb.train(blank, validation=blank, recipe=TINY, progress=False)
    assert model.to_bytes() == same.to_bytes()
    assert (spoilt.tokens[rows] == wild).all()
    spoilt.tokens[8] = np.nan
    with pytest.warns(UserWarning, match="not shown"):
        filled = fb.impute(model, spoilt).tokens[:, 0]
    assert abs(filled[8] - WALKS[0, 8]) < 10 and filled[rows[0]] == wild
    surprises = fb.surprise(model, spoilt.select(0)).total
    assert surprises[rows[0]] > 100 * surprises.abs().median()


@pytest.mark.parametrize(
    "values",
    [
        np.exp(1.5 * RNG.normal(size=WALKS.shape)),
        np.exp(RNG.normal(7, 1, WALKS.shape)) * (RNG.random(WALKS.shape) < 0.012),
        (1e6 + WALKS) * (RNG.random(WALKS.shape) > 0.05),
        np.zeros(WALKS.shape),
    ],
    ids=["a long tail", "rare claims", "closed on some days", "a constant"],
)
def test_values_that_belong_are_kept(values):
    data = readings(values)
    assert (without_outliers(data).tokens == data.tokens).all()


def test_a_few_jackpots_do_not_hide_the_ordinary_returns():
    state, action = np.random.default_rng(0).integers(3, size=(2, 600, 6))
    paid = (action == state) * 1.0
    paid[3:6, 4] = 1e6, 2e6, 3e6
    data = fb.Trajectories.from_arrays({"state": state}, {"action": action}, rewards=paid)
    model = fb.train(data, "reward", steps=200, progress=False)
    queries = (fb.Query(state={0: 1}, return_to_go=wanted) for wanted in (0, 5))
    low, high = (fb.marginals(model, query)["action"][0, 1] for query in queries)
    assert low < 0.2 and high > 0.5
