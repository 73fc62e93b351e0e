"""A Sphinx extension that removes scripts which the book has no use for."""

from __future__ import annotations

from typing import Any

from sphinx.application import Sphinx


def drop_live_code(app: Sphinx, page: str, template: str, context: dict[str, Any], *_: Any) -> None:
    """Jupyter Book adds Thebe's scripts twice, which is an error, and this book does not use it."""

    def is_thebe(script: Any) -> bool:
        return "thebe" in f"{script.filename} {script.attributes.get('body')}".lower()

    context["script_files"] = [each for each in context["script_files"] if not is_thebe(each)]


def setup(app: Sphinx) -> dict[str, bool]:
    app.connect("html-page-context", drop_live_code, priority=900)
    return {"parallel_read_safe": True}
