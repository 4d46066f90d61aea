import json
import os
import shlex
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from scipy import stats
from support import curve, sites, small_fit

import bestline
from bestline import cli, zoo
from bestline.basics import limits
from bestline.data import reading
from bestline.report import text

FAST = ["--chains", "2", "--draws", "300", "--tune", "300", "--seed", "1", "--quiet"]


@pytest.fixture
def table(tmp_path):
    curve().assign(flat=1, twice=lambda d: 2 * d.x).to_csv(tmp_path / "data.csv", index=False)
    return str(tmp_path / "data.csv")


@pytest.fixture
def answer(capsys):
    def run(*words):
        assert cli.main([*map(str, words), "--json"]) == 0
        return json.loads(capsys.readouterr().out)

    return run


def test_fit_then_ask_again_without_the_table(table, answer, tmp_path):
    over = ["--over", "x=normal(0,0.5)"]
    first = answer("fit", table, "y ~ x", *over, *FAST, "--model", "gp", "--out", tmp_path / "out")
    expected = small_fit(curve()).project("y ~ x", {"x": stats.norm(0, 0.5)}).summary()
    assert first["coefficients"]["x"] == pytest.approx(expected.loc["x"].to_dict())
    assert first["least_squares"]["x"]["mean"] == pytest.approx(stats.linregress(*curve().to_numpy().T).slope)
    assert "bestline fit" in (tmp_path / "out" / "report.html").read_text()
    (tmp_path / "data.csv").unlink()
    assert answer("project", tmp_path / "out" / "fit.nc", "y ~ x", *over) == first
    assert len(answer("suggest", tmp_path / "out" / "fit.nc", "y ~ x", "-k", 3)["suggestions"]) == 3


@pytest.mark.slow
def test_the_answer_comes_before_the_report(table, capsys, tmp_path, monkeypatch):
    printed = []
    monkeypatch.setattr("bestline.report.page.write_report", lambda *_: printed.append(capsys.readouterr().out))
    assert cli.main(["fit", table, "y ~ x", "--model", "polynomial", *FAST, "--out", str(tmp_path)]) == 0
    assert printed[0].startswith("y = ")


@pytest.mark.slow
def test_fixed_inputs_one_standard_error_and_codes(answer, tmp_path):
    sites().replace({"west": "west (new)"}).to_csv(path := tmp_path / "sites.csv", index=False)
    over = ["--over", "site=west (new)", "--over", "x=uniform(2,9)"]
    found = answer("fit", path, "y ~ x", "--inputs", "x,site", "--standard-errors", 0.05, *over, *FAST)
    assert found["coefficients"]["x"]["lower"] < 3 < found["coefficients"]["x"]["upper"]
    assert "beyond-data" in found["warning_codes"] and len(found["warning_codes"]) == len(found["warnings"])


