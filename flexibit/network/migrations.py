"""From each released format of a model's file to the next. Nothing else knows of the old ones."""

import math
from typing import Any

import numpy as np
from torch import Tensor

from ..data.schema import as_label

Described = dict[str, Any]
Weights = dict[str, Tensor]


def from_format_1(old: Described, weights: Weights) -> tuple[Described, Weights]:
    """It had one normal for a number, no ends, and no record of what it was trained on."""
    layers = {"qkv": "mix.qkv.weight", "mix": "mix.out.weight", "by_offset": "mix.by_offset"}
    new = {"embed.weight": weights["embed"], "position": weights["position"][:, 0]}
    new |= {"head.weight": weights["head"], "head.bias": weights["head_bias"]}
    for name, weight in weights.items():
        if name.startswith("blocks."):
            _, block, part = name.split(".")
            new[f"backbone.{block}.{layers.get(part, f'{part}.weight')}"] = weight
    skills = ["states", "actions", "goal", "waypoints", "late"]
    skills += ["partial"] * old["partial_states"]
    skills += ["return"] * bool(weights["embed"][:, -3:].any())  # these stay 0 if none is shown
    longest = old["context"] if old["encoding"]["last_start"] == 0 else None
    schema, shape = old["schema"] | {"longest": longest}, old["shape"] | {"components": 1}
    return old | {"schema": schema, "shape": shape, "skills": skills}, new


def from_format_2(old: Described, weights: Weights) -> tuple[Described, Weights]:
    """It saw steps in a row, kept its scales by kind, and had its memory among its skills."""
    schema, scales, skills = old["schema"], old["encoding"], set(old["skills"])

    def number(scale: Any, limit: float = math.inf, **more: Any) -> Described:
        mean, deviation = scale
        limits, usual = ((mean - k * deviation, mean + k * deviation) for k in (limit, 100))
        found = {"mean": mean, "deviation": deviation, "limits": limits, "usual": usual}
        return found | {"components": old["shape"]["components"], **more}

    def codec(name: str, labels: Any, low: float, high: float, **_: Any) -> Described:
        if labels is not None:
            return {"values": tuple(range(len(labels)))}
        mean, deviation = scales["values"][name]
        change, drift, atoms = (scales.get(k, {}).get(name) for k in ("changes", "drifts", "atoms"))
        atoms = tuple(round(mean + deviation * atom, 9) for atom in atoms or ())
        more = {"change": change or deviation, "drift": drift and _drift(old["context"], *drift)}
        return number((mean, deviation), atoms=atoms, bounds=(low, high), **more)

    reward = number(scales.get("reward", (0, 1)))
    paid = {"values": scales["rewards"]} if scales.get("rewards") else reward
    owed = number(scales["returns"], 100, components=1)
    encoding = {
        "codecs": [*(codec(**f) for f in schema["factors"]), {"values": (0, 1)}, paid, owed],
        "reward": reward,
        "latest": scales["last_start"] or max((schema["longest"] or 1) - 1, 1),
    }
    # It acted on a glance where that was found enough, and always if its actions were numbers.
    is_real = any(f["labels"] is None and f["role"] == "action" for f in schema["factors"])
    glances = "glance" in skills and (is_real or "reflex" in skills)
    memory = min(1 if "markov" in skills else 2, old["context"]) if glances else old["context"]
    return old | {
        # Only a world knows every return, and so only a world's length was a horizon.
        "schema": schema | {"horizon": schema["longest"] if schema["returns"] else None},
        "encoding": encoding,
        "reach": old["context"],
        "memory": memory,
        "clock": True,
        "skills": {"acting" if s == "glance" else s for s in skills - {"reflex", "markov"}},
    }, weights


def _drift(context: int, stride: float, carried: float) -> Described:
    """Its first guess had no baseline, and a fixed share of each change carried on."""
    t = np.arange(context)
    reach = np.cumsum(carried**t) - 1
    doubt = (1 - carried**2) * np.cumsum(np.append(0, (1 + reach[:-1]) ** 2)) * stride**2
    lags = np.c_[t, 1 + 0 * t, reach, doubt, 1 + 0 * t, doubt + (stride * reach) ** 2].tolist()
    return {"periods": (), "terms": (0, 0), "spread": 1, "stride": stride, "lags": as_label(lags)}


MIGRATIONS = from_format_1, from_format_2
