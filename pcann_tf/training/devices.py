"""Sharing each training step among several devices."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from pcann_tf.errors import InputError


def strategy_for(count: int) -> tf.distribute.Strategy:
    """For the first `count` GPUs or, where there is none, logical CPUs."""
    if count == 1:
        return tf.distribute.get_strategy()
    found = tf.config.list_logical_devices("GPU") or tf.config.list_logical_devices("CPU")
    if len(found) < count:
        names = ", ".join(device.name for device in found)
        raise InputError(f"devices is {count}, but TensorFlow has only {names}.")
    return tf.distribute.MirroredStrategy(found[:count])


def shared_step(learn: Callable[..., tuple[Any, Any]], update: Any, xla: bool) -> Any:
    """A step on a whole batch, of which each device of the current strategy takes an equal part.

    `learn` gives a part's scores and gradients, each scaled so that the parts' sum is the whole's.
    Only it can be compiled, as `update` has the devices talk to each other.
    """
    strategy = tf.distribute.get_strategy()
    compiled = tf.function(learn, jit_compile=xla, autograph=False)

    def on_one_device(*batch: Any) -> Any:
        number = tf.distribute.get_replica_context().replica_id_in_sync_group
        parts = (tf.stack(tf.split(item, strategy.num_replicas_in_sync)) for item in batch)
        images, targets, weights = (tf.gather(item, number) for item in parts)
        # A weighted mean of the whole is not the plain mean of its parts' weighted means.
        share = tf.reduce_mean(weights) / tf.reduce_mean(batch[-1])
        scores, gradients = compiled(share, images, targets, weights)
        update(gradients)
        return scores

    return lambda *batch: strategy.reduce("SUM", strategy.run(on_one_device, batch), axis=None)
