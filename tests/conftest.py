from pathlib import Path

import numpy as np
import pytest

import flexibit as fb


@pytest.fixture(scope="session")
def world():
    return fb.DoorKey()


@pytest.fixture(scope="session")
def exact(world):
    return fb.Exact(world)


@pytest.fixture(scope="session")
def data(world):
    return world.sample(200, seed=7)


@pytest.fixture(scope="session")
def model():
    return fb.load("doorkey")


@pytest.fixture(scope="session")
def best():
    return fb.load("doorkey-best")


@pytest.fixture(scope="session")
def released_best():
    """Weights that are never trained again, for a bound on one answer, which is partly luck."""
    return fb.load(Path(__file__).parent / "released" / "0.3.0" / "doorkey-best.safetensors")


@pytest.fixture(scope="session")
def noisy():
    """Three steps in a world with random outcomes and rewards, and two states that look alike."""
    rng = np.random.default_rng(0)
    factors = (
        fb.Factor("colour", "state", ("red", "blue")),
        fb.Factor("size", "state", (1, 2)),
        fb.Factor("move", "action", ("a", "b")),
    )
    return fb.Tables(
        fb.Schema(factors),
        3,
        start=rng.dirichlet([3] * 4),
        policy=rng.dirichlet([3] * 2, 4),
        next_state=rng.integers(4, size=(4, 2, 2)),
        probability=rng.dirichlet([3] * 2, (4, 2)),
        reward=rng.choice([0, 0.1, 0.2], (4, 2, 2)),
        tokens=np.array([[0, 0], [0, 1], [1, 0], [1, 0]]),
    )
