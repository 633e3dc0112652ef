"""The default network, made to reach good accuracy in few epochs on a CPU.

The frozen patch whitening, the identity start and the unscaled normalisation are ideas from the
CIFAR-10 speed records of Page, Balsam and Jordan.
"""

from functools import partial
from typing import Any

import keras
import numpy as np
from keras import layers

from pcann_tf.graph.populations import side_by_side

# Each stage's width as a multiple of the first, and the convolutions on its residual path.
STAGES = ((1, 1), (4, 1), (8, 1))
# The stem's stride brings larger images down to about this side.
WORKING_SIDE = 40
MIN_SIDE_TO_POOL = 4
MAX_WHITENED = 24
WHITENING_PATCHES = 100_000
WHITENING_FLOOR = 5e-4


def _whitening_kernel(images: np.ndarray | None, size: int, channels: int) -> np.ndarray:
    """The main components of image patches, scaled to unit variance, each with both signs."""
    length = size * size * channels
    moments = np.eye(length)
    if images is not None:
        rng, count = np.random.default_rng(0), WHITENING_PATCHES
        index = rng.integers(len(images), size=(count, 1, 1))
        rows, columns = (
            (rng.integers(max(side - size, 0) + 1, size=(count, 1)) + np.arange(size)) % side
            for side in images.shape[1:3]
        )
        patches = images[index, rows[:, :, None], columns[:, None, :]].reshape(count, length)
        scaled = patches.astype(np.float32) / 127.5 - 1
        moments = (scaled.T @ scaled).astype(np.float64) / count
    variances, components = np.linalg.eigh(moments)
    kernel = (components / np.sqrt(np.abs(variances) + WHITENING_FLOOR))[:, -MAX_WHITENED:]
    return np.concatenate([kernel, -kernel], axis=1).reshape(size, size, channels, -1)


def _stem(x: Any, images: np.ndarray | None) -> Any:
    stride = max(round(min(x.shape[1:3]) / WORKING_SIDE), 1)
    kernel = _whitening_kernel(images, stride + 1, x.shape[-1])
    whiten = layers.Conv2D(
        kernel.shape[-1], stride + 1, stride, "same", use_bias=False, trainable=False, name="whiten"
    )
    x = whiten(layers.Rescaling(1 / 127.5, -1, name="rescale")(x))
    whiten.set_weights([kernel])
    return layers.Activation("silu", name="whiten_silu")(x)


def _convolution(filters: int, size: int, name: str) -> layers.Conv2D:
    start = keras.initializers.VarianceScaling(1 / 3)
    return layers.Conv2D(
        filters, size, 1, "same", use_bias=False, kernel_initializer=start, name=name
    )


def _activate(x: Any, name: str) -> Any:
    x = layers.BatchNormalization(momentum=0.7, epsilon=1e-5, scale=False, name=f"{name}_norm")(x)
    return layers.Activation("silu", name=f"{name}_silu")(x)


def _conv(x: Any, filters: int, name: str, pool: bool = False) -> Any:
    conv = _convolution(filters, 3, name)
    passed, x = min(x.shape[-1], filters), conv(x)
    # As many filters as there are inputs start by passing one input through.
    (kernel,) = conv.get_weights()
    kernel[..., :passed] = 0
    kernel[1, 1, range(passed), range(passed)] = 1
    conv.set_weights([kernel])
    if pool:
        x = layers.MaxPooling2D(2, padding="same", name=f"{name}_pool")(x)
    return _activate(x, name)


def _features(x: Any, prefix: str, width: int) -> Any:
    for stage, (multiple, depth) in enumerate(STAGES, start=1):
        name = f"{prefix}stage{stage}"
        # A small image skips the first poolings, so that the last maps still have some extent.
        pool = max(x.shape[1:3]) >= MIN_SIDE_TO_POOL * 2 ** (len(STAGES) - stage)
        x = y = _conv(x, multiple * width, f"{name}_conv0", pool)
        for index in range(1, depth + 1):
            y = _conv(y, multiple * width, f"{name}_conv{index}")
        x = layers.Add(name=f"{name}_add")([x, y])
    # A split leaves each class only its group's features. Each of these draws on every channel.
    x = _activate(_convolution(2 * x.shape[-1], 1, f"{prefix}widen")(x), f"{prefix}widen")
    x = layers.GlobalAveragePooling2D(name=f"{prefix}features")(x)
    return layers.BatchNormalization(
        momentum=0.7, center=False, scale=False, name=f"{prefix}features_norm"
    )(x)


def build(
    input_shape: tuple[int, ...],
    num_classes: int,
    images: np.ndarray | None = None,
    width: int = 64,
    populations: int = 1,
) -> keras.Model:
    inputs = keras.Input(input_shape, name="images")
    x = side_by_side(_stem(inputs, images), populations, partial(_features, width=width))
    small = keras.initializers.RandomNormal(stddev=0.005)
    logits = layers.Dense(num_classes, kernel_initializer=small, name="classifier")(x)
    return keras.Model(inputs, logits, name=f"fast_{width}" + f"x{populations}" * (populations > 1))
