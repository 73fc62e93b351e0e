"""When bad luck has made a query's conditions impossible. See *Luck, and how to act*."""

from collections.abc import Callable

import numpy as np

from ..core.exact import ImpossibleEvidence
from ..data.snippets import Snippets


def despite_luck[T](ask: Callable[[Snippets], T], evidence: Snippets, now: int) -> T:
    """Ask. Where all that is pinned after step ``now`` cannot be met, ask again without it.

    What the question writes at that step is kept. So are the pins, as some may still be met later.
    """
    shown = evidence
    is_dropped = np.zeros(len(evidence), bool)
    while True:
        try:
            answer = ask(shown)
        except ImpossibleEvidence as error:
            if is_dropped[error.rows].all():
                raise
            is_dropped |= error.rows
            shown = shown.copy()
            shown.tokens[error.rows, now + 1 :] = np.nan
            shown.goal[error.rows] = np.nan
            shown.returns[error.rows] = np.nan
        else:
            evidence.tokens[:, now] = shown.tokens[:, now]
            return answer
