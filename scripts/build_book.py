"""Execute the chapters and render the book into ``_build/html``, touching no tracked file."""

import ast
import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import nbformat
import yaml
from markdown_it import MarkdownIt

from .execute_notebooks import ROOT, chapters, execute_all
from .pages import as_page, glossary_terms, titles

ADDRESS = "FLEXIBIT_REPOSITORY"
"""The one setting that names the repository, such as https://github.com/OWNER/NAME."""
BINDER = "https://mybinder.org"
INSTALL = """\
To run this chapter, go to your copy of the repository, with Python 3.14 or later. Run
`pip install ".[notebooks]"`, and then `jupyter lab notebooks`."""
"""What each chapter says in the repository. The book puts its own instructions in its place."""
DOWNLOADED = """\
To run this chapter, give these commands in the folder that holds it, in a virtual environment with
Python 3.14 or later:"""
ON_THE_PAGE = """\
To run this chapter, <a href="../_sources/notebooks/{name}" download>download it</a>.
Then give these commands in the same folder, in a virtual environment with Python 3.14 or later:"""

CPU_TORCH = """\
On Linux, that brings torch's CUDA build, of several gigabytes. For the small CPU build, first run
`pip install torch --index-url https://download.pytorch.org/whl/cpu`."""

WHEEL_FOR_A_FILE = """\
The first command needs the library's wheel in that folder. The book's front page links to it."""
WHEEL_FOR_A_PAGE = """\
<p class="fetch-the-wheel">Before you install,
<a href="../{name}" download>download the library's wheel</a> into your working folder.</p>"""
"""For a reader with no scripts. Elsewhere book.js puts the wheel's address in the command."""


def build_wheel(folder: Path) -> Path:
    """Build from a copy, which keeps build/ and stale files out of the checkout."""
    with tempfile.TemporaryDirectory() as copy:
        shutil.copytree(ROOT / "flexibit", Path(copy) / "flexibit")
        for name in "pyproject.toml", "README.md", "LICENSE":
            shutil.copy(ROOT / name, copy)
        options = "--quiet", "--quiet", "--wheel", "--no-isolation", "--outdir", folder
        subprocess.run([sys.executable, "-m", "build", *options, copy], check=True)
    (wheel,) = folder.glob("flexibit-*.whl")
    return wheel


def install_line(wheel: Path, address: str | None) -> str:
    """From the repository if it has an address, and otherwise from the wheel at this path.

    Only the reader's browser knows where a site has been put, so book.js has the last word.
    """
    if address:
        return f'pip install "flexibit[notebooks] @ git+{address}"'
    return f'pip install "{wheel}[notebooks]"'


def with_instructions(
    path: Path, words: str, install: str, afterword: str = ""
) -> nbformat.NotebookNode:
    """The chapter, for a reader who has no copy of the repository."""
    notebook = nbformat.read(path, 4)
    if INSTALL not in (opening := notebook.cells[0]).source:
        sys.exit(f"The first cell of {path.stem} must have this paragraph:\n\n{INSTALL}")
    commands = f"```bash\n{install}\njupyter lab {path.name}\n```\n\n{CPU_TORCH}"
    instructions = f"{words.format(name=path.name)}\n\n{commands}\n\n{afterword}"
    opening.source = opening.source.replace(INSTALL, instructions.rstrip())
    notebook.metadata.pop("jupytext")  # it travels without the other half of its pair
    return notebook


def keep_answers_folded(notebook: nbformat.NotebookNode) -> None:
    """What a solution says stays inside its fold, where it stands in for the call to ``say``."""
    for cell in notebook.cells:
        if "hide-cell" not in cell.metadata.get("tags", []):
            continue
        for output in cell.outputs:
            if text := output.get("data", {}).pop("text/markdown", None):
                output.data["text/html"] = MarkdownIt("js-default").render(text)
        if ast.unparse(last := ast.parse(cell.source).body[-1]).startswith("say("):
            cell.source = "\n".join(cell.source.split("\n")[: last.lineno - 1])


def configured(numbers: dict[str, str], wheel: Path, address: str | None) -> str:
    config = yaml.safe_load((ROOT / "_config.yml").read_text())
    link = f'The book carries <a href="../{wheel.name}" download>the library as a wheel</a>.'
    commands = f"```bash\n{install_line(Path(wheel.name), address)}\n```"
    install = f"{commands}\n\n{CPU_TORCH} {link}"
    if not address:
        install += f"\n\n{WHEEL_FOR_A_PAGE.format(name=wheel.name)}"
    config["parse"]["myst_substitutions"] = numbers | {"install": install}
    config["sphinx"]["config"]["html_context"] = {"wheel": wheel.name}
    if address:
        # Our own theme options replace those that Jupyter Book derives, so these must join ours.
        # No Colab button: it opens the repository's notebook alone, with nothing to install from.
        config["sphinx"]["config"]["html_theme_options"] |= {
            "repository_url": address,
            "repository_branch": "main",
            "use_repository_button": True,
            "launch_buttons": {"notebook_interface": "jupyterlab", "binderhub_url": BINDER},
        }
    return yaml.safe_dump(config)


def build(out: Path, execute: bool = True) -> Path:
    """Render under ``out/_build``: from fresh outputs, or else the committed ones."""
    source = out / "_build" / "source"
    html = out / "_build" / "html"
    address = os.environ.get(ADDRESS)
    for stale in source, html, out / "_build" / ".doctrees":
        if stale.exists():
            shutil.rmtree(stale)
    for folder in "book", "notebooks":
        shutil.copytree(ROOT / folder, source / folder, ignore=shutil.ignore_patterns("data", ".*"))
    shutil.copy(ROOT / "_toc.yml", source)
    if execute:
        execute_all(chapters(), source)
    wheel = build_wheel(html)
    # By its name alone, since the folder in which the book was built is no use to a reader.
    install = install_line(Path(wheel.name), address)
    for_a_file = "" if address else WHEEL_FOR_A_FILE
    for_a_page = "" if address else WHEEL_FOR_A_PAGE.format(name=wheel.name)
    numbers = {}
    downloads = {}
    for path in sorted(source.glob("notebooks/*.ipynb")):
        # A download is the chapter as Jupyter shows it.
        as_file = with_instructions(path, DOWNLOADED, install, for_a_file)
        downloads[path.name] = nbformat.writes(as_file)
        # The same for book.js, as a script, since a page that is opened from a file may not fetch.
        text = nbformat.writes(with_instructions(path, DOWNLOADED, install))
        script = f"saveChapter({json.dumps(path.name)}, {json.dumps(text)});\n"
        downloads[f"{path.name}.js"] = script
        page = with_instructions(path, ON_THE_PAGE, install, for_a_page)
        keep_answers_folded(page)
        nbformat.write(page, path)
        numbers |= as_page(path, titles(ROOT), glossary_terms(ROOT))
    (source / "_config.yml").write_text(configured(numbers, wheel, address))
    command = Path(sys.executable).with_name("jupyter-book")
    subprocess.run([command, "build", source, "--path-output", out, "-W", "-q"], check=True)
    # MathJax's extension for MathML input, which no page loads, is full of its own builder's paths.
    for unused in html.glob("_static/mathjax/input/mml/extensions/*.sef.json"):
        unused.unlink()
    for name, text in downloads.items():
        (html / "_sources" / "notebooks" / name).write_text(text)
    return html


if __name__ == "__main__":
    print(f"The book is at {(build(ROOT) / 'index.html').as_uri()}")
