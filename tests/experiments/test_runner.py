import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

import pytest
import toy
from reference import TINY
from toy import Toy

from flexibit.experiments import runner
from flexibit.experiments.doorkey import Run

SMALL = Run(scheme="random", recipe=TINY, trajectories=20, validation=20, test=20, keep=True)


def test_any_change_of_configuration_or_version_changes_the_key(monkeypatch):
    variants = [
        SMALL,
        replace(SMALL, seed=1),
        replace(SMALL, recipe=replace(TINY, rate=0.01)),
        replace(SMALL, recipe=replace(TINY, shape=replace(TINY.shape, hidden=8))),
        replace(SMALL, parent=SMALL),
        replace(SMALL, parent=replace(SMALL, seed=1)),
    ]
    keys = {job.key for job in variants}
    monkeypatch.setattr(runner, "RECIPE_VERSION", runner.RECIPE_VERSION + 1)
    assert len(keys | {SMALL.key}) == len(variants) + 1


def test_one_failure_discards_nothing(tmp_path):
    log = tmp_path / "log"
    jobs = [Toy(name=name, log=str(log)) for name in "abc"]
    (tmp_path / "log.fail-a").touch()
    with pytest.raises(RuntimeError, match="1 of 3 runs failed.*told to fail"):
        runner.run_all(jobs, tmp_path / "runs", workers=1)
    (tmp_path / "log.fail-a").unlink()
    assert len(runner.run_all(jobs, tmp_path / "runs", workers=1)) == 3
    assert log.read_text().split() == ["a", "b", "c", "a"]


def test_it_resumes_after_being_killed(tmp_path):
    log, runs = tmp_path / "log", tmp_path / "runs"
    jobs = [Toy(name=name, log=str(log)) for name in "ab"]
    (tmp_path / "log.wait-b").touch()
    script = (
        "from pathlib import Path; from toy import Toy; from flexibit.experiments import runner;"
        f"runner.run_all({jobs!r}, Path({str(runs)!r}), workers=1)"
    )
    with subprocess.Popen([sys.executable, "-c", script], cwd=Path(toy.__file__).parent) as sweep:
        while sweep.poll() is None and not (runner.kept(jobs[0], runs) and "b" in log.read_text()):
            time.sleep(0.05)
        sweep.kill()
    (tmp_path / "log.wait-b").unlink()
    assert [path.stem for path in runs.iterdir()] == [jobs[0].key]
    assert len(runner.run_all(jobs, runs, workers=1)) == 2
    assert log.read_text().split() == ["a", "b", "b"]


def test_a_dask_cluster_gives_what_one_process_does(tmp_path):
    distributed = pytest.importorskip("distributed")
    child = replace(SMALL, parent=SMALL, scheme="goal")
    with distributed.LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"
    ) as cluster:
        done = runner.run_all([child], tmp_path, scheduler=cluster.scheduler_address)
    here, _ = child.run(SMALL.run(None)[1])
    assert [row["loss"] for row in done[child.key].rows] == pytest.approx([r["loss"] for r in here])
    assert runner.kept(child, tmp_path).model().about["scheme"] == "goal"
