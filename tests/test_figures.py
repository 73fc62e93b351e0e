"""nbval ignores pictures, so every chapter is run once more here, and its figures are compared."""

import json
import re
import runpy
from pathlib import Path

import plotted
import pytest
from PIL import Image

from flexibit import book, paper
from flexibit.experiments import results
from scripts.execute_notebooks import chapters

BASELINES = Path(__file__).with_name("baselines")


def differences(figure, name, live=False):
    data = json.loads((BASELINES / f"{name}.json").read_text())
    with Image.open(BASELINES / f"{name}.png") as picture:
        return (
            plotted.data_differences(plotted.data_of(figure), data, live),
            plotted.picture_differences(plotted.picture_of(figure), picture, live),
        )


def captioned(chapter):
    return re.findall(r"{glue:figure} (\S+)", chapter.read_text())


@pytest.mark.parametrize("chapter", chapters(), ids=lambda path: path.stem)
def test_chapter(chapter, monkeypatch, request):
    shown, problems = [], []

    def check(figure, name, live=False):
        shown.append(name)
        if request.config.getoption("--update-baselines"):
            panels = ",\n".join(json.dumps(panel) for panel in plotted.data_of(figure))
            (BASELINES / f"{name}.json").write_text(f"[\n{panels}\n]\n")
            plotted.picture_of(figure).quantize(128).save(BASELINES / f"{name}.png", optimize=True)
        else:
            in_data, in_picture = differences(figure, name, live)
            problems.extend(f"{name}: {each}" for each in in_data + in_picture)

    monkeypatch.setattr(book, "show", check)
    monkeypatch.setattr(book, "quote", lambda **numbers: None)
    runpy.run_path(str(chapter))
    assert sorted(shown) == sorted(captioned(chapter))
    assert not problems, "\n".join([*problems, "If that is intended, run: make baselines"])


def test_no_baseline_is_left_over():
    names = {name for chapter in chapters() for name in captioned(chapter)}
    assert {path.stem for path in BASELINES.iterdir()} == names


def test_a_change_of_five_percent_to_one_cell_fails():
    sweep = results.read("sweep-500")
    assert differences(paper.figure6(sweep), "figure-6") == ([], [])
    sweep.loc[(sweep.regime == "random") & (sweep.task == "bc"), "excess"] *= 1.05
    in_data, _ = differences(paper.figure6(sweep), "figure-6")
    assert any("shades" in each for each in in_data)


def test_a_removed_panel_fails(model):
    figure = paper.figure3(model)
    figure.axes[2].remove()
    assert all(differences(figure, "figure-3"))


def test_a_changed_layout_fails_by_image():
    figure = paper.figure1()
    figure.get_layout_engine().set(rect=(0, 0, 0.9, 1))
    in_data, in_picture = differences(figure, "figure-1")
    assert in_picture and not in_data
