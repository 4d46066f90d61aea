"""The tape against PyTensor's own interpreter: each kind of step, and the default model's whole graphs."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from kinds import KINDS, fitted
from numpy.testing import assert_allclose

from bestline.compiling import from_graph
from bestline.compiling.interpreter import interpreted

ORDER = np.array([4, 0, 0, 5, 2])
GRAPHS = {
    "arithmetic": lambda v, m: (v * v[0] - 1 / (2 + v**2)) / pt.sqrt(3 + v[1]) + pt.log1p(pt.exp(v)) * pt.expm1(v),
    "comparisons": lambda v, m: pt.switch((v > 0) & (v <= 0.5) | pt.eq(v, v[2]), v**2, abs(v) * v[0]),
    "limits": lambda v, m: pt.maximum(v, 0.1) * pt.minimum(v, v[3]) + v.clip(-0.3, 0.2) ** 2,
    "indexing": lambda v, m: v[ORDER] * v[::-1][1:] + v[1::2].sum(),
    "adding at": lambda v, m: pt.exp(v)[ORDER].inc(v[:5] ** 2) * v[1:3].set(v[0] ** 3),
    "joining": lambda v, m: (
        pt.concatenate([v.reshape((2, 3)), pt.ones((2, 1)), v[:2, None] ** 2], axis=1) * m[:2, :5] ** 3
    ),
    "stacking": lambda v, m: pt.stack([v[0] * v[1], 2.0, v[4]]) * v[:3],
    "broadcasting": lambda v, m: pt.exp(v[:, None] * v[:4] * m.T).sum(axis=0) ** 2,
    "maxima": lambda v, m: (m * v).max(axis=1) ** 2 + (v**2).min(),
    "products": lambda v, m: (m @ v) ** 2 @ m + v[:4] @ m,
    "two matrices": lambda v, m: ((m * v) @ v.reshape((6, 1)) * v[:2]) ** 2,
    "special functions": lambda v, m: pt.gammaln(2 + v.reshape((3, 2))) * pt.sigmoid(v[:2]),
    "nothing": lambda v, m: v[:0].sum() + (m[:0] @ v).sum() + v**2,
}


@pytest.mark.parametrize("name", GRAPHS)
def test_a_graph_and_its_gradient(name):
    rng = np.random.default_rng(0)
    matrix, position = rng.normal(size=(4, 6)), rng.normal(0, 0.5, 6)
    with pm.Model() as model:
        values = pm.Deterministic("values", GRAPHS[name](pm.Flat("v", shape=6), pm.Data("m", matrix)).ravel())
        pm.Potential("sum", values.sum())
    density = from_graph.on_data(from_graph.compiled_once(name, lambda: model), {"m": matrix}, {"v": position})
    v = pt.dvector()
    expected = GRAPHS[name](v, pt.as_tensor(matrix))
    values, gradient = interpreted([v], [expected, pt.grad(expected.sum(), v)])(position)
    assert_allclose(np.hstack(density(position)), np.r_[values.sum(), gradient], rtol=1e-12, atol=1e-13)
    assert_allclose(density.report(position[None], ["values"])["values"][0], values.ravel(), rtol=1e-12)


def test_a_density_that_is_not_finite_is_a_divergence():
    with pm.Model() as model:
        pm.Potential("log", pt.log(pm.Flat("v", shape=1)))
    density = from_graph.on_data(from_graph.compiled_once("log", lambda: model), {}, {"v": np.ones(1)})
    assert density(np.array([2.0]))[1] == 0.5 and density(np.array([-1.0]))[0] == -np.inf


@pytest.mark.parametrize("kind", KINDS)
def test_the_default_models_tape_is_its_graph(kind, monkeypatch):
    result, asked = fitted(kind)._result, []
    on_data = from_graph.on_data
    monkeypatch.setattr(from_graph, "on_data", lambda *words, **more: asked.extend(words) or on_data(*words, **more))
    density = result.model.density(result.observations.sorted, result.data)
    compiled, arrays, _ = asked
    position = density.start + np.random.default_rng(0).normal(0, 0.1, len(density.start))
    free = [values[0] for values in density.split(position[None]).values()]
    graph = interpreted(compiled.graph.inputs, compiled.graph.outputs[: 1 + len(free)])
    expected = graph(*free, *(np.asarray(arrays[name], dtype) for name, dtype in compiled.data.items()))
    assert_allclose(np.hstack(density(position)), np.hstack(expected), rtol=1e-6, atol=1e-7)
