"""What rows share: groups and serial noise. And errors in the inputs, which hide where each row lies."""

from bestline.data.observations import Observations
from bestline.effects.base import Effect
from bestline.effects.groups import GroupsSpec
from bestline.effects.serial import SerialSpec
from bestline.terms.term_list import TermList

__all__ = ["Effect", "EffectSpec", "effects_of"]

# What was chosen for an effect, as plain data. Its `on` gives the effect on any of the table's rows.
type EffectSpec = GroupsSpec | SerialSpec


def effects_of(data: Observations, curve: TermList) -> tuple[EffectSpec, ...]:
    """The widest first."""
    groups = tuple(GroupsSpec.of(data, curve, k) for k in reversed(range(len(data.groupings))))
    return (*groups, SerialSpec.of(data)) if "time" in data.by_row else groups
