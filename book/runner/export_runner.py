"""A Sphinx extension that lets a reader edit and run, in the page, each cell tagged ``runnable``.

Such a cell runs alone, so it makes its own imports. It may use the standard library, and from
``flexibit.planning`` the language, ``ListWorld`` and ``note``. They run in Pyodide, in a worker.
"""

import base64
import io
import json
import re
import shutil
import zipfile
from importlib.metadata import distribution
from pathlib import Path
from typing import Any

import rapidfuzz
from docutils import nodes
from sphinx.application import Sphinx

import flexibit

PYODIDE = "https://cdn.jsdelivr.net/pyodide/v314.0.8/full/"
"""The tests serve the copy that tests/pyodide/package.json names, which must be this version."""
HERE = Path(__file__).parent


def modules() -> dict[str, str]:
    """By path, the source of all that the worker can import."""
    planning = Path(flexibit.__file__).with_name("planning")
    ours = [*planning.glob("language/*.py"), planning / "listworld.py", planning / "note.py"]
    found = {path.relative_to(planning.parent.parent): path for path in ours}
    # Without its compiled parts, RapidFuzz falls back on its own pure Python.
    theirs = Path(rapidfuzz.__file__).parent
    found |= {path.relative_to(theirs.parent): path for path in theirs.rglob("*.py")}
    # The packages' own first files would load the planners, and with them NumPy and Gymnasium.
    names = (planning / "__init__.py").read_text("utf-8")
    names = re.sub(r"^from \.(?!language|listworld).*\n", "", names, flags=re.M)
    names += "__all__ = [name for name in __all__ if name in globals()]\n"
    licence = next(file for file in distribution("rapidfuzz").files if file.name == "LICENSE")
    return {name.as_posix(): path.read_text("utf-8") for name, path in found.items()} | {
        "flexibit/__init__.py": "",
        "flexibit/planning/__init__.py": names,
        "rapidfuzz/LICENSE": licence.read_text("utf-8"),
        "run_cell.py": (HERE / "run_cell.py").read_text("utf-8"),
    }


def bundle() -> str:
    """What the first Run loads. It is a script, since a page opened from a file may not fetch."""
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, text in sorted(modules().items()):
            archive.writestr(name, text)
    parts = {
        "pyodide": PYODIDE,
        "worker": (HERE / "worker.js").read_text("utf-8"),
        "modules": base64.b64encode(packed.getvalue()).decode(),
    }
    return f"window.RUNNER = {json.dumps(parts)};\n"


def add_files(app: Sphinx, page: str, template: str, context: Any, tree: Any) -> None:
    cells = tree.findall(nodes.container) if tree else ()
    if not any("tag_runnable" in cell["classes"] for cell in cells):
        return
    folder = Path(app.outdir) / "_static" / "runner"
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "python.js").write_text(bundle())
    for name in "runner.css", "edits.js", "runner.js":
        shutil.copy(HERE / name, folder)
    app.add_css_file("runner/runner.css")
    app.add_js_file("runner/edits.js", loading_method="defer")
    app.add_js_file("runner/runner.js", loading_method="defer")


def setup(app: Sphinx) -> dict[str, bool]:
    app.connect("html-page-context", add_files)
    return {"parallel_read_safe": True}
