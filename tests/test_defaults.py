"""Quick versions of benchmarks/defaults.py: fewer steps, and wide margins."""

from dataclasses import replace

import gymnasium
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import flexibit as fb
from benchmarks.worlds import Lock, Ring, grid_expert, ring_teacher
from flexibit.book import DATA
from flexibit.worlds.maze import Maze, clear_of_walls, teacher


def trained(data, steps):
    return fb.train(data, recipe=fb.Recipe(steps=steps, anneal=True, decay=0.1), progress=False)


def auroc(odd, usual):
    return stats.mannwhitneyu(odd, usual).statistic / len(odd) / len(usual)


def test_the_lock_is_opened_as_often_as_by_the_teacher_and_always_when_asked():
    model = trained(fb.Trajectories.from_env(Lock(), episodes=2000), 500)
    assert fb.rollout(model, Lock, n=1500, greedy=False).terminated.mean() == pytest.approx(
        0.37, abs=0.07
    )
    assert fb.rollout(model, Lock, fb.Query(return_to_go=1), n=3).terminated.all()


def test_on_the_ring_a_far_goal_chooses_the_corner():
    model = trained(fb.Trajectories.from_env(env := Ring(), ring_teacher(env), 100), 700)
    for x, y in (4.3, 0.7), (0.7, 4.3):
        assert (
            fb.rollout(
                model, Ring, fb.Query(obs_0={-1: x}, obs_1={-1: y}), n=20, tolerance=0.5
            ).met.mean()
            > 0.7
        )


def test_stock_minigrid_is_solved_and_starts_with_empty_hands():
    env = gymnasium.make("minigrid:MiniGrid-DoorKey-5x5-v0")
    model = trained(fb.Trajectories.from_env(env, grid_expert(env), 150), 250)
    assert fb.rollout(model, env, fb.Query(agent={-1: (3, 3)}), n=10, steps=30).met.mean() >= 0.7
    assert fb.marginals(model)["carrying"][0, 0] > 0.9


def test_the_shipped_maze_model_nears_its_teacher():
    pytest.importorskip("gymnasium_robotics")
    taught = fb.Trajectories.from_env(env := Maze(), teacher(env), 20, seed=9)
    assert (
        fb.rollout(fb.load("maze"), Maze, n=20, seed=9).returns.mean()
        > 0.85 * taught.returns.mean()
    )


def test_the_shipped_maze_model_imagines_paths_along_the_corridors():
    start = fb.Query(x={0: -2.5}, y={0: 2.5}, goal_x={0: -0.5}, goal_y={0: 0.5})
    dreams = fb.sample(fb.load("maze"), start, n=40, steps=120)
    assert clear_of_walls(dreams).mean() >= 0.25
    assert (
        np.median(np.linalg.norm(dreams.tokens[dreams.last_rows, :2] - [-0.5, 0.5], axis=1)) < 1.6
    )


@pytest.fixture(scope="module")
def tickets():
    roles = {"episode": "ticket", "time": "day", "states": ["status", "team"], "action": "step"}
    known, unseen = fb.Trajectories.from_frame(pd.read_csv(DATA / "tickets.csv"), **roles).split()
    return trained(known, 700), unseen, roles


def test_sampled_tickets_end_as_real_ones_do(tickets):
    model, unseen, _ = tickets
    drawn = fb.sample(model, n=1000)
    assert drawn.lengths.mean() == pytest.approx(unseen.lengths.mean(), abs=0.7)
    assert (
        drawn.to_frame().groupby("episode").status.apply(lambda s: (s[:-1] == "closed").any())
    ).mean() < 0.05


def test_abandoned_and_corrupted_tickets_are_surprising(tickets):
    model, unseen, roles = tickets

    def worst(data):
        return fb.surprise(model, data).groupby("ticket").total.max()

    abandoned = unseen.to_frame().query("day <= 1")
    abandoned = abandoned.assign(step=abandoned.step.where(abandoned.day == 0))
    tokens, rows = unseen.tokens.copy(), unseen.offsets + 2
    tokens[rows, 0] = (tokens[rows, 0] + np.random.default_rng(0).integers(1, 6, len(rows))) % 6
    for odd in fb.Trajectories.from_frame(abandoned, **roles), replace(unseen, tokens=tokens):
        assert auroc(worst(odd), worst(unseen)) > 0.9


def test_finishing_on_all_of_a_small_table_does_not_undo_the_early_stop(world):
    test = world.sample(1000, seed=1)

    def watch(model):
        return {"test": fb.evaluate(model, test, "bc", snippets=1000).item()}

    history = fb.train(world.sample(500), "bc", watch=watch, progress=False).history
    assert history.test.iloc[-1] < history.test[history.validation.idxmin()] + 0.015


@pytest.mark.parametrize("delay", [0, 5])
def test_it_acts_on_a_glance_unless_the_teacher_remembers_more(delay):
    cues = np.random.default_rng(0).integers(2, size=(400, 14))
    data = fb.Trajectories.from_arrays(
        {"cue": cues}, {"echo": np.pad(cues, [(0, 0), (delay, 0)])[:, :14]}
    )
    known, held_out = data.split()
    model = fb.train(known, validation=held_out, steps=200, progress=False)
    assert ("glance" in model.skills) == ("reflex" in model.skills) == (delay == 0)


@pytest.mark.parametrize("remembers", ["a cue", "its own habit"])
def test_real_actions_use_the_whole_window_only_for_the_sake_of_earlier_states(remembers):
    rng = np.random.default_rng(0)
    cues, noise = rng.normal(size=(2, 400, 14))
    echo = np.pad(cues, [(0, 0), (3, 0)])[:, :14]
    push = (echo if remembers == "a cue" else rng.normal(size=(400, 1))) + 0.3 * noise
    data = fb.Trajectories.from_arrays({"cue": cues}, {"push": push}, continuous=["cue", "push"])
    known, held_out = data.split()
    model = fb.train(known, validation=held_out, steps=350, progress=False)
    assert "reflex" not in model.skills
    assert ("glance" in model.skills) == (remembers == "its own habit")


@pytest.mark.parametrize("shown", [["at", "speed"], ["at"]])
def test_it_steers_by_the_present_alone_only_if_the_state_hides_nothing(shown):
    push = np.random.default_rng(0).normal(size=(30, 40))
    speed = np.cumsum(push, 1) - push
    state = {"at": np.cumsum(speed, 1), "speed": speed}
    data = fb.Trajectories.from_arrays(
        {name: state[name] for name in shown}, {"push": push}, continuous=[*shown, "push"]
    )
    assert ("markov" in trained(data, 1).skills) == ("speed" in shown)
