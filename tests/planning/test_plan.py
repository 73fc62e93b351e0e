import math
from collections import Counter

import numpy as np
import pytest
from reference import fits

import flexibit as fb
from flexibit.experiments.planning import GOAL, GOAL_QUERY, START, held_out, targets
from flexibit.planning import ListWorld, NotFound, TableWorld, dynamic, infer, mcmc, note, plan
from flexibit.planning.learned import random_plans

LISTS = ListWorld()
SMALL = ListWorld("abc")  # few enough plans for a sampler to cover them all


def gaps(found, truth):
    """Total variation from the exact posterior: over whole plans, and over their lengths."""
    plans = sum(min(p, truth.probability(each)) for each, p in found.probabilities.items())
    lengths = sum(min(p, truth.lengths.get(n, 0)) for n, p in found.lengths.items())
    return 1 - plans, 1 - lengths


@pytest.mark.parametrize(
    ("target", "evidence", "lengths"),
    [
        ("ab", 1 / 150, {2: 0.75, 3: 0.25}),
        ("abc", 6.419753e-4, {3: 0.346154, 4: 0.230769, 5: 0.423077}),
        ("abcd", 5.905350e-5, {4: 0.188153, 5: 0.188153, 6: 0.313589, 7: 0.310105}),
    ],
)
def test_reference_values(target, evidence, lengths):
    found = plan(LISTS, target, "exact")
    assert found.evidence == pytest.approx(evidence, 1e-6)
    assert found.lengths == pytest.approx(lengths, abs=1e-6)
    assert sum(found.probabilities.values()) == pytest.approx(1)
    assert found.best == [("push", symbol) for symbol in target]
    assert math.exp(LISTS.log_evidence(len(target))) == pytest.approx(evidence, 1e-6)


def test_the_notes_distance_and_printout():
    assert LISTS.distance("abcef", "bcdfe") == 4
    assert LISTS.show([("push", "a"), ("push", "b"), ("swap", 0), ("pop", None)]).splitlines() == [
        '[] --{push a}--> ["a"]',
        '["a"] --{push b}--> ["a","b"]',
        '["a","b"] --{swap 0}--> ["b","a"]',
        '["b","a"] --{pop}--> ["a"]',
    ]


@pytest.mark.parametrize("soft", [False, True])
def test_dynamic_programming_equals_enumerating_the_notes_program(soft):
    listed = infer(note.soft_model("abc", 1.5) if soft else note.hard_model("abc"))
    found = plan(LISTS, "abc", "exact", soft=soft, weight=1.5, samples=10**6)
    assert found.probabilities == pytest.approx(listed.probabilities)
    assert found.evidence == pytest.approx(listed.evidence)
    assert (np.diff(list(found.probabilities.values())) < 1e-12).all()


@pytest.mark.parametrize("soft", [False, True])
def test_rejection_matches_the_exact_posterior(soft):
    truth = plan(SMALL, "abc", "exact", soft=soft, weight=2, samples=10**5)
    found = plan(SMALL, "abc", "rejection", soft=soft, weight=2, samples=2000)
    for seen, true in (found.probabilities, truth.probabilities), (found.lengths, truth.lengths):
        assert fits(Counter({key: round(2000 * p) for key, p in seen.items()}), true) > 0.001
    assert found.evidence == pytest.approx(truth.evidence, 0.08)


@pytest.mark.parametrize("soft", [False, True])
@pytest.mark.parametrize(("method", "samples"), [("mcmc", 500_000), ("smc", 150_000)])
def test_correlated_samplers_match_the_exact_posterior(method, samples, soft):
    truth = plan(SMALL, "aba", "exact", soft=soft, weight=1)
    found = plan(SMALL, "aba", method, soft=soft, weight=1, samples=samples)
    plans, lengths = gaps(found, truth)
    assert plans < 0.08
    assert lengths < 0.03
    assert found.evidence == (None if method == "mcmc" else pytest.approx(truth.evidence, 0.04))


def test_that_test_has_teeth(monkeypatch):
    monkeypatch.setattr(mcmc, "length_correction", lambda old, new: 1)
    with pytest.raises(AssertionError):
        test_correlated_samplers_match_the_exact_posterior("mcmc", 500_000, soft=True)


