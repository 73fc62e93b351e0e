import numpy as np
import pytest
from reference import every_episode

import flexibit as fb
from flexibit import exact as exact_module
from flexibit.experiments.released import RELEASED_TASKS
from flexibit.trajectories import Snippets


@pytest.mark.parametrize("name", ["noisy", "paper", "released"])
def test_it_equals_brute_force_under_any_mask(name, noisy):
    tables = noisy if name == "noisy" else fb.DoorKey(teacher=name, horizon=4).tables
    tokens, returns, chances = every_episode(tables)
    rng = np.random.default_rng(0)
    rows = rng.choice(len(tokens), 60, p=chances)
    shown = rng.random(tokens[rows].shape) < rng.random((60, 1, 1))
    wanted = np.where(rng.random(60) < 0.5, returns[rows], np.nan)
    evidence = Snippets(np.where(shown, tokens[rows], np.nan), wanted, np.zeros(60, int))
    beliefs, log_evidence = fb.Exact(tables).posterior(evidence)
    for i, row in enumerate(rows):
        agree = ((tokens == tokens[row]) | ~shown[i]).all((1, 2))
        weights = chances * agree * (np.isnan(wanted[i]) | np.isclose(returns, wanted[i]))
        assert log_evidence[i] == pytest.approx(np.log(weights.sum()))
        for column, belief in enumerate(beliefs.values()):
            one_hot = np.eye(belief.shape[-1])[tokens[agree, :, column]]
            assert np.allclose(belief[i], np.average(one_hot, 0, weights[agree]))


def test_reference_values(exact):
    assert fb.marginals(exact)["agent"][9, 15] == pytest.approx(0.0351970, abs=1e-7)
    returns = np.array(exact.schema.returns)
    blank = Snippets(np.full((14, 10, 3), np.nan), returns, np.zeros(14, int))
    assert np.exp(exact.posterior(blank)[1]) @ returns == pytest.approx(3.1157820, abs=1e-7)
    later = {3: (1, 2), 6: (3, 1)}
    agent = fb.marginals(exact, fb.Query(agent={0: (2, 4)} | later, key={0: (1, 3)} | later))[
        "agent"
    ]
    assert agent[[1, 4, 5, 9], [3, 5, 4, 14]] == pytest.approx(
        [0.466871, 0.533129, 1, 0.152656], abs=1e-6
    )


@pytest.mark.parametrize(
    ("teacher", "tasks", "floors"),
    [
        ("paper", None, [1.125, 0.905, 0.927, 0.597, 4.155, 4.070, 0, 0.612]),
        ("released", RELEASED_TASKS, [1.045, 0.796, 0.844, 0.532, 4.113, 4.371, 0, 0.917]),
    ],
)
def test_bayes_floors(teacher, tasks, floors):
    world = fb.DoorKey(teacher=teacher)
    losses = fb.evaluate(fb.Exact(world), world.sample(12_000), tasks, snippets=12_000)
    assert losses.tolist() == pytest.approx(floors, abs=0.04)


def test_impossible_evidence_is_named(exact):
    with pytest.raises(fb.ImpossibleEvidence, match="probability zero"):
        fb.marginals(exact, fb.Query(agent={0: (1, 1), 1: (4, 4)}))


def test_too_large_a_problem_is_refused(world, monkeypatch):
    monkeypatch.setattr(exact_module, "MAX_EDGES", 1000)
    with pytest.raises(ValueError, match="limit is 1,000"):
        fb.Exact(world)
