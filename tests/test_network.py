import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import manyfit as mf
from manyfit import backends
from manyfit.backends.activations import TRAINABLE
from manyfit.model.ensemble import Stack
from manyfit.model.network import count_weights
from support import process, random_network, with_weights


@st.composite
def networks(draw):
    sizes = draw(st.lists(st.integers(1, 11), min_size=2, max_size=5))
    names = [draw(st.sampled_from(TRAINABLE)) for _ in sizes[1:]]
    return random_network(sizes, names, draw(st.integers(0, 99)))


def central_differences(function, at, step=1e-6):
    steps = step * np.eye(len(at))
    return np.stack([(function(at + h) - function(at - h)) / (2 * step) for h in steps], axis=-1)


@pytest.mark.parametrize("activation", TRAINABLE)
@pytest.mark.parametrize("output", TRAINABLE)
@pytest.mark.parametrize("sizes", [(3, 1), (3, 4, 1), (2, 5, 3, 2), (4, 3, 2, 3, 3)])
def test_jacobian_matches_finite_differences(activation, output, sizes):
    net = random_network(sizes, [activation] * (len(sizes) - 2) + [output], output_scale=2.5)
    X, _ = process(13, sizes[0])
    expected = central_differences(
        lambda w: with_weights(net, w).predict(X).reshape(13, -1), net.weights
    )
    np.testing.assert_allclose(net.jacobian(X), expected, atol=1e-8)


@pytest.mark.parametrize("sizes", [(3, 4, 5, 1), (2, 5, 3, 2)])
def test_a_radial_network_has_the_slopes_and_values_of_its_formula(backend, sizes):
    net = random_network(sizes, ["square", "reciprocal", "identity"])
    net = with_weights(net, np.abs(net.weights))  # away from the reciprocal's pole
    X, _ = process(13, sizes[0])
    (a, b, c), (p, q, r) = net.coefs, net.intercepts
    expected = (1 / ((X @ a + p) ** 2 @ b + q)) @ c + r
    np.testing.assert_allclose(Stack.of(net).predict(X, backends.load(backend)), expected)
    slopes = central_differences(lambda h: net.predict(X + h).reshape(13, -1), np.zeros(sizes[0]))
    np.testing.assert_allclose(net.input_gradient(X), slopes, rtol=1e-6, atol=1e-7)


@given(net=networks(), rows=st.sampled_from([1, 7, 8, 9, 64, 257, 600]))
def test_backends_agree_with_numpy(backend, net, rows):
    X, _ = process(rows, net.sizes[0])
    kernels, stack = backends.load(backend), Stack.of(net)
    expected = net.predict(X).reshape(rows, -1)
    np.testing.assert_allclose(stack.predict(X, kernels), expected, rtol=0, atol=1e-13)


@pytest.mark.parametrize("name", ["tanh", "logistic", "asinh"])
def test_activations_are_accurate_everywhere(backend, name):
    net = mf.Network([[[1.0]]], [[0.0]], [name])
    X = np.r_[np.linspace(-50, 50, 100_001), -1e300, -800, 0, 800, 1e300][:, None]
    found = Stack.of(net).predict(X, backends.load(backend))[:, 0]
    np.testing.assert_allclose(found, net.predict(X), rtol=4e-16 * (name == "asinh"), atol=9e-16)


def test_input_gradient_matches_finite_differences():
    net = random_network((3, 4, 2, 2), ["tanh", "logistic", "tanh"], output_scale=[2, -3])
    x = np.array([0.3, -0.2, 0.9])
    expected = central_differences(lambda at: net.predict([at])[0], x)
    np.testing.assert_allclose(net.input_gradient([x])[0], expected, atol=1e-8)


def test_a_network_is_an_immutable_value():
    coefs = [np.ones((2, 1))]
    net = mf.Network(coefs, [[0.5]], ["identity"])
    coefs[0][:] = 7
    assert net.predict([[1, 2]]) == [3.5]
    copy = pickle.loads(pickle.dumps(net))
    assert copy == net
    assert hash(copy) == hash(net)
    with pytest.raises(ValueError, match="read-only"):
        copy.coefs[0][0] = 2
    with pytest.raises(AttributeError):
        net.activations = ("tanh",)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([np.ones((2, 3))], [np.ones(3)], ["tanh", "tanh"]), "one entry per layer"),
        (([np.ones((2, 3))], [np.ones(2)], ["tanh"]), r"intercepts\[0\]"),
        (([np.ones((2, 3)), np.ones((2, 1))], [np.ones(3), [1]], ["tanh"] * 2), "has 3 units"),
        (([np.ones((2, 3))], [np.ones(3)], ["softmax"]), "softmax"),
        (([[[np.nan]]], [[1]], ["tanh"]), "finite"),
        (([[[1]]], [[1]], ["tanh"], [1, 2]), "output_scale"),
    ],
)
def test_a_malformed_network_is_refused(arguments, message):
    with pytest.raises(ValueError, match=message):
        mf.Network(*arguments)


def test_weight_counts_of_published_networks():
    assert [count_weights(s) for s in [(9, 4, 1), (5, 3, 1), (5, 4, 1)]] == [45, 22, 29]
