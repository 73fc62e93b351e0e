"""The comparison of figures with their baselines, which watching.py applies to every chapter."""

import os
import subprocess
import sys

import nbformat
import numpy as np
import pytest
from matplotlib.figure import Figure
from nbformat.v4 import new_code_cell, new_notebook, new_output
from PIL import Image
from plotted import BASELINES, accept, captioned, differences

import flexibit as fb
from flexibit import paper
from flexibit.experiments import results
from scripts.execute_notebooks import ROOT, chapters


def test_one_run_checks_text_figures_and_claims_even_with_no_home_folder(tmp_path):
    def cell(source, *outputs, tags=()):
        return new_code_cell(
            source, execution_count=1, outputs=[*outputs], metadata={"tags": [*tags]}
        )

    spoilt = f"""
        import plotted
        plotted.FAILURES = pathlib.Path({str(tmp_path)!r})
        figure = plots.lines(pd.DataFrame([1, 2]), "x", "y")
        show(figure, "returns", caption="", alt="")
        say("It rises.", holds=False)
    """
    cells = [
        cell(
            "import pandas as pd\nfrom flexibit import plots\nfrom flexibit.book import say, show"
        ),
        cell("import pathlib\n(pathlib.Path.home() / 'written').touch()"),
        cell("print(1)", new_output("stream", text="2\n")),
        cell(spoilt, tags=["nbval-ignore-output"]),
    ]
    command = (
        sys.executable,
        "-m",
        "pytest",
        "-c",
        ROOT / "pyproject.toml",
        "-p",
        "no:cacheprovider",
    )
    nbformat.write(new_notebook(cells=cells), tmp_path / "chapter.ipynb")
    homeless = os.environ | {"HOME": os.devnull}
    found = subprocess.run(
        [*command, tmp_path / "chapter.ipynb"], env=homeless, capture_output=True, text=True
    ).stdout
    assert "2 failed, 4 passed" in found and "Cell 2: Cell outputs differ" in found
    assert "returns: panel 0 has other labels" in found and "no longer holds: It rises." in found


def test_no_baseline_is_left_over():
    names = {name for chapter in chapters() for name in captioned(chapter)}
    assert {path.stem for path in BASELINES.iterdir()} == names


def test_a_change_of_five_percent_to_one_cell_fails():
    sweep = results.read("sweep-500")
    assert differences(paper.figure6(sweep), "figure-6") == ([], [])
    sweep.loc[(sweep.regime == "random") & (sweep.task == "bc"), "excess"] *= 1.05
    in_data, _ = differences(paper.figure6(sweep), "figure-6")
    assert any("shades" in each for each in in_data)


def small_figure(shade=2.0, height=4.0, label="speed", draw="pcolormesh"):
    figure = Figure(figsize=(6, 3))
    grid, line = figure.subplots(1, 2)
    getattr(grid, draw)([[1, 1, 1], [1, 1, shade]], cmap="Greys", vmin=0, vmax=9)
    shift = 0.5 if draw == "pcolormesh" else 0
    grid.set_xticks(np.arange(3) + shift, ["a", "b", "c"])
    grid.set_yticks(np.arange(2) + shift, ["one", "two"])
    line.plot([0, height, 9], color="black")
    line.set_ylabel(label)
    return figure


@pytest.mark.parametrize("draw", ["pcolormesh", "imshow"])
@pytest.mark.parametrize(
    ("change", "words"),
    [
        (
            {"shade": 2.1},
            "1 of 6 values changed: at row 'two', column 'c', expected 2.0, found 2.1",
        ),
        ({"height": 4.2}, "line 0 y: 1 of 3 values changed: at index 1, expected 4.0, found 4.2"),
        ({"label": "pace"}, "expected 'speed', found 'pace'"),
    ],
)
def test_a_failure_gives_both_values_and_a_legible_picture(
    change, words, draw, tmp_path, monkeypatch
):
    monkeypatch.setattr("plotted.BASELINES", tmp_path)
    accept(small_figure(draw=draw), "small")
    assert differences(small_figure(draw=draw), "small") == ([], [])
    (message,), _ = differences(small_figure(draw=draw, **change), "small", failures=tmp_path)
    assert words in message
    found, marked = (
        np.asarray(Image.open(tmp_path / f"small-{kind}.png")) for kind in ("found", "difference")
    )
    height, width, _ = found.shape
    assert width >= 900 and marked[height:].min() < 100  # the message is written beneath
    _, columns = np.nonzero((marked[:height] != found).any(-1))
    assert 0 < len(columns) < found[..., 0].size / 20  # the figure is all there, under its marks
    assert set(columns < width / 2) == {"shade" in change}  # only the changed panel has any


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
