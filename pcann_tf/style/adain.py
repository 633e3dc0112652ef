"""Giving an image the feature statistics of another."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from pcann_tf import zoo
from pcann_tf.data.images import Size, with_channels
from pcann_tf.errors import InputError
from pcann_tf.inference import never_alone
from pcann_tf.publishing.card import DecoderCard
from pcann_tf.style import encoder

DECODER = "adain-decoder"
# Smaller images are enlarged first, or the texture would be as coarse as their shapes.
MIN_SIDE = 64
# The decoder's errors are in the finest detail, so small images are doubled.
MOST_DOUBLED_SIDE = 128

Moments = tuple[Any, Any]


def moments(features: Any) -> Moments:
    """Each channel's mean and deviation over the image."""
    mean, variance = tf.nn.moments(features, axes=(1, 2), keepdims=True)
    return mean, tf.sqrt(variance + 1e-5)


def adain(content: Any, style: Moments, alpha: Any, own: Moments | None = None) -> Any:
    """A blend of `content` and its restyled self. `own` is its moments, if they are known."""
    (mean, deviation), (style_mean, style_deviation) = own or moments(content), style
    gain = style_deviation / deviation
    return content * (alpha * gain + 1 - alpha) + alpha * (style_mean - gain * mean)


def working_size(size: Sequence[int]) -> Size:
    scale = max(MIN_SIDE / min(size), min(2, MOST_DOUBLED_SIDE / min(size)), 1)
    height, width = (encoder.STRIDE * round(side * scale / encoder.STRIDE) for side in size)
    return height, width


def _resized(images: Any, size: Sequence[int]) -> Any:
    """By Lanczos's filter: the blur of bilinear steps would cost as much accuracy as a style."""
    return tf.clip_by_value(tf.image.resize(images, size, "lanczos3", antialias=True), 0, 255)


class Stylizer:
    def __init__(self, encoder_source: str = encoder.NAME, decoder: str = DECODER) -> None:
        stored, weights = zoo.find_kind(DecoderCard, decoder), encoder.fetch(encoder_source)
        if encoder.digest(weights) != stored.card.encoder["sha256"]:
            raise InputError(
                f"{encoder_source} does not hold the weights of {stored.card.encoder['name']}, "
                "which the decoder was trained for."
            )
        encode, decode = encoder.build(weights), stored.load()
        options = {"autograph": False, "reduce_retracing": True}
        self._encode = tf.function(lambda x: encode(tf.cast(x, tf.float32))[-1], **options)
        self._decode = tf.function(lambda x: decode(x), **options)

    def style_of(self, image: np.ndarray) -> Moments:
        return moments(never_alone(self._encode, image[None]))

    def restyle(
        self, images: np.ndarray, variants: Sequence[tuple[Moments, float]]
    ) -> Iterator[np.ndarray]:
        """RGB bytes, for each style and strength. The images are encoded once."""
        size = images.shape[1:3]
        content = never_alone(self._encode, _resized(with_channels(images, 3), working_size(size)))
        own = moments(content)
        for style, alpha in variants:
            decoded = never_alone(self._decode, adain(content, style, alpha, own))
            yield np.rint(_resized(decoded, size)).astype(np.uint8)
