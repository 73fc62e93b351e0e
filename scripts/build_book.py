"""Execute the chapters and render the book into ``_build/html``, touching no tracked file."""

from __future__ import annotations

import os
import shutil
import subprocess
import sys
from pathlib import Path

import yaml

from .execute_notebooks import ROOT, chapters, execute_all
from .pages import as_page, titles

ADDRESS = "FLEXIBIT_REPOSITORY"
"""The one setting that names the repository, such as https://github.com/OWNER/NAME."""


def configured(numbers: dict[str, str], address: str | None) -> str:
    config = yaml.safe_load((ROOT / "_config.yml").read_text())
    fetch = (
        f"git clone {address} flexibit && cd flexibit"
        if address
        else "cd flexibit  # your copy of the repository"
    )
    install = f'```bash\n{fetch}\npip install ".[notebooks]"\n```'
    config["parse"]["myst_substitutions"] = numbers | {"install": install}
    if address:
        config["repository"] = {"url": address, "branch": "main"}
        config["html"] = {"use_repository_button": True}
        config["launch_buttons"] = {
            "notebook_interface": "jupyterlab",
            "colab_url": "https://colab.research.google.com",
            "binderhub_url": "https://mybinder.org",
        }
    return yaml.safe_dump(config)


def build(out: Path, execute: bool = True) -> Path:
    """Render under ``out/_build``: from fresh outputs, or else the committed ones."""
    source, html, address = (
        out / "_build" / "source",
        out / "_build" / "html",
        os.environ.get(ADDRESS),
    )
    for stale in source, html, out / "_build" / ".doctrees":
        if stale.exists():
            shutil.rmtree(stale)
    for folder in "book", "notebooks":
        shutil.copytree(ROOT / folder, source / folder, ignore=shutil.ignore_patterns("data", ".*"))
    shutil.copy(ROOT / "_toc.yml", source)
    if execute:
        execute_all(chapters(), source)
    numbers, as_run = {}, {}
    for path in sorted(source.glob("notebooks/*.ipynb")):
        text = path.read_text()
        if address:
            text = text.replace(
                "PATH/TO/flexibit[notebooks]", f"flexibit[notebooks] @ git+{address}"
            )
        path.write_text(as_run.setdefault(path.name, text))
        numbers |= as_page(path, titles(ROOT))
    (source / "_config.yml").write_text(configured(numbers, address))
    command = Path(sys.executable).with_name("jupyter-book")
    subprocess.run([command, "build", source, "--path-output", out, "-W", "-q"], check=True)
    for name, text in as_run.items():  # the download button gives the chapter as Jupyter shows it
        (html / "_sources" / "notebooks" / name).write_text(text)
    return html


if __name__ == "__main__":
    print(f"The book is at {(build(ROOT) / 'index.html').as_uri()}")
