"""A contrast, read from the projection onto its formula: the steps themselves, or for a ratio their exponentials."""

from contextlib import suppress
from dataclasses import dataclass, fields, replace
from functools import cached_property

import numpy as np
import pandas as pd

from bestline.basics.alerts import Alert
from bestline.basics.errors import InputError
from bestline.basics.threads import single_blas_thread
from bestline.linalg.mixture import Empirical, Mixture
from bestline.projection.answer import Answer
from bestline.projection.overlap import Overlap
from bestline.question.baselines import Classical
from bestline.question.classical import LeastSquares
from bestline.question.contrast import Contrast


@dataclass(frozen=True, eq=False)
class ContrastAnswer(Answer):
    """`rule` and `functional` are those of `whole`, which has the reference means too."""

    whole: Answer
    contrast: Contrast

    @property
    def terms(self) -> list[str]:
        return [self.whole.terms[k] for k in self.contrast.slopes]

    @property
    def projected(self) -> Answer:
        return self.whole

    def linear(self, purpose: str) -> Answer:
        return self.whole.linear(purpose)

    def truth(self, plain: np.ndarray) -> np.ndarray:
        return _read(self.contrast, self.whole.truth(plain))

    def band(self, rows: pd.DataFrame) -> Mixture:
        raise InputError("A contrast is no formula, so it has no value at a row. Use the fit's predict.")

    def summary(self, level: float) -> pd.DataFrame:
        table = super().summary(level)
        return table.assign(median=self.distribution.ppf(0.5)) if self.contrast.is_ratio else table

    @cached_property
    def draws(self) -> np.ndarray:
        return _read(self.contrast, self.whole.draws)

    @cached_property
    def explained(self) -> float:
        return np.nan

    @cached_property
    def overlap(self) -> Overlap:
        return Overlap(self.result.observations, self.contrast)

    @cached_property
    @single_blas_thread
    def warnings(self) -> list[Alert]:
        return [*self.whole.warnings, *self.overlap.warnings(self.rule)]

    @cached_property
    def least_squares(self) -> LeastSquares | None:
        return None

    @single_blas_thread
    def _regression(self, *, is_adjusted: bool) -> Classical | None:
        with suppress(InputError):
            return self.contrast.regression(*self.question.relevant[:2], is_adjusted=is_adjusted)
        return None

    @cached_property
    def classical(self) -> Classical | None:
        return self._regression(is_adjusted=True)

    @cached_property
    def baselines(self) -> dict[str, Classical | None]:
        return {"regression": self.classical, "unadjusted": self._regression(is_adjusted=False)}


def _read(contrast: Contrast, coefficients: np.ndarray) -> np.ndarray:
    return contrast.from_steps(coefficients[..., contrast.slopes])


def contrast_answer(whole: Answer, contrast: Contrast) -> ContrastAnswer:
    distribution = whole.distribution
    if contrast.is_ratio:
        distribution = Empirical.of(_read(contrast, whole.draws.reshape(-1, len(whole.terms))))
    else:
        distribution = replace(
            distribution,
            means=distribution.means[:, contrast.slopes],
            variances=distribution.variances[:, contrast.slopes],
        )
    parts = {field.name: getattr(whole, field.name) for field in fields(Answer)}
    parts["distribution"] = distribution
    return ContrastAnswer(**parts, whole=whole, contrast=contrast)
