"""From a user's `groups` and `start` to the layers that split, each with its number of branches."""

import itertools
from collections.abc import Mapping, Sequence
from numbers import Integral
from typing import Any

import keras
import numpy as np

from pcann_tf.errors import InputError
from pcann_tf.graph.copying import is_graph, leaf_layers
from pcann_tf.graph.tracing import Step, Trace, kernel_size, positions, trace, values_in
from pcann_tf.grouping import rules
from pcann_tf.grouping.flow import Blocked, Flow, follow
from pcann_tf.layers import GROUPED_TYPES, STOCK_TYPES


def _has_matrix(layer: Any) -> bool:
    weights = getattr(layer, "weights", [])
    return any(weight.ndim > 1 and weight.name not in ("logits", "alpha") for weight in weights)


def find_classifier(model: keras.Model) -> keras.Layer:
    """The last layer that holds a matrix of weights."""
    if not is_graph(model) or len(model.outputs) != 1:
        raise InputError(
            "Expected a Functional model, or a Sequential one that starts with keras.Input, with "
            f"one output; got {model!r}."
        )
    candidates = [layer for layer in leaf_layers(model) if _has_matrix(layer)]
    if not candidates:
        raise InputError(f"Model {model.name!r} has no Dense or Conv2D classifier.")
    return candidates[-1]


def _path(step: Step) -> str:
    return "/".join((*step.scope, step.name))


def _position(steps: Sequence[Step], name: str) -> int:
    """Where a layer, or a nested model, begins. `outer/inner` tells apart layers of one name."""
    found: dict[str, int] = {}
    for index, step in enumerate(steps):
        for path in itertools.accumulate((*step.scope, step.name), "{}/{}".format):
            if f"/{path}".endswith(f"/{name}"):
                found.setdefault(path, index)
    if name in found or len(found) == 1:
        return found.get(name, min(found.values()))
    if found:
        raise InputError(f"Several layers are named {name!r}; say which: {', '.join(found)}.")
    raise InputError(
        f"No layer up to the classifier, {steps[-1].name!r}, is named {name!r}; "
        "model.summary(expand_nested=True) lists the names."
    )


def _shortest_name(steps: Sequence[Step], step: Step) -> str:
    layers = {other.layer for other in steps if other.name == step.name}
    return step.name if len(layers) == 1 else _path(step)


def _up_to_classifier(model: keras.Model) -> tuple[Trace, list[Step]]:
    classifier, graph = find_classifier(model), trace(model)
    if type(classifier) not in GROUPED_TYPES or getattr(classifier, "groups", 1) != 1:
        raise InputError(
            f"The classifier must be a plain dense or convolution layer; {classifier.name!r} is a "
            f"{type(classifier).__name__}."
        )
    last = max(index for index, step in enumerate(graph.steps) if step.layer is classifier)
    logits = graph.steps[last].output
    classes = logits.shape[rules.channel_axis(classifier, logits)]
    if classes not in values_in(graph.output)[0].shape[1:]:
        raise InputError(
            f"{classifier.name!r} gives only {classes} of the model's outputs. A model that is "
            "already split, or has several heads, cannot be grouped."
        )
    return graph, graph.steps[: last + 1]


def _in_force(marks: Sequence[tuple[int, Any]], index: int) -> Any:
    """The value of the last mark at or before a step. The first also holds before its place."""
    return [value for place, value in marks if place <= max(index, marks[0][0])][-1]


def _counts(steps: Sequence[Step], groups: Any, start: str | None) -> dict[Step, int]:
    """A count holds from the layer that it is given for until the next such layer."""
    for count in groups.values() if isinstance(groups, Mapping) and groups else [groups]:
        if not isinstance(count, Integral) or int(count) < 1:
            raise InputError(f"groups must be a whole number from 1 up; got {count!r}.")
    if isinstance(groups, Mapping):
        marks = sorted((_position(steps, name), int(count)) for name, count in groups.items())
    else:
        marks = [(len(steps) - 1, int(groups))]
    if any(earlier > later for (_, earlier), (_, later) in itertools.pairwise(marks)):
        raise InputError(f"The number of groups cannot fall toward the classifier; got {groups!r}.")
    first = marks[0][0] if start is None else _position(steps, start)
    counts = {
        step: _in_force(marks, index)
        for index, step in enumerate(steps[first:], first)
        if rules.rule_for(step.layer) is rules.MIXING
        or (index == first and rules.rule_for(step.layer) is None and _has_matrix(step.layer))
    }
    return {step: count for step, count in counts.items() if count > 1 or step is steps[-1]}


def plan(model: keras.Model, groups: Any, start: str | None = None) -> Flow:
    """How `model` would split. If it cannot, the error names the earliest start that can."""
    graph, steps = _up_to_classifier(model)
    if any(type(step.layer) in STOCK_TYPES for step in steps):
        raise InputError(f"Model {model.name!r} has grouped layers already.")
    layers = list(_counts(steps, groups, start).items())
    refusal = None
    for index, (first, _) in enumerate(layers):
        try:
            flow = follow(graph, dict(layers[index:]))
        except Blocked as blocked:
            refusal = refusal or blocked
            continue
        if refusal is None:
            return flow
        name = _shortest_name(steps, first)
        raise InputError(f"{refusal} The earliest start that works is {name!r}.")
    raise InputError(str(refusal))


def by_layer(model: keras.Model, flow: Flow, given: Any) -> dict[Step, float]:
    """A number for each split layer. In a mapping, each holds from the layer that it names."""
    if not isinstance(given, Mapping):
        return dict.fromkeys(flow.layers, given)
    steps = _up_to_classifier(model)[1]
    marks = sorted((_position(steps, name), value) for name, value in given.items())
    values = {step.layer: _in_force(marks, index) for index, step in enumerate(steps)}
    return {step: values[step.layer] for step in flow.layers}


def groups_by_stage(model: keras.Model, counts: Sequence[Any]) -> dict[str, Any]:
    """`groups` for `group`: the last count is the classifier's, and the others the last stages'.

    A stage is the dense and convolution layers whose outputs have one resolution.
    """
    *hidden, classifier = (step for step in _up_to_classifier(model)[1] if kernel_size(step))
    # Squeeze-and-excite layers work at one position, within a stage that has more.
    sizes = np.maximum.accumulate([positions(step) for step in hidden[::-1]])[::-1]
    starts = [hidden[index] for index in np.flatnonzero(np.diff(sizes, prepend=0))]
    if len(counts) > len(starts) + 1:
        raise InputError(
            f"groups has {len(counts)} counts, but the network has only {len(starts)} stages and "
            "a classifier."
        )
    return dict(zip(map(_path, [*starts, classifier][-len(counts) :]), counts, strict=True))
