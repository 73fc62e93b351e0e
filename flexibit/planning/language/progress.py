"""Loops that say how far they have got, once they have taken a while."""

import sys
import time
from collections.abc import Iterator
from itertools import chain

PATIENCE = 3.0  # processor seconds


def counted(total: int, what: str) -> Iterator[int]:
    """Like ``range(total)``, but a slow loop shows its count, on a line that it later clears."""

    def stretches() -> Iterator[range]:
        due, done, line = time.process_time() + PATIENCE, 0, ""
        try:
            while done < total:
                if time.process_time() > due:
                    line = f"{what}: {done:,} of at most {total:,}"
                    print(f"\r{line:60}", end="", file=sys.stderr, flush=True)
                # The clock is read ever more seldom, so that a quick loop pays nothing for it.
                yield range(done, done := min(done + 1 + done // 20, total))
        finally:
            if line:
                print(f"\r{'':60}\r", end="", file=sys.stderr, flush=True)

    return chain.from_iterable(stretches())
