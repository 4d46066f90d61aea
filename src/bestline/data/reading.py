"""Observations from a user's table, where the response may be an expression and the errors given as numbers."""

import re
from collections.abc import Sequence
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from bestline.basics.errors import InputError
from bestline.basics.names import as_names, matching_columns
from bestline.data.censoring import without_marks
from bestline.data.columns import read_column
from bestline.data.default_inputs import default_inputs
from bestline.data.described import described, named_columns, yes_as_one
from bestline.data.observations import Observations, observe
from bestline.data.structure import Structure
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
    # Only a caller that describes the rows can allow for censoring.
    frame, marks = _unmarked(frame, response) if structure else (frame, np.zeros(len(frame)))
    structure = structure or Structure()
    columns = named_columns(frame, structure)
    if isinstance(structure.censored, str):
        columns[structure.censored] *= _direction(frame, response)
    frame, success = yes_as_one(frame, response, structure.family)
    are_named = inputs is not None
    remarks = list[str]()
    if not are_named:
        inputs, remarks = _default_inputs(frame, response, categorical, standard_errors, structure)
    describing = _headers(frame, *structure.columns(frame.columns))
    for header in sorted(describing & _headers(frame, response, *as_names("inputs", inputs))):
        raise InputError(f"Column {header!r} describes the rows, so it cannot be an input or the response as well.")
    if numbers_are_gaussian and not success:
        structure = replace(structure, family=structure.family or "gaussian")
    options = {"allow_constant": allow_constant, "are_named": are_named, "is_counted": is_counted}
    plain = _read_plain(frame, response, inputs, categorical, standard_errors, columns, **options)
    if success:
        remarks.append(f"In {response}, {success!r} counts as 1. To count the other label, recode it.")
    return described(replace(plain, remarks=(*plain.remarks, *remarks), success=success), structure, columns, marks)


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
