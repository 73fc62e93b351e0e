"""A stored result is tied to its settled recipe, and to its data, masks and inputs."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import flexibit as fb
from flexibit.experiments import reproduce, results

SCRIPT = """
import sys
from flexibit.experiments import reproduce
print(*(reproduce.is_current(name) for name in sys.argv[1:]))
"""


@pytest.mark.parametrize("stage", reproduce.STAGES)
def test_no_stored_table_is_stale(stage):
    assert reproduce.is_current(stage), f"Remake it with: make reproduce ONLY={stage}"


def test_every_shipped_model_comes_from_a_stage():
    labels = [each for stage in reproduce.STAGES.values() for each, _ in stage(results.read)]
    shipped = {path.stem for path in results.SHIPPED.glob("*.safetensors")}
    assert {each["ship"] for each in labels if "ship" in each} == shipped


def current_after(folder, edits, *stages):
    """Whether each stage would still be current, in a copy of the library with these edits."""
    copy = shutil.copytree(Path(fb.__file__).parent, folder / "flexibit")
    for pattern, old, new in edits:
        files = [path for path in copy.rglob(pattern) if old in path.read_text()]
        assert files, f"{old!r} is no longer in {pattern}"
        for path in files:
            path.write_text(path.read_text().replace(old, new))
    said = subprocess.check_output([sys.executable, "-c", SCRIPT, *stages], cwd=folder, text=True)
    return [word == "True" for word in said.split()]


CHANGES = {
    "a default": ("recipe.py", "rate=0.012", "rate=0.011", "overcooked-states"),
    "a scheme": ("masks.py", "g.chance(0.45), g", "g.chance(0.5), g", "overcooked-states"),
    "a codec": ("codecs.py", "_scale(changes)[1]", "2 * _scale(changes)[1]", "maze-paths"),
    "the maze": ("maze.py", "10 * (", "9 * (", "maze-paths"),
    "DoorKey": ("world.py", "beta: float = 1", "beta: float = 1.1 * 1", "backbones"),
    "the list world": ("listworld.py", '"abcde"', '"abcdef"', "scaling"),
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_change_makes_its_results_stale(change, tmp_path):
    *edit, stage = CHANGES[change]
    assert current_after(tmp_path, [edit], stage) == [False]


def test_a_refactoring_does_not(tmp_path):
    edits = [
        ("*.py", "unrecorded", "left_out"),
        ("*.py", "first_guesses", "anchors"),
        ("kitchen.py", "_losses", "_scored"),
        ("codecs.py", "- self.mean) / self.deviation", "- self.mean) * (1 / self.deviation)"),
    ]
    assert current_after(tmp_path, edits, "overcooked-states", "maze-paths") == [True, True]
