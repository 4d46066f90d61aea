"""What rows share: groups and serial noise. And errors in the inputs, which hide where each row lies."""

from bestline.data.observations import Observations
from bestline.parts.curve.features import Curve
from bestline.parts.effects.base import Effect
from bestline.parts.effects.groups import Groups
from bestline.parts.effects.serial import Serial

__all__ = ["Effect", "effects_of"]


def effects_of(seen: Observations, curve: Curve) -> list[Effect]:
    """The widest first."""
    found: list[Effect] = [Groups(seen, curve, k) for k in reversed(range(len(seen.groupings)))]
    return [*found, Serial(seen)] if "time" in seen.by_row else found
