"""Run one cell as Jupyter would, inside the page's worker, and send the page all that it shows."""

import ast
import io
import json
import sys
import time
import traceback
from collections.abc import Callable
from contextlib import redirect_stderr, redirect_stdout
from itertools import zip_longest
from typing import Any

from flexibit.planning import Posterior

CELL = "<cell>"
MOST_TEXT = 20_000  # characters; an endless loop that prints would otherwise swamp the page
MOST_PROGRESS = 200  # characters in a line of progress
PROGRESS_GAP = 0.1  # seconds between such lines; any faster, and they queue up in the page
NO_KEYBOARD = (
    "A program in this page cannot read from the keyboard. Write the value into the program."
)
NO_MEMORY = "The program needs more memory than this page allows. Does a loop never end?"
ELSEWHERE = (
    "\nThis page has only Python's standard library, the language and the list world. "
    "For anything else, open the chapter in Jupyter."
)


class Output(io.TextIOBase):
    """Sends what is printed, as it is printed."""

    def __init__(self, send: Callable[[str], None]) -> None:
        self.post = send
        self.room = MOST_TEXT
        self.progress = ""  # the latest line of progress, whether or not it was sent
        self.progress_due = 0.0

    def send(self, **message: Any) -> None:
        self.post(json.dumps(message))

    def write(self, text: str) -> int:
        if text.startswith("\r") and "\n" not in text:
            self.replace_progress(text.strip()[:MOST_PROGRESS])
        elif text:
            self.keep_progress()
            self.append(text)
        return len(text)

    def replace_progress(self, line: str) -> None:
        self.progress = line
        now = time.monotonic()
        if now >= self.progress_due:
            self.send(progress=line)
            self.progress_due = now + PROGRESS_GAP

    def keep_progress(self) -> None:
        """A line of progress that nothing has replaced is output, as it is in a terminal."""
        self.append(self.progress)
        self.progress = ""

    def append(self, text: str) -> None:
        if not text or self.room < 0:
            return
        shown = text[: self.room]
        self.room -= len(text)
        if self.room < 0:
            shown += "\n[The rest of the output is left out.]\n"
        self.send(text=shown)


class NoKeyboard(io.TextIOBase):
    """Stands in for the standard input, which a worker does not have."""

    def read(self, size: int | None = -1) -> str:
        raise EOFError(NO_KEYBOARD)

    def readline(self, size: int | None = -1) -> str:
        raise EOFError(NO_KEYBOARD)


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
    sys.stdin = NoKeyboard()
    try:
        with redirect_stdout(output), redirect_stderr(output):
            tree = ast.parse(source, CELL)
            last = tree.body.pop() if tree.body and isinstance(tree.body[-1], ast.Expr) else None
            exec(compile(tree, CELL, "exec"), names)
            if last:
                show(eval(compile(ast.Expression(last.value), CELL, "eval"), names), output)
    except BaseException as error:
        if isinstance(error, MemoryError):
            names.clear()  # or there may be no room in which to say so
        output.keep_progress()
        frames = traceback.walk_tb(error.__traceback__)
        lines = [line for frame, line in frames if frame.f_code.co_filename == CELL]
        message = str(error)[:2000]
        if isinstance(error, SyntaxError) and error.filename == CELL:
            lines, message = [error.lineno], error.msg
        elif isinstance(error, MemoryError):
            message = NO_MEMORY
        elif isinstance(error, ImportError) or "module 'flexibit" in message:
            message = message.split(" (")[0].splitlines()[0] + ELSEWHERE
        output.send(error=f"{type(error).__name__}: {message}", line=lines[-1] if lines else None)
    else:
        output.keep_progress()
