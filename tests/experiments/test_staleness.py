"""A stored result is tied to its settled recipe, and to how its training begins."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import flexibit as fb
from flexibit.core import training
from flexibit.experiments import fingerprints, maze, reproduce, results

SCRIPT = """
import json, sys
from flexibit.experiments import reproduce, results
stages = (reproduce.STAGES[name](results.read) for name in sys.argv[1:])
print(json.dumps([reproduce.fingerprint_of(job for _, job in stage) for stage in stages]))
"""


@pytest.mark.parametrize("stage", reproduce.STAGES)
def test_no_stored_table_is_stale(stage):
    assert reproduce.is_current(stage), f"Remake it with: make reproduce ONLY={stage}"


def test_every_shipped_model_comes_from_a_stage():
    labels = [each for stage in reproduce.STAGES.values() for each, _ in stage(results.read)]
    shipped = {path.stem for path in results.SHIPPED.glob("*.safetensors")}
    assert {each["ship"] for each in labels if "ship" in each} == shipped


def current_after(folder, edits, *stages, **environment):
    """Whether each stage would keep its fingerprint, in a copy of the library with these edits."""
    copy = shutil.copytree(Path(fb.__file__).parent, folder / "flexibit")
    for pattern, old, new in edits:
        files = [path for path in copy.rglob(pattern) if old in path.read_text()]
        assert files, f"{old!r} is no longer in {pattern}"
        for path in files:
            path.write_text(path.read_text().replace(old, new))
    command = [sys.executable, "-c", SCRIPT, *stages]
    said = subprocess.check_output(command, cwd=folder, env=os.environ | environment)
    jobs = ([job for _, job in reproduce.STAGES[name](results.read)] for name in stages)
    return list(
        map(reproduce.are_alike, json.loads(said), map(reproduce.fingerprint_of, jobs), strict=True)
    )


CHANGES = {
    "a default": ("recipe.py", '"rate": 0.012', '"rate": 0.011', "overcooked-states"),
    "a scheme": ("schemes.py", "WITH_GOAL = 0.45", "WITH_GOAL = 0.5", "overcooked-states"),
    "an input": ("features.py", "MAX_CHANGE = 8", "MAX_CHANGE = 2", "maze-paths"),
    "the loss": ("training.py", "/ is_target.sum()", "/ len(is_target)", "backbones"),
    "a distribution": ("mixture.py", "MIN_DEVIATION = 0.02", "MIN_DEVIATION = 0.03", "maze-paths"),
    "the backbone": ("transformer.py", "** -0.5)  # bias", "** -0.45)  # bias", "backbones"),
    "the optimiser": ("muon.py", "SCHULZ_STEPS = 3", "SCHULZ_STEPS = 4", "backbones"),
    "the maze": ("maze.py", "10 * (", "9 * (", "maze-paths"),
    "DoorKey": ("doorkey.py", "beta: float = 1", "beta: float = 1.1 * 1", "backbones"),
    "the list world": ("listworld.py", '"abcde"', '"abcdef"', "scaling"),
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_change_makes_its_results_stale(change, tmp_path):
    *edit, stage = CHANGES[change]
    assert current_after(tmp_path, [edit], stage) == [False]


def test_neither_a_refactoring_nor_another_processor_does(tmp_path):
    edits = [
        ("*.py", "unrecorded", "left_out"),
        ("*.py", "is_predictable", "has_a_guide"),
        ("kitchen.py", "_losses", "_scored"),
        ("scales.py", "- self.mean) / self.deviation", "- self.mean) * (1 / self.deviation)"),
    ]
    stages = "overcooked-states", "maze-paths", "backbones"
    assert all(current_after(tmp_path, edits, *stages, ATEN_CPU_CAPABILITY="default"))


def test_a_processor_that_trains_in_bfloat16_has_the_same_fingerprints(monkeypatch):
    def checksum(has_bfloat16):
        monkeypatch.setattr(training, "has_fast_bfloat16", lambda device: has_bfloat16)
        fingerprints.probe.cache_clear()
        return fingerprints.probe(maze.recorded, 100, "flexible", None, None).checksum

    assert checksum(True) == checksum(False)
