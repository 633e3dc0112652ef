"""Values and gradients against equations 1-4, written out naively in float64."""

import itertools

import keras
import numpy as np
import pytest
import tensorflow as tf
from scipy.special import softmax

import pcann_tf
from pcann_tf.regularizers import (
    BalancedGroupRegularizer,
    DisjointGroupRegularizer,
    GroupWeightRegularizer,
)


def equation_1(kernel, p, q, normalize):
    *window, d, k = kernel.shape
    w = np.sqrt((kernel**2).reshape(-1, d, k).mean(axis=0))
    rows = columns = 0
    for p_g, q_g in zip(map(np.diag, p), map(np.diag, q), strict=True):
        rows += sum(np.linalg.norm(row) for row in (np.eye(d) - p_g) @ w @ q_g)
        columns += sum(np.linalg.norm(column) for column in (p_g @ w @ (np.eye(k) - q_g)).T)
    if not normalize:
        return rows + columns
    sigma, g = 1 / np.sqrt(d * np.prod(window)), len(p)
    return (rows / (d * np.sqrt(k)) + columns / (k * np.sqrt(d))) / (2 * sigma * (g - 1) / g)


def equation_2(p, normalize):
    g, d = p.shape
    total = sum(a @ b for a, b in itertools.combinations(p, 2))
    return total / (d * (g - 1) / (2 * g)) if normalize else total


def equation_3(p, normalize):
    g, d = p.shape
    total = sum(sum(row) ** 2 for row in p)
    return total / (d**2 / g) if normalize else total


def finite_differences(function, arrays):
    gradients = [np.zeros_like(array) for array in arrays]
    for array, gradient in zip(arrays, gradients, strict=True):
        for index in np.ndindex(array.shape):
            original = array[index]
            for sign in (1, -1):
                array[index] = original + sign * 1e-6
                gradient[index] += sign * function(*arrays) / 2e-6
            array[index] = original
    return gradients


def assert_matches(function, variables, reference):
    arrays = [variable.numpy().astype(np.float64) for variable in variables]
    with tf.GradientTape() as tape:
        value = function(*variables)
    assert float(value) == pytest.approx(reference(*arrays), rel=1e-5)
    expected = finite_differences(reference, arrays)
    for found, wanted in zip(tape.gradient(value, variables), expected, strict=True):
        np.testing.assert_allclose(found, wanted, rtol=1e-3, atol=2e-5)


def assignment(groups, units, seed=0):
    logits = np.random.default_rng(seed).normal(size=(groups, units))
    return tf.Variable(softmax(logits, axis=0), dtype=tf.float32)


@pytest.mark.parametrize("normalize", [True, False])
@pytest.mark.parametrize(("shape", "groups"), [((6, 4), 2), ((5, 7), 3), ((3, 2, 4, 5), 4)])
def test_weight_term(shape, groups, normalize):
    kernel = tf.Variable(np.random.default_rng(1).normal(size=shape), dtype=tf.float32)
    variables = [kernel, assignment(groups, shape[-2], 2), assignment(groups, shape[-1], 3)]
    assert_matches(
        GroupWeightRegularizer(0.5, normalize),
        variables,
        lambda *a: 0.5 * equation_1(*a, normalize),
    )


@pytest.mark.parametrize("normalize", [True, False])
@pytest.mark.parametrize("groups", [2, 5])
@pytest.mark.parametrize(
    ("kind", "equation"),
    [(DisjointGroupRegularizer, equation_2), (BalancedGroupRegularizer, equation_3)],
)
def test_assignment_terms(kind, equation, groups, normalize):
    assert_matches(
        kind(3, normalize), [assignment(groups, 7)], lambda p: 3 * equation(p, normalize)
    )


@pytest.mark.parametrize("how", ["group", "by hand"])
def test_a_grouped_classifier_adds_equation_4(how):
    if how == "group":
        model = pcann_tf.group(keras.Sequential([keras.Input((6,)), keras.layers.Dense(4)]), 3)
    else:
        model = keras.Sequential([keras.Input((6,)), pcann_tf.layers.GroupedDense(4, num_groups=3)])
    layer = model.layers[-1]
    variables = [layer.kernel, layer.input_assignment.logits, layer.output_assignment.logits]
    for seed, variable in enumerate(variables):
        variable.assign(np.random.default_rng(seed).normal(size=variable.shape))

    def penalty(*_):
        model(np.ones((1, 6)))
        return sum(model.losses)

    def equation_4(kernel, *logits):
        p, q = (softmax(item, axis=0) for item in logits)
        disjoint = (equation_2(p, True) + equation_2(q, True)) / 2
        balanced = (equation_3(p, True) + equation_3(q, True)) / 2
        return equation_1(kernel, p, q, True) + 2 * disjoint + 10 * balanced

    assert_matches(penalty, [variable.value for variable in variables], equation_4)


def test_normalised_terms_are_one_at_uniform_assignments():
    p, q = np.full((4, 16), 0.25, "float32"), np.full((4, 8), 0.25, "float32")
    assert float(GroupWeightRegularizer()(np.full((16, 8), 0.25), p, q)) == pytest.approx(1)
    assert float(DisjointGroupRegularizer(1)(p)) == pytest.approx(1)
    assert float(BalancedGroupRegularizer(1)(p)) == pytest.approx(1)


def test_block_diagonal_kernel_costs_nothing_and_has_zero_gradient():
    kernel, p = tf.Variable(np.eye(2, dtype="float32")), tf.Variable(np.eye(2, dtype="float32"))
    kernel[0, 0].assign(0.0)
    with tf.GradientTape() as tape:
        value = GroupWeightRegularizer()(kernel, p, p)
    kernel_gradient, assignment_gradient = tape.gradient(value, [kernel, p])
    assert float(value) == 0
    assert not kernel_gradient.numpy().any()
    assert np.isfinite(assignment_gradient).all()


@pytest.mark.parametrize(
    "kind", [GroupWeightRegularizer, DisjointGroupRegularizer, BalancedGroupRegularizer]
)
def test_serialises_and_refuses_bad_strengths(kind):
    copy = keras.regularizers.deserialize(keras.regularizers.serialize(kind(0.3, False)))
    assert (type(copy), copy.strength, copy.normalize) == (kind, 0.3, False)
    for strength in (-1, float("nan")):
        with pytest.raises(ValueError, match="strength"):
            kind(strength)
