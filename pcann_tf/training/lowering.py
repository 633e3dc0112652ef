"""A faster way to run a model's training pass on a CPU, on the model's own variables.

Feature maps are kept as (H, W, N, C), and every convolution becomes matrix products, which XLA
runs well and fuses with what lies between them. A layer without a row in `LOWERINGS` runs as it
is, on maps in the usual layout.
"""

from collections.abc import Callable
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from pcann_tf.graph import rewire
from pcann_tf.training import winograd

# With fewer channels, Winograd's transforms cost more than they save.
MIN_WINOGRAD_CHANNELS = 16


def _pad_same(x: tf.Tensor, window: tuple[int, ...], strides: tuple[int, ...], fill: float) -> Any:
    totals = [max((-(-n // s) - 1) * s + k - n, 0) for n, k, s in zip(x.shape, window, strides)]  # noqa: B905
    margins = [(total // 2, total - total // 2) for total in totals]
    return tf.pad(x, [*margins, (0, 0), (0, 0)], constant_values=fill)


def _convolve_patches(layer: keras.layers.Conv2D, x: tf.Tensor, kernel: tf.Tensor) -> tf.Tensor:
    if layer.padding == "same":
        x = _pad_same(x, layer.kernel_size, layer.strides, 0.0)
    (rows, columns), (row_step, column_step) = layer.kernel_size, layer.strides
    height, width = x.shape[0] - rows + 1, x.shape[1] - columns + 1
    shifted = [
        x[row : row + height : row_step, column : column + width : column_step]
        for row, column in np.ndindex(rows, columns)
    ]
    return tf.tensordot(tf.concat(shifted, -1), tf.reshape(kernel, (-1, layer.filters)), 1)


def _convolve(layer: keras.layers.Conv2D, x: tf.Tensor) -> tf.Tensor:
    kernel = tf.convert_to_tensor(layer.kernel)
    fits_winograd = (layer.kernel_size, layer.strides, layer.padding) == ((3, 3), (1, 1), "same")
    if fits_winograd and x.shape[-1] >= MIN_WINOGRAD_CHANNELS:
        y = winograd.convolve(x, kernel)
    else:
        y = _convolve_patches(layer, x, kernel)
    return layer.activation(y + layer.bias if layer.use_bias else y)


@tf.custom_gradient
def _max_of_blocks(x: tf.Tensor) -> tuple[tf.Tensor, Callable[[tf.Tensor], tf.Tensor]]:
    height, width, _, channels = x.shape
    blocks = tf.reshape(x, (height // 2, 2, width // 2, 2, -1))
    a, b, c, d = (blocks[:, i : i + 1, :, j : j + 1] for i, j in np.ndindex(2, 2))
    y = tf.maximum(tf.maximum(a, b), tf.maximum(c, d))

    def gradient(upstream: tf.Tensor) -> tf.Tensor:
        # Only the first of equal values gets the gradient, as in TensorFlow's own pooling.
        winner = tf.where(a == y, 0.0, tf.where(b == y, 1.0, tf.where(c == y, 2.0, 3.0)))
        position = tf.reshape(tf.range(4.0), (1, 2, 1, 2, 1))
        spread = tf.where(winner == position, tf.reshape(upstream, tf.shape(y)), 0.0)
        return tf.reshape(spread, tf.shape(x))

    return tf.reshape(y, (height // 2, width // 2, -1, channels)), gradient


def _max_pool(layer: keras.layers.MaxPooling2D, x: tf.Tensor) -> tf.Tensor:
    return _max_of_blocks(_pad_same(x, layer.pool_size, layer.strides, -np.inf))


def _normalize(layer: keras.layers.BatchNormalization, x: tf.Tensor) -> tf.Tensor:
    rows = tf.reshape(x, (-1, x.shape[-1]))
    mean = tf.reduce_mean(rows, 0)
    centred = rows - mean
    variance = tf.reduce_mean(centred**2, 0)
    for moving, value in ((layer.moving_mean, mean), (layer.moving_variance, variance)):
        moving.assign(layer.momentum * moving + (1 - layer.momentum) * value)
    scale = tf.math.rsqrt(variance + layer.epsilon) * (layer.gamma if layer.scale else 1.0)
    return tf.reshape(centred * scale + (layer.beta if layer.center else 0.0), tf.shape(x))


def _as_is(layer: keras.Layer, x: Any) -> tf.Tensor:
    return layer.call(x)


Lowering = Callable[[Any, Any], tf.Tensor]
# Layer type -> (its lowering, the settings that the lowering assumes).
LOWERINGS: dict[type, tuple[Lowering, dict[str, Any]]] = {
    keras.layers.Conv2D: (_convolve, {"groups": 1, "dilation_rate": (1, 1)}),
    keras.layers.MaxPooling2D: (
        _max_pool,
        {"pool_size": (2, 2), "strides": (2, 2), "padding": "same"},
    ),
    keras.layers.BatchNormalization: (_normalize, {"axis": -1, "trainable": True}),
    keras.layers.GlobalMaxPooling2D: (lambda _, x: tf.reduce_max(x, (0, 1)), {"keepdims": False}),
    keras.layers.GlobalAveragePooling2D: (
        lambda _, x: tf.reduce_mean(x, (0, 1)),
        {"keepdims": False},
    ),
    keras.layers.Activation: (_as_is, {}),
    keras.layers.Add: (_as_is, {}),
}


class _Lowered(keras.Layer):
    """Runs `layer` through `lowering`, and holds it so that its variables stay tracked."""

    def __init__(self, layer: keras.Layer, lowering: Lowering) -> None:
        super().__init__(name=layer.name)
        self.layer, self.lowering, self.built = layer, lowering, True

    def call(self, x: Any) -> tf.Tensor:
        return self.lowering(self.layer, x)


def lower(model: keras.Model, batch_shape: tuple[int, ...]) -> keras.Model:
    """A model that computes `model(x, training=True)` from the same variables."""
    spatial_first: set[int] = set()

    def arrange(x: Any, wanted: bool) -> Any:
        if getattr(x, "ndim", 0) != 4 or (id(x) in spatial_first) == wanted:
            return x
        return keras.ops.transpose(x, (1, 2, 0, 3) if wanted else (2, 0, 1, 3))

    def call(layer: Any, *args: Any, **kwargs: Any) -> Any:
        lowering, assumed = LOWERINGS.get(type(layer), (None, {}))
        if lowering is None or any(getattr(layer, key) != assumed[key] for key in assumed):
            return layer(*keras.tree.map_structure(lambda x: arrange(x, False), args), **kwargs)
        y = _Lowered(layer, lowering)(keras.tree.map_structure(lambda x: arrange(x, True), args[0]))
        spatial_first.add(id(y))
        return y

    return rewire(model, call, keras.Input(batch_shape=batch_shape))
