import json
import os

import numpy as np
import pytest
import safetensors.torch
import torch
from reference import TINY

import flexibit as fb
from flexibit import storage


def test_a_model_comes_back_whole(tmp_path):
    states = {
        "label": [["é$x$", 2, 2.5]],
        "cell": [[(1, 1), (1, 2), (1, 1)]],
        "x": [[1e6, 2e6, 4e6]],
    }
    data = fb.Trajectories.from_arrays(states, {"a": [[True, False]]}, [[1, 2]], continuous="x")
    model = fb.train(data, "partial", recipe=TINY, progress=False)
    model.save(tmp_path / "model")
    again, query = fb.load(tmp_path / "model"), fb.Query(x={0: 3e6}, return_to_go=2)
    assert (again.schema, again.about) == (model.schema, model.about)
    assert again.history.equals(model.history)
    np.testing.assert_equal(fb.marginals(again, query), fb.marginals(model, query))


def test_a_failed_save_leaves_the_old_file_whole(model, tmp_path, monkeypatch):
    (tmp_path / "model").write_bytes(b"old")

    def full(_):
        raise OSError("No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match="No space"):
        model.save(tmp_path / "model")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"old"]


def test_bad_files_are_refused_by_name(model, tmp_path):
    weights, described = model.state_dict(), storage.describe(model)

    def saved(weights, **changes):
        return safetensors.torch.save(weights, {"flexibit": json.dumps(described | changes)})

    files = {
        "truncated": storage.to_bytes(model)[:-9],
        "not a safetensors file": b"",
        "not a FlexiBiT model": safetensors.torch.save({"w": torch.ones(1)}),
        "newer format 2": saved(weights, format=2),
        "damaged": saved({"head": weights["head"]}),
    }
    for reason, content in files.items():
        (tmp_path / "mine").write_bytes(content)
        with pytest.raises(ValueError, match=f"mine.* {reason}"):
            fb.load(tmp_path / "mine")
    with pytest.raises(FileNotFoundError, match="'dorkey'.*'doorkey'"):
        fb.load("dorkey")


def test_a_saved_name_cannot_be_shadowed_by_a_shipped_one(model):
    with pytest.raises(ValueError, match="names a shipped model"):
        model.save("doorkey")


def test_shipped_models_are_under_a_megabyte():
    sizes = {path.stem: path.stat().st_size for path in storage.SHIPPED.glob("*.safetensors")}
    assert set(sizes) == {"doorkey", "doorkey-best", "listworld"}
    assert max(sizes.values()) <= 1e6
