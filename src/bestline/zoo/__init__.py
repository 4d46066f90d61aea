"""The fast form of each model in models/. docs/contributing.md says how to add one."""

from typing import Any

from bestline.basics.errors import InputError, unknown
from bestline.zoo.base import Model
from bestline.zoo.default.model import Adaptive, General, Straight
from bestline.zoo.gp import GaussianProcess
from bestline.zoo.polynomial import Polynomial
from bestline.zoo.weight_prior import WeightPrior

__all__ = ["MODELS", "Adaptive", "GaussianProcess", "Model", "Polynomial", "WeightPrior", "has", "resolve", "saved"]

# The first are for plain rows alone.
PLAIN: tuple[type[Model], ...] = (Adaptive, GaussianProcess, Polynomial, WeightPrior)
GENERAL: tuple[type[Model], ...] = (General, Straight)
MODELS = {model.name: model for model in (*PLAIN, *GENERAL)}


def _released(name: str, version: int) -> type[Model] | None:
    if name in MODELS and MODELS[name].version == version:
        return MODELS[name]
    from bestline.compat.released import REPLACED

    return REPLACED.get((name, version))


def has(model: Model) -> bool:
    return _released(model.name, model.version) is type(model)


def takes_families(model: Model) -> bool:
    """A fixed `response_sd` says that the response is continuous."""
    if takes_effects(model):
        return not model.ignores_response
    return isinstance(model, GENERAL) or (
        isinstance(model, Adaptive)
        and has(model)
        and model.version > 1
        and model.settings() == type(model)().settings()
    )


def takes_effects(model: Model) -> bool:
    return isinstance(model, Adaptive) and type(model) in MODELS.values()


def saved(name: str, version: int, settings: dict[str, Any]) -> Model:
    if not (kind := _released(name, version)):
        raise InputError(f"This fit is of version {version} of the {name} model, from a newer bestline. Upgrade.")
    return kind(**settings)


def resolve(model: str | Model) -> Model:
    if isinstance(model, Model):
        return model
    if not isinstance(model, str) or model not in MODELS:
        raise unknown("model", model, MODELS)
    return MODELS[model]()
