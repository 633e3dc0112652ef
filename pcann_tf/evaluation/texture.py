"""Texture bias: accuracy on images that keep their shapes and take another image's texture."""

import itertools
import os
from pathlib import Path

import numpy as np

from pcann_tf.data import images
from pcann_tf.errors import NotApplicableError
from pcann_tf.evaluation import statistics
from pcann_tf.evaluation.bench import Bench
from pcann_tf.evaluation.results import Findings, Gallery, Picture
from pcann_tf.evaluation.samples import Sample
from pcann_tf.options import as_list
from pcann_tf.style import textures
from pcann_tf.style.adain import Moments, Stylizer, working_size

ALPHAS = (0.2, 0.4, 0.6)
MIN_SIDE, MAX_STYLES = 16, 16
# The encoder's first maps take about a kilobyte for each pixel.
BATCH_PIXELS = 128 * 64 * 64


def _styles(bench: Bench, side: int) -> list[tuple[str, np.ndarray]]:
    if not bench.request.styles:
        return list(textures.default_styles(side).items())
    files = images.named_files(as_list(bench.request.styles))
    if len(files) > MAX_STYLES:
        raise NotApplicableError(f"It takes up to {MAX_STYLES} styles; got {len(files):,}.")
    pixels = images.read_all(files, (side, side))
    names = (os.fsencode(Path(file).stem).decode(errors="replace") for file in files)
    return list(zip(names, pixels, strict=True))


def _gallery(
    stylizer: Stylizer, sample: Sample, styles: list[tuple[str, np.ndarray]], moments: list[Moments]
) -> Gallery:
    rows, alphas = [], (0.0, *ALPHAS)
    for number, ((name, style), statistic) in enumerate(zip(styles, moments, strict=True)):
        image = sample.largest.images[[number * len(sample) // len(styles)]]
        results = stylizer.restyle(image, [(statistic, alpha) for alpha in alphas])
        pictures = [
            Picture(result[0], f"alpha {alpha:g}")
            for alpha, result in zip(alphas, results, strict=True)
        ]
        rows.append((name, [Picture(style, "style"), Picture(image[0], "original"), *pictures]))
    method = "One test image in each style. Every sampled image is scored in every style."
    return Gallery("stylised", "Stylised images", method, rows)


def measure(bench: Bench) -> Findings:
    (sample, drawn), subjects = bench.sampled(bench.test, "test"), bench.subjects
    size = sample.largest.images.shape[1:3]
    if min(size) < MIN_SIDE:
        raise NotApplicableError(
            f"Images under {MIN_SIDE} pixels a side have no texture to change."
        )
    working = working_size(size)
    styles, stylizer = _styles(bench, 2 * min(working)), Stylizer(bench.request.encoder)
    moments = [stylizer.style_of(image) for _, image in styles]
    variants = [(moments[0], 0.0), *itertools.product(moments, ALPHAS)]
    batches = []
    for batch in sample.batches(BATCH_PIXELS * size[0] * size[1] // (working[0] * working[1])):
        results = stylizer.restyle(batch.largest.images[:], variants)
        batches.append([batch.showing(result).correct(subjects) for result in results])
    decoded, *rest = np.concatenate(batches, axis=-1)
    by_style = np.reshape(rest, (len(styles), len(ALPHAS), *decoded.shape))

    rows = [
        statistics.of_images("original", sample.correct(subjects)),
        statistics.of_images("alpha 0", decoded),
        *map(
            statistics.of_images,
            (f"alpha {alpha}" for alpha in ALPHAS),
            by_style.mean(axis=0),
            strict=True,
        ),
    ]
    method = (
        f"Top-1 accuracy on {drawn}, after AdaIN style transfer, as a mean over {len(styles)} "
        "styles. Alpha 0 shows the harm done by the decoder alone."
    )
    details = [
        statistics.of_images(f"{name}, alpha {alpha}", outcomes)
        for (name, _), of_style in zip(styles, by_style, strict=True)
        for alpha, outcomes in zip(ALPHAS, of_style, strict=True)
    ]
    tables = [
        bench.table("texture", "Texture", method, rows),
        bench.table(
            "styles", "Texture, by style", "The same, for each style.", details, chart=None
        ),
    ]
    return Findings(tables, [_gallery(stylizer, sample, styles, moments)])
