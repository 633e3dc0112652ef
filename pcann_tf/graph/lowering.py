"""A faster way to run a model on a CPU, on the model's own variables.

Feature maps are kept as (H, W, N, C), and every convolution becomes matrix products, which XLA
runs well and fuses with what lies between them. A layer without a row in `LOWERINGS` runs as it
is, on maps in the usual layout.
"""

import functools
from collections.abc import Callable
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from pcann_tf.graph import winograd
from pcann_tf.graph.copying import rewire
from pcann_tf.layers import GroupedConv2D

# With fewer channels, Winograd's transforms cost more than they save.
MIN_WINOGRAD_CHANNELS = 16


def _pad_same(x: tf.Tensor, window: tuple[int, ...], strides: tuple[int, ...], fill: float) -> Any:
    totals = [max((-(-n // s) - 1) * s + k - n, 0) for n, k, s in zip(x.shape, window, strides)]  # noqa: B905
    margins = [(total // 2, total - total // 2) for total in totals]
    return tf.pad(x, [*margins, (0, 0), (0, 0)], constant_values=fill)


def _windows(layer: Any, x: tf.Tensor, window: tuple[int, ...], fill: float) -> list[tf.Tensor]:
    """For each place in the layer's window, the maps that it sees there."""
    if layer.padding == "same":
        x = _pad_same(x, window, layer.strides, fill)
    (rows, columns), (row_step, column_step) = window, layer.strides
    height, width = x.shape[0] - rows + 1, x.shape[1] - columns + 1
    return [
        x[row : row + height : row_step, column : column + width : column_step]
        for row, column in np.ndindex(rows, columns)
    ]


def _fits_winograd(layer: keras.layers.Conv2D) -> bool:
    is_plain = (layer.kernel_size, layer.strides, layer.padding) == ((3, 3), (1, 1), "same")
    return is_plain and layer.kernel.shape[2] >= MIN_WINOGRAD_CHANNELS


def _apply_kernel(layer: keras.layers.Conv2D, x: tf.Tensor) -> tf.Tensor:
    kernel = tf.convert_to_tensor(layer.kernel)
    if _fits_winograd(layer):
        return winograd.convolve(x, kernel)
    patches = tf.concat(_windows(layer, x, layer.kernel_size, 0.0), -1)
    return tf.tensordot(patches, tf.reshape(kernel, (-1, layer.filters)), 1)


def _linear_part(layer: keras.layers.Conv2D, x: tf.Tensor) -> tf.Tensor:
    apply = functools.partial(_apply_kernel, layer)
    return layer.with_partial_view(apply, x) if isinstance(layer, GroupedConv2D) else apply(x)


def _convolve(layer: keras.layers.Conv2D, x: tf.Tensor) -> tf.Tensor:
    """Without the activation, which `lower` makes a step of its own."""
    if isinstance(layer, GroupedConv2D):
        layer.add_group_loss()
    y = _linear_part(layer, x)
    return y + layer.bias if layer.use_bias else y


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
    if (layer.pool_size, layer.strides) == ((2, 2), (2, 2)):
        if layer.padding == "valid":
            return _max_of_blocks(x[: x.shape[0] // 2 * 2, : x.shape[1] // 2 * 2])
        return _max_of_blocks(_pad_same(x, layer.pool_size, layer.strides, -np.inf))
    return functools.reduce(tf.maximum, _windows(layer, x, layer.pool_size, -np.inf))


def _normalize(
    layer: keras.layers.BatchNormalization, x: tf.Tensor, training: bool = True
) -> tf.Tensor:
    rows = tf.reshape(x, (-1, x.shape[-1]))
    if training and layer.trainable:
        mean = tf.reduce_mean(rows, 0)
        centred = rows - mean
        variance = tf.reduce_mean(centred**2, 0)
        for moving, value in ((layer.moving_mean, mean), (layer.moving_variance, variance)):
            moving.assign(layer.momentum * moving + (1 - layer.momentum) * value)
    else:
        centred, variance = rows - layer.moving_mean, layer.moving_variance
    scale = tf.math.rsqrt(variance + layer.epsilon) * (layer.gamma if layer.scale else 1.0)
    return tf.reshape(centred * scale + (layer.beta if layer.center else 0.0), tf.shape(x))


def _take(_: Any, x: tf.Tensor, indices: list[int]) -> tf.Tensor:
    """As a matrix product, because the gradient of a gather is a slow scatter."""
    return tf.tensordot(x, np.eye(x.shape[-1], dtype="float32")[:, indices], 1)


def _transpose(_: None, x: tf.Tensor, order: tuple[int, ...]) -> tf.Tensor:
    return tf.transpose(x, order)


def _as_is(layer: keras.Layer, x: Any) -> tf.Tensor:
    return layer.call(x)


Lowering = Callable[..., tf.Tensor]
PLAIN_CONVOLUTION = {"groups": [1], "dilation_rate": [(1, 1)]}
POOLED_TO_ROWS = {"keepdims": [False]}
# Class name -> (its lowering, the settings that the lowering allows).
LOWERINGS: dict[str, tuple[Lowering, dict[str, Any]]] = {
    "Conv2D": (_convolve, PLAIN_CONVOLUTION),
    "GroupedConv2D": (_convolve, PLAIN_CONVOLUTION),
    "MaxPooling2D": (_max_pool, {}),
    "ZeroPadding2D": (lambda layer, x: tf.pad(x, [*layer.padding, (0, 0), (0, 0)]), {}),
    "BatchNormalization": (_normalize, {"axis": [-1, 3]}),
    "GlobalMaxPooling2D": (lambda _, x: tf.reduce_max(x, (0, 1)), POOLED_TO_ROWS),
    "GlobalAveragePooling2D": (lambda _, x: tf.reduce_mean(x, (0, 1)), POOLED_TO_ROWS),
    "Take": (_take, {"axis": [3]}),
    "Activation": (_as_is, {}),
    "ReLU": (_as_is, {}),
    "Add": (_as_is, {}),
    "Identity": (_as_is, {}),
}
HARMLESS = ("InputLayer", "Rescaling", "Dense", "Dropout", "Flatten", "Concatenate")


def _lowering_for(layer: Any) -> Lowering | None:
    name = type(layer).__name__
    lowering, allowed = LOWERINGS.get(name, (None, {}))
    fits = all(getattr(layer, key) in values for key, values in allowed.items())
    is_known = isinstance(layer, keras.Layer) or name == "Take"
    is_channels_last = getattr(layer, "data_format", "channels_last") == "channels_last"
    return lowering if fits and is_known and is_channels_last else None


def _is_convolution(layer: Any) -> bool:
    return hasattr(layer, "kernel_size")


def suits_lowering(model: keras.Model) -> bool:
    """Whether lowering slows none of the model down.

    XLA makes a convolution without a lowering far slower. And unless some convolution takes
    Winograd's algorithm, TensorFlow's own kernels are two or three times as fast.
    """
    found = list(filter(_is_convolution, model.layers))
    return all(map(_lowering_for, found)) and (not found or any(map(_fits_winograd, found)))


def gains_from_lowering(model: keras.Model) -> bool:
    """Whether the model has convolutions, and nothing that XLA might refuse or run slowly."""
    plain = all(_lowering_for(item) or type(item).__name__ in HARMLESS for item in model.layers)
    is_float32 = all(layer.compute_dtype == "float32" for layer in model.layers)
    gives_rows = len(model.output_shape) == 2  # maps would come out in the lowered layout
    convolutions = filter(_is_convolution, model.layers)
    return plain and is_float32 and gives_rows and any(map(_fits_winograd, convolutions))


class Lowered(keras.Layer):
    """Runs `layer` through `lowering`, and holds it so that its variables stay tracked."""

    def __init__(self, layer: Any, lowering: Lowering, constants: tuple[Any, ...]) -> None:
        super().__init__()
        self.layer, self.built = layer, True
        self.lowering = lambda x: lowering(layer, x, *constants)
        self.linear_part = (
            functools.partial(_linear_part, layer) if _is_convolution(layer) else None
        )

    def call(self, x: Any) -> tf.Tensor:
        return self.lowering(x)


def lower(model: keras.Model, batch_shape: tuple[int, ...], training: bool = True) -> keras.Model:
    """A model that computes `model(x, training=training)` from the same variables."""
    spatial_first: set[int] = set()

    def arrange(structure: Any, wanted: bool) -> Any:
        def one(x: Any) -> Any:
            if getattr(x, "ndim", 0) != 4 or (id(x) in spatial_first) == wanted:
                return x
            return Lowered(None, _transpose, ((1, 2, 0, 3) if wanted else (2, 0, 1, 3),))(x)

        return keras.tree.map_structure(one, structure)

    def call(layer: Any, *args: Any, **kwargs: Any) -> Any:
        lowering = _lowering_for(layer)
        ranks = {x.ndim for x in keras.tree.flatten(args) if isinstance(x, keras.KerasTensor)}
        if lowering is None or len(ranks) != 1:
            return layer(*arrange(args, False), **arrange(kwargs, False))
        constants = (training,) if lowering is _normalize else args[1:]
        y = Lowered(layer, lowering, constants)(arrange(args[0], True))
        if _is_convolution(layer) and layer.activation is not keras.activations.linear:
            y = Lowered(keras.layers.Activation(layer.activation), _as_is, ())(y)
        spatial_first.add(id(y))
        return y

    return rewire(model, call, keras.Input(batch_shape=batch_shape))
