"""How a row scatters about f."""

from bestline.data.observations import Observations
from bestline.parts.families.base import Family
from bestline.parts.families.binomial import Bernoulli, BetaBinomial, Binomial
from bestline.parts.families.count import NegativeBinomial, Poisson
from bestline.parts.families.gaussian import Gaussian
from bestline.parts.families.student import Student

__all__ = ["FAMILIES", "Family", "family_of"]

FAMILIES = (Gaussian, Student, Bernoulli, Binomial, BetaBinomial, Poisson, NegativeBinomial)

_BY_NAME: dict[str | None, Family] = {
    "gaussian": Gaussian(),
    "student": Student(),
    "binomial": BetaBinomial(),
    "count": NegativeBinomial(),
}
_WITHOUT_DISPERSION: dict[str | None, Family] = {"binomial": Binomial(), "count": Poisson()}
_SINGLE_TRIALS = Bernoulli()


def family_of(seen: Observations) -> Family:
    structure = seen.structure
    if structure.family == "binomial" and seen.by_row["size"].max() == 1:
        return _SINGLE_TRIALS
    return (_BY_NAME if structure.has_dispersion else _WITHOUT_DISPERSION)[structure.family]
