"""Walking, measuring and rebuilding a Keras model's graph, through Keras's public interface."""

import math
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import keras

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


def _is_shared_with_copies(layer: object) -> bool:
    # Operations hold no state, safe mode refuses to rebuild a Lambda, and a vocabulary is in
    # neither config nor weights.
    is_lambda = isinstance(layer, keras.layers.Lambda)
    return not isinstance(layer, keras.Layer) or is_lambda or hasattr(layer, "get_vocabulary")


def copy_model(
    model: keras.Model, replace: Mapping[keras.Layer, Call] | None = None, dtype: str | None = None
) -> keras.Model:
    """A copy with weights of its own, in which each layer in `replace` gives way to its value."""
    copies: dict[keras.Layer, Call] = dict(replace or {})

    def call(layer: Any, *args: Any, **kwargs: Any) -> Any:
        if _is_shared_with_copies(layer):
            return layer(*args, **kwargs)
        if layer not in copies and is_graph(layer):
            copies[layer] = copy_model(layer, replace, dtype)
        if layer in copies:
            return copies[layer](*args, **kwargs)
        config = live_config(layer) | ({"dtype": dtype} if dtype else {})
        copy = copies[layer] = type(layer).from_config(config)
        outputs = copy(*args, **kwargs)
        copy.set_weights(layer.get_weights())
        if isinstance(copy, keras.layers.Normalization):
            copy.finalize_state()
        return outputs

    return rewire(model, call)


def multiply_adds(model: keras.Model) -> int:
    """Multiply-adds for one example in the dense and convolution layers."""
    return sum(
        math.prod(layer.kernel.shape) * math.prod(layer.output.shape[1:-1])
        for layer in leaf_layers(model)
        if isinstance(layer, keras.layers.Dense | keras.layers.Conv2D)
    )
