import jupytext
import pytest

from scripts.execute_notebooks import NOTEBOOKS, chapters

each_chapter = pytest.mark.parametrize("source", chapters(), ids=lambda path: path.stem)


def cells(path):
    return [(c.cell_type, c.source, c.metadata.get("tags", [])) for c in jupytext.read(path).cells]


def test_every_notebook_has_a_source():
    assert {path.stem for path in NOTEBOOKS.glob("*.ipynb")} == {path.stem for path in chapters()}


@each_chapter
def test_the_pair_is_in_sync(source):
    assert cells(source.with_suffix(".ipynb")) == cells(source), "run: make notebooks"


@each_chapter
def test_it_was_executed_from_top_to_bottom(source):
    code = [c for c in jupytext.read(source.with_suffix(".ipynb")).cells if c.cell_type == "code"]
    assert [cell.execution_count for cell in code] == list(range(1, len(code) + 1))
    printed = [output for cell in code for output in cell.outputs]
    assert printed
    assert not [o for o in printed if o.output_type == "error" or o.get("name") == "stderr"]


@each_chapter
def test_it_has_parameters_and_nbval_checks_most_of_it(source):
    tags = [tags for kind, _, tags in cells(source) if kind == "code"]
    assert tags[0] == ["parameters"]
    assert sum("nbval-ignore-output" in each for each in tags) <= len(tags) / 3
