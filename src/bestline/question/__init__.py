"""Formulas, targets and quadrature, and least squares. Nothing here needs a fit."""
