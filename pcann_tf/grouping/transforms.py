"""`group` adds the machinery that learns groups; `mask` and `split` return stock layers."""

from collections.abc import Mapping
from typing import Any

import keras
import numpy as np
from keras import ops

from pcann_tf.errors import InputError, require_choice
from pcann_tf.graph.copying import (
    assign_by_name,
    copy_model,
    leaf_layers,
    live_config,
    weights_by_name,
)
from pcann_tf.graph.tracing import trace
from pcann_tf.grouping import partition
from pcann_tf.grouping.assignments import Assignments, hardened_ends
from pcann_tf.grouping.features import class_errors, class_means
from pcann_tf.grouping.flow import follow
from pcann_tf.grouping.planning import by_layer, find_classifier, plan
from pcann_tf.grouping.splitting import build_tree, stock_config
from pcann_tf.layers import GROUPED_TYPES, STOCK_TYPES, mixing_kernel
from pcann_tf.regularizers import (
    BalancedGroupRegularizer,
    DisjointGroupRegularizer,
    GroupWeightRegularizer,
)
from pcann_tf.settings import SEEDINGS


def _class_vectors(model: keras.Model, classifier: keras.Layer, data: Any, seeding: str) -> Any:
    if data is not None:
        return (class_errors if seeding == "errors" else class_means)(model, classifier, data)
    if seeding == "errors":
        raise InputError("Seeding from errors needs data to make them on.")
    kernel = ops.convert_to_numpy(mixing_kernel(classifier))
    return kernel.reshape(-1, kernel.shape[-1]).T


def group(
    model: keras.Model,
    groups: int | Mapping[str, int] = 2,
    start: str | None = None,
    data: Any = None,
    *,
    seeding: str = "similarity",
    view_bias: float | Mapping[str, float] = 0.0,
    weight_strength: float = GroupWeightRegularizer.default_strength,
    disjoint_strength: float = DisjointGroupRegularizer.default_strength,
    balanced_strength: float = BalancedGroupRegularizer.default_strength,
    seed: int = 0,
) -> keras.Model:
    """A copy of `model` that learns groups under ordinary `compile` and `fit`.

    Args:
        model: a Functional or Sequential classifier. It is left untouched.
        groups: the number of groups. For a hierarchy, a mapping from layer name to the number
            that holds from that layer on.
        start: the name of the first layer to split. The default is the first in `groups`, or
            the classifier.
        data: an `(x, y)` pair or batches of them. Classes are compared by their features on it;
            without it, by their weights in the classifier.
        seeding: "similarity" starts with similar classes together, and "errors" with those that
            the model confuses on `data`; "random" fixes random class groups, drawn from `seed`,
            as a control; "none" starts undecided, as the paper does.
        view_bias: the share, from 0 to 1, of the other groups' errors that a split layer withholds
            from each of its inputs. Or a mapping from layer name to the share from that layer on.
        weight_strength, disjoint_strength, balanced_strength: the coefficients of equation 4.
    """
    require_choice("seeding", seeding, (*SEEDINGS, "random"))
    flow = plan(model, groups, start)
    # Keras sums penalties, where equation 4 takes their means.
    blocks = len(flow.block_counts())
    assignments = Assignments(
        flow,
        [
            DisjointGroupRegularizer(disjoint_strength / blocks),
            BalancedGroupRegularizer(balanced_strength / blocks),
        ],
    )
    layers, biases = {}, by_layer(model, flow, view_bias or 0.0)
    for step, count in flow.layers.items():
        inputs, outputs = flow.ends(step)
        layers[step.layer] = GROUPED_TYPES[type(step.layer)](
            # A frozen kernel could not move its weight into the blocks.
            **live_config(step.layer) | {"trainable": True},
            input_assignment=assignments.of(inputs, count, "input_assignment"),
            output_assignment=assignments.of(outputs, count, "output_assignment"),
            group_regularizer=GroupWeightRegularizer(weight_strength / len(flow.layers)),
            view_bias=biases[step],
        )

    classifier = list(layers)[-1]
    classes = layers[classifier].output_assignment
    if seeding == "random":
        assignments.seed(partition.random_classes(classes.units, classes.num_groups, seed))
        classes.trainable = False
    elif seeding != "none":
        vectors = _class_vectors(model, classifier, data, seeding)
        assignments.seed(partition.similar_classes(vectors, *set(flow.layers.values())))

    grouped = copy_model(model, layers)
    for original, layer in layers.items():
        assign_by_name(layer, weights_by_name(original))
    return grouped


def grouped_classifier(grouped: keras.Model) -> keras.Layer:
    layer = find_classifier(grouped)
    if type(layer) not in STOCK_TYPES:
        raise InputError(
            f"The classifier of {grouped.name!r} must be a grouped layer, as in a model from "
            "pcann_tf.group."
        )
    return layer


def _between_groups(layer: keras.Layer) -> tuple[keras.Variable, np.ndarray]:
    """A grouped layer's mixing weights, and which of them join two groups."""
    inputs, outputs = hardened_ends(layer)
    rows = np.repeat(inputs, getattr(layer, "depth_multiplier", 1))
    kernel = layer.pointwise_kernel if hasattr(layer, "pointwise_kernel") else layer.kernel
    return kernel, rows[:, None] != outputs


def fade(grouped: keras.Model, share: float) -> None:
    """Take a share of each weight between groups away, in place."""
    for layer in leaf_layers(grouped):
        if type(layer) in STOCK_TYPES:
            kernel, is_between = _between_groups(layer)
            kernel.assign(kernel * np.where(is_between, 1 - share, 1).astype(kernel.dtype))


def mask(grouped: keras.Model) -> keras.Model:
    """The original architecture, with the weights between groups set to zero."""
    grouped_classifier(grouped)
    layers = {
        layer: STOCK_TYPES[type(layer)].from_config(stock_config(layer))
        for layer in leaf_layers(grouped)
        if type(layer) in STOCK_TYPES
    }
    dense = copy_model(grouped, layers)
    for layer, plain in layers.items():
        kernel, is_between = _between_groups(layer)
        assign_by_name(plain, weights_by_name(layer) | {kernel.name: kernel.numpy() * ~is_between})
    return dense


def split(grouped: keras.Model) -> keras.Model:
    """The same function as `mask(grouped)`, with a narrower layer for each branch."""
    grouped_classifier(grouped)
    graph = trace(grouped)
    layers = {
        step: step.layer.num_groups for step in graph.steps if type(step.layer) in STOCK_TYPES
    }
    return build_tree(graph, follow(graph, layers))
