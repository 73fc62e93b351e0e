"""FlexiBiT as a proposal: it guesses plans, and importance weights correct its guesses.

A plan becomes a trajectory like any other. The state is one factor for each place in the list, and
after its last move the plan says "stop" until the end, so its outcome is the last state.
"""

from __future__ import annotations

import math
import random
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from ..data.schema import Factor, Schema
from ..data.snippets import Snippets
from ..data.trajectories import Trajectories
from ..predictor import Predictor, draw_index
from ..queries.filling import beliefs_at
from .language.choices import Handler, running
from .language.posterior import Estimate, NotFound, Posterior, effective_size, tally
from .listworld import ListWorld
from .problem import Problem

STOP = ("stop", None)
DOUBT = 0.02  # the share of each guess that is left to the prior, so that no plan is ruled out


def schema_for(world: ListWorld, longest: int) -> Schema:
    places = [Factor(f"place_{i}", "state", ("", *world.symbols)) for i in range(longest)]
    move = Factor("move", "action", (*world.moves(" " * longest).items, STOP))
    return Schema((*places, move), rewards=False)


def _tokens(world: ListWorld, state: str, places: int) -> list[int]:
    return [world.symbols.find(symbol) + 1 for symbol in state[:places].ljust(places, "\0")]


def random_plans(
    world: ListWorld, draws: int, *, symbols: int = 4, held_out: Collection[str] = (), seed: int = 0
) -> Trajectories:
    """Plans from the prior for targets of that many symbols, less any that meet a held-out list.

    Most random plans end in a very short list, so those are thinned out. Choosing plans by their
    outcome leaves P(moves | outcome) as it was.
    """
    problem, rng = Problem.of(world, world.symbols[0] * symbols, weight=0), random.Random(seed)
    longest = problem.lengths[-1]
    schema = schema_for(world, longest)
    index = {move: i for i, move in enumerate(schema.actions[0].labels or ())}
    episodes = []
    with running(Handler(rng.random)):
        for _ in range(draws):
            moves, end = problem.model()
            if rng.random() < 4.0 ** (len(end) - symbols):
                states, padded = [world.start], (*moves, *[STOP] * (longest + 1 - len(moves)))
                for move in padded[:-1]:
                    states.append(states[-1] if move == STOP else world.apply(states[-1], move))
                if not any(state in held_out for state in states):
                    steps = zip(states, padded, strict=True)
                    episodes.append([[*_tokens(world, s, longest), index[m]] for s, m in steps])
    tokens = np.array(episodes, float)
    return Trajectories.from_padded(schema, tokens)


def _prior(problem: Problem, state: str, t: int) -> dict[Any, float]:
    """The prior, one decision at a time: stop here, or else make a move."""
    stop = (t in problem.lengths) / sum(length >= t for length in problem.lengths)
    moves = problem.options(state).by_item  # type: ignore[union-attr]
    return {move: (1 - stop) * p for move, p in moves.items()} | {STOP: stop}


def importance(
    problem: Problem, model: Predictor, samples: int, replicates: int, seed: int
) -> Posterior:
    """Draw plans from the model, and weigh each by prior * score / proposal."""
    world, longest = problem.world, model.context - 1
    if not isinstance(world, ListWorld):
        raise TypeError("A learned proposal works in a ListWorld only")
    model.schema.check_matches(schema_for(world, longest), "this list world")
    if len(problem.target) > longest:
        raise ValueError(
            f"This model knows lists of up to {longest} symbols, and the target has "
            f"{len(problem.target)}. Use method='smc'."
        )
    rng, labels = np.random.default_rng(seed), model.schema.actions[0].labels or ()
    tokens = np.full((samples, model.context, longest + 1), np.nan)
    tokens[:, longest, :longest] = _tokens(world, problem.target, longest)
    plans: list[tuple[Any, ...]] = [()] * samples
    states, log_weights, rows = [world.start] * samples, np.zeros(samples), list(range(samples))
    for t in range(problem.lengths[-1] + 1):
        if not rows:
            break
        priors = [_prior(problem, states[row], t) for row in rows]
        moves = list(dict.fromkeys([*labels, *(move for prior in priors for move in prior)]))
        prior = np.array([[each.get(move, 0) for move in moves] for each in priors])
        guess = prior  # past the model's context, nothing better is known
        if t < longest:
            tokens[rows, t, :longest] = [_tokens(world, states[row], longest) for row in rows]
            guess = _guess(model, tokens[rows], t, prior)
        picked = draw_index(guess, rng)
        log_weights[rows] += np.log(_at(prior, picked) / _at(guess, picked))
        if t < longest:
            tokens[rows, t, -1] = np.where(picked < len(labels), picked, np.nan)
        going = [(row, moves[i]) for row, i in zip(rows, picked, strict=True) if moves[i] != STOP]
        for row, move in going:
            plans[row], states[row] = (*plans[row], move), world.apply(states[row], move)
        rows = [row for row, _ in going]
    log_weights += np.array([problem.score(state) for state in states])
    if log_weights.max() == -math.inf:
        raise NotFound(f"None of {samples:,} proposals hit {problem.target!r}. Use method='smc'.")
    ends, estimates = list(zip(plans, states, strict=True)), []
    for part in np.array_split(np.arange(samples), min(replicates, samples)):
        weights = log_weights[part] - math.log(len(part))
        estimates.append(
            Estimate(*tally((ends[i] for i in part), weights), effective_size(weights))
        )
    hits = float(np.mean([problem.hits(state) for state in states]))
    return Posterior("importance", estimates, {"proposals": samples, "hit rate": hits})


def _guess(model: Predictor, tokens: np.ndarray, t: int, prior: np.ndarray) -> np.ndarray:
    """The model's next move, ``[B, moves]``, kept to those that the prior allows."""
    (belief,) = beliefs_at(
        model, Snippets.of(tokens), np.full(len(tokens), t), [len(model.schema.states)]
    )
    belief = np.pad(belief + 1e-12, [(0, 0), (0, prior.shape[1] - belief.shape[1])]) * (prior > 0)
    return (1 - DOUBT) * belief / belief.sum(1, keepdims=True) + DOUBT * prior


def _at(table: np.ndarray, columns: Sequence[int] | np.ndarray) -> np.ndarray:
    return table[np.arange(len(table)), columns]
