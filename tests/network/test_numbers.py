"""Real values that drift slowly, jump, or pile up on one value."""

from dataclasses import replace

import numpy as np
import pytest

import flexibit as fb
from flexibit.network.anchors import anchors, drift_of
from flexibit.network.encoding import Encoding

RECIPE = fb.Recipe(steps=200, batch=64, anneal=True, shape=fb.Shape(1, 32, 2, 64))


def series(values):
    return fb.Trajectories.from_arrays({"v": values}, continuous="v")


def gliding(carried, size, seed=0):
    """``[episodes, steps]``, whose changes have deviation 1 and keep a share of the last one."""
    changes = np.random.default_rng(seed).normal(size=size)
    for t in range(1, size[1]):
        changes[:, t] = carried * changes[:, t - 1] + (1 - carried**2) ** 0.5 * changes[:, t]
    return changes.cumsum(1)


@pytest.mark.parametrize("carried", [-0.4, 0, 0.9])
@pytest.mark.parametrize("shown", [[0], [0, 1], [4, 5]])
def test_a_first_guess_errs_by_as_much_as_it_says(carried, shown):
    values = 0.01 * gliding(carried, (4000, 6))
    drift = drift_of(np.diff(values, prepend=np.nan).ravel())
    assert drift == pytest.approx((0.01, carried), rel=0.03, abs=0.02 * (carried == 0))
    hidden = ~np.isin(np.arange(6), shown)
    mean, deviation = anchors(np.where(hidden, np.nan, values), drift).T
    assert ((values.T - mean) / deviation)[hidden].std(1) == pytest.approx(1, abs=0.06)


def test_a_first_guess_lies_between_its_neighbours_and_is_blank_without_any():
    found = anchors(np.array([[0, np.nan, np.nan, 3], [np.nan] * 4]), (0.1, 0))
    assert found[0, :, 0] == pytest.approx([0, 1, 2, 3], abs=1e-6)
    assert found[1].tolist() == [[0, 1]] * 4


def test_a_jump_is_not_carried_on():
    found = anchors(np.array([[0, 0.01, np.nan], [0, 1, np.nan]]), (0.01, 0.9))
    assert found[:, 2, 0] == pytest.approx([0.019, 1])


@pytest.fixture(scope="module")
def slow():
    """Levels far apart, each of which moves a thousandth of their spread in a step."""
    values = gliding(0.9, (120, 40)) + np.random.default_rng(1).normal(5000, 1000, (120, 1))
    return fb.train(series(values[:100]), recipe=RECIPE, progress=False), values[100:]


def test_a_slow_drift_is_sampled_as_finely_as_it_moves(slow):
    drawn = fb.sample(slow[0], fb.Query(v={0: 5500.0}), n=50, steps=20).tokens.reshape(50, 20)
    for order in 1, 2:
        real, sampled = (np.median(abs(np.diff(each, order))) for each in (slow[1], drawn))
        assert sampled == pytest.approx(real, rel=0.4)


def test_its_gaps_are_filled_about_as_well_as_by_a_straight_line(slow):
    model, values = slow
    data = series(values)
    gaps = (data.timesteps % 5 == 2)[:, None]
    filled = fb.impute(model, replace(data, tokens=np.where(gaps, np.nan, data.tokens)))
    line = abs((values[:, 1::5] + values[:, 3::5]) / 2 - values[:, 2::5]).mean()
    assert abs(filled.tokens - data.tokens)[gaps].mean() < 1.5 * line


def test_a_value_that_recurs_exactly_is_drawn_as_often_and_survives_a_save(tmp_path):
    rain = np.maximum(np.random.default_rng(0).normal(-1, 4, (300, 5)), 0)
    fb.train(series(rain), recipe=RECIPE, progress=False).save(tmp_path / "rain")
    drawn = fb.sample(fb.load(tmp_path / "rain"), n=400).tokens
    assert (abs(drawn) < 0.01).mean() == pytest.approx((rain == 0).mean(), abs=0.06)


def test_what_never_changes_within_an_episode_does_not_change_in_a_sample():
    ages = np.random.default_rng(0).normal(50, 10, (100, 1)).repeat(30, 1)
    model = fb.train(series(ages), recipe=replace(RECIPE, steps=20), progress=False)
    drawn = fb.sample(model, n=100).tokens.reshape(100, 30)
    assert np.ptp(drawn, axis=1).max() < 0.3 and drawn[:, 0].std() > 5


def test_a_saved_model_keeps_its_first_guesses(slow, tmp_path):
    slow[0].save(tmp_path / "slow")
    assert slow[0].encoding.drifts and fb.load(tmp_path / "slow").encoding == slow[0].encoding


def test_noise_gets_no_first_guess_and_a_long_stay_makes_no_atom():
    rng = np.random.default_rng(0)
    assert Encoding.fit(series(rng.normal(size=(20, 50))), 10).drifts == {}
    assert Encoding.fit(series(rng.normal(size=(5, 1)).repeat(200, 1)), 10).atoms == {"v": ()}
