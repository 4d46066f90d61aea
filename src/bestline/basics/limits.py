"""Sizes past which input is refused before any work starts. docs/files.md lists them."""

from bestline.basics.errors import InputError

FILE_MEGABYTES = 500
ROWS = 1_000_000
EXACT_ROWS = 2_000
INPUTS = 200
FREE_INPUTS = 20
NOISY_INPUTS = 3
GROUPINGS = 3
PERIODS = 6
COUNT = 10**9
CATEGORIES = 30
LEVELS = 2_000
# An input with more categories is fitted as groups.
INDICATORS = 200
MODEL_COLUMNS = 400
TERMS = 500
CURVE_TERMS = 20
READINGS = 10_000
DEGREE = 20
WEIGHTS = 500
CELLS = 50_000_000
FORMULA_CHARACTERS = 5_000
TERM_OPERATORS = 200
CHAINS = 64
DRAWS = 100_000
SUGGESTIONS = 100
CANDIDATES = 2_000

FEWER_CATEGORIES = "If it names subjects, batches or sites, give it as groups=. Else merge rare ones."


def require_at_most(what: str, count: int, limit: int, remedy: str) -> None:
    if count > limit:
        raise InputError(f"Too many {what}: {count:,}, and the limit is {limit:,}. {remedy}")


def require_design_fits(rows: int, terms: int) -> None:
    require_at_most("rows times terms", rows * terms, CELLS, "Use fewer terms or a sample of the rows.")
