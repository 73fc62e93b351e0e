"""Write the files that release 0.1.0 stored, and its answers. Run it at commit 833442e."""

import json
from pathlib import Path

import numpy as np
import pandas as pd

import flexibit as fb
from flexibit.experiments import results, runner
from flexibit.experiments.doorkey import Run

HERE = Path(__file__).parent
SMALL = fb.Recipe(steps=60, batch=32, validation_snippets=64, shape=fb.Shape(1, 16, 2, 16))

if __name__ == "__main__":
    rng = np.random.default_rng(0)
    push = rng.normal(size=(40, 9))
    drift = fb.Trajectories.from_arrays(
        {"x": 50 + push.cumsum(1)}, {"push": push}, push, continuous=["x", "push"]
    )
    models = {
        "categorical": fb.train(fb.DoorKey().sample(50), recipe=SMALL),
        "continuous": fb.train(drift, "partial", context=4, recipe=SMALL),
    }
    queries = {
        "categorical": fb.Query(agent={0: (2, 4)}, key={0: (1, 3)}, return_to_go=3),
        "continuous": fb.Query(x={0: 51.0, 3: 49.0}, return_to_go=1),
    }
    answers = {}
    for name, model in models.items():
        model.save(HERE / f"{name}.safetensors")
        answers[name] = {k: v.tolist() for k, v in fb.marginals(model, queries[name]).items()}
    answers["losses"] = fb.evaluate(models["continuous"], drift.select([0]), "bc").to_dict()
    # The first steps of the paper's recipe are the same on every processor, to a few digits.
    data = fb.DoorKey().sample(500)
    first = fb.train(data, "random", validation=data, steps=10)
    tuned = fb.train(data, "bc", init=fb.load("doorkey"), validation=data, steps=10)
    answers["first steps"] = [each.history.iloc[-1].to_dict() for each in (first, tuned)]
    (HERE / "answers.json").write_text(json.dumps(answers) + "\n")
    job = Run(scheme="random", recipe=SMALL, trajectories=20, validation=20, test=20, keep=True)
    done = runner.run_all([job], HERE, workers=1)
    results.write("table", pd.DataFrame(done[job.key].rows), HERE, recipe_version=1)
