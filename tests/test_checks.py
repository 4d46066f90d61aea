import numpy as np
import pytest
from support import MODELS, assert_checks_pass, curve, small_fit, surface

import bestline


@pytest.mark.parametrize("model", MODELS)
def test_every_model_matches_its_closed_forms(model, fitted):
    table = fitted(model).check()
    assert list(table.columns) == ["sampled", "closed_form", "z", "ok"]
    assert any("noise_sd" in label for label in table.index) and "coefficient[x] mean" in table.index
    assert_checks_pass(table)


def test_a_gp_with_several_inputs_is_checked_by_its_scores():
    table = small_fit(surface(), draws=500).check()
    assert "length_scale[b] score" in table.index
    assert_checks_pass(table)


@pytest.mark.parametrize(
    "model", [bestline.Adaptive, bestline.GaussianProcess, bestline.Polynomial, bestline.WeightPrior]
)
def test_a_wrong_model_fails(model, monkeypatch):
    from bestline.sampling import compiled

    right = compiled.Density.__init__

    def on_noisier_data(self, model, data, **options):
        right(self, model, data | {"y": data["y"] * 1.5}, **options)

    monkeypatch.setattr(compiled.Density, "__init__", on_noisier_data)
    assert not small_fit(curve(), model()).check()["ok"].all()


def test_draws_of_the_wrong_spread_fail(fitted):
    projection = fitted("gp").project("y ~ x")
    centre = projection.draws.mean(["chain", "draw"])
    projection.draws = (projection.draws - centre) * np.sqrt(2) + centre
    assert not projection.check()["ok"].all()
