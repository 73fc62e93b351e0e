import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from reference import TINY

import flexibit as fb
from flexibit import cli
from flexibit.experiments import doorkey, reproduce, results, runner, tuning, verdicts
from flexibit.experiments.jobs import Job
from flexibit.masks import TASKS


@pytest.mark.parametrize(("stage", "name"), [("sweep-500", "doorkey"), ("best", "doorkey-best")])
def test_scoring_a_shipped_model_gives_its_rows(stage, name):
    (job,) = (
        job for labels, job in reproduce.STAGES[stage](results.read) if labels.get("ship") == name
    )
    stored = results.read(stage).query(
        "model == @name" if stage == "best" else "regime == 'random' and seed == 0"
    )
    again = pd.DataFrame(job.measure(fb.load(name), **job.settings))
    for column in "loss", "floor", "excess":
        assert again[column].tolist() == pytest.approx(stored[column].tolist(), rel=1e-3, abs=1e-6)


@pytest.mark.parametrize(("size", "seeds"), [(50, 3), (500, tuning.SEEDS[500]), (1000, 3)])
def test_the_cells_behind_the_verdicts_are_precise(size, seeds):
    table = results.read(f"sweep-{size}")
    assert len(table) == seeds * (10 * 8 + 16)
    assert verdicts.on_task(table).error.max() <= 0.01


@pytest.mark.parametrize("stage", ["tuning", "fine-tuning"])
def test_no_tuned_rate_would_gain_from_a_wider_grid(stage):
    table = results.read(stage)
    assert set(table.groupby(["trajectories", "regime", "trained_on", "rate"]).seed.nunique()) == {
        2
    }
    for _, tried in table.groupby(["trajectories", "regime", "trained_on"]):
        losses = tried.groupby("rate").validation.mean()
        # The lowest rung all but leaves the model as it was, so there is nothing below it to try.
        assert losses.iloc[1:-1].min() == losses.min() or losses.idxmin() == tuning.FINE_RATES[0]


@pytest.mark.parametrize(
    ("best", "expected"), [(4, [3, 4, 5]), (2, [1, 2, 3, 4, 5]), (9, [3, 4, 5, 6])]
)
def test_a_grid_widens_until_its_best_is_inside(best, expected, tmp_path, monkeypatch):
    def stage(read):
        tried = read("best").reindex(columns=["rate", "validation"])
        for rate in tuning.grid(range(7), 4, tried):
            yield from (({"rate": rate}, Job(bowl, {"off": rate - best}, seed=s)) for s in (0, 1))

    def run_here(jobs, *_, **__):
        return {job.key: runner.Result(job.run(None)[0], 0, None) for job in jobs}

    monkeypatch.setitem(reproduce.STAGES, "best", stage)
    monkeypatch.setattr(runner, "run_all", run_here)
    reproduce.reproduce(["best"], tmp_path, tmp_path)
    assert results.read("best", tmp_path).rate.unique().tolist() == expected


def bowl(_, off):
    return [{"validation": off**2}]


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
    run = doorkey.trial(validation=0, test=20, size=20, recipe=TINY, keep=True)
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


def test_a_table_that_was_cut_short_is_refused(tmp_path):
    shutil.copy(results.SHIPPED / "sweep-500.json", tmp_path)
    lines = (results.SHIPPED / "sweep-500.csv").read_text().splitlines(keepends=True)
    for text in "".join(lines[:401]), "".join(lines[:-3]), "".join(lines)[:-5]:
        (tmp_path / "sweep-500.csv").write_text(text)
        with pytest.raises(SystemExit, match="cut short"):
            cli.main(["figures", "--results", str(tmp_path), "--out", str(tmp_path)])


def test_the_command_gives_its_version_without_loading_torch():
    script = (
        "import sys, atexit; "
        "atexit.register(lambda: print('torch' in sys.modules)); "
        "from flexibit import cli; cli.main(['--version'])"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).split() == [
        "flexibit",
        fb.__version__,
        "False",
    ]


def test_the_help_gives_the_sweeps_own_numbers_of_seeds(capsys):
    with pytest.raises(SystemExit):
        cli.main(["reproduce", "--help"])
    said = " ".join(capsys.readouterr().out.split())
    assert f"{tuning.SEEDS[500]} at 500, else {tuning.SEEDS[50]}" in said
