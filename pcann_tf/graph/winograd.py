"""3x3 convolution by Winograd's minimal filtering, on maps laid out as (H, W, N, C).

An 8x8 tile takes 100 multiplications for each pair of channels, where direct convolution takes
576. With the spatial axes first, every step is a matrix product with no transposition, and
automatic differentiation gives the same saving in the backward pass.
"""

import math
from collections.abc import Callable
from functools import partial

import numpy as np
import tensorflow as tf

# Near-reciprocal pairs keep float32 error at about 1e-4 of the output for the largest tile.
POINTS = (0.0, 1.0, -1.0, 0.5, -0.5, 2.0, -2.0, 0.75, -4 / 3)
MAX_TILE = len(POINTS) - 1


def _evaluation(points: int, terms: int) -> np.ndarray:
    """The matrix that evaluates a polynomial of `terms` terms; the last point is infinity."""
    finite = np.vander(POINTS[: points - 1], terms, increasing=True)
    return np.vstack([finite, np.eye(terms)[-1]])


def _axis_transforms(size: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Input, kernel and output transforms along one zero-padded axis, cut into equal tiles."""
    tiles = math.ceil(size / MAX_TILE)
    tile = math.ceil(size / tiles)
    points = tile + 2
    inputs = np.zeros((points, tiles, tiles * tile + 2))
    outputs = np.zeros((tiles * tile, points, tiles))
    for index in range(tiles):
        start = index * tile
        inputs[:, index, start : start + points] = np.linalg.inv(_evaluation(points, points)).T
        outputs[start : start + tile, :, index] = _evaluation(points, tile).T
    return (
        inputs[:, :, 1 : size + 1].reshape(-1, size),
        _evaluation(points, 3),
        outputs[:size].reshape(size, -1),
    )


def _times(matrix: np.ndarray, x: tf.Tensor) -> tf.Tensor:
    """`matrix @ x`, for a constant matrix or a stack of them."""

    @tf.custom_gradient
    def product(x: tf.Tensor) -> tuple[tf.Tensor, Callable[[tf.Tensor], tf.Tensor]]:
        # XLA falls back to a slower product if it has to transpose the left side itself.
        return tf.constant(matrix, x.dtype) @ x, partial(_times, matrix.swapaxes(-1, -2))

    return product(x)


def _transform(matrix: np.ndarray, x: tf.Tensor) -> tf.Tensor:
    """Apply `matrix` to the leading axes of `x`."""
    return _times(matrix, tf.reshape(x, (matrix.shape[1], -1)))


def _transform_columns(matrix: np.ndarray, x: tf.Tensor, rows: int) -> tf.Tensor:
    """Apply `matrix` to the second axis of `x`, whose first axis has `rows` entries."""
    stacked = np.broadcast_to(matrix, (rows, *matrix.shape))
    return _times(stacked, tf.reshape(x, (rows, matrix.shape[1], -1)))


def convolve(x: tf.Tensor, kernel: tf.Tensor) -> tf.Tensor:
    """Same-padded, stride-1 convolution of (H, W, N, C) maps with a (3, 3, C, K) kernel."""
    height, width, _, channels = x.shape
    filters = kernel.shape[-1]
    rows_in, rows_kernel, rows_out = _axis_transforms(height)
    columns_in, columns_kernel, columns_out = _axis_transforms(width)
    rows = len(rows_in)
    # Tiles along the width join the batch; those along the height each get a copy of the kernel.
    kernel_transform = np.kron(np.repeat(rows_kernel, rows // len(rows_kernel), 0), columns_kernel)
    points = len(kernel_transform)
    weights = tf.reshape(_transform(kernel_transform, kernel), (points, channels, filters))

    def multiply(values: tf.Tensor) -> tf.Tensor:
        return tf.reshape(values, (points, -1, channels)) @ weights

    if max(height, width) <= MAX_TILE:  # one pass over memory beats two cheaper ones
        products = multiply(_transform(np.kron(rows_in, columns_in), x))
        y = _transform(np.kron(rows_out, columns_out), products)
    else:
        products = multiply(_transform_columns(columns_in, _transform(rows_in, x), rows))
        y = _transform(rows_out, _transform_columns(columns_out, products, rows))
    return tf.reshape(y, (height, width, -1, filters))