@pytest.mark.slow
def test_a_curve_then_readings_predictions_and_the_shortest_formula(answer, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    curve(30, 0.02, f=lambda x: 3 * np.exp(-x / 2)).to_csv("data.csv", index=False)
    decay = ["y ~ a * exp(-k * x)", "--start", "a=1,k=1", "--bounds", "k=0:"]
    found = answer("fit", "data.csv", *decay, "--derive", "life=1/k", *FAST, "--model", "gp", "--out", "out")
    assert (
        found["derived"]["life"]["mean"] == pytest.approx(2, rel=0.02) and "life" in Path("out/report.html").read_text()
    )
    Path("rows.csv").write_text("X,y\n0,3\n1,99\n")
    predicted = answer("predict", "out/fit.nc", *decay, "--rows", "rows.csv")
    assert [predicted[key][0]["mean"] for key in ("f", "formula")] == pytest.approx([3, 3], abs=0.03)
    for readings in (["3", "99"], ["rows.csv"]):
        inside, outside = answer("invert", "out/fit.nc", "--readings", *readings)["inverted"]
        assert inside["lower"] < 0 < inside["upper"] and outside["warning_code"] == "outside-range"
    Path("inputs.csv").write_text("x\n1\n2\n")
    assert cli.main(["invert", "out/fit.nc", "--readings", "inputs.csv"]) == 2 and "'y'" in capsys.readouterr().err
    assert answer("simplify", "out/fit.nc")["formula"] == "y ~ exponential_decay(x)"
    for words in (
        ["invert", "--readings", "3", "99"],
        ["predict", "--rows", "rows.csv"],
        ["simplify", "--tolerance", "9"],
    ):
        assert cli.main([words[0], "out/fit.nc", *words[1:]]) == 0
    printed = capsys.readouterr().out
    assert "[outside-range]" in printed and "y_lower" in printed and "chosen" in printed


@pytest.mark.slow
def test_compare_and_calibrate(table, answer):
    assert set(answer("compare", table, "y ~ x", *FAST)["models"]) == {kind.name for kind in zoo.PLAIN}
    assert set(cli.MODEL_NAMES) == set(zoo.MODELS)
    found = answer("calibrate", table, "y ~ x", *FAST, "--model", "polynomial", "--repeats", 4, "--cores", 1)
    assert set(found["calibration"]["x"]) == {"bestline", "least squares", "least squares, HC3"}


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("'y ~ z'", "Unknown column 'z'"),
        ("'y ~ x + flat'", "constant"),
        ("'y ~ x + twice'", "collinear"),
        ("'y ~ log(x)' --over 'x=normal(5,1)'", "undefined"),
        ("'y ~ x**2'", "I(x**2)"),
        ("'y ~ x' --over 'x=uniform(2,1)'", "invalid parameters"),
        ("'y ~ x' --over 'x=normal(a,1)'", "needs numbers"),
        ("'y ~ x' --over-rows missing.csv", "missing.csv"),
        ("'y ~ x' --degree 2", "does not apply"),
        ("'y ~ x' --model polynomial --degree 20", "Too few rows"),
        ("'y ~ x' --out /dev/null/out", "Cannot make"),
        ("'y ~ x' --out /proc", "Cannot write in"),
        ("'y ~ x' --sheet one", "Only a workbook"),
    ],
)
def test_bad_input_is_found_before_sampling(words, message, table, capsys, monkeypatch):
    monkeypatch.setattr("bestline.api.fit_options.infer", None)
    assert cli.main(["fit", table, *shlex.split(words)]) == 2
    output = capsys.readouterr()
    assert message in output.err and not output.out


QUICK = ["--model", "polynomial", "--method", "optimize", *FAST]


def test_the_table_is_checked_once(table, answer, monkeypatch):
    calls, observe = [], reading.observe
    monkeypatch.setattr(reading, "observe", lambda *a, **k: calls.append(a) or observe(*a, **k))
    answer("fit", table, "y ~ x", *QUICK)
    assert len(calls) == 1
    models = [bestline.Polynomial(1), bestline.Polynomial(2)]
    found = bestline.compare(table, "y ~ x", models=models, debias=True, method="optimize", progress=False)
    assert len(calls) == 2 and "(debiased for polynomial, polynomial (2))" in repr(found)
    with pytest.raises(TypeError, match="'model'"):
        bestline.compare(table, "y ~ x", model="gp")


def test_debiasing_is_chosen_and_said(table, answer):
    on, off = (answer("fit", table, "y ~ x", *QUICK, flag) for flag in ("--debias", "--no-debias"))
    assert on["debiased"] and not off["debiased"] and on["coefficients"] != off["coefficients"]
    assert ["is debiased" in " ".join(found["notes"]) for found in (on, off)] == [True, False]


@pytest.mark.parametrize("words", ["fit --over-rows", "predict --rows", "invert --readings", "suggest --candidates"])
def test_rows_skipped_in_another_table_are_a_warning(words, table, answer, tmp_path):
    (tmp_path / "rows.csv").write_text("x,y\n0,0\n0.5,1\nx,y\n1,1.5\n")
    command, flag = words.split()
    found = answer(command, table, "y ~ x", flag, tmp_path / "rows.csv", *QUICK)
    assert "rows-skipped" in found["warning_codes"] and "skipped" not in " ".join(found["notes"])


