"""From a command's arguments to the fit and the question that they describe."""

import tempfile
from argparse import Namespace
from contextlib import suppress
from dataclasses import fields
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bestline import zoo
from bestline.api.fit_options import DESCRIBING, READING, SAMPLING, FitOptions
from bestline.api.fits import result_of
from bestline.api.fitting import load
from bestline.basics.errors import InputError
from bestline.basics.files import REPORT, SAVED_FIT, require_replaceable
from bestline.basics.names import matching_columns
from bestline.data.columns import read_column
from bestline.data.observations import Observations
from bestline.data.reading import possible_inputs, read
from bestline.data.tables import read_table
from bestline.formulas.syntax import mentioned
from bestline.inference.result import Result
from bestline.question import distributions
from bestline.question.curve import vet_either

_MODEL_OPTIONS = ("degree", "kernel", "basis_size")
_COLUMNS = ("inputs", "categorical", "standard_errors")


def given(arguments: Namespace, names: tuple[str, ...]) -> dict[str, Any]:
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


def other_table(arguments: Namespace, path: str, wanted: list[str]) -> pd.DataFrame:
    """Target rows, candidates and the like."""
    if path == "-" == arguments.file:
        raise InputError("Standard input can be only one of the tables. Put the other in a file.")
    return read_table(path, wanted, **given(arguments, ("thousands", "na_values")))


def over(arguments: Namespace, inputs: list[str]) -> Any:
    if arguments.over_rows:
        return other_table(arguments, arguments.over_rows, inputs)
    for word in (each for each in arguments.over or () if isinstance(each, str)):
        if len(arguments.over) > 1:
            raise InputError(f"--over {word} takes every input as it was sampled, so give no other --over.")
        return word
    names = [name for name, _, _ in arguments.over or []]
    if len(set(names)) < len(names):
        raise InputError("--over names one input twice. Give each input once.")
    return {name: _frozen(name, family, cells) if family else cells[0] for name, family, cells in arguments.over or []}


def _model(arguments: Namespace) -> zoo.Model:
    kind = zoo.MODELS[arguments.model or "adaptive"]
    options = given(arguments, _MODEL_OPTIONS)
    for name in options.keys() - {field.name for field in fields(kind)}:
        raise InputError(
            f"{_flag(name)} does not apply to the {kind.name} model. Choose a --model that it does apply to."
        )
    return kind(**options)


def table(arguments: Namespace) -> tuple[pd.DataFrame, dict[str, Any]]:
    """The table to fit, and `fit`'s further arguments."""
    described: dict[str, Any] = given(arguments, (*_COLUMNS, *DESCRIBING, *SAMPLING, "cores")) | {
        "progress": not arguments.quiet
    }
    frame = FitOptions(**described, **given(arguments, READING)).table(arguments.file, mentioned(arguments.formula))

    def column_or_number(text: str) -> str | float:
        with suppress(ValueError):
            return text if matching_columns(text, frame.columns) else float(text)
        return text

    if arguments.groups and not matching_columns(arguments.groups, frame.columns):
        described["groups"] = [name.strip() for name in arguments.groups.split(",")]
    for name, text in given(arguments, ("standard_errors", "trials", "exposure")).items():
        described[name] = column_or_number(text)
    if arguments.input_errors:
        described["input_errors"] = {name: column_or_number(text) for name, text in arguments.input_errors.items()}
    return frame, described


class Source:
    """A saved fit, or a table that is fitted only once everything that can be refused has been checked."""

    observations: Observations

    def __init__(self, arguments: Namespace, *, is_saved: bool) -> None:
        self._arguments, self._saved, self.formula = arguments, None, arguments.formula
        if is_saved:
            fixed = "model", *_MODEL_OPTIONS, *_COLUMNS, *DESCRIBING, *SAMPLING, "sheet", "lines"
            for name in given(arguments, fixed).keys() - {"seed"}:
                raise InputError(f"{_flag(name)} cannot change a saved fit. Give the table instead, or leave it out.")
            if arguments.na_values is not None and not given(
                arguments, ("over_rows", "rows", "readings", "candidates")
            ):
                raise InputError("--na-values cannot change a saved fit. Give the table instead, or leave it out.")
            self._saved = result_of(load(arguments.file, progress=not arguments.quiet))
            self.observations = self._saved.observations
            return
        if not arguments.formula:
            raise InputError('To fit a table first, name its columns in a formula such as "y ~ x".')
        frame, described = table(arguments)
        self._model = _model(arguments)
        self._options = FitOptions(**described)
        errors = self._options.standard_errors
        structure = self._options.structure([self._model])
        columns = possible_inputs(frame, errors, structure)
        if any(isinstance(each, str) for each in getattr(arguments, "over", None) or ()) and arguments.weights:
            columns = [header for header in columns if not matching_columns(arguments.weights, [header])]
        syntax = vet_either(arguments.formula, columns, getattr(arguments, "start", None))
        roles = syntax.roles(
            arguments.inputs, arguments.categorical, errors, structure.as_input(getattr(arguments, "by", None))
        )
        self.formula = syntax.text
        self.observations = read(frame, **roles, structure=structure)
        self._model.require_rows(self.observations)
        self.observations = self._options.completed(self.observations, [self._model])

    def result(self) -> Result:
        arguments = self._arguments
        if out := getattr(arguments, "out", None):
            _require_writable(Path(out))
            require_replaceable(Path(out, "report.html"), REPORT)
            if arguments.command in {"fit", "contrast"} and not self._saved:
                require_replaceable(Path(out, "fit.nc"), SAVED_FIT)
        return self._saved or self._options.infer(self.observations, self._model)


def _require_writable(folder: Path) -> None:
    action = "make"
    try:
        folder.mkdir(parents=True, exist_ok=True)
        action = "write in"
        with tempfile.TemporaryFile(dir=folder, buffering=0) as probe:
            probe.write(b"0")
    except OSError as error:
        raise InputError(f"Cannot {action} the folder {folder}: {error.strerror}. Choose another --out.") from error
