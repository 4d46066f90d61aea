"""Observations from a user's table, where the response may be an expression and the errors given as numbers."""

import re
from collections.abc import Sequence
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from bestline.basics import limits
from bestline.basics.errors import InputError
from bestline.basics.names import as_names, find_column, matching_columns
from bestline.data.censoring import at_ends, without_marks
from bestline.data.columns import read_column
from bestline.data.copies import require_real_frequencies
from bestline.data.default_inputs import default_inputs
from bestline.data.described import described, named_columns, yes_as_one
from bestline.data.numbers import refuse
from bestline.data.observations import Observations, observe
from bestline.data.structure import Structure
from bestline.data.sums import sum_rows
from bestline.formulas.expressions import Expression
from bestline.formulas.syntax import sides


def per_row(frame: pd.DataFrame, values: Any, argument: str) -> np.ndarray:
    """A column's name or a number for each row, as numbers."""
    if isinstance(values, pd.Series) and not values.index.equals(frame.index):
        raise InputError(f"{argument} has another index than the rows. Align them, or pass a plain array.")
    try:
        numbers = read_column(frame, values)[1] if isinstance(values, str) else values
        numbers = np.ma.filled(np.ma.asarray(numbers, float), np.nan)
    except InputError:
        raise
    except (TypeError, ValueError) as error:
        raise InputError(f"{argument} must be numbers, or the name of a column of numbers.") from error
    if numbers.shape != (len(frame),):
        raise InputError(f"{argument} must be {len(frame)} numbers, one per row, not of shape {numbers.shape}.")
    return numbers


def read(
    frame: pd.DataFrame,
    response: str,
    inputs: str | Sequence[str] | None = None,
    categorical: str | Sequence[str] | None = None,
    standard_errors: Any = None,
    structure: Structure | None = None,
    *,
    allow_constant: bool = False,
    numbers_are_gaussian: bool = False,
    is_counted: np.ndarray | bool = True,
) -> Observations:
    if not isinstance(response, str):
        raise InputError(f"response must be a column's name, not {response!r}.")
    remarks = list[str]()
    if structure and structure.frequencies:
        frame, standard_errors = _expanded(frame, structure.frequencies, standard_errors)
        remarks.append(f"Each row counts as many times as its {structure.frequencies} says: {len(frame):,} in all.")
    # Only a caller that describes the rows can allow for censoring, or for groups.
    is_described = structure is not None
    marks = spans = np.zeros(len(frame))
    if is_described:
        frame, marks = _unmarked(frame, response)
        frame, spans = _at_lower_ends(frame, response)
    structure = structure or Structure()
    columns = named_columns(frame, structure)
    if isinstance(structure.censored, str):
        columns[structure.censored] *= _direction(frame, response)
    frame, success = yes_as_one(frame, response, structure.family)
    are_named = inputs is not None
    if not are_named:
        inputs, left_out = _default_inputs(frame, response, categorical, standard_errors, structure)
        remarks += left_out
    if is_described and (many := _with_many_categories(frame, inputs, categorical, structure)):
        inputs, categorical = (
            [n for n in as_names("inputs", each) if not _headers(frame, n) & {*many}] for each in (inputs, categorical)
        )
        structure = structure.with_groups(many)
        columns |= named_columns(frame, Structure(groups=many))
        remarks += [f"{name} has many categories, so it is fitted as groups={name!r} would be." for name in many]
    describing = _headers(frame, *structure.columns(frame.columns))
    for header in sorted(describing & _headers(frame, response, *as_names("inputs", inputs))):
        raise InputError(
            f"Column {header!r} describes the rows, so it cannot be an input or the response as well. "
            "If it is both, as in a split plot, give the table a copy of it under another name."
        )
    if numbers_are_gaussian and not success:
        structure = replace(structure, family=structure.family or "gaussian")
    options = {"allow_constant": allow_constant, "are_named": are_named, "is_counted": is_counted}
    plain = _read_plain(frame, response, inputs, categorical, standard_errors, columns, **options)
    if success:
        remarks.append(f"In {response}, {success!r} counts as 1. To count the other label, recode it.")
    plain = replace(plain, remarks=(*plain.remarks, *remarks), success=success)
    data = described(plain, structure, columns, marks, spans)
    if structure.frequencies:
        require_real_frequencies(data)
    return data


