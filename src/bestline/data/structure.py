"""What the user says of the rows beyond their inputs and response: their family, groups, times and input errors."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from numbers import Real
from typing import Any, Self

from bestline.basics.errors import InputError, unknown

FAMILIES = ("gaussian", "binomial", "count")


@dataclass(frozen=True)
class Structure:
    """The arguments of `fit` with these names. A `family` of None is still to be told from the response."""

    family: str | None = "gaussian"
    trials: str | float | None = None
    exposure: str | float | None = None
    groups: str | None = None
    time: str | None = None
    input_errors: dict[str, str | float] = field(default_factory=dict)

    @classmethod
    def asked(
        cls,
        family: str | None = None,
        trials: Any = None,
        exposure: Any = None,
        groups: Any = None,
        time: Any = None,
        input_errors: Any = None,
    ) -> Self:
        if family is not None and family not in FAMILIES:
            raise unknown("family", family, FAMILIES)
        for argument, value, owner in (("trials", trials, "binomial"), ("exposure", exposure, "count")):
            if value is not None and (family := family or owner) != owner:
                raise InputError(f"{argument} is for the {owner} family, not {family}. Leave one of them out.")
        for argument, value in (("groups", groups), ("time", time)):
            if value is not None and not (isinstance(value, str) and value):
                raise InputError(
                    f"{argument} must be one column's name, not {value!r:.30}. Put the values in the table."
                )
        if not isinstance(input_errors, Mapping | None):
            raise InputError("input_errors must give each input its standard error, as in {'x': 0.1} or {'x': 'x_se'}.")
        errors = {str(name): _column_or_number("input_errors", value) for name, value in (input_errors or {}).items()}
        if errors and (groups or time or family not in {None, "gaussian"}):
            other = "groups" if groups else "time" if time else f"the {family} family"
            raise InputError(f"input_errors cannot be combined with {other}. Leave one of them out.")
        trials, exposure = (
            None if value is None else _column_or_number(argument, value)
            for argument, value in (("trials", trials), ("exposure", exposure))
        )
        return cls("gaussian" if errors else family, trials, exposure, groups, time, errors)

    @property
    def size(self) -> str | float | None:
        """What each count is out of, or per."""
        return self.exposure if self.trials is None else self.trials

    @property
    def columns(self) -> list[str]:
        """Those that describe the rows, and so are no inputs. The time may be one."""
        return [name for name in (self.size, self.groups, *self.input_errors.values()) if isinstance(name, str)]

    @property
    def arguments(self) -> dict[str, Any]:
        """Those that make the rows other than plain."""
        return {name: value for name, value in vars(self).items() if value and (name, value) != ("family", "gaussian")}


def _column_or_number(argument: str, value: Any) -> str | float:
    if isinstance(value, bool) or not isinstance(value, str | Real) or value == "":
        raise InputError(f"{argument} takes a column's name or one number. Put values for each row in the table.")
    return value if isinstance(value, str) else float(value)
