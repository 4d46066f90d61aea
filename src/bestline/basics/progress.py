"""Show that slow work without steps to count, such as compiling, is going on."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from threading import Event, Thread

from tqdm import tqdm

_NAMES: ContextVar[list[str]] = ContextVar("the work under way, outermost first")


@contextmanager
def step(what: str) -> Iterator[None]:
    """Any clock that is running goes by this name meanwhile."""
    (names := _NAMES.get([])).append(what)
    try:
        yield
    finally:
        names.pop()


@contextmanager
def working(what: str, is_shown: bool) -> Iterator[None]:
    """A clock on standard error, once a second has passed."""
    done, names = Event(), [what]

    def tick() -> None:
        if not done.wait(1):
            with tqdm(desc=names[-1], bar_format="{desc}: {elapsed}", file=sys.stderr, leave=False) as clock:
                while not done.wait(1):
                    clock.set_description_str(names[-1])

    ticker, token = Thread(target=tick, daemon=True), _NAMES.set(names)
    if is_shown:
        ticker.start()
    try:
        yield
    finally:
        _NAMES.reset(token)
        done.set()
        if is_shown:
            ticker.join()
