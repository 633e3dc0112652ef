"""Copies of a model that keep its structure, nested models included."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import keras
import numpy as np

Call = Callable[..., Any]
FUNCTION_SETTINGS = ("activation", "_initializer", "_regularizer", "_constraint")


def is_graph(layer: object) -> bool:
    """Whether `layer` is a Functional model, or a Sequential one that knows its input."""
    return isinstance(layer, keras.Model) and bool(getattr(layer, "inputs", None))


def leaf_layers(model: keras.Model) -> Iterator[keras.Layer]:
    """The layers from input to output, with nested models opened."""
    for layer in model.layers:
        if is_graph(layer):
            yield from leaf_layers(layer)
        else:
            yield layer


def rewire(model: keras.Model, call: Call | None = None, inputs: Any = None) -> keras.Model:
    """Replay `model`'s graph, with `call(layer, *args, **kwargs)` in place of each layer's call."""
    if isinstance(model, keras.Sequential):
        graph = keras.Model(model.inputs[0], model.outputs[0], name=model.name)
    else:  # a new model, so that the result is never compiled
        graph = keras.Model(model.input, model.output, name=model.name)
    return keras.models.clone_model(
        graph, input_tensors=inputs, clone_function=lambda layer: layer, call_function=call
    )


def live_config(layer: keras.Layer) -> dict[str, Any]:
    """The layer's config with its functions as they are; a user's own have no name to load by."""
    config = layer.get_config()
    for key in config:
        value = getattr(layer, key, None) if key.endswith(FUNCTION_SETTINGS) else None
        if callable(value) and not isinstance(value, keras.Layer):
            config[key] = value
    return config


def is_stock(layer: object) -> bool:
    """Whether `layer` is a layer or an operation that Keras can load by itself."""
    kind = type(layer)
    if isinstance(layer, keras.Layer):
        return getattr(keras.layers, kind.__name__, None) is kind
    return kind.__module__.startswith("keras.")


def is_shared_with_copies(layer: object) -> bool:
    # Operations hold no state, safe mode refuses to rebuild a Lambda, and a vocabulary is in
    # neither config nor weights.
    is_lambda = isinstance(layer, keras.layers.Lambda)
    return not isinstance(layer, keras.Layer) or is_lambda or hasattr(layer, "get_vocabulary")


def copy_weights(source: keras.Layer, target: keras.Layer) -> None:
    target.set_weights(source.get_weights())
    if isinstance(target, keras.layers.Normalization):
        target.finalize_state()


def weights_by_name(layer: keras.Layer) -> dict[str, np.ndarray]:
    """The weights of a stock layer, or those that a grouped layer has in common with one."""
    return {weight.name: weight.numpy() for weight in layer.weights if weight.name != "logits"}


def assign_by_name(layer: keras.Layer, values: Mapping[str, np.ndarray]) -> None:
    for weight in layer.weights:
        if weight.name != "logits":
            weight.assign(values[weight.name])


def copy_model(
    model: keras.Model, replace: Mapping[keras.Layer, Call] | None = None, dtype: str | None = None
) -> keras.Model:
    """A copy with weights of its own, in which each layer in `replace` gives way to its value."""
    copies: dict[keras.Layer, Call] = dict(replace or {})

    def call(layer: Any, *args: Any, **kwargs: Any) -> Any:
        if is_shared_with_copies(layer):
            return layer(*args, **kwargs)
        if layer not in copies and is_graph(layer):
            copies[layer] = rewire(layer, call)
        if layer in copies:
            return copies[layer](*args, **kwargs)
        config = live_config(layer) | ({"dtype": dtype} if dtype else {})
        copy = copies[layer] = type(layer).from_config(config)
        outputs = copy(*args, **kwargs)
        copy_weights(layer, copy)
        return outputs

    return rewire(model, call)
