"""A classifier as populations of voters: each position of a feature map names the class alone."""

from collections.abc import Callable
from typing import Any

import keras
from keras import layers, ops

from pcann_tf.graph.tracing import Step, Trace, Value, kernel_size, trace, values_in

# Layers that give the same whether the average over positions comes before or after them.
AFFINE = ("Dense", "GroupedDense", "BatchNormalization", "Take", "Concatenate", "Activation")
EARLY_VOTES = "early_votes"


def _is_average(step: Step) -> bool:
    return type(step.layer) is layers.GlobalAveragePooling2D


def _is_affine(step: Step) -> bool:
    activation = getattr(step.layer, "activation", keras.activations.linear)
    return type(step.layer).__name__ in AFFINE and activation is keras.activations.linear


def _nearest(graph: Trace, values: list[Value], is_wanted: Callable[[Step], bool]) -> list[Step]:
    """The first wanted step on each path back from `values`."""
    needed, found = set(values), []
    for step in reversed(graph.steps):
        if needed.isdisjoint(values_in(step.output)):
            continue
        if is_wanted(step):
            found.append(step)
        else:
            needed.update(step.inputs)
    return found[::-1]


def _last_averages(graph: Trace) -> list[Step]:
    """The poolings that the logits are an affine function of; none, if they are of more."""
    found = _nearest(graph, values_in(graph.output), lambda step: not _is_affine(step))
    return found if all(map(_is_average, found)) else []


def _early_maps(graph: Trace, last_maps: list[Value]) -> list[Value]:
    """What the network reads when it last lowers the resolution."""

    def reads_larger_maps(step: Step) -> bool:
        return bool(kernel_size(step)) and step.inputs[0].shape[1:-1] > last_maps[0].shape[1:-1]

    return list(dict.fromkeys(s.inputs[0] for s in _nearest(graph, last_maps, reads_larger_maps)))


def _rows(maps: Any) -> Any:
    return ops.reshape(maps, (-1, maps.shape[-1]))


def _early_votes(maps: list[Any], classes: int) -> Any:
    x = layers.AveragePooling2D(2, padding="same")(ops.concatenate(maps, axis=-1))
    x = layers.BatchNormalization(center=False, scale=False)(_rows(x))
    return layers.Dense(classes, kernel_initializer="zeros", name=EARLY_VOTES)(x)


def last_votes(graph: Trace) -> list[Value]:
    """The first output, if the graph has early voters. They lie beside its chain of blocks."""
    has_early = any(step.name == EARLY_VOTES for step in graph.steps)
    return values_in(graph.output)[:1] if has_early else []


def can_vote(model: keras.Model) -> bool:
    return bool(_last_averages(trace(model)))


def with_voters(model: keras.Model) -> keras.Model:
    """A model on the same layers, with a row of logits for each position of each image.

    Its first output leaves out the last average, so the mean of an image's rows is what `model`
    gives. Its second, if the maps ever shrink, is a new classifier's, a stage earlier.
    """
    graph = trace(model)
    averages = _last_averages(graph)
    (pixels,), (logits,) = values_in(graph.input), values_in(graph.output)
    tensors = {pixels: keras.Input(batch_shape=pixels.shape)}
    for step in graph.steps:
        call = step.with_inputs(tensors.__getitem__)
        layer = _rows if step in averages else step.layer
        tensors[step.output] = layer(*call.args, **{} if step in averages else call.kwargs)
    early = [tensors[value] for value in _early_maps(graph, [s.inputs[0] for s in averages])]
    outputs = [tensors[logits], *([_early_votes(early, logits.shape[-1])] if early else [])]
    return keras.Model(tensors[pixels], outputs)
