"""Training the decoder that undoes the encoder."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from keras import layers

from pcann_tf import runtime
from pcann_tf.data.images import from_array, with_channels
from pcann_tf.data.loading import load_data
from pcann_tf.data.stored import Images
from pcann_tf.files import PathLike, require_empty, require_writable
from pcann_tf.publishing.card import DecoderCard
from pcann_tf.publishing.stored import MODEL_FILE
from pcann_tf.style import encoder, textures
from pcann_tf.style.adain import DECODER, MIN_SIDE, adain, moments

BATCH_SIZE, LEARNING_RATE, STYLES, SCORED_IMAGES = 6, 2e-3, 512, 240
# Against a weight of 1 on the features themselves.
STYLE_WEIGHT, PIXEL_WEIGHT = 3.0, 0.02
# The filters of each resolution, from the smallest.
BLOCKS = ((128,), (64, 64), (24,))


def build() -> keras.Model:
    features = keras.Input((None, None, encoder.CHANNELS), name="features")
    x = layers.Rescaling(0.2)(features)
    for number, block in enumerate(BLOCKS):
        x = layers.UpSampling2D()(x) if number else x
        for filters in block:
            x = layers.Conv2D(filters, 3, padding="same", activation="leaky_relu")(x)
    pixels = layers.Rescaling(64, 128)(layers.Conv2D(3, 3, padding="same")(x))
    return keras.Model(features, pixels, name="decoder")


def _contents(images: Images, rng: np.random.Generator, count: int) -> np.ndarray:
    """Half are single images. Half are mosaics of four, so that small images give sharp edges."""
    half = MIN_SIDE // 2
    drawn = with_channels(images[rng.integers(len(images), size=4 * count)], 3)
    tiles = from_array(drawn, (half, half)).reshape(count, 2, 2, half, half, 3)
    mosaics = tiles.transpose(0, 1, 3, 2, 4, 5).reshape(count, MIN_SIDE, MIN_SIDE, 3)
    mosaics[::2] = from_array(drawn[::8], (MIN_SIDE, MIN_SIDE))
    return mosaics.astype(np.float32)


def _loss(encode: Any, decode: Any, contents: Any, styles: Any, alpha: Any) -> Any:
    """The decoded image should have the target's features, and its statistics in every block."""
    maps = encode(contents)
    target = adain(maps[-1], styles[-1], alpha)
    decoded = decode(target)
    found = encode(decoded)
    loss = tf.reduce_mean((found[-1] - target) ** 2)
    for own, result, style in zip(maps, found, styles, strict=True):
        for before, after, wanted in zip(moments(own), moments(result), style, strict=True):
            blend = alpha * wanted + (1 - alpha) * before
            loss += STYLE_WEIGHT * tf.reduce_mean((after - blend) ** 2)
    is_plain = tf.cast(alpha == 0, tf.float32)
    return loss + PIXEL_WEIGHT * tf.reduce_mean(is_plain * (decoded - contents) ** 2)


def _style_bank(encode: Any, images: Images, rng: np.random.Generator, count: int) -> Any:
    """The moments, in every block, of generated textures and of photographs."""
    pictures = _contents(images, rng, count)
    for row in range(count - count // 4):
        pictures[row] = textures.random_style(rng, MIN_SIDE)
    batches = np.array_split(pictures, -(-count // 32))
    found = [[moments(features) for features in encode(batch)] for batch in batches]
    return tf.nest.map_structure(lambda *parts: tf.concat(parts, 0), *found)


def _psnr(encode: Any, decode: Any, contents: np.ndarray) -> float:
    batches = np.array_split(contents, 8)
    decoded = np.concatenate([decode(encode(batch)[-1]) for batch in batches]).clip(0, 255)
    return float(np.mean(tf.image.psnr(decoded, contents, 255)))


def train_decoder(
    data: PathLike,
    out: PathLike,
    *,
    steps: int,
    seed: int = 0,
    encoder_source: str = encoder.NAME,
    say: Callable[[str], None] = print,
) -> DecoderCard:
    """Write a decoder and its card in `out`, ready for `pcann publish`."""
    started, folder = time.monotonic(), Path(out).expanduser()
    require_empty(folder)
    require_writable(folder)
    dataset, weights = load_data(data), encoder.fetch(encoder_source)
    keras.utils.set_random_seed(seed)
    rng, encode, decode = np.random.default_rng(seed), encoder.build(weights), build()
    count = min(STYLES, BATCH_SIZE * steps)
    bank = _style_bank(encode, dataset.train.images, rng, count)
    warm_up = steps // 20
    rate = keras.optimizers.schedules.CosineDecay(
        0.0, steps - warm_up, warmup_target=LEARNING_RATE, warmup_steps=warm_up
    )
    optimizer = keras.optimizers.Adam(rate, beta_2=0.99)

    @tf.function(autograph=False)
    def step(contents: Any, rows: Any, alpha: Any) -> Any:
        styles = tf.nest.map_structure(lambda part: tf.gather(part, rows), bank)
        with tf.GradientTape() as tape:
            loss = _loss(encode, decode, contents, styles, alpha)
        optimizer.apply(tape.gradient(loss, decode.trainable_variables), decode.trainable_variables)
        return loss

    losses = []
    for number in range(1, steps + 1):
        # A third of the images are only rebuilt.
        alpha = rng.uniform(-0.5, 1, (BATCH_SIZE, 1, 1, 1)).clip(0).astype(np.float32)
        contents = _contents(dataset.train.images, rng, BATCH_SIZE)
        losses.append(float(step(contents, rng.integers(count, size=BATCH_SIZE), alpha)))
        if number % max(steps // 20, 1) == 0:
            say(f"step {number}/{steps}  loss {np.mean(losses):.3f}")
            losses.clear()

    scored = _contents(dataset.test.images, rng, min(SCORED_IMAGES, 8 * steps))
    card = DecoderCard(
        name=DECODER,
        input_shape=list(decode.input_shape[1:]),
        params=decode.count_params(),
        metrics={"psnr": _psnr(encode, decode, scored)},
        train_seconds=round(time.monotonic() - started, 1),
        hardware=runtime.describe_hardware(),
        libraries=runtime.library_versions(),
        settings={"data": dataset.name, "steps": steps, "seed": seed},
        encoder={
            "name": encoder.NAME,
            "layer": encoder.LAST_LAYER,
            "sha256": encoder.digest(weights),
        },
    )
    folder.mkdir(parents=True, exist_ok=True)
    decode.save(folder / MODEL_FILE)
    card.write(folder)
    return card
