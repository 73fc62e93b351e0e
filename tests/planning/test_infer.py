import math

import pytest

from flexibit.planning import (
    NotFound,
    categorical,
    condition,
    factor,
    flip,
    infer,
    inference,
    mcmc,
    partial_credit,
    random_integer,
    uniform_draw,
)

METHODS = {"enumerate": 1, "rejection": 8000, "mcmc": 60_000, "smc": 12_000}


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
    assert distance(infer(growing, "mcmc", samples=METHODS["mcmc"]), infer(growing)) > 0.1


@pytest.mark.parametrize("method", METHODS)
def test_a_model_with_no_choice_is_certain(method):
    assert infer(lambda: 7, method).probabilities == {7: 1}


@pytest.mark.parametrize("method", METHODS)
def test_impossible_conditions_say_so(method):
    with pytest.raises(NotFound, match="conditions"):
        infer(lambda: condition(random_integer(2) == 5), method, max_tries=1000)


def test_an_endless_model_is_too_large_to_enumerate(monkeypatch):
    def geometric():
        while not flip():
            pass

    monkeypatch.setattr(inference, "MAX_CHOICES", 1000)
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
