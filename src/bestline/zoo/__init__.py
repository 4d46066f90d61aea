"""The generative models, a file each. docs/models.md says how to add one."""

from bestline.errors import unknown
from bestline.zoo.adaptive import Adaptive
from bestline.zoo.base import Model
from bestline.zoo.gp import GaussianProcess
from bestline.zoo.polynomial import Polynomial
from bestline.zoo.weight_prior import WeightPrior

__all__ = ["MODELS", "Adaptive", "GaussianProcess", "Model", "Polynomial", "WeightPrior", "resolve"]

MODELS: dict[str, type[Model]] = {model.name: model for model in (Adaptive, GaussianProcess, Polynomial, WeightPrior)}


def resolve(model: str | Model) -> Model:
    if isinstance(model, Model):
        return model
    if not isinstance(model, str) or model not in MODELS:
        raise unknown("model", model, MODELS)
    return MODELS[model]()
