"""Interactions: products of the orthogonal polynomials of two or three inputs."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from bestline.terms.axes import SHARING, Places
from bestline.terms.base import Spectrum, Term, each


@dataclass(frozen=True)
class Interaction(Term):
    # Rows of three columns and then their orders. An order of 0 leaves that factor out.
    products: np.ndarray

    @property
    def size(self) -> int:
        return len(self.products)

    @property
    def labels(self) -> list[str]:
        return [
            " × ".join(f"{self.axes.labels[j]} {order}" for j, order in zip(row[:3], row[3:]) if order)
            for row in self.products.astype(int)
        ]

    @property
    def blocks(self) -> list[Any]:
        return [tuple(self.axes.owner[row[:3][row[3:] > 0]].tolist()) for row in self.products.astype(int)]

    @property
    def names(self) -> list[str]:
        """One for each set of inputs that interact."""
        return [" × ".join(self.axes.names[j] for j in inputs) for inputs in sorted(set(self.blocks))]

    @property
    def _is_cell(self) -> np.ndarray:
        """Whether each product is of categories alone."""
        is_category = np.bincount(self.axes.owner)[self.axes.owner] > 1
        return np.all(is_category[self.products[:, :3].astype(int)] | (self.products[:, 3:] == 0), axis=1)

    @property
    def cells(self) -> list[str]:
        return [label for label, is_cell in zip(self.labels, self._is_cell) if is_cell]

    def basis(self, places: Places) -> np.ndarray:
        highest = int(self.products[:, 3:].max(initial=0))
        return multiplied(self.axes.polynomials_at(places.positions, highest), self.products)

    def prior(self, pm: Any, unit: float, nonlinearity: Any) -> Spectrum:
        names = self.names
        interaction_size = pm.LogNormal("interaction_size", np.log(unit / len(names) ** SHARING) - 1.8, 1.4, names)
        interaction_decay = pm.LogNormal("interaction_decay", -0.3, 0.5, names)
        # Heavy tails, or one odd cell would be cheaper to explain as noise.
        cell_size = pm.LogNormal("cell_size", -0.5, 1.3, self.cells)
        return self.spectrum(interaction_size, interaction_decay, cell_size)

    def spectrum(self, interaction_size: Any, interaction_decay: Any, cell_size: Any = 1.0) -> Spectrum:
        """A product fades with each order by which its factors exceed lines."""
        blocks = self.blocks
        sets = sorted(set(blocks))
        own = np.array([sets.index(inputs) for inputs in blocks], int)
        excess = (self.products[:, 3:] - 1).clip(0).sum(axis=1)
        size = each(interaction_size, own)
        if self._is_cell.any():
            size *= each(cell_size, (np.cumsum(self._is_cell) - 1).clip(0)) ** (1.0 * self._is_cell)
        return Spectrum(size, each(interaction_decay, own) * excess)


def multiplied(polynomials: np.ndarray, products: np.ndarray) -> np.ndarray:
    table = products.astype(int)
    first, second, third = (polynomials[:, table[:, k], table[:, 3 + k]] for k in range(3))
    first *= second
    first *= third
    return first
