"""The record of a fit whose f is a basis with draws of its weights, and all that is worked out from it."""
