"""Columns are worked out together for speed, and each must get what it would get alone."""

import numpy as np
import pytest

from flexibit.continuous.baseline import Baseline, Baselines, Curve
from flexibit.continuous.features import Numbers
from flexibit.continuous.normals import Normals
from flexibit.continuous.scales import Scale

TABLE = ((1, 0.9, 0.3, 0.1, 0.8, 0.2, 0), (20, 0.2, 0.1, 0.9, 0.1, 1.0, 0))
BASELINES = (
    Baseline(Curve((7, 3.5), (1, 0.1, 2, 3, 4, 5)), 1.5, 1, (TABLE,) * 3),
    Baseline(Curve((12, 7), (0, 0, 1, -1, 2, -2)), 2.0, 1, (TABLE,) * 3, (1, 0.5, 2, 3, 0.01)),
    Baseline(Curve(), 1.0, 1, (TABLE,) * 3, last_place=3),
)


def with_gaps(*shape):
    rng = np.random.default_rng(0)
    return np.where(rng.random(shape) < 0.4, np.nan, rng.normal(size=shape))


def test_each_column_keeps_its_own_seasons_and_controls():
    values, actions = with_gaps(3, 5, 10), with_gaps(5, 10, 1)
    times = np.tile(np.arange(10), (5, 1))
    together = Baselines(BASELINES).forecast(values, times, times + 0.0, actions)
    blank = Baselines(BASELINES).forecast(np.nan * values, times, times + 0.0, actions)
    for k, baseline in enumerate(BASELINES):
        alone = Baselines((baseline,)).forecast(values[[k]], times, times + 0.0, actions)
        assert together[:, [k]] == pytest.approx(alone)
        assert blank[0, k] == pytest.approx(baseline.curve(times + 0.0))


@pytest.mark.parametrize("how", [Scale.as_input, Scale.standardise_inliers])
def test_each_column_keeps_its_own_scale(how):
    scales = Scale(1, 2, (-0.5, 0.5), (-1, 1)), Scale(0, 3, (-1, 2), (0, 9), knee=0.1)
    tokens = with_gaps(4, 10, 3)
    alone = np.dstack([how(scales[0], tokens[..., 0]), how(scales[1], tokens[..., 2])])
    np.testing.assert_allclose(Numbers((0, 2), scales).standardise(tokens, how), alone)


def test_many_draws_from_each_belief_are_those_that_one_at_a_time_gives():
    beliefs = np.array([[0, 1, 5, 2, 0.3], [-2, 0.1, 1, 1, 0.9]])
    uniforms = np.random.default_rng(0).random((6, 2))
    normals = Normals(decimals=1)
    singly = [normals.draw(beliefs, each) for each in uniforms]
    np.testing.assert_array_equal(normals.draw(beliefs, uniforms), singly)
