import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from numpy.testing import assert_allclose
from support import MODELS, ROOT, curve, small_fit


def test_fits_in_threads_give_what_they_give_alone():
    def answer(k):
        fit = small_fit(
            curve(20 + k, seed=k), MODELS[k % 4], draws=50, tune=50, method=["nuts", "optimize"][k % 3 == 0]
        )
        return fit.project("y ~ x").summary()

    alone = list(map(answer, range(24)))
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(6) as pool:
            # A sum may round by where its array lies in memory. A race would change far more.
            assert_allclose(list(pool.map(answer, range(24))), alone, rtol=1e-12)
    finally:
        sys.setswitchinterval(interval)


@pytest.mark.slow
def test_it_runs_with_no_home_and_in_single_precision(tmp_path):
    code = """
import bestline, numba, pymc as pm, pytensor, sys
assert numba.config.CACHE_DIR.startswith(sys.argv[1]) and pytensor.config.floatX == "float32"
model = bestline.WeightPrior(2, noise_sd=pm.HalfNormal.dist(10))
fit = bestline.fit("examples/simulated_drag.csv", response="force", model=model, draws=300, seed=1)
assert fit.check()["ok"].all() and fit.plot() and pytensor.config.floatX == "float32" """
    unwritable = {"HOME": "/dev/null/home", "TMPDIR": str(tmp_path), "PYTENSOR_FLAGS": "floatX=float32"}
    environment = {name: value for name, value in os.environ.items() if name != "NUMBA_CACHE_DIR"} | unwritable
    result = subprocess.run(
        [sys.executable, "-c", code, tmp_path], env=environment, cwd=ROOT, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr
