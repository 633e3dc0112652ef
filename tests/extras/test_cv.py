"""The cv extra. `make test-extras` runs this."""

import importlib.util

import numpy as np
import pytest

import pcann_tf
from pcann_tf.data.library_augmentation import CV_LAYERS, LibraryAugmentation

pytestmark = pytest.mark.skipif(
    not importlib.util.find_spec("keras_cv"), reason="the cv extra is not installed"
)
IMAGES = np.random.default_rng(0).uniform(90, 160, (8, 16, 20, 3)).astype("float32")


@pytest.mark.parametrize("name", CV_LAYERS)
def test_a_layer_keeps_the_picture_and_depends_only_on_its_key(name):
    used, fresh = LibraryAugmentation([name]), LibraryAugmentation([name])
    first, second = (np.array(used(IMAGES, (0, step))) for step in (0, 1))
    np.testing.assert_array_equal(fresh(IMAGES, (0, 1)), second)
    assert np.abs(first - second).max() > 5
    assert np.median(np.abs(first - IMAGES)) < 25


def test_training_with_them_all():
    options = {"arch": "fast-8", "epochs": 3, "method": "baseline", "quiet": True}
    card = pcann_tf.train(augment=",".join(CV_LAYERS), **options).card
    assert card.metrics["accuracy"] > 0.8
