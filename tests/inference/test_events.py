from collections import Counter

import numpy as np
import pytest
from reference import every_episode, fits

import flexibit as fb
from flexibit.worlds import luck

START = fb.Query(agent={0: (2, 4)}, key={0: (1, 3)})
SMALL_BLUE = {"colour": "blue", "size": 1}
EVENTS = {
    "ever": (fb.ever(colour="red", size=2, move="a"), lambda x, _: (x == [0, 1, 0]).all(2).any(1)),
    "never": (fb.never(**SMALL_BLUE), lambda x, _: ~(x[..., 0] == 1).any(1)),
    "and not": (
        fb.ever(size=2, move="b") & ~fb.ever(colour=["blue"], move="a"),
        lambda x, _: (x[..., 1:] == 1).all(2).any(1) & ~(x[..., ::2] == [1, 0]).all(2).any(1),
    ),
    "or": (
        fb.ever(size=2, move="b") | fb.ever(size=2, move="a"),
        lambda x, _: (x[..., 1] == 1).any(1),
    ),
    "function": (lambda found: found.returns > 0.35, lambda _, total: total > 0.35),
    "query": (
        fb.Query(size={2: 1}, return_to_go=0.3),
        lambda x, total: (x[:, 2, 1] == 0) & np.isclose(total, 0.3),
    ),
}


@pytest.mark.parametrize("name", EVENTS)
def test_exact_agrees_with_brute_force(noisy, name):
    (event, holds), (tokens, returns, chances) = EVENTS[name], every_episode(noisy)
    given, chances = fb.Query(move={0: "b"}), chances * (tokens[:, 0, 2] == 1)
    kept, truth = chances * holds(tokens, returns), Counter()
    found = fb.probability(fb.Exact(noisy), event, given, samples=3000)
    assert abs(found.value - kept.sum() / chances.sum()) <= 3.5 * found.error + 1e-9
    assert found.error < 0.02
    for each, p in zip(tokens, kept / kept.sum(), strict=True):
        truth[each.tobytes()] += p
    drawn = fb.sample(fb.Exact(noisy), given, n=2000, where=event)
    assert (
        fits(Counter(each.astype(int).tobytes() for each in drawn.padded(drawn.tokens)), truth)
        > 0.001
    )


def test_a_rare_event_is_found_as_surely_as_a_common_one():
    world = fb.DoorKey(beta=-0.5)
    exact, event = fb.Exact(world), fb.ever(agent=(4, 4))
    found, at_last = (
        fb.probability(exact, e, samples=200) for e in (event, fb.Query(agent={9: (4, 4)}))
    )
    assert at_last.value < found.value < 1e-4 and found.error < 0.05 * found.value
    drawn = fb.sample(exact, n=20, where=event, world=world)
    assert event(drawn).all() and drawn.met.all()


def test_where_episodes_end_a_visit_counts_only_if_it_is_reached():
    lake = luck.lake(12)
    episodes, event = lake.sample(40_000), fb.ever(obs=14) & fb.never(obs=[5, 7])
    for predictor in fb.Exact(lake), fb.Counted(episodes):
        assert fb.probability(predictor, event).value == pytest.approx(
            event(episodes).mean(), rel=0.1
        )
        for query in fb.Query(obs={6: 14}, action={6: 1}), fb.Query(obs={-1: 15}):
            share = fb.queries.satisfied(
                fb.queries.gather(query, lake.schema, 13, 40_000), episodes
            )
            assert fb.probability(predictor, query).value == pytest.approx(share.mean(), rel=0.35)


def test_a_network_comes_near_the_chance_of_a_rare_event(released_best, exact):
    event = fb.ever(agent=(4, 3))
    ours = fb.probability(released_best, event, START, samples=200).value
    true = fb.probability(exact, event, START, samples=200).value
    assert true == pytest.approx(0.013, abs=5e-4) and ours == pytest.approx(true, rel=0.4)


def test_a_network_finds_an_event_and_doubts_a_question(best):
    event = fb.ever(agent=(4, 3))
    chance = fb.probability(best, event, START, samples=200).value
    count = event(fb.sample(best, START, n=6000)).sum()
    assert count == pytest.approx(6000 * chance, abs=3 * count**0.5)
    assert event(fb.sample(best, START, n=10, where=event)).all()
    near, far = (fb.probability(best, fb.Query(agent={2: at}), START) for at in ((1, 3), (4, 4)))
    at_the_time = fb.sample(best, START, n=2000, steps=3, seed=1).to_frame().query("t == 2").agent
    share = np.mean([cell == (1, 3) for cell in at_the_time])
    assert near.value == pytest.approx(share, abs=0.06) and 0 < near.error < 0.02
    assert far.value < 1e-3


def test_what_is_never_met_is_said_to_be_so(exact):
    def never_so(found):
        return found.returns > 99

    with pytest.warns(UserWarning, match="None of 300 samples .* below 0.01"):
        found = fb.probability(exact, never_so, samples=300)
    assert found == (0, pytest.approx(0.01)) and "below 0.01" in repr(found)
    with pytest.raises(ValueError, match="chance is below"):
        fb.sample(fb.Exact(luck.gamble()), where=never_so)
    with pytest.raises(ValueError, match="impossible"):
        fb.sample(exact, where=fb.ever(agent=(3, 3)))
    assert fb.probability(exact, fb.ever(agent=(3, 3))) == (0, 0)


@pytest.mark.parametrize(
    ("event", "reason"),
    [
        (lambda: fb.ever(door=1), "'door'"),
        (lambda: fb.never(agent=(9, 9)), r"\(9, 9\)"),
        (lambda: lambda found: 3, "a boolean for each episode"),
        (lambda: "agent", "Expected an event"),
        (lambda: fb.ever(agent=(1, 1)) and fb.ever(key=(1, 1)), "Join events with &"),
    ],
)
def test_a_bad_event_is_named(exact, event, reason):
    with pytest.raises((ValueError, TypeError), match=reason):
        fb.probability(exact, event(), samples=5)


def test_the_chance_of_a_return_needs_a_model_of_rewards(model):
    with pytest.raises(ValueError, match="never trained to predict rewards"):
        fb.probability(model, fb.Query(return_to_go=3))
