import keras
import numpy as np

import pcann_tf
from pcann_tf import inference
from pcann_tf.inference import Classifier


def test_a_lone_image_is_scored_in_a_batch_of_two():
    images = keras.Input((2, 2, 1))
    flat = keras.layers.Flatten()(images)
    # Each row also tells how many rows there were.
    model = keras.Model(images, flat + 100 * keras.ops.sum(keras.ops.ones_like(flat), axis=0))
    image = np.arange(4, dtype=np.uint8).reshape(1, 2, 2, 1)
    assert Classifier(model).logits(image).tolist() == [[200, 201, 202, 203]]


def test_the_lowered_form_gives_keras_s_logits_and_follows_the_weights(monkeypatch):
    monkeypatch.setattr(inference, "MIN_WORK_TO_LOWER", 0)
    keras.utils.set_random_seed(0)
    model = pcann_tf.split(pcann_tf.group(pcann_tf.models.build("fast-16", (8, 8, 3), 4)))
    images = np.random.default_rng(0).integers(256, size=(23, 8, 8, 3), dtype=np.uint8)
    classifier, statistics = Classifier(model), model.non_trainable_weights
    classifier.batch_size, before = 8, [item.numpy() for item in statistics]
    for _ in range(2):
        expected = model(images.astype("float32")).numpy()
        np.testing.assert_allclose(
            classifier.logits(images), expected, atol=1e-3 * np.abs(expected).max()
        )
        model.trainable_weights[0].assign(-model.trainable_weights[0])
    assert "_lowered" in vars(classifier)
    assert all(map(np.array_equal, before, statistics, strict=True))
