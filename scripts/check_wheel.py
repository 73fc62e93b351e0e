"""Install the wheel in a clean environment, and run the README and some chapters there."""

from __future__ import annotations

import re
import shutil
import subprocess
import sys
import tempfile
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
CHAPTERS = {
    "03": {"steps": 20},
    "07": {"steps": 10_000},
    "10": {"steps": 20, "rollouts": 10},
    "11": {},
    "12": {},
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

    # Building from a copy keeps build/ and stale files out of the checkout.
    shutil.copytree(ROOT / "flexibit", folder / "source" / "flexibit")
    for name in "pyproject.toml", "README.md", "LICENSE":
        shutil.copy(ROOT / name, folder / "source")
    run(sys.executable, "-m", "build", "--quiet", "--wheel", "--outdir", "dist", "source")
    venv.create(folder / "env", with_pip=True)
    tools = folder / "env" / "bin"
    torch = re.findall(r"^torch==.*", (ROOT / "requirements.txt").read_text(), re.MULTILINE)
    run(tools / "pip", "install", "--quiet", "--no-compile", *torch, *folder.glob("dist/*.whl"))
    examples = re.findall(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)
    run(tools / "python", "-c", "\n".join([*examples, CHECKS]))
    run(tools / "flexibit", "figures", "--out", "figures")
    # With the extra, a downloaded chapter runs from an empty folder. These ones read files.
    (wheel,) = folder.glob("dist/*.whl")
    run(tools / "pip", "install", "--quiet", "--no-compile", f"{wheel}[notebooks]")
    for name, parameters in CHAPTERS.items():
        (chapter,) = ROOT.glob(f"notebooks/{name}_*.ipynb")
        run(tools / "python", "-c", RUN, shutil.copy(chapter, folder), repr(parameters))
    if not examples or len(list(folder.glob("figures/*.png"))) != 4:
        sys.exit("Expected an example in the README, and four figures")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        check(Path(scratch))
    print("The wheel works outside the checkout.")
