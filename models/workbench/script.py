"""A model script's options, the table that they name, and its output."""

import argparse
import sys
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pandas as pd

from bestline import InputError
from bestline.basics.names import matching_columns
from bestline.data.reading import possible_inputs, read
from bestline.data.structure import DIRECTIONS, Structure
from bestline.data.tables import read_table
from bestline.formulas.syntax import mentioned, vet

# The arguments of `bestline.fit` that name a column, and what the observations call its values.
BY_ROW = {"trials": "size", "exposure": "size", "groups": "group", "time": "time", "input_errors": "input_errors"}
BY_ROW |= {"censored": "censored"}


def options(name, described):
    """`described` holds the arguments of `bestline.fit` for the benchmark. Each that names a column gets a flag."""
    parser = argparse.ArgumentParser(description=sys.modules["__main__"].__doc__)
    parser.add_argument("file", nargs="?", help="a table to fit instead of the simulated benchmark")
    parser.add_argument("formula", nargs="?", help="in its columns (default: y, or else the last, on all the others)")
    parser.add_argument("--quick", action="store_true", help="2 chains of 400 draws")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--target-accept", type=float, default=0.99, help="nearer 1 gives fewer divergences")
    parser.add_argument("--report", action="store_true", help="also write report.html")
    parser.add_argument("--out", type=Path, default=Path("out") / name, help="the folder for plots and the report")
    forms = {"input_errors": (_pairs, "INPUT=COLUMN,..."), "monotone": (_pairs, "INPUT=increasing,...")}
    forms = dict.fromkeys(BY_ROW, (_column_or_number, "COLUMN")) | forms | {"groups": (_groupings, "COLUMN,...")}
    for key in described.keys() & forms:
        kind, form = forms[key]
        parser.add_argument(f"--{key.replace('_', '-')}", type=kind, metavar=form, help=f"default: {described[key]}")
    arguments = parser.parse_args()
    if arguments.seed < 0 or not 0 < arguments.target_accept < 1:
        parser.error("--seed cannot be negative, and --target-accept must be between 0 and 1")
    arguments.described = described | {k: v for k, v in vars(arguments).items() if k in forms and v is not None}
    arguments.groupings = len(Structure.asked(**described).groupings([]))
    arguments.size = (
        {"chains": 2, "draws": 400, "tune": 400} if arguments.quick else {"chains": 4, "draws": 1500, "tune": 500}
    )
    return arguments


def _column_or_number(text):
    return float(text) if text.replace(".", "", 1).isdecimal() else text


def _groupings(text):
    return text.split(",") if "," in text else text


def _pairs(text):
    return {name: _column_or_number(error) for name, error in (pair.split("=") for pair in text.split(","))}


def read_rows(arguments, benchmark, formula):
    """The observations, the formula, and the arguments with which `bestline.fit` reads the same rows."""
    described = {"family": "gaussian"} | arguments.described
    structure = Structure.asked(**described)
    if arguments.file:
        frame = read_table(arguments.file, [*mentioned(arguments.formula), *structure.columns()])
    else:
        frame = benchmark(np.random.default_rng(arguments.seed))
    for key in BY_ROW.keys() & described:
        name = described[key]
        if isinstance(name, str) and key != "groups" and not matching_columns(name, frame.columns):
            raise InputError(f"The table has no column {name!r}. Name its own with --{key}.")
    if len(structure.groupings(frame.columns)) != arguments.groupings:
        raise InputError(f"This model is for {arguments.groupings} grouping(s) of the rows. Check --groups.")
    if not (columns := possible_inputs(frame, None, structure)):
        raise InputError("The table has no column left for the response.")
    if arguments.file:
        formula = arguments.formula or f"`{'y' if 'y' in columns else columns[-1]}` ~ ."
    syntax = vet(formula, columns)
    roles = syntax.roles()
    return read(frame, **roles, structure=structure), syntax.text, {"data": frame, **roles, **described}


def for_build(seen, described):
    """The arguments of a script's `build`: counts as counts, groups as codes from 0, and directions as signs."""
    by_row = {key: seen.by_row[name] for key, name in BY_ROW.items() if key in described}
    by_row |= {key: by_row[key].astype(int) for key in by_row.keys() & {"trials", "groups"}}
    if len(seen.groupings) > 1:
        by_row["groups"] = np.column_stack(list(seen.groupings.values()))
    if ways := seen.structure.monotone:
        by_row["monotone"] = np.array([DIRECTIONS.get(ways.get(label), 0) for label in seen.labels])
    return seen.x, np.round(seen.y * seen.by_row["size"]) if "size" in seen.by_row else seen.y, by_row


def section(title, body):
    shown = body.to_string(float_format="{:.5g}".format) if isinstance(body, pd.DataFrame) else body
    print(f"\n== {title}\n{shown}", flush=True)


@contextmanager
def optional(what):
    try:
        yield
    except (InputError, NotImplementedError, np.linalg.LinAlgError) as reason:
        print(f"\n{what} is left out. {reason}", flush=True)
