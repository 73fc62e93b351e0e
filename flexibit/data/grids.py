"""MiniGrid and BabyAI observations as named labels, which a person can read and query."""

import re
from functools import cache
from itertools import chain, product, starmap
from typing import Any

import numpy as np
from minigrid.core.constants import IDX_TO_COLOR, IDX_TO_OBJECT, STATE_TO_IDX
from minigrid.wrappers import DictObservationSpaceWrapper

from .schema import Factor

DIRECTIONS = "right", "down", "left", "up"
PORTABLE = "key", "ball", "box"
PHRASES = 4  # the things that a mission names, of which later ones are left out
VERBS = "go to", "pick up", "open", "put"
# BabyAI joins its orders with "and", "after you" or ", then". The last leaves a verb as it is.
JOINED = [f"{word} {verb}" for word in ("and", "after you") for verb in VERBS]
WORDS = {
    "verb": ("", *VERBS, "next to", *JOINED),
    "colour": ("", *IDX_TO_COLOR.values()),
    "object": ("", *PORTABLE, "door", "object"),
    "place": ("", "in front of you", "behind you", "on your left", "on your right"),
}
_ANY = ["|".join(words[1:]) for words in WORDS.values()]
PHRASE = re.compile("(?:({}) )?(?:the|an?) (?:({}) )?({})(?: ({}))?".format(*_ANY))
VOCABULARY = "", *DictObservationSpaceWrapper.get_minigrid_words()


@cache
def _name(kind: int, colour: int, state: int) -> str:
    """What MiniGrid's codes stand for. Only a door has a state: the agent has a direction there."""
    thing = IDX_TO_OBJECT[kind]
    named = f"{IDX_TO_COLOR[colour]} {thing}" if thing in (*PORTABLE, "floor", "door") else thing
    return f"{list(STATE_TO_IDX)[state]} {named}" if thing == "door" else named


THINGS = tuple(dict.fromkeys(starmap(_name, product(IDX_TO_OBJECT, IDX_TO_COLOR, range(3)))))
CARRIED = "nothing", *(f"{colour} {kind}" for kind in PORTABLE for colour in IDX_TO_COLOR.values())


def factors(image: Any, ask: Any) -> list[Factor]:
    """Where the agent is, what it holds, what its mission names, and each cell that it sees.

    ``ask`` reads the environment, since no view shows the agent's cell. A dataset has none to ask.
    """
    known: dict[str, Any] = {"direction": DIRECTIONS}
    if ask is not None:
        cells = tuple(product(range(1, ask("width") - 1), range(1, ask("height") - 1)))
        known = {"agent": cells, **known, "carrying": CARRIED}
    known |= {f"mission_{k}_{i}": words for i in range(PHRASES) for k, words in WORDS.items()}
    things = tuple(IDX_TO_OBJECT.values()) if image.low.min() < 0 else THINGS
    known |= {f"view_{x}_{y}": things for x, y in np.ndindex(image.shape[:2])}
    return [Factor(name, "state", labels) for name, labels in known.items()]


def labels(image: Any, observation: dict[str, Any], ask: Any) -> list[Any]:
    """The label of each of those factors."""
    own: list[Any] = [DIRECTIONS[observation["direction"]]]
    if ask is not None:
        held = ask("carrying")
        own = [tuple(ask("agent_pos")), *own, f"{held.color} {held.type}" if held else "nothing"]
    if not isinstance(mission := observation["mission"], str):  # a wrapper numbered its words
        mission = ask("mission") if ask else " ".join(VOCABULARY[word] for word in mission)
    phrases = [*PHRASE.findall(mission), *[[""] * len(WORDS)] * PHRASES][:PHRASES]
    cells = observation["image"].reshape(-1, 3).tolist()
    if image.low.min() < 0:  # SymbolicObsWrapper's cells are x, y and a kind, or -1 for none
        return [*own, *chain(*phrases), *(IDX_TO_OBJECT.get(kind, "empty") for *_, kind in cells)]
    return [*own, *chain(*phrases), *starmap(_name, cells)]
