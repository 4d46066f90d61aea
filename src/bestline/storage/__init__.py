"""Saved fits: the current format, and converters from older ones."""
