"""What `--loss` stands for: a loss, and whatever else its method does during a run."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import keras
import numpy as np

from pcann_tf import losses
from pcann_tf.data.dataset import Examples
from pcann_tf.models.cosine import with_cosine_classifier
from pcann_tf.training.meta_sampler import retrain_classifier

REWEIGHTING_STARTS = 0.8


@dataclass(frozen=True, eq=False)
class Criterion:
    loss: losses.CrossEntropy
    counts: np.ndarray

    def prepare(self, model: keras.Model) -> keras.Model:
        return model

    def batch(self, images: Any, labels: np.ndarray, progress: float, seed: Any) -> tuple[Any, ...]:
        """Images, a row of target probabilities for each, and a weight for each."""
        targets = np.equal.outer(labels, np.arange(len(self.counts))).astype(np.float32)
        return images, targets, np.ones(len(labels), np.float32)

    def finish(self, model: keras.Model, examples: Examples, seed: int) -> None:
        """Called once, after the last step."""


class _Mixing(Criterion):
    loss: losses.Mixup

    def batch(self, images: Any, labels: np.ndarray, progress: float, seed: Any) -> tuple[Any, ...]:
        images, targets, weights = super().batch(images, labels, progress, seed)
        return *self.loss.mix(images, targets, np.random.default_rng(seed)), weights


class _Margins(Criterion):
    def prepare(self, model: keras.Model) -> keras.Model:
        return with_cosine_classifier(model)

    def batch(self, images: Any, labels: np.ndarray, progress: float, seed: Any) -> tuple[Any, ...]:
        images, targets, weights = super().batch(images, labels, progress, seed)
        if progress >= REWEIGHTING_STARTS:
            weights *= losses.class_balanced_weights(self.counts.tolist())[labels]
        return images, targets, weights


class _MetaSampling(Criterion):
    def finish(self, model: keras.Model, examples: Examples, seed: int) -> None:
        retrain_classifier(model, examples, seed)


CRITERIA: dict[str, tuple[type[Criterion], Callable[..., losses.CrossEntropy]]] = {
    "ce": (Criterion, losses.CrossEntropy),
    "mixup": (_Mixing, losses.Mixup),
    "focal": (Criterion, losses.Focal),
    "cb_focal": (Criterion, losses.ClassBalancedFocal),
    "ldam": (_Margins, losses.LDAM),
    "balanced_softmax": (Criterion, losses.BalancedSoftmax),
    "balms": (_MetaSampling, losses.CrossEntropy),
}


def criterion_for(name: str, examples: Examples, label_smoothing: float) -> Criterion:
    kind, loss = CRITERIA[name]
    counts = np.bincount(examples.labels)
    needs = {"counts": counts.tolist()} if "counts" in getattr(loss, "arguments", ()) else {}
    return kind(loss(label_smoothing=label_smoothing, **needs), counts)
