import numpy as np
import pandas as pd
import pytest

from flexibit.experiments.verdicts import verdicts
from flexibit.masks import TASKS

PAPER = list(TASKS)


@pytest.mark.parametrize(
    ("won", "lost", "expected"),
    [
        (PAPER[:2], [], []),
        (list("abcdefgh"), [], []),
        (PAPER[:4], ["mine"], ["supported"]),
        (PAPER[:3], PAPER[3:7], ["undecided"]),
        (PAPER[:2], PAPER[2:7], ["not supported"]),
    ],
)
def test_four_of_eight_is_judged_on_the_papers_eight_tasks(won, lost, expected):
    rng = np.random.default_rng(0)
    rows = [
        (regime, task, task, seed, loss + rng.normal(0, 0.01))
        for task in won + lost
        for regime, loss in [("specialist", 1), ("random", 0 if task in won else 2)]
        for seed in range(3)
    ]
    table = pd.DataFrame(rows, columns=["regime", "trained_on", "task", "seed", "loss"])
    assert verdicts(table).verdict.tolist() == expected
