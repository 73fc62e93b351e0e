from collections import Counter

import numpy as np
import pytest
from reference import every_episode, fits

import flexibit as fb

MIDDLE_OUT = [(t, name) for t in (1, 2, 0) for name in ("move", "size", "colour")]


def draws(found):
    return Counter(each.astype(int).tobytes() for each in found.padded(found.tokens))


def posterior(tables, keep):
    tokens, returns, chances = every_episode(tables)
    chances, table = chances * keep(tokens, returns), Counter()
    for each, p in zip(tokens, chances / chances.sum(), strict=True):
        table[each.tobytes()] += p
    return table


@pytest.mark.parametrize("order", ["forward", "backward", "random", MIDDLE_OUT])
def test_exact_gives_the_true_joint_in_any_order(noisy, order):
    truth = posterior(noisy, lambda x, total: (x[:, 1, 0] == 1) & np.isclose(total, 0.3))
    query = fb.Query(colour={1: "blue"}, return_to_go=0.3)
    assert fits(draws(fb.sample(fb.Exact(noisy), query, n=8000, order=order)), truth) > 0.001


def test_filling_in_at_once_does_not(exact, world):
    assert fb.sample(exact, n=200, world=world).met.all()
    assert fb.sample(exact, n=200, order="at once", world=world).met.mean() < 0.02


@pytest.mark.parametrize("order", ["forward", "backward", "random", MIDDLE_OUT])
def test_the_exact_likelihood_is_the_same_in_any_order(noisy, order):
    truth, data = posterior(noisy, lambda *_: 1), noisy.sample(30)
    expected = [truth[each.astype(int).tobytes()] for each in data.padded(data.tokens)]
    assert np.exp(fb.log_likelihood(fb.Exact(noisy), data, order=order)) == pytest.approx(expected)


def test_an_impossible_episode_has_no_likelihood(exact):
    nonsense = fb.sample(exact, n=3, order="at once")
    assert np.isneginf(fb.log_likelihood(exact, nonsense)).all()


def test_an_order_must_be_whole(exact):
    with pytest.raises(ValueError, match=r"leaves out \(0, 'key'\)"):
        fb.sample(exact, order=[(0, "agent")])


def test_a_cutoff_of_one_always_takes_the_likeliest(best):
    assert len(draws(fb.sample(best, n=5, cutoff=1))) == 1


def test_exact_doubts_just_the_impossible_trajectories(exact, world):
    for order in "forward", "at once":
        found = fb.sample(exact, n=100, order=order, world=world)
        assert (fb.joint.doubted(exact, found.padded(found.tokens), 0) == ~found.met).all()


def test_a_model_that_checks_itself_mends_its_jumps(best, world, data):
    queries = fb.queries_from(data, [0, 3, 6, 9])
    assert fb.sample(best, queries, cutoff=0.02, world=world).met.mean() < 0.95
    assert fb.sample(best, queries, cutoff=0.02, redraws=5, world=world).met.mean() > 0.97
