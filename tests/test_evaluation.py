import numpy as np
import pytest

import flexibit as fb
from flexibit.evaluation import Exam


def test_the_loss_is_a_mean_for_each_factor_and_then_a_sum(model, data):
    exam = Exam.draw(data, "future", 10, 100, seed=0)
    beliefs, total = model.predict(exam.batch.show(exam.mask)), 0
    for column, belief in enumerate(beliefs.values()):
        row, t = np.nonzero(exam.mask.target[:, :, column])
        total -= np.log(belief[row, t, exam.batch.tokens[row, t, column].astype(int)]).mean()
    assert fb.evaluate(model, data, "future", snippets=100)["future"] == pytest.approx(total, 1e-5)


def test_excess_agrees_with_a_difference_of_losses(model, exact, world):
    test = world.sample(4000, seed=5)
    difference = fb.evaluate(model, test) - fb.evaluate(exact, test)
    assert np.abs(fb.excess(model, exact, test) - difference).max() < 0.035


def test_the_shipped_models_meet_their_targets(model, best, exact, world):
    test = world.sample(4000, seed=6)
    assert fb.excess(model, exact, test).mean() <= 0.18
    excess = fb.excess(best, exact, test)
    assert excess.mean() <= 0.05
    assert excess.max() <= 0.10
