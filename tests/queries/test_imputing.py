from dataclasses import replace

import numpy as np
import pytest
from reference import TINY

import flexibit as fb


def blanked(data, share, seed=0):
    hidden = np.random.default_rng(seed).random(data.tokens.shape) < share
    return replace(data, tokens=np.where(hidden, np.nan, data.tokens))


def test_a_best_guess_is_the_likeliest_label_and_known_cells_stay(exact, data):
    gappy = blanked(data.select(slice(5)), 0.6)
    filled, known = fb.impute(exact, gappy), ~np.isnan(gappy.tokens)
    assert np.array_equal(filled.tokens[known], gappy.tokens[known])
    for row, tokens in enumerate(gappy.padded(gappy.tokens)):
        belief = fb.marginals(exact, fb.Query.of(data.schema, tokens))["agent"]
        assert belief[np.arange(10), filled["agent"][row]] == pytest.approx(belief.max(1))


def test_drawn_completions_are_whole_real_episodes(exact, world, data):
    gappy = blanked(data, 0.7)
    assert world.tables.replay(fb.impute(exact, gappy, draw=True))[0].all()
    assert not world.tables.replay(fb.impute(exact, gappy))[0].all()


def test_an_unknown_reward_is_imputed_from_its_step():
    press = np.random.default_rng(0).integers(2, size=(200, 4))
    data = fb.Trajectories.from_arrays({"s": 0 * press}, {"press": press}, 5.0 * press)
    model = fb.train(data, recipe=replace(TINY, steps=150, batch=64), progress=False)
    blanked = replace(data, rewards=np.where(data.timesteps == 1, np.nan, data.rewards))
    assert fb.impute(model, blanked).rewards.tolist() == data.rewards.tolist()


def test_a_gap_longer_than_the_context_is_filled_from_both_sides():
    rng = np.random.default_rng(0)
    moods = (rng.random((30, 100)) < 0.02).cumsum(1) % 2
    counted = fb.Counted(fb.Trajectories.from_arrays({"mood": moods}))
    gappy = fb.Trajectories.from_arrays({"mood": [[0] * 5 + [None] * 40 + [1] * 30]}, gaps=True)
    filled = fb.impute(counted, gappy)["mood"][0]
    assert (filled[:10] == 0).all() and (filled[36:] == 1).all()


def test_unseen_labels_are_kept_by_imputing_and_are_infinitely_surprising():
    model = fb.train(
        fb.Trajectories.from_arrays({"s": [list("abab"), list("ba")]}), recipe=TINY, progress=False
    )
    odd = fb.Trajectories.from_arrays({"s": [["a", "z", None, "a", "a", "a", "a"]]}, gaps=True)
    filled = fb.impute(model, odd).to_frame().s
    assert filled[1] == "z" and filled[2] in "ab"
    table = fb.surprise(model, odd)
    assert np.isinf(table.total).tolist() == [False, True, *[False] * 5]
    assert np.isnan(table.s[2])


def test_surprise_adds_up_to_the_likelihood(best, data):
    few = data.select(slice(10))
    table = fb.surprise(best, few)
    assert table.groupby("episode").total.sum().tolist() == pytest.approx(
        -fb.log_likelihood(best, few)
    )
    assert table.total.tolist() == pytest.approx(
        table[["agent", "key", "action", "end"]].sum(axis=1).tolist()
    )


def test_long_marginals_agree_with_exact_inference():
    world = fb.DoorKey(horizon=14)
    query, counted = (
        fb.Query(agent={0: (2, 4), 12: (4, 2)}),
        fb.Counted(world.sample(3000), context=5),
    )
    whole = fb.marginals(counted, query)["agent"]
    counted.is_exact = False  # so it sees five steps at a time, as a network would
    assert (
        whole.shape == (13, 16)
        and np.abs(fb.marginals(counted, query)["agent"] - whole).max() < 0.12
    )
    with pytest.raises(ValueError, match="Timestep 14"):
        fb.marginals(counted, fb.Query(agent={14: (4, 2)}))
