"""The rows that a model is fitted to: checked, complete, and encoded as numbers."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from bestline.basics import limits
from bestline.basics.alerts import Alert
from bestline.basics.errors import InputError
from bestline.basics.names import as_names, find_column, matching_columns
from bestline.data.columns import Column, read_column
from bestline.data.default_inputs import require_harmless_blanks
from bestline.data.missing import vet_codes
from bestline.data.spellings import look_alikes, respelling_note
from bestline.data.structure import Structure
from bestline.data.sums import sum_rows
from bestline.data.tables import read_table, said_of
from bestline.families.base import Family


@dataclass(frozen=True, eq=False)
class Observations:
    """`rows` holds the inputs, in the user's order and units; `y` and `errors` line up with it."""

    response: str
    inputs: tuple[Column, ...]
    rows: pd.DataFrame
    y: np.ndarray
    errors: np.ndarray | None = None
    warnings: tuple[Alert, ...] = ()
    # What was skipped or converted in reading the table, other than an input's cells.
    remarks: tuple[str, ...] = ()
    # Whether `response` is an expression in the table's columns, and `y` its value.
    is_transformed: bool = False
    unit: str = ""
    # For a response of two labels, the one that `y` counts.
    success: str = ""
    structure: Structure = field(default_factory=Structure)
    # What that names: each row's size (trials or exposure), group (by position), other_groups (a column for each),
    # time, input_errors (as `x`), the side on which it is censored, and its interval's half_width. And its copies.
    by_row: dict[str, np.ndarray] = field(default_factory=dict)
    group_labels: tuple[str, ...] = ()
    other_group_labels: tuple[tuple[str, ...], ...] = ()
    grouping_names: tuple[str, ...] = ()
    # The whole table while it is at hand, and which of its rows these are.
    kept: np.ndarray | None = None
    table: pd.DataFrame | None = None
    # If the table has copies: for each of its rows, which of these it is or repeats, or else −1.
    sources: np.ndarray | None = None
    # The table's columns that have no part in the fit.
    unused: tuple[str, ...] = ()

    def __len__(self) -> int:
        return len(self.y)

    def __getstate__(self) -> dict[str, Any]:
        """Without the table, whose other columns may be large or private."""
        return vars(self) | {"table": None, "unused": ()}

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.inputs]

    def column(self, name: str) -> Column:
        """The input that `name` means."""
        try:
            return self.inputs[self.names.index(find_column(name, self.names))]
        except InputError as error:
            if matching_columns(name, self.grouping_names):
                raise InputError(
                    f"{name!r} is fitted as groups, so it is no input of f. The answers allow for it without that. "
                    "Leave it out of the formula, and for each group's own answer give it as by=."
                ) from None
            raise InputError(f"{error} Only the inputs of the fit can be used; name others as inputs.") from None

    @cached_property
    def layout(self) -> list[tuple[Column, str | None]]:
        """The columns of `x`: a number each, or an indicator per category (one serves for two)."""
        return [
            (column, level) for column in self.inputs for level in (column.levels[len(column.levels) == 2 :] or [None])
        ]

    @property
    def labels(self) -> list[str]:
        return [c.name if level is None else f"{c.name}[{level}]" for c, level in self.layout]

    def encode(self, rows: pd.DataFrame) -> np.ndarray:
        columns = [rows[c.name] if level is None else rows[c.name] == level for c, level in self.layout]
        return np.column_stack([column.to_numpy(float) for column in columns])

    @cached_property
    def x(self) -> np.ndarray:
        return self.encode(self.rows)

    def as_codes(self, x: np.ndarray) -> np.ndarray:
        """Encoded inputs with one column each, where a category is its position among the levels."""
        codes = np.zeros((len(x), len(self.inputs)))
        for values, (column, level) in zip(x.T, self.layout):
            codes[:, self.inputs.index(column)] += values * (1 if level is None else column.levels.index(level))
        return codes

    @property
    def codes(self) -> np.ndarray:
        return self.as_codes(self.x)

    @cached_property
    def true_rows(self) -> pd.DataFrame:
        """The rows, with any input that has errors drawn in until its spread is the true input's."""
        rows = self.rows.copy()
        for (column, _), errors in zip(self.layout, self.by_row.get("input_errors", np.zeros((0, 0))).T):
            if errors.any():
                values = rows[column.name]
                variance = values.var(ddof=0) - np.mean(errors**2)
                rows[column.name] = values.mean() + (values - values.mean()) / np.sqrt(1 + errors**2 / variance)
        return rows

    @property
    def groupings(self) -> dict[str, np.ndarray]:
        """Each row's group by the name of the grouping, from the one with the most groups."""
        if "group" not in self.by_row:
            return {}
        codes = [self.by_row["group"], *self.by_row.get("other_groups", np.zeros((0, 0))).T]
        return {name: each.astype(int) for name, each in zip(self.grouping_names, codes)}

    @property
    def is_blurred(self) -> np.ndarray:
        """For each column of `x`, whether it was measured with error."""
        return self.by_row.get("input_errors", self.x[:0]).any(axis=0)

    @property
    def family(self) -> Family:
        return self.structure.kind.for_rows(self.sizes, has_dispersion=self.structure.has_dispersion)

    @property
    def sides(self) -> np.ndarray:
        """−1 where the real response is below `y`, 1 where it is above, and 0 where it was seen."""
        return self.by_row.get("censored", np.zeros(len(self)))

    @property
    def half_widths(self) -> np.ndarray:
        """Where the real response is known only to lie between two limits, how far those are from `y`."""
        return self.by_row.get("half_width", np.zeros(len(self)))

    @property
    def is_censored(self) -> np.ndarray:
        return (self.sides != 0) | (self.half_widths > 0)

    @property
    def sizes(self) -> np.ndarray:
        """How many trials, or how much exposure, each row stands for."""
        return self.by_row.get("size", np.ones(len(self)))

    @property
    def of_table(self) -> np.ndarray:
        """For each row of the table, its position here, or −1. Without the table, each position as often as copied."""
        if self.kept is None:
            return np.repeat(np.arange(len(self)), np.asarray(self.by_row.get("copies", 1), int))
        return np.where(self.kept, np.cumsum(self.kept) - 1, -1) if self.sources is None else self.sources

    def shares(self, weights: np.ndarray | None = None) -> np.ndarray:
        """How much each row counts in a target of the observed rows. Any `weights` are sums over its copies."""
        return self.sizes * (self.by_row.get("copies", 1) if weights is None else weights)

    @property
    def notes(self) -> list[str]:
        return [*self.remarks, *(note for column in self.inputs for note in column.notes)]

    @property
    def quantity(self) -> str:
        """What `y` and f measure."""
        if self.success:
            return f"{self.response} == {self.success!r}"
        size = self.structure.size
        return self.response if size is None else f"{self.response} / {size if isinstance(size, str) else f'{size:g}'}"

    @property
    def left(self) -> str:
        """The response as a formula writes it."""
        return self.response if self.is_transformed else f"`{self.response}`"

    @cached_property
    def order(self) -> np.ndarray:
        """Positions that sort the rows by value. Models see this order, so the user's cannot matter."""
        others = [key for _, values in sorted(self.by_row.items()) for key in np.atleast_2d(values.T)]
        return np.lexsort([*others, self.y, *([] if self.errors is None else [self.errors]), *self.x.T[::-1]])

    def take(self, positions: np.ndarray) -> "Observations":
        errors = None if self.errors is None else self.errors[positions]
        by_row = {name: values[positions] for name, values in self.by_row.items()}
        rows = self.rows.iloc[positions]
        y = self.y[positions]
        return replace(self, rows=rows, y=y, errors=errors, by_row=by_row, kept=None, table=None, sources=None)

    @cached_property
    def sorted(self) -> "Observations":
        return self.take(self.order)

    def read_rows(self, data: Any, *, may_be_empty: bool = False) -> pd.DataFrame:
        """New rows of the same inputs, checked against what was fitted."""
        frame = read_table(data, self.names)
        if not len(frame):
            raise InputError("The table of target rows is empty. Give at least one row.")
        columns = {column.name: column.read(frame, may_be_empty=may_be_empty).to_numpy() for column in self.inputs}
        return pd.DataFrame(columns, range(len(frame)))


