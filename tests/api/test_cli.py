import json
import shlex
import signal
import subprocess
import sys
import time

import pytest
from scipy import stats
from support import curve, small_fit

from bestline import cli, zoo
from bestline.basics import limits
from bestline.output import text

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


def test_compare_and_calibrate(table, answer):
    assert set(answer("compare", table, "y ~ x", *FAST)["models"]) == set(cli.MODEL_NAMES) == set(zoo.MODELS)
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
    ],
)
def test_bad_input_is_found_before_sampling(words, message, table, capsys, monkeypatch):
    monkeypatch.setattr("bestline.api.fits.infer", None)
    assert cli.main(["fit", table, *shlex.split(words)]) == 2
    output = capsys.readouterr()
    assert message in output.err and not output.out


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
        (100, ["y ~ a*b*c*d*e*f*g*h*i*j*k*l"]),
        (100, ["y ~ a", "--model", "polynomial", "--degree", "1000000"]),
        (100, ["y ~ a + b + c + d + e + f + g", "--model", "weight-prior", "--degree", "20"]),
        (100, ["y ~ a", "--chains", "64", "--draws", "100000"]),
    ],
)
def test_input_past_a_limit_is_refused_within_a_memory_cap(rows, words, tmp_path):
    import resource

    import numpy as np
    import pandas as pd

    names = list("ya" if rows > 100 else "yabcdefghijklmnopqrstuvwx")
    pd.DataFrame(np.random.default_rng(0).integers(99, size=(rows, len(names))), columns=names).to_csv(
        tmp_path / "t.csv", index=False
    )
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
