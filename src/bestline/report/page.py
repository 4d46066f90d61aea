"""One self-contained HTML page for a projection, and its short form for notebooks."""

import base64
import os
import warnings
from collections.abc import Callable, Mapping
from contextlib import suppress
from importlib.metadata import version
from typing import Any

import jinja2
import numpy as np
import pandas as pd

from bestline.basics.advice import spelt
from bestline.basics.alerts import Alert
from bestline.basics.errors import InputError, unknown
from bestline.basics.files import REPORT, require_replaceable, write_whole
from bestline.diagnostics import predictive
from bestline.diagnostics.checks import check_answer, check_sampler
from bestline.diagnostics.trees import convergence_table
from bestline.inference.result import Result, ZooResult
from bestline.projection.answer import Answer
from bestline.projection.components import variance_components
from bestline.projection.contrasts import ContrastAnswer
from bestline.projection.derivative import average_derivative
from bestline.projection.groups import GroupsAnswer
from bestline.question.curve import Curve
from bestline.question.summary import require_table_of
from bestline.report import text

_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("bestline.report"), autoescape=True, undefined=jinja2.StrictUndefined
)
_TEMPLATES.filters["spelt"] = spelt
# ArviZ takes a third of a second over each variable that it plots.
_MOST_LISTED, _MOST_PLOTTED, _MOST_LEFT_OUT = 500, 3, 200
_PLOTTED = {"invert": "inverted", "optimum": "optimum", "simplify": "simplified"}
_METHODS = {"derived": "derive", "inverted": "invert", "optimum": "optimum", "simplified": "simplify"}
_SECTIONS = {"derived": text.derived, "inverted": text.inverted, "optimum": text.optimum, "simplified": text.simplified}
_PACKAGES = ("bestline", "pymc", "pytensor", "nutpie", "arviz", "numpy", "scipy", "pandas")


def _answer(answer: Answer, level: float) -> dict[str, Any]:
    return {
        "equation": text.equation(answer),
        "setting": text.setting(answer),
        "table": text.side_by_side(answer, level),
        "ratios": text.ratios(answer, level),
        "notes": text.notes(answer),
        "warnings": answer.warnings,
    }


def notebook_view(answer: Answer) -> str:
    said = [*text.decisions(answer), answer.result.sampling]
    return _TEMPLATES.get_template("answer.html").render(_answer(answer, 0.95), notes=said)


def _images(answer: Answer, tables: Mapping[str, pd.DataFrame], loo: dict[str, Any] | None) -> dict[str, str | None]:
    """Each plot as a data address, or None for a kind that this fit does not have."""
    from bestline.report.plots import diagnostics, plot_fit, plot_projection
    from bestline.report.plots.canvas import png

    def image(plot: Callable[..., Any], *arguments: Any) -> str | None:
        try:
            figure = plot(*arguments)
        except InputError:
            return None
        return "data:image/png;base64," + base64.b64encode(png(figure)).decode()

    result = answer.result.whole
    kinds = ("projection", "remainder", "coefficients", "shift", "overlap")
    return {
        **{kind: image(plot_projection, answer, kind) for kind in kinds},
        "fit": image(plot_fit, result, "fit") if isinstance(answer, ContrastAnswer) else None,
        "trace": image(diagnostics.trace, result, _MOST_PLOTTED),
        "rank": image(diagnostics.rank, result, _MOST_PLOTTED),
        **{kind: image(plot_fit, result, kind) for kind in ("components", "forecast")},
        "loo-pit": image(diagnostics.loo_pit, result, loo["pit"]) if loo else None,
        **{kind: image(plot_fit, result, kind, tables.get(name)) for kind, name in _PLOTTED.items()},
    }


def _asking(answer: Answer) -> str:
    grouping = answer.question.grouping
    answer = answer.population if isinstance(answer, GroupsAnswer) else answer
    question, formula, target = answer.question, answer.question.formula, answer.question.target
    named: dict[str, Any] = {"link": question.link and question.link.name, "debias": question.debias}
    over = (
        "over="
        + (('"treated"' if target.is_treated else '"population"') if target.sample else "target")
        + ", weights=weights" * (target.sampling_weights is not None)
    )
    call = f"project({formula.text!r}"
    if isinstance(answer, ContrastAnswer):
        compared, by = answer.contrast.compared, answer.contrast.by
        values = compared.labels if compared.column.kind == "date" else list(compared.values)
        call = f"contrast({compared.column.name!r}, {values}"
        named |= {"link": None, "by": by and by.column.name, "scale": answer.contrast.scale}
    if spread := formula.spread:
        named |= {"by": spread.levels.column.name, "shared": [term for term in spread.plain if term in spread.terms]}
    if isinstance(formula, Curve):
        pairs = zip(spread.plain, formula.point[spread.places[0]]) if spread else zip(formula.terms, formula.point)
        named["start"] = {term: float(f"{value:.8g}") for term, value in pairs}
        over += ", bounds=bounds" * bool(np.isfinite(formula.bounds).any())
    named |= ({"by": grouping} if grouping else {}) | ({} if question.cycles else {"cycles": False})
    listed = "".join(f", {name}={value!r}" for name, value in named.items() if value is not None)
    return f"fit.{call}, {over}{listed})  # {target.description}"


