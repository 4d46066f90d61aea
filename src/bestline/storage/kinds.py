"""The records that may describe f in a file. Their names, their fields and what they compute are the format."""

from typing import Any

from bestline.effects.groups import GroupsSpec
from bestline.effects.input_errors import Predictors
from bestline.effects.serial import SerialSpec
from bestline.families import FAMILIES, family_named
from bestline.families.base import Family
from bestline.linalg.table import Compression, Leftover, Scaling, Table
from bestline.posterior.basis.frame import Design, Scatter
from bestline.posterior.basis.posterior import BasisPosterior
from bestline.posterior.basis.summary import Summary
from bestline.posterior.powers import Powers
from bestline.posterior.process import ProcessPosterior, Stationary
from bestline.posterior.weights import WeightPosterior
from bestline.storage.older.continuation import NormalTurns
from bestline.storage.older.cosines import CosinePosterior, Cosines, EvenTilts
from bestline.storage.older.first_kernel import FirstKernel
from bestline.storage.older.process import ShapedPosterior
from bestline.storage.older.second_kernel import SecondKernel
from bestline.terms.axes import Axes
from bestline.terms.base import Term
from bestline.terms.continuation import Continuation
from bestline.terms.noise import Noise
from bestline.terms.term_list import TermList
from bestline.terms.warping import Warping
from bestline.zoo.classic.gp import StationaryData
from bestline.zoo.classic.polynomial import PolynomialData
from bestline.zoo.classic.weight_prior import RidgeData
from bestline.zoo.default.pilot import Pilot
from bestline.zoo.default.pooled import Pooled
from bestline.zoo.default.sampled import Approximation


def _descendants(kind: Any) -> list[type]:
    return [each for child in kind.__subclasses__() for each in (child, *_descendants(child))]


def kinds() -> list[type]:
    for name in FAMILIES:  # So that each is loaded.
        family_named(name)
    return [
        *(BasisPosterior, Design, TermList, *_descendants(Term), Axes, Warping, Continuation, Noise, Summary),
        *(Scatter, *_descendants(Family), GroupsSpec, SerialSpec, Predictors),
        *(WeightPosterior, Powers),
        *(ProcessPosterior, Stationary, Table, Compression, Leftover, Scaling),
        *(ShapedPosterior, FirstKernel, SecondKernel, CosinePosterior, Cosines, EvenTilts, NormalTurns),
        # What the models prepare. These are read only by the version that wrote them.
        *(Pilot, Approximation, Pooled, StationaryData, PolynomialData, RidgeData),
    ]
