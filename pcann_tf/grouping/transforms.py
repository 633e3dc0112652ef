"""`group` adds the machinery that learns groups; `mask` and `split` return stock layers."""

from collections.abc import Mapping
from numbers import Integral
from typing import Any

import keras
import numpy as np
from keras import ops

from pcann_tf.errors import InputError, require_choice
from pcann_tf.graph import copy_model, is_graph, leaf_layers, live_config
from pcann_tf.grouping import partition
from pcann_tf.grouping.features import class_means
from pcann_tf.layers import GROUPED_TYPES, GROUPING_PARTS, GroupAssignment
from pcann_tf.regularizers import (
    BalancedGroupRegularizer,
    DisjointGroupRegularizer,
    GroupWeightRegularizer,
)

SEEDINGS = ("similarity", "random", "none")
# A seeded unit starts with these odds for its group: firm, yet free to move.
SEED_ODDS = 20.0
STOCK_TYPES = {grouped: stock for stock, grouped in GROUPED_TYPES.items()}


def find_classifier(model: keras.Model) -> keras.Layer:
    """The last layer that holds a matrix of weights."""
    if not is_graph(model) or len(model.outputs) != 1:
        raise InputError(
            "Expected a Functional model, or a Sequential one that starts with keras.Input, with "
            f"one output; got {model!r}."
        )
    candidates = [
        layer
        for layer in leaf_layers(model)
        if any(weight.ndim > 1 and weight.name != "logits" for weight in layer.weights)
    ]
    if not candidates:
        raise InputError(f"Model {model.name!r} has no Dense or Conv2D classifier.")
    return candidates[-1]


def group_count(classifier: keras.Layer, groups: Any, start: str | None = None) -> int:
    if type(classifier) not in GROUPED_TYPES or getattr(classifier, "groups", 1) != 1:
        raise InputError(
            f"The classifier must be a plain Dense or Conv2D layer; {classifier.name!r} is a "
            f"{type(classifier).__name__}."
        )
    counts = groups if isinstance(groups, Mapping) else {classifier.name: groups}
    if start not in (None, classifier.name) or list(counts) != [classifier.name]:
        raise InputError(
            f"Only the classifier, {classifier.name!r}, can be split; got start={start!r} and "
            f"groups={groups!r}."
        )
    count = counts[classifier.name]
    if not isinstance(count, Integral) or int(count) < 1:
        raise InputError(f"groups must be a whole number from 1 up; got {count!r}.")
    *_, features, classes = classifier.kernel.shape
    for units, what in ((classes, "classes"), (features, "features")):
        if int(count) > units:
            raise InputError(f"Cannot make {count} groups from {units} {what}.")
    return int(count)


def _seed(assignment: GroupAssignment, members: np.ndarray) -> None:
    lead = np.log(SEED_ODDS * max(assignment.num_groups - 1, 1))
    assignment.logits.assign(lead * np.eye(assignment.num_groups)[:, members])


def group(
    model: keras.Model,
    groups: int | Mapping[str, int] = 2,
    start: str | None = None,
    data: Any = None,
    *,
    seeding: str = "similarity",
    weight_strength: float = GroupWeightRegularizer.default_strength,
    disjoint_strength: float = DisjointGroupRegularizer.default_strength,
    balanced_strength: float = BalancedGroupRegularizer.default_strength,
    seed: int = 0,
) -> keras.Model:
    """A copy of `model` that learns groups under ordinary `compile` and `fit`.

    Args:
        model: a Functional or Sequential classifier. It is left untouched.
        groups: the number of groups, or a mapping from the classifier's name to that number.
        start: the first layer to split, which must be the classifier (the default).
        data: an `(x, y)` pair or batches of them. Classes are compared by their features on it;
            without it, by their weights in the classifier.
        seeding: "similarity" starts with similar classes together; "random" fixes random class
            groups, drawn from `seed`, as a control; "none" starts undecided, as the paper does.
        weight_strength, disjoint_strength, balanced_strength: the coefficients of equation 4.
    """
    require_choice("seeding", seeding, SEEDINGS)
    classifier = find_classifier(model)
    count = group_count(classifier, groups, start)
    *_, width, classes = classifier.kernel.shape
    if classes not in model.outputs[0].shape[1:]:
        raise InputError(
            f"{classifier.name!r} gives only {classes} of the model's outputs. A model that is "
            "already split, or has several heads, cannot be grouped."
        )
    # Halved, because equation 4 takes the mean over the two assignments.
    penalties = [
        DisjointGroupRegularizer(disjoint_strength / 2),
        BalancedGroupRegularizer(balanced_strength / 2),
    ]
    p = GroupAssignment(width, count, penalties, name="input_assignment")
    q = GroupAssignment(classes, count, penalties, name="output_assignment")
    if seeding != "none":
        kernel = classifier.get_weights()[0].reshape(-1, width, classes).astype(np.float64)
        if seeding == "random":
            members = partition.random_classes(classes, count, seed)
            q.trainable = False
        elif data is None:
            members = partition.similar_classes(kernel.reshape(-1, classes).T, count)
        else:
            members = partition.similar_classes(class_means(model, classifier, data), count)
        _seed(q, members)
        _seed(p, partition.following_features((kernel**2).mean(axis=0), members))

    layer = GROUPED_TYPES[type(classifier)](
        **live_config(classifier),
        input_assignment=p,
        output_assignment=q,
        group_regularizer=GroupWeightRegularizer(weight_strength),
    )
    grouped = copy_model(model, {classifier: layer})
    layer.set_weights(classifier.get_weights() + p.get_weights() + q.get_weights())
    return grouped


