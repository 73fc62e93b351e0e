"""Models on disk: one safetensors file, with a versioned JSON description in its header."""

from __future__ import annotations

import json
import os
import uuid
from dataclasses import asdict
from pathlib import Path
from typing import Any

import pandas as pd
import safetensors.torch
import torch

from .encoding import Encoding
from .model import Model, Shape
from .schema import Factor, Schema, as_label, preview

FORMAT = 1
SHIPPED = Path(__file__).parent / "shipped"


def write_whole(path: Path, content: bytes) -> None:
    """Write beside the file and then rename, so that it is never seen half-written."""
    scratch = path.with_name(f".{uuid.uuid4().hex}.part")
    try:
        with scratch.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def describe(model: Model) -> dict[str, Any]:
    """Everything about a model but its weights."""
    return {
        "format": FORMAT,
        "schema": asdict(model.schema),
        "encoding": asdict(model.encoding),
        "context": model.context,
        "shape": asdict(model.shape),
        "partial_states": model.partial_states,
        "about": model.about,
        "history": model.history.reset_index().to_dict("list"),
    }


def to_bytes(model: Model) -> bytes:
    weights = {name: weight.cpu().contiguous() for name, weight in model.state_dict().items()}
    return safetensors.torch.save(weights, {"flexibit": json.dumps(describe(model))})


def from_bytes(content: bytes, name: str = "The model") -> Model:
    try:
        weights = safetensors.torch.load(content)
    except safetensors.SafetensorError as error:
        raise ValueError(f"{name} is truncated, or not a safetensors file: {error}") from error
    header = json.loads(content[8 : 8 + int.from_bytes(content[:8], "little")])
    if "flexibit" not in header.get("__metadata__", {}):
        raise ValueError(f"{name} is a safetensors file, but not a FlexiBiT model")
    try:
        described = json.loads(header["__metadata__"]["flexibit"])
        if described["format"] <= FORMAT:
            return _rebuild(described, weights)
    except (KeyError, TypeError, ValueError, RuntimeError) as error:
        raise ValueError(f"{name} is a damaged FlexiBiT model: {error!r}") from error
    raise ValueError(
        f"{name} has the newer format {described['format']}, and this release reads up to "
        f"{FORMAT}: upgrade flexibit"
    )


def _rebuild(described: dict[str, Any], weights: dict[str, torch.Tensor]) -> Model:
    def tuples(fields: dict[str, Any]) -> dict[str, Any]:  # JSON has only lists
        return {name: as_label(value) for name, value in fields.items()}

    schema, encoding = tuples(described["schema"]), tuples(described["encoding"])
    schema["factors"] = tuple(Factor(**tuples(factor)) for factor in schema["factors"])
    encoding["values"] = tuples(encoding["values"])
    shape = Shape(**described["shape"])
    model = Model(Schema(**schema), Encoding(**encoding), described["context"], shape)
    model.load_state_dict(weights)
    model.partial_states, model.about = described["partial_states"], described["about"]
    model.history = pd.DataFrame(described["history"]).set_index("step")
    return model


def save(model: Model, path: str | Path) -> None:
    if isinstance(path, str) and path in shipped_names():
        raise ValueError(f"{path!r} names a shipped model, so save yours as './{path}'")
    target = Path(path).expanduser()
    target.parent.mkdir(parents=True, exist_ok=True)
    write_whole(target, to_bytes(model))


def shipped_names() -> list[str]:
    return sorted(path.stem for path in SHIPPED.glob("*.safetensors"))


def load(name: str | Path, *, device: str | torch.device = "cpu") -> Model:
    """A shipped model (``"doorkey"``, ``"doorkey-best"``, ``"listworld"``), or one at a path."""
    is_shipped = isinstance(name, str) and name in shipped_names()
    path = SHIPPED / f"{name}.safetensors" if is_shipped else Path(name).expanduser()
    if not path.is_file():
        raise FileNotFoundError(
            f"{str(name)!r} is neither a file nor a shipped model ({preview(shipped_names())})"
        )
    return from_bytes(path.read_bytes(), repr(str(name))).to(checked_device(device))


def checked_device(device: str | torch.device) -> torch.device:
    if torch.device(device).type == "cuda" and not torch.cuda.is_available():
        raise ValueError(f"device={str(device)!r} was asked for, but torch finds no CUDA device")
    return torch.device(device)
