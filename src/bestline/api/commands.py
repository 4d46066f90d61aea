"""What each command does with its arguments."""

import json
import shlex
import sys
from argparse import Namespace
from dataclasses import fields
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bestline import zoo
from bestline.api.fits import fit, load, result_of
from bestline.api.projections import answer_of
from bestline.basics import limits
from bestline.basics.errors import InputError, require_integer
from bestline.data.columns import read_column
from bestline.data.observations import observe
from bestline.data.tables import read_table
from bestline.output import text
from bestline.projection.answer import Answer, project
from bestline.projection.suggestions import suggest
from bestline.question import distributions
from bestline.question.question import Question
from bestline.question.syntax import vet

_SAMPLING = ("method", "seed", "chains", "draws", "tune", "target_accept", "cores")
_MODEL_OPTIONS = ("degree", "kernel", "basis_size")
_COLUMN_OPTIONS = ("inputs", "categorical", "standard_errors")


def _given(arguments: Namespace, names: tuple[str, ...]) -> dict[str, Any]:
    return {name: value for name in names if (value := getattr(arguments, name, None)) is not None}


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def _frozen(name: str, family: str, parameters: list[str]) -> Any:
    numbers = []
    for parameter in parameters:
        column, value = read_column(pd.DataFrame({f"--over {name}": [parameter]}, [1]), f"--over {name}")
        if column.kind == "category" or value.isna().any():
            raise InputError(f"The target for {name!r} needs numbers or YYYY-MM-DD dates, not {parameter!r}.")
        numbers.append(np.float64(value.iloc[0]))
    with np.errstate(all="ignore"):
        return getattr(distributions, family)(*numbers)


def _over(arguments: Namespace) -> Any:
    if arguments.over_rows:
        return read_table(arguments.over_rows)
    names = [name for name, _, _ in arguments.over or []]
    if len(set(names)) < len(names):
        raise InputError("--over names one input twice. Give each input once.")
    return {name: _frozen(name, family, parameters) for name, family, parameters in arguments.over or []}


def _model(arguments: Namespace) -> zoo.Model:
    kind, options = zoo.MODELS[arguments.model or "adaptive"], _given(arguments, _MODEL_OPTIONS)
    for name in options.keys() - {field.name for field in fields(kind)}:
        raise InputError(
            f"{_flag(name)} does not apply to the {kind.name} model. Choose a --model that it does apply to."
        )
    return kind(**options)


def _projection(arguments: Namespace, *, is_saved: bool) -> Answer:
    """Everything that can be refused is checked before sampling starts."""
    if is_saved:
        for name in _given(arguments, ("model", *_MODEL_OPTIONS, *_COLUMN_OPTIONS, *_SAMPLING)).keys() - {
            "seed",
            "cores",
        }:
            raise InputError(f"{_flag(name)} cannot change a saved fit. Give the table instead, or leave it out.")
        answer = answer_of(load(arguments.file).project(arguments.formula, _over(arguments), weights=arguments.weights))
        _check_extras(arguments, answer.question)
        return answer
    frame, model = read_table(arguments.file), _model(arguments)
    syntax = vet(arguments.formula, [name for name in frame.columns if name != arguments.standard_errors])
    columns = syntax.roles(arguments.inputs, arguments.categorical, arguments.standard_errors)
    if columns["inputs"]:
        model.require_rows(observe(frame, **columns, allow_constant=True))
    question = Question.ask(observe(frame, **columns), syntax.text, _over(arguments), arguments.weights)
    _check_extras(arguments, question)
    fitted = fit(frame, model=model, progress=not arguments.quiet, **columns, **_given(arguments, _SAMPLING))
    return project(result_of(fitted), question)


def _check_extras(arguments: Namespace, question: Question) -> None:
    if arguments.command == "suggest":
        require_integer("--count", arguments.count, 1, limits.SUGGESTIONS)
        if arguments.candidates:
            question.observations.read_rows(arguments.candidates)
    if out := getattr(arguments, "out", None):
        try:
            Path(out).mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(f"Cannot make the folder {out}: {error.strerror}. Choose another --out.") from error


def _answer(arguments: Namespace, words: list[str]) -> tuple[str, dict[str, Any]]:
    projection = _projection(arguments, is_saved=arguments.command == "project")
    if arguments.out:
        from bestline.output.report import write_report
        from bestline.output.storage import save

        out = Path(arguments.out)
        if arguments.command == "fit":
            save(projection.result, out / "fit.nc")
            words = words + ["--seed", str(projection.result.settings.seed)] * (arguments.seed is None)
        write_report(projection, out / "report.html", shlex.join(["bestline", *words]), arguments.level)
        print(f"Wrote {'fit.nc and ' * (arguments.command == 'fit')}report.html in {out}", file=sys.stderr)
    return text.describe(projection, arguments.level), text.as_json(projection, arguments.level)


def _suggest(arguments: Namespace, words: list[str]) -> tuple[str, dict[str, Any]]:
    projection = _projection(arguments, is_saved=arguments.file.lower().endswith(".nc"))
    table = suggest(projection, arguments.count, arguments.candidates)
    shown = table.to_string(index=False, float_format="{:.6g}".format, formatters={"narrowing": "{:.0%}".format})
    advice = "Measure next, in this order. Narrowing is the expected fall in the coefficients' sd, so far:"
    suggestions = json.loads(table.to_json(orient="records", date_format="iso", double_precision=15))
    answer = text.as_json(projection, arguments.level) | {"suggestions": suggestions}
    return f"{text.describe(projection, arguments.level)}\n\n{advice}\n{shown}", answer


def _compare(arguments: Namespace, words: list[str]) -> tuple[str, dict[str, Any]]:
    from bestline.api.comparison import compare

    options = _given(arguments, (*_SAMPLING, *_COLUMN_OPTIONS, "weights", "level"))
    result = compare(arguments.file, arguments.formula, _over(arguments), progress=not arguments.quiet, **options)
    models = {
        name: text.as_json(answer_of(projection), arguments.level) | {"loo": text.records(result.loo)[name]}
        for name, projection in result.projections.items()
    }
    warnings = {"warnings": result.warnings, "warning_codes": [warning.code for warning in result.warnings]}
    return repr(result), {"models": models, "failures": result.failures} | warnings


def _calibrate(arguments: Namespace, words: list[str]) -> tuple[str, dict[str, Any]]:
    from bestline.diagnostics.calibration import CAVEAT, score

    projection = _projection(arguments, is_saved=arguments.file.lower().endswith(".nc"))
    result = score(
        projection,
        arguments.repeats,
        arguments.level,
        draws=250,
        seed=projection.result.settings.seed if arguments.seed is None else arguments.seed,
        workers=arguments.cores,
        progress=not arguments.quiet,
        **_given(arguments, ("scheduler", "checkpoint")),
    )
    scores = {term: text.records(result.table.loc[term]) for term in projection.terms}
    answer = {"calibration": scores, "repeats": result.repeats, "failures": result.failures, "caveat": CAVEAT}
    shown = f"{text.describe(projection, arguments.level)}\n\nOn {result.repeats} simulated data sets:\n{result!r}"
    return shown, text.as_json(projection, arguments.level) | answer


def run(arguments: Namespace, words: list[str]) -> str:
    """What to print."""
    actions = {"fit": _answer, "project": _answer, "suggest": _suggest, "compare": _compare, "calibrate": _calibrate}
    shown, answer = actions[arguments.command](arguments, words)
    return json.dumps(answer, indent=2, allow_nan=False) if arguments.json else shown
