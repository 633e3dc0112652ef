"""Running a classifier over an array of images."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from pcann_tf.data.dataset import Examples
from pcann_tf.data.stored import Images

BATCH_PIXELS = 128 * 32 * 32
# In multiply-adds: about what repays compiling.
MIN_WORK_TO_LOWER = 3e11


def never_alone(forward: Callable[[Any], Any], batch: Any) -> Any:
    """`forward(batch)`, with a lone row doubled; see `runtime.favour_large_batches`."""
    return forward(np.concatenate([batch, batch]))[:1] if len(batch) == 1 else forward(batch)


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
    """Runs a Keras model, which is traced once.

    Once it has had enough work to pay for compiling, large batches take the lowered form.
    """

    def __init__(self, model: Any) -> None:
        super().__init__(*model.input_shape[1:3])
        self._model, self._images_seen = model, 0
        self._traced = _traced(model, model.input_shape, compiled=False)

    @cached_property
    def _images_to_lower(self) -> float:
        import tensorflow as tf

        from pcann_tf.graph.lowering import gains_from_lowering
        from pcann_tf.graph.tracing import multiply_adds

        if tf.config.get_visible_devices("GPU") or not gains_from_lowering(self._model):
            return math.inf
        return MIN_WORK_TO_LOWER / multiply_adds(self._model)

    @cached_property
    def _lowered(self) -> Any:
        from pcann_tf.graph.lowering import lower

        shape = (self.batch_size, *self._model.input_shape[1:])
        return _traced(lower(self._model, shape, training=False), shape, compiled=True)

    def forward(self, images: np.ndarray) -> np.ndarray:
        count = len(images)
        self._images_seen += count
        is_busy = self._images_seen > self.batch_size and self._images_seen > self._images_to_lower
        if is_busy and self.batch_size / 2 < count <= self.batch_size:
            padded = np.resize(images, (self.batch_size, *images.shape[1:]))
            return self._lowered(padded).numpy()[:count]
        return never_alone(self._traced, images).numpy()


def _traced(model: Any, shape: tuple[int | None, ...], compiled: bool) -> Any:
    import tensorflow as tf  # here, so that LiteRT files run without it

    return tf.function(
        lambda x: tf.cast(model(tf.cast(x, tf.float32), training=False), tf.float32),
        input_signature=[tf.TensorSpec(shape, tf.uint8)],
        autograph=False,
        jit_compile=compiled,
    )
