"""The general model: for counts, groups, serial noise and errors in the inputs. docs/general.md is its manual."""
