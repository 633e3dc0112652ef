"""Losses for long-tailed data. Each takes logits, and class numbers or rows of probabilities."""

from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
from keras import ops


def class_balanced_weights(counts: Sequence[int], beta: float = 0.9999) -> np.ndarray:
    """The inverse of each class's effective number of examples (Cui et al. 2019), with mean 1."""
    inverse = (1 - beta) / (1 - beta ** np.asarray(counts, float))
    return inverse / inverse.mean()


def _checked(counts: Sequence[int]) -> list[int]:
    if np.ndim(counts) != 1 or len(counts) < 2 or min(counts) < 1:
        raise ValueError(f"counts needs a number from 1 up for each class; got {counts!r}.")
    return [int(count) for count in counts]


@keras.saving.register_keras_serializable("pcann_tf")
class CrossEntropy(keras.losses.Loss):
    """-log p of the true class. `label_smoothing` is the share of the target spread over all."""

    # The attributes that are also arguments.
    arguments: tuple[str, ...] = ()

    def __init__(self, label_smoothing: float = 0.0, **kwargs: Any) -> None:
        if not 0 <= label_smoothing < 1:
            raise ValueError(f"label_smoothing must be from 0 to below 1; got {label_smoothing}.")
        super().__init__(**kwargs)
        self.label_smoothing = label_smoothing

    def call(self, y_true: Any, y_pred: Any) -> Any:
        classes = y_pred.shape[-1]
        if len(y_true.shape) < len(y_pred.shape) or y_true.shape[-1] == 1:
            numbers = ops.reshape(ops.cast(y_true, "int32"), ops.shape(y_pred)[:-1])
            y_true = ops.one_hot(numbers, classes, dtype=y_pred.dtype)
        return self.of_targets(y_true, y_pred)

    def smoothed(self, targets: Any, prior: Any = None) -> Any:
        spread = 1 / targets.shape[-1] if prior is None else prior
        return targets * (1 - self.label_smoothing) + self.label_smoothing * spread

    def of_targets(self, targets: Any, logits: Any) -> Any:
        return ops.categorical_crossentropy(self.smoothed(targets), logits, from_logits=True)

    def get_config(self) -> dict[str, Any]:
        names = ("label_smoothing", *self.arguments)
        return super().get_config() | {name: getattr(self, name) for name in names}


@keras.saving.register_keras_serializable("pcann_tf")
class Mixup(CrossEntropy):
    """Cross-entropy for batches that have been through `mix` (Zhang et al. 2017)."""

    arguments = ("alpha",)

    def __init__(self, alpha: float = 1.0, **kwargs: Any) -> None:
        if not alpha > 0:
            raise ValueError(f"alpha must be above 0; got {alpha}.")
        super().__init__(**kwargs)
        self.alpha = alpha

    def mix(self, inputs: Any, targets: Any, rng: np.random.Generator) -> tuple[Any, Any]:
        """Blend a batch, and its one-hot targets, with a shuffled copy of itself."""
        share, order = float(rng.beta(self.alpha, self.alpha)), rng.permutation(len(targets))
        inputs, targets = (
            share * part + (1 - share) * ops.take(part, order, axis=0)
            for part in (ops.cast(inputs, "float32"), ops.cast(targets, "float32"))
        )
        return inputs, targets


@keras.saving.register_keras_serializable("pcann_tf")
class Focal(CrossEntropy):
    """-(1 - p)^gamma log p (Lin et al. 2017), which attends less to what is already right."""

    arguments: tuple[str, ...] = ("gamma",)

    def __init__(self, gamma: float = 1.0, **kwargs: Any) -> None:
        if not gamma >= 0:
            raise ValueError(f"gamma must be from 0 up; got {gamma}.")
        super().__init__(**kwargs)
        self.gamma = gamma

    def of_targets(self, targets: Any, logits: Any) -> Any:
        log_p = ops.log_softmax(logits)
        # The floor keeps the gradient finite where p is 1 and gamma is below 1.
        focus = ops.maximum(-ops.expm1(log_p), 1e-12) ** self.gamma
        return -ops.sum(self.smoothed(targets) * focus * log_p, axis=-1)


@keras.saving.register_keras_serializable("pcann_tf")
class ClassBalancedFocal(Focal):
    """The focal loss times `class_balanced_weights`. `counts` are the classes' training sizes."""

    arguments = ("counts", "beta", "gamma")

    def __init__(self, counts: Sequence[int], beta: float = 0.9999, **kwargs: Any) -> None:
        if not 0 <= beta < 1:
            raise ValueError(f"beta must be from 0 to below 1; got {beta}.")
        super().__init__(**kwargs)
        self.counts, self.beta = _checked(counts), beta

    def of_targets(self, targets: Any, logits: Any) -> Any:
        weights = class_balanced_weights(self.counts, self.beta).astype(self.dtype)
        return ops.sum(targets * weights, axis=-1) * super().of_targets(targets, logits)


@keras.saving.register_keras_serializable("pcann_tf")
class LDAM(CrossEntropy):
    """Cross-entropy with a wider margin for rarer classes (Cao et al. 2019).

    The logits must be `scale` times cosines, as from `pcann_tf.with_cosine_classifier`. For
    deferred re-weighting, give `class_balanced_weights` to `fit` in the last fifth of training.
    """

    arguments = ("counts", "max_margin", "scale")
    default_scale = 30.0

    def __init__(
        self,
        counts: Sequence[int],
        max_margin: float = 0.5,
        scale: float = default_scale,
        reduction: str | None = "mean_with_sample_weight",
        **kwargs: Any,
    ) -> None:
        super().__init__(reduction=reduction, **kwargs)
        self.counts, self.max_margin, self.scale = _checked(counts), max_margin, scale

    def of_targets(self, targets: Any, logits: Any) -> Any:
        margins = self.max_margin * (min(self.counts) / np.array(self.counts)) ** 0.25
        handicaps = targets * (self.scale * margins).astype(self.dtype)
        return super().of_targets(targets, logits - handicaps)


@keras.saving.register_keras_serializable("pcann_tf")
class BalancedSoftmax(CrossEntropy):
    """Cross-entropy on logits plus log class sizes (Ren et al. 2020). Predict without them."""

    arguments = ("counts",)

    def __init__(self, counts: Sequence[int], **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.counts = _checked(counts)

    def of_targets(self, targets: Any, logits: Any) -> Any:
        prior = (np.array(self.counts) / sum(self.counts)).astype(self.dtype)
        # Smoothing evenly would count the prior twice, and put the rarest class above the true one.
        smoothed = self.smoothed(targets, prior)
        return ops.categorical_crossentropy(smoothed, logits + np.log(prior), from_logits=True)
