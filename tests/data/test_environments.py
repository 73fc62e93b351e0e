import tempfile
from functools import partial

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from minigrid.wrappers import DictObservationSpaceWrapper, FullyObsWrapper, SymbolicObsWrapper
from reference import TINY

import flexibit as fb
from flexibit.worlds.maze import Maze


class Counter(gymnasium.Env):
    """Every kind of space. It shows the time and the last action, and ends after 2 to 14 steps."""

    observation_space = spaces.Dict(
        clock=spaces.Box(0, 99, (1,)),
        last=spaces.Discrete(3, start=-1),
        parts=spaces.Tuple([spaces.MultiDiscrete([2, 3]), spaces.Box(0, 1e6, (2,))]),
    )
    action_space = spaces.Tuple([spaces.Discrete(3, start=-1), spaces.Box(-0.01, 0.01, (1,))])

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.t, self.end = 0, self.np_random.integers(2, 15)
        return self.observe(0), {}

    def observe(self, last):
        parts = np.array([self.t % 2, self.t % 3]), np.float32([5000 + self.t, self.end])
        return {"clock": np.float32([self.t]), "last": last, "parts": parts}

    def step(self, action):
        assert self.t < self.end and self.action_space.contains(action)
        self.t += 1
        over = self.t == self.end
        return self.observe(action[0]), 1.0, over and self.end % 2, over and not self.end % 2, {}


@pytest.fixture(scope="module")
def recorded():
    return fb.Trajectories.from_env(Counter(), episodes=30)


def test_actions_stay_beside_their_states_and_the_final_state_is_kept(recorded):
    for _, rows in recorded.to_frame().groupby("episode"):
        assert rows.clock.tolist() == list(range(int(rows.parts_1_1.iloc[0]) + 1))
        assert rows["last"].tolist()[1:] == rows.action_0.tolist()[:-1]
        assert rows[["action_0", "action_1", "reward"]].iloc[-1].isna().all()


def test_rollouts_stop_when_told_and_stay_in_the_action_space(recorded):
    model = fb.train(recorded, context=4, recipe=TINY, progress=False)
    found = fb.rollout(model, Counter(), n=30, greedy=False, steps=50)
    assert found.lengths.tolist() == recorded.lengths.tolist()  # the same seed, the same starts
    assert found.returns.tolist() == (found.lengths - 1).tolist()
    assert np.nanmax(np.abs(found["action_1"])) == pytest.approx(0.01)


def test_a_long_rollout_slides_its_window_and_updates_the_return(recorded):
    model, asked = fb.train(recorded, "reward", context=4, recipe=TINY, progress=False), []
    predict = model.predict_at
    model.predict_at = lambda evidence, *at: asked.append(evidence) or predict(evidence, *at)
    found = fb.rollout(model, Counter(), fb.Query(return_to_go=13), steps=50)
    starts = [max(t - 3, 0) for t in range(found.lengths[0] - 1)]
    assert starts[-1] > 0
    assert [each.timestep[0] for each in asked] == starts
    assert [each.tokens[0, 0, 0] for each in asked] == starts
    assert [each.return_to_go[0] for each in asked] == [13 - start for start in starts]


def test_minari_gives_what_was_put_in(tmp_path, monkeypatch):
    minari = pytest.importorskip("minari")
    from minari.data_collector import EpisodeBuffer

    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    env = gymnasium.make("CartPole-v1")
    data, buffers = fb.Trajectories.from_env(env, episodes=4), []
    for _, rows in data.to_frame().groupby("episode"):
        ends = [False] * (len(rows) - 2) + [True]
        buffers.append(
            EpisodeBuffer(
                observations=rows.filter(like="obs").to_numpy(np.float32),
                actions=rows.action[:-1].to_numpy(int),
                rewards=rows.reward[:-1].tolist(),
                terminations=ends,
                truncations=[False] * len(ends),
            )
        )
    with pytest.warns(UserWarning):  # of the missing author and description
        dataset = minari.create_dataset_from_buffers("cart-v0", buffers, env=env)
    for source in dataset, "cart-v0":
        assert fb.Trajectories.from_minari(source).to_frame().equals(data.to_frame())


@pytest.mark.parametrize(
    ("space", "reason"),
    [
        (spaces.Box(0, 255, (84, 84, 3), np.uint8), "Images are not supported"),
        (spaces.Discrete(10**9), "limit is 1,000"),
        (spaces.Text(5), "Text space"),
    ],
)
def test_unusable_observations_are_refused(space, reason):
    env = Counter()
    env.observation_space = space
    with pytest.raises(ValueError, match=reason):
        fb.Trajectories.from_env(env)


def test_terminated_and_truncated_are_kept_apart(recorded):
    assert recorded.terminated.tolist() == (recorded.lengths % 2 == 0).tolist()
    assert recorded.truncated.tolist() == (recorded.lengths % 2 == 1).tolist()


@pytest.mark.parametrize(
    "space", [spaces.MultiBinary(4), spaces.MultiDiscrete(np.full((2, 2), 3), np.uint8)]
)
def test_binary_and_square_spaces_are_labels(space):
    env = gymnasium.wrappers.TransformObservation(
        Counter(), lambda _: np.ones(space.shape, space.dtype), space
    )
    assert fb.Trajectories.from_env(env, episodes=1).to_frame().obs_3.tolist()[:2] == [1, 1]


