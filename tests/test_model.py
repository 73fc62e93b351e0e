from dataclasses import replace

import numpy as np
import pytest
import torch
from reference import TINY

import flexibit as fb
from flexibit import masks
from flexibit.training import masked_loss


@pytest.mark.parametrize("scheme", masks.SCHEMES)
def test_changing_a_hidden_token_never_changes_a_prediction(model, world, data, scheme):
    batch, other = data.snippets(10), world.sample(len(data), seed=8).snippets(10)
    mask = masks.draw(scheme, data.schema, batch, np.random.default_rng(0))
    changed = replace(
        batch,
        tokens=np.where(mask.shown, batch.tokens, other.tokens),
        return_to_go=np.where(mask.show_return, batch.return_to_go, other.return_to_go),
    )
    before, after = model.predict(batch.show(mask)), model.predict(changed.show(mask))
    assert all(np.array_equal(before[name], after[name]) for name in before)


def test_attention_goes_both_ways(model):
    ends = [fb.Query(agent={9: cell}, key={9: cell}) for cell in [(1, 4), (4, 4)]]
    low, high = (fb.marginals(model, query)["agent"][8] for query in ends)
    assert np.abs(low - high).sum() > 1.5


def test_padding_changes_no_prediction_and_reaches_no_loss():
    def episodes(neighbour):
        return fb.Trajectories.from_arrays(
            {"s": [[0, 1], neighbour]}, {"a": [[1, 0], neighbour]}, [[1, 1], neighbour]
        )

    one, other = episodes([0, 1, 0, 1, 1]), episodes([1, 0, 1, 0, 0])
    model = fb.train(one, recipe=TINY, progress=False)
    short = [each.snippets(5)[[0]] for each in (one, other)]
    assert np.isnan(short[0].tokens[0, 2:]).all()
    assert np.array_equal(model.predict(short[0])["a"], model.predict(short[1])["a"])
    mask = masks.draw(
        lambda g: fb.Mask(False, True), one.schema, short[0], np.random.default_rng(0)
    )
    beliefs = fb.marginals(model)
    by_hand = (
        -np.log(beliefs["s"][[0, 1], [0, 1]]).mean() - np.log(beliefs["a"][[0, 1], [1, 0]]).mean()
    )
    assert masked_loss(model, short[0], mask).item() == pytest.approx(by_hand, 1e-5)


def test_continuous_factors_come_back_in_the_users_units():
    rng = np.random.default_rng(0)
    hot = rng.integers(2, size=(400, 2))
    kelvin = 5000 + 1000 * hot + rng.normal(0, 100, hot.shape)
    data = fb.Trajectories.from_arrays({"kelvin": kelvin}, {"hot": hot}, continuous="kelvin")
    recipe = replace(TINY, steps=300, batch=64, anneal=True)
    model = fb.train(data, recipe=recipe, progress=False)
    belief = fb.marginals(model, fb.Query(hot={0: 1}, kelvin={1: 5100.0}))["kelvin"]
    assert belief[0] == pytest.approx([6000, 100], abs=35)
    assert belief[1].tolist() == [5100, 0]


@pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA device")
def test_cuda_trains_and_agrees_with_the_processor(model, data, tmp_path):
    there = fb.marginals(fb.load("doorkey", device="cuda"))["agent"]
    assert np.allclose(there, fb.marginals(model)["agent"], atol=1e-3)
    trained = fb.train(data, validation=data, recipe=TINY, device="cuda", progress=False)
    trained.save(tmp_path / "model")
    assert trained.history.validation.is_monotonic_decreasing
