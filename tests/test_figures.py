"""nbval ignores pictures, so every chapter is run once more here, and its figures are compared."""

import json
import runpy
from pathlib import Path

import plotted
import pytest
from PIL import Image

import flexibit as fb
from flexibit import book, paper
from flexibit.experiments import results
from scripts.execute_notebooks import ROOT, chapters

BASELINES = Path(__file__).with_name("baselines")
FAILURES = ROOT / "_build" / "failed-figures"


def differences(figure, name, live=False, failures=None):
    # The layout settles a little with each draw, so these go in the order of the baselines' making.
    values, found = plotted.data_of(figure), plotted.picture_of(figure)
    data = json.loads((BASELINES / f"{name}.json").read_text())
    with Image.open(BASELINES / f"{name}.png") as picture:
        problems = (
            plotted.data_differences(values, data, live),
            plotted.picture_differences(found, picture, live),
        )
        if any(problems) and failures:
            plotted.save_failure(failures, name, found, picture)
    return problems


def captioned(chapter):
    cells = json.loads(chapter.with_suffix(".ipynb").read_text())["cells"]
    outputs = [output.get("metadata", {}) for cell in cells for output in cell.get("outputs", [])]
    return [about["figure"] for about in outputs if "image/png" in about and "figure" in about]


@pytest.mark.parametrize("chapter", chapters(), ids=lambda path: path.stem)
def test_chapter(chapter, monkeypatch, request):
    shown, problems = [], []

    def show(figure, name, live=False, *, caption, alt):
        shown.append(name)
        if request.config.getoption("--update-baselines"):
            panels = ",\n".join(json.dumps(panel) for panel in plotted.data_of(figure))
            (BASELINES / f"{name}.json").write_text(f"[\n{panels}\n]\n")
            plotted.picture_of(figure).quantize(128).save(BASELINES / f"{name}.png", optimize=True)
        else:
            in_data, in_picture = differences(figure, name, live, FAILURES)
            problems.extend(f"{name}: {each}" for each in in_data + in_picture)

    def say(text, holds=True):
        if not holds:
            problems.append(f"this no longer holds: {text.strip()[:80]}")

    monkeypatch.setattr(book, "show", show)
    monkeypatch.setattr(book, "say", say)
    runpy.run_path(str(chapter))
    advice = f"Pictures are in {FAILURES}. If the change is intended, run: make notebooks baselines"
    assert not problems, "\n".join([*problems, advice])
    assert sorted(shown) == sorted(captioned(chapter))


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


@pytest.mark.parametrize(
    "spoil",
    [
        lambda ax: ax.set_yticklabels([each.get_text() for each in ax.get_yticklabels()][::-1]),
        lambda ax: ax.set_xticklabels([each.get_text() for each in ax.get_xticklabels()][::-1]),
        lambda ax: ax.set_xscale("symlog"),
        lambda ax: ax.set_xlim(0, 7.5),
        lambda ax: ax.legend([ax.patch], ["stray"]),
    ],
)
def test_other_ticks_scales_limits_or_legends_fail_and_leave_pictures(spoil, tmp_path):
    figure = paper.figure6(results.read("sweep-500"))
    spoil(figure.axes[0])
    assert differences(figure, "figure-6", failures=tmp_path)[0]
    assert {path.stem for path in tmp_path.iterdir()} == {
        f"figure-6-{kind}" for kind in ("expected", "found", "difference")
    }


def test_the_drawn_waypoints_lie_on_the_teachers_likeliest_episode(exact, world):
    beam = fb.beam_search(exact, world, paper.FIGURE_3["cloning"], width=2000).select(slice(50))
    chances = fb.log_likelihood(exact, beam)
    likeliest = fb.queries_from(beam.select(chances > chances.max() - 1e-9), [0, 3, 6, 9])
    assert paper.FIGURE_3["waypoints"].pins in [query.pins for query in likeliest]
