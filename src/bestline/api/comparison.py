"""The zoo side by side on one question."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from bestline import zoo
from bestline.api.fits import fit, result_of
from bestline.api.projections import Projection, answer_of
from bestline.basics.alerts import Alert
from bestline.basics.errors import InputError
from bestline.data.tables import read_table
from bestline.diagnostics.predictive import loo
from bestline.output.text import warning_line
from bestline.projection.projecting import project
from bestline.question.curve import vet_either
from bestline.question.question import Question
from bestline.question.reading import read
from bestline.question.syntax import mentioned


@dataclass(frozen=True)
class Comparison:
    """`loo` ranks the models; `failures` says why any model could not be fitted."""

    loo: pd.DataFrame
    coefficients: pd.DataFrame
    projections: dict[str, Projection]
    failures: dict[str, str]

    @property
    def warnings(self) -> list[Alert]:
        found = [Alert("not-fitted", f"{name} could not be fitted: {reason}") for name, reason in self.failures.items()]
        for name, projection in self.projections.items():
            found += [Alert(warning.code, f"{name}: {warning}") for warning in answer_of(projection).warnings]
            if unreliable := self.loo.loc[name, "high_pareto_k"]:
                message = f"{name}: leave-one-out is unreliable for {unreliable} rows with a high Pareto k."
                found.append(Alert("high-pareto-k", message))
        return found

    def __repr__(self) -> str:
        return "\n\n".join(
            [
                "Leave-one-out prediction, best first:\n" + self.loo.to_string(float_format="{:.2f}".format),
                "Coefficients:\n" + self.coefficients.to_string(float_format="{:.5g}".format),
                "Leave-one-out judges only where there are data. Where the models' coefficients differ by more "
                "than their intervals, the data do not settle the answer.",
                *map(warning_line, self.warnings),
            ]
        )


def compare(
    data: Any,
    formula: str,
    over: Any = None,
    *,
    models: Sequence[str | zoo.Model] | None = None,
    inputs: Sequence[str] | None = None,
    weights: Any = None,
    categorical: Sequence[str] | None = None,
    standard_errors: Any = None,
    start: Any = None,
    bounds: Any = None,
    sheet: str | None = None,
    thousands: str | None = None,
    level: float = 0.95,
    **sampling: Any,
) -> Comparison:
    """Fit each model (by default, the whole zoo) and project it onto `formula`. `sampling` goes to `fit`."""
    import arviz_stats

    frame = read_table(data, mentioned(formula), sheet=sheet, thousands=thousands)
    syntax = vet_either(
        formula,
        [name for name in frame.columns if not isinstance(standard_errors, str) or name != standard_errors],
        start,
    )
    columns = syntax.roles(inputs, categorical, standard_errors)
    question = Question.ask(read(frame, **columns), syntax.text, over, weights, start, bounds)
    projections: dict[str, Projection] = {}
    failures: dict[str, str] = {}
    for model in [zoo.resolve(model) for model in models or zoo.MODELS]:
        name = model.name
        if name in projections or name in failures:
            name += f" ({len(projections) + len(failures) + 1})"
        try:
            projections[name] = Projection(project(result_of(fit(frame, model=model, **columns, **sampling)), question))
        except InputError as error:
            failures[name] = str(error)
    if not projections:
        raise InputError(next(iter(failures.values())))

    with warnings.catch_warnings(action="ignore"):  # The table reports Pareto k itself.
        results = {name: loo(answer_of(projection).result) for name, projection in projections.items()}
        ranking = arviz_stats.compare(results, round_to="none")[["elpd", "se", "elpd_diff", "dse", "weight"]]
    high = {name: int((~(result.pareto_k <= result.good_k)).sum()) for name, result in results.items()}
    tables = {name: projection.summary(level) for name, projection in projections.items()}
    if classical := next(iter(projections.values())).least_squares:
        tables["least squares"] = classical.summary(level)
    coefficients = pd.concat(tables, names=["model"]).swaplevel().loc[question.formula.terms]
    return Comparison(ranking.assign(high_pareto_k=pd.Series(high)), coefficients, projections, failures)
