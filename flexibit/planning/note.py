"""The two programs of "Sequential Planning as Inference", in Python."""

from rapidfuzz.distance.Indel import distance

from .language.choices import Program, condition, factor, random_integer, uniform_draw
from .listworld import Move, apply_move

KINDS = ("push",), ("push", "pop"), ("push", "pop", "swap")


def sample_move(state: str) -> Move:
    kind = uniform_draw(KINDS[2 if len(state) >= 2 else len(state)])
    if kind == "push":
        return kind, uniform_draw("abcde")
    if kind == "swap":
        return kind, random_integer(len(state) - 1)
    return kind, None


def sample_moves(state: str, n: int) -> list[Move]:
    moves = []
    for _ in range(n):
        move = sample_move(state)
        state = apply_move(state, move)
        moves.append(move)
    return moves


def apply_moves(state: str, moves: list[Move]) -> str:
    for move in moves:
        state = apply_move(state, move)
    return state


def hard_model(target: str) -> Program:
    def model() -> list[Move]:
        i = random_integer(len(target) * 2)
        moves = sample_moves("", i)
        final_state = apply_moves("", moves)
        condition(final_state == target)
        return moves

    return model


def soft_model(target: str, weight: float = 10) -> Program:
    def model() -> list[Move]:
        i = random_integer(len(target) * 2)
        moves = sample_moves("", i)
        final_state = apply_moves("", moves)
        factor(-weight * distance(final_state, target))
        return moves

    return model
