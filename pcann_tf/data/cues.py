"""Planted cues: marks that give a class away in training, and that evaluation can make lie."""

import itertools
import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from pcann_tf.data import cache
from pcann_tf.data.dataset import Dataset
from pcann_tf.data.images import with_channels
from pcann_tf.data.stored import StoredImages, chunks

# A tint stays away from black and white, which would clip the picture.
TINT_RANGE = (56, 200)
TINT_CONTRAST = 0.75


def palette(count: int) -> np.ndarray:
    """Distinct colours from 0 to 1: points of a lattice, those farthest from grey first."""
    levels = np.linspace(0, 1, max(math.ceil(round(count ** (1 / 3), 9)), 2))
    lattice = np.array(list(itertools.product(levels, repeat=3)))
    return lattice[np.argsort(-np.ptp(lattice, axis=1), kind="stable")[:count]]


def _tint(images: np.ndarray, colours: np.ndarray) -> np.ndarray:
    """The image's mean colour becomes the cue's."""
    low, high = TINT_RANGE
    centred = images - images.mean(axis=(1, 2), keepdims=True)
    return TINT_CONTRAST * centred + low + (high - low) * colours


def _patch(images: np.ndarray, colours: np.ndarray) -> np.ndarray:
    """A square near the top left corner, far enough in to survive most crops."""
    side = min(images.shape[1:3])
    span = slice(side // 8, side // 8 + max(side // 4, 1))
    images[:, span, span] = 255 * colours
    return images


CUES: dict[str, Callable[[np.ndarray, np.ndarray], np.ndarray]] = {"colour": _tint, "patch": _patch}


def plant(cue: str, images: np.ndarray, numbers: np.ndarray, classes: int) -> np.ndarray:
    """RGB bytes, in which each image bears the cue of the class with its number."""
    colours = palette(classes)[numbers][:, None, None].astype(np.float32)
    marked = CUES[cue](with_channels(images, 3).astype(np.float32), colours)
    return np.rint(marked).clip(0, 255).astype(np.uint8)


def plant_in_training(cue: str, dataset: Dataset) -> Dataset:
    """Every training image bears its class's cue. The others stay clean, but all become RGB."""
    parts = dataset.with_channels(3).parts
    train, file, done = parts["train"], cache.temporary_file(), 0
    for chunk in chunks(train.images):
        labels = train.labels[done : (done := done + len(chunk))]
        file.write(plant(cue, chunk, labels, len(dataset.classes)).data)
    file.flush()
    marked = replace(train, images=StoredImages(file, train.images.size, np.arange(len(train))))
    return replace(dataset, parts=parts | {"train": marked}, unmarked_train=train)
