"""The command line's grammar. It imports nothing heavy, so help and mistakes are answered at once."""

import argparse
import atexit
import gc
import math
import os
import re
import sys
from collections.abc import Callable, Sequence

from bestline import __version__
from bestline.basics.errors import InputError

MODEL_NAMES = ("adaptive", "gp", "polynomial", "weight-prior")
FAMILIES = {
    "normal": "mean,sd",
    "uniform": "low,high",
    "lognormal": "mean of log,sd of log",
    "exponential": "mean",
    "gamma": "shape,scale",
    "triangular": "low,mode,high",
}


def _distribution(text: str) -> tuple[str, str, list[str]]:
    match = re.fullmatch(r"\s*`?(.+?)`?\s*=\s*(\w+)\s*\((.*)\)\s*", text)
    family = match[2].lower() if match else ""
    if not match or family not in FAMILIES or match[3].count(",") != FAMILIES[family].count(","):
        raise argparse.ArgumentTypeError(f"cannot read {text!r}; write COLUMN= and then one of {_families()}")
    return match[1], family, [part.strip() for part in match[3].split(",")]


def _families() -> str:
    return ", ".join(f"{name}({parameters})" for name, parameters in FAMILIES.items())


def _names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",")]


def _number[T: (int, float)](kind: Callable[[str], T], low: float, high: float, wanted: str) -> Callable[[str], T]:
    def parse(text: str) -> T:
        try:
            if low < (value := kind(text)) < high:
                return value
        except ValueError:
            pass
        raise argparse.ArgumentTypeError(f"must be {wanted}, not {text!r}")

    return parse


_count = _number(int, 0, math.inf, "a positive whole number")
_share = _number(float, 0, 1, "a number between 0 and 1")


def _add_question(parser: argparse.ArgumentParser, source: str) -> None:
    parser.add_argument("file", help=source)
    parser.add_argument("formula", help='such as "y ~ x + I(x**2)"; put `backticks` around names with spaces')
    target = parser.add_mutually_exclusive_group()
    target.add_argument(
        "--over",
        action="append",
        type=_distribution,
        metavar="COLUMN=DIST",
        help=f"where the formula must be good, once per input: {_families()} (default: the observed rows)",
    )
    target.add_argument("--over-rows", metavar="FILE", help="a table of target rows instead")
    parser.add_argument("--weights", metavar="COLUMN", help="the weights of the target rows")
    parser.add_argument("--level", type=_share, default=0.95, help="of the intervals (default: 0.95)")
    parser.add_argument("--json", action="store_true", help="print one JSON object")


def _add_fitting(parser: argparse.ArgumentParser, *, one_model: bool = True) -> None:
    group = parser.add_argument_group("fitting")
    group.add_argument(
        "--inputs", type=_names, metavar="A,B", help="what f depends on (default: the formula's columns)"
    )
    group.add_argument("--categorical", type=_names, metavar="A,B", help="numeric inputs that are categories")
    group.add_argument("--standard-errors", metavar="COLUMN", help="each row's known standard error")
    if one_model:
        group.add_argument("--model", choices=MODEL_NAMES, help="(default: adaptive)")
        group.add_argument("--degree", type=_count, help="for polynomial and weight-prior (default: 3)")
        group.add_argument("--kernel", help="for gp: squared-exponential (default), matern52, matern32 or matern12")
        group.add_argument("--basis-size", type=_count, help="for adaptive and gp: landmarks for a large table")
    group.add_argument("--method", choices=("nuts", "optimize"), help="(default: nuts)")
    group.add_argument(
        "--seed",
        type=_number(int, -1, 2**63, "a whole number from 0"),
        help="(default: a fresh one, which is reported)",
    )
    group.add_argument("--chains", type=_count, help="(default: 4)")
    group.add_argument("--draws", type=_count, help="per chain (default: 1000)")
    group.add_argument("--tune", type=_count, help="warm-up draws per chain (default: 500)")
    group.add_argument(
        "--target-accept", type=_share, help="nearer 1 gives fewer divergences (default: 0.9, then 0.99 if need be)"
    )
    group.add_argument("--cores", type=_count, help="(default: all)")
    group.add_argument("--quiet", action="store_true", help="show no progress")


def build_parser() -> argparse.ArgumentParser:
    description = "Fit a simple formula by inferring the whole function first, then projecting it."
    parser = argparse.ArgumentParser(prog="bestline", description=description, allow_abbrev=False)
    parser.add_argument("--version", action="version", version=f"bestline {__version__}")
    commands = parser.add_subparsers(dest="command", required=True)
    table, saved = "a CSV, TSV, Excel or Parquet table", "a saved fit.nc"

    def command(name: str, purpose: str, source: str) -> argparse.ArgumentParser:
        added = commands.add_parser(name, help=purpose, description=purpose, allow_abbrev=False)
        _add_question(added, source)
        return added

    fit = command("fit", "Fit a formula to a table.", table)
    fit.add_argument("--out", metavar="DIR", help="write fit.nc and report.html here")
    _add_fitting(fit)
    project = command("project", "Ask a saved fit another question.", saved)
    project.add_argument("--out", metavar="DIR", help="write report.html here")
    suggest = command("suggest", "Say which inputs to measure next.", f"{saved}, or {table}")
    suggest.add_argument("-k", "--count", type=_count, default=5, help="measurements to suggest (default: 5)")
    suggest.add_argument("--candidates", metavar="FILE", help="a table of the inputs that can be measured")
    _add_fitting(suggest)
    _add_fitting(command("compare", "Set the zoo's models side by side.", table), one_model=False)
    calibrate = command(
        "calibrate", "Measure the intervals' coverage on data simulated from the fit.", f"{saved}, or {table}"
    )
    calibrate.add_argument("--repeats", type=_count, default=100, help="simulated data sets (default: 100)")
    calibrate.add_argument("--scheduler", metavar="ADDRESS", help="a Dask scheduler to run the refits on")
    calibrate.add_argument(
        "--checkpoint", metavar="FILE", help="keep finished refits here; with --seed, a rerun resumes"
    )
    _add_fitting(calibrate)
    return parser


def run() -> int:
    """The entry point of a process of its own."""
    # Most objects here come from imports and live to the end; searching them for garbage took a fifth of the time.
    gc.set_threshold(1_000_000)
    atexit.register(gc.freeze)
    # BLAS is held to one thread anyway, and starting its others takes time.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    return main()


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    arguments = build_parser().parse_args(words)
    try:
        from bestline.api import commands

        print(commands.run(arguments, words), flush=True)
    except InputError as error:
        print(f"bestline: error: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print("bestline: interrupted, so there is no result.", file=sys.stderr)
        return 130
    except BrokenPipeError:  # The reader, such as `head`, has seen enough.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    return 0
