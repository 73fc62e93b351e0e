from dataclasses import replace

import numpy as np
import pytest
from reference import TINY

import flexibit as fb
from benchmarks.series import drifting, read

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
    with pytest.warns(UserWarning, match=f"not shown {len(rows)} of the values of 'x'"):
        model = fb.train(spoilt, validation=spoilt, recipe=TINY, progress=False)
    same = fb.train(blank, validation=blank, recipe=TINY, progress=False)
    assert fb.marginals(model)["x"] == pytest.approx(fb.marginals(same)["x"], abs=1e-3)
    assert (spoilt.tokens[rows] == wild).all()
    spoilt.tokens[8] = np.nan
    with pytest.warns(UserWarning, match="not shown"):
        filled = fb.impute(model, spoilt).tokens[:, 0]
        surprises = fb.surprise(model, spoilt.select(0)).total
    assert abs(filled[8] - WALKS[0, 8]) < 10 and filled[rows[0]] == wild
    assert np.isinf(surprises[rows[0]])
    with pytest.raises(ValueError, match="lies far from"):
        fb.marginals(model, fb.Query(x={0: wild}))


@pytest.mark.filterwarnings("ignore:The model is not shown")
@pytest.mark.parametrize(
    ("decimals", "wild", "count"), [(0, 9999, 1), (3, 9999, 21), (3, -999, 200), (0, -99, 600)]
)
def test_a_sentinel_blurs_nothing_however_often_it_comes(decimals, wild, count):
    x = drifting(40, 50, 0.95).round(decimals)
    x.flat[np.random.default_rng(0).choice(x.size, count, replace=False)] = wild
    model = fb.train(read(x), recipe=replace(TINY, steps=100), progress=False)
    drawn = fb.sample(model, fb.Query(x={0: 20, 2: 20}), n=200, steps=3)["x"][:, 1]
    assert np.median(abs(drawn[drawn != wild] - 20)) < 0.7
    assert (drawn == drawn.round(decimals)).all()
    filled = fb.impute(model, read([[20.0, 20, wild, np.nan, 20]]))["x"][0, 3]
    assert filled == pytest.approx(20, abs=1)


def test_coarse_numbers_are_drawn_about_as_often_as_they_come():
    x = drifting(4000, 50, 0.95).round()
    stays = (x[:, 1:-1] == 20)[(x[:, :-2] == 20) & (x[:, 2:] == 20)].mean()
    model = fb.train(read(x[:40]), steps=300, progress=False)
    drawn = fb.sample(model, fb.Query(x={0: 20, 2: 20}), n=1000, steps=3)["x"][:, 1]
    assert (drawn == 20).mean() == pytest.approx(stays, abs=0.15)


@pytest.mark.parametrize("sign", [1, -1])
def test_no_draw_passes_a_value_that_recurs_at_an_edge(sign):
    rain = sign * RNG.exponential(3, (100, 20)) * (RNG.random((100, 20)) < 0.4)
    model = fb.train(read(rain), recipe=replace(TINY, steps=200, batch=32), progress=False)
    drawn = sign * fb.sample(model, n=200)["x"]
    assert drawn.min() == 0 and (drawn == 0).mean() == pytest.approx(0.6, abs=0.08)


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
    model = fb.train(data := readings(values), recipe=TINY, progress=False)
    assert np.isfinite(fb.log_likelihood(model, data)).all()


def test_a_few_jackpots_do_not_hide_the_ordinary_returns():
    state, action = np.random.default_rng(0).integers(3, size=(2, 600, 6))
    paid = (action == state) * 1.0
    paid[3:6, 4] = 1e6, 2e6, 3e6
    data = fb.Trajectories.from_arrays({"state": state}, {"action": action}, rewards=paid)
    model = fb.train(data, "reward", steps=200, progress=False)
    queries = (fb.Query(state={0: 1}, return_to_go=wanted) for wanted in (0, 5))
    low, high = (fb.marginals(model, query)["action"][0, 1] for query in queries)
    assert low < 0.2 and high > 0.5
