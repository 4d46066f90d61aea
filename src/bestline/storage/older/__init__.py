"""Formats 1 to 3 named a model and left f to its code. These formulas stand in for that code, and never change."""
