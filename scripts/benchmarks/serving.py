"""Predictions a second, of trees and of exports."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import pcann_tf
from benchmarks.options import DATA, MODEL, STEPS
from benchmarks.timing import Results, median_seconds, untrained
from pcann_tf.data.dataset import Dataset

SERVING_BATCHES = (1, 64)


def in_tf_function(model: Any) -> Callable[[Any], Any]:
    import tensorflow as tf

    return tf.function(lambda images: model(images, training=False), autograph=False)


def rates(predictors: dict[str, Callable[[Any], Any]], dataset: Dataset) -> Results:
    """Images a second for each predictor, at each batch size."""
    results = {}
    for size in SERVING_BATCHES:
        images = dataset.test.images[:size].astype("float32")
        # Several calls in a row, as a busy server makes them.
        count = max(16 // size, 1)

        def burst(predict: Callable[[Any], Any], images: Any = images, count: int = count) -> None:
            for _ in range(count):
                predict(images)

        calls = {name: partial(burst, predict) for name, predict in predictors.items()}
        seconds = median_seconds(calls, max(STEPS.value // 3, 2))
        results[f"batch_{size}"] = {name: count * size / value for name, value in seconds.items()}
    return results


def time_split(dataset: Dataset) -> Results:
    """The zoo's network and its deep tree, and two untrained ways to the same saving."""
    from pcann_tf.graph.tracing import multiply_adds
    from pcann_tf.grouping.planning import groups_by_stage

    whole = pcann_tf.zoo.load("cifar100-baseline")
    models = {
        "whole": whole,
        "2,2,2": pcann_tf.zoo.load("cifar100-pcann-deep"),
        "narrowed": untrained("fast-50", dataset),
        "2,4,4": pcann_tf.split(pcann_tf.group(whole, groups_by_stage(whole, [2, 4, 4]))),
    }
    return {
        "weights": {name: model.count_params() for name, model in models.items()},
        "multiply_adds": {name: multiply_adds(model) for name, model in models.items()},
        **rates({name: in_tf_function(model) for name, model in models.items()}, dataset),
    }


def time_exports(dataset: Dataset, folder: Path) -> Results:
    import tensorflow as tf

    export, find = partial(pcann_tf.export, MODEL.value), pcann_tf.zoo.find
    served = tf.saved_model.load(export("serving", folder / "serving").path)
    int8 = export("litert", folder / "int8.tflite", int8=True, data=DATA.value)
    predictors = {
        "wrn_16_8": in_tf_function(untrained("wrn-16-8", dataset)),
        "keras": in_tf_function(find(MODEL.value).load()),
        "serving": lambda x: served.signatures["serving_default"](images=x)["probabilities"],
        "litert_float32": find(export("litert", folder / "float.tflite").path).classifier().forward,
        "litert_int8": find(int8.path).classifier().forward,
    }
    images = dataset.test.images[:256].astype("float32")
    gap = predictors["serving"](images) - tf.nn.softmax(predictors["keras"](images))
    return {
        "largest_serving_difference": float(np.abs(gap).max()),
        "int8": int8.card.metrics,
        **rates(predictors, dataset),
    }
