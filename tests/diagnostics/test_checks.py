from dataclasses import replace

import numpy as np
import pytest
from scipy import stats
from support import MODELS, assert_checks_pass, curve, fixed_gp, small_fit, surface

import bestline
from bestline.diagnostics.checks import Row, _table, check_answer
from bestline.projection import refinement


@pytest.mark.parametrize("model", MODELS)
def test_every_model_matches_its_closed_forms(model, fitted):
    table = fitted(model).check()
    assert list(table.columns) == ["sampled", "closed_form", "z", "ok"]
    assert any("noise_sd" in label for label in table.index) and any(
        "coefficient[x] mean" in label for label in table.index
    )
    assert_checks_pass(table)


@pytest.mark.parametrize(
    ("count", "z", "is_ok"), [(3, 3.9, True), (3, 4.1, False), (200, 4.5, True), (200, 4.6, False)]
)
def test_the_limit_allows_for_the_number_of_checks(count, z, is_ok):
    rows = [Row(str(k), 0, 0, -z * (k == 0)) for k in range(count)]
    assert _table(rows)["ok"].all() == is_ok


def test_a_gp_with_several_inputs_is_checked_by_its_scores():
    table = small_fit(surface(), draws=500).check()
    assert "length_scale[b] score" in table.index
    assert_checks_pass(table)


@pytest.mark.parametrize("model", [bestline.GaussianProcess, bestline.Polynomial, bestline.WeightPrior])
def test_a_wrong_model_fails(model, monkeypatch):
    right = model.density

    def on_noisier_data(self, seen, data):
        if hasattr(data, "table"):
            return right(self, seen, replace(data, table=replace(data.table, y=data.table.y * 1.5)))
        return right(self, seen, replace(data, y=data.y * 1.5))

    monkeypatch.setattr(model, "density", on_noisier_data)
    assert not small_fit(curve(), model()).check()["ok"].all()


def test_draws_of_the_wrong_spread_fail(fitted):
    projection = fitted("gp").project("y ~ x")
    draws = projection._answer.draws
    draws += (draws - draws.mean(axis=(0, 1))) * (np.sqrt(2) - 1)
    assert not projection.check()["ok"].all()


TARGETS = {
    "rows": {"x": np.linspace(-2, 2, 300)},
    "many rows": {"x": np.random.default_rng(0).standard_t(5, 5000) / 2},
    "normal": {"x": stats.norm(0.3, 0.8)},
    "skewed": {"x": stats.lognorm(0.6, loc=-1)},
}


@pytest.mark.slow
@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("model", ["gp", "polynomial"])
def test_errors_that_both_routes_share_fail_the_direct_sums(model, target, fitted):
    answer = fitted(model).project("y ~ x", TARGETS[target])._answer
    assert_checks_pass(check_answer(answer))

    def failures(**changes):
        functional = replace(answer.functional, **changes)
        distribution = functional.mixture(answer.result.posterior, np.arange(1000))
        table = check_answer(replace(answer, functional=functional, distribution=distribution))
        return set(table.index[~table["ok"]])

    sd = answer.distribution.sd
    assert "coefficient[x] mean, summed directly" in failures(offset=answer.functional.offset + 2 * sd)
    assert "coefficient[x] variance, summed directly" in failures(remainder=np.diag(3 * sd**2))


def test_a_rule_that_is_too_coarse_fails(monkeypatch):
    fit = fixed_gp(curve(60, 0.01, f=lambda x: np.sin(12 * x)), 0.12, 1, 0.01)
    assert_checks_pass(fit.project("y ~ 1", {"x": stats.norm(0.1, 1.05)}).check())
    monkeypatch.setattr(refinement, "_FINEST", 0)
    assert not fit.project("y ~ 1", {"x": stats.norm(0.1, 1.05)}).check()["ok"].all()
