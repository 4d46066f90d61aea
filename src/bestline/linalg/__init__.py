"""Accelerators, and the exact algebra of Gaussian processes."""
