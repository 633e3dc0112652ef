"""Accuracy on the frequent and the rare classes of long-tailed training data."""

from collections.abc import Sequence

import numpy as np

# By training images in a class, as in Liu et al. (2019): over 100, 20 to 100, and under 20.
BANDS = {"many": (101, np.inf), "medium": (20, 100), "few": (0, 19)}
UNEVEN_RATIO = 2


def bands(counts: Sequence[int]) -> dict[str, np.ndarray]:
    """The class numbers of each band that has any. Classes of much the same size get no bands."""
    sizes = np.asarray(counts)
    if sizes.max() < UNEVEN_RATIO * sizes.min():
        return {}
    found = {name: (low <= sizes) & (sizes <= high) for name, (low, high) in BANDS.items()}
    return {name: np.flatnonzero(inside) for name, inside in found.items() if inside.any()}


def tail_metrics(
    counts: Sequence[int], labels: np.ndarray, correct: np.ndarray
) -> dict[str, float]:
    """Means over classes, for all of them and for each band."""
    groups = {f"{name}_shot_accuracy": members for name, members in bands(counts).items()}
    groups = {"balanced_accuracy": np.arange(len(counts))} | groups if groups else {}
    scores = {int(number): correct[labels == number].mean() for number in np.unique(labels)}
    found = {key: [scores[n] for n in members if n in scores] for key, members in groups.items()}
    return {key: float(np.mean(values)) for key, values in found.items() if values}
