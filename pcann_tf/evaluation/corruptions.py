"""Common corruptions, after Hendrycks and Dietterich (2019), at strengths of our own."""

import io
from collections.abc import Callable
from functools import partial

import numpy as np
from PIL import Image
from scipy import ndimage

from pcann_tf.data.images import from_array, with_channels
from pcann_tf.evaluation import statistics
from pcann_tf.evaluation.bench import BATCH_PIXELS, Bench
from pcann_tf.evaluation.results import Findings

Random = np.random.Generator


def _gaussian_noise(images: np.ndarray, deviation: float, rng: Random) -> np.ndarray:
    return images + deviation * rng.standard_normal(images.shape, np.float32)


def _impulse_noise(images: np.ndarray, share: float, rng: Random) -> np.ndarray:
    draws = rng.random(images.shape, np.float32)
    return np.where(draws < share, 255 * (draws < share / 2), images)


def _blur(images: np.ndarray, share_of_side: float, _: Random) -> np.ndarray:
    width = share_of_side * min(images.shape[1:3])
    return ndimage.gaussian_filter(images.astype(np.float32), width, axes=(1, 2))


def _low_contrast(images: np.ndarray, kept: float, _: Random) -> np.ndarray:
    return kept * images + (1 - kept) * images.mean(axis=(1, 2), keepdims=True)


def _pixelation(images: np.ndarray, kept: float, _: Random) -> np.ndarray:
    height, width = (max(round(kept * side), 1) for side in images.shape[1:3])
    small = from_array(images, (height, width))
    rows, columns = (
        ((np.arange(side) + 0.5) * count / side).astype(int)
        for count, side in zip((height, width), images.shape[1:3], strict=True)
    )
    return small[:, rows[:, None], columns]


def _jpeg(images: np.ndarray, quality: float, _: Random) -> np.ndarray:
    def compress(image: np.ndarray) -> np.ndarray:
        Image.fromarray(image).save(file := io.BytesIO(), "jpeg", quality=int(quality))
        return np.asarray(Image.open(file))

    return np.stack([compress(image) for image in with_channels(images, 3)])


# Name -> the corruption, and its parameter at each strength.
CORRUPTIONS: dict[str, tuple[Callable[[np.ndarray, float, Random], np.ndarray], list[float]]] = {
    "Gaussian noise": (_gaussian_noise, [8, 16, 32]),
    "impulse noise": (_impulse_noise, [0.01, 0.04, 0.1]),
    "blur": (_blur, [0.015, 0.025, 0.05]),
    "low contrast": (_low_contrast, [0.5, 0.3, 0.15]),
    "pixelation": (_pixelation, [0.75, 0.5, 0.3]),
    "JPEG": (_jpeg, [70, 40, 15]),
}


def corrupt(
    images: np.ndarray, name: str, strength: int, seed: int | tuple[int, ...]
) -> np.ndarray:
    """`strength` counts from 1."""
    change, parameters = CORRUPTIONS[name]
    changed = change(images, parameters[strength - 1], np.random.default_rng(seed))
    return np.rint(changed.astype(np.float32)).clip(0, 255).astype(np.uint8)


def measure(bench: Bench) -> Findings:
    (sample, drawn), subjects = bench.sampled(bench.test, "test"), bench.subjects
    clean, rows, corrupted = sample.correct(subjects), [], []
    for name, (_, parameters) in CORRUPTIONS.items():
        for strength in range(1, len(parameters) + 1):
            change = partial(corrupt, name=name, strength=strength)
            batches = (
                batch.changed(partial(change, seed=(bench.request.seed, number)))
                for number, batch in enumerate(sample.batches(BATCH_PIXELS))
            )
            corrupted.append(np.hstack([batch.correct(subjects) for batch in batches]))
            label = f"{name}, strength {strength}"
            rows.append(statistics.of_images(label, corrupted[-1], panel=name, x=strength))
    overall = [
        statistics.of_images("clean", clean),
        statistics.of_images("mean of all corruptions", np.mean(corrupted, axis=0)),
    ]
    method = f"Top-1 accuracy on {drawn}, corrupted at each model's input size."
    title, look = "Out of distribution: corruptions", {"chart": "lines", "x_label": "strength"}
    return Findings([bench.table("corruptions", title, method, overall + rows, **look)])
