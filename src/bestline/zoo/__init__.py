"""The fast form of each model in models/. docs/contributing.md says how to add one."""

from bestline.basics.errors import unknown
from bestline.zoo.base import Model
from bestline.zoo.classic.gp import GaussianProcess
from bestline.zoo.classic.polynomial import Polynomial
from bestline.zoo.classic.weight_prior import WeightPrior
from bestline.zoo.default.model import Adaptive, Straight

__all__ = ["MODELS", "Adaptive", "GaussianProcess", "Model", "Polynomial", "WeightPrior", "resolve"]

# What `compare` tries on plain rows, and on any others.
PLAIN: tuple[type[Model], ...] = (Adaptive, GaussianProcess, Polynomial, WeightPrior)
STRUCTURED: tuple[type[Model], ...] = (Adaptive, Straight)
MODELS = {model.name: model for model in (*PLAIN, *STRUCTURED)}


def resolve(model: str | Model) -> Model:
    if isinstance(model, Model):
        return model
    if not isinstance(model, str) or model not in MODELS:
        raise unknown("model", model, MODELS)
    return MODELS[model]()
