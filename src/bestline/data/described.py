"""Read and check the columns that a `Structure` names."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd

from bestline.basics import limits
from bestline.basics.alerts import Alert
from bestline.basics.errors import InputError
from bestline.data.columns import Column, labels_in, read_column
from bestline.data.names import find_column, matching_columns
from bestline.data.numbers import GAPS
from bestline.data.observations import Observations
from bestline.data.structure import Structure

_FEWEST_GROUPS = 5
# Of bad rows, or of groups spelt alike, as thousands of generated codes may be.
_MOST_LISTED = 10
# Labels that mean no, and that the alphabet may put second.
_NEGATIVE = r"(?:no[nt]?|un).*|n|neg|negative|absent|fail(?:ed|ure)?|control|healthy|low|nein|false|-"


def yes_as_one(frame: pd.DataFrame, response: str, family: str | None) -> tuple[pd.DataFrame, str]:
    """The table with any response of two labels as 0 and 1, and the label that is 1."""
    if family not in {None, "binomial"} or not matching_columns(response, frame.columns):
        return frame, ""
    cells = frame[header := find_column(response, frame.columns)]
    if pd.api.types.is_numeric_dtype(cells) or cells.nunique() > limits.CATEGORIES:
        return frame, ""
    column, labels = read_column(frame, response)
    if not column.levels:
        return frame, ""
    spellings = {level.casefold(): level for level in column.levels if level.lower() not in GAPS}
    if len(spellings) != 2:
        shown = ", ".join(map(repr, column.levels[:6]))
        raise InputError(f"Column {response!r} must hold numbers, or two labels such as yes and no, but has {shown}.")
    order, negative = sorted(spellings), [label for label in spellings if re.fullmatch(_NEGATIVE, label)]
    if isinstance(cells.dtype, pd.CategoricalDtype) and cells.cat.ordered:
        order.sort(key=lambda label: cells.cat.codes[labels.str.casefold().eq(label).to_numpy()].max())
        negative *= frame.attrs.get("is_order_incidental", False)
    no, yes = sorted(order, key=lambda label: label not in negative)
    return frame.assign(**{header: labels.str.casefold().map({no: 0.0, yes: 1.0}).astype(float)}), spellings[yes]


def named_columns(frame: pd.DataFrame, structure: Structure) -> dict[str, pd.Series]:
    """Each one's values by its name: labels for the groups, and else numbers."""
    found = {}
    for name in filter(None, [*structure.columns, structure.time]):
        if name == structure.groups:
            found[name] = labels_in(frame[find_column(name, frame.columns)])[0]
            continue
        column, found[name] = read_column(frame, name)
        if column.kind != "number" and (name, column.kind) != (structure.time, "date"):
            wanted = "numbers or dates" if name == structure.time else "numbers"
            raise InputError(f"Column {name!r} must hold {wanted}, but its values are of kind {column.kind}.")
    if structure.time and structure.time == structure.groups:
        raise InputError(f"Column {structure.time!r} is both the groups and the time. Give each a column of its own.")
    return found


def described(plain: Observations, structure: Structure, columns: dict[str, pd.Series]) -> Observations:
    """`columns` is from `named_columns`. Counts become proportions or rates, so that f is the mean of `y`."""
    remarks, warnings, by_row = list(plain.remarks), list(plain.warnings), dict[str, np.ndarray]()

    def values(given: str | float) -> np.ndarray:
        return columns[given].to_numpy()[plain.kept] if isinstance(given, str) else np.full(len(plain), given)

    if structure.family is None:
        is_yes_no = set(np.unique(plain.y)) == {0, 1}
        structure = replace(structure, family="binomial" if is_yes_no else "gaussian")
        remarks += [f"{plain.response} has two values, so the family is binomial."] * is_yes_no
    if structure.family != "gaussian":
        by_row["size"] = values(1.0 if structure.size is None else structure.size).astype(float)
        _require_counts(plain, structure, by_row["size"])
    if structure.time and matching_columns(structure.time, [plain.response]):
        raise InputError(f"Column {structure.time!r} is the response, so it cannot be the time as well.")
    labels: tuple[str, ...] = ()
    if structure.groups:
        codes, distinct = pd.factorize(values(structure.groups), sort=True)
        by_row["group"], labels = codes.astype(float), tuple(map(str, distinct))
        warnings += _vet_groups(structure.groups, labels, len(plain))
        remarks += [
            f"In {structure.groups}, {label!r} is taken as one group's name. Empty those cells if it means unknown."
            for label in labels
            if label.lower() in GAPS
        ]
        if np.ptp(plain.y) and pd.Series(plain.y).groupby(codes).nunique().max() == 1:
            raise InputError(
                f"{plain.response} is constant within each group of {structure.groups!r}, so each group was measured "
                "once. Give one row for each, and leave groups out."
            )
    if structure.time:
        by_row["time"] = values(structure.time).astype(float)
        if pd.Series(by_row["time"]).groupby(by_row.get("group", np.zeros(len(plain)))).nunique().max() < 2:
            within = " within each group" * bool(structure.groups)
            raise InputError(f"The time {structure.time!r} is constant{within}. Leave it out, or name another column.")
    if structure.input_errors:
        by_row["input_errors"] = _input_errors(plain, {k: values(v) for k, v in structure.input_errors.items()})
    y = plain.y / by_row.get("size", 1)
    plain = replace(plain, remarks=tuple(remarks), warnings=tuple(warnings))
    return replace(plain, y=y, structure=structure, by_row=by_row, group_labels=labels)


