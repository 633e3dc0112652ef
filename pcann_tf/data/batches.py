"""Training batches. A batch depends only on the seed and its step, so a run can resume anywhere."""

from functools import lru_cache

import numpy as np
import tensorflow as tf

from pcann_tf.data.augmentation import MID_GREY, Augmentation
from pcann_tf.data.dataset import Examples
from pcann_tf.data.library_augmentation import LibraryAugmentation

# Each image draws two numbers for its crop's size, two for its place and two for the light.
DRAWS = 6


def augment(
    images: np.ndarray,
    mirrored: np.ndarray,
    draws: np.ndarray,
    how: Augmentation,
    size: tuple[int, int],
) -> tf.Tensor:
    """Shift, zoom, mirror and resize in one resampling; then change the light."""
    rows, columns = margins = tuple(min(how.shift, side - 1) for side in images.shape[1:3])
    # NumPy reflects more than ten times as fast as `tf.pad`.
    padded = np.pad(images, [(0, 0), (rows, rows), (columns, columns), (0, 0)], "reflect")
    return _resample(padded, margins, mirrored, draws, how, size)


@tf.function(autograph=False)
def _resample(
    padded: tf.Tensor,
    margins: tuple[int, int],
    mirrored: tf.Tensor,
    draws: tf.Tensor,
    how: Augmentation,
    size: tuple[int, int],
) -> tf.Tensor:
    zoom, place, light = tf.split(draws, 3, axis=1)
    padded_sides = np.array(padded.shape[1:3], np.float32)
    sides = padded_sides - 2 * np.array(margins, np.float32)

    # Whole pixels, so that a crop of full size copies values instead of blending them.
    crop = tf.maximum(tf.round(sides * (1 - how.zoom * zoom)), 1)
    first = tf.floor(place * (padded_sides - crop + 1))
    last_index = np.maximum(padded_sides - 1, 1)
    top, left = tf.unstack(first / last_index, axis=1)
    bottom, right = tf.unstack((first + crop - 1) / last_index, axis=1)
    boxes = tf.stack(
        [top, tf.where(mirrored, right, left), bottom, tf.where(mirrored, left, right)]
    )
    # Rounding can land a hair outside the image, where sampling would return black.
    boxes = tf.clip_by_value(tf.transpose(boxes), 1e-6, 1 - 1e-6)
    x = tf.image.crop_and_resize(padded, boxes, tf.range(padded.shape[0]), size)

    if how.jitter:
        contrast, brightness = tf.unstack(
            how.jitter * (2 * light - 1)[:, None, None, None], axis=-1
        )
        x = (x - MID_GREY) * (1 + contrast) + MID_GREY * (1 + brightness)
    return x


class Batches:
    """An endless run of shuffled epochs, cut into batches of one size.

    Each `view` has the same examples in the same order, varied in its own way.
    """

    def __init__(
        self, examples: Examples, batch_size: int, how: Augmentation, seed: int, view: int = 0
    ) -> None:
        self.examples, self.batch_size, self.how, self.seed = examples, batch_size, how, seed
        self.view = view
        self._epoch = lru_cache(maxsize=2)(self._plan_epoch)
        self._layers = LibraryAugmentation(how.layers) if how.layers else None

    def _plan_epoch(self, epoch: int) -> np.ndarray:
        """Two rows: the examples in order, and whether each is mirrored."""
        count = len(self.examples)
        rng = np.random.default_rng((self.seed, 0, epoch))
        order = rng.permutation(count)
        if self.how.mirror == "alternate":
            mirrored = (np.random.default_rng((self.seed, 1)).integers(2, size=count) + epoch)[
                order
            ]
        else:
            mirrored = rng.integers(2 if self.how.mirror == "random" else 1, size=count)
        return np.stack([order, (mirrored + self.view * (self.how.mirror != "never")) % 2])

    def get(self, step: int, size: tuple[int, int]) -> tuple[tf.Tensor, np.ndarray]:
        positions = step * self.batch_size + np.arange(self.batch_size)
        epochs, places = np.divmod(positions, len(self.examples))
        rows, mirrored = np.concatenate(
            [self._epoch(int(epoch))[:, places[epochs == epoch]] for epoch in np.unique(epochs)], 1
        )
        rng = np.random.default_rng((self.seed, 2, step, self.view))
        draws = rng.random((len(rows), DRAWS), np.float32)
        images = augment(self.examples.images[rows], mirrored == 1, draws, self.how, size)
        if self._layers:
            images = self._layers(images, (self.seed, 3, step, self.view))
        return images, self.examples.labels[rows]