@pytest.mark.parametrize("name", ["MiniGrid-DoorKey-5x5-v0", "BabyAI-GoToRedBallNoDists-v0"])
def test_stock_grids_are_read_as_named_labels_and_can_be_played(name):
    env, seen = gymnasium.make(f"minigrid:{name}"), []
    data = fb.Trajectories.from_env(env, lambda own: seen.append(own) or 1, episodes=2, max_steps=5)
    last = data.to_frame().iloc[-1]
    assert set(seen[0]) == {"image", "direction", "mission"}
    assert (last.agent, last.carrying) == (tuple(env.unwrapped.agent_pos), "nothing")
    model = fb.train(data, recipe=TINY, progress=False)
    assert fb.rollout(model, env, fb.Query(agent={-1: last.agent}), steps=3).lengths.max() <= 4


def test_a_vector_is_refused_by_name():
    with pytest.raises(ValueError, match="not a VectorEnv"):
        fb.Trajectories.from_env(gymnasium.make_vec("CartPole-v1", 2))


def test_missions_that_differ_in_their_order_differ_in_their_tokens():
    def read(mission):
        env = gymnasium.make("minigrid:BabyAI-GoToLocal-v0")
        said = gymnasium.wrappers.TransformObservation(
            env, lambda o: o | {"mission": mission}, None
        )
        rows = fb.Trajectories.from_env(said, episodes=1, max_steps=1).to_frame()
        return rows.filter(like="mission_verb").iloc[0].tolist()

    a, b, c = "open the red door", "go to a ball", "put the key next to a box"
    assert read(f"{a}, then {b}") == ["open", "go to", "", ""]
    assert read(f"{a} after you {b}") == ["open", "after you go to", "", ""]
    assert read(f"{a} and {b}, then {c}") == ["open", "and go to", "put", "next to"]
    assert read(f"{a}, then {b} and {c}") == ["open", "go to", "and put", "next to"]


def test_each_mission_runs_to_its_own_limit():
    make = partial(gymnasium.make, "minigrid:BabyAI-GoToSeqS5R2-v0", room_size=4, num_dists=2)
    env, turn = make(), lambda _: 6  # "done" does nothing
    own = fb.Trajectories.from_env(env, turn, episodes=5)
    model = fb.train(
        fb.Trajectories.from_env(env, turn, 5, max_steps=2), recipe=TINY, progress=False
    )
    idle = fb.Query(action=dict.fromkeys(range(own.lengths.max() - 1), 6))
    assert own.lengths[-1] < own.lengths.max()
    for world in env, gymnasium.vector.SyncVectorEnv([make] * 2):
        assert fb.rollout(model, world, idle, n=5).lengths.tolist() == own.lengths.tolist()


def wrapped(wrapper=lambda env: env):
    env = wrapper(gymnasium.make("MiniGrid-DoorKey-5x5-v0"))
    return env, fb.Trajectories.from_env(env, episodes=2, max_steps=20)


@pytest.mark.parametrize(
    ("wrapper", "door"), [(FullyObsWrapper, "locked yellow door"), (SymbolicObsWrapper, "door")]
)
def test_a_view_of_the_whole_grid_is_read(wrapper, door):
    env, data = wrapped(wrapper)
    rows = data.to_frame()
    assert "up" in set(rows.direction)
    assert all(row["view_{}_{}".format(*row.agent)] == "agent" for _, row in rows.iterrows())
    assert {door, "empty", "wall", "goal"} <= set(rows.filter(like="view").iloc[0])
    assert len(fb.rollout(fb.train(data, recipe=TINY, progress=False), env, steps=2)) == 1


def test_a_mission_in_numbers_reads_as_it_does_in_words():
    assert wrapped(DictObservationSpaceWrapper)[1].to_frame().equals(wrapped()[1].to_frame())


@pytest.mark.filterwarnings("ignore::UserWarning")  # of the missing author and description
@pytest.mark.parametrize("numbered", [False, True])
def test_a_minigrid_dataset_is_read_and_its_model_plays(numbered, tmp_path, monkeypatch):
    minari = pytest.importorskip("minari")
    from minari.data_collector import EpisodeBuffer

    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    env, seen = gymnasium.make("MiniGrid-DoorKey-5x5-v0"), []
    space = spaces.Dict({**env.observation_space, "mission": spaces.Text(99)})
    if numbered:
        space = (env := DictObservationSpaceWrapper(env)).observation_space
    spy = gymnasium.wrappers.TransformObservation(env, lambda own: seen.append(own) or own, None)
    played = fb.Trajectories.from_env(spy, episodes=1, max_steps=5).to_frame()
    stack = np.array if numbered else list
    buffer = EpisodeBuffer(
        observations={key: stack([each[key] for each in seen]) for key in space},
        actions=played.action[:-1].to_numpy(int),
        rewards=[0] * 5,
        terminations=[False] * 5,
        truncations=[False] * 4 + [True],
    )
    minari.create_dataset_from_buffers(
        "grid-v0", [buffer], observation_space=space, action_space=env.action_space
    )
    data = fb.Trajectories.from_minari("grid-v0")
    assert data.to_frame().equals(played.drop(columns=["agent", "carrying"]))
    assert len(fb.rollout(fb.train(data, recipe=TINY, progress=False), env, steps=2)) == 1


def test_a_maze_leaves_no_file(tmp_path, monkeypatch):
    pytest.importorskip("gymnasium_robotics")
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    assert len(fb.Trajectories.from_env(Maze(), episodes=1, max_steps=2)) == 1
    assert not list(tmp_path.iterdir())
