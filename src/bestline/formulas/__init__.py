"""The text of formulas and arithmetic, parsed without running it."""
