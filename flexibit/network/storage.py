"""Models on disk: one safetensors file, with a versioned JSON description in its header."""

import json
import os
import shutil
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import Any, BinaryIO, TypeVar

import safetensors.torch

from ..data.schema import as_label, preview
from .migrations import MIGRATIONS, Described, Weights

FORMAT = 3
MAX_HEADER = 100_000_000  # bytes; the limit of safetensors itself
SHIPPED = Path(__file__).parent.parent / "shipped"

T = TypeVar("T")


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


def unpack(file: BinaryIO, name: str, build: Callable[[Described, Weights], T]) -> T:
    """Build a model from a file of any released format, or say what is wrong with it."""
    size = int.from_bytes(file.read(8), "little")
    try:  # the header comes first, so that a huge file of another kind is never read
        text = json.loads(file.read(size if size <= MAX_HEADER else 0))["__metadata__"]["flexibit"]
        file.seek(0)
        weights = safetensors.torch.load(file.read())
    except (ValueError, safetensors.SafetensorError) as error:
        raise ValueError(f"{name} is truncated, or not a safetensors file: {error}") from error
    except (KeyError, TypeError):
        raise ValueError(f"{name} is a safetensors file, but not a FlexiBiT model") from None
    try:
        described = json.loads(text, object_hook=_with_tuples)
        if described["format"] <= FORMAT:
            for migrate in MIGRATIONS[described["format"] - 1 :]:
                described, weights = migrate(described, weights)
            _check(described, weights)
            return build(described, weights)
    except (KeyError, TypeError, ValueError, RuntimeError) as error:
        raise ValueError(f"{name} is a damaged FlexiBiT model: {error!r}") from error
    raise ValueError(
        f"{name} has the newer format {described['format']}, and this release reads up to "
        f"{FORMAT}: upgrade flexibit"
    )


def _with_tuples(fields: dict[str, Any]) -> dict[str, Any]:
    return {name: as_label(value) for name, value in fields.items()}  # JSON has only lists


def _check(described: Described, weights: Weights) -> None:
    """Before any time or memory is spent on the network that the header describes."""
    shape = described["shape"]
    sizes = *weights["position"].shape, len(weights[f"backbone.{shape['layers'] - 1}.up.weight"])
    if sizes != (described["context"], shape["width"], shape["hidden"]):
        raise ValueError("its weights are not of the shape that it describes")
    if not all(weight.isfinite().all() for weight in weights.values()):
        raise ValueError("some of its weights are not finite numbers")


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
