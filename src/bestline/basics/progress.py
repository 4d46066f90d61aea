"""Show that slow work is going on, by its name, and with the time left where it has parts to count."""

import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import wraps
from threading import Event, Thread
from time import monotonic
from typing import Any, cast

from tqdm import tqdm

# In seconds: how long work goes unshown, and between ticks.
_TICK = 1.0


@dataclass
class _Work:
    name: str
    is_counted: bool = False
    # By `monotonic`, once a counted part is done.
    expected_end: float | None = None

    def __str__(self) -> str:
        left = (self.expected_end or 0) - monotonic()
        return f"{self.name}, about {tqdm.format_interval(left)} left" if left >= 1 else self.name


_UNDER_WAY: ContextVar[list[_Work]] = ContextVar("the work under way, outermost first")


@contextmanager
def step(what: str) -> Iterator[None]:
    """Any clock that is running goes by this name meanwhile."""
    stack = _UNDER_WAY.get([])
    (stack).append(_Work(what))
    try:
        yield
    finally:
        stack.pop()


def counted[T](parts: Iterable[T]) -> Iterator[T]:
    """Parts of about equal cost that make up most of the current step, whose clock then says how long is left."""
    parts = list(parts)
    start = monotonic()
    work = _UNDER_WAY.get([_Work("")])[-1]
    if work.is_counted:  # Within one part of a longer count.
        yield from parts
        return
    work.is_counted = True
    try:
        for done, part in enumerate(parts, 1):
            yield part
            work.expected_end = start + (monotonic() - start) * len(parts) / done
    finally:
        work.is_counted, work.expected_end = False, None


@contextmanager
def working(what: str, is_shown: bool) -> Iterator[None]:
    """A clock on standard error, once a second has passed. Within other such work, it is a `step` of that."""
    if _UNDER_WAY.get(None) or not is_shown:
        with step(what):
            yield
        return
    done = Event()
    stack = [_Work(what)]
    start = monotonic()

    def line() -> str:
        return f"{tqdm.format_interval(monotonic() - start)} {stack[-1]}"

    def tick() -> None:
        if not done.wait(_TICK):
            with tqdm(desc=line(), bar_format="{desc}", file=sys.stderr, leave=False) as clock:
                while not done.wait(_TICK):
                    clock.set_description_str(line())

    ticker = Thread(target=tick, daemon=True)
    token = _UNDER_WAY.set(stack)
    ticker.start()
    try:
        yield
    finally:
        _UNDER_WAY.reset(token)
        done.set()
        ticker.join()


def clocked[F: Callable[..., Any]](what: str) -> Callable[[F], F]:
    """`working` around a method, of an object whose `_progress` says whether to show it."""

    def decorate(method: F) -> F:
        @wraps(method)
        def timed(self: Any, /, *args: Any, **kwargs: Any) -> Any:
            with working(what, self._progress):
                return method(self, *args, **kwargs)

        return cast(F, timed)

    return decorate
