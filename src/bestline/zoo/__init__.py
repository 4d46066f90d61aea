"""The fast form of each model in models/. docs/contributing.md says how to add one."""

from typing import Any

from bestline.basics.errors import InputError, unknown
from bestline.zoo.base import Model
from bestline.zoo.default.model import Adaptive, General, Straight
from bestline.zoo.gp import GaussianProcess
from bestline.zoo.legacy.adaptive import FirstAdaptive
from bestline.zoo.polynomial import Polynomial
from bestline.zoo.weight_prior import WeightPrior

__all__ = ["MODELS", "Adaptive", "GaussianProcess", "Model", "Polynomial", "WeightPrior", "has", "resolve", "saved"]

# The first are for plain rows alone.
PLAIN: tuple[type[Model], ...] = (Adaptive, GaussianProcess, Polynomial, WeightPrior)
GENERAL: tuple[type[Model], ...] = (General, Straight)
MODELS = {model.name: model for model in (*PLAIN, *GENERAL)}
# Every model that a saved fit can name, by name and version.
_RELEASED = {(model.name, model.version): model for model in MODELS.values()} | {("adaptive", 1): FirstAdaptive}


def has(model: Model) -> bool:
    return _RELEASED.get((model.name, model.version)) is type(model)


def takes_families(model: Model) -> bool:
    """A setting of the default's once meant a Gaussian response, so zeros and ones still stay one there."""
    return type(model) in {Adaptive, *GENERAL} and model.settings() == Adaptive().settings()


def saved(name: str, version: int, settings: dict[str, Any]) -> Model:
    if (name, version) not in _RELEASED:
        raise InputError(f"This fit is of version {version} of the {name} model, from a newer bestline. Upgrade.")
    return _RELEASED[name, version](**settings)


def resolve(model: str | Model) -> Model:
    if isinstance(model, Model):
        return model
    if not isinstance(model, str) or model not in MODELS:
        raise unknown("model", model, MODELS)
    return MODELS[model]()
