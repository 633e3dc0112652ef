"""Exact splits of `keras.applications`, with normalisation statistics from real photographs."""

import keras
import numpy as np
import pytest
from sklearn.datasets import load_sample_images

import pcann_tf
from pcann_tf.grouping.planning import groups_by_stage

SIDE = 72
PHOTOS = np.array(
    [
        photo[row : row + SIDE, column : column + SIDE]
        for photo in load_sample_images().images
        for row in (100, 250)
        for column in (150, 300)
    ],
    "float32",
)


@pytest.mark.parametrize(
    ("name", "counts"),
    [
        ("ResNet50", [2, 4]),
        ("MobileNetV2", [2, 2, 2]),
        ("MobileNetV3Small", [2, 2, 3]),
        ("EfficientNetB0", [2, 4]),
        ("Xception", [2, 2]),
        ("DenseNet121", [2, 2]),
    ],
)
@pytest.mark.slow
def test_split_equals_mask(name, counts):
    keras.utils.set_random_seed(0)
    model = getattr(keras.applications, name)(
        weights=None, input_shape=PHOTOS.shape[1:], classes=12, classifier_activation=None
    )
    for layer in model.layers:
        if isinstance(layer, keras.layers.BatchNormalization):
            layer.momentum = 0.0
    model(PHOTOS, training=True)
    grouped = pcann_tf.group(model, groups_by_stage(model, counts))
    dense, tree = pcann_tf.mask(grouped), pcann_tf.split(grouped)
    whole, masked, split = (np.array(form(PHOTOS[::3])) for form in (model, dense, tree))
    assert split.dtype == np.float32
    np.testing.assert_allclose(split, masked, atol=1e-4, rtol=0)
    assert np.abs(masked - whole).max() > 0.1
    assert np.ptp(masked, axis=0).max() > 1e-3  # the images still reach the logits
    assert tree.count_params() < 0.9 * model.count_params()
