"""Accelerators, and the algebra of Gaussians."""
