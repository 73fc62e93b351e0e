"""What holds for every predictor and length, on small random worlds."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from reference import TINY

import flexibit as fb
from flexibit.records import Record
from flexibit.windows import cut

SEEDS = range(3)
KINDS = "exact", "counted", "network", "in a row", "own"


@cache
def world_of(seed, horizon=14):
    """Random outcomes and rewards, and states that look alike. In odd ones, episodes can end."""
    rng = np.random.default_rng(seed)
    factors = [fb.Factor(name, "state", (0, 1)) for name in "xy"]
    final = np.arange(6) == 5 if seed % 2 else None
    after = rng.choice(6, (6, 2, 3), p=[0.19] * 5 + [0.05])
    after[0, 0, 0] = 5
    return fb.Tables(
        fb.Schema((*factors, fb.Factor("a", "action", (0, 1)))),
        horizon,
        np.append(rng.dirichlet([3] * 5), 0),
        rng.dirichlet([3] * 2, 6),
        after,
        rng.dirichlet([3] * 3, (6, 2)),
        1.0 * rng.integers(2, size=(6, 2, 3)),
        np.array([[0, 0], [0, 1], [1, 0], [1, 0], [0, 1], [1, 1]]),
        final,
    )


class Own:
    """A reader's predictor, with nothing but the three documented attributes."""

    context, partial_states = 4, True

    def __init__(self, schema):
        self.schema = schema

    def predict(self, evidence):
        ones = np.where(np.isnan(evidence.tokens), 0.3, evidence.tokens)
        return {name: np.dstack([1 - ones[..., i], ones[..., i]]) for i, name in enumerate("xya")}


@cache
def predictor_of(kind, seed):
    world = world_of(seed)
    if kind in ("network", "in a row"):
        recipe = replace(TINY, steps=40, reach=5 if kind == "in a row" else None)
        return fb.train(world.sample(100), context=5, recipe=recipe, progress=False)
    counted = fb.Counted(world.sample(500), context=3)
    return {"exact": fb.Exact(world), "counted": counted, "own": Own(world.schema)}[kind]


def gappy(seed, share=0.6, episodes=4):
    """The first twelve steps of episodes that last so long, with gaps and with no rewards."""
    data = world_of(seed).sample(300, seed=9)
    data = data.select(np.flatnonzero(data.lengths > 12)[:episodes]).first(12)
    hidden = np.random.default_rng(seed).random(data.tokens.shape) < share
    hidden[data.last_rows] = False
    tokens = np.where(hidden, np.nan, data.tokens)
    return replace(data, tokens=tokens, rewards=np.nan * data.rewards)


def queries_of(data):
    return [fb.Query.of(data.schema, tokens) for tokens in data.padded(data.tokens)]


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("kind", KINDS)
def test_an_answer_depends_neither_on_steps_nor_on_other_queries(kind, seed):
    predictor, queries = predictor_of(kind, seed), queries_of(gappy(seed))
    queries = [fb.Query(x={0: 0, 3: 1}), fb.Query()] if kind == "own" else queries
    queries += [fb.Query(return_to_go=3), fb.Query(y={-1: 1})] * (kind in KINDS[:3])
    # A known state screens off all but Counted's doubt. Past a model's reach, answers are sampled.
    within = {"counted": 1e-3, "in a row": 0.15, "own": 0.15}.get(kind, 1e-5)
    together = fb.marginals(predictor, queries, steps=13)
    for query, whole in zip(queries, together, strict=True):
        for steps in 2, 7:
            part = fb.marginals(predictor, query, steps=steps)
            assert part["y"] == pytest.approx(whole["y"][:steps], abs=within)
            assert part.reached == pytest.approx(whole.reached[:steps], abs=within)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("kind", KINDS[:3])
def test_imputing_gives_the_best_guess_of_the_marginals(kind, seed):
    predictor, data = predictor_of(kind, seed), gappy(seed)
    filled = fb.impute(predictor, data)
    for row, found in enumerate(fb.marginals(predictor, queries_of(data), steps=12)):
        for name, belief in found.items():
            assert belief[np.arange(12), filled[name][row]] == pytest.approx(
                belief.max(1), abs=1e-6
            )


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("kind", KINDS)
def test_surprise_sums_to_the_likelihood_which_for_exact_is_the_evidence(kind, seed):
    predictor, data = predictor_of(kind, seed), gappy(seed)
    likelihood = fb.log_likelihood(predictor, data)
    assert fb.surprise(predictor, data).groupby("episode").total.sum().tolist() == pytest.approx(
        -likelihood
    )
    if kind == "exact":
        evidence = fb.queries.gather(queries_of(data), data.schema, 12)
        chances = [fb.probability(predictor, query).value for query in queries_of(data)]
        assert np.log(chances) == pytest.approx(predictor.posterior(evidence)[1])
        assert likelihood == pytest.approx(np.log(chances))


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("kind", KINDS[:2])
def test_the_frequencies_of_samples_are_the_marginals(kind, seed):
    predictor = predictor_of(kind, seed)
    for query in queries_of(gappy(seed, 0.85))[0], fb.Query(return_to_go=6):
        drawn = fb.sample(predictor, query, n=2500, steps=6)
        found = fb.marginals(predictor, query, steps=6)
        assert (drawn["x"] >= 0).mean(0) == pytest.approx(found.reached, abs=0.05)
        for name in "xy":
            ones = (drawn[name] == 1).sum(0) / (drawn[name] >= 0).sum(0)
            assert ones == pytest.approx(found[name][:, 1], abs=0.05)


def test_how_training_stopped_and_saving_change_neither_skills_nor_memory(tmp_path):
    cues = np.random.default_rng(0).integers(2, size=(300, 12))
    data = fb.Trajectories.from_arrays({"cue": cues}, {"a": np.roll(cues, 2, 1)})
    small = fb.Shape(2, 32, 4, 32)
    recipe = fb.Recipe(steps=400, batch=48, acting=2, validation_snippets=300, shape=small)
    checks = iter(range(99))

    def impatient(_):
        if next(checks) == 17:
            raise KeyboardInterrupt
        return {}

    ways = {}, {"validation": data.select(slice(50))}, {"watch": impatient, "steps": 9999}
    with pytest.warns(UserWarning, match="interrupted"):
        models = [fb.train(data, context=5, recipe=recipe, progress=False, **how) for how in ways]
    models[0].save(tmp_path / "model")
    models.append(fb.load(tmp_path / "model"))
    assert len({model.skills for model in models}) == 1
    assert all(model.memory >= 3 for model in models)
    query = fb.Query(cue={0: 1, 9: 0})
    np.testing.assert_equal(fb.marginals(models[0], query), fb.marginals(models[-1], query))


def test_asking_for_fewer_steps_does_not_move_the_end(best, exact):
    query = fb.Query(return_to_go=4)
    drawn = [fb.sample(each, query, n=300, steps=4, particles=1) for each in (best, exact)]
    ours, true = ((each["agent"] == each["key"])[:, 3].mean() for each in drawn)
    assert ours == pytest.approx(true, abs=0.1)


def test_only_acting_rounds_a_return_down():
    with pytest.raises(ValueError, match="500"):
        fb.marginals(predictor_of("network", 0), fb.Query(return_to_go=500))


def test_a_window_holds_the_nearest_step_that_shows_each_column():
    model = predictor_of("network", 0)
    query = fb.Query(x=dict.fromkeys(range(14), 0), y={0: 1, 13: 1})
    window, now = cut(Record.of(model, query.evidence(model.schema, 14)), np.array([6]))
    assert window.times.tolist() == [[0, 5, 6, 7, 13]] and now == 2
