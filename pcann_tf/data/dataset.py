"""The one data set type that every reader returns."""

import hashlib
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from pcann_tf.data.stored import StoredImages, chunks, rows_within

SAMPLE_BYTES = 1 << 28


@dataclass(frozen=True, eq=False)
class Examples:
    """uint8 images of shape (N, H, W, C), their class numbers, and the file or row of each."""

    images: Any
    labels: np.ndarray
    names: Any = None

    def __len__(self) -> int:
        return len(self.labels)

    def take(self, rows: np.ndarray) -> Examples:
        is_stored = isinstance(self.images, StoredImages)
        images = self.images.select(rows) if is_stored else self.images[rows]
        return Examples(images, self.labels[rows], None if self.names is None else self.names[rows])

    def sample(self) -> np.ndarray:
        """As many images as fit easily in memory, evenly spaced."""
        return self.images[:: -(-len(self) // rows_within(self.images, SAMPLE_BYTES))]

    def picture_hashes(self) -> np.ndarray:
        """Equal for images with equal pixels."""
        digests = (hashlib.sha256(image.tobytes()).digest() for image in self.images)
        return np.fromiter(digests, "S32", len(self))

    @cached_property
    def digest(self) -> str:
        """Identifies the pixels, the labels and their order."""
        state = hashlib.sha256()
        for chunk in chunks(self.images):
            state.update(np.ascontiguousarray(chunk).data)
        state.update(self.labels.astype("<i8").tobytes())
        return state.hexdigest()


@dataclass(frozen=True, eq=False)
class Dataset:
    """`parts` and `origins` are keyed by "train", "validation" and "test".

    `unmarked_train` holds the training images as they were before a cue was planted in them.
    """

    name: str
    classes: tuple[str, ...]
    parts: dict[str, Examples]
    origins: dict[str, str]
    unmarked_train: Examples | None = None

    @property
    def train(self) -> Examples:
        return self.parts["train"]

    @property
    def test(self) -> Examples:
        return self.parts["test"]

    @property
    def validation(self) -> Examples | None:
        return self.parts.get("validation")

    def with_channels(self, channels: int) -> Dataset:
        parts = {
            part: replace(examples, images=replace(examples.images, channels=channels))
            for part, examples in self.parts.items()
        }
        return replace(self, parts=parts)

    def identity(self, part: str) -> dict[str, str]:
        """What a card records about one part."""
        return {"origin": self.origins[part], "sha256": self.parts[part].digest}

    @property
    def image_shape(self) -> tuple[int, ...]:
        return self.train.images.shape[1:]
