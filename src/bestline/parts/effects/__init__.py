"""What rows share: groups and serial noise. And errors in the inputs, which hide where each row lies."""

from bestline.data.observations import Observations
from bestline.parts.curve.features import Curve
from bestline.parts.effects.base import Effect
from bestline.parts.effects.groups import GroupsSpec
from bestline.parts.effects.serial import SerialSpec

__all__ = ["Effect", "EffectSpec", "effects_of"]

# What was chosen for an effect, as plain data. Its `on` gives the effect on any of the table's rows.
type EffectSpec = GroupsSpec | SerialSpec


def effects_of(data: Observations, curve: Curve) -> tuple[EffectSpec, ...]:
    """The widest first."""
    groups = tuple(GroupsSpec.of(data, curve, k) for k in reversed(range(len(data.groupings))))
    return (*groups, SerialSpec.of(data)) if "time" in data.by_row else groups
