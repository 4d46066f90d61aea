"""The default model, as a composition of parts. docs/adaptive.md is its manual."""
