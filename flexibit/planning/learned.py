"""FlexiBiT as a proposal: it guesses plans, and importance weights correct its guesses.

A plan becomes a trajectory like any other. The state is one factor for each place in the list, and
after its last move the plan says "stop" until the end, so its outcome is the last state.
"""

import math
import random
from collections.abc import Collection
from itertools import accumulate

import numpy as np

from ..data.schema import Factor, Schema
from ..data.snippets import Snippets
from ..data.trajectories import Trajectories
from ..predictor import Predictor, draw_index
from .language.choices import Handler, running
from .language.posterior import Estimate, weigh
from .language.progress import counted
from .listworld import ListWorld
from .problem import Moves, Problem

STOP = ("stop", None)
BATCH = 1024  # the most questions that the model is asked at once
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
        for _ in counted(draws, "plans drawn"):
            moves, end = problem.model()
            states = accumulate(moves, world.apply, initial=world.start)
            if rng.random() < 4.0 ** (len(end) - symbols):
                steps = [*zip(states, (*moves, STOP), strict=True)]
                steps += steps[-1:] * (longest - len(moves))
                if not any(state in held_out for state, _ in steps):
                    episodes.append([[*_tokens(world, s, longest), index[m]] for s, m in steps])
    return Trajectories.from_padded(schema, np.array(episodes, float))


def importance(
    problem: Problem, model: Predictor, samples: int, replicates: int, seed: int
) -> list[Estimate]:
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
    moves = [*dict.fromkeys(labels + world.moves(world.start + " " * problem.lengths[-1]).items)]
    tokens = np.full((samples, model.context, longest + 1), np.nan)
    tokens[:, longest, :longest] = _tokens(world, problem.target, longest)
    plans: list[Moves] = [()] * samples
    states, log_weights, rows = [world.start] * samples, np.zeros(samples), list(range(samples))
    for t in counted(problem.lengths[-1] + 1, "moves"):
        # The prior, one decision at a time: stop here, or else make a move.
        stop = (t in problem.lengths) / sum(length >= t for length in problem.lengths)
        priors = (problem.prior(states[row]) for row in rows)
        guess = prior = (1 - stop) * np.array([[p.get(move, 0) for move in moves] for p in priors])
        prior[:, moves.index(STOP)] = stop
        if t < longest:  # past the model's context, nothing better than the prior is known
            tokens[rows, t, :longest] = [_tokens(world, states[row], longest) for row in rows]
            guess = _guess(model, tokens[rows], t, prior)
        picked, each = draw_index(guess, rng), range(len(rows))
        log_weights[rows] += np.log(prior[each, picked] / guess[each, picked])
        if t < longest:
            tokens[rows, t, -1] = np.where(picked < len(labels), picked, np.nan)
        going = {row: moves[i] for row, i in zip(rows, picked, strict=True) if moves[i] != STOP}
        for row, move in going.items():
            plans[row], states[row] = (*plans[row], move), world.apply(states[row], move)
        if not (rows := list(going)):
            break
    logs = (log_weights + [*map(problem.score, states)]).tolist()
    facts = {"proposals": samples, "hit rate": sum(map(problem.hits, states)) / samples}
    parts = np.array_split(np.arange(samples), min(replicates, samples))
    return [weigh([(plans[i], logs[i] - math.log(len(p)), i) for i in p], facts) for p in parts]


def _guess(model: Predictor, tokens: np.ndarray, t: int, prior: np.ndarray) -> np.ndarray:
    """The model's next move, ``[B, moves]``, kept to those that the prior allows."""
    questions, which = Snippets.of(tokens).distinct()
    parts = (questions[first : first + BATCH] for first in range(0, len(questions), BATCH))
    belief = np.concatenate([model.predict(part)["move"][:, t] for part in parts])[which]
    belief = np.pad(belief + 1e-12, [(0, 0), (0, prior.shape[1] - belief.shape[1])]) * (prior > 0)
    return (1 - DOUBT) * belief / belief.sum(1, keepdims=True) + DOUBT * prior
