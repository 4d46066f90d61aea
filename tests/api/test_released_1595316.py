"""Fits that 1595316 saved, in format 3, open whole. The fixtures were written by that commit. Never regenerate them."""

import json

import numpy as np
import pytest
from fixtures.version3 import answers
from numpy.testing import assert_allclose
from support import ROOT

import bestline

FIXTURES = ROOT / "tests" / "fixtures"
PINNED = json.loads((FIXTURES / "version3.json").read_text())
QUICK = {"plain", "groups", "polynomial"}


@pytest.mark.parametrize("name", [pytest.param(n, marks=[] if n in QUICK else pytest.mark.slow) for n in PINNED])
def test_a_saved_fit_keeps_its_f(name, tmp_path):
    """A better debiasing step may refine a debiased answer, by under half an sd."""
    bestline.load(FIXTURES / f"version3-{name}.nc").save(tmp_path / "again.nc")
    for path in (FIXTURES / f"version3-{name}.nc", tmp_path / "again.nc"):
        found = answers(bestline.load(path), PINNED[name]["response"])
        for key, pinned in PINNED[name]["answers"].items():
            expected, sds = np.array(pinned), {"inside": 0.5, "loo": 0.01}.get(key, 1e-4)
            assert_allclose((found[key] - expected) / expected[:, [1]], 0, atol=sds, err_msg=key)
