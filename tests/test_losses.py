"""Against values worked out from the papers' formulas."""

import keras
import numpy as np
import pytest
import tensorflow as tf

import pcann_tf
from pcann_tf import losses

COUNTS = [1000, 100, 10]
LOGITS = np.array([[2.0, 1.0, -1.0]] * 2, "float32")
COSINES = np.array([[0.6, 0.2, 0.4]] * 2, "float32")
CASES = [
    (losses.CrossEntropy, {}, LOGITS, [0.349012, 3.349012]),
    (losses.Mixup, {"alpha": 0.4}, LOGITS, [0.349012, 3.349012]),
    (losses.Focal, {}, LOGITS, [0.102824, 3.231398]),
    (losses.Focal, {"gamma": 2}, LOGITS, [0.030294, 3.117915]),
    (losses.ClassBalancedFocal, {"counts": COUNTS}, LOGITS, [0.002916, 8.726011]),
    (losses.BalancedSoftmax, {"counts": np.array(COUNTS)}, LOGITS, [0.036608, 7.641778]),
    (losses.LDAM, {"counts": COUNTS}, 30 * COSINES, [0.251016, 21.000006]),
]


@pytest.mark.parametrize("labels", [[0, 2], [[0], [2]], [[1, 0, 0], [0, 0, 1]]])
@pytest.mark.parametrize(("kind", "options", "logits", "expected"), CASES)
def test_values_survive_serialising(kind, options, logits, expected, labels):
    config = keras.losses.serialize(kind(reduction=None, **options))
    found = keras.losses.deserialize(config)(np.array(labels), logits)
    np.testing.assert_allclose(found, expected, rtol=1e-5, atol=1e-6)


def test_mixed_targets():
    assert float(losses.Mixup()(np.array([[0.3, 0, 0.7]]), LOGITS[:1])) == pytest.approx(2.449012)


def test_images_and_targets_are_mixed_alike():
    images, targets = losses.Mixup().mix(5 * np.eye(6), np.eye(6), np.random.default_rng(0))
    np.testing.assert_allclose(images, 5 * targets, rtol=1e-6)
    np.testing.assert_allclose(np.sum(targets, axis=1), 1, rtol=1e-6)
    assert np.count_nonzero(targets) > 6


def test_reweighting_divides_by_the_sum_of_the_weights():
    weights = losses.class_balanced_weights(COUNTS)
    np.testing.assert_allclose(weights, [0.028362, 0.271255, 2.700382], atol=1e-6)
    found = losses.LDAM(COUNTS)(np.array([0, 2]), 30 * COSINES, weights[[0, 2]])
    assert float(found) == pytest.approx(20.78434, rel=1e-5)


def test_smoothing_leaves_balanced_softmax_on_the_true_class():
    loss = losses.BalancedSoftmax(COUNTS, label_smoothing=0.3)
    # The smoothed target of class 0 over the prior, which is where the gradient vanishes.
    best = tf.constant(np.log([[0.3 + 0.7 * 1.11, 0.3, 0.3]]), tf.float32)
    with tf.GradientTape() as tape:
        tape.watch(best)
        value = loss(np.array([0]), best)
    np.testing.assert_allclose(tape.gradient(value, best), 0, atol=1e-6)


def test_a_sure_answer_has_a_finite_focal_gradient():
    logits = tf.constant([[100.0, -100.0]])
    with tf.GradientTape() as tape:
        tape.watch(logits)
        value = losses.Focal(0.5)(np.array([0]), logits)
    np.testing.assert_allclose(tape.gradient(value, logits), 0, atol=1e-6)


def test_a_cosine_classifier_stays_one_as_it_trains_and_reloads():
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(30, 5)).astype("float32"), np.arange(30) % 3
    model = pcann_tf.with_cosine_classifier(
        keras.Sequential([keras.Input([5]), keras.layers.Dense(3)])
    )
    model.compile(keras.optimizers.SGD(0.5), losses.LDAM(COUNTS), jit_compile=False)
    model.fit(x, y, verbose=0)
    model.save("model.keras")
    loaded = keras.models.load_model("model.keras")
    (kernel,) = loaded.get_weights()
    cosines = x @ kernel / np.linalg.norm(x, axis=1)[:, None] / np.linalg.norm(kernel, axis=0)
    np.testing.assert_allclose(loaded(x), 30 * cosines, atol=1e-4)
    assert loaded.loss.counts == COUNTS


@pytest.mark.parametrize("counts", [[5, 0], [5], 5])
def test_bad_counts(counts):
    with pytest.raises(ValueError, match="counts needs"):
        losses.BalancedSoftmax(counts)
