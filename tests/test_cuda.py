"""These run wherever torch finds a GPU."""

import numpy as np
import pytest
import torch

import flexibit as fb
from benchmarks.worlds import Lock

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA device")


@pytest.mark.parametrize("backbone", ["transformer", "causal", "mlp", "gru"])
def test_a_model_trained_there_answers_alike_here(backbone, tmp_path):
    push = np.random.default_rng(0).normal(size=(40, 15))
    data = fb.Trajectories.from_arrays(
        {"x": push.cumsum(1)}, {"push": push}, push, continuous=["x", "push"]
    )
    recipe = fb.Recipe(steps=30, shape=fb.Shape(backbone=backbone))
    there = fb.train(data, recipe=recipe, validation=data, device="cuda", progress=False)
    there = fb.train(data, init=there, steps=5, device="cuda", progress=False)
    there.save(tmp_path / "model")
    here = fb.load(tmp_path / "model")
    assert fb.marginals(there)["x"] == pytest.approx(fb.marginals(here)["x"], abs=0.01)


def test_every_query_gives_what_the_processor_does(world, data, best):
    there, few = fb.load("doorkey-best", device="cuda"), data.select(slice(20))
    queries = fb.queries_from(few, [0, -1])
    gappy = fb.Trajectories.from_padded(
        few.schema, np.where(np.arange(10)[:, None] == 4, np.nan, few.padded(few.tokens))
    )
    questions = [
        lambda model: fb.marginals(model, queries[0])["agent"],
        lambda model: fb.rollout(model, world, queries).tokens,
        lambda model: fb.sample(model, queries[:3]).tokens,
        lambda model: fb.backward(model, world, queries[:3]).tokens,
        lambda model: fb.beam_search(model, world, queries[0]).tokens[:10],
        lambda model: fb.log_likelihood(model, few),
        lambda model: fb.surprise(model, few).total.to_numpy(),
        lambda model: fb.impute(model, gappy).tokens,
        lambda model: fb.evaluate(model, few, snippets=50).to_numpy(),
    ]
    for question in questions:
        assert question(there) == pytest.approx(question(best), abs=1e-3)


def test_long_episodes_of_real_numbers_give_what_the_processor_does():
    here, there = fb.load("maze"), fb.load("maze", device="cuda")
    query = fb.Query(x={0: -2.5, 30: -2.0}, y={0: 2.5}, goal_x={0: -0.5}, goal_y={0: 0.5})
    paths = fb.sample(here, query, n=3, steps=40)
    event = fb.Query(y={20: 2.5})
    questions = [
        lambda model: fb.marginals(model, query, steps=40)["x"],
        lambda model: fb.sample(model, query, n=3, steps=40).tokens,
        lambda model: fb.forecast(model, paths, 5).select_dtypes("number").to_numpy(),
        lambda model: fb.probability(model, event, query, steps=40, samples=200).value,
        lambda model: fb.compare(model, paths, paths).model.to_numpy(),
    ]
    for question in questions:
        assert question(there) == pytest.approx(question(here), abs=0.05, nan_ok=True)


def test_a_model_is_improved_there():
    data = fb.Trajectories.from_env(Lock(), None, 1000)
    clone = fb.train(data, steps=200, device="cuda", progress=False)
    better = fb.improve(clone, data, progress=False)
    assert fb.rollout(better, Lock, n=20).terminated.all()


def test_a_sweep_runs_there(data, tmp_path):
    small = {"tasks": ["bc"], "seeds": 1, "recipe": fb.Recipe(steps=30), "workers": 2}
    table = fb.sweep(data, **small, runs=tmp_path, device="cuda", progress=False)
    assert np.isfinite(table.loss).all()
    assert torch.cuda.get_device_name() in next(tmp_path.glob("*.json")).read_text()
