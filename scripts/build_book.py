"""Execute the chapters and render the book into ``_build/html``, touching no tracked file."""

from __future__ import annotations

import shutil
import subprocess
import sys
from pathlib import Path

from .execute_notebooks import ROOT, chapters, execute_all


def build(out: Path, execute: bool = True) -> Path:
    """Render under ``out/_build``: from fresh outputs, or else the committed ones."""
    source, html = out / "_build" / "source", out / "_build" / "html"
    for stale in source, html, out / "_build" / ".doctrees":
        if stale.exists():
            shutil.rmtree(stale)
    # The chapters quote the library's source, so it comes along.
    for folder in "book", "notebooks", "flexibit":
        shutil.copytree(ROOT / folder, source / folder, ignore=shutil.ignore_patterns("shipped"))
    for name in "_config.yml", "_toc.yml":
        shutil.copy(ROOT / name, source)
    if execute:
        execute_all(chapters(), source)
    command = Path(sys.executable).with_name("jupyter-book")
    subprocess.run([command, "build", source, "--path-output", out, "-W", "-q"], check=True)
    return html


if __name__ == "__main__":
    print(f"The book is at {(build(ROOT) / 'index.html').as_uri()}")
