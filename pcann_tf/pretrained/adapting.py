"""A trained network as a flat classifier of stock layers, from raw pixels to the data's logits."""

from dataclasses import replace
from typing import Any

import keras
import numpy as np
from keras import layers
from sklearn.linear_model import RidgeCV

from pcann_tf.data import subsets
from pcann_tf.data.dataset import Dataset
from pcann_tf.errors import InputError, first_line
from pcann_tf.graph.building import Builder, call_with_weights, taken
from pcann_tf.graph.copying import copy_weights, is_stock, live_config, weights_by_name
from pcann_tf.graph.tracing import Step, Trace, Value, trace, values_in
from pcann_tf.grouping import trees
from pcann_tf.grouping.planning import find_classifier
from pcann_tf.inference import Classifier
from pcann_tf.pretrained.sources import Source

CLASSIFIER = "classifier"
PROBE_EXAMPLES = 2000
# The probe fits 0 and 1; this turns its scores into logits of a fair confidence.
PROBE_LOGIT_SCALE = 6.0
# Keras's default of 0.99 would leave a short run with stale statistics.
MAX_MOMENTUM = 0.9
SQUASHING = ("softmax", "log_softmax", "sigmoid")
SQUASHING_OPERATIONS = ("Softmax", "LogSoftmax", "Sigmoid")

Weights = dict[str, np.ndarray]


def _trace(source: Source, size: tuple[int, ...]) -> Trace:
    _, *own_size, channels = source.network.inputs[0].shape
    try:
        return trace(source.network, (*size, channels))
    except ValueError as error:
        raise InputError(
            f"{source.name} cannot take images of {size}; its own size is {tuple(own_size)}. "
            f"Change --image_size. ({first_line(error)})"
        ) from error


def _old_head(source: Source, graph: Trace) -> tuple[list[Value], Weights | None]:
    """What feeds the network's classifier and, if its classes are known, its weights as one layer.

    A tree's leaves become the blocks of that layer.
    """
    (output,) = values_in(graph.output)
    if len(output.shape) == 4:
        return [output], None  # a backbone, which has no classifier
    classifier = find_classifier(source.network)
    leaves = trees.leaves(graph, classifier)
    features: list[Value] = []
    rows = []
    for leaf in leaves:
        value = leaf.step.inputs[0]
        indices = taken(graph.producers.get(value)) if len(leaves) > 1 else None
        value = value if indices is None else graph.producers[value].inputs[0]
        features += [] if value in features else [value]
        offset = sum(other.shape[-1] for other in features[: features.index(value)])
        rows.append(offset + (np.arange(value.shape[-1]) if indices is None else indices))
    if source.classes is None:
        return features, None
    kernel = np.zeros((sum(value.shape[-1] for value in features), len(source.classes)))
    bias = np.zeros(len(source.classes))
    for leaf, indices in zip(leaves, rows, strict=True):
        weights = weights_by_name(leaf.step.layer)
        kernel[np.ix_(indices, leaf.classes)] = weights["kernel"]
        bias[leaf.classes] = weights.get("bias", 0)
    return features, {"kernel": kernel, "bias": bias}


def _preprocess(source: Source, images: Any, builder: Builder) -> Any:
    assert source.preprocessing is not None
    how = source.preprocessing.between(images.shape[-1], source.network.inputs[0].shape[-1])
    if how.changes_nothing:
        return images
    layer = layers.Conv2D(len(how.offset), 1, trainable=False, name=builder.name("preprocess"))
    return call_with_weights(layer, images, {"kernel": how.matrix[None, None], "bias": how.offset})


def _without_squashing(step: Step) -> Step:
    """The step, less any softmax or sigmoid in it."""
    layer = step.layer
    if type(layer).__name__ in SQUASHING_OPERATIONS:
        return Step(layers.Identity(name=layer.name), (step.inputs[0],), {}, step.output)
    if getattr(getattr(layer, "activation", None), "__name__", "") not in SQUASHING:
        return step
    linear = type(layer).from_config(live_config(layer) | {"activation": "linear"})
    linear.build(step.inputs[0].shape)
    copy_weights(layer, linear)
    return replace(step, layer=linear)


def pixels_to_logits(source: Source, size: tuple[int, ...]) -> keras.Model:
    """A flat copy that computes what the network does, from raw pixels up to its logits."""
    graph, builder = _trace(source, size), Builder()
    classifier = find_classifier(source.network)
    last = max(number for number, step in enumerate(graph.steps) if step.layer is classifier)
    (pixels,), (output,) = values_in(graph.input), values_in(graph.output)
    images = keras.Input(pixels.shape[1:], name=builder.name("images"))
    builder.tensors[pixels] = _preprocess(source, images, builder)
    builder.run([*graph.steps[:last], *map(_without_squashing, graph.steps[last:])])
    logits = builder.get(output)
    if logits.shape[1:] == (1,):  # the second class's odds, as for a sigmoid
        join = keras.layers.Concatenate(name=builder.name("odds"))
        logits = join([keras.ops.zeros_like(logits), logits])
    return keras.Model(images, logits)


def _probe(extractor: keras.Model, dataset: Dataset) -> Weights:
    """A classifier fitted to the frozen features. A random one would wreck them as it learns."""
    classes = len(dataset.classes)
    sizes = np.full(classes, max(PROBE_EXAMPLES // classes, 2))
    sample = subsets.subset(dataset.train, sizes, seed=0)
    features = Classifier(extractor).logits(sample.images).astype(np.float64)
    spread = features.var(axis=0).sum() + 1e-12
    ridge = RidgeCV(spread * np.logspace(-2, 2, 9)).fit(features, np.eye(classes)[sample.labels])
    return {
        "kernel": PROBE_LOGIT_SCALE * ridge.coef_.T,
        "bias": PROBE_LOGIT_SCALE * ridge.intercept_,
    }


def classifier_for(source: Source, dataset: Dataset, keep_statistics: bool = True) -> keras.Model:
    """New statistics would shift every feature, which a few images then cannot put right."""
    graph = _trace(source, dataset.image_shape[:2])
    features, old_weights = _old_head(source, graph)
    steps = graph.needed_for(features)
    for layer in (step.layer for step in steps):
        if not is_stock(layer) or isinstance(layer, layers.Lambda):
            raise InputError(
                f"{source.name} has a {type(layer).__name__} layer, {layer.name!r}, and a saved "
                "model may hold only stock Keras layers. Choose another --arch."
            )

    builder = Builder()
    images = keras.Input(dataset.image_shape, name=builder.name("images"))
    builder.tensors[values_in(graph.input)[0]] = _preprocess(source, images, builder)
    head = layers.Dense(len(dataset.classes), name=builder.name(CLASSIFIER))
    builder.run(steps)
    x, *others = builder.get(features)
    if others:
        x = layers.Concatenate(name=builder.name("features"))([x, *others])
    if x.ndim > 2:
        pool = layers.GlobalAveragePooling2D if x.ndim == 4 else layers.Flatten
        x = pool(name=builder.name("features"))(x)

    if old_weights and source.classes and set(source.classes) == set(dataset.classes):
        order = [source.classes.index(name) for name in dataset.classes]
        weights = {name: array[..., order] for name, array in old_weights.items()}
    else:
        weights = _probe(keras.Model(images, x), dataset)
    model = keras.Model(images, call_with_weights(head, x, weights), name="fine_tuned")
    for layer in model.layers:
        if isinstance(layer, layers.BatchNormalization):
            layer.momentum = min(layer.momentum, MAX_MOMENTUM)
            layer.trainable = layer.trainable and not keep_statistics
    return model
