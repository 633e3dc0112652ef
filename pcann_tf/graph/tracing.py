"""A model as one flat list of steps, with its nested models opened."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import keras

from pcann_tf.graph.copying import is_graph, rewire


@dataclass(frozen=True, eq=False)
class Value:
    """A tensor of the traced graph."""

    shape: tuple[Any, ...]
    dtype: str
    name: str | None = None


def values_in(structure: Any) -> list[Value]:
    return [item for item in keras.tree.flatten(structure) if isinstance(item, Value)]


def map_values(function: Callable[[Value], Any], structure: Any) -> Any:
    return keras.tree.map_structure(
        lambda item: function(item) if isinstance(item, Value) else item, structure
    )


@dataclass(frozen=True, eq=False)
class Step:
    """One call of a layer, or of an operation such as `+`. `scope` names the models around it."""

    layer: Any
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    output: Any
    scope: tuple[str, ...] = ()

    @property
    def name(self) -> str:
        return self.layer.name

    @cached_property
    def inputs(self) -> list[Value]:
        return values_in((self.args, self.kwargs))

    def with_inputs(self, function: Callable[[Value], Any]) -> Step:
        args, kwargs = map_values(function, (self.args, self.kwargs))
        return replace(self, args=args, kwargs=kwargs)


@dataclass(frozen=True, eq=False)
class Trace:
    """`input` and `output` have the model's structure. Each step comes after those that feed it."""

    name: str
    input: Any
    steps: list[Step]
    output: Any

    @cached_property
    def producers(self) -> dict[Value, Step]:
        return {value: step for step in self.steps for value in values_in(step.output)}

    @cached_property
    def consumers(self) -> dict[Value, list[Step]]:
        found = defaultdict(list)
        for step in self.steps:
            for value in step.inputs:
                found[value].append(step)
        return found

    def needed_for(self, outputs: Any, given: Iterable[Value] = ()) -> list[Step]:
        """The steps that compute `outputs`, if the `given` values are at hand."""
        known, wanted, steps = set(given), set(values_in(outputs)), []
        for step in reversed(self.steps):
            if any(value in wanted and value not in known for value in values_in(step.output)):
                wanted.update(step.inputs)
                steps.append(step)
        return steps[::-1]


def _record(model: keras.Model, inputs: list[Value], scope: tuple[str, ...]) -> Trace:
    structure = model.inputs[0] if isinstance(model, keras.Sequential) else model.input
    tensors = [keras.Input(batch_shape=value.shape, dtype=value.dtype) for value in inputs]
    values = dict(zip(map(id, tensors), inputs, strict=True))
    steps: list[Step] = []

    def look_up(item: Any) -> Any:
        return values[id(item)] if isinstance(item, keras.KerasTensor) else item

    def call(layer: Any, *args: Any, **kwargs: Any) -> Any:
        outputs = layer(*args, **kwargs)
        args, kwargs = keras.tree.map_structure(look_up, (args, kwargs))
        if is_graph(layer):
            inner = _record(layer, values_in(args[0]), (*scope, layer.name))
            steps.extend(inner.steps)
            result = inner.output
        else:
            result = keras.tree.map_structure(lambda y: Value(tuple(y.shape), y.dtype), outputs)
            steps.append(Step(layer, args, kwargs, result, scope))
        values.update(zip(map(id, keras.tree.flatten(outputs)), values_in(result), strict=True))
        return outputs

    replayed = rewire(model, call, keras.tree.pack_sequence_as(structure, tensors))
    output = keras.tree.map_structure(look_up, replayed.output)
    return Trace(model.name, keras.tree.pack_sequence_as(structure, inputs), steps, output)


def trace(model: keras.Model, input_shape: tuple[int, ...] | None = None) -> Trace:
    """`input_shape`, without its batch axis, replaces that of a model with one input."""
    inputs = [
        Value((None, *input_shape) if input_shape else tuple(x.shape), x.dtype, x.name)
        for x in model.inputs
    ]
    return _record(model, inputs, ())


def run_steps(steps: Iterable[Step], tensors: dict[Value, Any], training: bool) -> None:
    """Call the steps' own layers, and add what they give to `tensors`."""
    for step in steps:
        call = step.with_inputs(tensors.__getitem__)
        mode = {"training": training} if isinstance(step.layer, keras.Layer) else {}
        outputs = keras.tree.flatten(step.layer(*call.args, **call.kwargs | mode))
        tensors.update(zip(values_in(step.output), outputs, strict=True))


def kernel_size(step: Step) -> int:
    """How many weights a dense or convolution layer multiplies by; 0 for any other step."""
    weights = getattr(step.layer, "weights", [])
    return sum(math.prod(weight.shape) for weight in weights if weight.name.endswith("kernel"))


def positions(step: Step) -> int:
    """At how many places of one example a dense or convolution layer applies its kernel."""
    shape = values_in(step.output)[0].shape
    is_first = getattr(step.layer, "data_format", None) == "channels_first"
    return math.prod(side or 1 for side in (shape[2:] if is_first else shape[1:-1]))


def multiply_adds(model: keras.Model, input_shape: tuple[int, ...] | None = None) -> int:
    """Multiply-adds for one example in the dense and convolution layers."""
    return sum(kernel_size(step) * positions(step) for step in trace(model, input_shape).steps)
