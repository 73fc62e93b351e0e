import io
import subprocess
import sys

import matplotlib as mpl
import pandas as pd
from reference import TINY

import flexibit as fb
from flexibit import plots


def test_importing_loads_nothing_that_draws():
    heavy = {"matplotlib", "seaborn", "pygame", "minigrid", "minari", "distributed", "sphinx"}
    script = (
        f"import sys, flexibit.api, flexibit.planning; print(sorted({heavy} & set(sys.modules)))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "[]"


def test_users_labels_are_drawn_as_text_and_their_settings_are_left_alone():
    broken = r"$5 \nonsense^{ $"  # as math, this would fail to draw
    data = fb.Trajectories.from_arrays({broken: [[broken, "_b"]]}, {"a": [[1, 2]]})
    model = fb.train(data, recipe=TINY, progress=False)
    table = pd.DataFrame({broken: [1, 2], "_b": [2, 1]})
    size = mpl.rcParams["font.size"]
    figures = [
        plots.lines({broken: table}, broken, broken),
        plots.lines(table.set_axis(["$5 (10%) to $10", broken]), "x", "y"),
        plots.beliefs(model.schema, fb.marginals(model)),
        plots.bars(table.set_axis([broken, "c"]), broken, broken),
        plots.heatmaps({broken: table}, broken, broken, ranges=[(1, 2)]),
    ]
    for figure in figures:
        figure.savefig(io.BytesIO())
    assert figures[0].legends[0].get_texts()[1].get_text() == "_b"
    assert mpl.rcParams["font.size"] == size


def test_long_labels_stay_distinct():
    labels = [f"{'x' * 45}{end}{'y' * 45}" for end in "ab"]
    data = fb.Trajectories.from_arrays({"s": [labels]})
    ticks = plots.beliefs(data.schema, fb.marginals(fb.Counted(data))).axes[0].get_yticklabels()
    assert len({tick.get_text() for tick in ticks}) == 2