def hard_groups(grouped: keras.Model) -> tuple[keras.Layer, np.ndarray, np.ndarray]:
    """The grouped classifier, and the group of each of its features and classes."""
    layer = find_classifier(grouped)
    if [item for item in leaf_layers(grouped) if type(item) in STOCK_TYPES] != [layer]:
        raise InputError(
            f"The classifier of {grouped.name!r} must be its one grouped layer, as in a model "
            "from pcann_tf.group."
        )
    features, classes = (
        partition.harden(assignment.get_weights()[0])
        for assignment in (layer.input_assignment, layer.output_assignment)
    )
    return layer, features, classes


def class_groups(grouped: keras.Model) -> list[list[int]]:
    """The class numbers of each group, as `mask` and `split` would fix them now."""
    layer, _, classes = hard_groups(grouped)
    return [np.flatnonzero(classes == number).tolist() for number in range(layer.num_groups)]


def _stock_config(layer: keras.Layer) -> dict[str, Any]:
    dropped = ("num_groups", *GROUPING_PARTS)
    return {key: value for key, value in live_config(layer).items() if key not in dropped}


def _kernel_and_bias(layer: keras.Layer) -> list[np.ndarray]:
    return layer.get_weights()[: 1 + layer.use_bias]


def mask(grouped: keras.Model) -> keras.Model:
    """The original architecture, with the weights between groups set to zero."""
    layer, features, classes = hard_groups(grouped)
    plain = STOCK_TYPES[type(layer)].from_config(_stock_config(layer))
    dense = copy_model(grouped, {layer: plain})
    kernel, *bias = _kernel_and_bias(layer)
    plain.set_weights([kernel * (features[:, None] == classes), *bias])
    return dense


def split(grouped: keras.Model) -> keras.Model:
    """The same function as `mask(grouped)`, with a smaller classifier for each group."""
    layer, features, classes = hard_groups(grouped)
    # An initializer may hold one value for each class, which would not fit a branch.
    config = _stock_config(layer) | {
        "kernel_initializer": "glorot_uniform",
        "bias_initializer": "zeros",
    }
    size_key = "units" if "units" in config else "filters"
    axis = 1 if config.get("data_format") == "channels_first" else -1
    kernel, *bias = _kernel_and_bias(layer)

    def branch(x: Any, number: int) -> Any:
        rows, columns = np.flatnonzero(features == number), np.flatnonzero(classes == number)
        changes = {size_key: len(columns), "activation": None, "name": f"{layer.name}_{number}"}
        leaf = STOCK_TYPES[type(layer)].from_config(config | changes)
        y = leaf(ops.take(x, rows.tolist(), axis=axis))
        leaf.set_weights([kernel[..., rows, :][..., columns], *(part[columns] for part in bias)])
        return y

    def tree(x: Any, **_: Any) -> Any:
        join = keras.layers.Concatenate(axis, name=f"{layer.name}_join", dtype=layer.dtype_policy)
        joined = join([branch(x, number) for number in range(layer.num_groups)])
        y = ops.take(joined, np.argsort(np.argsort(classes, kind="stable")).tolist(), axis=axis)
        # After the join, so that a softmax spans all the branches.
        return keras.layers.Activation(layer.activation, name=layer.name, dtype=layer.dtype_policy)(
            y
        )

    return copy_model(grouped, {layer: tree})