def observe(
    frame: pd.DataFrame,
    response: str,
    inputs: str | Sequence[str] | None = None,
    categorical: str | Sequence[str] | None = None,
    standard_errors: str | None = None,
    *,
    allow_constant: bool = False,
    also: Mapping[str, pd.Series] | None = None,
    are_named: bool = True,
    is_counted: np.ndarray | bool = True,
) -> Observations:
    """Check the used columns. `inputs` defaults to all the others. A row must be complete in `also` too.

    Unless the user has named the inputs, their empty cells must not change the answer. A row that is not counted,
    having no weight, may hold anything.
    """
    measured = [response, *([standard_errors] if standard_errors is not None else [])]
    taken = [find_column(name, frame.columns) for name in measured]
    names = [c for c in frame.columns if c not in taken] if inputs is None else as_names("inputs", inputs)
    headers = [find_column(name, frame.columns) for name in names]
    for position, header in enumerate(used := taken + headers):
        if header in used[:position]:
            raise InputError(f"Column {header!r} is used twice. Name each input once, and not the response.")
    if not names and not allow_constant:
        raise InputError("There is no input. Name at least one column in inputs=.")
    limits.require_at_most("inputs", len(names), limits.INPUTS, "Name the ones that matter.")
    as_category = {find_column(name, frame.columns) for name in as_names("categorical", categorical)}
    for name in sorted(as_category - set(headers)):
        raise InputError(f"Column {name!r} is named as categorical, but is not an input. Add it, or leave it out.")
    _require_rows(len(frame), "")

    read = {n: read_column(frame, n, "category" if h in as_category else None) for n, h in zip(measured + names, used)}
    for name in measured:
        column = read[name][0]
        if column.kind != "number":
            raise InputError(f"Column {name!r} must hold numbers, but its values are of kind {column.kind}.")
    cells = {**(also or {}), **{name: values for name, (_, values) in read.items()}}
    clean = pd.DataFrame({name: values.to_numpy() for name, values in cells.items()}, index=frame.index)
    # A transformed response is no column of the user's, in which a sum or a code would show.
    dates = [name for name, (column, _) in read.items() if column.kind == "date"]
    numbers = clean.select_dtypes(float).drop(columns=[*dates, *frame.attrs.get("derived", ())], errors="ignore")
    is_sum, warnings = sum_rows(frame, numbers)
    if not are_named:
        require_harmless_blanks(clean[~is_sum], response, names)
    incomplete = clean.isna().any(axis=1).to_numpy() & ~is_sum
    notes, skipped = said_of(frame)
    remarks = list(notes)
    warnings = [*skipped, *warnings]
    message = ""
    if incomplete.any():
        where = ", ".join(repr(name) for name in clean.columns[clean[incomplete].isna().any()])
        message = (
            f"{incomplete.sum():,} of {len(clean):,} rows were left out for an empty or missing cell in {where} "
            f"(the first is row {clean.index[incomplete][0]})."
        )
        warnings.append(Alert("rows-left-out", message))
    kept = ~incomplete & ~is_sum
    clean = clean[kept]
    _require_rows(len(clean), f" {message}".rstrip())
    warnings += vet_codes(frame, numbers[kept & is_counted], response)

    columns = []
    for name, header in zip(names, headers):
        column = read[name][0]
        if column.levels and (respelt := _slips(name, clean[name], is_settled=header in as_category)):
            clean[name] = clean[name].replace(respelt)
            remarks.append(respelling_note(name, respelt))
        present = set(clean[name].unique())
        if len(present) == 1 and not allow_constant:
            raise InputError(f"Input {name!r} is constant, so its effect cannot be learned. Leave it out.")
        if column.levels:  # Many categories need more than a row each.
            most = max(limits.CATEGORIES, len(clean) // 2)
            limits.require_at_most(
                f"categories in {name!r} for these rows", len(present), most, limits.FEWER_CATEGORIES
            )
        columns.append(replace(column, levels=tuple(level for level in column.levels if level in present)))
    errors = None if standard_errors is None else clean[standard_errors].to_numpy(float)
    if errors is not None and (errors < 0).any():
        raise InputError(
            f"Column {standard_errors!r} has a negative standard error in row {clean.index[errors < 0][0]}."
        )
    y = clean[response].to_numpy(float)
    unit = read[response][0].unit
    remarks += [note for name in measured for note in read[name][0].notes]
    if standard_errors is not None and read[standard_errors][0].unit not in {"", unit}:
        raise InputError(
            f"The standard errors are in {read[standard_errors][0].unit}. Give them in the response's unit."
        )
    observations = Observations(
        response, tuple(columns), clean[names], y, errors, tuple(warnings), tuple(remarks), unit=unit
    )
    remedy = "Merge categories or use fewer inputs."
    limits.require_at_most("inputs and categories", len(observations.layout), limits.MODEL_COLUMNS, remedy)
    taken += [*headers, *(header for name in also or () for header in matching_columns(name, frame.columns))]
    unused = frame.columns[~frame.columns.isin(taken) & ~frame.columns.duplicated(keep=False)]
    return replace(observations, kept=kept, table=frame, unused=tuple(unused))


def _slips(name: str, labels: pd.Series, *, is_settled: bool) -> dict[str, str]:
    """The usual spelling of each. Naming the column as categorical settles that short look-alikes are different."""
    respelt, doubtful = look_alikes(labels.value_counts().to_dict())
    if doubtful and not is_settled:
        raise InputError(
            f"Column {name!r} has the look-alike labels {doubtful[0]}, which may be one category or several. Spell "
            f"them one way, or if they are different, give categorical=[{name!r}]."
        )
    return respelt


def _require_rows(count: int, detail: str) -> None:
    if count < 2:
        raise InputError(f"Too few rows: {count}, and at least 2 are needed. Add measurements.{detail}")
