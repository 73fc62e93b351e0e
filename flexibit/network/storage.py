"""Models on disk: one safetensors file, with a versioned JSON description in its header."""

from __future__ import annotations

import json
import os
import shutil
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import safetensors.torch
from torch import Tensor

from ..data.schema import as_label, preview

FORMAT = 2
SHIPPED = Path(__file__).parent.parent / "shipped"

T = TypeVar("T")
Described = dict[str, Any]
Weights = dict[str, Tensor]


def write_whole(path: Path, content: bytes) -> None:
    """Write beside the file and then rename, so that it is never seen half-written."""
    path = path.resolve()  # a link goes on pointing at it
    scratch = path.with_name(f".{uuid.uuid4().hex}.part")
    try:
        with scratch.open("wb") as file:
            if path.exists():
                shutil.copymode(path, scratch)
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def pack(described: Described, weights: Weights) -> bytes:
    header = json.dumps({"format": FORMAT, **described}, default=as_label)
    tensors = {name: weight.cpu().clone().contiguous() for name, weight in weights.items()}
    return safetensors.torch.save(tensors, {"flexibit": header})


def unpack(content: bytes, name: str, build: Callable[[Described, Weights], T]) -> T:
    """Build a model from a file of any released format, or say what is wrong with it."""
    try:
        weights = safetensors.torch.load(content)
    except safetensors.SafetensorError as error:
        raise ValueError(f"{name} is truncated, or not a safetensors file: {error}") from error
    header = json.loads(content[8 : 8 + int.from_bytes(content[:8], "little")])
    if "flexibit" not in header.get("__metadata__", {}):
        raise ValueError(f"{name} is a safetensors file, but not a FlexiBiT model")
    try:
        described = json.loads(header["__metadata__"]["flexibit"])
        if described["format"] == 1:
            described, weights = _from_format_1(described, weights)
        if described["format"] <= FORMAT:
            return build(described, weights)
    except (KeyError, TypeError, ValueError, RuntimeError) as error:
        raise ValueError(f"{name} is a damaged FlexiBiT model: {error!r}") from error
    raise ValueError(
        f"{name} has the newer format {described['format']}, and this release reads up to "
        f"{FORMAT}: upgrade flexibit"
    )


def _from_format_1(old: Described, weights: Weights) -> tuple[Described, Weights]:
    """It had one normal for a number, no ends, and no record of what it was trained on."""
    layers = {"qkv": "mix.qkv.weight", "mix": "mix.out.weight", "by_offset": "mix.by_offset"}
    new = {"embed.weight": weights["embed"], "position": weights["position"][:, 0]}
    new |= {"head.weight": weights["head"], "head.bias": weights["head_bias"]}
    for name, weight in weights.items():
        if name.startswith("blocks."):
            _, block, part = name.split(".")
            new[f"backbone.{block}.{layers.get(part, f'{part}.weight')}"] = weight
    skills = ["states", "actions", "goal", "waypoints", "late"] + ["partial"] * old[
        "partial_states"
    ]
    skills += ["return"] * bool(weights["embed"][:, -3:].any())  # these stay 0 if none is shown
    whole_episodes = old["encoding"]["last_start"] == 0
    return old | {
        "schema": old["schema"] | {"longest": old["context"] if whole_episodes else None},
        "encoding": old["encoding"]
        | {"changes": {k: v[1] for k, v in old["encoding"]["values"].items()}},
        "shape": old["shape"] | {"components": 1},
        "skills": skills,
    }, new


def shipped_names() -> list[str]:
    return sorted(path.stem for path in SHIPPED.glob("*.safetensors"))


def place_for(path: str | Path) -> Path:
    """Where to save a model, with its folders made."""
    if isinstance(path, str) and path in shipped_names():
        raise ValueError(f"{path!r} names a shipped model, so save yours as './{path}'")
    target = Path(path).expanduser()
    target.parent.mkdir(parents=True, exist_ok=True)
    return target


def find(name: str | Path) -> Path:
    """The file of a shipped model, or of one of the user's."""
    path = Path(name).expanduser()
    if isinstance(name, str) and name in shipped_names():
        if path.is_file():
            raise ValueError(
                f"{name!r} is both a shipped model and a file here. Load yours as './{name}', "
                "or rename it to load the shipped one."
            )
        return SHIPPED / f"{name}.safetensors"
    if not path.is_file():
        raise FileNotFoundError(
            f"{str(name)!r} is neither a file nor a shipped model ({preview(shipped_names())})"
        )
    return path
