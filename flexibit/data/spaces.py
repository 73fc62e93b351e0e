"""Gymnasium spaces as flat lists of factors, and their values as flat rows of numbers."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from gymnasium import spaces

from .schema import MAX_FACTORS, Factor, Role


def factors_of(space: spaces.Space, name: str, role: Role = "state") -> list[Factor]:
    """Factors are named ``obs``, ``obs_0``, ``action`` and so on, or by a Dict's own keys."""
    if isinstance(space, spaces.MultiBinary):
        space = spaces.MultiDiscrete(np.full(space.shape, 2))
    if isinstance(space, spaces.Dict | spaces.Tuple):
        return [
            factor
            for key, part in _parts(space)
            for factor in factors_of(part, f"{name}_{key}" if name else str(key), role)
        ]
    if not isinstance(space, spaces.Discrete | spaces.MultiDiscrete | spaces.Box):
        raise ValueError(
            f"{name!r} is a {type(space).__name__} space; "
            "only Discrete, MultiDiscrete, MultiBinary, Box, Tuple and Dict are supported"
        )
    shape = space.shape or ()
    size = math.prod(shape)
    is_image = isinstance(space, spaces.Box) and len(shape) > 1 and space.dtype == np.uint8
    if size > MAX_FACTORS or is_image:
        raise ValueError(
            f"{name!r} has shape {shape}. Images are not supported, and the limit is "
            f"{MAX_FACTORS} numbers a step: extract a few features first."
        )
    names = [name] if size == 1 else [f"{name}_{i}" for i in range(size)]
    if isinstance(space, spaces.Box):
        if role == "state":  # only actions are ever clipped, and observations do stray
            return [Factor(each, role) for each in names]
        bounds = zip(names, space.low.ravel().tolist(), space.high.ravel().tolist(), strict=True)
        return [Factor(each, role, None, low, high) for each, low, high in bounds]
    counts = np.ravel(space.n if isinstance(space, spaces.Discrete) else space.nvec).tolist()
    Factor.check_size(name, max(counts))
    ranges = zip(names, np.ravel(space.start).tolist(), counts, strict=True)
    return [Factor(each, role, tuple(range(first, first + n))) for each, first, n in ranges]


def flatten(space: spaces.Space, value: Any) -> np.ndarray:
    """``[N, factors]`` from one value, or from N of them stacked within each leaf."""
    if isinstance(space, spaces.Dict | spaces.Tuple):
        return np.hstack([flatten(part, value[key]) for key, part in _parts(space)])
    return np.array(value, dtype=float).reshape(-1, math.prod(space.shape or ()))


def unflatten(space: spaces.Space, values: Iterator[float]) -> Any:
    """One value of the space, from the numbers of its factors in order."""
    if isinstance(space, spaces.Dict):
        return {key: unflatten(part, values) for key, part in space.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(unflatten(part, values) for part in space)
    if isinstance(space, spaces.Discrete):
        return int(next(values))
    shape = space.shape or ()
    array = np.array([next(values) for _ in range(math.prod(shape))]).reshape(shape)
    whole = not np.issubdtype(space.dtype, np.floating)
    return (array.round() if whole else array).astype(space.dtype)


def _parts(space: spaces.Dict | spaces.Tuple) -> list[tuple[Any, spaces.Space]]:
    return list(space.items() if isinstance(space, spaces.Dict) else enumerate(space))
