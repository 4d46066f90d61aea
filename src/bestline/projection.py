"""Project many times: the posterior over f, seen through a formula."""

import os
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bestline.classical import LeastSquares
from bestline.coefficients import Coefficients
from bestline.errors import InputError
from bestline.gaussian.landmarks import chunks, compress
from bestline.gaussian.posterior import square_root
from bestline.question import Quadrature, Question
from bestline.refinement import converged_rule
from bestline.threads import single_blas_thread

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from bestline.fitting import Fit

# Of samples of 25 from a normal target itself, 4% leave more than this beyond their range.
BEYOND_DATA_WARNING = 0.4


class Projection(Coefficients):
    """The posterior of a formula's best coefficients over a target. Get one from `Fit.project`.

    Attributes:
        terms: The formula's terms, in order.
    """

    @single_blas_thread
    def __init__(self, fit: "Fit", question: Question) -> None:
        self._fit, self._question, self.terms = fit, question, question.formula.terms
        posterior = fit._posterior
        self._rule, self._quadrature_error = converged_rule(question, posterior, lambda rule: (rule.x, rule.operator))
        self._functional = compress(posterior, self._rule.x, self._rule.operator)
        self._distribution = self._functional.mixture(posterior, np.arange(posterior.count))

    @cached_property
    @single_blas_thread
    def draws(self) -> Any:
        """Weighted least squares on each draw of f: a DataArray (chain, draw, term)."""
        settings, functional = self._fit._settings, self._functional
        rng = settings.rng("projection")
        values = self._fit._posterior.sample(functional.x, functional.operator, settings.total, rng) + functional.offset
        if functional.remainder.any():
            root = square_root(functional.remainder)
            values += rng.standard_normal((len(values), len(root))) @ root
        return self._as_draws(values, settings.chains)

    @cached_property
    @single_blas_thread
    def explained(self) -> float:
        """The share of f's variance over the target that the formula explains; negative if worse than a constant."""
        posterior, rule, weights = self._fit._posterior, self._rule, self._rule.nodes.weights
        probes = posterior.spread(40 if len(weights) < 5000 else 8)
        parts = [posterior.pointwise(rule.x[part], probes) for part in chunks(len(weights))]
        means, doubt = np.hstack([p.means for p in parts]), np.hstack([p.variances for p in parts]) @ weights
        # Doubt about f counts towards its variance, and towards the misfit unless the formula can absorb it.
        functional = compress(posterior, rule.x, np.vstack([weights, rule.solver.basis.T * weights]))
        absorbed = functional.mixture(posterior, probes).variances
        misfit = rule.solver.residuals(means) ** 2 @ weights + np.maximum(doubt - absorbed[:, 1:].sum(axis=1), 0)
        variance = (means - (means @ weights)[:, None]) ** 2 @ weights + np.maximum(doubt - absorbed[:, 0], 0)
        return float(np.median(1 - misfit / variance)) if len(weights) > 1 and variance.all() else 1.0

    @property
    def _fine_rule(self) -> Quadrature:
        """A rule can be exact for f and still too coarse to place the target's or the data's edges."""
        is_fine = len(self._rule.x) > 200 or not self._question.target.can_refine
        return self._rule if is_fine else self._question.quadrature(3)

    @cached_property
    def beyond_data(self) -> float:
        """The largest share of a coefficient's weight that lies on inputs outside the observed ranges."""
        shares = self._question.share_beyond_data(self._fine_rule)
        return float(shares[self._question.formula.has_intercept and len(shares) > 1 :].max())

    @cached_property
    def warnings(self) -> list[str]:
        """Sentences on why the answer may not be trusted, the fit's own included."""
        found = list(self._fit.warnings)
        if self.beyond_data > BEYOND_DATA_WARNING:
            found.append(
                f"{self.beyond_data:.0%} of the answer rests on inputs beyond the data, where only the model's "
                "assumptions speak. Measure there, or narrow the target."
            )
        if self._quadrature_error > 0.1:
            found.append(
                f"Averaging over the target is only accurate to {self._quadrature_error:.1f} posterior sd, because "
                "f or a term varies too quickly. Give the target as rows."
            )
        return found

    @cached_property
    def least_squares(self) -> LeastSquares | None:
        """The same formula fitted straight to the rows, or None where they cannot determine it."""
        try:
            return LeastSquares(self._question.observations, self._question.formula.text)
        except InputError:
            return None

    def average_derivative(self, level: float = 0.95) -> pd.DataFrame:
        """The mean of ∂f/∂x over the target, for each numeric input. It is not in general the best slope."""
        from bestline.derivative import average_derivative

        return average_derivative(self, level)

    def suggest(self, k: int = 1, *, candidates: Any = None) -> pd.DataFrame:
        """The next `k` inputs to measure, with the coefficients' expected `narrowing` after each.

        `candidates` is a table of the inputs that can be measured; by default, the target's and the data's.
        """
        from bestline.suggestions import suggest

        return suggest(self, k, candidates)

    def check(self) -> pd.DataFrame:
        """The draws against the closed form, laid out like `Fit.check`."""
        from bestline.checks import check_projection

        return check_projection(self)

    def sensitivity(self) -> pd.DataFrame:
        """How far each coefficient moves when the hyperpriors, or the likelihood, are raised to a power."""
        from bestline.sensitivity import sensitivity

        return sensitivity(self)

    def plot(self, kind: str = "projection") -> "Figure":
        """One of: projection, remainder, coefficients, shift."""
        from bestline.plots import plot_projection

        return plot_projection(self, kind)

    def report(self, path: str | os.PathLike[str]) -> None:
        """Write one self-contained HTML page."""
        from bestline.report import write_report

        write_report(self, path)

    def __repr__(self) -> str:
        from bestline.text import describe

        return describe(self)

    def _repr_html_(self) -> str:
        from bestline.report import notebook_view

        return notebook_view(self)
