"""The command line's grammar. It imports nothing heavy, so help and mistakes are answered at once."""

import argparse
import atexit
import gc
import io
import math
import os
import re
import sys
from collections.abc import Callable, Sequence
from typing import Any

from bestline import __version__, families
from bestline.basics.advice import as_flags, spelt
from bestline.basics.errors import InputError

MODEL_NAMES = ("adaptive", "gp", "polynomial", "weight-prior", "straight")
LINK_NAMES = ("identity", "logit", "log", "probit", "cloglog")
FAMILIES = {
    "normal": "mean,sd",
    "uniform": "low,high",
    "lognormal": "mean of log,sd of log",
    "exponential": "mean",
    "gamma": "shape,scale",
    "triangular": "low,mode,high",
}
# A saved fit's advice may be about how it was fitted, although the command that opens it has no such flag.
_ALWAYS_FLAGS = {"chains", "draws", "tune", "target_accept", "family", "groups", "time", "independent", "inputs"}


def _distribution(text: str) -> tuple[str, str | None, list[str]] | str:
    """The column, and a family with its parameters; or no family, and one fixed value."""
    if text in {"population", "treated"}:
        return text
    match = re.fullmatch(r"\s*`?(.+?)`?\s*=\s*(\S.*?)\s*", text)
    if match and not re.search(rf"(?i)\w\(|\b({'|'.join(FAMILIES)})\s*\(", match[2]):
        return match[1], None, [match[2]]
    match = re.fullmatch(r"\s*`?(.+?)`?\s*=\s*(\w+)\s*\((.*)\)\s*", text)
    family = match[2].lower() if match else ""
    if not match or family not in FAMILIES or match[3].count(",") != FAMILIES[family].count(","):
        raise argparse.ArgumentTypeError(
            f"cannot read {text!r}; write population, or COLUMN= and then a value or one of {_families()}"
        )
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


def _pairs[T](read: Callable[[str], T], example: str) -> Callable[[str], dict[str, T]]:
    def parse(text: str) -> dict[str, T]:
        try:
            pairs = [(name.strip(), read(value.strip())) for name, value in (p.split("=") for p in text.split(","))]
            if len(dict(pairs)) == len(pairs):
                return dict(pairs)
        except ValueError:
            pass
        raise argparse.ArgumentTypeError(f"cannot read {text!r}; write it as {example}, with each name once")

    return parse


def _ends(text: str) -> tuple[float | None, ...]:
    low, high = (float(end) if end.strip() else None for end in text.split(":"))
    return low, high


def _lengths(text: str) -> list[float]:
    return [float(length) for length in text.split(":")]


def _lines(text: str) -> tuple[int | None, ...]:
    if not (match := re.fullmatch(r"(\d*):(\d*)", text.strip())):
        raise argparse.ArgumentTypeError(f"cannot read {text!r}; write the first and last line, as in 378:402")
    return tuple(int(end) if end else None for end in match.groups())


class _Values(argparse.Action):
    """Gathers values given with spaces or commas between them. The comma of -99,9 is a decimal mark."""

    def __call__(self, parser: Any, namespace: Any, words: Any, option_string: Any = None) -> None:
        values = [v for word in words for v in ([word] if re.fullmatch(r"-?\d+,\d+", word) else _names(word))]
        setattr(namespace, self.dest, [*(getattr(namespace, self.dest) or ()), *values])


def _add_common(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--thousands", choices=(",", ".", "none"), metavar="MARK", help='"," or "." or none, where 1,250 is ambiguous'
    )
    parser.add_argument(
        "--na-values", nargs="*", action=_Values, metavar="VALUE", help="that mean missing, as -999; alone, none does"
    )
    parser.add_argument("--level", type=_share, default=0.95, help="of the intervals (default: 0.95)")
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    parser.add_argument("--verbose", action="store_true", help="print all the notes")
    parser.add_argument("--quiet", action="store_true", help="show no progress")