def _refuse(plain: Observations, is_bad: np.ndarray, what: str, values: np.ndarray, problem: str) -> None:
    if is_bad.any():
        first, *others = plain.rows.index[is_bad]
        listed = ", ".join(map(str, others[:_MOST_LISTED])) + ", …" * (len(others) > _MOST_LISTED)
        more = f" The same goes for {len(others):,} more: {listed}." * bool(others)
        raise InputError(f"{what} is {values[is_bad.argmax()]:g} in row {first}, {problem}.{more}")


def _require_counts(plain: Observations, structure: Structure, size: np.ndarray) -> None:
    y, what = plain.y, f"The response {plain.response!r}"
    if plain.errors is not None:
        raise InputError(f"standard_errors cannot be combined with the {structure.family} family, which has its own.")
    is_binomial = structure.family == "binomial"
    remedy = "the number of successes, with trials" if is_binomial else "the count, with any exposure"
    _refuse(plain, y < 0, what, y, "but a count cannot be negative")
    _refuse(plain, y % 1 != 0, what, y, f"which is not a whole number. Give {remedy} for what it is out of")
    _refuse(plain, y > limits.COUNT, what, y, f"and the limit is {limits.COUNT:,}. Use the gaussian family")
    if not is_binomial:
        _refuse(plain, ~(size > 0) | np.isinf(size), "The exposure", size, "but must be positive. Remove that row")
        return
    _refuse(plain, ~(size >= 1) | (size % 1 != 0), "The number of trials", size, "but must be a whole number from 1")
    if structure.trials is None:
        _refuse(plain, y > 1, what, y, "where yes or no must be 1 or 0. Give trials, if it counts successes")
    _refuse(plain, y > size, what, y, "which is more successes than that row has trials")


def _vet_groups(name: str, labels: tuple[str, ...], rows: int) -> list[Alert]:
    if (count := len(labels)) < 2:
        raise InputError(f"All rows are in one group of {name!r}, so groups cannot be compared. Leave groups out.")
    if count == rows:
        raise InputError(f"No two rows share a group of {name!r}, so the rows are independent. Leave groups out.")
    message = (
        f"There are only {count} groups of {name}, so how much groups differ rests largely on the prior. "
        "To speak of these groups alone, make it a categorical input instead."
    )
    look_alikes = Column(name, "category", labels).warnings[:_MOST_LISTED]
    return [Alert("few-groups", message)] * (count < _FEWEST_GROUPS) + look_alikes


def _input_errors(plain: Observations, by_input: dict[str, np.ndarray]) -> np.ndarray:
    """A column for each of `plain.x`."""
    limits.require_at_most("inputs with errors", len(by_input), limits.NOISY_INPUTS, "Name the largest errors only.")
    errors = np.zeros_like(plain.x)
    for name, values in by_input.items():
        if (column := plain.column(name)).levels:
            raise InputError(f"Input {name!r} is categorical, so it cannot have a standard error.")
        _refuse(plain, ~(values >= 0), f"The standard error of {name!r}", values, "but cannot be negative")
        position = plain.layout.index((column, None))
        if (typical := np.sqrt(np.mean(values**2))) >= (spread := plain.x[:, position].std()):
            raise InputError(
                f"The errors of {name!r}, about {typical:.3g}, are as large as its whole spread, {spread:.3g}, so the "
                "rows cannot show its effect. Check their units."
            )
        errors[:, position] = values
    return errors
