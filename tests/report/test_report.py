import io
import json
import os
import re
import shutil
import subprocess
from dataclasses import replace

import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from support import sites, small_fit

import bestline
from bestline.report.plots import diagnostics

HOSTILE = "<script>x</script> $\\frac{ $"


@pytest.fixture(scope="module")
def projection():
    data = sites().rename(columns={"y": HOSTILE, "x": "m/s $a$"}).replace({"west": "<i>$w^$"})
    data["day"] = pd.date_range("2024-01-01", periods=len(data))
    return small_fit(data, bestline.Polynomial(1), response=HOSTILE).project(f"`{HOSTILE}` ~ `m/s $a$` + site + day")


@pytest.fixture(scope="module")
def page(projection, tmp_path_factory):
    projection.report(path := tmp_path_factory.mktemp("report") / "report.html")
    return path


def test_the_report_is_self_contained_and_names_stay_text(page, projection):
    html = page.read_text()
    assert all(address.startswith("data:") for address in re.findall(r'(?:src|href)="([^"]*)"', html))
    assert html.count("<img") == 7 and "slopes are per day" in html
    for shown in (html, projection._repr_html_(), bestline.Fit(projection._answer.result)._repr_html_()):
        assert "<script" not in shown and "<i>" not in shown and "&lt;script&gt;" in shown


@pytest.mark.slow
@pytest.mark.parametrize("width", [375, 1200])
def test_the_report_fits_the_window(page, width, tmp_path):
    browser = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    if not browser:
        pytest.skip("Chromium is not installed")
    # In a frame, because headless windows have a minimum width.
    (tmp_path / "frame.html").write_text(
        f"""<iframe src="{page.as_uri()}" width="{width}" onload="const d = this.contentDocument;
        document.title = JSON.stringify([d.documentElement.scrollWidth, d.scripts.length,
        [...d.images].filter(i => i.naturalWidth).length])"></iframe>"""
    )
    flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking"
    flags += " --disable-component-update --disable-sync --allow-file-access-from-files --dump-dom"
    flags += " --no-sandbox" * (hasattr(os, "geteuid") and os.geteuid() == 0)
    command = [browser, *flags.split(), f"--user-data-dir={tmp_path / 'profile'}", (tmp_path / "frame.html").as_uri()]
    dom = subprocess.run(command, capture_output=True, text=True, timeout=120).stdout
    used, scripts, images = json.loads(re.search(r"<title>(.*?)</title>", dom)[1])
    assert used <= width and (scripts, images) == (0, 7)


def test_one_chain_is_enough_for_a_report(tmp_path):
    small_fit(sites(), "polynomial", inputs=["x"], chains=1).project("y ~ x").report(tmp_path / "report.html")
    assert "ArviZ trace plots" in (tmp_path / "report.html").read_text()


def test_the_plots_draw_the_answer(fitted):
    line = fitted("gp").project("y ~ x", {"x": stats.norm(0, 0.5)})
    drawn = {curve.get_label(): curve.get_data() for curve in line.plot().axes[0].lines}
    intercept, slope = line.summary()["mean"]
    x, y = drawn["bestline's formula"]
    assert_allclose(y, intercept + slope * x)
    centres, slopes = line.plot("shift").axes[0].lines[0].get_data()
    moved = fitted("gp").project("y ~ x", {"x": stats.norm(centres[4], 0.5)}).summary().loc["x"]
    assert abs(slopes[4] - moved["mean"]) < 0.2 * moved["sd"]


@pytest.mark.parametrize("kind", ["fit", "exact", "coverage", "predictive"])
def test_the_other_plots_survive_awkward_names(kind, projection):
    bestline.Fit(projection._answer.result).plot(kind).savefig(image := io.BytesIO(), format="png", dpi=30)
    assert image.getvalue().startswith(b"\x89PNG")


@pytest.mark.parametrize("plot", [diagnostics.trace, diagnostics.rank])
def test_plots_of_chains_show_the_variable_that_a_warning_would_name(plot, projection):
    result = projection._answer.result
    name = list(result.variables)[-1]
    values = result.draws.values[name].copy()
    values[: result.settings.draws] += 50 * values.std(axis=0)
    stuck = replace(result, draws=replace(result.draws, values=result.draws.values | {name: values}))
    assert stuck.health.r_hat_of == name
    assert name in plot(stuck, 1).axes[0].get_title()
    assert name not in plot(stuck).axes[0].get_title()


def test_changing_least_squares_leaves_the_printed_baseline_alone():
    line = small_fit(sites(), "polynomial", inputs=["x"]).project("y ~ x")
    before = line.classical.summary()
    line.least_squares.coefficients.iloc[:] = 0
    pd.testing.assert_frame_equal(line.classical.summary(), before)
