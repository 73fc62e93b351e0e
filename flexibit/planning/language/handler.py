"""The handler, which runs a model and answers its random choices and factors.

This is an effect handler, as in Pyro. The plain one samples from the prior, and each method in the
chapter *Planning as inference* overrides how it chooses, or when it stops.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from .distributions import Options, pick
from .values import frozen

Program = Callable[[], Any]
"""A model: a function of no arguments, whose only randomness is the choices that it asks for."""
STOPPED = object()
"""The value of a run that was ended early."""


class Stop(BaseException):
    """Ends a run early. It is no ``Exception``, so that a model's own ``except`` lets it by."""

    handler: Handler | None = None  # the one whose run is to end, by default the innermost


class Handler:
    """Runs a model forwards, drawing each choice from its prior.

    Attributes:
        random: gives uniform random numbers.
        score: the log weight of the present run.
        enclosing: the handlers of the models around this one, if ``infer`` is nested.
        memory: what ``mem`` has drawn in the present run, or in the runs around it.
        drawn_inside: the keys for which a model nested in this run drew a value of its own.
        samples_prior: whether ``choose`` is this class's own. A uniform choice can then skip the
            call, which is much of the time that rejection takes.
    """

    def __init__(self, random: Callable[[], float]) -> None:
        self.random = random
        self.score = 0.0
        self.samples_prior = type(self).choose is Handler.choose
        self.enclosing: tuple[Handler, ...] = ()
        self.outer_memory: dict[Any, Any] = {}
        if in_a_model():
            outer = current_handler()
            self.enclosing = (*outer.enclosing, outer)
            self.outer_memory = outer.memory
        self.memory: dict[Any, Any] = self.outer_memory
        self.drawn_inside: set[Any] = set()

    def run(self, model: Program) -> Any:
        """The value of one run, or ``STOPPED``. Its log weight is left in ``score``."""
        self.score = 0.0
        self.memory = self.outer_memory.copy()
        self.drawn_inside.clear()
        try:
            return frozen(model())
        except Stop as stop:
            if stop.handler and stop.handler is not self:
                raise
            return STOPPED

    def choose(self, options: Options) -> int:
        """The index of the option that the model is to take."""
        return pick(self.random(), options)

    def factor(self, score: float) -> None:
        self.score += score

    def credit(self, score: float) -> None:
        """Only SMC has a use for partial credit."""


class _NoHandler:
    """Stands in outside a model, so that no choice has to check whether it is inside one."""

    def __getattr__(self, *_: Any) -> Any:
        raise RuntimeError("A random choice or a factor works only inside a model, under infer()")

    __setattr__ = __getattr__


_handler: ContextVar[Any] = ContextVar("handler", default=_NoHandler())  # noqa: B039
current_handler: Callable[[], Handler] = _handler.get


def in_a_model() -> bool:
    return isinstance(current_handler(), Handler)


@contextmanager
def running(handler: Handler) -> Iterator[None]:
    """Send this block's choices to the handler."""
    token = _handler.set(handler)
    try:
        yield
    finally:
        _handler.reset(token)


def call_in_outer_run(outer: Handler, function: Program) -> Any:
    """Call a function from a nested model as if the outer one had: its choices are that run's."""
    try:
        with running(outer):
            return function()
    except Stop as stop:
        stop.handler = stop.handler or outer
        raise
