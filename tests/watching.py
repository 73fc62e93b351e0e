"""A pytest plugin that checks a chapter's figures and claims during nbval's run of it.

nbval ignores pictures, and all output of cells that train. So each notebook gets two more cells:
the first has the kernel watch ``show`` and ``say``, and the last fails on what it saw.
"""

from pathlib import Path

import pytest
from nbformat.v4 import new_code_cell
from nbval.plugin import IPyNbCell, IPyNbFile

from scripts.execute_notebooks import find_a_home

# The chapter's own names are left alone, so that it cannot come to rely on one of ours.
WATCH = """
__import__("os").environ["TQDM_DISABLE"] = "1"  # a bar would show only on a slow machine
__import__("sys").path.append({folder!r})
__import__("plotted").watch(update={update})
"""
REPORT = """__import__("plotted").report({chapter!r})"""


def pytest_addoption(parser):
    parser.addoption(
        "--update-baselines", action="store_true", help="accept the figures as they are"
    )


def pytest_configure():
    find_a_home()


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector):
    report = yield
    if isinstance(collector, IPyNbFile) and report.passed:

        def cell(name, source):
            options = {"skip": False, "check": False, "check_exception": False}
            return IPyNbCell.from_parent(
                collector, name=name, cell_num=-1, cell=new_code_cell(source), options=options
            )

        update = collector.config.getoption("--update-baselines")
        first = cell("Watching", WATCH.format(folder=str(Path(__file__).parent), update=update))
        last = cell("Figures and claims", REPORT.format(chapter=str(collector.path)))
        report.result = [first, *report.result, last]
    return report
