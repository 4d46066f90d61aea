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
from bestline.basics.advice import spelt
from bestline.basics.errors import InputError, require_integer
from bestline.basics.names import matching_columns
from bestline.basics.printing import printable
from bestline.basics.progress import working
from bestline.data.columns import read_column
from bestline.data.groupings import UNNAMED, groups_in
from bestline.data.tables import said_of
from bestline.formulas.syntax import mentioned
from bestline.inference.result import Result
from bestline.projection.answer import Answer
from bestline.projection.components import require_components, variance_components
from bestline.projection.derived import derive, in_coefficients
from bestline.projection.inversion import invert, readings_in, unknown_input
from bestline.projection.optimum import optimum, region_for
from bestline.projection.prediction import predict, predict_formula
from bestline.projection.projecting import project
from bestline.projection.simplification import simplify
from bestline.projection.suggestions import suggest, suggest_for_optimum
from bestline.question.question import Question
from bestline.report import text
from bestline.report.records import as_json, listed, records

_FORM = ("start", "bounds", "link", "debias", "by", "shared", "cycles")


def _working(arguments: Namespace, what: str) -> AbstractContextManager[None]:
    return working(what, not arguments.quiet)


def _show(arguments: Namespace, words: Callable[[], str], record: Callable[[], dict[str, Any]]) -> None:
    with _working(arguments, "Checking the answer"):
        shown = json.dumps(_with_flags(record()), indent=2, allow_nan=False) if arguments.json else words()
    print(printable(shown), flush=True)


def _with_flags(record: dict[str, Any]) -> dict[str, Any]:
    return record | {key: list(map(spelt, record[key])) for key in ("notes", "warnings") if key in record}


def _described(arguments: Namespace, answer: Answer) -> str:
    return text.describe(answer, arguments.level, is_verbose=arguments.verbose)


def _show_use(
    arguments: Namespace,
    source: Result | Answer,
    shown: str,
    record: dict[str, Any],
    frame: pd.DataFrame | None,
    *more_notes: str,
) -> None:
    """A table, with the notes and warnings of what it came from."""
    result = source.result if isinstance(source, Answer) else source
    own_notes, own_warnings = ((), ()) if frame is None else said_of(frame, "In the new rows: ")
    own_notes = (*own_notes, *more_notes)
    with _working(arguments, "Checking the answer"):
        notes, warnings = [*result.notes, *own_notes], [*source.warnings, *own_warnings]
    about = {
        "level": arguments.level,
        "notes": notes,
        "warnings": warnings,
        "warning_codes": [w.code for w in warnings],
    }
    said = notes if arguments.verbose else [*result.decisions, *own_notes, result.sampling]
    _show(arguments, lambda: "\n".join([shown, "", *text.remarks(warnings, said)]), lambda: record | about)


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
        in_coefficients(expression, question.terms)
    if getattr(arguments, "variance_components", False):
        require_components(source.observations)
    result = source.result()
    with _working(arguments, "Projecting"):
        return project(result, question)


def _write(arguments: Namespace, words: list[str], answer: Answer, tables: dict[str, pd.DataFrame]) -> None:
    from bestline.report.page import write_report
    from bestline.storage.files import save

    out = Path(arguments.out)
    is_new = arguments.command in {"fit", "contrast"} and not _is_saved(arguments)
    if is_new:
        save(answer.result.whole, out / "fit.nc")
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
    components = variance_components(answer.result.whole, level) if arguments.variance_components else None

    def printed() -> str:
        grids = [text.derived(table, level) for table in tables.values()]
        grids += [] if components is None else [text.components(components, level)]
        return "\n\n".join([_described(arguments, answer), *map(text.aligned, grids)])

    def record() -> dict[str, Any]:
        named = tables | ({} if components is None else {"variance_components": components})
        return as_json(answer, level) | {name: records(table) for name, table in named.items()}

    with _then_writing(arguments, words, answer, **tables):
        _show(arguments, printed, record)


def _predict(arguments: Namespace, words: list[str]) -> None:
    source = _either(arguments)
    level = arguments.level
    frame = options.other_table(arguments, arguments.rows, source.observations.names)
    source.observations.read_rows(frame, may_be_empty=True)
    answer = _answer(arguments, source) if source.formula else None
    result = answer.result if answer else source.result()
    structure = result.observations.structure
    names = [*(each[-1] for each in structure.groupings(frame.columns)), structure.time, *result.observations.names]
    names += [structure.size] if isinstance(structure.size, str) else []
    inputs = pd.DataFrame({name: frame[own] for name in names if name for own in matching_columns(name, frame.columns)})
    with _working(arguments, "Predicting"):
        f = predict(result.whole, frame, level, False if arguments.debias is False else None)
        formula = predict_formula(answer, frame, level) if answer else None
    table = pd.concat([inputs, f, *([] if formula is None else [formula.add_prefix("formula_")])], axis=1)
    heading = f"f, the mean of {result.observations.quantity}; y_lower to y_upper holds {100 * level:g}% of new "
    typical = "standard error" if result.observations.errors is not None else structure.size
    heading += f"measurements with the median {typical}." if typical and typical not in inputs else "measurements."
    heading += "\ny_mean is the forecast, which follows the nearby rows. mean is only the trend." * ("y_mean" in f)
    heading += f"\nThe formula is {text.equation(answer)}" if answer else ""
    record = {
        "rows": listed(inputs),
        "f": listed(f),
        "formula": None if formula is None else listed(formula),
        "debiased": bool(answer.debiasing)
        if answer
        else arguments.debias is not False and result.posterior.is_correctable,
    }
    shown = table.rename_axis(columns="row").to_string(float_format="{:.6g}".format)
    new_groups = [
        f"In {len(new):,} of the new rows, as in row {new[0]}, {grouping} was not fitted, so it is a new group."
        for grouping, codes in groups_in(result.observations, frame).items()
        if len(new := frame.index[codes < UNNAMED])
    ]
    _show_use(arguments, answer or result, f"{heading}\n{shown}", record, frame, *new_groups)


