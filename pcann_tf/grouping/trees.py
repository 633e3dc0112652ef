"""Reading a finished tree, which is made of stock layers and may come from a file."""

from dataclasses import dataclass
from typing import Any

import keras
import numpy as np
from keras import layers

from pcann_tf.errors import InputError
from pcann_tf.graph.building import extract
from pcann_tf.graph.tracing import Step, Trace, Value, trace, values_in
from pcann_tf.grouping.assignments import hardened
from pcann_tf.grouping.planning import find_classifier
from pcann_tf.grouping.splitting import JOIN_SUFFIX
from pcann_tf.layers import STOCK_TYPES


@dataclass(frozen=True)
class Leaf:
    """One group's classifier, and the class number of each of its outputs."""

    step: Step
    classes: list[int]


def _is_join(step: Step) -> bool:
    return isinstance(step.layer, layers.Concatenate) and JOIN_SUFFIX in step.name


def leaf_logits(graph: Trace) -> list[Value]:
    """What each leaf gives, if the graph is a tree's. It need not be a classifier's."""
    return next((step.inputs for step in reversed(graph.steps) if _is_join(step)), [])


def leaves(graph: Trace, classifier: keras.Layer) -> list[Leaf]:
    """The leaves of the tree that `classifier` is a leaf of. A model that is no tree has one."""
    last = next(step for step in reversed(graph.steps) if step.layer is classifier)
    joins = list(filter(_is_join, graph.consumers[last.output]))
    if not joins:
        return [Leaf(last, list(range(values_in(graph.output)[0].shape[-1])))]
    join, after = joins[0], graph.consumers[joins[0].output][0]
    sizes = [value.shape[join.layer.axis] for value in join.inputs]
    is_reordered = type(after.layer).__name__ == "Take"
    classes = np.argsort(after.args[1]) if is_reordered else np.arange(sum(sizes))
    return [
        Leaf(graph.producers[value], members.tolist())
        for value, members in zip(join.inputs, np.split(classes, np.cumsum(sizes)), strict=False)
    ]


def feature_extractor(graph: Trace, found: list[Leaf]) -> keras.Model:
    """A model that gives what the leaves read, side by side."""
    body = extract(graph, graph.input, [leaf.step.inputs[0] for leaf in found], "features")
    vectors = []
    for number, x in enumerate(body.outputs):
        kind = layers.GlobalAveragePooling2D if x.ndim == 4 else layers.Flatten
        # Keras's own choice of names might be taken by the model's layers.
        vectors.append(kind(name=f"leaf{number}_vector")(x))
    return keras.Model(body.inputs[0], layers.Concatenate(name="leaf_vectors")(vectors))


def _read(tree: keras.Model) -> tuple[Trace, list[Leaf]]:
    classifier, graph = find_classifier(tree), trace(tree)
    if len(found := leaves(graph, classifier)) > 1:
        return graph, found
    raise InputError(f"Model {tree.name!r} is not a tree from pcann_tf.split.")


def class_groups(model: keras.Model) -> list[list[int]]:
    """The class numbers of each leaf of a tree, or of each group as `split` would fix them now."""
    layer = find_classifier(model)
    if type(layer) not in STOCK_TYPES:
        return [leaf.classes for leaf in _read(model)[1]]
    classes = hardened(layer.output_assignment)
    return [np.flatnonzero(classes == number).tolist() for number in range(layer.num_groups)]


def hierarchy(graph: Trace, found: list[Leaf]) -> list[Any]:
    """The leaves' numbers, in lists that are nested as their branches fork."""
    paths = [set(graph.needed_for(leaf.step.inputs)) for leaf in found]
    sharers = {frozenset(n for n, path in enumerate(paths) if step in path) for step in graph.steps}

    def nest(numbers: frozenset[int]) -> list[Any]:
        children, left = [], set(numbers)
        while left:
            first = min(left)
            inner = [group for group in sharers if first in group and group < numbers]
            child = max(inner, key=len, default=frozenset([first]))
            children.append(nest(child) if len(child) > 1 else first)
            left -= child
        return children

    return nest(frozenset(range(len(found))))


def _forks(graph: Trace, found: list[Leaf]) -> Value | list[Value]:
    """The values that the branches read from the steps that they all share."""
    paths = [set(graph.needed_for(leaf.step.inputs)) for leaf in found]
    shared = set.intersection(*paths)
    own = set.union(*paths, (leaf.step for leaf in found)) - shared
    read = (value for step in graph.steps if step in own for value in step.inputs)
    forks = list(dict.fromkeys(value for value in read if graph.producers.get(value) not in own))
    return forks[0] if len(forks) == 1 else forks


def trunk(tree: keras.Model) -> keras.Model:
    """The layers that all the branches of a tree share, as a model of its own."""
    graph, found = _read(tree)
    return extract(graph, graph.input, _forks(graph, found), f"{tree.name}_trunk")


def branches(tree: keras.Model, with_trunk: bool = True) -> list[keras.Model]:
    """A model of its own for each leaf. It gives the logits of that leaf's `class_groups`.

    It takes the tree's input or, without the trunk, the output of `trunk(tree)`.
    """
    graph, found = _read(tree)
    inputs = graph.input if with_trunk else _forks(graph, found)
    return [
        extract(graph, inputs, leaf.step.output, f"{tree.name}_branch{number}")
        for number, leaf in enumerate(found)
    ]
