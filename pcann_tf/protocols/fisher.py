"""The diagonal of the empirical Fisher matrix: the mean of squared per-example gradients."""

from collections.abc import Callable, Iterable
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from pcann_tf.graph.tracing import run_steps, trace


def _squares(layer: Any, x: tf.Tensor, delta: tf.Tensor) -> list[tf.Tensor]:
    """For each trainable weight, the sum over examples of its squared gradient."""
    is_linear = getattr(layer, "activation", None) is keras.activations.linear
    if is_linear and type(layer) is keras.layers.Dense and x.shape.rank == 2:
        # An example's gradient is an outer product, so its square is one too.
        kernel, by_example = tf.matmul(x**2, delta**2, transpose_a=True), delta
    elif is_linear and type(layer) is keras.layers.Conv2D and layer.groups == 1:
        window = ([1, *pair, 1] for pair in (layer.kernel_size, layer.strides, layer.dilation_rate))
        patches = tf.image.extract_patches(x, *window, layer.padding.upper())
        kernels = tf.einsum("nhwi,nhwo->nio", patches, delta)
        kernel = tf.reshape(tf.reduce_sum(kernels**2, 0), layer.kernel.shape)
        by_example = tf.reduce_sum(delta, (1, 2))
    else:

        def gradients(example: tuple[tf.Tensor, tf.Tensor]) -> list[tf.Tensor]:
            with tf.GradientTape() as tape:
                y = layer(example[0][None], training=False)
            return tape.gradient(y, layer.trainable_weights, example[1][None])

        return [tf.reduce_sum(item**2, 0) for item in tf.vectorized_map(gradients, (x, delta))]
    return [kernel, tf.reduce_sum(by_example**2, 0)][: len(layer.trainable_weights)]


def fisher(
    model: keras.Model, batches: Iterable[tuple[Any, Any]], losses: Callable[[Any, Any], Any]
) -> list[np.ndarray]:
    """For each trainable weight, without dropout. `losses(logits, targets)` has one an example."""
    graph = trace(model)
    steps = [step for step in graph.steps if getattr(step.layer, "trainable_weights", None)]
    order = [id(weight) for step in steps for weight in step.layer.trainable_weights]

    @tf.function(autograph=False, reduce_retracing=True)
    def add_up(images: tf.Tensor, targets: tf.Tensor) -> list[tf.Tensor]:
        tensors = {graph.input: tf.cast(images, tf.float32)}
        with tf.GradientTape() as tape:
            run_steps(graph.steps, tensors, training=False)
            total = tf.reduce_sum(losses(tensors[graph.output], targets))
        deltas = tape.gradient(total, [tensors[step.output] for step in steps])
        pairs = zip(steps, deltas, strict=True)
        return [s for step, d in pairs for s in _squares(step.layer, tensors[step.inputs[0]], d)]

    sums, count = [0.0] * len(order), 0
    for images, targets in batches:
        sums = list(map(tf.add, sums, add_up(images, targets), strict=True))
        count += len(targets)
    return [np.asarray(sums[order.index(id(weight))]) / count for weight in model.trainable_weights]