def _invert(arguments: Namespace, words: list[str]) -> None:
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
    if not arguments.through_formula and given(arguments, (*_FORM, "over", "over_rows", "weights")):
        raise InputError("A target or a curve is for a formula. Give --through-formula too, or leave those out.")
    if arguments.through_formula and not source.formula:
        raise InputError('--through-formula needs a formula, such as "y ~ logistic4(x)".')
    answer = _answer(arguments, source) if arguments.through_formula else None
    result = answer.result if answer else source.result()
    with _working(arguments, "Inverting"):
        table = invert(result, readings, arguments.level, arguments.replicates, arguments.at, answer)
    record = {"input": column.name, "inverted": _with_codes(table)}
    shown = text.aligned(text.inverted(table, arguments.level)) + text.footnotes(table)
    _show_use(arguments, answer or result, f"{text.equation(answer)}\n\n{shown}" if answer else shown, record, frame)
    if arguments.out:
        line = answer or _plain_line(arguments, result, [column.name])
        _write(arguments, words, line, {"inverted": table})


def _with_codes(table: pd.DataFrame) -> list[dict[str, Any]]:
    return listed(table.assign(warning_code=[warning and warning.code for warning in table["warning"]]))


def _plain_line(arguments: Namespace, result: Result, names: list[str]) -> Answer:
    """For a report to be about, where the command has no formula."""
    data = result.observations
    with _working(arguments, "Projecting"):
        try:
            question = Question.ask(data, f"{data.left} ~ {' + '.join(f'`{name}`' for name in names)}", arguments.at)
        except InputError:  # They are collinear.
            question = Question.ask(data, f"{data.left} ~ 1", arguments.at)
        return project(result, question)


def _candidates(arguments: Namespace, source: Source) -> pd.DataFrame | None:
    if not arguments.candidates:
        return None
    candidates = options.other_table(arguments, arguments.candidates, source.observations.names)
    source.observations.read_rows(candidates)
    return candidates


def _optimum(arguments: Namespace, words: list[str]) -> None:
    source = _either(arguments)
    goal, at, level = arguments.goal, arguments.at, arguments.level
    region = region_for(source.observations, goal, at)[0]
    candidates = _candidates(arguments, source)
    count = require_integer("--suggest", arguments.suggest or int(candidates is not None), 0, limits.SUGGESTIONS)
    result = source.result()
    with _working(arguments, "Searching for the best setting"):
        table = optimum(result, goal, at, level)
        suggestions = suggest_for_optimum(result, count, goal, at, candidates) if count else None
    shown = text.aligned(text.optimum(table, level)) + text.footnotes(table)
    record = {"goal": goal, "optimum": _with_codes(table.rename_axis("name").reset_index())}
    if suggestions is not None:
        shown += f"\n\n{text.suggested(suggestions)}"
        record["suggestions"] = listed(suggestions)
    _show_use(arguments, result, shown, record, candidates)
    if arguments.out:
        line = _plain_line(arguments, result, [column.name for column in region.free])
        _write(arguments, words, line, {"optimum": table})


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
            lambda: f"{text.aligned(text.simplified(table, level))}\n\n{verdict}\n{_described(arguments, answer)}",
            lambda: as_json(answer, level) | {"simplified": listed(table.reset_index())},
        )


def _suggest(arguments: Namespace, words: list[str]) -> None:
    source = _either(arguments)
    require_integer("--count", arguments.count, 1, limits.SUGGESTIONS)
    candidates = _candidates(arguments, source)
    answer = _answer(arguments, source)
    with _working(arguments, "Choosing the next inputs"):
        table = suggest(answer, arguments.count, candidates)
    skipped = () if candidates is None else said_of(candidates, "In the candidates: ")[1]
    warnings = [*answer.warnings, *skipped]
    extras = {"suggestions": listed(table), "warnings": warnings, "warning_codes": [w.code for w in warnings]}
    _show(
        arguments,
        lambda: "\n".join([_described(arguments, answer), *text.remarks(skipped, []), "", text.suggested(table)]),
        lambda: as_json(answer, arguments.level) | extras,
    )


def _compare(arguments: Namespace, words: list[str]) -> None:
    from bestline.api.comparison import compare

    frame, described = options.table(arguments)
    chosen = given(arguments, ("weights", "level", *_FORM))
    over = options.over(arguments, mentioned(arguments.formula))
    comparison = compare(frame, arguments.formula, over, **described, **chosen)

    def record() -> dict[str, Any]:
        models = {
            name: as_json(answer_of(projection), arguments.level) | {"loo": records(comparison.loo)[name]}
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
    scores = {term: records(calibration.table.loc[term]) for term in answer.terms}
    extras = {"calibration": scores, "repeats": calibration.repeats, "failures": calibration.failures, "caveat": CAVEAT}
    _show(
        arguments,
        lambda: f"{_described(arguments, answer)}\n\nOn {calibration.repeats} simulated data sets:\n{calibration!r}",
        lambda: as_json(answer, level) | extras,
    )


def run(arguments: Namespace, words: list[str]) -> None:
    actions = {"fit": _project, "project": _project, "suggest": _suggest, "compare": _compare, "calibrate": _calibrate}
    actions |= {"predict": _predict, "invert": _invert, "simplify": _simplify, "contrast": _project}
    actions |= {"optimum": _optimum}
    actions[arguments.command](arguments, words)
