"""The default model, as a composition of parts. docs/default-model.md is its manual."""
