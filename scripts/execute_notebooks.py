"""Execute the chapters with papermill. Run as a script, it rewrites their committed outputs."""

from __future__ import annotations

import base64
import os
import sys
import time
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import jupytext
import nbformat
import papermill
from traitlets.config import Config

ROOT = Path(__file__).resolve().parent.parent
NOTEBOOKS = ROOT / "notebooks"
COVER = "figure-3-best"  # the picture in the README and the introduction


def chapters(prefixes: Sequence[str] = ()) -> list[Path]:
    found = sorted(NOTEBOOKS.glob("[0-9][0-9]_*.py"))
    for prefix in prefixes:
        if not any(path.name.startswith(prefix) for path in found):
            sys.exit(f"No chapter starts with {prefix!r}")
    return [path for path in found if path.name.startswith(tuple(prefixes) or "")]


def execute(source: Path, root: Path) -> None:
    """Run one chapter's ``.py``, and write its ``.ipynb`` under ``root``."""
    began = time.perf_counter()
    notebook = papermill.execute_notebook(
        jupytext.read(source),
        None,
        kernel_name="python3",
        cwd=str(NOTEBOOKS),
        progress_bar=False,
        config=Config({"KernelManager": {"transport_encryption": "auto"}}),
    )
    # Without times and random ids, an unchanged chapter gives an unchanged file.
    notebook.metadata = {
        "kernelspec": notebook.metadata.kernelspec,
        "language_info": {"name": "python"},
    }
    for number, cell in enumerate(notebook.cells):
        cell.id = f"cell-{number}"
        cell.metadata = {"tags": cell.metadata.tags} if cell.metadata.get("tags") else {}
        for output in cell.get("outputs", []):
            if output.get("metadata", {}).get("scrapbook", {}).get("name") == COVER:
                (root / "book" / "cover.png").write_bytes(
                    base64.b64decode(output.data["image/png"])
                )
    nbformat.write(notebook, root / "notebooks" / f"{source.stem}.ipynb")
    print(f"{source.stem}: {time.perf_counter() - began:.0f} s", flush=True)


def execute_all(sources: Sequence[Path], root: Path) -> None:
    os.environ["OMP_NUM_THREADS"] = "1"  # a core each
    with ProcessPoolExecutor(min(os.cpu_count() or 1, 4)) as pool:
        list(pool.map(partial(execute, root=root), reversed(sources)))  # the late ones are slowest


if __name__ == "__main__":
    execute_all(chapters(sys.argv[1:]), ROOT)
