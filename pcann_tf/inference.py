"""Running a classifier over an array of images."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from pcann_tf.data.dataset import Examples
from pcann_tf.data.stored import Images

BATCH_PIXELS = 128 * 32 * 32


class BatchedClassifier(ABC):
    """A forward pass, run in batches of bounded memory."""

    def __init__(self, height: int, width: int) -> None:
        self.batch_size = max(BATCH_PIXELS // int(height * width), 1)

    @abstractmethod
    def forward(self, images: np.ndarray) -> np.ndarray: ...

    def logits(self, images: Images) -> np.ndarray:
        starts = range(0, len(images), self.batch_size)
        return np.concatenate([self.forward(images[i : i + self.batch_size]) for i in starts])

    def accuracy(self, examples: Examples) -> float:
        return float(np.mean(self.logits(examples.images).argmax(axis=1) == examples.labels))


class Classifier(BatchedClassifier):
    """Runs a Keras model, which is traced once."""

    def __init__(self, model: Any) -> None:
        import tensorflow as tf  # here, so that LiteRT files run without it

        super().__init__(*model.input_shape[1:3])
        self._traced = tf.function(
            lambda x: tf.cast(model(tf.cast(x, tf.float32), training=False), tf.float32),
            input_signature=[tf.TensorSpec(model.input_shape, tf.uint8)],
            autograph=False,
        )

    def forward(self, images: np.ndarray) -> np.ndarray:
        if len(images) == 1:  # see `runtime.favour_large_batches`
            return self.forward(np.concatenate([images, images]))[:1]
        return self._traced(images).numpy()
