"""Write the files that release 0.3.0 stored, and its answers. Run it at commit d6f075c."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

import flexibit as fb
from flexibit.worlds import kitchen, luck

HERE = Path(__file__).parent
SMALL = fb.Recipe(steps=300, batch=64, decay=0.1, shape=fb.Shape(1, 24, 2, 32))


def seasons():
    """One dated series, with a trend, a week, and a label."""
    t = np.arange(200)
    y = 0.1 * t + 5 * np.sin(2 * np.pi * t / 7) + np.random.default_rng(0).normal(0, 0.3, 200)
    log = pd.DataFrame({"day": pd.date_range("2020-01-01", periods=200), "y": y, "up": t % 7 < 4})
    return fb.Trajectories.from_frame(log, time="day", states=["y", "up"], continuous="y")


def ends():
    return luck.lake(30).sample(400)


def values():
    """A clipped push moves a slow number, beside a constant, a rounded count and a label."""
    rng = np.random.default_rng(0)
    push = rng.normal(size=(100, 30)).clip(-1, 1)
    x = rng.normal(50, 5, (100, 1)) + push.cumsum(1) - push
    states = {"x": x, "side": x > 50, "count": rng.poisson(20, x.shape), "first": x[:, [0] * 30]}
    numbers = ["x", "count", "first", "push"]
    return fb.Trajectories.from_arrays(states, {"push": push}, push, continuous=numbers)


def doorkey():
    return fb.DoorKey().sample(100, seed=5)


def pushes():
    """A few made-up steps in the maze, so that no physics is needed."""
    t = np.tile(np.arange(30.0), (4, 1))
    states = {
        "x": 0.01 * t - 2.5,
        "y": 2.5 - 0.02 * t,
        "goal_x": 0 * t - 0.5,
        "goal_y": 0 * t + 0.5,
    }
    actions = {"action_0": np.sin(t), "action_1": np.cos(t).round()}
    return fb.Trajectories.from_arrays(states, actions, 0 * t, continuous=[*states, *actions])


STORED = {"seasons": seasons, "ends": ends, "values": values}
SHIPPED = {
    "doorkey": doorkey,
    "doorkey-best": doorkey,
    "maze": pushes,
    "overcooked": lambda: kitchen.games()[1].first(30),
}
WORLDS = {"ends": lambda: luck.lake(30), "doorkey": fb.DoorKey, "doorkey-best": fb.DoorKey}


def answers(name, predictor):
    """By kind of question, the answer as an array."""
    everything = (STORED | SHIPPED)[name]()
    data = everything.select(np.argsort(-everything.lengths, kind="stable")[:3]).first(14)
    steps = int(data.lengths.min())
    start, pinned = (fb.queries_from(data, at)[0] for at in ([0], [0, steps - 1]))
    gaps = np.isin(data.timesteps, [2, 5, 6, 7])[:, None]
    gappy = replace(data, tokens=np.where(gaps, np.nan, data.tokens))
    found = {
        "surprise": fb.surprise(predictor, data).total,
        "impute": fb.impute(predictor, gappy).tokens,
        "evaluate": fb.evaluate(predictor, data, snippets=40),
        "forecast": fb.forecast(predictor, data.first(5), 3).select_dtypes(float),
    }
    queries = {"start": start, "pinned": pinned}
    if data.schema.rewards:
        queries["return"] = fb.Query(**start.pins, return_to_go=float(name != "overcooked"))
    for kind, query in queries.items():
        marginals = fb.marginals(predictor, query, steps=min(steps, 10))
        found[f"marginals, {kind}"] = np.hstack([*marginals.values(), marginals.reached[:, None]])
    window = data.snippets(10, np.array([0]))
    beliefs = predictor.predict(window.show(fb.Mask(np.arange(10)[:, None] % 3 < 2, False, True)))
    found["predict"] = np.dstack(list(beliefs.values()))
    if name in WORLDS:
        found |= answers_in_a_world(predictor, WORLDS[name](), data, queries)
    return found


def answers_in_a_world(predictor, world, data, queries):
    found = {"backward likelihood": fb.log_likelihood(predictor, data, order="backward")}
    for kind, query in queries.items():
        found[f"rollout, {kind}"] = fb.rollout(predictor, world, query, n=3).tokens
        found[f"sample, {kind}"] = fb.sample(predictor, query, n=2, particles=1).tokens
    if not predictor.schema.ends:
        found["backward"] = fb.backward(predictor, world, fb.queries_from(data, [9])).tokens
        found["beam"] = fb.beam_search(predictor, world, queries["return"], width=3).tokens
        found["corrected"] = fb.sample(predictor, queries["pinned"], n=2, particles=4).tokens
    return found


def answers_of_a_policy(policy):
    cells = [fb.Query(obs={0: cell}) for cell in (0, 4, 9, 14)]
    choices = [each["action"][0] for each in fb.marginals(policy, cells, steps=1)]
    return {"marginals": choices, "rollout": fb.rollout(policy, luck.lake(30), n=5).tokens}


def every_answer():
    """By predictor, a function that gives its answers."""
    names = STORED | SHIPPED
    asked = {name: lambda n=name: answers(n, fb.load(HERE / f"{n}.safetensors")) for name in names}
    asked["improved"] = lambda: answers_of_a_policy(fb.load(HERE / "improved.safetensors"))
    asked["exact"] = lambda: answers("doorkey", fb.Exact(fb.DoorKey()))
    asked["exact with ends"] = lambda: answers("ends", fb.Exact(luck.lake(30)))
    asked["counted"] = lambda: answers("doorkey", fb.Counted(doorkey()))
    asked["counted with ends"] = lambda: answers("ends", fb.Counted(ends()))
    return asked


def store_models():
    for name in SHIPPED:
        shutil.copy(Path(fb.__file__).parent / "shipped" / f"{name}.safetensors", HERE)
    for name, make in STORED.items():
        fb.train(make(), recipe=SMALL, progress=False).save(HERE / f"{name}.safetensors")
    improved = fb.improve(fb.load(HERE / "ends.safetensors"), ends(), progress=False)
    improved.save(HERE / "improved.safetensors")
    tiny = fb.Recipe(steps=12, batch=16, validation_snippets=64, shape=fb.Shape(1, 16, 2, 16))
    options = {"recipe": tiny, "snippets": 20, "runs": HERE / "runs", "workers": 1}
    table = fb.sweep(fb.DoorKey().sample(40), seeds=1, schemes="random", tasks="bc", **options)
    table.to_csv(HERE / "sweep.csv", index=False)


if __name__ == "__main__":
    store_models()
    lines = []
    for name, ask in every_answer().items():
        found = {kind: np.asarray(each, float).round(5).tolist() for kind, each in ask().items()}
        lines.append(f"{json.dumps(name)}: {json.dumps(found, separators=(',', ':'))}")
    (HERE / "answers.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
