"""One training step, compiled in the way that suits the hardware."""

import contextlib
import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from pcann_tf import runtime
from pcann_tf.errors import InputError
from pcann_tf.graph.copying import rewire
from pcann_tf.graph.lowering import gains_from_lowering, lower, suits_lowering
from pcann_tf.graph.tracing import multiply_adds
from pcann_tf.randomness import is_seed, reseed
from pcann_tf.settings import DEFAULT_STEP_SIZE, RuleSettings, Settings
from pcann_tf.training.devices import shared_step
from pcann_tf.training.learning_rules import Rule

# Below this many forward multiply-adds in a whole run, compiling costs more time than it saves.
MIN_WORK_FOR_XLA = 3e11
# A step's working memory, as a multiple of its layers' outputs.
WORKING_COPIES = 3
MAX_RESERVED_FLOATS = 10**9

# From a network's outputs, and the rest of a batch, to its loss and its accuracy.
Score = Callable[..., tuple[tf.Tensor, tf.Tensor]]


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
        precision = "bfloat16" if hardware["fast_bfloat16"] and not settings.iterates else "float32"
    # Winograd's transforms need float32's accuracy. XLA's own CPU convolutions are slow, so on a
    # CPU it pays only once they have become matrix products.
    lowers = is_lowerable and not hardware["gpu"] and precision == "float32"
    gains = (lowers or bool(hardware["gpu"])) and work >= MIN_WORK_FOR_XLA
    xla = gains if settings.xla == "auto" else settings.xla == "yes"
    return Engine(precision, xla, winograd=lowers)


def engine_for(
    model: keras.Model, images_seen: float, settings: Settings, hardware: dict[str, Any]
) -> Engine:
    work = multiply_adds(model) * images_seen * (settings.sweeps if settings.iterates else 1)
    # XLA draws masks so slowly that, with new ones in each sweep, only convolutions repay it.
    suits = gains_from_lowering if settings.redraw_dropout else suits_lowering
    return choose_engine(settings, hardware, work, suits(model))


def reserve_memory(model: keras.Model, batch_size: int) -> None:
    """Have TensorFlow's CPU allocator take one region large enough for every phase.

    It never returns or joins regions, so each phase with larger images would otherwise add a new
    one to those before it. Pages that are never written cost nothing. Huge ones speed up the
    products, which stride through hundreds of megabytes.
    """
    outputs = keras.tree.flatten([layer.output for layer in model.layers])
    per_image = sum(math.prod(output.shape[1:]) for output in outputs)
    floats = min(WORKING_COPIES * batch_size * per_image, MAX_RESERVED_FLOATS)
    with tf.device("CPU"), contextlib.suppress(tf.errors.ResourceExhaustedError):
        region = tf.raw_ops.Empty(shape=[floats], dtype=tf.float32, init=False)
        runtime.favour_huge_pages(np.asarray(memoryview(region)))


class Learner:
    """Trains one model on batches of one shape. Every kind of run takes its steps through this.

    Under a strategy of several devices, `score` must be a `classification`.
    """

    def __init__(
        self,
        model: keras.Model,
        optimizer: keras.Optimizer,
        batch_shape: tuple[int, ...],
        score: Score,
        engine: Engine,
        settings: RuleSettings,
        step_size: float = DEFAULT_STEP_SIZE,
    ) -> None:
        strategy = tf.distribute.get_strategy()
        devices = strategy.num_replicas_in_sync
        batch_shape = (batch_shape[0] // devices, *batch_shape[1:])
        if engine.winograd:
            network = lower(model, batch_shape)
        else:  # the same layers on a new input, whose size may differ from the model's
            network = rewire(model, inputs=keras.Input(batch_shape=batch_shape))
        rule = Rule(network, settings, step_size)
        optimizer.build(model.trainable_variables)
        # Each device has its own copy of a seed, and so its own dropout masks.
        copies = strategy.experimental_local_results
        self._seeds = [
            own for seed in filter(is_seed, model.variables) for own in copies(seed.value)
        ]

        def learn(share: Any, images: tf.Tensor, *facts: Any) -> tuple[tf.Tensor, Any]:
            def scores(outputs: Any) -> tuple[tf.Tensor, tf.Tensor]:
                as_floats = tf.nest.map_structure(lambda y: tf.cast(y, tf.float32), outputs)
                loss, accuracy = score(as_floats, *facts)
                return share * loss, accuracy / devices  # Keras has divided the loss already

            _, outputs, gradients = rule(
                images, lambda y: scores(y)[0] + sum(network.losses) / devices
            )
            return tf.stack(scores(outputs)), gradients

        update = partial(rule.update, optimizer)

        def whole_step(*batch: Any) -> tf.Tensor:
            scores, gradients = learn(1.0, *batch)
            update(gradients)
            return scores

        take = whole_step if devices == 1 else shared_step(learn, update, engine.xla)

        @tf.function(jit_compile=engine.xla and devices == 1, autograph=False)
        def step(rate: tf.Tensor, *batch: Any) -> tf.Tensor:
            optimizer.learning_rate.assign(rate)
            return take(*batch)

        self.optimizer, self._step = optimizer, step
        self._cure = "--step_size" if settings.learning_rule == "strict" else "--learning_rate"

    def learn(self, seed: int, step: int, rate: float, *batch: Any) -> tuple[float, float]:
        """The loss and the accuracy on a batch: its images, and what `score` takes."""
        if self._seeds:
            reseed(self._seeds, np.random.default_rng((seed, 4, step)))
        loss, accuracy = self._step(np.asarray(rate, np.float32), *batch).numpy().tolist()
        if not math.isfinite(loss):
            raise InputError(
                f"The loss became {loss} at step {step + 1}, and no model was saved. Try a lower "
                f"{self._cure}, or another --seed."
            )
        return loss, accuracy


def classification(loss: keras.losses.Loss) -> Score:
    """For batches of images, target probabilities and weights."""

    def score(logits: tf.Tensor, targets: tf.Tensor, weights: tf.Tensor) -> tuple[Any, Any]:
        hits = tf.argmax(logits, -1) == tf.argmax(targets, -1)
        return loss(targets, logits, weights), tf.reduce_mean(tf.cast(hits, tf.float32))

    return score
