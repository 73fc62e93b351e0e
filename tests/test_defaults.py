"""Quick versions of benchmarks/defaults.py: the default with fewer steps, and wide margins."""

from dataclasses import replace

import gymnasium
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import flexibit as fb
from benchmarks.series import drifting, read, seasonal, terms
from benchmarks.worlds import Echo, Lock, Password, Ring, grid_expert, ring_teacher
from flexibit.book import DATA
from flexibit.worlds.maze import Maze, clear_of_walls, teacher


def trained(data, steps):
    return fb.train(data, steps=steps, progress=False)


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
    for odd in (
        fb.Trajectories.from_frame(abandoned, **roles, terminated=True),
        replace(unseen, tokens=tokens),
    ):
        assert auroc(worst(odd), worst(unseen)) > 0.9


def test_finishing_on_all_of_a_small_table_does_not_undo_the_early_stop(world):
    test = world.sample(1000, seed=1)

    def watch(model):
        return {"test": fb.evaluate(model, test, "bc", snippets=1000).item()}

    history = fb.train(world.sample(500), "bc", watch=watch, progress=False).history
    assert history.test.iloc[-1] < history.test[history.validation.idxmin()] + 0.015


def test_a_policy_keeps_its_memory_however_it_is_asked_unless_it_is_told_to_forget():
    data = fb.Trajectories.from_env(env := Echo(5), env.answer, 400)
    model = fb.train(data, steps=600, progress=False)
    for steps in 9, 10, 20:
        assert fb.rollout(model, lambda: Echo(5), n=50, steps=steps).returns.mean() > 0.95 * steps
    model.memory = 3
    assert fb.rollout(model, lambda: Echo(5), n=50).returns.mean() < 14


@pytest.mark.parametrize("seed", [0, 10])
def test_the_default_remembers_a_cue_as_far_back_as_cloning_does(seed):
    data = fb.Trajectories.from_env(env := Password(), env.answer, 300, seed=seed)
    model = fb.train(data, seed=seed, progress=False)  # in full, as the cue comes after a plateau
    assert model.memory >= 8 and fb.rollout(model, Password, n=50).returns.mean() > 2.7


def test_a_past_reward_is_evidence():
    rng = np.random.default_rng(0)
    paid = rng.integers(2, size=(300, 30))
    shifts = np.c_[rng.integers(2, size=300), 1 - paid[:, :-1]]  # win, stay; lose, shift
    data = fb.Trajectories.from_arrays({"s": 0 * paid}, {"a": shifts.cumsum(1) % 2}, paid)
    model = fb.train(data, steps=800, progress=False)
    assert fb.surprise(model, data.select(range(20))).query("t > 0").a.mean() < 0.2


def test_far_pins_count_and_a_long_gap_is_filled_as_well_as_by_the_last_value():
    model = fb.train(read(drifting(300, 80, 0.99)), steps=300, progress=False)
    between, before = fb.marginals(model, [fb.Query(x={0: 17, 25: 23}), fb.Query(x={50: 24})])
    assert (abs(between["x"][15] - [20.6, 0.69]) < [0.5, 0.2]).all()
    assert (abs(before["x"][30] - [23.27, 1.15]) < [0.7, 0.35]).all()
    true = drifting(100, 80, 0.99, seed=1)
    filled = fb.impute(model, read(np.where(np.arange(80) < 40, true, np.nan)))["x"]
    ours, rival = (((each - true)[:, 40:] ** 2).mean() ** 0.5 for each in (filled, true[:, 39:40]))
    assert ours < 1.03 * rival


def test_the_clock_counts():
    model = fb.train(read(terms(500, year=7)), steps=600, progress=False)
    school = fb.marginals(model, steps=20)["x"][[3, 6, 7, 13, 14], 0]
    assert school == pytest.approx([1, 1, 0.15, 0.15, 0.02], abs=0.1)


def test_a_forecast_of_one_series_is_honest_and_no_simple_rival_is_far_ahead():
    known, later = read(seasonal(500)).split(0.2, by="time")
    model = fb.train(known, recipe=fb.Recipe.for_data(known, steps=300, seasons=12), progress=False)
    table = fb.forecast(model, known, steps=100)
    errors = later["x"][0] - table["mean"]
    assert table.t.tolist() == list(range(400, 500)) and errors.std() < 0.8
    assert (abs(errors) < 2 * table.deviation).mean() > 0.85 and table.deviation.median() < 1
    losses = fb.compare(model, known, later).iloc[::2]
    assert (losses.model < 1.15 * losses.drop(columns="model").min(axis=1)).all()
