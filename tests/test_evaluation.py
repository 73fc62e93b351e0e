from dataclasses import replace

import numpy as np
import pytest

import flexibit as fb
from flexibit.evaluation import Exam
from flexibit.heads import Numbers


def test_the_loss_is_a_mean_for_each_factor_and_then_a_sum(model, data):
    exam = Exam.draw(data, "future", 10, 100, seed=0)
    beliefs, total = model.predict(exam.batch.show(exam.mask)), 0
    for column, belief in enumerate(beliefs.values()):
        row, t = np.nonzero(exam.mask.target[:, :, column])
        total -= np.log(belief[row, t, exam.batch.tokens[row, t, column].astype(int)]).mean()
    assert fb.evaluate(model, data, "future", snippets=100)["future"] == pytest.approx(total, 1e-5)


def test_excess_is_the_expected_difference_of_losses(model, exact, data):
    """Averaged over every action that the teacher might have taken, with no sampling noise."""
    exam = Exam.draw(data, "bc", 10, 200, seed=0)
    ours, truth = list(exam.answers(model)), list(exam.answers(exact))
    ((_, rows, _, policy),) = truth
    expected = 0
    for action in range(4):
        other = replace(exam, batch=exam.batch[np.arange(200)])
        other.batch.tokens[exam.mask.target] = action
        expected += (policy[:, action] * (other.losses(ours) - other.losses(truth))[rows]).mean()
    assert fb.excess(model, exact, data, "bc", snippets=200).item() == pytest.approx(
        expected, abs=1e-9
    )


def test_the_divergence_of_normals_is_the_closed_form():
    found = Numbers().kl(np.array([[1.0, 2.0]]), np.array([[3.0, 0.5]]))
    assert found.item() == pytest.approx(np.log(0.5 / 2) + (4 + 4) / (2 * 0.25) - 0.5)


def test_the_shipped_models_meet_their_targets(model, best, exact, world):
    test = world.sample(4000, seed=6)
    assert fb.excess(model, exact, test).mean() <= 0.18
    excess = fb.excess(best, exact, test)
    assert excess.mean() <= 0.035
    assert excess.max() <= 0.07
