"""Read and check the columns that a `Structure` names."""

import re
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bestline.basics import limits
from bestline.basics.errors import InputError
from bestline.basics.names import find_column, matching_columns
from bestline.data import censoring
from bestline.data.columns import labels_in, read_column
from bestline.data.groupings import grouped
from bestline.data.numbers import GAPS
from bestline.data.observations import Observations
from bestline.data.spread import usual_step
from bestline.data.structure import Structure

_MOST_LISTED = 10
# A cubic passes through this many.
_FEW_VALUES = 4
# In ranges of its input.
_LONGEST_PERIOD = 20
# Labels that mean no, and that the alphabet may put second.
_NEGATIVE = r"(?:no[nt]?|un).*|n|neg|negative|absent|fail(?:ed|ure)?|control|healthy|low|nein|false|-"


def yes_as_one(frame: pd.DataFrame, response: str, family: str | None) -> tuple[pd.DataFrame, str]:
    """The table with any response of two labels as 0 and 1, and the label that is 1."""
    if family not in {None, "binomial"} or not matching_columns(response, frame.columns):
        return frame, ""
    header = find_column(response, frame.columns)
    cells = frame[header]
    if pd.api.types.is_numeric_dtype(cells) or cells.nunique() > limits.CATEGORIES:
        return frame, ""
    column, labels = read_column(frame, response)
    if not column.levels:
        return frame, ""
    spellings = {level.casefold(): level for level in column.levels if level.lower() not in GAPS}
    if len(spellings) != 2:
        shown = ", ".join(map(repr, column.levels[:6]))
        raise InputError(f"Column {response!r} must hold numbers, or two labels such as yes and no, but has {shown}.")
    order = sorted(spellings)
    negative = [label for label in spellings if re.fullmatch(_NEGATIVE, label)]
    if isinstance(cells.dtype, pd.CategoricalDtype) and cells.cat.ordered:
        order.sort(key=lambda label: cells.cat.codes[labels.str.casefold().eq(label).to_numpy()].max())
        negative *= frame.attrs.get("is_order_incidental", False)
    no, yes = sorted(order, key=lambda label: label not in negative)
    return frame.assign(**{header: labels.str.casefold().map({no: 0.0, yes: 1.0}).astype(float)}), spellings[yes]


def named_columns(frame: pd.DataFrame, structure: Structure) -> dict[str, pd.Series]:
    """Each one's values by its name: labels for the groups, and else numbers."""
    columns = {}
    grouping = [names[-1] for names in structure.groupings(frame.columns)]
    for name in filter(None, [*structure.columns(frame.columns), structure.time]):
        if name in grouping:
            columns[name] = labels_in(frame[find_column(name, frame.columns)])[0]
            continue
        if name == structure.censored:
            columns[name] = censoring.sides_in(frame, name)
            continue
        column, columns[name] = read_column(frame, name)
        if column.kind != "number" and (name, column.kind) != (structure.time, "date"):
            wanted = "numbers or dates" if name == structure.time else "numbers"
            raise InputError(f"Column {name!r} must hold {wanted}, but its values are of kind {column.kind}.")
    if structure.time in grouping:
        raise InputError(f"Column {structure.time!r} is both the groups and the time. Give each a column of its own.")
    return columns


