import keras
import numpy as np
import pytest
from keras import layers
from keras.layers import BatchNormalization as Norm

import pcann_tf
from pcann_tf.publishing.folding import for_inference

X = np.random.default_rng(0).uniform(0, 9, (3, 8, 8, 4)).astype("float32")
NORMS = (Norm, layers.Normalization, layers.Rescaling)


def chain(*parts):
    return keras.Sequential([keras.Input(X.shape[1:]), *parts])


def forked():
    inputs = keras.Input(X.shape[1:])
    x = layers.Conv2D(4, 3)(inputs)
    return keras.Model(inputs, Norm()(x) + x)


def padded():
    return layers.Conv2D(6, 3, padding="same", activation="relu")


def deep_tree():
    model = pcann_tf.models.build("fast-4", X.shape[1:], 5)
    return pcann_tf.split(pcann_tf.group(model, {"stage3_conv0": 2, "classifier": 3}))


# Each model, and how many of its normalising layers cannot be folded exactly.
MODELS = {
    "convolution": (lambda: chain(layers.Conv2D(6, 3, use_bias=False), Norm()), 0),
    "depthwise": (lambda: chain(layers.DepthwiseConv2D(3, depth_multiplier=2), Norm()), 0),
    "separable": (lambda: chain(layers.SeparableConv2D(5, 3), layers.Dropout(0.5), Norm()), 0),
    "through a maximum": (
        lambda: chain(layers.Conv2D(6, 3), layers.MaxPool2D(), Norm(scale=False)),
        0,
    ),
    "negative scales": (lambda: chain(layers.Conv2D(6, 3), layers.MaxPool2D(), Norm()), 1),
    "between activation and padding": (lambda: chain(padded(), Norm(), padded()), 1),
    "forward": (lambda: chain(padded(), Norm(), layers.Flatten(), layers.Dense(3)), 0),
    "inputs": (
        lambda: chain(
            layers.Rescaling(0.5, -1),
            layers.Normalization(mean=[1, 2, 3, 4], variance=[4, 3, 2, 1]),
            layers.Conv2D(3, 2),
        ),
        0,
    ),
    "other axis": (lambda: chain(layers.Conv2D(8, 1), Norm(axis=1)), 1),
    "forked": (forked, 1),
    "fixed groups": (lambda: chain(layers.Conv2D(6, 3, groups=2, activation="relu")), 0),
    "a group a channel": (lambda: chain(layers.Conv2D(8, 3, groups=4), Norm()), 0),
    "deep tree": (deep_tree, 1),  # its rescaling comes before a padded convolution
}


@pytest.mark.parametrize("kind", MODELS)
def test_the_function_is_kept(kind):
    make, remaining = MODELS[kind]
    model, rng = make(), np.random.default_rng(0)
    for weight in model.weights:
        if weight.name == "moving_variance":
            weight.assign(rng.uniform(0.5, 2, weight.shape))
        elif weight.ndim == 1:
            weight.assign(rng.uniform(0.5, 1, weight.shape) * np.resize([1, -1], weight.shape))
    folded = for_inference(model)
    np.testing.assert_allclose(folded(X), model(X), atol=1e-4, rtol=1e-5)
    assert sum(isinstance(layer, NORMS) for layer in folded.layers) == remaining
    assert {getattr(layer, "groups", 1) for layer in folded.layers} == {1}
    assert not any(isinstance(layer, layers.Dropout) for layer in folded.layers)
