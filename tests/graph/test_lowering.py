"""The fast training pass against TensorFlow's and Keras's own operations."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

import pcann_tf
from pcann_tf.graph import winograd
from pcann_tf.graph.lowering import gains_from_lowering, lower, suits_lowering


def assert_close(found, expected, share):
    assert np.linalg.norm(found - expected) <= share * np.linalg.norm(expected) + 1e-6


@given(st.integers(1, 26), st.integers(1, 26))
def test_winograd_equals_direct_convolution(height, width):
    rng = np.random.default_rng(0)
    x, kernel = (rng.normal(size=shape) for shape in ((2, height, width, 3), (3, 3, 3, 5)))
    expected = tf.nn.conv2d(x, kernel, 1, "SAME").numpy().transpose(1, 2, 0, 3)
    for dtype, share in ((tf.float64, 1e-10), (tf.float32, 3e-4)):
        found = winograd.convolve(tf.cast(x.transpose(1, 2, 0, 3), dtype), tf.cast(kernel, dtype))
        assert_close(found.numpy(), expected, share)


def mixed():
    """Layers with and without a lowering."""
    return keras.Sequential(
        [
            keras.Input((9, 11, 3)),
            keras.layers.Conv2D(5, (1, 2), (1, 2), activation="relu", bias_initializer="ones"),
            keras.layers.Conv2D(4, 1),
            keras.layers.MaxPooling2D(padding="same"),
            keras.layers.ZeroPadding2D(((1, 2), (3, 0))),
            keras.layers.MaxPooling2D(3, 2),
            keras.layers.ReLU(200.0),
            keras.layers.BatchNormalization(moving_mean_initializer="ones", trainable=False),
            keras.layers.Conv2D(4, 3, padding="same", dilation_rate=2),
            keras.layers.BatchNormalization(),
            keras.layers.Flatten(),
            keras.layers.Dense(4),
        ]
    )


def deep():
    model = pcann_tf.models.build("fast-4", (12, 12, 3), 4)
    return pcann_tf.group(model, {"stage2_conv1": 2, "stage3_conv1": 4})


@pytest.mark.parametrize(
    "make",
    [
        lambda: pcann_tf.group(pcann_tf.models.build("fast-16", (13, 18, 1), 4)),
        lambda: pcann_tf.models.build("wrn-10-1", (9, 10, 3), 4),
        deep,
        lambda: pcann_tf.split(deep()),
        mixed,
    ],
)
def test_outputs_gradients_and_statistics_match_keras(make):
    keras.utils.set_random_seed(0)
    model = make()
    shape = (6, *model.input_shape[1:])
    rng = np.random.default_rng(0)
    x, direction = rng.uniform(0, 255, shape).astype("float32"), rng.normal(size=(6, 4))
    if make is mixed:
        x[0] = 7  # equal values, which tie in the pooling

    def run(network):
        with tf.GradientTape() as tape:
            y = network(x, training=True)
            loss = tf.reduce_sum(y * direction) + sum(network.losses)
        gradients = tape.gradient(loss, model.trainable_weights)
        weights = zip(model.trainable_weights, gradients, strict=True)
        statistics = [weight for weight in model.weights if "moving" in weight.name]
        return [y, loss, *(gradient for w, gradient in weights if w.ndim > 1), *statistics]

    lowered = lower(model, shape)
    start = model.get_weights()
    expected = [np.array(item) for item in run(model)]
    model.set_weights(start)
    for found, wanted in zip(run(lowered), expected, strict=True):
        assert_close(np.array(found), wanted, 2e-3)


def test_a_convolution_with_no_lowering_rules_it_out():
    assert suits_lowering(deep())
    assert not suits_lowering(mixed())
    maps = keras.Sequential([keras.Input((4, 4, 3)), keras.layers.Conv2D(2, 3)])
    assert not gains_from_lowering(maps)
    assert not gains_from_lowering(keras.Sequential([keras.Input((9, 11, 3)), mixed()]))


def test_a_network_that_winograd_cannot_speed_keeps_tensorflow_s_kernels():
    unpadded, dense = (pcann_tf.models.build(arch, (32, 32, 3), 4) for arch in ("cnn", "mlp-8"))
    assert not suits_lowering(unpadded)
    assert not gains_from_lowering(unpadded)
    assert suits_lowering(dense)
