"""Networks of several populations, which run side by side and meet at the classifier.

In training, a batch holds one view of each image for each population, in consecutive rows. Each
row gets the logits of its own population alone, so each population learns from its own errors.
"""

from collections.abc import Callable, Sequence
from typing import Any

import keras
import numpy as np
from keras import layers, ops

from pcann_tf.graph.copying import rewire
from pcann_tf.graph.tracing import Trace, Value

MEETING = "populations"


def _prefix(number: int) -> str:
    return f"population{number}_"


def side_by_side(x: Any, count: int, body: Callable[[Any, str], Any]) -> Any:
    """The features of `count` bodies, from which a dense layer gives the mean of their logits.

    `body` takes its input, and a prefix for its layers' names.
    """
    if count == 1:
        return body(x, "")
    features = [
        body(layers.Identity(name=f"{prefix}view")(x), prefix)
        for prefix in map(_prefix, range(count))
    ]
    joined = layers.Concatenate(name=MEETING)(features)
    return layers.Rescaling(1 / count, name=f"{MEETING}_mean")(joined)


class _OwnRows(keras.Layer):
    def __init__(self, number: int, count: int) -> None:
        super().__init__()
        self.number, self.count, self.built = number, count, True

    def call(self, x: Any) -> Any:
        return ops.reshape(x, (-1, self.count, *x.shape[1:]))[:, self.number]


class _OwnColumns(keras.Layer):
    """A row for each view, in which its population speaks for all and the others are silent."""

    def call(self, features: list[Any]) -> Any:
        count, joined = len(features), ops.concatenate(features, axis=1)
        voices = np.repeat(count * np.eye(count), features[0].shape[1], axis=1)
        rows = joined[:, None] * ops.cast(voices, joined.dtype)
        return ops.reshape(rows, (-1, joined.shape[1]))


def apart(model: keras.Model, count: int) -> keras.Model:
    """The model as it trains, on its own variables."""
    stand_ins: dict[str, keras.Layer] = {
        f"{_prefix(number)}view": _OwnRows(number, count) for number in range(count)
    }
    stand_ins[MEETING] = _OwnColumns()

    def call(layer: Any, *args: Any, **kwargs: Any) -> Any:
        return stand_ins[layer.name](*args) if layer.name in stand_ins else layer(*args, **kwargs)

    return rewire(model, call)


def interleaved(views: Sequence[Any]) -> Any:
    """One batch from a batch for each population."""
    return ops.reshape(ops.stack(views, axis=1), (-1, *views[0].shape[1:]))


def population_features(graph: Trace) -> list[Value]:
    """What each population gives, if the graph is one from `apart`."""
    return next((step.inputs for step in graph.steps if isinstance(step.layer, _OwnColumns)), [])
