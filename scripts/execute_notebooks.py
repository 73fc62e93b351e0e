"""Execute chapters with papermill, and rewrite their committed outputs; or run one differently."""

import argparse
import ast
import atexit
import base64
import os
import shutil
import sys
import tempfile
import time
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import jupytext
import nbformat
import papermill
from traitlets.config import Config

ROOT = Path(__file__).resolve().parent.parent
NOTEBOOKS = ROOT / "notebooks"
# The pictures that the README and the front page show.
EXPORTS = {"figure-3-best": "cover.png", "rollout": "rollout.gif"}

FOLDED = {"remove-input", "hide-input", "hide-cell", "remove-cell"}
"""The tags of cells whose code the book folds or leaves out. Jupyter shows their first line."""
# jupytext compares a pair as text when the .ipynb is the newer, and refuses to open it if so much
# as a blank line differs. It keeps the blank lines in these.
KEPT = "tags", "lines_to_next_cell", "lines_to_end_of_cell_marker"


def find_a_home() -> None:
    """Jupyter, Matplotlib and Chromium warn or stop if they cannot write to the home folder."""
    try:
        tempfile.TemporaryFile(dir=Path.home()).close()
    except OSError, RuntimeError:
        os.environ["HOME"] = tempfile.mkdtemp(prefix="flexibit-home-")
        atexit.register(shutil.rmtree, os.environ["HOME"], ignore_errors=True)


def chapters(prefixes: Sequence[str] = ()) -> list[Path]:
    found = sorted(NOTEBOOKS.glob("[0-9][0-9]_*.py"))
    for prefix in prefixes:
        if not any(path.name.startswith(prefix) for path in found):
            sys.exit(f"No chapter starts with {prefix!r}")
    return [path for path in found if path.name.startswith(tuple(prefixes) or "")]


def cells_of(path: Path) -> list[tuple[str, str, list[str]]]:
    return [(c.cell_type, c.source, c.metadata.get("tags", [])) for c in jupytext.read(path).cells]


def check_in_sync(source: Path) -> None:
    """JupyterLab saves both files of a pair. Another editor may have changed the notebook alone."""
    executed = source.with_suffix(".ipynb")
    is_newer = executed.exists() and executed.stat().st_mtime > source.stat().st_mtime + 2
    if is_newer and cells_of(executed) != cells_of(source):
        sys.exit(
            f"{executed.name} has edits that {source.name} lacks. Keep them with "
            f"`.venv/bin/jupytext --sync {executed}`, or drop them by deleting that file."
        )


def run(source: Path, parameters: dict[str, Any] | None = None) -> nbformat.NotebookNode:
    find_a_home()
    os.environ["TQDM_DISABLE"] = "1"  # a bar that shows on a slow machine would be stored
    notebook = jupytext.read(source)
    (cell,) = (c for c in notebook.cells if "parameters" in c.metadata.get("tags", []))
    known = [line.targets[0].id for line in ast.parse(cell.source).body]  # type: ignore[attr-defined]
    for name in parameters or {}:
        if name not in known:
            sys.exit(f"{source.stem} has no parameter {name!r}; it has {', '.join(known)}")
    notebook = papermill.execute_notebook(
        notebook,
        None,
        parameters,
        kernel_name="python3",
        progress_bar=False,
        shutdown_kernel="immediate",  # a gentle one races with the kernel, which prints an error
        config=Config({"KernelManager": {"transport_encryption": "auto"}}),
    )
    # Without times and random ids, an unchanged chapter gives an unchanged file.
    notebook.metadata = {
        "jupytext": {"formats": "ipynb,py:percent"},
        "kernelspec": notebook.metadata.kernelspec,
        "language_info": {"name": "python"},
    }
    for number, cell in enumerate(notebook.cells):
        tags = cell.metadata.get("tags", [])
        cell.id = f"cell-{number}"
        cell.metadata = {
            key: cell.metadata[key] for key in KEPT if cell.metadata.get(key, []) != []
        }
        if FOLDED & set(tags):
            cell.metadata["jupyter"] = {
                "source_hidden": True,
                "outputs_hidden": "hide-cell" in tags,
            }
    return notebook


def execute(source: Path, root: Path) -> None:
    """Run one chapter's ``.py``, and write its ``.ipynb`` under ``root``."""
    began = time.perf_counter()
    notebook = run(source)
    for output in (output for cell in notebook.cells for output in cell.get("outputs", [])):
        if name := EXPORTS.get(output.get("metadata", {}).get("figure")):
            (root / "book" / name).write_bytes(base64.b64decode(output.data[f"image/{name[-3:]}"]))
    nbformat.write(notebook, root / "notebooks" / f"{source.stem}.ipynb")
    print(f"{source.stem}: {time.perf_counter() - began:.0f} s", flush=True)


def execute_all(sources: Sequence[Path], root: Path) -> None:
    os.environ["OMP_NUM_THREADS"] = "1"  # a core each
    find_a_home()  # here too, since a worker would not clear up after itself
    with ProcessPoolExecutor(min(os.cpu_count() or 1, 4)) as pool:
        list(pool.map(partial(execute, root=root), reversed(sources)))  # the late ones are slowest


def value_of(text: str) -> Any:
    try:
        return ast.literal_eval(text)
    except ValueError, SyntaxError:
        return text


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prefixes", nargs="*", help="of the chapters, such as 04 (default: all)")
    parser.add_argument(
        "--set", nargs="*", metavar="NAME=VALUE", help="write to _build/runs instead"
    )
    args = parser.parse_args(arguments)
    sources = chapters(args.prefixes)
    if args.set is None:
        for source in sources:
            check_in_sync(source)
        return execute_all(sources, ROOT)
    if len(sources) != 1 or not all("=" in each for each in args.set):
        parser.error('name one chapter and its parameters, as in: make run ONLY=04 SET="steps=100"')
    parameters = {name: value_of(text) for name, text in (each.split("=", 1) for each in args.set)}
    notebook = run(sources[0], parameters)
    out = ROOT / "_build" / "runs" / f"{sources[0].stem}.ipynb"
    del notebook.metadata["jupytext"]
    out.parent.mkdir(parents=True, exist_ok=True)
    nbformat.write(notebook, out)
    return print(f"Wrote {out}")


if __name__ == "__main__":
    main()
