"""The zoo side by side on one question."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from bestline import zoo
from bestline.api.fitting import sampling_from, structure_for, with_dependence
from bestline.api.projections import Projection, answer_of
from bestline.basics.alerts import Alert
from bestline.basics.errors import InputError
from bestline.basics.printing import printable
from bestline.basics.progress import working
from bestline.data.observations import Observations
from bestline.data.tables import read_table
from bestline.diagnostics.predictive import loo, unit_left_out
from bestline.inference.fitting import infer
from bestline.output.text import warning_line
from bestline.projection.projecting import project
from bestline.question.curve import vet_either
from bestline.question.question import Question
from bestline.question.reading import possible_inputs, read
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
                unit = unit_left_out(answer_of(projection).result)
                message = f"{name}: leave-one-out is unreliable for {unreliable} {unit}s with a high Pareto k."
                found.append(Alert("high-pareto-k", message))
        return found

    def __repr__(self) -> str:
        debiased = ", ".join(name for name, found in self.projections.items() if answer_of(found).debiasing)
        return printable(
            "\n\n".join(
                [
                    "Leave-one-out prediction, best first:\n" + self.loo.to_string(float_format="{:.2f}".format),
                    f"Coefficients{f' (debiased for {debiased})' if debiased else ''}:\n"
                    + self.coefficients.to_string(float_format="{:.5g}".format),
                    "Leave-one-out judges only where there are data. Where the models' coefficients differ by more "
                    "than their intervals, the data do not settle the answer.",
                    *map(warning_line, self.warnings),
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
    inputs: Sequence[str] | None = None,
    weights: Any = None,
    categorical: Sequence[str] | None = None,
    standard_errors: Any = None,
    start: Any = None,
    bounds: Any = None,
    sheet: str | None = None,
    thousands: str | None = None,
    na_values: Any = None,
    lines: tuple[int, int] | None = None,
    level: float = 0.95,
    link: str = "identity",
    debias: bool | None = None,
    family: str | None = None,
    trials: str | int | None = None,
    exposure: str | float | None = None,
    groups: str | Sequence[str] | None = None,
    time: str | None = None,
    input_errors: Mapping[str, str | float] | None = None,
    censored: str | None = None,
    monotone: Mapping[str, str] | None = None,
    independent: bool = False,
    by: str | None = None,
    shared: Sequence[str] = (),
    **sampling: Any,
) -> Comparison:
    """Fit several models, project each onto one formula, and rank them by leave-one-out prediction.

    Args:
        data: As for `fit`.
        formula: As for `Fit.project`.
        over: As for `Fit.project`.
        models: Names or model objects; by default, all that suit the rows.
        inputs: As for `fit`, but by default the formula's columns.
        weights: As for `Fit.project`.
        categorical: As for `fit`.
        standard_errors: As for `fit`.
        start: As for `Fit.project`.
        bounds: As for `Fit.project`.
        sheet: As for `fit`.
        thousands: As for `fit`.
        na_values: As for `fit`.
        lines: As for `fit`.
        level: The probability that each interval holds.
        link: As for `Fit.project`.
        debias: As for `Fit.project`.
        family: As for `fit`.
        trials: As for `fit`.
        exposure: As for `fit`.
        groups: As for `fit`.
        time: As for `fit`.
        input_errors: As for `fit`.
        censored: As for `fit`.
        monotone: As for `fit`.
        independent: As for `fit`.
        by: As for `Fit.project`.
        shared: As for `Fit.project`.
        **sampling: Any of `fit`'s `method`, `seed`, `chains`, `draws`, `tune`, `target_accept`, `cores` and
            `progress`.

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

    chosen, settings = [zoo.resolve(model) for model in models or ()], sampling_from(**sampling)
    described = family, trials, exposure, groups, time, input_errors, censored, monotone, independent
    structure = structure_for(chosen, standard_errors, *described)
    frame = read_table(data, mentioned(formula), sheet=sheet, thousands=thousands, na_values=na_values, lines=lines)
    syntax = vet_either(formula, possible_inputs(frame, standard_errors, structure), start)
    # Zeros and ones alone are no reason to leave the four plain models out.
    is_plain = not (chosen or structure.arguments or link != "identity")
    roles = syntax.roles(inputs, categorical, standard_errors, by)
    observations = read(frame, **roles, structure=structure, numbers_are_gaussian=is_plain)
    progress = settings[-1]
    as_read, observations = observations, with_dependence(observations, chosen or _suitable(observations), progress)
    form = syntax.text, over, weights, start, bounds, link, debias, by, shared
    question, ranked = Question.ask(observations, *form), {}
    projections: dict[str, Projection] = {}
    failures: dict[str, str] = {}
    for model in chosen or _suitable(as_read):
        name = model.name
        if name in projections or name in failures:
            name += f" ({len(projections) + len(failures) + 1})"
        try:
            result = infer(observations, model, *settings)
            # The ranking needs the same rows under every model, but the coefficients need not ignore their dependence.
            own = with_dependence(as_read, [model], progress) if model.takes_effects else observations
            is_same = own.structure == observations.structure
            answering = result if is_same else infer(own, model, *settings)
            with working("Projecting", progress):
                asked = question if is_same else Question.ask(own, *form)
                projections[name], ranked[name] = Projection(project(answering, asked), progress), result
        except InputError as error:
            failures[name] = str(error)
    if not projections:
        raise InputError(next(iter(failures.values())))

    # The table reports Pareto k itself.
    with working("Leaving out rows", progress), warnings.catch_warnings(action="ignore"):
        results = {name: loo(result) for name, result in ranked.items()}
        ranking = arviz_stats.compare(results, round_to="none")[["elpd", "se", "elpd_diff", "dse", "weight"]]
    high = {name: int((~(result.pareto_k <= result.good_k)).sum()) for name, result in results.items()}
    tables = {name: projection.summary(level) for name, projection in projections.items()}
    first = next(iter(projections.values()))
    if baseline := first.classical if observations.structure.arguments or question.link else first.least_squares:
        tables[getattr(baseline, "name", "least squares")] = baseline.summary(level)
    coefficients = pd.concat(tables, names=["model"]).swaplevel().loc[question.formula.terms]
    return Comparison(ranking.assign(high_pareto_k=pd.Series(high)), coefficients, projections, failures)
