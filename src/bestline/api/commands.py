"""What each command does with its arguments."""

import json
import re
import shlex
import sys
from argparse import Namespace
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from pathlib import Path
from typing import Any

import pandas as pd

from bestline.api import options
from bestline.api.options import Source, given
from bestline.api.projections import answer_of
from bestline.basics import limits
from bestline.basics.errors import InputError, require_integer
from bestline.basics.names import find_column
from bestline.basics.printing import printable
from bestline.basics.progress import working
from bestline.data.columns import read_column
from bestline.data.tables import said_of
from bestline.formulas.syntax import mentioned
from bestline.inference.result import Result
from bestline.projection.answer import Answer
from bestline.projection.prediction import derive, in_coefficients, predict, predict_formula
from bestline.projection.projecting import project
from bestline.projection.simplification import simplify
from bestline.projection.suggestions import suggest
from bestline.question.question import Question
from bestline.report import text

_FORM = ("start", "bounds", "link", "debias", "by", "shared")


def _working(arguments: Namespace, what: str) -> AbstractContextManager[None]:
    return working(what, not arguments.quiet)


def _show(arguments: Namespace, words: Callable[[], str], record: Callable[[], dict[str, Any]]) -> None:
    with _working(arguments, "Checking the answer"):
        shown = json.dumps(record(), indent=2, allow_nan=False) if arguments.json else words()
    print(printable(shown), flush=True)


def _show_use(
    arguments: Namespace, source: Result | Answer, shown: str, record: dict[str, Any], frame: pd.DataFrame | None
) -> None:
    """A table, with the notes and warnings of what it came from."""
    result = source.result if isinstance(source, Answer) else source
    own_notes, own_warnings = ((), ()) if frame is None else said_of(frame, "In the new rows: ")
    with _working(arguments, "Checking the answer"):
        notes, warnings = [*result.notes, *own_notes], [*source.warnings, *own_warnings]
    about = {
        "level": arguments.level,
        "notes": notes,
        "warnings": warnings,
        "warning_codes": [w.code for w in warnings],
    }
    _show(arguments, lambda: "\n".join([shown, "", *notes, *map(text.warning_line, warnings)]), lambda: record | about)


def _derived(arguments: Namespace) -> dict[str, str]:
    pairs = (
        re.fullmatch(r"(?:\s*([\w -]+?)\s*=(?!=))?(.*)", text, re.DOTALL)
        for text in getattr(arguments, "derive", None) or ()
    )
    return {match[1] or match[2]: match[2] for match in pairs if match}


def _is_saved(arguments: Namespace) -> bool:
    return arguments.command == "project" or (arguments.command != "fit" and arguments.file.lower().endswith(".nc"))


def _either(arguments: Namespace) -> Source:
    return Source(arguments, is_saved=_is_saved(arguments))


def _answer(arguments: Namespace, source: Source) -> Answer:
    over = options.over(arguments, source.observations.names)
    if arguments.command == "contrast":
        if _is_saved(arguments) and source.formula:
            raise InputError("A contrast holds all of a saved fit's other inputs fixed. Leave the formula out.")
        asked = given(arguments, ("values", "weights", "by", "scale", "debias"))
        question = Question.contrast(source.observations, arguments.input, over=over, **asked)
    else:
        question = Question.ask(source.observations, source.formula, over, arguments.weights, **given(arguments, _FORM))
    for expression in _derived(arguments).values():
        in_coefficients(expression, question.formula.terms)
    result = source.result()
    with _working(arguments, "Projecting"):
        return project(result, question)


def _write(arguments: Namespace, words: list[str], answer: Answer, tables: dict[str, pd.DataFrame]) -> None:
    from bestline.report.page import write_report
    from bestline.storage.files import save

    out = Path(arguments.out)
    is_new = arguments.command in {"fit", "contrast"} and not _is_saved(arguments)
    if is_new:
        save(answer.result, out / "fit.nc")
        words = words + (["--seed", str(answer.result.settings.seed)] if arguments.seed is None else [])
    with _working(arguments, "Writing the report"):
        write_report(answer, out / "report.html", shlex.join(["bestline", *words]), arguments.level, tables)
    print(f"Wrote {'fit.nc and ' * is_new}report.html in {out}", file=sys.stderr)


