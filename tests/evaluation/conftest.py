"""Images with several cues to their class, and hand-made models that each read one cue."""

from types import SimpleNamespace

import keras
import numpy as np
import pytest
from keras import layers

from pcann_tf.evaluation.bench import Bench

SIDE = 32


def pictures(count, seed=0, swap_colours=False):
    """Class 0 is bright on the left, reddish and smooth; class 1 the opposite, and grainy."""
    rng, labels = np.random.default_rng(seed), np.arange(count) % 2
    sign = (1 - 2 * labels)[:, None, None, None]
    left = np.where(np.arange(SIDE) < SIDE // 2, 50, -50)[:, None]
    tint = np.array([12, 0, -12]) * (-1 if swap_colours else 1)
    grain = rng.normal(size=(count, SIDE, SIDE, 1)) * np.where(sign > 0, 1.5, 14)
    return (128 + sign * (left + tint) + grain).clip(0, 255).astype(np.uint8), labels


def _two_logits(name, images, evidence, threshold=0.0):
    """Evidence above the threshold speaks for class 0."""
    dense = layers.Dense(2)
    model = keras.Model(images, dense(evidence), name=name)
    dense.set_weights([np.array([[1.0, -1.0]]), np.array([-threshold, threshold])])
    return model


def linear(name, weights):
    images, dense = keras.Input((SIDE, SIDE, 3)), layers.Dense(1, use_bias=False, trainable=False)
    evidence = dense(layers.Flatten()(images))
    dense.set_weights([np.broadcast_to(weights, (SIDE, SIDE, 3)).reshape(-1, 1) / SIDE**2])
    return _two_logits(name, images, evidence)


def by_grain():
    images, edges = keras.Input((SIDE, SIDE, 3)), layers.Conv2D(1, (2, 1), use_bias=False)
    energy = layers.GlobalAveragePooling2D()(keras.ops.abs(edges(images)))
    edges.set_weights([np.array([1, -1]).reshape(2, 1, 1, 1) * np.ones((1, 3, 1)) / 3])
    return _two_logits("grain", images, -energy, threshold=-5.0)


@pytest.fixture(scope="session")
def made():
    patch = np.zeros((SIDE, SIDE, 3))
    patch[4:12, 4:12] = (0, -1, 1)  # the first class's patch is blue, and the second's green
    data = {"train": pictures(200), "test": pictures(60, seed=1)}

    def bench(*models, data=data, **options):
        return Bench.open(list(models), data, classes=["0", "1"], preprocessing="raw", **options)

    return SimpleNamespace(
        shape=linear("shape", np.where(np.arange(SIDE) < SIDE // 2, 1, -1)[:, None]),
        colour=linear("colour", np.array([1, 0, -1])),
        patch=linear("patch", patch),
        grain=by_grain(),
        pictures=pictures,
        data=data,
        bench=bench,
    )


@pytest.fixture(scope="session")
def values():
    return lambda table: {row.label: [score.value for score in row.scores] for row in table.rows}
