"""One self-contained HTML page for a projection, and its short form for notebooks."""

import base64
import os
import warnings
from importlib.metadata import version
from typing import TYPE_CHECKING, Any

import jinja2
import pandas as pd
import xarray as xr

from bestline import text
from bestline.checks import Z_LIMIT, check_sampler
from bestline.errors import InputError
from bestline.storage import model_settings, replacing

if TYPE_CHECKING:
    from bestline.projection import Projection

_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("bestline"), autoescape=True, undefined=jinja2.StrictUndefined
)
_PACKAGES = ("bestline", "pymc", "pytensor", "nutpie", "arviz", "numpy", "scipy", "pandas")


def _answer(projection: "Projection", level: float) -> dict[str, Any]:
    return {
        "equation": text.equation(projection._fit._observations.response, projection.summary(level)),
        "setting": text.setting(projection),
        "table": text.side_by_side(projection, level),
        "notes": text.notes(projection),
        "warnings": projection.warnings,
    }


def notebook_view(projection: "Projection") -> str:
    return _TEMPLATES.get_template("answer.html").render(_answer(projection, 0.95))


def _image(owner: Any, kind: str) -> str | None:
    """A plot as a data address, or None for a kind that this fit does not have."""
    from bestline.plots.canvas import png

    try:
        figure = owner.plot(kind)
    except InputError:
        return None
    return "data:image/png;base64," + base64.b64encode(png(figure)).decode()


def _python_to_reproduce(projection: "Projection") -> str:
    from dataclasses import asdict

    fit, observations = projection._fit, projection._fit._observations
    given = model_settings(fit.model)
    priors = "".join(f"# {k}_prior is {v['prior']}\n" for k, v in given.items() if isinstance(v, dict))
    settings = ", ".join(
        f"{k}={k + '_prior' if isinstance(v, dict) else repr(v)}" for k, v in given.items() if v is not None
    )
    arguments = {"response": observations.response, "inputs": observations.names, **asdict(fit._settings)}
    if categorical := [column.name for column in observations.inputs if column.levels]:
        arguments["categorical"] = categorical
    listed = ", ".join(f"{k}={v!r}" for k, v in arguments.items()) + ", standard_errors=errors" * (
        observations.errors is not None
    )
    return (
        f"{priors}fit = bestline.fit(data, model=bestline.{type(fit.model).__name__}({settings}), {listed})\n"
        f"fit.project({projection._question.formula.text!r}, over=target)  # {projection._question.target.description}"
    )


def write_report(
    projection: "Projection", path: str | os.PathLike[str], command: str | None = None, level: float = 0.95
) -> None:
    fit = projection._fit
    checks = pd.concat([check_sampler(fit), projection.check()])
    with warnings.catch_warnings(action="ignore"):  # The page reports Pareto k itself.
        loo = fit.loo()
        p_value = float(xr.DataArray(fit.loo_pit().to_numpy(), dims="row").azstats.uniformity_test(dim="row")[0])
        images = {kind: _image(projection, kind) for kind in ("projection", "remainder", "coefficients", "shift")}
        images |= {kind: _image(fit, kind) for kind in ("trace", "rank", "loo-pit")}
    context = _answer(projection, level)
    if failed := int((~checks["ok"]).sum()):
        context["warnings"] = [
            *context["warnings"],
            f"{failed} of {len(checks)} checks against closed forms failed. Raise draws and tune.",
        ]
    if p_value < 0.01:
        warning = "The model predicts left-out rows with the wrong spread or shape (see the last plot)."
        context["warnings"] = [*context["warnings"], warning]
    derivatives = []
    if any(not column.levels for column in fit._observations.inputs):
        table = projection.average_derivative(level)
        derivatives = [[name, *cells] for name, cells in zip(table.index, text.estimates(table))]
    page = _TEMPLATES.get_template("report.html").render(
        context,
        level=f"{100 * level:g}%",
        images=images,
        several_inputs=len(fit._observations.inputs) > 1,
        derivatives=derivatives,
        checks=[
            [name, f"{s:.5g}", f"{c:.5g}", f"{z:.1f}", "yes" if ok else "NO"]
            for name, s, c, z, ok in checks.itertuples()
        ],
        failed=failed,
        z_limit=f"{Z_LIMIT:g}",
        loo_rows=loo.pareto_k.size,
        high_k=int((~(loo.pareto_k <= loo.good_k)).sum()),
        seed=fit.seed,
        command=command or _python_to_reproduce(projection),
        versions=", ".join(f"{name} {version(name)}" for name in _PACKAGES),
    )
    with replacing(path) as scratch:
        scratch.write_text(page, encoding="utf-8")
