import mpmath
import numpy as np
import pytensor
import pytensor.tensor as pt
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from support import curve, fixed_gp

import bestline
from bestline.linalg import dense, square_root
from bestline.linalg.kernels import Points, gram


def correlation(xp, order, distance):
    q = np.sqrt(order or 1) * distance
    return {0: xp.exp(q - q**2 / 2), 1: 1, 3: 1 + q, 5: 1 + q + q**2 / 3}[order] * xp.exp(-q)


def plain_graph(order, u, amplitude, noise, coupling, y):
    """The density and its gradient from ordinary PyTensor operations."""
    u_, amplitude_, noise_ = inputs = [pt.dmatrix(), pt.dscalar(), pt.dvector()]
    distance = pt.sqrt(((u_[:, :, None] - u_[:, None]) ** 2).sum(axis=0) + 1e-300)
    covariance = amplitude_**2 * correlation(pt, order, distance)
    covariance += noise_ * noise_[:, None] * (coupling if len(coupling) else np.eye(len(y)))
    density = -0.5 * (y @ pt.linalg.inv(covariance) @ y + pt.log(pt.linalg.det(2 * np.pi * covariance)))
    function = pytensor.function(inputs, [density, *pt.grad(density, inputs)], mode=pytensor.compile.Mode("py", None))
    return function(u, amplitude, noise)


@pytest.mark.parametrize("rows", [2, 13, 16, 27])
@pytest.mark.parametrize(("order", "coupled"), [(0, False), (1, True), (3, False), (5, True)])
def test_the_fused_density_matches_the_plain_graph(order, coupled, rows):
    rng = np.random.default_rng(0)
    coupling = np.cov(rng.normal(size=(rows, 80))) if coupled else np.zeros((0, 0))
    arguments = order, rng.normal(size=(2, rows)), 1.3, rng.uniform(0.2, 0.5, rows), coupling, rng.normal(size=rows)
    for ours, theirs in zip(dense.log_density(*arguments, 0.0), plain_graph(*arguments), strict=True):
        assert_allclose(ours, theirs, rtol=1e-8, atol=1e-9)


def test_the_compiled_kernel_matches_its_formula():
    rng = np.random.default_rng(0)
    u, envelope, features = points = Points(rng.normal(size=(2, 13)), rng.uniform(0.5, 2, 13), rng.normal(size=(3, 13)))
    distance = np.linalg.norm(u[:, :, None] - u[:, None], axis=0)
    stationary = 1.3**2 * correlation(np, 0, 0.7 * distance) + 0.4**2 * correlation(np, 3, 2 * distance)
    found = gram(np.array([0, 3]), np.array([1.3, 0.4]), np.array([0.7, 2.0]), points, points)
    assert_allclose(found, features.T @ features + np.outer(envelope, envelope) * stationary, atol=1e-13)


def precise_parts(x, length_scale, signal_sd, noise_sd):
    x, length, signal = [mpmath.mpf(v) for v in x], mpmath.mpf(length_scale), mpmath.mpf(signal_sd)
    kernel = mpmath.matrix([[signal**2 * mpmath.exp(-((a - b) ** 2) / (2 * length**2)) for b in x] for a in x])
    return x, length, signal, kernel + mpmath.mpf(noise_sd) ** 2 * mpmath.eye(len(x))


HARD = [
    (0.2, 1, 1e-3),
    (0.2, 1, 1e-6),
    (1, 10, 0.1),
    (1, 10, 1e-6),
    (3, 100, 1e-6),
    (12, 5e3, 1e-3),
    (30, 1e5, 1e-3),
    (30, 1e5, 1e-6),
]


