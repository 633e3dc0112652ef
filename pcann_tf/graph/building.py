"""Making a new, flat model from traced steps."""

import itertools
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import keras
import numpy as np

from pcann_tf.graph.copying import (
    assign_by_name,
    copy_weights,
    is_shared_with_copies,
    live_config,
)
from pcann_tf.graph.tracing import Step, Trace, Value, map_values, values_in


class Builder:
    """Holds the new tensor of each traced value. Every layer that it makes has its own weights."""

    def __init__(self) -> None:
        self.tensors: dict[Value, Any] = {}
        self._names: set[str] = set()
        self._copies: dict[Any, Any] = {}

    def name(self, wanted: str) -> str:
        """Layers of different nested models may share a name; those of one model may not."""
        candidates = itertools.chain([wanted], (f"{wanted}_again{n}" for n in itertools.count(1)))
        name = next(name for name in candidates if name not in self._names)
        self._names.add(name)
        return name

    def start(self, values: Any) -> Any:
        """New inputs, in the structure of `values`."""
        for value in values_in(values):
            name = self.name(value.name or "features")
            self.tensors[value] = keras.Input(batch_shape=value.shape, dtype=value.dtype, name=name)
        return self.get(values)

    def get(self, values: Any) -> Any:
        return map_values(self.tensors.__getitem__, values)

    def remake(self, layer: Any, config: Mapping[str, Any], kind: Any = None) -> Any:
        """A new layer or operation from `config`, which is like `layer`'s."""
        if isinstance(layer, keras.Layer):
            name = config["name"]
        else:  # Keras numbers operations anew in each process, so a loaded name may come up again
            name = f"{type(layer).__name__.lower()}_op"
        return (kind or type(layer)).from_config({**config, "name": self.name(name)})

    def run(self, steps: Iterable[Step]) -> None:
        """Add copies of the steps. A layer that is called twice is copied once."""
        for step in steps:
            layer, call = step.layer, step.with_inputs(self.tensors.__getitem__)
            is_new = layer not in self._copies
            if is_new and isinstance(layer, keras.Layer) and is_shared_with_copies(layer):
                self._copies[layer] = layer
                self._names.add(layer.name)
            elif is_new:
                self._copies[layer] = self.remake(layer, live_config(layer))
            copy = self._copies[layer]
            outputs = keras.tree.flatten(copy(*call.args, **call.kwargs))
            if is_new and not is_shared_with_copies(layer):
                copy_weights(layer, copy)
            self.tensors.update(zip(values_in(step.output), outputs, strict=True))


def call_with_weights(layer: keras.Layer, x: Any, weights: Mapping[str, np.ndarray]) -> Any:
    y = layer(x)
    assign_by_name(layer, weights)
    return y


def without_initializers(config: Mapping[str, Any]) -> dict[str, Any]:
    """An initializer may hold a value for each channel, which would not fit a narrower layer."""
    return {key: value for key, value in config.items() if not key.endswith("_initializer")}


def take(x: Any, indices: Sequence[int] | np.ndarray, axis: int) -> Any:
    if np.array_equal(indices, np.arange(x.shape[axis])):
        return x
    return keras.ops.take(x, [int(index) for index in indices], axis=axis)


def taken(step: Step | None) -> np.ndarray | None:
    """The indices of a step that `take` added along the last axis; otherwise None."""
    if step is None or type(step.layer).__name__ != "Take" or len(step.inputs) != 1:
        return None
    is_last = step.layer.axis in (-1, len(step.output.shape) - 1)
    return np.asarray(step.args[1]) if is_last and np.ndim(step.args[1]) == 1 else None


def extract(graph: Trace, inputs: Any, outputs: Any, name: str) -> keras.Model:
    """The part of a graph between some of its values, as a model of its own."""
    builder = Builder()
    tensors = builder.start(inputs)
    builder.run(graph.needed_for(outputs, values_in(inputs)))
    return keras.Model(tensors, builder.get(outputs), name=name)
