"""What rows share: random effects that add to the curve on the link's scale."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any

import numpy as np

from bestline.terms.variables import Arrays, Labels


class Effect(ABC):
    """Effect j is normal about a multiple of the one `lag[j]` before it. Row i adds `loadings[i]` times those from
    `first[i]` on.

    `xp` is PyTensor or NumPy, `hyper` has the hyperparameters on the link's scale, and `growth` is the factor by which
    the noise's size differs from its usual one. NumPy's may all have draws on a leading axis in `variance`.
    """

    name: str
    lag: np.ndarray
    first: np.ndarray
    loadings: np.ndarray
    # Rows with different labels share none of it, or little.
    clusters: np.ndarray
    # Whether its draws are kept. Only one grouping can be integrated out, and the others must then be known.
    is_kept = False
    # Whatever changes its graph, other than its arrays.
    form: tuple = ()

    @abstractmethod
    def declare(self, arrays: Arrays, units: Mapping[str, Any]) -> dict[str, Any]:
        """Add its hyperparameters to the current PyMC model, in any `units`. Returns `hyper`."""

    @abstractmethod
    def prior(self, xp: Any, arrays: Arrays, hyper: dict[str, Any], growth: Any) -> tuple[Any, Any]:
        """Each effect's sd and that multiple."""

    @abstractmethod
    def variance(self, xp: Any, loadings: Any, hyper: dict[str, Any], growth: Any) -> Any:
        """Of what a new row adds."""

    @abstractmethod
    def loadings_at(self, x: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def labels(self, columns: list[str]) -> Labels: ...

    @abstractmethod
    def units(self, unit: float) -> dict[str, Any]:
        """What takes each hyperparameter that has units to the user's."""

    def arrays(self) -> Arrays:
        arrays = {"lag": self.lag, "first": self.first, "loadings": self.loadings}
        return {f"{self.name}_{name}": values for name, values in arrays.items()}

    def at_rows(self, drawn: np.ndarray) -> np.ndarray:
        """What these effects add to each row. Any draws are on a leading axis."""
        return np.sum(self.loadings * drawn[..., self.first[:, None] + np.arange(self.loadings.shape[1])], axis=-1)

    def matrices(self, sd: np.ndarray, slope: np.ndarray) -> tuple[Any, Any]:
        """The sparse loadings, and the root of the prior precision, as `Covariance` takes them."""
        from scipy.sparse import csr_array

        rows, terms = self.loadings.shape
        each = np.arange(len(sd))
        columns = (self.first[:, None] + np.arange(terms)).ravel()
        starts = terms * np.arange(rows + 1)
        root = csr_array((np.r_[1 / sd, -slope / sd], (np.r_[each, each], np.r_[each, each - self.lag])))
        return csr_array((self.loadings.ravel(), columns, starts), (rows, len(sd))), root
