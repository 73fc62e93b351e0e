from dataclasses import replace

import numpy as np
import pytest
import torch
from reference import TINY

import flexibit as fb
from flexibit import masks
from flexibit.heads import Numbers
from flexibit.masking import targets
from flexibit.network.encoding import Encoding
from flexibit.network.learning import Batch, Objective, batches, masked_loss


@pytest.mark.parametrize("scheme", [*masks.SCHEMES, *masks.EXTRAS])
def test_nothing_hidden_reaches_the_network_in_training(best, world, data, scheme, monkeypatch):
    """Two batches that differ only where they are hidden go the way that training takes."""
    batch, other = data.snippets(10), world.sample(len(data), seed=8).snippets(10)
    mask = masks.draw(scheme, data.schema, batch, np.random.default_rng(0))
    shown = batch.show(mask)
    assert np.isnan(shown.cells[~mask.show_return, :, -1]).all()
    assert np.isnan(shown.cells[..., -2][~mask.show_rewards]).all()
    changed = replace(
        batch,
        cells=np.where(np.isnan(shown.cells), other.cells, batch.cells),
        goal=np.where(mask.show_goal, batch.goal, other.goal),
    )
    monkeypatch.setattr(masks, "draw", lambda *_: mask)
    drawn, recipe = [], fb.Recipe(batch=len(data) // 8, clock=True)
    for each in batch, changed:
        monkeypatch.setattr(fb.Trajectories, "snippets", lambda *_, each=each: each)
        drawn.append(
            next(batches(best, data, Objective(scheme, 10), recipe, np.random.default_rng(0)))
        )
    assert np.array_equal(drawn[0].features, drawn[1].features)
    assert not np.array_equal(drawn[0].targets, drawn[1].targets, equal_nan=True)


@pytest.mark.parametrize("backbone", ["transformer", "causal", "mlp", "gru"])
def test_a_backbone_looks_ahead_only_if_it_says_so(data, backbone):
    shape = replace(TINY.shape, backbone=backbone)
    model = fb.train(data, "random", recipe=replace(TINY, shape=shape), progress=False)
    features = torch.rand(1, 10, model.embed.in_features).repeat(2, 1, 1)
    features[1, 5] += 1
    one, other = model(features)
    assert torch.allclose(one[4], other[4], atol=1e-6) != shape.looks_ahead
    assert not torch.allclose(one[6], other[6], atol=1e-6)
    assert ("goal" in model.skills) == shape.looks_ahead
    assert torch.allclose(model(features, torch.tensor([14])), other[4], atol=1e-5)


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
    cells = targets(one.schema, short[0], mask)
    (batch,) = Batch.split(model, short[0].show(mask), cells, True, 1)
    assert masked_loss(model, batch).item() == pytest.approx(by_hand, 1e-5)


def test_continuous_factors_come_back_in_the_users_units():
    rng = np.random.default_rng(0)
    hot = rng.integers(2, size=(400, 2))
    kelvin = 5000 + 1000 * hot + rng.normal(0, 100, hot.shape)
    data = fb.Trajectories.from_arrays({"kelvin": kelvin}, {"hot": hot}, continuous="kelvin")
    recipe = replace(TINY, steps=500, batch=64, rate=0.04, anneal=True)
    model = fb.train(data, "partial", recipe=recipe, progress=False)
    belief = fb.marginals(model, fb.Query(hot={0: 1}, kelvin={1: 5100.0}))["kelvin"]
    assert belief[0] == pytest.approx([6000, 100], abs=50)
    assert belief[1].tolist() == [5100, 0]


@pytest.mark.parametrize("weight", [0.3, 0.499, 0.501, 0.8])
def test_the_best_guess_is_never_between_two_modes(weight):
    belief = np.array([[-1, 0.1, 1, 0.1, weight]])
    assert Numbers().best(belief).item() == pytest.approx(np.sign(weight - 0.5), abs=0.01)


def test_a_thin_spike_does_not_capture_the_best_guess():
    assert abs(Numbers().best(np.array([[0, 0.5, 1, 0.001, 0.2]])).item()) < 0.2


def test_the_scale_of_a_return_ignores_rounding():
    steps = np.zeros((3, 10))
    data = fb.Trajectories.from_arrays({"s": steps}, {"a": steps}, steps + 0.1)
    returns = Encoding.fit(data, 10).codecs[-1]
    assert (returns.mean, returns.deviation) == pytest.approx((1, 1))
