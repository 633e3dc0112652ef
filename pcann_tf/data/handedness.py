"""Whether a mirror image still belongs to its class: true of most photos, false of writing."""

import numpy as np

from pcann_tf.data import subsets
from pcann_tf.data.dataset import Dataset, Examples

MAX_HANDEDNESS = 0.15
GRID = 4
SAMPLE_SIZE = 5000


def _edge_layout(image: np.ndarray) -> np.ndarray:
    """Edge directions on a coarse grid, which ignore colour and whether ink is dark or light."""
    grey = np.pad(image.mean(axis=-1, dtype=np.float32), 1, mode="edge")
    across, down = grey[1:-1, 2:] - grey[1:-1, :-2], grey[2:, 1:-1] - grey[:-2, 1:-1]
    tensor = np.stack([across**2, down**2, 2 * across * down]) / (np.hypot(across, down) + 1e-6)
    rows, columns = (
        np.maximum(1 - GRID * np.abs(_centres(GRID)[:, None] - _centres(size)), 0)
        for size in across.shape
    )
    layout = (rows @ tensor @ columns.T).ravel()
    return layout / (np.linalg.norm(layout) + 1e-6)


def _centres(count: int) -> np.ndarray:
    return (np.arange(count) + 0.5) / count


def _class_signal(features: np.ndarray, labels: np.ndarray) -> float:
    """The classes' mean squared distance from zero, less what sampling noise adds to it."""
    members = [features[labels == number] for number in np.unique(labels)]
    signals = [
        (rows.mean(axis=0) ** 2 - rows.var(axis=0, ddof=1) / len(rows)).sum()
        for rows in members
        if len(rows) > 1
    ]
    return float(np.mean(signals)) if signals else 0.0


def handedness(examples: Examples) -> float:
    """The share of what marks the classes that a mirror reverses, from 0 to 1."""
    plain = np.stack([_edge_layout(image) for image in examples.images])
    mirrored = np.stack([_edge_layout(image[:, ::-1]) for image in examples.images])
    even, odd = plain + mirrored, plain - mirrored
    kept = max(_class_signal(even - even.mean(axis=0), examples.labels), 0)
    reversed_ = max(_class_signal(odd, examples.labels), 0)
    return reversed_ / (kept + reversed_) if kept + reversed_ else 1.0


def can_mirror(dataset: Dataset) -> bool:
    classes = len(dataset.classes)
    sample = subsets.subset(dataset.train, np.full(classes, max(SAMPLE_SIZE // classes, 5)), seed=0)
    return handedness(sample) < MAX_HANDEDNESS
