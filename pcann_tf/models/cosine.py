"""The cosine classifier that the LDAM loss needs, in stock layers."""

from typing import Any

import keras
import numpy as np
from keras import layers

from pcann_tf.errors import InputError
from pcann_tf.graph.copying import copy_model
from pcann_tf.grouping.planning import find_classifier
from pcann_tf.losses import LDAM


def with_cosine_classifier(model: keras.Model, scale: float = LDAM.default_scale) -> keras.Model:
    """A copy whose logits are `scale` times the cosines between features and class weights."""
    old = find_classifier(model)
    if type(old) is not layers.Dense or old.activation is not keras.activations.linear:
        raise InputError(f"The classifier {old.name!r} must be a Dense layer with no activation.")
    unit = keras.constraints.UnitNorm(axis=0)
    new = layers.Dense(old.units, use_bias=False, kernel_constraint=unit, name=old.name)

    def classify(features: Any) -> Any:
        directions = layers.UnitNormalization(name=f"{old.name}_directions")(features)
        return new(layers.Rescaling(scale, name=f"{old.name}_scale")(directions))

    copy = copy_model(model, {old: classify})
    new.set_weights([np.asarray(unit(old.kernel))])
    return copy
