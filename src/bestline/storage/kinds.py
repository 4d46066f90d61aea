"""The records that may describe f in a file. Their names, their fields and what they compute are the format."""

from bestline.linalg.table import Compression, Leftover, Scaling, Table
from bestline.parts.curve.features import Continuation, Curve
from bestline.parts.curve.monotone import Monotone
from bestline.parts.curve.warping import Warping
from bestline.parts.effects.groups import GroupsSpec
from bestline.parts.effects.input_errors import Predictors
from bestline.parts.effects.serial import SerialSpec
from bestline.parts.families import FAMILIES
from bestline.parts.noise import Noise
from bestline.posterior.basis.frame import Design, Scatter
from bestline.posterior.basis.posterior import BasisPosterior
from bestline.posterior.basis.summary import Summary
from bestline.posterior.powers import Powers
from bestline.posterior.process import ProcessPosterior, Stationary
from bestline.posterior.weights import WeightPosterior
from bestline.storage.older.cosines import CosinePosterior, Cosines, EvenTilts
from bestline.storage.older.first_kernel import FirstKernel
from bestline.storage.older.process import ShapedPosterior
from bestline.storage.older.second_kernel import SecondKernel

KINDS: tuple[type, ...] = (
    *(BasisPosterior, Design, Curve, Continuation, Monotone, Warping, Noise, Summary),
    *(Scatter, *FAMILIES, GroupsSpec, SerialSpec, Predictors),
    *(WeightPosterior, Powers),
    *(ProcessPosterior, Stationary, Table, Compression, Leftover, Scaling),
    *(ShapedPosterior, FirstKernel, SecondKernel, CosinePosterior, Cosines, EvenTilts),
)
