"""Running a classifier over an array of images."""

import keras
import numpy as np
import tensorflow as tf

from pcann_tf.data.dataset import Examples

BATCH_PIXELS = 128 * 32 * 32


class Classifier:
    """A model's forward pass, traced once and run in batches of bounded memory."""

    def __init__(self, model: keras.Model) -> None:
        _, height, width, _ = model.input_shape
        self.batch_size = max(BATCH_PIXELS // (height * width), 1)
        self._forward = tf.function(
            lambda x: tf.cast(model(tf.cast(x, tf.float32), training=False), tf.float32),
            input_signature=[tf.TensorSpec(model.input_shape, tf.uint8)],
            autograph=False,
        )

    def logits(self, images: np.ndarray) -> np.ndarray:
        starts = range(0, len(images), self.batch_size)
        return np.concatenate([self._forward(images[i : i + self.batch_size]) for i in starts])

    def accuracy(self, examples: Examples) -> float:
        return float(np.mean(self.logits(examples.images).argmax(axis=1) == examples.labels))
