"""Project draws of f that came from any other model."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bestline.api.coefficients import Coefficients
from bestline.basics.alerts import Alert
from bestline.basics.errors import InputError
from bestline.data.observations import observe
from bestline.data.tables import read_table
from bestline.formulas.syntax import mentioned, vet
from bestline.linalg.mixture import Empirical
from bestline.question.formula import Formula
from bestline.question.over import read_weights

_AXES = {"chain": 0, "draw": 1, "sample": 1, "iteration": 1, "row": 3}


class DrawnProjection(Coefficients):
    """Coefficients known only through their draws."""

    def __init__(self, terms: list[str], values: np.ndarray, chains: int) -> None:
        super().__init__(terms, Empirical.of(values))
        self._chains = chains
        self.warnings = list[Alert]()
        if len(values) < 400:
            message = f"There are only {len(values)} draws, so the intervals' ends are rough."
            self.warnings.append(Alert("few-draws", message))

    def _sampled(self) -> np.ndarray:
        return self._distribution.means.reshape(self._chains, -1, len(self.terms))

    def __repr__(self) -> str:
        return repr(self.summary())

    def _repr_html_(self) -> str:
        return self.summary().to_html()


def _rows_last(draws: Any, rows: int) -> np.ndarray:
    """The draws as numbers, turned by their labels if they have any."""
    labels = [draws.index.name, draws.columns.name] if isinstance(draws, pd.DataFrame) else getattr(draws, "dims", ())
    try:
        values = np.ma.filled(np.ma.asarray(draws, float), np.nan)
    except (TypeError, ValueError) as error:
        raise InputError("draws must be an array of numbers: (draw, row) or (chain, draw, row).") from error
    if not any(labels):
        return values
    # An axis is of chains, of draws or of rows; the last by its name, or else by not being one of the others.
    ranks = [_AXES.get(str(label).lower().removesuffix("s"), 2) for label in labels]
    if ranks.count(max(ranks)) > 1:
        fitting = [k for k, rank in enumerate(ranks) if rank == max(ranks) and values.shape[k] == rows]
        if len(fitting) != 1:
            raise InputError(f"draws has the dimensions {tuple(labels)}. Name the one that counts draws 'draw'.")
        ranks[fitting[0]] = 3
    return values.transpose(np.argsort(ranks, kind="stable"))


def project_draws(
    draws: Any,
    rows: Any,
    formula: str,
    *,
    weights: Any = None,
    categorical: Sequence[str] | None = None,
    na_values: Any = None,
    lines: tuple[int, int] | None = None,
) -> DrawnProjection:
    """Project draws of f that came from any other model.

    Args:
        draws: An array (draw, row) or (chain, draw, row). A DataArray may have its dimensions in any order.
        rows: The inputs at which f was drawn. They are also the target.
        formula: As for `Fit.project`. The name on its left is free.
        weights: The name of a column of `rows`, or a number for each row.
        categorical: As for `fit`.
        na_values: As for `fit`.
        lines: As for `fit`.

    Returns:
        A projection with `summary`, `draws`, `decide`, `probability`, `terms` and `warnings`.

    Raises:
        InputError: If the draws are not finite, or do not match the rows.

    Example:
        >>> found = bestline.project_draws([[0, 1, 4], [0, 2, 8]], {"x": [0, 1, 2]}, "y ~ x")
        >>> print(found.decide()["x"].round(6))
        3.0
    """
    frame = read_table(rows, mentioned(formula)[1:], na_values=na_values, lines=lines)
    values = _rows_last(draws, len(frame))
    if values.ndim not in {2, 3} or values.shape[-1] != len(frame) or values.size < 2 * len(frame):
        raise InputError(
            f"draws has shape {values.shape}, but needs two or more draws of all {len(frame)} rows, rows last."
        )
    if not np.isfinite(values).all():
        raise InputError(f"draws is masked or not finite at position {np.argwhere(~np.isfinite(values))[0].tolist()}.")
    syntax = vet(formula, [name for name in frame.columns if not isinstance(weights, str) or name != weights])
    with_response = frame.drop(columns=syntax.response, errors="ignore").assign(**{syntax.response: 0.0})
    observations = observe(with_response, **syntax.roles(None, categorical), allow_constant=True)
    observations = replace(observations, is_transformed=syntax.left == syntax.response)
    if len(observations) < len(frame):
        left_out = next(warning for warning in observations.warnings if warning.code == "rows-left-out")
        raise InputError(f"Every row needs its inputs, to stay in step with the draws. {left_out}")
    row_weights = read_weights(frame, weights)
    terms = Formula(syntax.text, observations)
    used = row_weights > 0
    solver = terms.solver(observations.rows[used], row_weights[used] / row_weights.sum())
    coefficients = (
        solver.coordinates(values.reshape(-1, len(frame))[:, used] - terms.known(observations.rows[used]))
        @ solver.to_terms.T
    )
    projection = DrawnProjection(terms.terms, coefficients, len(values) if values.ndim == 3 else 1)
    projection.warnings += observations.warnings
    return projection
