"""Wide residual networks (Zagoruyko and Komodakis 2016)."""

from typing import Any

import keras
import numpy as np
from keras import layers

from pcann_tf.models.names import blocks_per_stage
from pcann_tf.models.standardizing import standardize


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


def build(
    input_shape: tuple[int, ...],
    num_classes: int,
    images: np.ndarray | None = None,
    depth: int = 16,
    width: int = 8,
) -> keras.Model:
    blocks = blocks_per_stage(depth)
    inputs = keras.Input(input_shape, name="images")
    x = _conv(standardize(images)(inputs), 16, 3, 1, "stem")
    for stage, filters in enumerate((16 * width, 32 * width, 64 * width), start=1):
        for block in range(1, blocks + 1):
            stride = 2 if stage > 1 and block == 1 else 1
            x = _block(x, filters, stride, f"stage{stage}_block{block}")
    x = layers.GlobalAveragePooling2D(name="features")(_activate(x, "top"))
    uniform = keras.initializers.VarianceScaling(1 / 3, "fan_in", "uniform")
    logits = layers.Dense(num_classes, kernel_initializer=uniform, name="classifier")(x)
    return keras.Model(inputs, logits, name=f"wrn_{depth}_{width}")
