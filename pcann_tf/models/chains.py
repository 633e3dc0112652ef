"""The plain networks of the predictive-coding paper (Lee et al. 2022)."""

import math
from typing import Any

import keras
import numpy as np
from keras import layers

from pcann_tf.errors import InputError
from pcann_tf.models.standardizing import standardize

# Filters, kernel size and dropout.
CONVOLUTIONS = ((64, 4, 0.2), (128, 3, 0.2), (256, 2, 0.5))
MIN_CNN_SIDE = 19
ENCODER_BLOCKS, ENCODER_FILTERS = 4, 64


def _start(fan_in: int) -> dict[str, Any]:
    bound = 1 / math.sqrt(fan_in)
    names = ("kernel_initializer", "bias_initializer")
    return {name: keras.initializers.RandomUniform(-bound, bound) for name in names}


def _activate(x: Any, dropout: float, name: str) -> Any:
    return layers.Dropout(dropout, name=f"{name}_dropout")(layers.ReLU(name=f"{name}_relu")(x))


def _classify(x: Any, widths: list[int], num_classes: int) -> Any:
    x = layers.Flatten(name="flatten")(x)
    for number, width in enumerate(widths, start=1):
        name = f"dense{number}"
        x = _activate(layers.Dense(width, name=name, **_start(x.shape[-1]))(x), 0.5, name)
    return layers.Dense(num_classes, name="classifier", **_start(x.shape[-1]))(x)


def mlp(
    input_shape: tuple[int, ...], num_classes: int, images: np.ndarray | None, width: int = 800
) -> keras.Model:
    inputs = keras.Input(input_shape, name="images")
    logits = _classify(standardize(images)(inputs), [width] * 3, num_classes)
    return keras.Model(inputs, logits, name=f"mlp_{width}")


def unit_mlp(
    input_shape: tuple[int, ...], num_classes: int, images: np.ndarray | None, width: int = 800
) -> keras.Model:
    """`mlp` on pixels from 0 to 1."""
    inputs = keras.Input(input_shape, name="images")
    logits = _classify(layers.Rescaling(1 / 255, name="rescale")(inputs), [width] * 3, num_classes)
    return keras.Model(inputs, logits, name=f"unit_mlp_{width}")


def cnn(input_shape: tuple[int, ...], num_classes: int, images: np.ndarray | None) -> keras.Model:
    if min(input_shape[:2]) < MIN_CNN_SIDE:
        raise InputError(
            f"The cnn needs images of {MIN_CNN_SIDE} pixels or more; got {input_shape[:2]}. Change "
            "--image_size or --arch."
        )
    inputs = keras.Input(input_shape, name="images")
    x = standardize(images)(inputs)
    for number, (filters, size, dropout) in enumerate(CONVOLUTIONS, start=1):
        name = f"conv{number}"
        x = layers.Conv2D(filters, size, name=name, **_start(size * size * x.shape[-1]))(x)
        x = layers.MaxPooling2D(2, name=f"{name}_pool")(_activate(x, dropout, name))
    return keras.Model(inputs, _classify(x, [2048] * 2, num_classes), name="cnn")


def encoder(input_shape: tuple[int, ...], invert: bool = False) -> keras.Model:
    """The embedding of a prototypical network (Snell et al. 2017). `invert` makes dark ink 1."""
    inputs = keras.Input(input_shape, name="images")
    x = layers.Rescaling((-1 if invert else 1) / 255, float(invert), name="rescale")(inputs)
    for number in range(1, ENCODER_BLOCKS + 1):
        name, start = f"conv{number}", _start(9 * x.shape[-1])
        x = layers.Conv2D(ENCODER_FILTERS, 3, padding="same", use_bias=False, name=name, **start)(x)
        x = layers.BatchNormalization(momentum=0.9, epsilon=1e-5, name=f"{name}_norm")(x)
        if min(x.shape[1:3]) > 1:  # before the ReLU, with which it commutes, to save work
            x = layers.MaxPooling2D(2, name=f"{name}_pool")(x)
        x = layers.ReLU(name=f"{name}_relu")(x)
    return keras.Model(inputs, layers.Flatten(name="embedding")(x), name="encoder")
