"""What a network expects to be done to raw 0-255 RGB pixels."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from pcann_tf.data.images import LUMA
from pcann_tf.errors import InputError


@dataclass(frozen=True, eq=False)
class Preprocessing:
    """`pixels @ matrix + offset`."""

    matrix: np.ndarray
    offset: np.ndarray

    @classmethod
    def scaling(cls, scale: Any, offset: Any) -> Preprocessing:
        return cls(np.eye(3) * scale, np.zeros(3) + offset)

    @classmethod
    def standardizing(cls, mean: Any, deviation: Any) -> Preprocessing:
        return cls.scaling(1 / np.asarray(deviation), -np.asarray(mean) / deviation)

    @classmethod
    def of(cls, function: Callable[[np.ndarray], Any]) -> Preprocessing:
        """Measured from an affine function of images, on black and the three primary colours."""
        colours = 255 * np.eye(4, 3, k=-1).reshape(1, 2, 2, 3)
        black, *primaries = np.asarray(function(colours), np.float64).reshape(4, 3)
        return cls((np.array(primaries) - black) / 255, black)

    def between(self, given: int, expected: int) -> Preprocessing:
        """For images of `given` channels and a network of `expected` ones; each is 1 or 3."""
        matrix, offset = self.matrix, self.offset
        if expected == 1:
            if np.ptp(offset) or not np.array_equal(matrix, matrix[0, 0] * np.eye(3)):
                raise InputError("The network takes grey images, but preprocessing is for colour.")
            matrix, offset = matrix[0, 0] * np.array(LUMA)[:, None], offset[:1]
        return Preprocessing(matrix if given == 3 else matrix.sum(axis=0, keepdims=True), offset)

    @property
    def changes_nothing(self) -> bool:
        identity = np.eye(len(self.offset))
        return np.array_equal(self.matrix.round(9), identity) and not self.offset.any()


# The last three are the modes of Keras's `preprocess_input`.
NAMED = {
    "raw": Preprocessing.scaling(1, 0),
    "unit": Preprocessing.scaling(1 / 255, 0),
    "tf": Preprocessing.scaling(1 / 127.5, -1),
    "torch": Preprocessing.standardizing((123.675, 116.28, 103.53), (58.395, 57.12, 57.375)),
    "caffe": Preprocessing(np.eye(3)[::-1], -np.array([103.939, 116.779, 123.68])),
}
CHOICES = (
    "raw (0 to 255), unit (0 to 1), tf (-1 to 1), torch, caffe, or MEAN/DEVIATION on the 0-255 "
    "scale, such as 125,123,114/63,62,67"
)


def parse_preprocessing(text: str) -> Preprocessing:
    if text in NAMED:
        return NAMED[text]
    try:
        parts = (np.array(part.split(","), float) for part in text.split("/"))
        mean, deviation = (np.broadcast_to(part, 3) for part in parts)
    except ValueError:
        mean = deviation = np.full(3, np.nan)
    if not np.isfinite(mean + deviation).all() or deviation.min() <= 0:
        raise InputError(f"preprocessing must be {CHOICES}; got {text!r}.")
    if deviation.max() < 1:
        raise InputError(f"preprocessing {text!r} looks like the 0-1 scale; multiply it by 255.")
    return Preprocessing.standardizing(mean, deviation)
