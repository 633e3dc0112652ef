"""A first layer that gives each channel of the training images mean 0 and variance 1."""

import keras
import numpy as np


def standardize(images: np.ndarray | None) -> keras.Layer:
    if images is None:
        return keras.layers.Normalization(mean=127.5, variance=64.0**2, name="standardize")
    # Through histograms, to spare a floating-point copy of the images.
    levels = np.arange(256)
    counts = sum(
        np.stack([np.bincount(plane.ravel(), minlength=256) for plane in np.moveaxis(image, -1, 0)])
        for image in (part.astype(np.uint8) for part in np.array_split(images, 64))
    )
    shares = counts / np.sum(counts, axis=1, keepdims=True)
    mean = shares @ levels
    variance = np.maximum(shares @ levels**2 - mean**2, 1.0)
    return keras.layers.Normalization(-1, mean.tolist(), variance.tolist(), name="standardize")