@pytest.mark.parametrize("hyper", HARD)
def test_the_slope_agrees_with_sixty_digit_arithmetic(hyper):
    data = curve(25, hyper[2], f=lambda x: x**3)
    with mpmath.workdps(60):
        x, length, signal, covariance = precise_parts(data["x"], *hyper)
        z = mpmath.matrix(
            [signal**2 * length * (1 + length**2) ** -1.5 * a * mpmath.exp(-(a**2) / (2 + 2 * length**2)) for a in x]
        )
        solved = mpmath.lu_solve(covariance, z)
        mean = float((solved.T * mpmath.matrix(list(data["y"])))[0])
        sd = float(mpmath.sqrt(signal**2 * length * (2 + length**2) ** -1.5 - (solved.T * z)[0]))
    found = fixed_gp(data, *hyper).project("y ~ 0 + x", {"x": stats.norm()}).summary().loc["x"]
    assert_allclose(found[["mean", "sd"]], [mean, sd], rtol=0, atol=1e-4 * sd)


@pytest.mark.parametrize("hyper", [(0.2, 1, 1e-6), (2, 3, 1e-5), (30, 1e5, 1e-3), (2, 50, 1e-8)])
def test_the_square_root_density_and_gradient_agree_with_sixty_digits(hyper):
    data = curve(14, hyper[2], f=lambda x: x**3).sort_values("x")
    u, y, ones = data["x"].to_numpy()[None] / hyper[0], data["y"].to_numpy().copy(), np.ones(14)
    arguments = 0, u, float(hyper[1]), hyper[2] * ones, np.zeros((0, 0)), y, 0.0
    density, by_u, by_signal, by_noise = square_root.log_density(*arguments)

    def exact(logs):
        covariance, vector = precise_parts(data["x"], *map(mpmath.exp, logs))[3], mpmath.matrix(list(y))
        return (
            -((vector.T * mpmath.lu_solve(covariance, vector))[0] + mpmath.log(mpmath.det(2 * mpmath.pi * covariance)))
            / 2
        )

    with mpmath.workdps(60):
        logs = np.array([mpmath.log(value) for value in hyper])
        slopes = [float((exact(logs + step) - exact(logs - step)) / 2e-15) for step in 1e-15 * np.eye(3)]
        assert density == pytest.approx(float(exact(logs)), rel=1e-7)
    assert_allclose([-np.sum(by_u * u), by_signal * hyper[1], by_noise.sum() * hyper[2]], slopes, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("clump", [[0, 0.5, 1, 1.5], [0, 2e-4, 2, 3], [0, 0.035, 0.07, 0.105]])
def test_spread_points_keep_their_digits_without_the_square_root(clump):
    x = np.add.outer(4.2 * np.arange(4), clump).ravel()
    assert square_root.is_spread(x) and not square_root.is_spread(x / 2)
    y = np.sin(x)
    fit = fixed_gp({"x": x, "y": y}, 1, 1, 1e-9)
    with mpmath.workdps(60):
        covariance, vector = precise_parts(x, 1, 1, 1e-9)[3], mpmath.matrix(list(y))
        cross, precision = mpmath.matrix([mpmath.exp(-((a - mpmath.mpf(3.5)) ** 2) / 2) for a in x]), covariance**-1
        mean, sd = float((cross.T * precision * vector)[0]), float(mpmath.sqrt(1 - (cross.T * precision * cross)[0]))
        weights = precision * vector
        left_out = [(float(weights[i] / precision[i, i]), float(precision[i, i] ** -0.5)) for i in range(len(x))]
    found = fit.project("y ~ 1", {"x": [3.5]}).summary().loc["Intercept"]
    assert_allclose(found[["mean", "sd"]], [mean, sd], rtol=0, atol=1e-4 * sd)
    assert_allclose(fit.loo().elpd_i, [stats.norm.logpdf(miss, scale=sd) for miss, sd in left_out], atol=1e-3)


def test_pure_noise_is_fitted():
    # NUTS explains it with tiny lengths and no noise, where the square-root form would take seconds a step.
    x, y = np.random.default_rng(3).normal(size=(2, 60))
    fit = bestline.fit({"x": x, "y": y}, response="y", model="gp", seed=1, progress=False)
    slope = fit.project("y ~ x").summary().loc["x"]
    assert abs(slope["mean"]) < 2 * slope["sd"] < 0.3
