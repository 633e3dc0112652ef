"""Wide residual networks (Zagoruyko and Komodakis 2016)."""

from typing import Any

import keras
import numpy as np
from keras import layers

from pcann_tf.models.names import blocks_per_stage


def _conv(x: Any, filters: int, size: int, stride: int, name: str) -> Any:
    he = keras.initializers.VarianceScaling(2.0, "fan_out", "untruncated_normal")
    return layers.Conv2D(
        filters, size, stride, "same", use_bias=False, kernel_initializer=he, name=name
    )(x)


def _activate(x: Any, name: str) -> Any:
    x = layers.BatchNormalization(momentum=0.9, epsilon=1e-5, name=f"{name}_norm")(x)
    return layers.Activation("relu", name=f"{name}_relu")(x)


def _block(x: Any, filters: int, stride: int, name: str) -> Any:
    activated = _activate(x, f"{name}_in")
    if stride != 1 or x.shape[-1] != filters:
        x = _conv(activated, filters, 1, stride, f"{name}_shortcut")
    y = _conv(activated, filters, 3, stride, f"{name}_conv1")
    y = _conv(_activate(y, f"{name}_mid"), filters, 3, 1, f"{name}_conv2")
    return layers.Add(name=f"{name}_add")([x, y])


def _channel_moments(images: np.ndarray | None) -> tuple[Any, Any]:
    if images is None:
        return 127.5, 64.0**2
    # Through histograms, to spare a floating-point copy of the images.
    levels = np.arange(256)
    counts = sum(
        np.stack([np.bincount(plane.ravel(), minlength=256) for plane in np.moveaxis(image, -1, 0)])
        for image in (part.astype(np.uint8) for part in np.array_split(images, 64))
    )
    shares = counts / np.sum(counts, axis=1, keepdims=True)
    mean = shares @ levels
    return mean.tolist(), np.maximum(shares @ levels**2 - mean**2, 1.0).tolist()


def build(
    input_shape: tuple[int, ...],
    num_classes: int,
    images: np.ndarray | None = None,
    depth: int = 16,
    width: int = 8,
) -> keras.Model:
    blocks = blocks_per_stage(depth)
    mean, variance = _channel_moments(images)
    inputs = keras.Input(input_shape, name="images")
    x = layers.Normalization(mean=mean, variance=variance, name="standardize")(inputs)
    x = _conv(x, 16, 3, 1, "stem")
    for stage, filters in enumerate((16 * width, 32 * width, 64 * width), start=1):
        for block in range(1, blocks + 1):
            stride = 2 if stage > 1 and block == 1 else 1
            x = _block(x, filters, stride, f"stage{stage}_block{block}")
    x = layers.GlobalAveragePooling2D(name="features")(_activate(x, "top"))
    uniform = keras.initializers.VarianceScaling(1 / 3, "fan_in", "uniform")
    logits = layers.Dense(num_classes, kernel_initializer=uniform, name="classifier")(x)
    return keras.Model(inputs, logits, name=f"wrn_{depth}_{width}")
