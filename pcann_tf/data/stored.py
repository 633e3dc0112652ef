"""Resized images in a file on disk, read a batch at a time, so that memory does not limit them."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import IO, Any

import numpy as np

from pcann_tf.data.images import Size, with_channels

CHUNK_BYTES = 1 << 23


@dataclass(frozen=True, eq=False)
class StoredImages:
    """Indexes like a uint8 array of shape (N, H, W, C). `file` holds RGB images end to end."""

    file: IO[bytes]
    size: Size
    rows: np.ndarray
    channels: int = 3

    @property
    def shape(self) -> tuple[int, ...]:
        return (len(self.rows), *self.size, self.channels)

    def __len__(self) -> int:
        return len(self.rows)

    def select(self, rows: np.ndarray) -> StoredImages:
        return replace(self, rows=self.rows[rows])

    def __getitem__(self, index: Any) -> np.ndarray:
        # Mapped anew each time: a lasting map would count all that was ever read as our memory.
        mapped = np.asarray(np.memmap(self.file, mode="r")).reshape(-1, *self.size, 3)
        return with_channels(mapped.take(self.rows[index], axis=0), self.channels)

    def __iter__(self) -> Iterator[np.ndarray]:
        return (image for chunk in chunks(self) for image in chunk)

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray:
        return np.asarray(self[:], dtype)


Images = np.ndarray | StoredImages


def rows_within(images: Images, limit: int) -> int:
    """How many of the images fit in `limit` bytes, and at least one."""
    return max(limit // int(np.prod(images.shape[1:])), 1)


def chunks(images: Images) -> Iterator[np.ndarray]:
    step = rows_within(images, CHUNK_BYTES)
    return (images[start : start + step] for start in range(0, len(images), step))
