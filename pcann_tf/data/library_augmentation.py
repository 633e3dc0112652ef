"""`--augment`: layers from Keras, and from KerasCV for what Keras lacks."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from pcann_tf.data.augmentation import MID_GREY
from pcann_tf.errors import require_choice
from pcann_tf.randomness import is_seed, reseed
from pcann_tf.runtime import import_extra

PIXEL_RANGE = {"value_range": (0, 255)}
# Name -> a layer of `keras.layers`, and its arguments.
KERAS_LAYERS: dict[str, tuple[str, dict[str, Any]]] = {
    "rand_augment": ("RandAugment", {"factor": 0.3, **PIXEL_RANGE}),
    "rotation": ("RandomRotation", {"factor": 15 / 360}),
    "shear": ("RandomShear", {"x_factor": 0.1, "y_factor": 0.1}),
    "vertical_flip": ("RandomFlip", {"mode": "vertical"}),
    "hue": ("RandomHue", {"factor": 0.1, **PIXEL_RANGE}),
    "saturation": ("RandomSaturation", {"factor": (0.3, 0.7), **PIXEL_RANGE}),
    "grayscale": ("RandomGrayscale", {"factor": 0.2}),
    "blur": ("RandomGaussianBlur", {"factor": 0.5, **PIXEL_RANGE}),
    # Keras's own fill is saturated noise, which costs a network that whitens patches two points.
    "erasing": ("RandomErasing", {"factor": 0.5, "fill_value": MID_GREY, **PIXEL_RANGE}),
}
# Name -> a layer of `keras_cv.layers`, the argument for its strength, that strength's range, and
# the other arguments. These get pixels from 0 to 1, which the JPEG layer takes for granted.
CV_LAYERS: dict[str, tuple[str, str, tuple[float, float], dict[str, Any]]] = {
    "grid_mask": ("GridMask", "ratio_factor", (0, 0.5), {}),
    "channel_shift": ("RandomChannelShift", "factor", (0, 0.2), {"value_range": (0, 1)}),
    "jpeg_quality": ("RandomJpegQuality", "factor", (30, 100), {}),
}
NAMES = (*KERAS_LAYERS, *CV_LAYERS)


def parse_augment(text: str | None) -> list[str]:
    names = [name.strip() for name in text.split(",")] if text else []
    for name in names:
        require_choice("Each name in augment", name, NAMES)
    return names


def require_libraries(names: Sequence[str]) -> Any:
    """KerasCV, if any of the names needs it."""
    needing = [name for name in names if name in CV_LAYERS]
    return import_extra("keras_cv", "cv", needing[0]) if needing else None


def _keras_layer(name: str) -> Any:
    import keras
    import tensorflow as tf

    def histogram(values: Any, value_range: tuple[int, int], nbins: int) -> Any:
        return tf.histogram_fixed_width(values, [value_range[0], value_range[1] + 1.0], nbins)

    kind, options = KERAS_LAYERS[name]
    layer = getattr(keras.layers, kind)(**options)
    if name == "rand_augment":
        # Keras counts each grey level in a pass of its own, which is slow to trace and to run.
        layer.equalization._custom_histogram_fixed_width = histogram
    return layer


def _cv_layer(keras_cv: Any, name: str, generator: Any) -> Any:
    """KerasCV draws from TensorFlow's global state; this one draws only from `generator`."""
    import tensorflow as tf

    kind, strength, limits, options = CV_LAYERS[name]

    class Sampler(keras_cv.core.FactorSampler):
        def __call__(self, shape: Any = (), dtype: Any = "float32") -> Any:
            return generator.uniform(shape, *limits, dtype=dtype)

    shared = tf.random.get_global_generator()
    tf.random.set_global_generator(generator)
    try:
        layer = getattr(keras_cv.layers, kind)(**options, **{strength: Sampler()})
    finally:
        tf.random.set_global_generator(shared)
    layer.auto_vectorize = False
    return layer


class LibraryAugmentation:
    """The named layers in turn. What they do to a batch depends only on the key given with it."""

    def __init__(self, names: Sequence[str]) -> None:
        import tensorflow as tf

        keras_cv, self.generator = require_libraries(names), tf.random.Generator.from_seed(0)
        self.layers = {
            name: _cv_layer(keras_cv, name, self.generator)
            if name in CV_LAYERS
            else _keras_layer(name)
            for name in names
        }

        def apply(images: Any) -> Any:
            is_grey = images.shape[-1] == 1
            x = tf.tile(images, (1, 1, 1, 3)) if is_grey else images
            for name, layer in self.layers.items():
                x = tf.clip_by_value(x, 0, 255)
                x = 255 * layer(x / 255) if name in CV_LAYERS else layer(x, training=True)
                x = tf.ensure_shape(x, (*images.shape[:-1], 3))
            return tf.reduce_mean(x, -1, keepdims=True) if is_grey else x

        self._apply = tf.function(apply, autograph=False)

    def __call__(self, images: Any, key: Sequence[int]) -> Any:
        rng = np.random.default_rng(key)
        self.generator.reset_from_seed(int(rng.integers(2**31)))
        reseed([v for item in self.layers.values() for v in filter(is_seed, item.variables)], rng)
        return self._apply(images)
