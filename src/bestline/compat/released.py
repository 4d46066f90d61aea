"""Every replaced model that a saved fit can name, by name and version."""

from bestline.compat.adaptive.first import FirstAdaptive
from bestline.compat.adaptive.second import SecondAdaptive
from bestline.compat.general.model import FirstGeneral, FirstStraight
from bestline.zoo.base import Model
from bestline.zoo.default.model import Adaptive, General, Straight

_SUCCESSORS: dict[type[Model], type[Model]] = {
    FirstAdaptive: Adaptive,
    SecondAdaptive: Adaptive,
    FirstGeneral: General,
    FirstStraight: Straight,
}
REPLACED = {(kind.name, kind.version): kind for kind in _SUCCESSORS}
# Each still counts as an instance of the class that now has its name.
for _kind, _successor in _SUCCESSORS.items():
    _successor.register(_kind)
