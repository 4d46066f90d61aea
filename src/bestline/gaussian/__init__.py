"""Gaussian distributions over f, given a model's hyperparameters."""
