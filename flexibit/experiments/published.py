"""The 500-trajectory losses that the paper's authors published, for context.

Read off the heatmap in their repository, github.com/micahcarroll/uniMASK, commit e57ee48.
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
