"""MiniGrid and BabyAI observations as named labels, which a person can read and query."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any

import numpy as np
from gymnasium import spaces
from minigrid.core.constants import COLOR_TO_IDX, OBJECT_TO_IDX, STATE_TO_IDX

from .schema import Factor

DIRECTIONS = "right", "down", "left", "up"
PORTABLE = "key", "ball", "box"
PHRASES = 4  # the things that a mission names, of which later ones are left out
PHRASE = re.compile(
    rf"(?:(go to|pick up|open|put|next to) )?(?:the|an?) (?:({'|'.join(COLOR_TO_IDX)}) )?"
    r"(key|ball|box|door|object)(?: (in front of you|behind you|on your left|on your right))?"
)
WORDS = {
    "verb": ("", "go to", "pick up", "open", "put", "next to"),
    "colour": ("", *COLOR_TO_IDX),
    "object": ("", *PORTABLE, "door", "object"),
    "place": ("", "in front of you", "behind you", "on your left", "on your right"),
}


def _name(kind: str, colour: str, state: str) -> str:
    if kind == "door":
        return f"{state} {colour} door"
    return f"{colour} {kind}" if kind in (*PORTABLE, "floor") else kind


_NAMES = [[[_name(k, c, s) for s in STATE_TO_IDX] for c in COLOR_TO_IDX] for k in OBJECT_TO_IDX]
THINGS = tuple(dict.fromkeys(np.ravel(_NAMES).tolist()))
_TOKENS = np.vectorize(THINGS.index)(_NAMES)  # by MiniGrid's codes for kind, colour and state
CARRIED = "nothing", *(f"{colour} {kind}" for kind in PORTABLE for colour in COLOR_TO_IDX)


def factors(space: spaces.Dict, ask: Callable[[str], Any]) -> list[Factor]:
    """Where the agent is, what it holds, what its mission names, and each cell that it sees."""
    cells = tuple((x, y) for x in range(1, ask("width") - 1) for y in range(1, ask("height") - 1))
    across, down, _ = space["image"].shape or ()
    return [
        Factor("agent", "state", cells),
        Factor("direction", "state", DIRECTIONS),
        Factor("carrying", "state", CARRIED),
        *(Factor(f"mission_{k}_{i}", "state", v) for i in range(PHRASES) for k, v in WORDS.items()),
        *(Factor(f"view_{x}_{y}", "state", THINGS) for x in range(across) for y in range(down)),
    ]


def tokens(observation: dict[str, Any], ask: Callable[[str], Any]) -> np.ndarray:
    """``[factors]``. ``ask`` reads the environment, since no view shows the agent's cell."""
    (x, y), held = ask("agent_pos"), ask("carrying")
    cell = (x - 1) * (ask("height") - 2) + y - 1
    carrying = CARRIED.index(f"{held.color} {held.type}") if held else 0
    phrases = [*PHRASE.findall(observation["mission"]), *[[""] * len(WORDS)] * PHRASES][:PHRASES]
    words = [
        known.index(w) for each in phrases for known, w in zip(WORDS.values(), each, strict=True)
    ]
    view = _TOKENS[tuple(observation["image"].reshape(-1, 3).T)]
    return np.array([cell, observation["direction"], carrying, *words, *view], float)
