"""The zoo side by side on one question."""

import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from bestline import zoo
from bestline.api.fit_options import FitOptions
from bestline.api.projections import Projection, answer_of
from bestline.basics.alerts import Alert
from bestline.basics.errors import InputError
from bestline.basics.printing import printable
from bestline.basics.progress import working
from bestline.data.observations import Observations
from bestline.data.reading import possible_inputs, read
from bestline.diagnostics.predictive import loo, unit_left_out
from bestline.formulas.syntax import mentioned
from bestline.projection.projecting import project
from bestline.question.curve import vet_either
from bestline.question.question import Question

# ArviZ's limit, below which two models predict alike.
_LEAST_DIFFERENCE = 4


@dataclass(frozen=True)
class Comparison:
    """`loo` ranks the models; `failures` says why any model could not be fitted."""

    loo: pd.DataFrame
    coefficients: pd.DataFrame
    projections: dict[str, Projection]
    failures: dict[str, str]

    @property
    def warnings(self) -> list[Alert]:
        alerts = [
            Alert("not-fitted", f"{name} could not be fitted: {reason}") for name, reason in self.failures.items()
        ]
        for name, projection in self.projections.items():
            alerts += [Alert(warning.code, f"{name}: {warning}") for warning in answer_of(projection).warnings]
            if unreliable := self.loo.loc[name, "high_pareto_k"]:
                unit = unit_left_out(answer_of(projection).result)
                message = f"{name}: leave-one-out is unreliable for {unreliable} {unit}s with a high Pareto k."
                alerts.append(Alert("high-pareto-k", message))
        return alerts

    def _doubts(self) -> Iterator[str]:
        """ArviZ's, in words."""
        if close := list(self.loo.index[self.loo["elpd_diff"].abs() < _LEAST_DIFFERENCE][1:]):
            yield (
                f"The ranking does not tell {', '.join(close)} from {self.loo.index[0]}: the elpd differs by less "
                f"than {_LEAST_DIFFERENCE}."
            )
        if self.loo["diag_diff"].str.startswith("N <").any():
            yield "With under 100 rows or groups, the standard errors of the differences are themselves unreliable."

    def __repr__(self) -> str:
        debiased = ", ".join(name for name, each in self.projections.items() if answer_of(each).debiasing)
        return printable(
            "\n\n".join(
                [
                    "Leave-one-out prediction, best first:\n" + self.loo.to_string(float_format="{:.2f}".format),
                    f"Coefficients{f' (debiased for {debiased})' if debiased else ''}:\n"
                    + self.coefficients.to_string(float_format="{:.5g}".format),
                    *self._doubts(),
                    "Leave-one-out judges only where there are data. Where the models' coefficients differ by more "
                    "than their intervals, the data do not settle the answer.",
                    *(warning.line for warning in self.warnings),
                ]
            )
        )


def _suitable(observations: Observations) -> list[zoo.Model]:
    return [kind() for kind in (zoo.STRUCTURED if observations.structure.arguments else zoo.PLAIN)]


def compare(
    data: Any,
    formula: str,
    over: Any = None,
    *,
    models: Sequence[str | zoo.Model] | None = None,
    level: float = 0.95,
    weights: Any = None,
    start: Any = None,
    bounds: Any = None,
    link: str = "identity",
    debias: bool | None = None,
    by: str | None = None,
    shared: Sequence[str] = (),
    cycles: bool = True,
    **fitting: Any,
) -> Comparison:
    """Fit several models, project each onto one formula, and rank them by leave-one-out prediction.

    Args:
        data: As for `fit`.
        formula: As for `Fit.project`.
        over: As for `Fit.project`.
        models: Names or model objects; by default, all that suit the rows.
        level: The probability that each interval holds.
        weights: As for `Fit.project`.
        start: As for `Fit.project`.
        bounds: As for `Fit.project`.
        link: As for `Fit.project`.
        debias: As for `Fit.project`.
        by: As for `Fit.project`.
        shared: As for `Fit.project`.
        cycles: As for `Fit.project`.
        **fitting: Any of `fit`'s arguments but `response` and `model`. The `inputs` are by default the formula's.

    Returns:
        A record with the tables `loo` and `coefficients`, the `projections` and `failures` by model, and
        `warnings`.

    Raises:
        InputError: If the table or the formula cannot be read, or no model can be fitted.

    Example:
        >>> models = ["straight", "adaptive"]
        >>> bestline.compare("examples/simulated_drag.csv", "force ~ speed", models=models, seed=1).loo.index[0]
        'adaptive'
    """
    import arviz_stats

    options = FitOptions(**fitting)
    progress = options.progress
    chosen = [zoo.resolve(model) for model in models or ()]
    structure = options.structure(chosen)
    frame = options.table(data, mentioned(formula))
    syntax = vet_either(formula, possible_inputs(frame, options.standard_errors, structure), start)
    # Zeros and ones alone are no reason to leave the four plain models out.
    is_plain = not (chosen or structure.arguments or link != "identity")
    roles = syntax.roles(options.inputs, options.categorical, options.standard_errors, structure.as_input(by))
    as_read = read(frame, **roles, structure=structure, numbers_are_gaussian=is_plain)
    observations = options.completed(as_read, chosen or _suitable(as_read))
    form = syntax.text, over, weights, start, bounds, link, debias, by, shared, cycles
    question = Question.ask(observations, *form)
    ranked = {}
    projections: dict[str, Projection] = {}
    failures: dict[str, str] = {}
    for model in chosen or _suitable(as_read):
        name = model.name
        if name in projections or name in failures:
            name += f" ({len(projections) + len(failures) + 1})"
        try:
            result = options.infer(observations, model)
            # The ranking needs the same rows under every model, but the coefficients need not ignore their dependence.
            own = options.completed(as_read, [model]) if model.takes_effects else observations
            is_same = own.structure == observations.structure
            answering = result if is_same else options.infer(own, model)
            with working("Projecting", progress):
                asked = question if is_same else Question.ask(own, *form)
                projections[name] = Projection(project(answering, asked), progress)
                ranked[name] = result
        except InputError as error:
            failures[name] = str(error)
    if not projections:
        raise InputError(next(iter(failures.values())))

    # The table reports Pareto k itself.
    with working("Leaving out rows", progress), warnings.catch_warnings(action="ignore"):
        results = {name: loo(result) for name, result in ranked.items()}
        ranking = arviz_stats.compare(results, round_to="none")[
            ["elpd", "se", "elpd_diff", "dse", "weight", "diag_diff"]
        ]
    high = {name: int((~(result.pareto_k <= result.good_k)).sum()) for name, result in results.items()}
    tables = {name: projection.summary(level) for name, projection in projections.items()}
    first = next(iter(projections.values()))
    if baseline := first.classical if observations.structure.arguments or question.link else first.least_squares:
        tables[getattr(baseline, "name", "least squares")] = baseline.summary(level)
    coefficients = pd.concat(tables, names=["model"]).swaplevel().loc[question.terms]
    return Comparison(ranking.assign(high_pareto_k=pd.Series(high)), coefficients, projections, failures)
