"""The error for bad input, and checks that many arguments share."""

from collections.abc import Iterable
from difflib import get_close_matches
from numbers import Integral, Real

from bestline.basics.printing import printable


class InputError(ValueError):
    """Bad input, as a `ValueError`. The message names the column, row or argument, and the remedy.

    Example:
        >>> fit.project("force ~ sped")
        Traceback (most recent call last):
        bestline.basics.errors.InputError: ...Did you mean 'speed'?...
    """

    def __str__(self) -> str:
        return printable(super().__str__())


def unknown(kind: str, name: object, known: Iterable[str]) -> InputError:
    """The error for a name that is not among `known`, with the nearest one that is."""
    names = list(known)
    nearest = get_close_matches(str(name), names, n=1)
    hint = f"Did you mean {nearest[0]!r}? " if nearest else ""
    listed = ", ".join(map(repr, names[:30])) + (", ..." if len(names) > 30 else "")
    return InputError(f"Unknown {kind} {name!r}. {hint}Choose from: {listed}.")


def require_integer(name: str, value: object, low: int, high: int) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or not low <= int(value) <= high:
        raise InputError(f"{name} must be a whole number from {low:,} to {high:,}, not {value!r}.")
    return int(value)


def require_between(name: str, value: object, low: float = 0.0, high: float = float("inf")) -> float:
    """The value, if it lies strictly between the bounds."""
    if isinstance(value, bool) or not isinstance(value, Real) or not low < float(value) < high:
        raise InputError(f"{name} must be a number strictly between {low:g} and {high:g}, not {value!r}.")
    return float(value)
