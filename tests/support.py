"""Simulated data, small fits and slow references that the tests share."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import bestline

ROOT = Path(__file__).resolve().parents[1]
SHARED = ROOT.parent / "shared" / "data"
FIXTURES = ROOT / "tests" / "fixtures"
SAMPLER_CODES = {"divergences", "chains-disagree", "few-draws", "slow-exploration"}
SMALL = {"chains": 2, "draws": 300, "tune": 300, "cores": 1, "progress": False, "seed": 1}
MODELS = ["adaptive", "gp", "polynomial", "weight-prior"]


def shared(name):
    path = SHARED / name
    if not path.exists():
        pytest.skip(f"the reference data are not in {SHARED}")
    return json.loads(path.read_text()) if path.suffix == ".json" else path


def curve(rows=20, noise=0.1, seed=0, f=lambda x: x + np.sin(2 * x)):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=rows)
    return pd.DataFrame({"x": x, "y": f(x) + rng.normal(0, noise, rows)})


def surface(rows=30, seed=0):
    rng = np.random.default_rng(seed)
    a, b = rng.uniform(-1, 1, (2, rows))
    return pd.DataFrame({"a": a, "b": b, "y": a + np.sin(2 * b) + a * b + rng.normal(0, 0.1, rows)})


def sites(rows=36, seed=0):
    rng = np.random.default_rng(seed)
    x, site = rng.uniform(0, 4, rows), np.resize(["north", "south", "west"], rows)
    y = 1 + 2 * x + 3 * (site == "south") + x * (site == "west") + rng.normal(0, 0.05, rows)
    return pd.DataFrame({"x": x, "site": site, "y": y})


def small_fit(data, model="gp", **options):
    return bestline.fit(data, **{"response": "y", "model": model, **SMALL, **options})


def fixed_gp(data, length_scale=0.8, signal_sd=1.5, noise_sd=0.1, **options):
    return small_fit(data, bestline.GaussianProcess(length_scale, signal_sd, noise_sd), **options)


def textbook_gp(x, y, at, length_scale=0.8, signal_sd=1.5, noise_sd=0.1):
    """The posterior mean and covariance at `at`, by the formulas in any textbook."""
    x, at = (np.reshape(np.asarray(points), (len(points), -1)) / length_scale for points in (x, at))

    def kernel(left, right):
        return signal_sd**2 * np.exp(-0.5 * np.sum((left[:, None] - right) ** 2, axis=-1))

    gain = np.linalg.solve(kernel(x, x) + np.diag(np.full(len(x), noise_sd**2)), kernel(x, at)).T
    return gain @ np.asarray(y), kernel(at, at) - gain @ kernel(x, at)


def other_warnings(source):
    """All but the sampler's, which the tests' short chains often earn."""
    return [warning for warning in source.warnings if warning.code not in SAMPLER_CODES]


def assert_checks_pass(table):
    assert len(table) and table["ok"].all(), table.to_string()
