import gymnasium
import numpy as np
import pytest

import flexibit as fb
from flexibit.markov import splice


def steps_of(data):
    tokens = data.padded(np.column_stack([data.tokens, data.rewards]))
    return set(map(tuple, np.dstack([tokens[:, :-1], tokens[:, 1:, :2]]).reshape(-1, 6)))


def test_splices_are_new_episodes_made_of_recorded_steps(world, data):
    made = splice(data, 3000)
    assert steps_of(made) <= steps_of(data)
    assert len(np.unique(made.padded(made.tokens), axis=0)) > 2500
    possible, rewards = world.tables.replay(made)
    assert possible.all()
    assert rewards.sum(1).tolist() == made.returns.tolist()


def test_counting_converges_on_the_truth(world, exact, data):
    few, many = (fb.Counted(world.sample(n)) for n in (100, 20_000))
    few, many = (fb.excess(each, exact, data, snippets=400).mean() for each in (few, many))
    assert many < 0.005 < 0.05 < few


def test_states_that_never_recur_are_refused():
    cart = fb.Trajectories.from_env(gymnasium.make("CartPole-v1"), episodes=2)
    with pytest.raises(ValueError, match="'obs_0' is continuous"):
        fb.train(cart, splice=True)
