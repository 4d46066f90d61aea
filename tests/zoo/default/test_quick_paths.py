"""What makes large fits quick, against the plain way of doing the same."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special
from support import curve, small_fit

import bestline
from bestline.api.fits import result_of
from bestline.api.projections import answer_of
from bestline.basics.batches import distinct_rows, in_parts
from bestline.posterior.basis.posterior import BasisPosterior
from bestline.posterior.basis.secants import secants


def several(rows):
    rng = np.random.default_rng(0)
    a, b, c = rng.normal(size=(3, rows)) + rng.normal(size=rows)
    f = np.tanh(a) + 0.2 * b**2 - 0.5 * c
    return pd.DataFrame({"a": a, "b": b, "c": c, "y": rng.normal(f, 0.2), "yes": 1 * (rng.logistic(size=rows) < f)})


def test_weights_in_blocks_match_their_closed_form_and_are_saved(tmp_path):
    fit = small_fit(several(400), "adaptive", inputs=["a", "b", "c"])
    assert len(answer_of(fit.project("y ~ a")).result.data.approximation.ends) > 1
    assert fit.check()["ok"].all()
    fit.save(tmp_path / "fit.nc")
    assert bestline.load(tmp_path / "fit.nc").check().equals(fit.check())


def test_few_rows_keep_one_block():
    fit = small_fit(several(60), "adaptive", inputs=["a", "b", "c"], draws=20, tune=100)
    assert len(answer_of(fit.project("y ~ a")).result.data.approximation.ends) == 1


def test_secants_through_a_link_give_the_draws_own_averages():
    fit = small_fit(several(12_000), "adaptive", response="yes", inputs=["a", "b", "c"], method="optimize")
    answer = answer_of(fit.project("yes ~ a + b + c", debias=False))
    posterior, x, operator = answer.result.posterior, answer.rule.x, answer.rule.operator
    draws = np.arange(posterior.count)
    links = posterior.rows.link_centre + posterior.point["weights"] @ posterior.rows.design.curve.features(x).T
    exact, found = special.expit(links) @ operator.T, posterior.mapped(x, operator, draws).means
    errors = (found - exact) / exact.std(axis=0)
    assert 1e-6 < errors.std(axis=0).max() < 0.05 and np.abs(errors.mean(axis=0)).max() < 0.01
    assert_allclose(posterior.mapped(x, operator, draws[5:9]).means, found[5:9])


def test_secants_do_not_widen_the_derivative_along_an_input_with_ties_at_its_ends(monkeypatch):
    rng = np.random.default_rng(0)
    rating = rng.integers(1, 6, 6000)
    table = pd.DataFrame({"x": rating, "z": rng.normal(size=6000), "y": rng.logistic(size=6000) < rating / 5 - 2})
    line = small_fit(table, "adaptive", method="optimize").project("y ~ x + z")
    quick = line.average_derivative()
    monkeypatch.setattr("bestline.posterior.basis.posterior._MANY_POINTS", np.inf)
    assert_allclose(quick["sd"], line.average_derivative()["sd"], rtol=0.02)


def test_secants_fade_out_so_that_no_short_difference_straddles_their_edge():
    fit = small_fit(several(12_000), "adaptive", response="yes", inputs=["a", "b", "c"], method="optimize")
    posterior, x = result_of(fit).posterior, np.outer(np.linspace(0, 4, 4001), [1, 0, 0])
    f = partial(posterior._f, point=posterior.at(probes := posterior.spread(16)))
    shares = secants(posterior.rows, posterior.point["weights"], x, np.ones((1, len(x))), probes, f).shares
    assert shares[0] == 1 and shares[-1] == 0 and np.abs(np.diff(shares)).max() < 0.02


@pytest.mark.parametrize("debias", [False, True])
def test_two_points_give_the_derivative_that_four_do(debias, monkeypatch):
    line = small_fit(curve(60), "adaptive", method="optimize").project("y ~ x", debias=debias)
    short = line.average_derivative()
    monkeypatch.setattr(BasisPosterior, "is_parametric", False)
    assert 0 < (short - line.average_derivative()).abs().to_numpy().max() < 0.05 * short["sd"].item()


def test_distinct_rows_are_numpys():
    x = np.random.default_rng(0).integers(-2, 3, (300, 3)) * 0.1
    for ours, theirs in zip(distinct_rows(x), np.unique(x, axis=0, return_inverse=True)):
        assert_array_equal(ours, theirs)


def test_parts_come_back_in_order_and_a_failure_is_raised():
    values = np.arange(100)
    assert_array_equal(np.concatenate([*in_parts(values.__getitem__, 100, 7)]), values)
    with pytest.raises(ZeroDivisionError):
        list(in_parts(lambda part: 1 / (part.start - 14), 100, 7))
