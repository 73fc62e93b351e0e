"""These run wherever torch finds a GPU."""

import numpy as np
import pytest
import torch

import flexibit as fb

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
