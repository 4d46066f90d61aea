"""What the parts share in declaring their PyMC variables."""

from typing import Any

# The arrays that a part's PyMC code takes, by name: from NumPy, or as `pm.Data` so that one compilation serves all.
type Given = dict[str, Any]
# For each variable, a label for each number in it.
type Labels = dict[str, list[str]]


def vector(distribution: Any, name: str, *parameters: Any, **named: Any) -> Any:
    """A vector of variables. One of a single number is a scalar in the trace, and an empty one is not there."""
    import pytensor.tensor as pt

    (length,) = distribution.dist(*parameters, **named).type.shape
    if length == 0:
        return pt.zeros(0)
    if length == 1:
        return distribution(name, *map(pt.squeeze, parameters), **{k: pt.squeeze(v) for k, v in named.items()})[None]
    return distribution(name, *parameters, **named)