@contextmanager
def _then_writing(arguments: Namespace, words: list[str], answer: Answer, **tables: pd.DataFrame) -> Iterator[None]:
    """The answer is printed first, as the report takes longer. A reader such as `head` may leave before its end."""
    with ExitStack() as stack:
        if arguments.out:
            stack.push(
                lambda kind, *_: _write(arguments, words, answer, tables) if kind in {None, BrokenPipeError} else None
            )
        yield


def _project(arguments: Namespace, words: list[str]) -> None:
    answer = _answer(arguments, _either(arguments))
    level = arguments.level
    tables = {"derived": derive(answer, _derived(arguments), level)} if arguments.derive else {}
    with _then_writing(arguments, words, answer, **tables):
        _show(
            arguments,
            lambda: "\n\n".join(
                [text.describe(answer, level), *(text.aligned(text.derived(t, level)) for t in tables.values())]
            ),
            lambda: text.as_json(answer, level) | {name: text.records(table) for name, table in tables.items()},
        )


def _predict(arguments: Namespace, words: list[str]) -> None:
    source = _either(arguments)
    level = arguments.level
    frame = options.other_table(arguments, arguments.rows, source.observations.names)
    source.observations.read_rows(frame)
    answer = _answer(arguments, source) if source.formula else None
    result = answer.result if answer else source.result()
    inputs = pd.DataFrame({name: frame[find_column(name, frame.columns)] for name in result.observations.names})
    with _working(arguments, "Predicting"):
        f = predict(result, frame, level, False if arguments.debias is False else None)
        formula = predict_formula(answer, frame, level) if answer else None
    table = pd.concat([inputs, f, *([] if formula is None else [formula.add_prefix("formula_")])], axis=1)
    heading = (
        f"f, the mean of {result.observations.quantity}; y_lower to y_upper holds {100 * level:g}% of new measurements."
    )
    heading += "\n".join(["", f"The formula is {text.equation(answer)}", *text.debiased(answer)]) if answer else ""
    record = {
        "rows": text.listed(inputs),
        "f": text.listed(f),
        "formula": None if formula is None else text.listed(formula),
        "debiased": bool(answer and answer.debiasing),
    }
    shown = table.rename_axis(columns="row").to_string(float_format="{:.6g}".format)
    _show_use(arguments, answer or result, f"{heading}\n{shown}", record, frame)


def _invert(arguments: Namespace, words: list[str]) -> None:
    from bestline.basics.names import matching_columns
    from bestline.projection.inversion import invert, readings_in, unknown_input

    source = _either(arguments)
    readings = arguments.readings
    frame = None
    observations = source.observations
    if len(readings) == 1 and not re.fullmatch(r"[-+]?[\d.,]+([eE][-+]?\d+)?", readings[0]):
        frame = options.other_table(arguments, readings[0], [observations.response])
        # A lone column may have any name but an input's.
        is_lone = frame.shape[1] == 1 and not matching_columns(str(frame.columns[0]), observations.names)
        readings = read_column(frame, frame.columns[0] if is_lone else observations.response)[1]
    readings = readings_in(readings)
    column = unknown_input(observations, arguments.at or {})[0]
    result = source.result()
    with _working(arguments, "Inverting"):
        table = invert(result, readings, arguments.level, arguments.replicates, arguments.at)
    codes = [warning and warning.code for warning in table["warning"]]
    record = {"input": column.name, "inverted": text.listed(table.assign(warning_code=codes))}
    _show_use(
        arguments, result, text.aligned(text.inverted(table, arguments.level)) + text.footnotes(table), record, frame
    )
    if arguments.out:
        line = Question.ask(observations, f"{observations.left} ~ `{column.name}`", arguments.at)
        with _working(arguments, "Projecting"):
            answer = project(result, line)
        _write(arguments, words, answer, {"inverted": table})