def described(
    plain: Observations, structure: Structure, columns: dict[str, pd.Series], marks: np.ndarray, spans: np.ndarray
) -> Observations:
    """`columns` is from `named_columns`. For each cell of the response, `marks` has the side that it was censored on,
    and `spans` how far it is from `plain`'s value to the other end of its interval.

    Counts become proportions or rates, so that f is the mean of `y`.
    """
    remarks = list(plain.remarks)
    warnings = list(plain.warnings)
    by_row = dict[str, np.ndarray]()

    def values(given: str | float) -> np.ndarray:
        return columns[given].to_numpy()[plain.kept] if isinstance(given, str) else np.full(len(plain), given)

    sides = marks[plain.kept]
    if isinstance(structure.censored, str):
        problem = f"whose mark in the cell contradicts {structure.censored!r}"
        is_opposed = (sides != 0) & (sides != values(structure.censored))
        _refuse(plain, is_opposed, f"The response {plain.response!r}", plain.y, problem)
        sides = values(structure.censored)
    if (spans := spans[plain.kept]).any():
        problem = "where it is both an interval and censored on one side"
        _refuse(plain, (spans != 0) & (sides != 0), f"The response {plain.response!r}", plain.y, problem)
        plain = replace(plain, y=plain.y + spans / 2)
        by_row["half_width"] = np.abs(spans) / 2
    if is_censored := sides.any() or spans.any():
        if not structure.kind.may_be_censored or structure.input_errors:
            other = "input_errors" if structure.input_errors else f"the {structure.family} family"
            raise InputError(f"{plain.response} has censored values, which cannot be combined with {other}.")
        note, alerts = censoring.vetted(plain, structure.censored, sides, int(np.count_nonzero(spans)))
        by_row["censored"] = sides
        remarks = [*remarks, note]
        warnings = warnings + alerts
    structure = replace(structure, censored=(structure.censored or True) if is_censored else None)
    if structure.family is None:
        is_yes_no = set(np.unique(plain.y)) == {0, 1} and not is_censored
        structure = replace(structure, family="binomial" if is_yes_no else "gaussian")
        if is_yes_no:
            remarks.append(f"{plain.response} has two values, so the family is binomial.")
    if plain.errors is not None and not structure.kind.has_units:
        raise InputError(f"standard_errors cannot be combined with the {structure.family} family, which has its own.")
    if structure.kind.size_argument:
        by_row["size"] = values(1.0 if structure.size is None else structure.size).astype(float)
        if structure.trials is not None and _are_shares(plain):
            remarks.append(f"{plain.response} was read as the share of each row's trials that succeeded.")
            plain = replace(plain, y=_successes(plain, by_row["size"]), unit="")
        elif structure.trials is not None and plain.y.max() == 1 < by_row["size"].min():
            remarks.append(f"{plain.response} is 0 or 1, and was read as a number of successes, not as their share.")
        _require_counts(plain, structure.kind.size_argument)
        if _is_saturated(plain) and not (structure.groups or structure.time):
            structure = replace(structure, has_dispersion=False)
    size = None if structure.size is None else by_row["size"]
    for is_bad, problem, subject in structure.kind.refusals(plain.y, size):
        shown = by_row["size"] if subject else plain.y
        _refuse(plain, is_bad, subject or f"The response {plain.response!r}", shown, problem)
    if structure.time and matching_columns(structure.time, [plain.response]):
        raise InputError(f"Column {structure.time!r} is the response, so it cannot be the time as well.")
    plain = replace(plain, remarks=tuple(remarks), warnings=tuple(warnings), by_row=by_row)
    if groupings := structure.groupings(list(columns)):
        plain = grouped(plain, groupings, {names[-1]: values(names[-1]) for names in groupings})
        by_row = plain.by_row
    if structure.time:
        by_row["time"] = values(structure.time).astype(float)
        if pd.Series(by_row["time"]).groupby(by_row.get("group", np.zeros(len(plain)))).nunique().max() < 2:
            within = " within each group" * bool(structure.groups)
            raise InputError(f"The time {structure.time!r} is constant{within}. Leave it out, or name another column.")
    if structure.input_errors:
        by_row["input_errors"] = _input_errors(plain, {k: values(v) for k, v in structure.input_errors.items()})
    y = plain.y / by_row.get("size", 1)
    return replace(plain, y=y, structure=_with_shapes(plain, structure), by_row=by_row)


def _refuse(plain: Observations, is_bad: np.ndarray, what: str, values: np.ndarray, problem: str) -> None:
    if is_bad.any():
        first, *others = plain.rows.index[is_bad]
        listed = ", ".join(map(str, others[:_MOST_LISTED])) + ", …" * (len(others) > _MOST_LISTED)
        more = f" The same goes for {len(others):,} more: {listed}." * bool(others)
        raise InputError(f"{what} is {values[is_bad.argmax()]:g} in row {first}, {problem}.{more}")