def test_a_new_group_is_named_in_a_terminal_that_lacks_its_letters(tmp_path):
    small_fit(sites(), "adaptive", inputs=["x"], groups="site", draws=50).save(tmp_path / "fit.nc")
    (tmp_path / "rows.csv").write_text("site,x\nnorth,1\nZürich,1\n", encoding="utf-8")
    command = [sys.executable, "-m", "bestline", "predict", tmp_path / "fit.nc", "--rows", tmp_path / "rows.csv"]
    shown = subprocess.check_output(command, env=os.environ | {"PYTHONIOENCODING": "ascii"}, text=True)
    assert "Z\\xfcrich" in shown and "row 3, site was not fitted" in shown


def test_help_imports_nothing_heavy():
    code = "import sys, bestline.cli; bestline.cli.build_parser().format_help(); assert 'numpy' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize(
    ("value", "sd", "shown"),
    [
        (3.14159, 0.012, "3.142"),
        (12345.6, 230, "12350"),
        (-0.004, 1.0, "0.0"),
        (2.5e-15, 1.1e-16, "2.50e-15"),
        (1.234e9, 5e7, "1.234e+09"),
        (2.0, 0.0, "2"),
    ],
)
def test_numbers_are_rounded_to_their_uncertainty(value, sd, shown):
    assert text.rounded(value, sd) == shown


@pytest.mark.slow
def test_ctrl_c_stops_promptly_with_no_result(table, fitted, tmp_path):
    fitted("adaptive")
    command = [sys.executable, "-m", "bestline", "fit", table, "y ~ x", "--tune", "100000", "--out", tmp_path / "out"]
    restore = lambda: signal.signal(signal.SIGINT, signal.default_int_handler)  # noqa: E731
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, preexec_fn=restore) as process:
        seen = b""
        while seen.count(b"Sampling") < 3 and process.poll() is None:
            seen += process.stderr.read1()
        process.send_signal(signal.SIGINT)
        start = time.monotonic()
        out, err = process.communicate(timeout=60)
    assert (process.returncode, out) == (130, b"") and b"Traceback" not in err
    assert time.monotonic() - start < 10 and not list((tmp_path / "out").iterdir())


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="needs an enforced address-space limit")
@pytest.mark.parametrize(
    ("rows", "words"),
    [
        (limits.ROWS + 1, ["y ~ a"]),
        (100, ["y ~ ."]),
        (limits.ROWS, ["y ~ a"]),
        (100, ["y ~ a*b*c*d*e*f*g*h*i*j*k*l"]),
        (100, ["y ~ a", "--model", "polynomial", "--degree", "1000000"]),
        (100, ["y ~ a + b + c + d + e + f + g", "--model", "weight-prior", "--degree", "20"]),
        (100, ["y ~ a", "--chains", "64", "--draws", "100000"]),
    ],
)
def test_input_past_a_limit_is_refused_within_a_memory_cap(rows, words, tmp_path):
    import resource

    import pandas as pd

    names = list("ya") if rows > 100 else [*"yabcdefghijkl", *(f"x{k}" for k in range(limits.INPUTS))]
    pd.DataFrame(np.random.default_rng(0).integers(99, size=(rows, len(names))), columns=names).to_csv(
        tmp_path / "t.csv", index=False
    )
    if rows == limits.ROWS:  # 180 MB, and past the limit on cells.
        (tmp_path / "t.csv").write_text("y,a" + ",b" * 58 + ("\n" + "12," * 59 + "12") * rows)
    result = subprocess.run(
        [sys.executable, "-m", "bestline", "fit", tmp_path / "t.csv", *words],
        capture_output=True,
        text=True,
        timeout=60,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (2**31, 2**31)),
    )
    assert result.returncode == 2 and ("limit is" in result.stderr or "must be a whole number from" in result.stderr), (
        result.stderr
    )
