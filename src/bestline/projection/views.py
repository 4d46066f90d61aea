"""The f that a question is about: the fit's, one group's own, or either without its cycles."""

from collections.abc import Mapping, Sequence

import numpy as np

from bestline.basics.errors import InputError
from bestline.data.groupings import rows_of
from bestline.inference.result import Result
from bestline.posterior.basis.cycles import WithoutCycles
from bestline.posterior.basis.own_effects import OneGroup, OwnEffects


def without_cycles(result: Result) -> Result:
    f = WithoutCycles.of(result.posterior)
    return result if f is result.posterior else result.of_zoo("cycles=False").seen_as(f)


def of_groups(result: Result, groups: Sequence[Mapping[str, int]], debias: bool | None = None) -> list[Result]:
    """Their effects are drawn together, so that their answers can be compared draw by draw."""
    fit = result.of_zoo("A group's own answer")
    if isinstance(fit.posterior, WithoutCycles):
        raise InputError("A group's own answer keeps f's cycles. Leave out cycles=False, or ask about all groups.")
    posterior = fit.posterior.corrected if debias is None else fit.posterior
    codes = {name: np.array([group[name] for group in groups if name in group]) for name in fit.observations.groupings}
    effects = OwnEffects(posterior, np.arange(posterior.count), codes)
    return [fit.seen_as(OneGroup(effects, group), rows_of(posterior.observations, group)) for group in groups]


def of_group(result: Result, group: Mapping[str, int], debias: bool | None = None) -> Result:
    return of_groups(result, [group], debias)[0] if group else result
