"""Colours, panels and labels that all figures share."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from bestline.basics.errors import InputError

# Okabe and Ito's palette, which colour-blind readers can tell apart.
BLUE, ORANGE, GREEN, PURPLE, GREY = "#0072B2", "#D55E00", "#009E73", "#CC79A7", "#555555"
LEVELS = (BLUE, ORANGE, GREEN, PURPLE, "#E69F00", "#56B4E9", "black")
_USERS: ContextVar[Any] = ContextVar("the user's axes", default=None)


class _NotebookFigure(Figure):
    """Shows in a notebook without pyplot, which would keep every figure alive."""

    def _repr_png_(self) -> bytes:
        return png(self)


def png(figure: Figure, dpi: int = 110) -> bytes:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=dpi)
    return buffer.getvalue()


def literal(text: Any) -> str:
    """Users' text as a label: matplotlib would read dollar signs as mathematics."""
    text = str(text)
    return (text if len(text) <= 48 else text[:47] + "…").replace("$", r"\$")


@contextmanager
def drawing_on(axis: Any) -> Iterator[None]:
    """Within this, a plot of one panel goes on the user's axes, if there are any."""
    if not isinstance(axis, Axes | None):
        raise InputError(f"ax must be one of matplotlib's axes, not {type(axis).__name__}.")
    token = _USERS.set(axis)
    try:
        yield
    finally:
        _USERS.reset(token)


def users_axis(count: int) -> Any:
    if (axis := _USERS.get()) and count > 1:
        raise InputError(f"This plot has {count} panels, so it cannot go on one ax. Leave ax out.")
    return axis


def panels(count: int, columns: int = 2, height: float = 3.2) -> tuple[Figure, list[Any]]:
    if axis := users_axis(count):
        return axis.figure, [axis]
    columns = min(count, columns)
    rows = -(-count // columns)
    size = (7.0, 4.2) if count == 1 else (max(4.2 * min(columns, 2), 3.3 * columns), height * rows + 0.5)
    figure = _NotebookFigure(figsize=size, layout="constrained")
    axes = [figure.add_subplot(rows, columns, k + 1) for k in range(count)]
    for axis in axes:
        axis.spines[["top", "right"]].set_visible(False)
    return figure, axes


def legend(figure: Figure) -> Figure:
    """One legend below all panels, or within the user's axes."""
    axes = own.get_shared_x_axes().get_siblings(own) if (own := _USERS.get()) else figure.axes
    entries = {label: handle for axis in axes for handle, label in zip(*axis.get_legend_handles_labels())}
    if own:
        # The foot of a panel is for the target.
        own.legend(entries.values(), entries, frameon=False, fontsize="small", bbox_to_anchor=(0, 0.15, 1, 0.85))
    else:
        # A column takes an inch for each 14 letters, and half an inch more.
        columns = int(figure.get_figwidth() / (0.5 + max(map(len, entries), default=0) / 14))
        options: dict[str, Any] = {
            "loc": "outside lower center",
            "ncols": min(max(columns, 1), 3),
            "frameon": False,
            "fontsize": 9,
        }
        figure.legend(entries.values(), entries, **options)
    return figure
