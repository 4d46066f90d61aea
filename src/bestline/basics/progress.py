"""Show that slow work without steps to count, such as compiling, is going on."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from threading import Event, Thread

from tqdm import tqdm


@contextmanager
def working(what: str, is_shown: bool) -> Iterator[None]:
    """A clock on standard error, once a second has passed."""
    done = Event()

    def tick() -> None:
        if not done.wait(1):
            with tqdm(desc=what, bar_format="{desc}: {elapsed}", file=sys.stderr, leave=False, initial=1) as clock:
                while not done.wait(1):
                    clock.refresh()

    ticker = Thread(target=tick, daemon=True)
    if is_shown:
        ticker.start()
    try:
        yield
    finally:
        done.set()
        if is_shown:
            ticker.join()
