import io

import numpy as np
import pandas as pd
import pytest

import flexibit as fb

CSV = """run,step,room,floor,heat,move,pay
b,5,hall,1,20.5,walk,1.5
b,6,yard,0,11.0,wait,0
b,7,yard,0,12.0,,
a,-1,hall,2,19.0,wait,2
a,0,hall,1,21.0,walk,-1
"""
ROLES = {"episode": "run", "time": "step", "states": ["room", "floor", "heat"], "action": "move"}


def read(text=CSV, change=lambda df: df, **roles):
    roles = {**ROLES, "reward": "pay", "continuous": ["heat"], **roles}
    return fb.Trajectories.from_frame(change(pd.read_csv(io.StringIO(text))), **roles)


def test_a_table_comes_back_as_given():
    expected = pd.read_csv(io.StringIO(CSV)).sort_values(["run", "step"], ignore_index=True)
    pd.testing.assert_frame_equal(read().to_frame(), expected)
    assert read().returns.tolist() == [1, 1.5]


@pytest.mark.parametrize(
    "untidy",
    [
        {"change": lambda df: df.sample(frac=1, random_state=0)},
        {"change": lambda df: df.assign(note="extra")[["note", *df.columns[::-1]]]},
        {"change": lambda df: df.set_axis([0] * len(df))},
        {"change": lambda df: df.convert_dtypes()},
        {"change": lambda df: df.astype({"room": "category", "floor": "category"})},
        {"text": CSV.replace("\nb,7", "\n,,,,,,\nb,7") + ",,,,,,\n"},
        {"text": CSV.replace("hall,1,21", " hall ,1,21").replace("12.0,,", "12.0, , ")},
        {"text": CSV.replace(",", ", ")},
    ],
)
def test_an_untidy_table_gives_the_same(untidy):
    pd.testing.assert_frame_equal(read(**untidy).to_frame(), read().to_frame())


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("b,7", "b,6", "'step' repeats step 6 in episode 'b'"),
        ("b,7", "b,8", "'step' skips step 7 in episode 'b'"),
        ("b,7", "b,", "'step' is missing a value in episode 'b'"),
        ("a,0,hall", "a,0,", "'room' is missing a value in episode 'a'"),
        ("11.0,wait", "11.0,", "'move' is missing a value in episode 'b'"),
        ("wait,2", "wait,", "'pay' is missing a value in episode 'a'"),
        ("19.0", "warm", "'heat' has 'warm', not a finite number, in episode 'a'"),
        ("19.0", "inf", "'heat' has inf, not a finite number, in episode 'a'"),
        ("room", "place", "no column 'room'"),
    ],
)
def test_faults_name_the_column_and_episode(old, new, message):
    with pytest.raises(ValueError, match=message):
        read(CSV.replace(old, new))


def test_an_id_column_is_refused_with_the_limit():
    with pytest.raises(ValueError, match="'id' has 5,000 categories and the limit is 1,000"):
        fb.Trajectories.from_arrays({"id": [np.arange(5000)]}, {"a": [np.zeros(5000)]})


def test_arrays_keep_a_final_state_and_must_line_up():
    data = fb.Trajectories.from_arrays({"s": [[3, 4, 5], [4, 3]]}, {"a": [[7, 8], [8]]})
    assert data["s"].tolist() == [[0, 1, 2], [1, 0, -1]]
    assert data["a"].tolist() == [[0, 1, -1], [1, -1, -1]]
    with pytest.raises(ValueError, match="'a' do not line up in episode 1"):
        fb.Trajectories.from_arrays({"s": [[3, 4], [3, 4, 5]]}, {"a": [[7], [8]]})


def test_snippets_are_uniform_and_their_return_runs_to_the_end():
    steps = [np.arange(6), np.arange(2), np.arange(4)]
    batch = fb.Trajectories.from_arrays({"s": steps}, {"a": steps}, steps).snippets(3)
    assert batch.timestep.tolist() == batch.tokens[:, 0, 0].tolist() == [0, 1, 2, 3, 0, 0, 1]
    assert batch.return_to_go.tolist() == [15, 15, 14, 12, 1, 6, 6]
