"""Predictive coding for a user's own model, under ordinary `compile` and `fit`."""

from dataclasses import asdict
from typing import Any

import keras

from pcann_tf.errors import InputError
from pcann_tf.graph.copying import is_graph
from pcann_tf.settings import RuleSettings
from pcann_tf.training.learning_rules import Rule


@keras.saving.register_keras_serializable("pcann_tf")
class RuleModel(keras.Model):
    """Gives `model`'s outputs, and trains `model`'s own weights by a learning rule."""

    def __init__(self, model: keras.Model, settings: dict[str, Any], **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.model, self.settings, self.built = model, RuleSettings(**settings), True

    def call(self, inputs: Any, training: bool | None = None) -> Any:
        return self.model(inputs, training=training)

    def make_train_function(self, force: bool = False) -> None:
        if force or self.train_function is None:
            # As late as this, because the blocks depend on which layers are trainable.
            self._rule = Rule(self.model, self.settings)
        super().make_train_function(force)

    def train_step(self, data: Any) -> dict[str, Any]:
        x, y, weights = keras.utils.unpack_x_y_sample_weight(data)
        loss, outputs, gradients = self._rule(x, lambda out: self.compute_loss(x, y, out, weights))
        self._rule.update(self.optimizer, list(map(self.optimizer.scale_loss, gradients)))
        count = keras.ops.shape(keras.tree.flatten(x)[0])[0]
        for metric in self.metrics:
            if metric.name == "loss":
                metric.update_state(loss, sample_weight=count)
        return self.compute_metrics(x, y, outputs, weights)

    def get_config(self) -> dict[str, Any]:
        model = keras.saving.serialize_keras_object(self.model)
        return {"name": self.name, "model": model, "settings": asdict(self.settings)}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> RuleModel:
        return cls(**config | {"model": keras.saving.deserialize_keras_object(config["model"])})


def with_learning_rule(model: keras.Model, learning_rule: str, **options: Any) -> keras.Model:
    """A model to `compile` and `fit`, which trains `model` in place. Then save `model` itself.

    Args:
        model: a Functional or Sequential model. It may be a grouped model or a tree.
        learning_rule: "backprop", "fixed_pred" or "strict".
        options: the other fields of `pcann_tf.settings.RuleSettings`.
    """
    if not is_graph(model):
        raise InputError(
            "Expected a Functional model, or a Sequential one that starts with keras.Input; got "
            f"{model!r}."
        )
    return RuleModel(model, {"learning_rule": learning_rule, **options})
