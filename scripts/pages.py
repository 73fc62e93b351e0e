"""From a chapter as Jupyter shows it to the same chapter as the book does.

A chapter holds only plain Markdown and cell outputs. Here its figures gain captions and alt text,
its computed prose becomes prose, and its citations, page names and terms become links.
"""

import base64
import re
from collections.abc import Sequence
from pathlib import Path

import nbformat
from nbformat.v4 import new_markdown_cell

CITATION = re.compile(r'\[([^\]]+)\]\(https://[^ ]+ "(\w+)"\)')
"""A link to a paper, whose title is its key in the bibliography."""
FIGURE = "```{{figure}} {file}\n:alt: {alt}\n:name: {name}\n:width: {width}px\n\n{caption}\n```"
EVERYDAY = {
    *("action", "context", "event", "evidence", "factor", "loss", "memory", "pin", "prior"),
    *("query", "reach", "return", "reward", "state", "target", "task", "update"),
}
"""Terms that are also ordinary words, and so are linked only where a chapter sets them in bold."""
NOT_PROSE = (
    r"```.*?```|(?:\{[\w:]+\})?`[^`]*`|\$\$.*?\$\$|\$[^$]*\$"
    r"|\[[^\]]*\]\([^)]*\)|<[^>\n]*>|^#[^\n]*"
)
"""Code, formulas, links, tags and headings."""


def glossary_terms(root: Path) -> list[str]:
    entries = (root / "book" / "glossary.md").read_text().split("{glossary}")[1]
    return re.findall(r"^\w.*", entries, re.M)


def with_terms(text: str, unlinked: list[str]) -> str:
    """Link the first use of each of these terms to the glossary, and take it off the list."""
    for term in sorted(unlinked, key=len, reverse=True):
        word = r"\s+".join(term.split()) + "s?"
        use = rf"(?<![\w-]){word}(?![\w-])"
        if term.lower() in EVERYDAY:
            use = rf"(?<=\*\*){word}(?=\*\*)"
        matches = re.finditer(f"{NOT_PROSE}|(?P<use>{use})", text, re.I | re.M | re.S)
        first = next((match for match in matches if match["use"]), None)
        if first:
            words = " ".join(first[0].split())
            text = f"{text[: first.start()]}{{term}}`{words} <{term}>`{text[first.end() :]}"
            unlinked.remove(term)
    return text


def titles(root: Path) -> dict[str, str]:
    """Where each page is, by its title."""
    pages = [*root.glob("book/*.md"), *root.glob("notebooks/[0-9]*.py")]
    found = {
        path: re.search(r"^(?:# )?# (\w.*)", path.read_text().split("# ---")[-1], re.M)
        for path in pages
    }
    where = {path: f"../{path.parent.name}/{path.name.replace('.py', '.ipynb')}" for path in pages}
    return {match[1]: where[path] for path, match in found.items() if match}


def linked(text: str, pages: dict[str, str]) -> str:
    """A page's title in italics is a link to it, which a lone notebook could not follow."""

    def page(match: re.Match[str]) -> str:
        title = " ".join(match[1].split())
        return f"[{title}]({pages[title]})" if title in pages else match[0]

    def citation(match: re.Match[str]) -> str:
        return f"{{cite:{'t' if match[1].endswith(')') else 'alp'}}}`{match[2]}`"

    return CITATION.sub(citation, re.sub(r"(?<![*\w])\*(\w[^*]+)\*(?!\*)", page, text))


def as_page(path: Path, pages: dict[str, str], terms: Sequence[str] = ()) -> dict[str, str]:
    """Rewrite an executed chapter in place. Gives the numbers that it offers to other pages."""
    notebook = nbformat.read(path, 4)
    cells = []
    numbers = {}
    for cell in notebook.cells:
        cells.append(cell)
        if cell.cell_type == "markdown":
            cell.source = linked(cell.source, pages)
            continue
        tags = cell.metadata.get("tags", [])
        prose = []
        kept = []
        if "hide-input" in tags:
            cell.metadata["mystnb"] = {
                "code_prompt_show": "Show the code",
                "code_prompt_hide": "Hide the code",
            }
        captions = {
            o.metadata["caption"]: o.data["text/markdown"]
            for o in cell.outputs
            if "caption" in o.get("metadata", {})
        }
        for output in cell.outputs:
            about = output.get("metadata", {})
            data = output.get("data", {})
            numbers |= about.get("numbers", {})
            if name := about.get("figure"):
                (kind,) = (key for key in data if key.startswith("image/"))
                file = f"{name}.{kind.removeprefix('image/')}"
                path.with_name(file).write_bytes(base64.b64decode(data[kind]))
                parts = {
                    "alt": data["text/plain"],
                    "width": about[kind]["width"],
                    "caption": captions.get(name, ""),
                }
                prose.append(FIGURE.format(file=file, name=name, **parts))
            elif "text/markdown" in data and "caption" not in about:
                prose.append(data["text/markdown"])
            elif not about.keys() & {"caption", "numbers"}:
                kept.append(output)
        cell.outputs = kept
        if prose:
            cells.append(new_markdown_cell(linked("\n\n".join(prose), pages)))
    unlinked = list(terms)
    for cell in cells:
        if cell.cell_type == "markdown":
            cell.source = with_terms(cell.source, unlinked)
    notebook.cells = cells
    nbformat.write(notebook, path)
    return numbers
