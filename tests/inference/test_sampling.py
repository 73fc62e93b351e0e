from collections import Counter

import numpy as np
import pytest
from reference import TINY, every_episode, fits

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


@pytest.mark.parametrize(
    ("shown", "returns"), [([0, 9], False), ([0, 3, 6, 9], False), ([0], True)]
)
def test_the_network_corrects_its_own_samples(best, world, data, shown, returns):
    queries = fb.queries_from(data.select(slice(100)), shown, returns)
    plain, corrected = (
        fb.sample(best, queries, world=world, **how).met.mean() for how in ({"particles": 1}, {})
    )
    assert plain < corrected >= 0.95


@pytest.mark.parametrize("shown", [[0, 9], [0, 3, 6, 9]])
def test_samples_towards_goals_and_waypoints_are_97_percent_valid(best, world, shown):
    queries = fb.queries_from(world.sample(600, seed=4200), shown)
    assert fb.sample(best, queries, world=world).met.mean() >= 0.97


def test_correcting_with_tables_converges_on_the_true_joint(noisy):
    rough = fb.train(noisy.sample(50), recipe=TINY, progress=False)
    truth = posterior(noisy, lambda x, total: (x[:, 1, 0] == 1) & np.isclose(total, 0.3))
    query, distances = fb.Query(colour={1: "blue"}, return_to_go=0.3), []
    for particles in 4, 200:
        found = fb.sample(rough, query, n=400, particles=particles, correct_with=noisy)
        assert found.met.all()
        distances.append(1 - sum(min(n / 400, truth[each]) for each, n in draws(found).items()))
    assert distances[1] < min(0.2, distances[0])


def test_a_world_of_another_horizon_is_refused(best):
    with pytest.raises(ValueError, match="10 steps, but the world's have 5"):
        fb.sample(best, world=fb.DoorKey(horizon=5))
