import numpy as np
import pytest
from reference import TINY

import flexibit as fb
from flexibit import paper
from flexibit.episodes.evaluation import divergence

START = {"agent": {0: (2, 4)}, "key": {0: (1, 3)}}


def test_marginals_are_distributions_and_shown_tokens_are_certain(model, exact):
    query = fb.Query(**START, action={4: "right"}, return_to_go=7)
    for predictor in model, exact:
        found = fb.marginals(predictor, query)
        assert [each.shape for each in found.values()] == [(10, 16), (10, 16), (10, 4)]
        assert all(np.allclose(each.sum(1), 1) for each in found.values())
        assert found["agent"][0, 7] == found["action"][4, 0] == 1


@pytest.mark.parametrize(
    ("pins", "quoted"),
    [
        ({"door": {0: 1}}, "'door'"),
        ({"agent": {0: (5, 1)}}, r"\(5, 1\)"),
        ({"action": {10: "up"}}, "Timestep 10"),
        ({"action": {-1: "up"}}, "Timestep -1"),
        ({"agent": {-2: (1, 1)}}, "Timestep -2"),
        ({"action": {0: "jump"}}, "'jump'"),
        ({"action": "up"}, "dict"),
        ({"return_to_go": 99}, "99"),
        ({"return_to_go": float("nan")}, "nan"),
    ],
)
def test_bad_queries_are_quoted(model, exact, world, pins, quoted):
    for predictor in model, exact:
        for ask in fb.marginals, fb.sample, lambda p, q: fb.rollout(p, world, q):
            with pytest.raises(ValueError, match=quoted):
                ask(predictor, fb.Query(**pins))


def test_every_return_of_the_world_is_accepted(model, exact, world):
    queries = [fb.Query(return_to_go=value) for value in range(-4, 10)]
    assert len(fb.rollout(model, world, queries)) == 14
    assert fb.sample(exact, queries, world=world).returns.tolist() == list(range(-4, 10))


def test_a_state_in_part_is_refused_or_answered_well(model, released_best, exact):
    query = fb.Query(agent={6: (2, 3)})
    with pytest.raises(ValueError, match="timestep 6 is missing 'key'"):
        fb.marginals(model, query)
    ours, truth = (fb.marginals(each, query)["key"] for each in (released_best, exact))
    assert (
        divergence(truth, ours).mean() < 0.05 < divergence(truth, fb.marginals(exact)["key"]).mean()
    )


def test_the_shipped_model_answers_states_in_part_well_on_average(best, exact, data):
    queries = [fb.Query(agent={6: cell}) for cell in data.to_frame().query("t == 6").agent]
    pairs = zip(fb.marginals(exact, queries), fb.marginals(best, queries), strict=True)
    assert np.mean([divergence(truth["key"], ours["key"]) for truth, ours in pairs]) < 0.05


@pytest.mark.parametrize("kind", ["goal", "return", "waypoints", "backward"])
def test_exact_meets_every_query_that_can_be_met(exact, world, data, kind):
    found, met = paper.answer(exact, world, kind, paper.held_out_queries(data)[kind])
    assert met.all()
    assert world.tables.replay(found)[0].all()
    if kind == "return":
        assert found.returns.tolist() == data.returns.tolist()
    else:
        assert found["agent"][:, 9].tolist() == data["agent"][:, 9].tolist()


def test_a_rollout_reports_its_misses(model, world, data):
    found = fb.rollout(model, world, fb.queries_from(data, [0], returns=True), greedy=False)
    assert found.met.tolist() == (found.returns == data.returns).tolist()
    assert 0 < found.met.mean() < 1


def test_an_impossible_goal_is_never_met(model, exact, world):
    query = fb.Query(agent={0: (2, 4), 3: (4, 4)}, key={0: (1, 3), 3: (4, 4)})
    for search in fb.rollout, fb.beam_search:
        assert not search(model, world, query).met.any()
        with pytest.raises(fb.ImpossibleEvidence):
            search(exact, world, query)


def test_redraws_mend_backward_steps_and_are_bounded(model, world):
    last = paper.FIGURE_3["backward"]
    none, some = (fb.backward(model, world, last, n=200, redraws=r) for r in (0, 20))
    assert none.met.tolist() == world.tables.replay(none)[0].tolist()
    assert none.met.mean() < some.met.mean()
    in_the_wall = fb.Query(agent={9: (3, 3)}, key={9: (3, 3)})
    assert not fb.backward(model, world, in_the_wall, redraws=3).met.any()


def test_beam_search_rescues_what_greedy_misses(model, world, data):
    queries = fb.queries_from(data, [0], returns=True)
    missed = np.flatnonzero(~fb.rollout(model, world, queries).met)[:20]
    found = [fb.beam_search(model, world, queries[row], width=32) for row in missed]
    assert np.mean([each.returns[0] for each in found] == data.returns[missed]) > 0.7


def test_queries_are_cut_at_the_steps_named(data):
    last = data.to_frame().agent[9]
    assert fb.queries_from(data, [0, -1])[0].pins["agent"][-1] == last
    assert set(fb.queries_from(data, {0, 2})[0].pins["key"]) == {0, 2}
    with pytest.raises(ValueError, match="Timestep 10 is past the end"):
        fb.queries_from(data, [0, 10])


def test_minus_one_is_the_last_state(best, exact):
    for predictor in best, exact:
        by_name, by_number = (fb.marginals(predictor, fb.Query(agent={t: (4, 2)})) for t in (-1, 9))
        assert np.array_equal(by_name["key"], by_number["key"])


def test_a_model_refuses_what_it_cannot_have_learned(data, world):
    clone = fb.train(data, "bc", recipe=TINY, progress=False)
    refused = {
        "with a return shown": lambda: fb.rollout(clone, world, fb.Query(return_to_go=3)),
        "with a later state": lambda: fb.rollout(clone, world, paper.FIGURE_3["goal"]),
        "to predict states": lambda: fb.sample(clone),
    }
    for reason, ask in refused.items():
        with pytest.raises(ValueError, match=f"never trained {reason}"):
            ask()
    assert list(fb.marginals(clone)) == ["action"]
    assert np.isfinite(fb.evaluate(clone, data, snippets=20)).all()


def test_asking_for_fewer_steps_does_not_move_the_end(best, exact):
    query = fb.Query(return_to_go=4)
    drawn = [fb.sample(each, query, n=300, steps=4, particles=1) for each in (best, exact)]
    ours, true = ((each["agent"] == each["key"])[:, 3].mean() for each in drawn)
    assert ours == pytest.approx(true, abs=0.1)


def test_only_acting_rounds_a_return_down():
    data = fb.Trajectories.from_arrays({"s": [[0, 1, 0]]}, {"a": [[1, 0, 1]]}, [[1, 0, 1]])
    with pytest.raises(ValueError, match="500"):
        fb.marginals(fb.Counted(data), fb.Query(return_to_go=500))
