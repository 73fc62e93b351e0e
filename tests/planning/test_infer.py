import math
import random

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from flexibit.planning import (
    NotConverged,
    NotFound,
    categorical,
    condition,
    draw,
    expectation,
    factor,
    flip,
    infer,
    observe,
    partial_credit,
    random_integer,
    uniform_draw,
)
from flexibit.planning.language import enumeration, mcmc

METHODS = {"enumerate": 1, "rejection": 8000, "mcmc": 10_000, "smc": 1500}


def growing():
    """The number of choices changes."""
    coins = [flip(0.3) for _ in range(random_integer(4))]
    factor(-0.5 * sum(coins))
    return coins


def narrowing():
    """The range of a later choice changes."""
    n = 1 + random_integer(4)
    i = random_integer(n)
    factor(-0.4 * i)
    return n, i


def shifting():
    """The weights of a later choice change, and so does which values it can have."""
    i = random_integer(3)
    letter = categorical("abc", [[1, 0, 0], [0, 1, 3], [4, 1, 0]][i])
    condition((i, letter) != (2, "b") or flip())
    return i, letter


def misleading():
    """The credit points the wrong way, and runs take different numbers of stages."""
    total = 0
    for _ in range(1 + random_integer(3)):
        total += uniform_draw([0, 1, 2])
        partial_credit(-0.4 * total)
    condition(total >= 2)
    return total


def distance(found, truth):
    return 1 - sum(min(p, truth.probability(value)) for value, p in found.probabilities.items())


def test_enumeration_matches_a_sum_by_hand():
    def alarm():
        burglar = flip(0.1)
        condition(flip(0.9 if burglar else 0.2))
        return burglar

    found = infer(alarm)
    assert (found.evidence, found.probability(True)) == pytest.approx((0.27, 1 / 3))


@pytest.mark.parametrize("model", [growing, narrowing, shifting, misleading])
@pytest.mark.parametrize("method", ["rejection", "mcmc", "smc"])
def test_samplers_match_enumeration(model, method):
    truth, found = infer(model), infer(model, method, samples=METHODS[method])
    assert distance(found, truth) < 0.03
    assert found.evidence == (None if method == "mcmc" else pytest.approx(truth.evidence, 0.05))


def test_mcmc_fails_without_its_correction_for_trace_length(monkeypatch):
    monkeypatch.setattr(mcmc, "length_correction", lambda old, new: 1)
    assert (
        distance(infer(growing, "mcmc", samples=METHODS["mcmc"], check=False), infer(growing)) > 0.1
    )


@pytest.mark.parametrize("method", METHODS)
def test_a_model_with_no_choice_is_certain(method):
    assert infer(lambda: 7, method, samples=100).probabilities == {7: 1}


@pytest.mark.parametrize("method", METHODS)
def test_impossible_conditions_say_so(method):
    with pytest.raises(NotFound, match="conditions"):
        infer(lambda: condition(random_integer(2) == 5), method, max_tries=1000)


def test_an_endless_model_is_too_large_to_enumerate(monkeypatch):
    def geometric():
        while not flip():
            pass

    monkeypatch.setattr(enumeration, "MAX_CHOICES", 1000)
    with pytest.raises(ValueError, match="too large.*method='smc'"):
        infer(geometric)


def test_inference_nests():
    def outer():
        n = 1 + random_integer(2)
        factor(math.log(infer(lambda: random_integer(n)).probability(0)))
        return n

    assert infer(outer).probability(1) == pytest.approx(2 / 3)


def test_misuse_is_named():
    with pytest.raises(RuntimeError, match="inside a model"):
        flip()
    with pytest.raises(ValueError, match="scores of 0 or less"):
        infer(lambda: factor(1), "rejection")
    with pytest.raises(ValueError, match="not nan"):
        infer(lambda: factor(math.nan))
    with pytest.warns(UserWarning, match="gave only"):
        infer(lambda: condition(flip()), "rejection", samples=99, max_tries=20)


def test_values_stay_text_in_a_notebook():
    assert "&lt;b&gt;" in infer(lambda: "<b>")._repr_html_()


def two_goals():
    goal = uniform_draw("AB")
    condition(categorical(*{"A": ("LR", [0.7, 0.3]), "B": ("RL", [0.8, 0.2])}[goal]) == "R")
    return goal