def _python_to_reproduce(answer: Answer) -> str:
    from dataclasses import asdict

    result, observations = answer.result, answer.result.observations
    projecting = _asking(answer)
    if not isinstance(result, ZooResult):
        return f"fit = bestline.from_pymc(model, trace, data, response={observations.response!r}, ...)\n{projecting}"
    given = result.model.settings()
    priors = "".join(f"# {k}_prior is {v['prior']}\n" for k, v in given.items() if isinstance(v, dict))
    settings = ", ".join(
        f"{k}={k + '_prior' if isinstance(v, dict) else repr(v)}" for k, v in given.items() if v is not None
    )
    arguments = {"response": observations.response, "inputs": observations.names, **asdict(result.settings)}
    arguments |= {"family": "gaussian"} if set(observations.y) == {0, 1} else {}
    arguments |= {name: value for name, value in observations.structure.arguments.items() if value is not True}
    arguments |= {"independent": True} if observations.structure.independent else {}
    arguments |= {"frequencies": observations.structure.frequencies} if observations.structure.frequencies else {}
    if categorical := [column.name for column in observations.inputs if column.levels]:
        arguments["categorical"] = categorical
    listed = ", ".join(f"{k}={v!r}" for k, v in arguments.items()) + ", standard_errors=errors" * (
        observations.errors is not None
    )
    # Only the models with settings have a public class.
    model = f"bestline.{type(result.model).__name__}({settings})" if settings else repr(result.name)
    if not result.has_prior:
        priors += "# The saved fit is of an earlier version of this model, so today's answer will differ a little.\n"
    return f"{priors}fit = bestline.fit(data, model={model}, {listed})\n{projecting}"


def _left_out(result: Result) -> dict[str, Any] | None:
    """What leave-one-out says, for a model that allows it."""
    try:
        loo, pit = predictive.loo_with_pit(result, _MOST_LEFT_OUT)
    except InputError:
        return None
    p_value = float(pit["y"].azstats.uniformity_test(dim=predictive.unit_left_out(result))[0])
    high = int((~(loo.pareto_k <= loo.good_k)).sum())
    return {"count": loo.pareto_k.size, "high_k": high, "p_value": p_value, "pit": pit}


def _convergence(result: Result) -> list[list[str]]:
    if not result.health:
        return []
    listed = convergence_table(result).sort_values("r_hat", ascending=False, kind="stable")[:_MOST_LISTED].itertuples()
    return [[label, f"{median:.3g}", f"{r_hat:#.4g}", f"{size:,.0f}"] for label, median, r_hat, size in listed]


def write_report(
    answer: Answer,
    path: str | os.PathLike[str],
    command: str | None = None,
    level: float = 0.95,
    tables: Mapping[str, pd.DataFrame] | None = None,
    checks: pd.DataFrame | None = None,
) -> None:
    """`checks` are for a model that has no closed form in the library."""
    require_replaceable(path, REPORT)
    result = answer.result.whole
    tables = tables or {}
    for name, table in tables.items():
        if name not in _SECTIONS:
            raise unknown("section", name, _SECTIONS)
        require_table_of(_METHODS[name], table, f"{name}=")
    checks = pd.DataFrame({"ok": []}, dtype=bool) if checks is None else checks
    if isinstance(result, ZooResult):
        checks = check_sampler(result)
        with suppress(InputError):  # A curve has no closed form.
            checks = pd.concat([checks, check_answer(answer)])
    with warnings.catch_warnings(action="ignore"):  # The page reports Pareto k itself.
        loo = _left_out(result)
        images = _images(answer, tables, loo)
    context = _answer(answer, level)
    unit = predictive.unit_left_out(result)
    if failed := int((~checks["ok"]).sum()):
        message = f"{failed} of {len(checks)} checks against closed forms failed. Raise draws and tune."
        context["warnings"] = [*context["warnings"], Alert("checks-failed", message)]
    if loo and loo["p_value"] < 0.01:
        message = (
            f"The model predicts left-out {unit}s with the wrong spread or shape (see the last plot), so its bands for "
            "new measurements are only approximate."
        )
        context["warnings"] = [*context["warnings"], Alert("noise-shape", message)]
    derivatives = []
    if not isinstance(answer, ContrastAnswer | GroupsAnswer):
        table = average_derivative(answer, level)
        derivatives = [
            [name, *cells, table.attrs["units"][name]] for name, cells in zip(table.index, text.estimates(table))
        ]
    page = _TEMPLATES.get_template("report.html").render(
        context,
        level=f"{100 * level:g}%",
        images=images,
        several_inputs=len(result.observations.inputs) > 1,
        is_by_level=bool(answer.question.formula.spread),
        derivatives=derivatives,
        lacks_prior=isinstance(result, ZooResult) and not result.has_prior,
        checks=[
            [name, f"{s:.5g}", f"{c:.5g}", f"{z:.1f}", "yes" if ok else "NO"]
            for name, s, c, z, ok in checks.itertuples()
        ],
        failed=failed,
        loo=loo,
        unit=unit,
        baseline=next(iter(answer.baselines), ""),
        grouping=answer.question.grouping,
        components=text.components(variance_components(result, level), level) if images["components"] else None,
        sections={name: _SECTIONS[name](table, level) for name, table in tables.items()},
        footnotes={name: text.footnotes(table) for name, table in tables.items() if "warning" in table},
        is_through_formula="inverted" in tables and "formula" in tables["inverted"].attrs,
        variables=_convergence(result),
        most_plotted=_MOST_PLOTTED,
        seed=result.settings.seed if isinstance(result, ZooResult) else None,
        command=command or _python_to_reproduce(answer),
        versions=", ".join(f"{name} {version(name)}" for name in _PACKAGES),
    )
    write_whole(path, page.encode(), REPORT)
