"""One training step, compiled in the way that suits the hardware."""

import contextlib
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import keras
import tensorflow as tf

from pcann_tf.graph.copying import rewire
from pcann_tf.settings import Settings
from pcann_tf.training.lowering import lower

# Below this many forward multiply-adds in a whole run, compiling costs more time than it saves.
MIN_WORK_FOR_XLA = 3e11
# A step's working memory, as a multiple of its layers' outputs.
WORKING_COPIES = 3
MAX_RESERVED_FLOATS = 10**9

Step = Callable[[Any, Any], tuple[tf.Tensor, tf.Tensor]]


@dataclass(frozen=True)
class Engine:
    """How a step is computed. The choice changes speed and rounding, and nothing else."""

    precision: str
    xla: bool
    winograd: bool

    @property
    def dtype_policy(self) -> str:
        return "mixed_bfloat16" if self.precision == "bfloat16" else "float32"


def choose_engine(
    settings: Settings, hardware: dict[str, Any], work: float, is_lowerable: bool = True
) -> Engine:
    precision = settings.precision
    if precision == "auto":
        precision = "bfloat16" if hardware["fast_bfloat16"] else "float32"
    # Winograd's transforms need float32's accuracy. XLA's own CPU convolutions are slow, so on a
    # CPU it pays only once they have become matrix products.
    can_lower = is_lowerable and not hardware["gpu"] and precision == "float32"
    gains = (can_lower or bool(hardware["gpu"])) and work >= MIN_WORK_FOR_XLA
    xla = gains if settings.xla == "auto" else settings.xla == "yes"
    return Engine(precision, xla, winograd=can_lower)


def reserve_memory(model: keras.Model, batch_size: int) -> None:
    """Have TensorFlow's CPU allocator take one region large enough for every phase.

    It never returns or joins regions, so each phase with larger images would otherwise add a new
    one to those before it. Pages that are never written cost nothing.
    """
    outputs = keras.tree.flatten([layer.output for layer in model.layers])
    per_image = sum(math.prod(output.shape[1:]) for output in outputs)
    floats = min(WORKING_COPIES * batch_size * per_image, MAX_RESERVED_FLOATS)
    with tf.device("CPU"), contextlib.suppress(tf.errors.ResourceExhaustedError):
        tf.raw_ops.Empty(shape=[floats], dtype=tf.float32, init=False)


def make_step(
    model: keras.Model,
    optimizer: keras.Optimizer,
    batch_shape: tuple[int, ...],
    label_smoothing: float,
    engine: Engine,
) -> Step:
    """A function that trains on one batch and returns its cross-entropy and accuracy."""
    if engine.winograd:
        network = lower(model, batch_shape)
    else:  # the same layers on a new input, whose size may differ from the model's
        network = rewire(model, inputs=keras.Input(batch_shape=batch_shape))
    variables = model.trainable_variables

    @tf.function(jit_compile=engine.xla, autograph=False)
    def step(images: tf.Tensor, labels: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        with tf.GradientTape() as tape:
            logits = tf.cast(network(images, training=True), tf.float32)
            targets = tf.one_hot(labels, logits.shape[-1])
            loss = keras.losses.CategoricalCrossentropy(True, label_smoothing)(targets, logits)
            objective = loss + sum(network.losses)
        optimizer.apply(tape.gradient(objective, variables), variables)
        return loss, tf.reduce_mean(tf.cast(tf.argmax(logits, -1) == labels, tf.float32))

    return step
