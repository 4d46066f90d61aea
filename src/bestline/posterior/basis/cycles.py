"""f with its cycles left out, on the link's scale: the trend that they lie on."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bestline.basics.batches import chunks
from bestline.basics.errors import InputError
from bestline.linalg.mixture import Mixture
from bestline.posterior.basis.posterior import BasisPosterior
from bestline.posterior.contracts import Posterior
from bestline.posterior.debiasing import Debiasing
from bestline.question.linear import Solver
from bestline.question.question import Quadrature
from bestline.terms.season import Season
from bestline.terms.term_list import TermList

_DRAWS = 100


def cyclic_columns(posterior: Posterior) -> list[int]:
    """Those along which f has a cycle that can be left out."""
    if not isinstance(posterior, BasisPosterior) or not isinstance(posterior.design.curve, TermList):
        return []
    return [column for column, _ in posterior.design.curve.cycles]


@dataclass(eq=False)
class WithoutCycles(Posterior):
    whole: BasisPosterior
    direct_points = np.inf
    is_parametric = True

    @classmethod
    def of(cls, posterior: Posterior) -> Posterior:
        if isinstance(posterior, BasisPosterior) and cyclic_columns(posterior):
            return cls(posterior)
        if isinstance(posterior, BasisPosterior) and posterior.design.curve.cycles:
            raise InputError(
                "This saved fit does not keep its cycles apart. Fit its rows again: they are in Fit.table."
            )
        return posterior

    def __post_init__(self) -> None:
        whole = self.whole
        self.observations, self.count = whole.observations, whole.count
        self._positions = whole.design.curve.positions(Season)
        weights = whole.point["weights"].copy()
        weights[:, self._positions] = 0
        self.trend = replace(whole, point=whole.point | {"weights": weights})

    @property
    def is_correctable(self) -> bool:
        return self.whole.is_correctable

    @cached_property
    def corrected(self) -> "WithoutCycles":
        return self if self.whole.correction else WithoutCycles(self.whole.corrected)

    def draw(self, x: np.ndarray, draws: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return self.trend.draw(x, draws, rng)

    def mapped(self, x: np.ndarray, operator: np.ndarray, draws: np.ndarray) -> Mixture:
        return self.trend.mapped(x, operator, draws)

    def measurements(self, x: np.ndarray, draws: np.ndarray, f: Mixture, replicates: int = 1) -> Mixture:
        return self.trend.measurements(x, draws, f, replicates)

    def cycles_at(self, x: np.ndarray) -> np.ndarray:
        """The mean of what they add to f."""
        draws = self.spread(_DRAWS)
        parts = (x[part] for part in chunks(len(x)))
        return np.hstack([self.whole.pointwise(at, draws).mean - self.pointwise(at, draws).mean for at in parts])

    def is_debiased(self, rule: Quadrature, terms: Solver | None) -> bool:
        return self.whole.is_debiased(rule, terms)

    def debiasing(self, rule: Quadrature, terms: Solver | None, sampling: np.ndarray | None = None) -> Debiasing | None:
        if not (debiaser := self.whole.debiaser(sampling)):
            return None
        debiasing = debiaser(rule.x, rule.operator, terms, without=self._positions)
        response = self.observations.y if debiasing.response is None else debiasing.response
        return replace(debiasing, response=response - self.cycles_at(self.observations.x))