def _add_curve(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--start", type=_pairs(float, "a=1,k=0.1"), metavar="A=1,K=0.1", help="a curve's coefficients")
    parser.add_argument("--bounds", type=_pairs(_ends, "a=0:10,k=0:"), metavar="A=0:10,K=0:", help="their limits")


def _add_target(parser: argparse.ArgumentParser) -> None:
    target = parser.add_mutually_exclusive_group()
    target.add_argument(
        "--over",
        action="append",
        type=_distribution,
        metavar="COLUMN=DIST",
        help=f"where the formula must be good, once per input: a value, or {_families()}; "
        "or the word population, if the rows are a random sample of it; or for a contrast, treated "
        "(default: the observed rows themselves)",
    )
    target.add_argument("--over-rows", metavar="FILE", help="a table of target rows instead")
    parser.add_argument(
        "--weights", metavar="COLUMN", help="those of the target rows, or the sampling weights for --over population"
    )


def _add_structure(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("kinds of data")
    group.add_argument(
        "--family",
        choices=tuple(families.FAMILIES),
        help="(default: binomial for yes or no, else gaussian)",
    )
    group.add_argument("--trials", metavar="COLUMN", help="what each row's successes are out of, or one number")
    group.add_argument("--exposure", metavar="COLUMN", help="the time, area or population that each count is for")
    group.add_argument(
        "--groups", metavar="COLUMN", help="which rows share a subject or site; A,B are crossed, and A/B nested"
    )
    group.add_argument("--frequencies", metavar="COLUMN", help="how many identical rows each row stands for")
    group.add_argument("--censored", metavar="COLUMN", help="true or right where the real response is larger, or left")
    group.add_argument(
        "--monotone", type=_pairs(str, "dose=increasing"), metavar="X=increasing,Z=decreasing", help="f's directions"
    )
    group.add_argument(
        "--periods", type=_pairs(_lengths, "hour=24,date=7:365.25"), metavar="X=24,Z=7:365.25", help="of f's cycles"
    )
    group.add_argument("--time", metavar="COLUMN", help="along which the noise is correlated; it may be an input")
    group.add_argument(
        "--independent", action="store_true", default=None, help="look for no groups or serial noise in the table"
    )
    group.add_argument(
        "--input-errors", type=_pairs(str, "x=0.1,z=z_se"), metavar="X=0.1,Z=COLUMN", help="inputs' standard errors"
    )


def _add_fitting(parser: argparse.ArgumentParser, *, one_model: bool = True) -> None:
    _add_structure(parser)
    group = parser.add_argument_group("fitting")
    group.add_argument(
        "--inputs", type=_names, metavar="A,B", help="what f depends on (default: the formula's columns)"
    )
    group.add_argument("--categorical", type=_names, metavar="A,B", help="numeric inputs that are categories")
    group.add_argument("--standard-errors", metavar="COLUMN", help="each row's known standard error, or one number")
    group.add_argument("--sheet", metavar="NAME", help="which of a workbook's sheets to read")
    group.add_argument("--lines", type=_lines, metavar="FIRST:LAST", help="those of the file that hold the table")
    if one_model:
        group.add_argument("--model", choices=MODEL_NAMES, help="(default: adaptive)")
        group.add_argument("--degree", type=_count, help="for polynomial and weight-prior (default: 3)")
        group.add_argument("--kernel", help="for gp: squared-exponential (default), matern52, matern32 or matern12")
        group.add_argument("--basis-size", type=_count, help="for adaptive and gp: inducing points for a large table")
    group.add_argument("--method", choices=("nuts", "optimize"), help="(default: nuts)")
    group.add_argument(
        "--seed",
        type=_number(int, -1, 2**63, "a whole number from 0"),
        help="(default: a fresh one, which is reported)",
    )
    group.add_argument("--chains", type=_count, help="(default: 4)")
    group.add_argument("--draws", type=_count, help="per chain (default: 1000)")
    group.add_argument(
        "--tune",
        type=_count,
        help="warm-up draws per chain (default: 200 for adaptive and straight, else 500)",
    )
    group.add_argument(
        "--target-accept", type=_share, help="nearer 1 gives fewer divergences (default: 0.9, then 0.99 if need be)"
    )
    group.add_argument("--cores", type=_count, help="(default: all)")


def build_parser() -> argparse.ArgumentParser:
    description = "Fit a simple formula by inferring the whole function first, then projecting it."
    parser = argparse.ArgumentParser(prog="bestline", description=description, allow_abbrev=False)
    parser.add_argument("--version", action="version", version=f"bestline {__version__}")
    commands = parser.add_subparsers(dest="command", required=True)
    table, saved = "a text, Excel or Parquet table, or - for standard input", "a saved fit.nc"

    either = f"{saved}, or {table}"
    usual = 'such as "y ~ x + I(x**2)"; put `backticks` around names with spaces'

    def command(name: str, purpose: str, source: str, optional_formula: str = "") -> argparse.ArgumentParser:
        added = commands.add_parser(name, help=purpose, description=purpose, allow_abbrev=False)
        added.add_argument("file", help=source)
        added.add_argument("formula", nargs="?" if optional_formula else None, help=optional_formula or usual)
        if name != "optimum":
            _add_target(added)
        if name not in {"optimum", "simplify", "calibrate", "contrast"}:
            _add_curve(added)
        if name not in {"optimum", "simplify", "contrast"}:
            added.add_argument("--link", choices=LINK_NAMES, help="for odds ratios or rate ratios")
            added.add_argument("--shared", type=_names, metavar="A,B", help="coefficients common to the levels of --by")
            added.add_argument(
                "--cycles", action=argparse.BooleanOptionalAction, help="whether f keeps its cycles (default: it does)"
            )
        if name not in {"optimum", "simplify"}:
            added.add_argument("--by", metavar="COLUMN", help="an input or groups, whose levels each get an answer")
            added.add_argument(
                "--debias",
                action=argparse.BooleanOptionalAction,
                help="correct the answer by the residuals (default: as the model does)",
            )
        _add_common(added)
        return added

    fit = command("fit", "Fit a formula to a table.", table)
    fit.add_argument("--out", metavar="DIR", help="write fit.nc and report.html here")
    _add_fitting(fit)
    project = command("project", "Ask a saved fit another question.", saved)
    project.add_argument("--out", metavar="DIR", help="write report.html here")
    columns = 'for a table, its columns, as in "y ~ x + z"'
    contrast = command(
        "contrast", "Give the difference that one input makes, with the others held fixed.", either, columns
    )
    contrast.add_argument("--input", required=True, metavar="COLUMN", help="the input to vary")
    contrast.add_argument(
        "--values", nargs="+", metavar="VALUE", help="to compare, the reference first (default: its levels)"
    )
    contrast.add_argument("--scale", choices=("difference", "ratio", "odds"), help="(default: difference)")
    contrast.add_argument("--out", metavar="DIR", help="write report.html here, and fit.nc for a table")
    _add_fitting(contrast)
    for answering in (fit, project, contrast):
        answering.add_argument("--derive", action="append", metavar="[NAME=]TEXT", help='such as "half_life=log(2)/k"')
        answering.add_argument("--variance-components", action="store_true", help="add those of the groups and time")
    predict = command("predict", "Give f, and any formula, at new rows.", either, f"optional for a saved fit: {usual}")
    predict.add_argument("--rows", required=True, metavar="FILE", help="a table of the inputs")
    invert = command("invert", "Give the input behind new readings.", either, columns)
    invert.add_argument("--readings", required=True, nargs="+", metavar="NUMBER", help="numbers, or a table of them")
    invert.add_argument("--replicates", type=_count, default=1, help="measurements in each reading (default: 1)")
    invert.add_argument("--through-formula", action="store_true", help="read them through the formula instead of f")
    optimum = command("optimum", "Find the setting at which the response is highest or lowest.", either, columns)
    optimum.add_argument("--goal", choices=("maximum", "minimum"), default="maximum", help="(default: maximum)")
    optimum.add_argument("--suggest", type=_count, metavar="COUNT", help="also say which inputs to measure next")
    for holding in (invert, optimum):
        holding.add_argument("--at", type=_pairs(str, "site=b,depth=3"), metavar="A=1,B=2", help="inputs to hold fixed")
    simplify = command("simplify", "Find the shortest formula that is good enough.", either, columns)
    simplify.add_argument(
        "--tolerance",
        type=_number(float, 0, math.inf, "a positive number"),
        help="the error to allow, in the response's units",
    )
    for using in (predict, invert, optimum, simplify):
        if using is not predict:
            using.add_argument("--out", metavar="DIR", help="write report.html here")
        _add_fitting(using)
    suggest = command("suggest", "Say which inputs to measure next.", either)
    suggest.add_argument("-k", "--count", type=_count, default=5, help="measurements to suggest (default: 5)")
    for suggesting in (suggest, optimum):
        suggesting.add_argument("--candidates", metavar="FILE", help="a table of the inputs that can be measured")
    _add_fitting(suggest)
    _add_fitting(command("compare", "Set the zoo's models side by side.", table), one_model=False)
    calibrate = command("calibrate", "Measure the intervals' coverage on data simulated from the fit.", either)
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
    # A terminal or a pipe may lack some of a label's letters.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    return main()


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    arguments = build_parser().parse_args(words)
    with as_flags(vars(arguments).keys() | _ALWAYS_FLAGS):
        return _carried_out(arguments, words)


def _carried_out(arguments: argparse.Namespace, words: list[str]) -> int:
    try:
        from bestline.api import commands

        commands.run(arguments, words)
    except InputError as error:
        print(f"bestline: error: {spelt(str(error))}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print("bestline: interrupted, so there is no result.", file=sys.stderr)
        return 130
    except BrokenPipeError:  # The reader, such as `head`, has seen enough.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except OSError as error:  # Such as a full disk, under the output or a compiler's cache.
        print(f"bestline: error: {error.strerror or error}: {error.filename or 'cannot write'}.", file=sys.stderr)
        return 2
    return 0