def _expanded(frame: pd.DataFrame, name: str, standard_errors: Any) -> tuple[pd.DataFrame, Any]:
    """The table, and any errors given as numbers, with each row as often as its frequency says."""
    counts = pd.Series(_numbers(frame, name), frame.index)
    numbers = frame.apply(pd.to_numeric, errors="coerce").dropna(axis=1, how="all").astype(float)
    if (is_sum := sum_rows(frame, numbers)[0]).any():
        raise InputError(f"Row {frame.index[is_sum][0]} adds up other rows, so it has no frequency. Remove it.")
    refuse(name, counts, ~(counts >= 0) | (counts % 1 != 0), "where a frequency must be a whole number, 0 or more")
    remedy = "Fit counts of yes and no with trials=, or each setting's mean with standard_errors=."
    limits.require_at_most(f"rows, counted by {name!r}", int(counts.sum()), limits.ROWS, remedy)
    positions = np.repeat(np.arange(len(frame)), counts.astype(int))
    if np.ndim(standard_errors):
        standard_errors = per_row(frame, standard_errors, "standard_errors")[positions]
    return frame.iloc[positions], standard_errors


def _with_many_categories(frame: pd.DataFrame, inputs: Any, categorical: Any, structure: Structure) -> list[str]:
    """The inputs with too many categories for an indicator each, if they can be groups instead."""
    declared = _headers(frame, *as_names("categorical", categorical))
    headers = [find_column(name, frame.columns) for name in as_names("inputs", inputs)]
    many = []
    for header in headers if len(headers) <= limits.INPUTS and not (structure.time or structure.input_errors) else ():
        may_be_labels = header in declared or not pd.api.types.is_numeric_dtype(frame[header])
        if may_be_labels and frame[header].nunique() > limits.INDICATORS:
            levels = read_column(frame, header, "category" if header in declared else None)[0].levels
            many += [header] * (limits.INDICATORS < len(levels) <= len(frame) // 2)
    return many if len(many) < len(headers) else []


def _is_expression(frame: pd.DataFrame, response: str) -> bool:
    return not matching_columns(response, frame.columns) and bool(re.fullmatch(r"[\w.]+\(.*\)", response))


def _expression(frame: pd.DataFrame, response: str) -> Expression:
    return Expression(sides(f"{response} ~ 1", frame.columns)[0].response, frame.columns)


def _unmarked(frame: pd.DataFrame, response: str) -> tuple[pd.DataFrame, np.ndarray]:
    """As `without_marks`, for a response that may be an expression."""
    marks = {}
    for name in _expression(frame, response).names if _is_expression(frame, response) else [response]:
        frame, marks[name] = without_marks(frame, name)
    if len(marked := [name for name in marks if marks[name].any()]) > 1:
        raise InputError(f"The response {response} has censored values in several columns, so its own limits are open.")
    return frame, marks[marked[0]] * _direction(frame, response, marked[0]) if marked else np.zeros(len(frame))


def _at_lower_ends(frame: pd.DataFrame, response: str) -> tuple[pd.DataFrame, np.ndarray]:
    """The table with intervals in the response's columns at their lower ends, and the response's step to the upper."""
    expression = _expression(frame, response) if _is_expression(frame, response) else None
    names = list(expression.names) if expression else [response]
    ends = [pair for name in names if (pair := at_ends(frame, name))]
    if not ends:
        return frame, np.zeros(len(frame))
    if len(ends) > 1:
        raise InputError(f"The response {response} has intervals in several columns, so its own limits are open.")
    columns = [{name: _numbers(each, name) for name in names} for each in ends[0]]
    lower, upper = (expression.evaluate(each)[0] if expression else each[response] for each in columns)
    if (is_open := np.isfinite(lower) != np.isfinite(upper)).any():
        raise InputError(
            f"The response {response} is undefined at one end of the interval in row {frame.index[is_open][0]}. "
            "Give only the other limit, as in <5."
        )
    return ends[0][0], np.nan_to_num(upper - lower)


def _direction(frame: pd.DataFrame, response: str, column: str | None = None) -> Any:
    """−1 where the response falls with its censored column, as 1 / time does, which swaps the sides; and else 1."""
    if not _is_expression(frame, response):
        return 1
    expression = _expression(frame, response)
    names = list((expression).names)
    slopes = expression.evaluate({name: _numbers(frame, name) for name in names}, [column] if column else names)[1]
    falls = np.array([np.broadcast_to(slope, len(frame)) < 0 for slope in slopes.values()])
    if np.any(falls.any(axis=0) != falls.all(axis=0)):
        raise InputError(
            f"{response} rises with one of its columns and falls with another, so censored could mean either side. "
            "Mark the cells themselves, as in >300, or put the response in a column of its own."
        )
    return np.where(falls.any(axis=0), -1, 1)


def possible_inputs(frame: pd.DataFrame, standard_errors: Any, structure: Structure) -> list[str]:
    """The columns that the "." of a formula may stand for, and its response."""
    names = [name for name in (standard_errors, *structure.columns(frame.columns)) if isinstance(name, str)]
    return [header for header in frame.columns if not any(matching_columns(name, [header]) for name in names)]


def _headers(frame: pd.DataFrame, *names: Any) -> set[str]:
    return {header for name in names if isinstance(name, str) for header in matching_columns(name, frame.columns)}


def _default_inputs(
    frame: pd.DataFrame, response: str, categorical: Any, standard_errors: Any, structure: Structure
) -> tuple[list[str], list[str]]:
    """With notes. The time is among them only if it is the only one."""
    sources = _expression(frame, response).names if _is_expression(frame, response) else [response]
    taken = _headers(frame, *sources, standard_errors, structure.time, *structure.columns(frame.columns))
    time = [*_headers(frame, structure.time)]
    others = [header for header in frame.columns if header not in taken]
    if not others or not sources:
        return others or time, []
    y = pd.Series(_numbers(frame, sources[0]))
    return default_inputs(frame, others, y, _headers(frame, *as_names("categorical", categorical)), time)


def _read_plain(
    frame: pd.DataFrame,
    response: str,
    inputs: Any,
    categorical: Any,
    standard_errors: Any,
    also: dict[str, pd.Series],
    **options: Any,
) -> Observations:
    if standard_errors is not None and not isinstance(standard_errors, str):
        is_number = isinstance(standard_errors, Real) and not isinstance(standard_errors, bool)
        values = per_row(
            frame, np.full(len(frame), standard_errors) if is_number else standard_errors, "standard_errors"
        )
        standard_errors = "standard_errors" + "_" * max(map(len, frame.columns), default=0) * (
            "standard_errors" in frame
        )
        frame = frame.assign(**{standard_errors: values})
    if not _is_expression(frame, response):
        return observe(frame, response, inputs, categorical, standard_errors, also=also, **options)

    name = sides(f"{response} ~ 1", frame.columns)[0].response
    expression = Expression(name, frame.columns)
    columns = {column: _numbers(frame, column) for column in expression.names}
    if not columns:
        raise InputError(f"The response {name} has no column in it.")
    y, slopes = expression.evaluate(columns, columns)
    if (bad := ~np.isfinite(y) & np.isfinite(list(columns.values())).all(axis=0)).any():
        at = ", ".join(f"{column} = {values[bad.argmax()]:g}" for column, values in columns.items())
        raise InputError(f"The response {name} is undefined in row {frame.index[bad.argmax()]}, where {at}.")
    remarks = [f"The response is {name}: coefficients, predictions and readings are all on that scale."]
    if standard_errors is not None:
        if len(slopes) != 1:
            raise InputError(f"Standard errors are of one column, and {name} has several. Add it to the table.")
        header = matching_columns(standard_errors, frame.columns)
        errors = _numbers(frame, standard_errors)
        frame = frame.assign(**{header[0]: errors * np.abs(*slopes.values())})
        remarks.append(
            f"The standard errors were taken as those of {next(iter(slopes))}, and converted to first order."
        )
    # A code or a sum shows in the table's own numbers.
    frame = frame.assign(**{name: y})
    frame.attrs["derived"] = (name,)
    also = also | {column: pd.Series(values) for column, values in columns.items()}
    data = observe(frame, name, inputs, categorical, standard_errors, also=also, **options)
    return replace(data, is_transformed=True, remarks=(*data.remarks, *remarks))


def _numbers(frame: pd.DataFrame, name: str) -> np.ndarray:
    column, values = read_column(frame, name)
    if column.kind != "number":
        raise InputError(f"Column {name!r} must hold numbers, but its values are of kind {column.kind}.")
    return values.to_numpy(float)
