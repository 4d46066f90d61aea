"""For the scripts whose `build` takes a table with the benchmark's column names."""

from functools import wraps

import pandas as pd

from workbench import walkthrough

_NAMES = {"trials": "n", "exposure": "exposure", "groups": "group", "time": "time", "input_errors": "x_se"}


def walk_through(build, described, benchmark, link):
    @wraps(build)
    def from_arrays(inputs, y, **by_row):
        return build(pd.DataFrame({"x": inputs[:, 0], "y": y} | {_NAMES[k]: v.ravel() for k, v in by_row.items()}))

    return walkthrough.walk_through(from_arrays, "general", benchmark, "y ~ x", link=link, **described)
