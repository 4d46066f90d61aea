"""Input warping, the terms' priors, and the choice of features."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from numpy.testing import assert_allclose
from pytensor.graph import graph_replace

import bestline
from bestline.data.observations import observe
from bestline.linalg.covariance import Covariance
from bestline.terms import selection
from bestline.terms.flattened import Flattened, weight_sd
from bestline.terms.term_list import TermList
from bestline.terms.variables import InModel
from bestline.terms.warping import Warping


def positions(x):
    return Warping.of(x[:, None]).position(x[:, None])[:, 0]


def test_even_values_are_not_warped_and_doubling_ones_get_the_logarithm():
    assert_allclose(positions(np.arange(1.0, 12)), np.linspace(0, 1, 11), atol=1e-5)
    assert_allclose(positions(2.0 ** np.arange(9)), np.linspace(0, 1, 9), atol=0.01)
    assert_allclose(positions(-(10.0 ** np.arange(7))), np.linspace(1, 0, 7), atol=0.03)


def test_the_warping_has_no_cliff():
    middles = [positions(np.geomspace(1, span, 9))[4] for span in np.geomspace(1.5, 1e4, 200)]
    assert np.abs(np.diff(middles)).max() < 0.01 and middles[-1] == pytest.approx(0.5, abs=0.001)


@pytest.mark.parametrize("seed", range(5))
def test_the_warping_keeps_order_ignores_units_and_draws_in_tails(seed):
    x = np.sort(np.random.default_rng(seed).standard_cauchy(80))
    assert_allclose(positions(1e6 * x), positions(x), atol=1e-9)
    beyond = np.linspace(3 * x[0], 3 * x[-1], 999)[:, None]
    assert np.all(np.diff(Warping.of(x[:, None]).position(beyond)[:, 0]) > 0)
    assert np.ptp(positions(x)[20:60]) > 0.15


def grown(data, f, rng):
    """The first features, and those after one round, for residuals from a fixed prior."""
    seen = observe(data.assign(y=f + rng.normal(size=len(data))), "y")
    finest = np.full(seen.x.shape[1], 8)
    curve = selection.first_features(TermList.of(seen, is_curved=True), seen.x, rng.normal(size=len(seen)), finest, 250)
    features, noise = curve.features(seen.x), Covariance(np.ones(len(seen)))
    return curve, selection.more_features(
        curve, seen.x, features, np.ones(features.shape[1]), seen.y, noise, finest, 250
    )


def test_noise_seldom_asks_for_more_features():
    rng = np.random.default_rng(0)
    rounds = [grown(pd.DataFrame(rng.normal(size=(200, 3)), columns=[*"abc"]), 0, rng) for _ in range(20)]
    assert sum(after is not before for before, after in rounds) <= 4


def test_a_narrow_peak_gets_detail_where_it_is():
    x = np.linspace(0, 1, 600)
    before, after = grown(pd.DataFrame({"x": x}), 8 * np.exp(-(((x - 0.4) / 0.006) ** 2) / 2), np.random.default_rng(0))
    detail = after.smooth.knots[after.smooth.knots[:, 3] > 0]
    assert 0 < len(detail) == len(after.smooth.knots) - len(before.smooth.knots) < 20
    assert np.abs(detail[:, 2] / 2 ** detail[:, 1] - 0.4).max() < 0.1


def test_three_inputs_interact_beside_large_categories():
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.choice([-1.0, 1], (600, 3)), columns=[*"abc"])
    data[["site", "batch"]] = np.char.add("n", rng.integers(0, 20, (600, 2)).astype(str))
    after = grown(data, 0.4 * data.eval("a * b * c"), rng)[1]
    names = after.interaction.names
    assert {"a × b", "a × b × c"} <= set(names) and "site × batch" not in names


def every_term(unit=1.0):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"a": np.exp(rng.normal(size=200)), "t": np.arange(200.0)}) * unit
    data = observe(
        table.assign(site=rng.choice([*"pqr"], 200), y=rng.normal(size=200), lot=rng.choice([*"uvw"], 200)), "y"
    )
    knots = [(j, level, k, level == 5) for j in (0, 1) for level in (1, 3, 5) for k in range(3)]
    products = [(0, 1, 0, 1, 1, 0), (0, 1, 0, 2, 1, 0), (0, 1, 2, 1, 1, 1), (2, 5, 0, 1, 1, 0), (3, 6, 0, 1, 1, 0)]
    return TermList.of(data, is_curved=True).grown(data.x, knots=knots, products=products, seasons=[(1, 40.0, 2)])


def evaluated(model, output, values):
    known = {model[name]: model[name].type.constant_type(model[name].type, np.squeeze(v)) for name, v in values.items()}
    return graph_replace(output, known, strict=False).eval(mode="FAST_COMPILE")


def test_the_index_tables_are_the_terms_own_priors():
    terms, unit = every_term(), 7.0
    flat = Flattened.of(terms, 2.0, unit)
    rng = np.random.default_rng(0)
    coordinates = {name: rng.normal(size=len(labels)) for name, labels in flat.labels.items()}
    values = flat.values(np.concatenate(list(coordinates.values()))[None])
    with pm.Model() as tables:
        fast = weight_sd({name: pm.math.constant(array) for name, array in flat.arrays.items()})
    with pm.Model() as plain:
        slow = pm.math.concatenate([spectrum.sd for spectrum in terms.prior(InModel(), 2.0 * unit)])
    assert len(values) == 16 and slow.type.shape in {(terms.size,), (None,)}
    assert_allclose(unit * evaluated(tables, fast, coordinates), evaluated(plain, slow, values), rtol=1e-9)
    free = {plain.rvs_to_values[plain[name]].name: np.squeeze(v) for name, v in values.items()}
    free = {name: np.log(v) if name.endswith("_log__") else v for name, v in free.items()}
    assert plain.compile_logp(mode="FAST_COMPILE")(free) == pytest.approx(
        tables.compile_logp(mode="FAST_COMPILE")(coordinates)
    )


def test_hyperparameters_follow_the_users_units_and_the_tables_do_not():
    first, second = Flattened.of(every_term(), 1.0, 1.0), Flattened.of(every_term(1000.0), 1.0, 50.0)
    for name, array in first.arrays.items():
        assert_allclose(second.arrays[name], array, atol=1e-9)
    before, after = (flat.values(np.zeros((1, sum(map(len, flat.labels.values()))))) for flat in (first, second))
    factors = {
        "length_scale": 1000,
        "smooth_slope": 0.05,
        "cubic_size": 50,
        "slope_size": [[0.05, 0.05, 50, 50]],
        "local_size": 1,
    }
    for name, factor in factors.items():
        assert_allclose(after[name] / before[name], np.broadcast_to(factor, before[name].shape))


@pytest.mark.parametrize(
    ("inputs", "y"), [([[1], [2], [3]], [1, 2]), ([[1], [np.nan], [3]], [1, 2, 4]), ("ab", [1, 2])]
)
def test_the_public_terms_refuse_what_is_no_table(inputs, y):
    with pytest.raises(bestline.InputError):
        bestline.Terms(inputs, y)
