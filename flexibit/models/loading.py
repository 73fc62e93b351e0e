"""Open a model's file, of any released format, or say what is wrong with it."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

import pandas as pd
import safetensors.torch
import torch

from . import storage
from .backbones import Backbone, Shape, name_of
from .migrations import MIGRATIONS
from .model import Model, checked_device
from .policy import Policy
from .storage import FORMAT, Description, Weights

MAX_HEADER = 100_000_000  # bytes; the limit of safetensors itself
KINDS = {"Model": Model, "Policy": Policy}


def load(
    name: str | Path, *, device: str | torch.device = "cpu", backbone: Backbone | None = None
) -> Model:
    """Open a model.

    Args:
        name: a shipped model (``"doorkey"``, ``"doorkey-best"``, ``"listworld"``, ``"maze"`` or
            ``"overcooked"``), or the path of a saved one.
        device: where to run it, such as ``"cuda"``.
        backbone: the class, if the model has a backbone of your own. A file holds no code.

    Returns:
        The model.

    Example:
        >>> fb.load("doorkey").context
        10
    """
    with storage.find(name).open("rb") as file:
        model = unpack(file, repr(str(name)), backbone)
    return model.to(checked_device(device))


def unpack(file: BinaryIO, name: str, backbone: Backbone | None = None) -> Model:
    header, weights = read_parts(file, name)
    with called_damaged(name):
        version = json.loads(header)["format"]
        is_newer = version > FORMAT
    if is_newer:
        raise ValueError(
            f"{name} has the newer format {version}, and this release reads up to {FORMAT}: "
            "upgrade flexibit"
        )
    with called_damaged(name):
        description = json.loads(header, object_hook=storage.from_json)
        check_weights(description, weights)
        for migrate in MIGRATIONS[version - 1 :]:
            description, weights = migrate(description, weights)
        check_sizes(description, weights)
    stored = description["shape"]["backbone"]
    if isinstance(stored, str):
        with called_damaged(name):
            return rebuild(description, weights, stored)
    if backbone is None:
        raise ValueError(
            f"{name} has a backbone of your own, and a file holds no code. Define the class, and "
            f"pass it: fb.load(path, backbone={stored[0]})"
        )
    try:
        return rebuild(description, weights, backbone)
    except RuntimeError as error:
        raise ValueError(
            f"{name} has the backbone {stored[0]}, and its weights do not fit {name_of(backbone)}"
        ) from error


def read_parts(file: BinaryIO, name: str) -> tuple[str, Weights]:
    """The header is read first, so that a huge file of another kind is never read whole."""
    size = int.from_bytes(file.read(8), "little")
    try:
        header = json.loads(file.read(size if size <= MAX_HEADER else 0))
        text = header["__metadata__"]["flexibit"]
        file.seek(0)
        return text, safetensors.torch.load(file.read())
    except (ValueError, safetensors.SafetensorError) as error:
        raise ValueError(f"{name} is truncated, or not a safetensors file: {error}") from error
    except KeyError, TypeError:
        raise ValueError(f"{name} is a safetensors file, but not a FlexiBiT model") from None


@contextmanager
def called_damaged(name: str) -> Iterator[None]:
    try:
        yield
    except (LookupError, TypeError, ValueError, RuntimeError) as error:
        raise ValueError(f"{name} is a damaged FlexiBiT model: {error!r}") from error


def check_weights(description: Description, weights: Weights) -> None:
    if not all(weight.isfinite().all() for weight in weights.values()):
        raise ValueError("some of its weights are not finite numbers")
    # Earlier formats have no checksum, but these weights lie last in a file, and are never zero.
    if not weights["position"].any():
        raise ValueError("its last weights are all zeros")
    if description["format"] >= 4 and description["checksum"] != storage.checksum(weights):
        raise ValueError("its weights are not those that were saved")


def check_sizes(description: Description, weights: Weights) -> None:
    """Before any time or memory is spent on the network that the header describes."""
    shape = description["shape"]
    fits = weights["position"].shape == (description["context"], shape["width"])
    if isinstance(shape["backbone"], str):
        last_mlp = weights[f"backbone.{shape['layers'] - 1}.up.weight"]
        fits &= len(last_mlp) == shape["hidden"]
    if not fits:
        raise ValueError("its weights are not of the shape that it describes")


def rebuild(description: Description, weights: Weights, backbone: str | Backbone) -> Model:
    """The reverse of ``storage.describe``."""
    model = KINDS[description["kind"]](
        description["schema"],
        description["features"],
        dict(description["distributions"]),
        description["context"],
        Shape(**description["shape"] | {"backbone": backbone}),
    )
    model.load_state_dict(weights)
    for name in storage.SETTINGS:
        setattr(model, name, description[name])
    model.skills = frozenset(description["skills"])
    model.history = pd.DataFrame(description["history"]).set_index("step")
    return model
