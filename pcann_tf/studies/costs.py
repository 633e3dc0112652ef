"""How long runs will take on this machine. Reading their data also checks it, before any starts."""

import functools
import time
from dataclasses import replace
from typing import Any

import numpy as np

from pcann_tf import models
from pcann_tf.data import loading
from pcann_tf.data.dataset import Dataset
from pcann_tf.data.images import Size
from pcann_tf.pretrained.sources import open_source
from pcann_tf.protocols import class_splits
from pcann_tf.protocols.command import with_usual_size
from pcann_tf.protocols.settings import FewShotSettings, IncrementalSettings
from pcann_tf.runtime import start_tensorflow
from pcann_tf.settings import DataSettings, Settings
from pcann_tf.studies.runs import COMMANDS, Run
from pcann_tf.training.recipes import recipe_for

# In the multiply-adds of a large matrix product: what one of the network's costs in training, and
# what a step costs for each weight.
TRAINING_COST, WEIGHT_COST = 2.0, 100
# A sweep of predictive coding, as a share of a training step.
SWEEP_COST = 0.5
# Starting, compiling and saving.
FIXED_COST = 1e12
EVALUATED_IMAGES = 50_000
READING = ("data", "domain", "label", "image_size", "skip_unreadable", "shortcut")


def _product_rate() -> float:
    """Under XLA, as in training. TensorFlow's own product can be little more than half as fast."""
    import tensorflow as tf

    side, times = 1024, []
    matrix = tf.ones((side, side))
    product = tf.function(lambda x: x @ x, jit_compile=True, autograph=False)
    for _ in range(6):
        started = time.perf_counter()
        product(matrix).numpy()
        times.append(time.perf_counter() - started)
    return side**3 / min(times)


def _size_of(model: Any, shape: tuple[int, ...]) -> tuple[int, int]:
    from pcann_tf.graph.tracing import multiply_adds

    return multiply_adds(model, shape), model.count_params()


def _training(size: tuple[int, int], images: float, steps: float, settings: Any) -> float:
    sweeps = 1 + SWEEP_COST * settings.sweeps * settings.iterates
    return TRAINING_COST * size[0] * images * sweeps + WEIGHT_COST * size[1] * steps


class Estimator:
    """Each data set is read once, and each network built once."""

    def __init__(self) -> None:
        self._datasets: dict[Any, Dataset] = {}
        self._sizes: dict[Any, tuple[int, int]] = {}
        self._source = functools.cache(open_source)
        self._classes = functools.cache(loading.read_classes)

    def _read(self, settings: DataSettings, size: Size | None = None) -> Dataset:
        key = (size, *(getattr(settings, name) for name in READING))
        if key not in self._datasets:
            self._datasets[key] = loading.read(settings, size)
        return loading.divide(self._datasets[key], settings)

    def _built_in(self, arch: str, dataset: Dataset) -> tuple[int, int]:
        key = (arch, dataset.image_shape, len(dataset.classes))
        if key not in self._sizes:
            start_tensorflow()
            self._sizes[key] = _size_of(models.build(*key), dataset.image_shape)
        return self._sizes[key]

    def _train(self, settings: Settings) -> tuple[float, int]:
        source = None
        if settings.is_pretrained:
            names = ("arch", "image_size", "preprocessing")
            source = self._source(Settings(**{name: getattr(settings, name) for name in names}))
        dataset = self._read(settings, source.image_size(settings.image_size) if source else None)
        recipe = recipe_for(replace(settings, mirror="no"), dataset)
        if source:
            shape = (*dataset.image_shape[:2], source.network.inputs[0].shape[-1])
            size = _size_of(source.network, shape)
        else:
            size = self._built_in(recipe.arch, dataset)
        scales, shares = zip(*((p.scale**2, p.share) for p in recipe.phases), strict=True)
        seen = recipe.epochs * len(dataset.train)
        scored = len(dataset.test) + recipe.epochs * len(dataset.validation or ())
        images = seen * float(np.average(scales, weights=shares)) + scored / 2
        return _training(size, images, seen / recipe.batch_size, settings), size[0]

    def _incremental(self, settings: IncrementalSettings) -> tuple[float, int]:
        dataset = self._read(settings)
        class_splits.into_tasks(dataset, settings.tasks)
        start_tensorflow()
        from pcann_tf.protocols.incremental import BATCH_SIZE, arch_for

        size = self._built_in(arch_for(settings, dataset), dataset)
        images = settings.epochs * len(dataset.train) * (1 + settings.joint)
        return _training(size, images, images / BATCH_SIZE, settings), size[0]

    def _fewshot(self, settings: FewShotSettings) -> tuple[float, int]:
        reading = with_usual_size(settings, loading.is_omniglot(settings.data)).data_settings
        dataset, _ = self._classes(replace(reading, seed=0))
        start_tensorflow()
        from pcann_tf.models.chains import encoder
        from pcann_tf.protocols.fewshot import TRAINING_QUERIES

        size = _size_of(encoder(dataset.image_shape), dataset.image_shape)
        steps = settings.epochs * settings.episodes
        ways = min(settings.train_ways, len(dataset.classes))
        images = steps * ways * (settings.shots + TRAINING_QUERIES)
        return _training(size, images, steps, settings), size[0]

    @functools.cached_property
    def _rate(self) -> float:
        return _product_rate()

    def seconds(self, run: Run) -> float:
        settings = COMMANDS[run.command](**run.settings)
        work, forward = getattr(self, f"_{run.command}")(settings)
        for options in run.evaluations.values():
            for data in options.get("ood_data", []):
                loading.settings_for(None, data)
            work += FIXED_COST + EVALUATED_IMAGES * forward
        return (FIXED_COST + work) / self._rate
