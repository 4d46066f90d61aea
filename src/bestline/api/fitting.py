"""Infer once: `fit`, `from_pymc` and `load`."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

from bestline import zoo
from bestline.api.fit_options import FitOptions
from bestline.api.fits import Fit
from bestline.basics.errors import InputError
from bestline.basics.names import as_names
from bestline.basics.progress import working
from bestline.data.reading import read
from bestline.data.tables import read_table
from bestline.formulas.syntax import mentioned
from bestline.inference.own import adopt


def fit(
    data: Any,
    *,
    response: str,
    inputs: Sequence[str] | None = None,
    model: str | zoo.Model = "adaptive",
    method: str = "nuts",
    seed: int | None = None,
    chains: int = 4,
    draws: int = 1000,
    tune: int | None = None,
    cores: int | None = None,
    progress: bool = True,
    categorical: Sequence[str] | None = None,
    standard_errors: Any = None,
    target_accept: float | None = None,
    sheet: str | None = None,
    thousands: str | None = None,
    na_values: Any = None,
    lines: tuple[int, int] | None = None,
    family: str | None = None,
    trials: str | int | None = None,
    exposure: str | float | None = None,
    groups: str | Sequence[str] | None = None,
    time: str | None = None,
    input_errors: Mapping[str, str | float] | None = None,
    censored: str | None = None,
    monotone: Mapping[str, str] | None = None,
    periods: Mapping[str, float | Sequence[float]] | None = None,
    frequencies: str | None = None,
    independent: bool = False,
) -> Fit:
    """Infer f, the mean of `response` at each value of the `inputs`.

    Args:
        data: A path, a pandas or Polars frame, or a dict of arrays.
        response: The column to explain, or a transform of it such as "log(y)". Cells such as <0.5 and 2 to 5
            are censored.
        inputs: The columns that f depends on. By default they are the others, but for row numbers, the names of
            subjects and the like, and columns that are mostly empty. `time` is among them only if it is the only one.
        model: "adaptive", "straight", "gp", "polynomial", "weight-prior", or a model object.
        method: "nuts" samples the hyperparameters, and "optimize" takes their best values.
        seed: One seed gives one result, whatever `cores` is.
        chains: The number of independent NUTS chains.
        draws: The draws to keep from each chain.
        tune: The warm-up draws of each chain. The default is 200 for "adaptive" and "straight", and 500 for the
            other models.
        cores: The chains to run at once; by default, one for each core.
        progress: Whether slow steps show progress on standard error, in this call and in questions to the fit.
        categorical: Inputs to treat as categories although they hold numbers.
        standard_errors: Known errors of the response, to which the model adds any further noise: a column, a
            number, or one for each row.
        target_accept: Nearer 1 gives smaller steps and fewer divergences. The default is 0.9, and then 0.99 for any
            chain that diverges.
        sheet: Which of a workbook's sheets to read.
        thousands: The thousands separator, where numbers such as 1,250 leave it open: ",", "." or "none".
        na_values: Further values that mean "missing", such as -999: one, a list, or a dict of either by column. An
            empty list says that a -999 is a measurement.
        lines: The first and last line of the file that hold the table, its header included, counted from 1.
        family: "gaussian", "student" (which discounts outliers), "binomial", "count", "gamma" (positive and skewed),
            "gengamma" (the same with any skew, and perhaps censored) or "beta" (a share between 0 and 1). The default
            is binomial for a response of two labels or of 0 and 1, gengamma for a censored one that may be skewed, and
            else Gaussian.
        trials: For the binomial family, how many trials each row has: a column, or one number. The response is the
            number of successes, or their share.
        exposure: For the count family, the time, area or population that each count is for: a column, or one
            number.
        groups: The column that says which rows share a subject, batch or site, which get random effects. A list of
            columns is crossed, and "school/room" is nested.
        time: The column along which the noise is autocorrelated. It may also be an input.
        input_errors: For each input with measurement error, its standard error: a number or a column.
        censored: A column that is true or "right" where the real response is larger than the one shown, and "left"
            where it is smaller.
        monotone: For each input along which f keeps one direction, "increasing" or "decreasing".
        periods: For each input along which f has a cycle, its length or a list of lengths, in the input's units or
            for dates in days. Cycles that stand out are found without it.
        frequencies: The column that says how many identical rows each row stands for.
        independent: True says that the rows are independent, but for any `groups` or `time`. By default the table is
            tested for groups and series that were not named, and the fit allows for any that it may have.

    Returns:
        A `Fit`.

    Raises:
        InputError: If the table cannot be read, is past a limit, or does not suit the other arguments.

    Example:
        >>> fit = bestline.fit("examples/simulated_drag.csv", response="force", inputs=["speed"], seed=1)
        >>> fit.warnings
        []
    """
    options = FitOptions.among(locals())
    model = zoo.resolve(model)
    structure = options.structure([model])
    frame = options.table(data, [response, *mentioned(response), *structure.columns()])
    with working("Reading the table", progress):
        observations = read(frame, response, inputs, categorical, standard_errors, structure)
    return Fit(options.infer(options.completed(observations, [model]), model), progress)


def from_pymc(
    model: Any,
    trace: Any,
    data: Any,
    *,
    response: str,
    inputs: Mapping[str, str] | Sequence[str],
    f: str = "f",
    na_values: Any = None,
    lines: tuple[int, int] | None = None,
    progress: bool = True,
) -> Fit:
    """Make a `Fit` from your own sampled PyMC model, which is left as it was found.

    Args:
        model: The `pm.Model`.
        trace: What `pm.sample` returned for it.
        data: The table that it was fitted to.
        response: The column that it explains.
        inputs: For each column, the name of the `pm.Data` through which f takes new values of it. A list means the
            same names. Columns that share a matrix are its columns, in order.
        f: The variable that is the mean response, in the response's units.
        na_values: As for `fit`.
        lines: As for `fit`.
        progress: As for `fit`.

    Returns:
        A `Fit`. It cannot be saved, checked against a closed form or refitted.

    Raises:
        InputError: If the model lacks `f` or a container, or does not match the table or the trace.

    Example:
        >>> import pymc as pm
        >>> data = {"x": [0.0, 1, 2, 3], "y": [0.1, 1.9, 4.1, 5.9]}
        >>> with pm.Model() as model:
        ...     f = pm.Deterministic("f", pm.Normal("slope", 0, 10) * pm.Data("x", data["x"]))
        ...     y = pm.Normal("y", f, 0.1, observed=data["y"])
        ...     trace = pm.sample(random_seed=1, quiet=True)
        >>> own = bestline.from_pymc(model, trace, data, response="y", inputs=["x"])
        >>> print(own.project("y ~ 0 + x").decide()["x"].round(1))
        2.0
    """
    containers = dict(inputs) if isinstance(inputs, Mapping) else {name: name for name in as_names("inputs", inputs)}
    if not all(isinstance(name, str) for name in containers.values()):
        raise InputError("inputs must give each column the name of a pm.Data, as in {'dose': 'x'}.")
    frame = read_table(data, [response, *containers], na_values=na_values, lines=lines)
    return Fit(adopt(model, trace, read(frame, response, list(containers)), containers, f), progress)


def load(path: str | os.PathLike[str], *, progress: bool = True) -> Fit:
    """Open a saved fit. No code in the file is run, and the source table is not needed.

    Args:
        path: A file that `Fit.save` wrote, with this release or an earlier one.
        progress: As for `fit`.

    Returns:
        The `Fit`.

    Raises:
        InputError: If the file is missing, damaged, no saved fit, or of a later format.

    Example:
        >>> fit.save("drag.nc")
        >>> bestline.load("drag.nc").seed
        1
    """
    from bestline.storage import files

    with working("Opening the fit", progress):
        return Fit(files.load(path), progress)
