"""What a model already knows about each class, read from its classifier's inputs."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import keras
import numpy as np
from keras import ops
from scipy.special import softmax

from pcann_tf.errors import InputError
from pcann_tf.graph.copying import copy_model
from pcann_tf.inference import never_alone
from pcann_tf.layers import mixing_kernel

EXAMPLES_PER_CLASS = 50
BATCH_SIZE = 128
# Bounds the reading of a stream that never ends or never shows some class.
MAX_STREAMED_EXAMPLES = 2_000_000


def _batches(data: Any) -> Iterator[tuple[Any, Any]]:
    if isinstance(data, tuple | list) and len(data) in (2, 3) and not isinstance(data[1], tuple):
        x, y = data[:2]
        for start in range(0, len(y), BATCH_SIZE):
            rows = slice(start, start + BATCH_SIZE)
            yield keras.tree.map_structure(lambda part, rows=rows: part[rows], x), y[rows]
        return
    if isinstance(data, keras.utils.PyDataset):
        data = map(data.__getitem__, range(data.num_batches or MAX_STREAMED_EXAMPLES))
    streamed = 0
    for batch in data:
        if not isinstance(batch, tuple | list) or len(batch) < 2:
            raise InputError("data needs labels: pass an (x, y) pair, or batches of (x, y).")
        yield batch[0], batch[1]
        streamed += len(batch[1])
        if streamed >= MAX_STREAMED_EXAMPLES:
            return


def _class_numbers(labels: Any, classes: int) -> np.ndarray:
    array = np.asarray(labels)
    array = array.reshape(len(array), -1)
    numbers = array.argmax(axis=1) if array.shape[1] == classes else array[:, 0]
    if array.shape[1] not in (1, classes) or not np.isin(numbers, np.arange(classes)).all():
        raise InputError(f"Labels must be numbers from 0 to {classes - 1}, or one-hot rows.")
    return numbers.astype(int)


class _Tap(keras.Layer):
    """Stands in for the classifier, and keeps its inputs from an eager call."""

    def __init__(self, classifier: keras.Layer) -> None:
        super().__init__(name=classifier.name)
        self.classifier, self.built = classifier, True

    def compute_output_shape(self, input_shape: tuple[int | None, ...]) -> Any:
        return self.classifier.compute_output_shape(input_shape)

    def call(self, inputs: Any) -> Any:
        self.seen = inputs
        return self.classifier(inputs)


def _features(model: keras.Model, classifier: keras.Layer, data: Any) -> Iterator[tuple[Any, Any]]:
    """Batches of the classifier's inputs and their labels, until each class has enough."""
    *_, width, classes = mixing_kernel(classifier).shape
    tap, counts = _Tap(classifier), np.zeros(classes, int)
    probe = copy_model(model, {classifier: tap})

    def features_of(x: Any, rows: np.ndarray) -> np.ndarray:
        probe(keras.tree.map_structure(lambda part: np.asarray(part)[rows], x))
        seen = ops.convert_to_numpy(ops.cast(tap.seen, "float32")).astype(np.float64)
        if getattr(classifier, "data_format", None) == "channels_first":
            seen = np.moveaxis(seen, 1, -1)
        return seen.reshape(len(rows), -1, width).mean(axis=1)

    for x, y in _batches(data):
        labels = _class_numbers(y, classes)
        wanted = np.flatnonzero(counts[labels] < EXAMPLES_PER_CLASS)
        if not len(wanted):
            continue
        yield never_alone(partial(features_of, x), wanted), labels[wanted]
        np.add.at(counts, labels[wanted], 1)
        if counts.min() >= EXAMPLES_PER_CLASS:
            break
    if not counts.all():
        missing = np.flatnonzero(counts == 0).tolist()
        raise InputError(f"data has no example of classes {missing}; add some, or leave data out.")


def class_means(model: keras.Model, classifier: keras.Layer, data: Any) -> np.ndarray:
    """Each class's mean feature vector, with every feature scaled to unit deviation."""
    *_, width, classes = mixing_kernel(classifier).shape
    sums, squares, counts = np.zeros((classes, width)), np.zeros(width), np.zeros(classes, int)
    for features, labels in _features(model, classifier, data):
        np.add.at(sums, labels, features)
        np.add.at(counts, labels, 1)
        squares += (features**2).sum(axis=0)
    variance = squares / counts.sum() - (sums.sum(axis=0) / counts.sum()) ** 2
    return sums / counts[:, None] / np.sqrt(np.maximum(variance, 0) + 1e-8)


def class_errors(model: keras.Model, classifier: keras.Layer, data: Any) -> np.ndarray:
    """A row for each class, which is alike for classes that the model takes for each other."""
    kernel = ops.convert_to_numpy(mixing_kernel(classifier))
    kernel = kernel.reshape(-1, *kernel.shape[-2:]).sum(axis=0)
    bias = ops.convert_to_numpy(classifier.bias) if classifier.use_bias else 0
    errors = np.zeros((kernel.shape[1],) * 2)
    for features, labels in _features(model, classifier, data):
        np.add.at(errors, labels, softmax(features @ kernel + bias, axis=1))
    np.fill_diagonal(errors, 0)
    # As shares, so that a class with few errors counts as much as any other.
    errors /= errors.sum(axis=1, keepdims=True) + 1e-300
    errors += errors.T
    return np.sqrt(errors + np.diag(errors.max(axis=1)))