def test_mcmc_on_the_notes_own_program():
    truth = plan(LISTS, "ab", "exact", soft=True, weight=1)
    found = infer(note.soft_model("ab", 1), "mcmc", samples=200_000)
    assert sum(min(p, truth.probability(each)) for each, p in found.probabilities.items()) > 0.96


def test_smc_solves_long_targets():
    for seed, target in enumerate(targets(30, 20, seed=9) + targets(100, 1, seed=9)):
        assert note.apply_moves("", plan(LISTS, target, seed=seed).best) == target


@pytest.mark.parametrize("method", ["exact", "enumerate", "rejection", "mcmc", "smc"])
def test_awkward_targets(method):
    assert plan(LISTS, "", method).best == []
    assert plan(LISTS, ["a"], method).best == [("push", "a")]
    with pytest.raises(ValueError, match="'z' is not one of"):
        plan(LISTS, "z", method)
    with pytest.raises(NotFound):
        plan(LISTS, "abc", method, lengths=range(3), max_tries=2000)
    nearly = plan(LISTS, "abc", method, lengths=range(3), soft=True, weight=1)
    assert "none found" in repr(nearly)
    with pytest.raises(NotFound, match="No plan that was found reaches 'abc'"):
        nearly.show()


def test_too_long_a_target_for_the_exact_method(monkeypatch):
    monkeypatch.setattr(dynamic, "MAX_TRANSITIONS", 5000)
    with pytest.raises(ValueError, match="too large.*5,000.*smc"):
        plan(LISTS, "abcde" * 6, "exact")


class Ledge:
    """Walk along a line. Below 0 there is no way on."""

    start = 0

    def moves(self, state):
        return [] if state < 0 else {1: 2, -1: 1}

    def apply(self, state, move):
        return state + move

    def distance(self, state, target):
        return abs(state - target)


@pytest.mark.parametrize("method", ["exact", "enumerate", "rejection", "mcmc", "smc"])
def test_a_world_of_ones_own(method):
    samples = 5000 if method == "rejection" else 60_000
    found = plan(Ledge(), 2, method, lengths=[2, 4], weight=0.5, samples=samples)
    short, long = (2 / 3) ** 2, 3 * (2 / 3) ** 3 / 3
    assert found.lengths[2] == pytest.approx(short / (short + long), abs=0.025)


def test_planning_in_doorkey_is_the_goal_query(world, exact):
    found = plan(TableWorld(world, START), GOAL, "exact", samples=10**5)
    ups = np.array([[move == "up" for move in each] for each in found.probabilities])
    truth = fb.marginals(exact, GOAL_QUERY)["action"][:9, 3]
    assert np.array(list(found.probabilities.values())) @ ups == pytest.approx(truth)


def test_held_out_lists_never_appear_in_training():
    steps = random_plans(LISTS, 60_000, held_out=set(held_out())).to_frame()
    states = set(steps.filter(like="place").agg("".join, axis=1))
    assert not states & set(held_out())
    assert sum(len(state) == 4 for state in states) == pytest.approx(625 - 60, abs=10)


@pytest.mark.parametrize("soft", [False, True])
def test_the_learned_proposal_matches_the_exact_posterior(soft):
    target, options = ("abc", {"soft": True, "weight": 6}) if soft else ("abcd", {})
    truth = plan(LISTS, target, "exact", **options)
    found = plan(
        LISTS, target, "importance", proposal=fb.load("listworld"), samples=6000, **options
    )
    plans, lengths = gaps(found, truth)
    assert plans < 0.15
    assert lengths < 0.04
    assert found.evidence == pytest.approx(truth.evidence, 0.06)
    assert soft or found.diagnostics["hit rate"] > 0.5


def test_smc_by_default_finds_the_plans_that_need_swaps():
    """Half of the posterior for abcd lies on five and seven moves."""
    runs = [plan(LISTS, "abcd", seed=seed).lengths for seed in range(20)]
    assert np.median([each.get(5, 0) + each.get(7, 0) for each in runs]) > 0.3
