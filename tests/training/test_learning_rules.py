"""The rules against worked values, and against the literal iterations in NumPy."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from keras import layers

import pcann_tf
from pcann_tf.errors import InputError
from pcann_tf.graph.lowering import lower
from pcann_tf.settings import RuleSettings
from pcann_tf.training.learning_rules import Rule, block_factors

RNG = np.random.default_rng(0)
X, Y = RNG.normal(size=(6, 5)).astype("float32"), RNG.normal(size=(6, 5)).astype("float32")


def gradients(model, x=X, y=Y, jit=False, **settings):
    rule = Rule(model, RuleSettings(**settings))

    def objective(outputs):
        return tf.reduce_sum((outputs - y) ** 2) / 2 / len(y) + sum(model.losses)

    run = tf.function(lambda x: rule(x, objective)[2], jit_compile=jit, autograph=False)
    return [np.array(item) for item in run(x)]


def network(*between, depth=4, **options):
    keras.utils.set_random_seed(0)
    parts = [keras.Input([5])]
    for _ in range(depth):
        parts += [layers.Dense(5, "tanh", use_bias=False, **options), *(make() for make in between)]
    return keras.Sequential(parts)


def literal(kernels, is_strict, step, sweeps):
    def f(layer, below):
        return np.tanh(below @ kernels[layer - 1])

    def at_kernel(layer, below, error):
        return error * (1 - f(layer, below) ** 2)

    last, a = len(kernels), [X.astype(float)]
    for layer in range(1, last + 1):
        a.append(f(layer, a[-1]))
    v, errors = list(a), {}
    at = v if is_strict else a
    for _ in range(sweeps):
        errors[last] = (f(last, at[last - 1]) - Y) / len(Y)
        for n in range(last - 1, 0, -1):
            errors[n] = f(n, at[n - 1]) - v[n]
            v[n] = v[n] + step * (errors[n] - at_kernel(n + 1, at[n], errors[n + 1]) @ kernels[n].T)
    return [at[n - 1].T @ at_kernel(n, at[n - 1], errors[n]) for n in range(1, last + 1)]


def test_the_factors_are_binomial_tails():
    slow = [0.035194, 0.114998, 0.294555, 0.579735, 0.864915, 1]
    np.testing.assert_allclose(block_factors(6, 0.1, 20), slow, atol=1e-6)
    assert block_factors(5, 1.0, 3).tolist() == [0, 0, 1, 1, 1]
    np.testing.assert_allclose(block_factors(6, 0.1, 1000), 1)


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"learning_rule": "fixed_pred"}, [0.045, 0.21375, 1.5]),
        ({"learning_rule": "fixed_pred", "iterate": True}, [0.045, 0.21375, 1.5]),
        ({"learning_rule": "strict"}, [0.045, 0.115360, 0.478195]),
        ({"learning_rule": "backprop", "sweeps": 20}, [4.5, 1.125, 1.5]),
    ],
)
def test_a_chain_of_three_numbers(settings, expected):
    model = keras.Sequential([keras.Input([1]), *(layers.Dense(1, use_bias=False) for _ in "abc")])
    model.set_weights([np.full((1, 1), weight) for weight in (0.5, 2, 1.5)])
    one = np.ones((1, 1), "float32")
    found = gradients(model, one, 0 * one, **{"sweeps": 3} | settings)
    np.testing.assert_allclose(np.ravel(found), expected, atol=2e-6)


@pytest.mark.parametrize(
    ("rule", "step", "sweeps", "options"),
    [
        ("fixed_pred", 0.1, 20, {}),
        ("fixed_pred", 0.7, 2, {}),
        ("fixed_pred", 1.0, 4, {"jit": True}),
        ("fixed_pred", 0.3, 7, {"iterate": True}),
        ("strict", 0.1, 20, {"jit": True}),
        ("strict", 0.5, 2, {}),
    ],
)
def test_against_the_literal_iteration(rule, step, sweeps, options):
    model = network()
    expected = literal(
        [w.astype(float) for w in model.get_weights()], rule == "strict", step, sweeps
    )
    found = gradients(model, learning_rule=rule, step_size=step, sweeps=sweeps, **options)
    np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-6)


def test_sweeps_share_the_dropout_masks_and_move_the_statistics_once():
    def run(**settings):
        model = network(layers.BatchNormalization, lambda: layers.Dropout(0.4))
        found = gradients(model, **settings)
        state = [np.ravel(item) for item in model.non_trainable_variables]
        return np.concatenate([np.ravel(item) for item in found]), np.concatenate(state)

    closed, state = run(learning_rule="fixed_pred")
    iterated, redrawn = (
        run(learning_rule="fixed_pred", **{key: True}) for key in ("iterate", "redraw_dropout")
    )
    np.testing.assert_allclose(iterated[0], closed, rtol=1e-3, atol=1e-5)
    # The last block's gradient needs no Jacobian product, and the first block's needs three.
    np.testing.assert_allclose(redrawn[0][-35:], closed[-35:], rtol=1e-3, atol=1e-5)
    assert np.corrcoef(redrawn[0][:25], closed[:25])[0, 1] < 0.95
    for _, other in (iterated, redrawn, run(learning_rule="strict"), run()):
        np.testing.assert_allclose(other, state, rtol=1e-6)


def test_tiny_errors_are_not_lost_beside_the_activations():
    model = network()
    y = np.array(model(X)) + 1e-6 * Y
    closed, iterated = (
        gradients(model, y=y, learning_rule="fixed_pred", iterate=i) for i in (False, True)
    )
    np.testing.assert_allclose(iterated, closed, rtol=1e-3, atol=1e-11)


def test_winograd_s_rounding_does_not_drown_strict_s_errors():
    keras.utils.set_random_seed(0)
    convolutions = [layers.Conv2D(16, 3, padding="same", activation="tanh") for _ in range(3)]
    model = keras.Sequential([keras.Input((8, 8, 16)), *convolutions, layers.Flatten()])
    x = RNG.normal(size=(2, 8, 8, 16)).astype("float32")
    miss = 1e-2 * RNG.normal(size=(2, 1024)).astype("float32")
    direct, lowered = (
        gradients(form, x, np.array(form(x)) + miss, learning_rule="strict", sweeps=8)
        for form in (model, lower(model, x.shape))
    )
    for found, expected in zip(lowered, direct, strict=True):
        assert np.linalg.norm(found - expected) < 3e-3 * np.linalg.norm(expected)


@pytest.mark.parametrize("rule", ["fixed_pred", "strict"])
def test_penalties_reach_blocks_that_no_error_does(rule):
    model = network(kernel_regularizer=keras.regularizers.L2(0.25))
    found = gradients(model, learning_rule=rule, sweeps=2)
    np.testing.assert_allclose(found[0], 0.5 * model.get_weights()[0], rtol=1e-6)


def test_fixed_pred_under_sgd_is_backprop_with_a_rate_for_each_block():
    def fitted(rule, **options):
        model = network(lambda: layers.Dropout(0.2))
        trainer = pcann_tf.with_learning_rule(model, rule, **options)
        trainer.compile(keras.optimizers.SGD(0.5), "mse", jit_compile=False)
        trainer.fit(X, Y, epochs=3, shuffle=False, verbose=0)
        return np.array(model.get_weights())

    found = fitted("fixed_pred")
    np.testing.assert_allclose(found, fitted("backprop", block_rates=True), atol=1e-6)
    assert np.abs(found - fitted("backprop")).max() > 1e-2


@pytest.mark.parametrize("rule", ["fixed_pred", "strict"])
def test_fit_trains_a_user_s_grouped_softmax_model(rule):
    keras.utils.set_random_seed(0)
    labels = np.arange(100) % 4
    x = np.eye(4)[labels] + RNG.normal(0, 0.1, (100, 4))
    trunk = keras.Sequential([keras.Input([4]), layers.Dense(16, "relu"), layers.Dropout(0.1)])
    model = pcann_tf.group(keras.Sequential([keras.Input([4]), trunk, layers.Dense(4, "softmax")]))
    assignment = model.layers[-1].output_assignment
    before = assignment.logits.numpy()
    trainer = pcann_tf.with_learning_rule(model, rule, step_size=0.2, sweeps=5)
    trainer.compile(
        keras.optimizers.Adam(0.03), "sparse_categorical_crossentropy", metrics=["accuracy"]
    )
    history = trainer.fit(x, labels, epochs=10, verbose=0).history
    assert history["loss"][-1] < history["loss"][0] - 0.5
    assert (np.argmax(model(x), axis=1) == labels).all()
    assert np.abs(assignment.logits - before).max() > 0.1
    trainer.save("trainer.keras")
    assert keras.models.load_model("trainer.keras").evaluate(x, labels, verbose=0)[1] == 1


def test_a_model_with_no_graph_is_refused():
    with pytest.raises(InputError, match=r"keras\.Input"):
        pcann_tf.with_learning_rule(keras.Sequential([layers.Dense(2)]), "strict")
