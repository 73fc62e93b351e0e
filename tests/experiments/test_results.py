import numpy as np
import pandas as pd
import pytest
from reference import TINY

import flexibit as fb
from flexibit import cli
from flexibit.experiments import reproduce, results, runner, verdicts
from flexibit.experiments.doorkey import Run
from flexibit.masks import TASKS


@pytest.mark.parametrize("stage", reproduce.STAGES)
def test_the_shipped_table_is_of_todays_recipe(stage):
    planned = {job.key for _, job in reproduce.STAGES[stage](results.read)}
    assert set(results.read(stage).key) == planned, f"run: make reproduce ONLY={stage}"
    assert results.provenance(stage)["recipe_version"] == runner.RECIPE_VERSION


def test_retraining_a_slice_gives_the_table():
    """The shipped model, fine-tuned to one task, and a specialist from scratch."""
    table = results.read("sweep-500")
    for labels, job in reproduce.STAGES["sweep-500"](results.read):
        regime = labels["regime"]
        if (job.seed, job.scheme) == (0, "bc") and regime != "all+finetune":
            rows, _ = job.run(fb.load("doorkey") if job.parent else None)
            stored = table[table.key == job.key].set_index("task")
            again = pd.DataFrame(rows).set_index("task")
            assert again.excess["bc"] == pytest.approx(stored.excess["bc"], abs=0.004), regime
            assert again.floor.tolist() == pytest.approx(stored.floor.tolist(), abs=1e-3)


@pytest.mark.parametrize(("size", "seeds"), [(50, 3), (500, 6), (1000, 3)])
def test_the_cells_behind_the_verdicts_are_precise(size, seeds):
    table = results.read(f"sweep-{size}")
    assert len(table) == seeds * 26 * 8
    assert verdicts.on_task(table).error.max() <= 0.01


@pytest.mark.parametrize(
    ("tuned", "noise", "expected"),
    [(-0.05, 0.001, "supported"), (0.05, 0.001, "not supported"), (0, 0.05, "undecided")],
)
def test_verdicts_follow_the_evidence(tuned, noise, expected):
    rng = np.random.default_rng(0)
    regimes = {
        "specialist": 0,
        "all": 0,
        "random": 0,
        "all+finetune": tuned,
        "random+finetune": tuned,
    }
    rows = [
        # Seeds differ by far more than the effect, so only a paired test can find it.
        (regime, task, task, seed, seed + shift + rng.normal(0, noise))
        for regime, shift in regimes.items()
        for task in TASKS
        for seed in range(6)
    ]
    table = pd.DataFrame(rows, columns=["regime", "trained_on", "task", "seed", "excess"])
    found = verdicts.verdicts(table).groupby("claim").verdict.first()
    assert found[["H1", "H4", "6 of 8"]].tolist() == [expected] * 3


def test_reproduce_writes_a_table_and_its_model(tmp_path, monkeypatch):
    run = Run(scheme="random", recipe=TINY, trajectories=20, validation=0, test=20, keep=True)
    monkeypatch.setitem(reproduce.STAGES, "best", lambda read: [({"ship": "mine"}, run)])
    cli.main(["reproduce", "best", "--out", str(tmp_path), "--workers", "1"])
    assert results.read("best", tmp_path).task.tolist() == list(TASKS)
    assert fb.load(tmp_path / "mine.safetensors").shape == TINY.shape
    with pytest.raises(SystemExit, match="Unknown stage 'worst'"):
        cli.main(["reproduce", "worst", "--out", str(tmp_path)])


def test_figures_are_written_in_the_format_asked_for(tmp_path):
    cli.main(["figures", "--out", str(tmp_path / "new"), "--format", "pdf"])
    written = {path.name: path.read_bytes()[:4] for path in (tmp_path / "new").iterdir()}
    assert written == {f"figure-{n}.pdf": b"%PDF" for n in (1, 3, 5, 6)}
