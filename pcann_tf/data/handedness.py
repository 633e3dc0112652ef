"""Whether a mirror image still belongs to its class: true of most photos, false of writing."""

import numpy as np

from pcann_tf.data import subsets
from pcann_tf.data.dataset import Dataset, Examples

# The share of what marks the classes that a mirror may reverse: about 0.01 for CIFAR-100, 0.3 for
# an alphabet and 0.6 for digits.
MAX_HANDEDNESS = 0.15
TWIN_RATIO = 4.0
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


def _class_means(features: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each class's mean, and the squared distance that sampling noise puts on it."""
    members = [features[labels == number] for number in np.flatnonzero(np.bincount(labels) > 1)]
    noise = [rows.var(axis=0, ddof=1).sum() / len(rows) for rows in members]
    return np.array([rows.mean(axis=0) for rows in members]), np.array(noise)


def _squared_distances(rows: np.ndarray) -> np.ndarray:
    squares = (rows**2).sum(axis=1)
    return squares + squares[:, None] - 2 * rows @ rows.T


def _is_handed(examples: Examples) -> bool:
    if (np.bincount(examples.labels) > 1).sum() < 2:
        return True  # too little to judge by, and not mirroring is the safe mistake
    plain = np.stack([_edge_layout(image) for image in examples.images])
    mirrored = np.stack([_edge_layout(image[:, ::-1]) for image in examples.images])
    # A mirror keeps the even part of a layout and reverses the odd part.
    even, even_noise = _class_means(plain + mirrored, examples.labels)
    odd, odd_noise = _class_means(plain - mirrored, examples.labels)
    kept = max(even.var(axis=0).sum() - even_noise.mean(), 0)
    reversed_ = max((odd**2).sum(axis=1).mean() - odd_noise.mean(), 0)
    if reversed_ >= MAX_HANDEDNESS * (kept + reversed_):
        return True
    # Among many symmetric classes, two may still be each other's mirror image, like two arrows.
    even_gaps, odd_gaps = map(_squared_distances, (even, odd))
    return bool((odd_gaps > TWIN_RATIO * (even_gaps + odd_noise + odd_noise[:, None])).any())


def can_mirror(dataset: Dataset) -> bool:
    classes = len(dataset.classes)
    sizes = np.full(classes, max(SAMPLE_SIZE // classes, 5))
    return not _is_handed(subsets.subset(dataset.train, sizes, seed=0))
