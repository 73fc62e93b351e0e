import random
from dataclasses import replace

import gymnasium
import numpy as np
import pytest
import torch
from reference import TINY

import flexibit as fb
from flexibit.planning import ListWorld, plan


def same(one, other):
    pairs = zip(one.parameters(), other.parameters(), strict=True)
    return all(torch.equal(a, b) for a, b in pairs)


def test_one_seed_gives_one_result_and_global_state_is_untouched(world, data, model):
    last = fb.Query(agent={9: (4, 4)}, key={9: (4, 4)})
    lake = gymnasium.make("FrozenLake-v1")
    calls = [
        lambda seed: world.sample(5, seed=seed).tokens,
        lambda seed: data.split(seed=seed)[0].tokens,
        lambda seed: fb.Trajectories.from_env(lake, episodes=3, seed=seed).tokens,
        lambda seed: fb.train(data, recipe=TINY, seed=seed, progress=False).head.detach(),
        lambda seed: fb.train(data, init=model, steps=2, seed=seed, progress=False).head.detach(),
        lambda seed: fb.evaluate(model, data, snippets=50, seed=seed),
        lambda seed: fb.rollout(model, world, n=5, greedy=False, seed=seed).tokens,
        lambda seed: fb.backward(model, world, last, n=3, seed=seed).tokens,
        lambda seed: fb.beam_search(model, world, fb.Query(), seed=seed).tokens,
        lambda seed: fb.sample(model, n=5, order="random", seed=seed).tokens,
        lambda seed: fb.log_likelihood(model, data.select([0]), order="random", seed=seed),
        *(
            lambda seed, m=method: (
                plan(
                    ListWorld(), "ab", m, samples=300, soft=True, weight=1, seed=seed
                ).probabilities
            )
            for method in ("rejection", "mcmc", "smc")
        ),
    ]

    def global_state():
        return random.getstate(), np.random.get_state(), torch.get_rng_state().numpy()  # noqa: NPY002

    before = global_state()
    for call in calls:
        first, again, other = (np.asarray(call(seed)).tolist() for seed in (1, 1, 2))
        np.testing.assert_equal(first, again)
        assert repr(first) != repr(other)
    np.testing.assert_equal(global_state(), before)


def test_training_learns(world, exact):
    model = fb.train(world.sample(500), steps=250, progress=False)
    assert fb.excess(model, exact, world.sample(500, seed=1), snippets=500).mean() < 0.32


def test_fine_tuning_leaves_the_first_model_alone(model, data):
    tuned = fb.train(data, "forward", init=model, steps=40, progress=False)
    assert same(model, fb.load("doorkey"))
    assert fb.evaluate(tuned, data, "forward").item() < fb.evaluate(model, data, "forward").item()


def test_early_stopping_keeps_the_best_weights(world):
    held_out, recipe = world.sample(300, seed=1), fb.Recipe(validation_snippets=300)
    model = fb.train(world.sample(8), "bc", validation=held_out, recipe=recipe, progress=False)
    assert model.about["best_step"] < model.history.index[-1] < 300
    loss = fb.evaluate(model, held_out, "bc", snippets=300).item()
    assert loss == pytest.approx(model.history.validation.min())


def test_ctrl_c_keeps_the_best_weights_so_far(data):
    calls = iter(range(1000))

    def impatient(g):
        if next(calls) == 26:
            raise KeyboardInterrupt
        return fb.masks.random(g)

    with pytest.warns(UserWarning, match="interrupted"):
        model = fb.train(data, impatient, validation=data, recipe=TINY, steps=99, progress=False)
    assert same(model, fb.train(data, validation=data, recipe=TINY, steps=20, progress=False))


def test_a_loss_of_nan_stops_training(data):
    with pytest.raises(FloatingPointError, match="loss turned nan at step"):
        fb.train(data, recipe=replace(TINY, rate=1e30), progress=False)


def test_other_data_is_refused_by_factor(model):
    other = fb.Trajectories.from_arrays({"place": [[0, 1]]}, {"action": [["up", "up"]]})
    with pytest.raises(ValueError, match="'place'"):
        fb.evaluate(model, other)
    cells = [[(1, 1), (1, 2)]]
    unseen = fb.Trajectories.from_arrays(
        {"agent": cells, "key": cells}, {"action": [["up", "fly"]]}
    )
    with pytest.raises(ValueError, match="'fly' is not a value of 'action'"):
        fb.train(unseen, init=model)


def test_without_rewards_the_reward_task_is_left_out_and_says_why():
    data = fb.Trajectories.from_arrays({"s": [[0, 1, 1]]}, {"a": [[1, 0, 1]]})
    model = fb.train(data, "all", recipe=TINY, progress=False)
    assert len(fb.evaluate(model, data, snippets=20).drop("bc")) == 6
    for ask in (
        lambda: fb.evaluate(model, data, "reward"),
        lambda: fb.train(data, "reward"),
        lambda: fb.marginals(model, fb.Query(return_to_go=1)),
    ):
        with pytest.raises(ValueError, match="needs rewards"):
            ask()
