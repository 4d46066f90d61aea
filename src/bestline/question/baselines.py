"""The classical answer that suits the rows and the link, to stand beside bestline's."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from bestline.basics.errors import InputError, require_between
from bestline.data.observations import Observations
from bestline.question.classical import LeastSquares, at_the_least
from bestline.question.curve import Curve
from bestline.question.formula import Terms
from bestline.question.links import Link
from bestline.question.separation import separation
from bestline.question.summary import summary_table


@dataclass(frozen=True)
class Classical:
    """Least squares or a GLM, fitted straight to the rows.

    Attributes:
        name: The method.
        errors: The kind of standard errors.
        coefficients: The estimates, by term.
    """

    name: str
    errors: str
    coefficients: pd.Series
    _summary: Callable[[float], pd.DataFrame]

    def summary(self, level: float = 0.95) -> pd.DataFrame:
        """Each term's `mean`, `sd`, `lower` and `upper`."""
        return self._summary(level)

    def __repr__(self) -> str:
        return f"{self.name}, with {self.errors} errors\n{self.summary()}"


def classical(seen: Observations, formula: Terms, link: Link | None, weights: np.ndarray | None = None) -> Classical:
    """`weights` are sampling weights, in the order of `seen`."""
    weighted = "weighted " * (weights is not None)
    if weights is not None:
        seen, weights = seen.take(np.flatnonzero(weights)), weights[weights > 0]
    if not link and not {"group", "time"} & seen.by_row.keys():
        found = LeastSquares(seen, formula, 0, weights)
        return Classical(f"{weighted}least squares", "HC3", found.coefficients, partial(found.summary, errors="hc3"))
    from statsmodels.genmod import families
    from statsmodels.genmod.generalized_linear_model import GLM

    seen, even = seen.sorted, np.ones(len(seen)) if weights is None else weights[seen.order] / weights.mean()
    formula = at_the_least(formula, seen, even) if isinstance(formula, Curve) else formula
    solver = formula.solver(seen.rows, even / len(seen), "the data")
    errors, options, freedom = _errors(seen, link, solver.basis, is_weighted=bool(weighted))
    if link and (seen.y.min() < 0 or seen.y.max() > link.upper or separation(seen, solver.basis, "")):
        raise InputError(f"These rows have no {link.name} GLM: they are out of its range, or separated.")
    family, name = families.Gaussian(), "least squares"
    if link:
        family, name = getattr(families, link.family)(getattr(families.links, link.function)()), link.glm
    sizes, known = even * (seen.by_row.get("size", 1) if link else 1), formula.known(seen.rows, "the data")
    try:
        with warnings.catch_warnings(action="ignore"):  # Whether it converged is checked below.
            fitted = GLM(seen.y, solver.basis, family, offset=known, var_weights=sizes).fit(
                tol_criterion="params", rtol=1e-9, **options
            )
    except (ValueError, np.linalg.LinAlgError, ZeroDivisionError) as error:
        raise InputError(f"The classical fit failed: {error}") from error
    if not fitted.converged or fitted.df_resid < 1:
        raise InputError("The rows do not determine the classical fit.")
    variance = np.einsum("tk,kl,tl->t", solver.to_terms, fitted.cov_params(), solver.to_terms)
    mean, sd = solver.to_terms @ fitted.params, np.sqrt(variance.clip(0))
    mean = formula.point if isinstance(formula, Curve) else mean  # The tangent has no term for a fixed coefficient.
    return Classical(
        weighted + name, errors, pd.Series(mean, formula.terms), partial(_summary, formula.terms, mean, sd, freedom)
    )


def _errors(
    seen: Observations, link: Link | None, terms: np.ndarray, *, is_weighted: bool
) -> tuple[str, dict[str, Any], float]:
    """Their name, statsmodels' options for them, and their degrees of freedom."""
    if "group" in seen.by_row:
        options = {"cov_type": "cluster", "cov_kwds": {"groups": seen.by_row["group"].astype(int)}}
        return "cluster-robust", options, len(np.unique(seen.by_row["group"])) - 1
    if "time" in seen.by_row:
        return "Newey-West", *_newey_west(seen.by_row["time"], terms)
    if link and (link.family, seen.structure.family) == ("Binomial", "binomial") and not is_weighted:
        return "Wald", {}, np.inf
    return "HC0", {"cov_type": "HC0"}, np.inf


def _newey_west(time: np.ndarray, terms: np.ndarray) -> tuple[dict[str, Any], float]:
    """Lags count distinct times, and the scores at one time are summed, as by Driscoll and Kraay."""
    times, first, step = np.unique(time, return_index=True, return_inverse=True)
    freedom = np.inf
    if len(times) < len(time):
        # Each term that varies only with time uses up one of the times, however many rows they have.
        freedom = len(times) - terms.shape[1] + np.linalg.matrix_rank(terms - terms[first[step]], 1e-6)
    if freedom < 1 or len(times) < 2:
        raise InputError("There are too few distinct times for Newey-West errors.")
    lags = int(4 * (len(times) / 100) ** (2 / 9))  # Newey and West's own rule.
    options = {"time": step, "maxlags": lags, "use_correction": "cluster"}
    return {"cov_type": "hac-groupsum", "cov_kwds": options}, freedom


def _summary(terms: list[str], mean: np.ndarray, sd: np.ndarray, freedom: float, level: float) -> pd.DataFrame:
    half = sd * special.stdtrit(min(freedom, 1e12), (1 + require_between("level", level, 0, 1)) / 2)
    return summary_table(terms, mean, sd, mean - half, mean + half)