def three_dice():
    a, b, c = random_integer(6), random_integer(6), random_integer(6)
    condition(a + b == 5)
    return a, c


@pytest.mark.parametrize("afresh", [0, mcmc.AFRESH])
def test_mcmc_is_right_when_a_choices_options_change(afresh, monkeypatch):
    monkeypatch.setattr(mcmc, "AFRESH", afresh)
    assert infer(two_goals, "mcmc", samples=5000).probability("B") == pytest.approx(
        8 / 11, abs=0.02
    )


def test_mcmc_can_leave_any_mode_and_says_when_it_has_not(monkeypatch):
    found = infer(three_dice, "mcmc", samples=20_000).marginal(lambda pair: pair[0])
    assert found.probability(4) == pytest.approx(1 / 6, abs=3 * found.standard_error(4))
    monkeypatch.setattr(mcmc, "AFRESH", 0)
    stuck = infer(three_dice, "mcmc", samples=2000)
    assert len(stuck.best) == 2 and "not converged" in repr(stuck)
    for read in lambda: stuck.probabilities, lambda: stuck.expectation(sum), lambda: stuck.sample():
        with pytest.raises(NotConverged, match="raise samples.*check=False"):
            read()


def random_program(seed):
    rng = random.Random(seed)
    sizes, strength = [rng.randint(2, 4) for _ in range(3)], rng.uniform(0, 2)
    weights = [[[rng.random() ** 2 for _ in range(n)] for _ in range(4)] for n in sizes]
    banned = rng.randrange(1, 5)

    def model():
        values = [0]
        for size, table in zip(sizes, weights, strict=True):
            values.append(categorical(range(size), table[values[-1]]))
            factor(-strength * (values[-1] == values[-2]))
        condition(sum(values) != banned)
        return sum(values)

    return model


@pytest.mark.parametrize(("method", "samples"), [("rejection", 30), ("mcmc", 600), ("smc", 60)])
def test_standard_errors_cover_the_truth_on_random_programs(method, samples):
    covered, reported = [], 0
    for seed in range(70):
        truth = infer(model := random_program(seed))
        found = infer(model, method, samples=samples, seed=seed)
        if found.doubt is None:
            reported += 1
            covered += [
                abs(found.probability(v) - p) <= 3 * found.standard_error(v)
                for v, p in truth.probabilities.items()
            ]
            covered.append(
                abs(found.expectation() - truth.expectation()) <= 3 * found.expectation_error()
            )
            if method != "mcmc":
                covered.append(abs(found.evidence - truth.evidence) <= 3 * found.evidence_error)
    assert reported >= 0.9 * 70 and np.mean(covered) >= 0.95


@pytest.mark.parametrize("method", METHODS)
def test_a_model_with_randomness_of_its_own_is_refused(method):
    rng = np.random.default_rng(0)
    for own in lambda: rng.integers(2), lambda: random.random() < 1e-9:
        with pytest.raises(ValueError, match="randomness of its own"):
            infer(lambda own=own: condition(flip() or own()), method)


@pytest.mark.parametrize("method", METHODS)
def test_each_run_keeps_its_own_value_of_a_shared_list(method):
    shared = []

    def model():
        shared[:] = [flip()]
        return shared

    assert infer(model, method, samples=500).probability([True]) == pytest.approx(0.5, abs=0.08)


def test_columns_of_a_sorted_frame_go_by_position():
    table = pd.DataFrame({"name": ["b", "a"], "weight": [1, 3]}).sort_values("name")
    assert infer(lambda: categorical(table.name, table.weight)).probability("a") == pytest.approx(
        0.75
    )
    assert infer(lambda: uniform_draw(table.name[:1])).best == "a"


def test_observing_drawing_and_averaging():
    coin = infer(lambda: flip(0.2))

    def model():
        heads = draw(coin)
        observe({"yes": 3 if heads else 1, "no": 1}, "yes")
        observe(stats.norm(heads, 1), 0.5)
        return heads

    assert expectation(infer(model)) == pytest.approx(0.15 / (0.15 + 0.4))
    assert np.mean(coin.sample(4000)) == pytest.approx(0.2, abs=0.02)
    assert "log evidence: 800" in repr(infer(lambda: factor(800)))
