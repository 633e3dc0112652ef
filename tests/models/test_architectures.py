import numpy as np
import pytest

from pcann_tf import models
from pcann_tf.errors import InputError
from pcann_tf.graph.tracing import multiply_adds


def test_wrn_16_8_has_the_published_size():
    model = models.build("wrn-16-8", (32, 32, 3), 100)
    assert sum(np.prod(weight.shape) for weight in model.trainable_weights) == 11_007_540
    assert multiply_adds(model) == pytest.approx(1.55e9, rel=0.01)


@pytest.mark.parametrize("name", ["fast-4", "wrn-10-1"])
@pytest.mark.parametrize("shape", [(1, 1, 1), (28, 28, 1), (5, 37, 3), (150, 97, 3)])
def test_any_image_size(name, shape):
    images = np.random.default_rng(0).integers(256, size=(3, *shape), dtype=np.uint8)
    logits = models.build(name, shape, 2, images)(images.astype("float32")).numpy()
    assert logits.shape == (3, 2)
    assert np.isfinite(logits).all()


def test_wrn_standardises_each_channel():
    images = np.random.default_rng(0).integers([90, 200, 256], size=(70, 4, 4, 3), dtype=np.uint8)
    x = models.build("wrn-10-1", (4, 4, 3), 2, images).get_layer("standardize")(images).numpy()
    np.testing.assert_allclose(x.mean(axis=(0, 1, 2)), 0, atol=1e-4)
    np.testing.assert_allclose(x.std(axis=(0, 1, 2)), 1, atol=1e-4)


def test_the_stem_whitens_correlated_patches():
    rng = np.random.default_rng(0)
    images = (
        rng.integers(150, size=(500, 1, 1, 1)) + rng.integers(100, size=(500, 8, 8, 3))
    ).astype("uint8")
    whiten = models.build("fast-4", (8, 8, 3), 2, images).get_layer("whiten")
    x = whiten(images / 127.5 - 1).numpy()[:, :7, :7, :12].reshape(-1, 12)
    np.testing.assert_allclose(x.T @ x / len(x), np.eye(12), atol=0.05)


@pytest.mark.parametrize("name", ["wrn-17-2", "wrn-4-1", "wrn-16-0", "fast-", "resnet"])
def test_bad_names(name):
    with pytest.raises(InputError, match="got"):
        models.build(name, (8, 8, 1), 2)
