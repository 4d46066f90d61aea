"""Colours, panels and labels that all figures share."""

import io
from typing import Any

from matplotlib.figure import Figure

# Okabe and Ito's palette, which colour-blind readers can tell apart.
BLUE, ORANGE, GREEN, PURPLE, GREY = "#0072B2", "#D55E00", "#009E73", "#CC79A7", "#555555"


class _NotebookFigure(Figure):
    """Shows in a notebook without pyplot, which would keep every figure alive."""

    def _repr_png_(self) -> bytes:
        return png(self)


def png(figure: Figure, dpi: int = 110) -> bytes:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=dpi, bbox_inches="tight")
    return buffer.getvalue()


def literal(text: Any) -> str:
    """Users' text as a label: matplotlib would read dollar signs as mathematics."""
    text = str(text)
    return (text if len(text) <= 48 else text[:47] + "…").replace("$", r"\$")


def panels(count: int, columns: int = 2, height: float = 3.2) -> tuple[Figure, list[Any]]:
    columns = min(count, columns)
    rows = -(-count // columns)
    size = (7.0, 4.2) if count == 1 else (max(4.2 * min(columns, 2), 3.3 * columns), height * rows + 0.5)
    figure = _NotebookFigure(figsize=size, layout="constrained")
    axes = [figure.add_subplot(rows, columns, k + 1) for k in range(count)]
    for axis in axes:
        axis.spines[["top", "right"]].set_visible(False)
    return figure, axes


def legend(figure: Figure) -> Figure:
    """One legend below all panels."""
    entries = {label: handle for axis in figure.axes for handle, label in zip(*axis.get_legend_handles_labels())}
    figure.legend(entries.values(), entries, loc="outside lower center", ncols=3, frameon=False, fontsize=9)
    return figure
