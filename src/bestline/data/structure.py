"""What the user says of the rows beyond their inputs and response: their family, groups, times and so on."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from numbers import Real
from typing import Any, Self

import numpy as np

from bestline.basics import limits
from bestline.basics.errors import InputError, require_between, unknown
from bestline.basics.names import matching_columns
from bestline.families import FAMILIES, family_named
from bestline.families.base import Family

DIRECTIONS = {"increasing": 1, "decreasing": -1}


@dataclass(frozen=True)
class Structure:
    """The arguments of `fit` with these names. A `family` of None is still to be told from the response.

    `censored` is True where the response's own cells say so. `has_dispersion` is false for counts in too few rows to
    show any scatter beyond the binomial's or the Poisson's.
    """

    family: str | None = "gaussian"
    trials: str | float | None = None
    exposure: str | float | None = None
    groups: str | list[str] | None = None
    time: str | None = None
    input_errors: dict[str, str | float] = field(default_factory=dict)
    censored: str | bool | None = None
    monotone: dict[str, str] = field(default_factory=dict)
    periods: dict[str, list[float]] = field(default_factory=dict)
    frequencies: str | None = None
    independent: bool = False
    has_dispersion: bool = True

    @classmethod
    def asked(
        cls,
        family: str | None = None,
        trials: Any = None,
        exposure: Any = None,
        groups: Any = None,
        time: Any = None,
        input_errors: Any = None,
        censored: Any = None,
        monotone: Any = None,
        periods: Any = None,
        frequencies: Any = None,
        independent: Any = False,
    ) -> Self:
        if not isinstance(independent, bool | np.bool_):
            raise InputError(f"independent must be True or False, not {independent!r:.30}.")
        if family is not None and (not isinstance(family, str) or family not in FAMILIES):
            raise unknown("family", family, FAMILIES)
        for argument, value in (("trials", trials), ("exposure", exposure)):
            if value is None:
                continue
            owner = next(name for name in FAMILIES if family_named(name).size_argument == argument)
            family = family or owner
            if family_named(family).size_argument != argument:
                raise InputError(f"{argument} is for the {owner} family, not {family}. Leave one of them out.")
        several = list(groups) if isinstance(groups, list | tuple) and 0 < len(groups) <= 10 else [groups]
        named = ("time", time), ("censored", censored), ("frequencies", frequencies)
        for argument, value in (*(("groups", each) for each in several), *named):
            if value is not None and not (isinstance(value, str) and value):
                raise InputError(
                    f"{argument} must be one column's name{', or a list of them' * (argument == 'groups')}, not "
                    f"{value!r:.30}. Put the values in the table."
                )
        if len(several) > 1 and None in several:
            raise InputError(f"groups must list the names of columns, not {groups!r:.60}.")
        if len(several) > 1 and time:
            raise InputError("With time, groups must be one column or nested ones, as in 'school/room', not crossed.")
        if not isinstance(monotone, Mapping | None):
            raise InputError("monotone must give each input its direction, as in {'dose': 'increasing'}.")
        for direction in (monotone := {str(name): value for name, value in (monotone or {}).items()}).values():
            if not isinstance(direction, str) or direction not in DIRECTIONS:
                raise unknown("direction", direction, DIRECTIONS)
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
        groups = several if len(several) > 1 else several[0]
        family = "gaussian" if errors else family
        shapes = monotone, _periods(periods)
        return cls(family, trials, exposure, groups, time, errors, censored, *shapes, frequencies, bool(independent))

    def with_groups(self, names: Sequence[str]) -> Self:
        """Beside any that it has."""
        every = [*([self.groups] if isinstance(self.groups, str) else self.groups or []), *names]
        return replace(self, groups=every if len(every) > 1 else every[0])

    @property
    def kind(self) -> Family:
        """The family that `family` names, in its fullest form."""
        return family_named(self.family or "gaussian")

    @property
    def size(self) -> str | float | None:
        """What each count is out of, or per."""
        return self.exposure if self.trials is None else self.trials

    def groupings(self, headers: Sequence[str]) -> list[tuple[str, ...]]:
        """For each, the columns whose labels together name a group. A slash nests, unless a header has it."""
        groupings = list[tuple[str, ...]]()
        for text in [self.groups] if isinstance(self.groups, str) else self.groups or []:
            names = [text] if matching_columns(text, headers) else [name.strip() for name in text.split("/")]
            if not all(names):
                raise InputError(f"groups needs a column on each side of the slash, as in 'school/room', not {text!r}.")
            groupings += [tuple(names[: depth + 1]) for depth in range(len(names))]
        groupings = [*dict.fromkeys(groupings)]
        limits.require_at_most("groupings", len(groupings), limits.GROUPINGS, "Name fewer.")
        return groupings

    def as_input(self, name: Any) -> Any:
        """The name, or None if it is that of a grouping."""
        texts = [self.groups] if isinstance(self.groups, str) else self.groups or []
        names = [*texts, *(part for text in texts for part in text.split("/"))]
        return None if isinstance(name, str) and matching_columns(name, names) else name

    def columns(self, headers: Sequence[str] = ()) -> list[str]:
        """Those that describe the rows, and so are no inputs. The time may be one."""
        grouping = (names[-1] for names in self.groupings(headers))
        named = self.size, *grouping, *self.input_errors.values(), self.censored, self.frequencies
        return [name for name in named if isinstance(name, str)]

    @property
    def arguments(self) -> dict[str, Any]:
        """Those that make the rows other than plain."""
        plain = (
            ("family", "gaussian"),
            ("independent", True),
            ("has_dispersion", True),
            ("frequencies", self.frequencies),
        )
        return {name: value for name, value in vars(self).items() if value and (name, value) not in plain}


def _periods(periods: Any) -> dict[str, list[float]]:
    if not isinstance(periods, Mapping | None):
        raise InputError("periods must give each input the length of its cycle, as in {'hour': 24}.")
    checked = {}
    for name, given in (periods or {}).items():
        lengths = list(given) if np.ndim(given) == 1 and len(given) else [given]
        limits.require_at_most(f"periods of {name!r}", len(lengths), limits.PERIODS, "Harmonics need not be named.")
        checked[str(name)] = sorted({float(require_between(f"The period of {name!r}", each)) for each in lengths})
    return checked


def _column_or_number(argument: str, value: Any) -> str | float:
    if isinstance(value, bool) or not isinstance(value, str | Real) or value == "":
        raise InputError(f"{argument} takes a column's name or one number. Put values for each row in the table.")
    return value if isinstance(value, str) else float(value)
