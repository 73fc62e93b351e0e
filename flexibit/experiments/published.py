"""What the paper's authors published, for context.

The 500-trajectory losses are read off the heatmap in their repository,
github.com/micahcarroll/uniMASK, commit e57ee48.
"""

import pandas as pd

PUBLISHED = pd.DataFrame(
    {
        "specialist": [1.12, 1.11, 1.11, 1.03, 5.18, 5.14, 0.227, 1.49],
        "random": [1.19, 1.14, 1.06, 0.939, 4.95, 4.96, 1.32, 2.07],
        "random+finetune": [1.16, 1.12, 1.04, 0.919, 4.84, 4.89, 0.208, 1.49],
    },
    index=["bc", "reward", "goal", "waypoint", "past", "future", "forward", "inverse"],
)

# Mean returns on Maze2D at context 5, from the successor paper, arXiv 2211.10869.
MAZE = pd.DataFrame.from_dict(
    {
        "Single-task": (2.66, 2.64),
        "Multi-task": (2.65, 2.68),
        "Multi-task, fine-tuned": (2.73, 2.74),
        "Random masks": (2.19, 2.20),
        "Random masks, fine-tuned": (2.67, 2.73),
        "MLP on the window": (1.68, 1.53),
        "Decision-GPT": (2.66, 2.32),
        "Decision Transformer": (1.13, 1.49),
    },
    orient="index",
    columns=["cloning", "reward"],
)
