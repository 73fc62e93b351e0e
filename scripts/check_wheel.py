"""Install the wheel in a clean environment, and run the README and some chapters there."""

import re
import shlex
import subprocess
import sys
import tempfile
import venv
from pathlib import Path

import nbformat

from .build_book import DOWNLOADED, build_wheel, install_line, with_instructions
from .execute_notebooks import ROOT

CHAPTERS = {
    "04": {"steps": 20},
    "08": {"steps": 10_000},
    "12": {},
    "16": {},
    "14": {},
    "13": {},
}
RUN = """
import ast, json, sys
parameters, names = ast.literal_eval(sys.argv[2]), {}
sys.stdout = open("printed.txt", "w")
for cell in json.load(open(sys.argv[1]))["cells"]:
    if cell["cell_type"] == "code":
        exec("".join(cell["source"]), names)
        if "parameters" in cell["metadata"].get("tags", []):
            names |= parameters
"""
CHECKS = """
import importlib.resources, importlib.util
assert (importlib.resources.files("flexibit") / "py.typed").is_file()
for tool in "jupyter_book", "papermill", "minari", "distributed":
    assert importlib.util.find_spec(tool) is None, f"the library pulled in {tool}"
"""


def check(folder: Path) -> None:
    def run(*command: str | Path) -> None:
        subprocess.run(command, cwd=folder, check=True)

    wheel = build_wheel(folder / "dist")
    venv.create(folder / "env", with_pip=True)
    tools = folder / "env" / "bin"
    torch = re.findall(r"^torch==.*", (ROOT / "requirements.txt").read_text(), re.MULTILINE)
    run(tools / "pip", "install", "--quiet", "--no-compile", *torch, wheel)
    examples = re.findall(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)
    run(tools / "python", "-c", "\n".join([*examples, CHECKS]))
    run(tools / "flexibit", "figures", "--out", "figures")
    # By its own instructions, a downloaded chapter runs from an empty folder. These read files.
    for name, parameters in CHAPTERS.items():
        (chapter,) = ROOT.glob(f"notebooks/{name}_*.ipynb")
        notebook = with_instructions(chapter, DOWNLOADED, install_line(wheel, None))
        nbformat.write(notebook, folder / chapter.name)
        lines = re.findall(r"```bash\n(.*)\n(.*)\n```", notebook.cells[0].source)[0]
        if name == min(CHAPTERS):
            install, launch = map(shlex.split, lines)
            run(tools / install[0], *install[1:], "--quiet", "--no-compile")
            run(tools / f"{launch[0]}-{launch[1]}", "--version")
        run(tools / "python", "-c", RUN, chapter.name, repr(parameters))
    if not examples or len(list(folder.glob("figures/*.png"))) != 4:
        sys.exit("Expected an example in the README, and four figures")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        check(Path(scratch))
    print("The wheel works outside the checkout.")
