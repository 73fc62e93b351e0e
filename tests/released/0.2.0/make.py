"""Write the files that release 0.2.0 stored, and its answers. Run it at commit bff6fe5."""

import json
from pathlib import Path

import numpy as np

import flexibit as fb

HERE = Path(__file__).parent
SMALL = fb.Recipe(steps=500, batch=64, anneal=True, decay=0.1, shape=fb.Shape(1, 24, 2, 32))
LONGER = fb.Recipe(steps=1200, batch=128, anneal=True, decay=0.1, shape=fb.Shape(2, 24, 4, 32))


def walks():
    """A clipped push moves a slow number, which is paid for. Episodes end of themselves."""
    rng = np.random.default_rng(0)
    push, lengths = rng.normal(size=(120, 40)).clip(-1, 1), rng.integers(25, 41, 120)
    x = rng.normal(50, 5, (120, 1)) + (push.cumsum(1) - push)
    x, side, push = ([r[:n] for r, n in zip(a, lengths, strict=True)] for a in (x, x > 50, push))
    states = {"x": x, "side": side}
    return fb.Trajectories.from_arrays(states, {"push": push}, push, continuous=["x", "push"])


def echoes():
    """The action is the cue of three steps before."""
    cues = np.random.default_rng(0).integers(2, size=(300, 20))
    said = np.pad(cues, [(0, 0), (3, 0)])[:, :20]
    return fb.Trajectories.from_arrays({"obs": cues}, {"action": said}, 1.0 * said)


QUERIES = {
    "walks": fb.Query(x={0: 50.0, 1: 51.0, 7: 48.5}, push={2: -1.0}, return_to_go=1),
    "echoes": fb.Query(obs={0: 1, 1: 0, 2: 1, 3: 1}, action={0: 0}),
}


def answers(name, model):
    data = {"walks": walks, "echoes": echoes}[name]().select([0, 1])
    found = fb.marginals(model, QUERIES[name], steps=10)
    batch = data.snippets(10, np.array([0, 12, 30]))
    far = fb.Mask(np.arange(10)[:, None] % 3 < 2, False, True, True, show_rewards=True)
    beliefs = model.predict(batch.show(far))
    return {
        **{f"marginal of {factor}": belief.tolist() for factor, belief in found.items()},
        **{f"belief of {factor}": belief.tolist() for factor, belief in beliefs.items()},
        "reached": found.reached.tolist(),
        "surprise": fb.surprise(model, data).total[:10].tolist(),
    }


if __name__ == "__main__":
    stored = {}
    for name, data in ("walks", walks()), ("echoes", echoes()):
        model = fb.train(data, recipe=SMALL if name == "walks" else LONGER, progress=False)
        model.save(HERE / f"{name}.safetensors")
        stored[name] = answers(name, model)
    (HERE / "answers.json").write_text(json.dumps(stored) + "\n")
    tiny = fb.Recipe(steps=12, batch=16, validation_snippets=64, shape=fb.Shape(1, 16, 2, 16))
    options = {"recipe": tiny, "snippets": 20, "runs": HERE / "runs", "workers": 1}
    table = fb.sweep(fb.DoorKey().sample(40), seeds=1, schemes="random", tasks="bc", **options)
    table.to_csv(HERE / "sweep.csv", index=False)
