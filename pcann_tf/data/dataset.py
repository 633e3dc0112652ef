"""The one data set type that every reader returns."""

import hashlib
from dataclasses import dataclass
from functools import cached_property

import numpy as np


@dataclass(frozen=True, eq=False)
class Examples:
    """uint8 images of shape (N, H, W, C), with their class numbers."""

    images: np.ndarray
    labels: np.ndarray

    def __len__(self) -> int:
        return len(self.labels)

    def take(self, rows: np.ndarray) -> "Examples":
        return Examples(self.images[rows], self.labels[rows])

    @cached_property
    def digest(self) -> str:
        """Identifies the pixels, the labels and their order."""
        state = hashlib.sha256(np.ascontiguousarray(self.images).data)
        state.update(self.labels.astype("<i8").tobytes())
        return state.hexdigest()


@dataclass(frozen=True, eq=False)
class Dataset:
    """`parts` and `origins` are keyed by "train", "validation" and "test"."""

    name: str
    classes: tuple[str, ...]
    parts: dict[str, Examples]
    origins: dict[str, str]

    @property
    def train(self) -> Examples:
        return self.parts["train"]

    @property
    def test(self) -> Examples:
        return self.parts["test"]

    @property
    def validation(self) -> Examples | None:
        return self.parts.get("validation")

    def identity(self, part: str) -> dict[str, str]:
        """What a card records about one part."""
        return {"origin": self.origins[part], "sha256": self.parts[part].digest}

    @property
    def image_shape(self) -> tuple[int, ...]:
        return self.train.images.shape[1:]
