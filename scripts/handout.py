"""Write chapters without their solutions, for a class, beside the wheel that runs them."""

import argparse
import os
from collections.abc import Sequence
from pathlib import Path

import nbformat
from nbformat.v4 import new_code_cell

from .build_book import ADDRESS, DOWNLOADED, build_wheel, install_line, with_instructions
from .execute_notebooks import ROOT, chapters

SOLUTION = "hide-cell"
"""The tag of a solution's cell."""
BLANK = "# Your solution"
WHEEL_IS_NEEDED = "The first command needs the library's wheel, which came with this notebook."


def without_solutions(source: Path, install: str, afterword: str = "") -> nbformat.NotebookNode:
    """The executed chapter, with a blank cell in place of each solution and its answer."""
    notebook = with_instructions(source.with_suffix(".ipynb"), DOWNLOADED, install, afterword)
    for number, cell in enumerate(notebook.cells):
        if SOLUTION in cell.metadata.get("tags", []):
            notebook.cells[number] = new_code_cell(BLANK, id=cell.id)
    return notebook


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prefixes", nargs="*", help="of the chapters, such as 04 (default: all)")
    parser.add_argument("--out", type=Path, default=ROOT / "_build" / "handouts")
    args = parser.parse_args(arguments)
    sources = chapters(args.prefixes)
    for older in args.out.glob("flexibit-*.whl"):
        older.unlink()
    wheel = build_wheel(args.out)
    address = os.environ.get(ADDRESS)
    install = install_line(Path(wheel.name), address)
    for source in sources:
        path = args.out / f"{source.stem}.ipynb"
        nbformat.write(without_solutions(source, install, "" if address else WHEEL_IS_NEEDED), path)
        print(f"Wrote {path}")
    if not address:
        print(f"Hand out {wheel.name} too, from the same folder.")


if __name__ == "__main__":
    main()