def _simplify(arguments: Namespace, words: list[str]) -> None:
    source = _either(arguments)
    level = arguments.level
    observations = source.observations
    over = options.over(arguments, source.observations.names)
    Question.ask(observations, f"{observations.left} ~ 1", over, arguments.weights)
    result = source.result()
    with _working(arguments, "Searching for formulas"):
        table = simplify(result, over, arguments.weights, arguments.tolerance, level)
    best = table["formula"][table["chosen"].idxmax() if table["chosen"].any() else table["error"].idxmin()]
    with _working(arguments, "Projecting"):
        answer = project(result, Question.ask(observations, best, over, arguments.weights))
    verdict = "The chosen formula:" if table["chosen"].any() else "None is within the tolerance. The most accurate:"
    with _then_writing(arguments, words, answer, simplified=table):
        _show(
            arguments,
            lambda: f"{text.aligned(text.simplified(table, level))}\n\n{verdict}\n{text.describe(answer, level)}",
            lambda: text.as_json(answer, level) | {"simplified": text.listed(table.reset_index())},
        )


def _suggest(arguments: Namespace, words: list[str]) -> None:
    source = _either(arguments)
    candidates = None
    require_integer("--count", arguments.count, 1, limits.SUGGESTIONS)
    if arguments.candidates:
        candidates = options.other_table(arguments, arguments.candidates, source.observations.names)
        source.observations.read_rows(candidates)
    answer = _answer(arguments, source)
    with _working(arguments, "Choosing the next inputs"):
        table = suggest(answer, arguments.count, candidates)
    shown = table.to_string(index=False, float_format="{:.6g}".format, formatters={"narrowing": "{:.0%}".format})
    advice = "Measure next, in this order. Narrowing is the expected fall in the coefficients' sd, so far:"
    skipped = () if candidates is None else said_of(candidates, "In the candidates: ")[1]
    warnings = [
        *answer.warnings,
        *(skipped),
    ]
    extras = {"suggestions": text.listed(table), "warnings": warnings, "warning_codes": [w.code for w in warnings]}
    _show(
        arguments,
        lambda: "\n".join(
            [text.describe(answer, arguments.level), *map(text.warning_line, skipped), "", advice, shown]
        ),
        lambda: text.as_json(answer, arguments.level) | extras,
    )


def _compare(arguments: Namespace, words: list[str]) -> None:
    from bestline.api.comparison import compare

    frame, described = options.table(arguments)
    chosen = given(arguments, ("weights", "level", *_FORM))
    over = options.over(arguments, mentioned(arguments.formula))
    comparison = compare(frame, arguments.formula, over, **described, **chosen)

    def record() -> dict[str, Any]:
        models = {
            name: text.as_json(answer_of(projection), arguments.level) | {"loo": text.records(comparison.loo)[name]}
            for name, projection in comparison.projections.items()
        }
        codes = [warning.code for warning in comparison.warnings]
        return {
            "models": models,
            "failures": comparison.failures,
            "warnings": comparison.warnings,
            "warning_codes": codes,
        }

    _show(arguments, lambda: repr(comparison), record)


def _calibrate(arguments: Namespace, words: list[str]) -> None:
    from bestline.diagnostics.calibration import CAVEAT, score

    answer = _answer(arguments, _either(arguments))
    level = arguments.level
    seed = answer.result.settings.seed if arguments.seed is None else arguments.seed
    running = {
        "workers": arguments.cores,
        "progress": not arguments.quiet,
        **given(arguments, ("scheduler", "checkpoint")),
    }
    calibration = score(answer, arguments.repeats, level, 250, seed, **running)
    scores = {term: text.records(calibration.table.loc[term]) for term in answer.terms}
    extras = {"calibration": scores, "repeats": calibration.repeats, "failures": calibration.failures, "caveat": CAVEAT}
    _show(
        arguments,
        lambda: f"{text.describe(answer, level)}\n\nOn {calibration.repeats} simulated data sets:\n{calibration!r}",
        lambda: text.as_json(answer, level) | extras,
    )


def run(arguments: Namespace, words: list[str]) -> None:
    actions = {"fit": _project, "project": _project, "suggest": _suggest, "compare": _compare, "calibrate": _calibrate}
    actions |= {"predict": _predict, "invert": _invert, "simplify": _simplify, "contrast": _project}
    actions[arguments.command](arguments, words)
