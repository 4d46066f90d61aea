"""The terms that f is a sum of. Each has its basis, its prior and its labels, and is plain data."""
