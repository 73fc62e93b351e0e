"""Run one cell as Jupyter would, inside the page's worker, and send the page all that it shows."""

from __future__ import annotations

import ast
import io
import json
import traceback
from collections.abc import Callable
from contextlib import redirect_stderr, redirect_stdout
from itertools import zip_longest
from typing import Any

from flexibit.planning import Posterior

CELL = "<cell>"
MOST_TEXT = 20_000  # characters; an endless loop that prints would otherwise swamp the page
ELSEWHERE = (
    "\nThis page has only Python's standard library, the language and the list world. "
    "For anything else, open the chapter in Jupyter."
)


class Output(io.TextIOBase):
    """Sends what is printed, as it is printed."""

    def __init__(self, send: Callable[[str], None]) -> None:
        self.post, self.room = send, MOST_TEXT

    def send(self, **message: Any) -> None:
        self.post(json.dumps(message))

    def write(self, text: str) -> int:
        if text.startswith("\r"):  # a line of progress, which replaces the one before
            self.send(progress=text.strip())
        elif text and self.room >= 0:
            cut = "\n[The rest of the output is left out.]\n" * (len(text) > self.room)
            self.send(text=text[: self.room] + cut)
            self.room -= len(text)
        return len(text)


def show(value: Any, output: Output) -> None:
    """A posterior has the rows that it has in Jupyter, and a bar beside each probability."""
    if isinstance(value, Posterior):
        rows = value._rows()
        bars = sum(label.startswith("P(") for label, _ in rows)
        shares = list(value.probabilities.values())[:bars] if bars else []
        chart = [(label[:300], text[:300], p) for (label, text), p in zip_longest(rows, shares)]
        output.send(title=value.method, chart=chart)
    elif value is not None:
        print(repr(value))


def run(source: str, send: Callable[[str], None]) -> None:
    output, names = Output(send), {"__name__": "__main__"}
    try:
        with redirect_stdout(output), redirect_stderr(output):
            tree = ast.parse(source, CELL)
            last = tree.body.pop() if tree.body and isinstance(tree.body[-1], ast.Expr) else None
            exec(compile(tree, CELL, "exec"), names)
            if last:
                show(eval(compile(ast.Expression(last.value), CELL, "eval"), names), output)
    except BaseException as error:
        frames = traceback.walk_tb(error.__traceback__)
        lines = [line for frame, line in frames if frame.f_code.co_filename == CELL]
        message = str(error)[:2000]
        if isinstance(error, SyntaxError) and error.filename == CELL:
            lines, message = [error.lineno], error.msg
        elif isinstance(error, ImportError) or "module 'flexibit" in message:
            message = message.split(" (")[0].splitlines()[0] + ELSEWHERE
        output.send(error=f"{type(error).__name__}: {message}", line=lines[-1] if lines else None)