def _require_counts(plain: Observations, size_argument: str) -> None:
    y = plain.y
    what = f"The response {plain.response!r}"
    _refuse(plain, y < 0, what, y, "but a count cannot be negative")
    remedy = f"Give the count itself, with any {size_argument} for what it is out of"
    _refuse(plain, y % 1 != 0, what, y, f"which is not a whole number. {remedy}")
    _refuse(plain, y > limits.COUNT, what, y, f"and the limit is {limits.COUNT:,}. Use the gaussian family")


def _is_saturated(plain: Observations) -> bool:
    """Whether each row is a cell of its own in a small table, so that f can pass through all of them."""
    if len(plain) > limits.CATEGORIES or plain.rows.duplicated().any():
        return False
    values = plain.rows.nunique()
    is_coarse = all(column.levels or values[column.name] <= _FEW_VALUES for column in plain.inputs)
    # Rows that are scattered over many cells are a sample, and no table.
    return is_coarse and len(plain) >= 0.75 * np.prod(values.to_numpy(float))


def _are_shares(plain: Observations) -> bool:
    return plain.unit == "%" or bool((plain.y % 1).any() and plain.y.min() >= 0 and plain.y.max() <= 1)


def _successes(plain: Observations, trials: np.ndarray) -> np.ndarray:
    """The product of each share and its trials, if it is whole or if only one count gives the digits shown."""
    whole = 100 if plain.unit == "%" else 1

    def last_place(unit: Any) -> Any:
        scaled = plain.y / unit
        return unit * 10.0 ** -next((k for k in range(6) if np.abs(scaled - scaled.round(k)).max() < 1e-7 * whole), 6)

    # The column was rounded to some decimals, or to some significant digits.
    place = np.maximum(last_place(1.0), last_place(10 ** np.floor(np.log10(np.abs(plain.y).clip(1e-9)))))
    product = plain.y / whole * trials
    slack = (0.5 * place / whole + 1e-7) * trials
    counts = np.floor(product + slack) - np.ceil(product - slack) + 1
    is_open = (counts != 1) & (np.abs(product - product.round()) > 1e-7 * trials)
    problem = "which as a share of that row's trials gives no one whole number. Give the number of successes"
    _refuse(plain, is_open, f"The response {plain.response!r}", plain.y, problem)
    return product.round()


def _with_shapes(plain: Observations, structure: Structure) -> Structure:
    """With each input that is monotone, or has a cycle, by its own name."""
    periods = {plain.column(name).name: lengths for name, lengths in structure.periods.items()}
    directions = {plain.column(name).name: direction for name, direction in structure.monotone.items()}
    for name in (name for name in directions if plain.column(name).levels):
        raise InputError(f"Input {name!r} is categorical, so f cannot be monotone in it. Give it as numbers.")
    for name in periods:
        if plain.column(name).levels:
            raise InputError(f"Input {name!r} is categorical, so it has no cycle. Give it as numbers or dates.")
        if name in directions:
            raise InputError(f"f cannot both be monotone in {name!r} and have a cycle along it. Leave one of them out.")
        _require_visible(name, periods[name], np.unique(plain.rows[name]))
    if directions and not structure.kind.keeps_direction and (structure.groups or structure.time):
        raise InputError(
            f"monotone cannot be combined with the {structure.family} family and groups or time: the average over "
            "random effects need not keep the direction of the log odds."
        )
    return replace(structure, monotone=directions, periods=periods)


def _require_visible(name: str, periods: list[float], distinct: np.ndarray) -> None:
    """Even steps cannot tell a quicker cycle from its alias."""
    span = np.ptp(distinct)
    shortest = 2 * 0.98 * (usual_step(distinct) or span / limits.ROWS)  # Months are a little uneven.
    for period in periods:
        if not shortest <= period <= _LONGEST_PERIOD * span:
            raise InputError(
                f"The values of {name!r} cannot show a cycle of length {period:g}, but only those from {shortest:.2g} "
                f"to {_LONGEST_PERIOD * span:.2g}. Give the period in that input's units, and for dates in days."
            )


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
