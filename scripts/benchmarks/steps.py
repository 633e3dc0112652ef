"""Single training steps."""

import itertools
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

import pcann_tf
from benchmarks.options import STEPS
from benchmarks.timing import Results, median_seconds, untrained
from pcann_tf import runtime
from pcann_tf.data.dataset import Dataset
from pcann_tf.settings import Settings
from pcann_tf.training.recipes import Recipe, fast, long_tail


def one_step(
    model: Any, recipe: Recipe, engine: Any, settings: Settings, dataset: Dataset, batch: Any
) -> Callable[[], Any]:
    from pcann_tf.training.criteria import criterion_for
    from pcann_tf.training.optimizers import OPTIMIZERS
    from pcann_tf.training.step import Learner, classification

    optimizer = OPTIMIZERS[recipe.optimizer](**recipe.optimizer_options)
    criterion, (images, labels) = criterion_for("ce", dataset.train, recipe.label_smoothing), batch
    score = classification(criterion.loss)
    learner = Learner(model, optimizer, tuple(images.shape), score, engine, settings)
    return partial(learner.learn, 0, 0, 1e-4, *criterion.batch(images, labels, 0.0, 0))


def time_rules(dataset: Dataset) -> Results:
    """Milliseconds for a step of each learning rule, with 20 sweeps and batches of 128."""
    from pcann_tf.training.step import engine_for

    variants = {
        "backprop": Settings(),
        "fixed_pred": Settings(learning_rule="fixed_pred"),
        "fixed_pred_iterated": Settings(learning_rule="fixed_pred", iterate=True),
        "strict": Settings(learning_rule="strict"),
    }
    recipe, hardware, results = long_tail(Settings(), dataset), runtime.describe_hardware(), {}
    sample = dataset.train.take(np.arange(recipe.batch_size))
    batch = (sample.images[:].astype("float32"), sample.labels)
    for arch in ("mlp", "cnn"):
        calls = {}
        for name, settings in variants.items():
            model = untrained(arch, dataset)
            engine = engine_for(model, np.inf, settings, hardware)
            calls[name] = one_step(model, recipe, engine, settings, dataset, batch)
        seconds = median_seconds(calls, max(STEPS.value // 3, 2))
        results[arch] = {name: 1000 * value for name, value in seconds.items()}
    return results


def time_steps(dataset: Dataset) -> Results:
    """The default network's step, plain and grouped, at the image size of the grouping phase."""
    from pcann_tf.data.batches import Batches
    from pcann_tf.graph.copying import copy_model
    from pcann_tf.training.step import Engine, choose_engine, reserve_memory

    recipe = fast(Settings(), dataset)
    grouping = next(phase for phase in recipe.phases if phase.form == "grouped")
    height, width = (round(side * grouping.scale) for side in dataset.image_shape[:2])
    batches = Batches(dataset.train, recipe.batch_size, grouping.augmentation, seed=0)
    images, labels = batches.get(0, (height, width))

    def stepper(engine: Engine, grouped: bool = False) -> Callable[[], Any]:
        model = copy_model(untrained(recipe.arch, dataset), dtype=engine.dtype_policy)
        model = pcann_tf.group(model) if grouped else model
        return one_step(model, recipe, engine, Settings(), dataset, (images, labels))

    hardware = runtime.describe_hardware()
    default = choose_engine(Settings(), hardware, work=np.inf)
    reserve_memory(untrained(recipe.arch, dataset), recipe.batch_size)  # as a run does
    calls = {"plain": stepper(default), "grouped": stepper(default, grouped=True)}
    steps = itertools.count()
    calls["input_pipeline"] = lambda: float(batches.get(next(steps), (height, width))[1][0])
    has_bfloat16 = any("bf16" in name for name in hardware["vector_instructions"])
    for precision in ("float32", "bfloat16")[: 1 + has_bfloat16]:
        calls[f"stock_{precision}"] = stepper(Engine(precision, xla=False, winograd=False))
    seconds = median_seconds(calls, STEPS.value)
    return {
        "images_per_second": {name: recipe.batch_size / value for name, value in seconds.items()},
        "grouping_overhead": seconds["grouped"] / seconds["plain"] - 1,
        "input_share": seconds["input_pipeline"] / seconds["plain"],
    }
