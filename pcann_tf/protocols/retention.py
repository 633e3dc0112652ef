"""The ways of protecting earlier tasks. An object of each class lives for one task."""

import itertools
from collections.abc import Callable
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from pcann_tf.graph.copying import copy_model, rewire
from pcann_tf.grouping.planning import find_classifier

Arrays = dict[str, np.ndarray]
# Computes the Fisher values of the model, as it is now, on this task.
Fisher = Callable[[], list[np.ndarray]]


def with_features(model: keras.Model) -> keras.Model:
    """The same layers, giving the logits and what the classifier reads."""
    return keras.Model(model.input, [model.output, find_classifier(model).input])


class Method:
    """Plain SGD. `earlier` has the classes of each finished task, and `kept` outlives this one."""

    clip = 1e4

    def __init__(
        self, model: keras.Model, earlier: list[np.ndarray], strength: float, kept: Arrays
    ) -> None:
        self.model, self.earlier, self.strength, self.kept = model, earlier, strength, kept
        self.classifier = find_classifier(model)
        if earlier:
            self.start()

    def start(self) -> None:
        """Called before each task but the first."""

    def recall(self, images: Any, training: bool = False) -> tuple[Any, ...]:
        """What `penalty` needs to know about a batch. Neither is called in the first task."""
        return ()

    def penalty(self, logits: tf.Tensor, features: tf.Tensor, *recalled: Any) -> Any:
        return 0.0

    def finish(self, fisher: Fisher) -> None:
        """Called after each task, before it is scored."""


class Frozen(Method):
    def start(self) -> None:
        layers = self.model.layers
        self.frozen = [item for item in layers if item.trainable and item is not self.classifier]
        for layer in self.frozen:
            layer.trainable = False

    def finish(self, fisher: Fisher) -> None:
        for layer in self.frozen if self.earlier else []:
            layer.trainable = True


class _Anchored(Method):
    """Pulls the trunk toward its values after the last task."""

    @property
    def trunk(self) -> dict[str, keras.Variable]:
        """Its weights and statistics, by a name that survives saving."""
        layers = (layer for layer in self.model.layers if layer is not self.classifier)
        return {f"{layer.name}.{item.name}": item for layer in layers for item in layer.weights}

    def by_name(self, values: list[np.ndarray]) -> Arrays:
        found = dict(zip(map(id, self.model.trainable_weights), values, strict=True))
        return {name: found[id(item)] for name, item in self.trunk.items() if item.trainable}

    def importance(self, name: str) -> Any:
        return 1.0

    def start(self) -> None:
        self.anchors = {name: tf.constant(item.numpy()) for name, item in self.trunk.items()}

    def penalty(self, logits: tf.Tensor, features: tf.Tensor, *recalled: Any) -> Any:
        terms = (
            tf.reduce_sum(self.importance(name) * tf.square(weight - self.anchors[name]))
            for name, weight in self.trunk.items()
            if weight.trainable
        )
        return self.strength / 2 * sum(terms)


class EWC(_Anchored):
    """Kirkpatrick et al. (2017)."""

    clip = 100.0

    def importance(self, name: str) -> Any:
        return self.kept[f"fisher.{name}"]

    def finish(self, fisher: Fisher) -> None:
        done = len(self.earlier)
        for name, values in self.by_name(fisher()).items():
            key = f"fisher.{name}"
            self.kept[key] = (values + done * self.kept.get(key, 0)) / (done + 1)


class MeanIMM(_Anchored):
    """Lee et al. (2017)."""

    def merge(self, own_shares: Arrays) -> None:
        for name, weight in self.trunk.items() if self.earlier else ():
            share = own_shares.get(name, 1 / (len(self.earlier) + 1))
            weight.assign(self.anchors[name] + share * (weight - self.anchors[name]))

    def finish(self, fisher: Fisher) -> None:
        self.merge({})


class ModeIMM(MeanIMM):
    clip = 1000.0

    def finish(self, fisher: Fisher) -> None:
        shares = {}
        for name, values in self.by_name(fisher()).items():
            total = self.kept[f"fisher.{name}"] = values + self.kept.get(f"fisher.{name}", 0)
            shares[name] = np.divide(values, total, np.ones_like(values), where=total > 0)
        self.merge(shares)


class _MapDropout(keras.layers.Dropout):
    """Drops even where the rest of its model is not training."""

    def call(self, inputs: Any) -> Any:
        return super().call(inputs, training=True)


class _Taught(Method):
    """Compares with the model as it was after the last task.

    That runs without dropout, except on feature maps during training. Dropout there raises what a
    max-pool gives, and a student that made up for the rise would drift further with every task.
    """

    def start(self) -> None:
        plain, seeds = with_features(copy_model(self.model)), itertools.count()

        def call(layer: Any, *args: Any, **kwargs: Any) -> Any:
            if isinstance(layer, keras.layers.Dropout) and args[0].ndim == 4:
                return _MapDropout(layer.rate, seed=next(seeds))(args[0])
            return layer(*args, **kwargs)

        self._teachers = {
            training: tf.function(model, autograph=False, reduce_retracing=True)
            for training, model in ((False, plain), (True, rewire(plain, call)))
        }

    def recall(self, images: Any, training: bool = False) -> tuple[Any, ...]:
        return tuple(self._teachers[training](images))


class LFL(_Taught):
    """Jung et al. (2016)."""

    clip = 200.0

    def penalty(self, logits: tf.Tensor, features: tf.Tensor, *recalled: Any) -> Any:
        distances = tf.reduce_sum(tf.square(features - recalled[1]), -1)
        return self.strength / 2 * tf.reduce_mean(distances)


class LwF(_Taught):
    """Li and Hoiem (2017), at temperature 1."""

    clip = 100.0

    def penalty(self, logits: tf.Tensor, features: tf.Tensor, *recalled: Any) -> Any:
        heads = (slice(classes[0], classes[-1] + 1) for classes in self.earlier)
        terms = (
            tf.nn.softmax(recalled[0][:, head]) * tf.nn.log_softmax(logits[:, head])
            for head in heads
        )
        return -self.strength * tf.reduce_mean(sum(tf.reduce_sum(term, -1) for term in terms))


METHODS: dict[str, type[Method]] = {
    "sgd": Method,
    "sgd_f": Frozen,
    "ewc": EWC,
    "imm_mean": MeanIMM,
    "imm_mode": ModeIMM,
    "lfl": LFL,
    "lwf": LwF,
}
