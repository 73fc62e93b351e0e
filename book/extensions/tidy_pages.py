"""A Sphinx extension that mends what Jupyter Book and Napoleon would get wrong in these pages."""

import html
from typing import Any

from sphinx.application import Sphinx


def drop_live_code(app: Sphinx, page: str, template: str, context: dict[str, Any], *_: Any) -> None:
    """Jupyter Book adds Thebe's scripts twice, which is an error, and this book does not use it."""

    def is_thebe(script: Any) -> bool:
        return "thebe" in f"{script.filename} {script.attributes.get('body')}".lower()

    context["script_files"] = [each for each in context["script_files"] if not is_thebe(each)]


def link_wheel(app: Sphinx, page: str, template: str, context: dict[str, Any], *_: Any) -> None:
    """Tell book.js where the library's wheel is, from this page."""
    place = html.escape(context["pathto"](context["wheel"], True))
    context["metatags"] = (
        f'{context.get("metatags", "")}<link id="wheel" rel="related" href="{place}">'
    )


def give_no_types(
    app: Sphinx, what: str, name: str, thing: Any, options: Any, lines: list[str]
) -> None:
    """Napoleon takes whatever precedes a result's first colon for its type.

    Types come from the annotations here. An opening colon leaves nothing before it to take.
    """
    results = [i + 1 for i, line in enumerate(lines[:-1]) if line == "Returns:"]
    for i in [0] if lines and what in ("property", "attribute", "data") else results:
        words = lines[i].lstrip()
        lines[i] = f"{lines[i].removesuffix(words)}: {words}"


def setup(app: Sphinx) -> dict[str, bool]:
    app.connect("html-page-context", drop_live_code, priority=900)
    app.connect("html-page-context", link_wheel)
    app.connect("autodoc-process-docstring", give_no_types, priority=100)  # before Napoleon's 500
    return {"parallel_read_safe": True}
