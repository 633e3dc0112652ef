"""Image files to pixels, in the one way that training and prediction share."""

import logging
import os
import struct
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from pcann_tf.errors import InputError

FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "GIF", "TIFF", "PPM", "AVIF")
# HEIC cannot be read; it is listed so that such photos are reported instead of passed over.
SUFFIXES = (
    *("", ".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".webp", ".bmp", ".gif", ".tif", ".tiff"),
    *(".ppm", ".pgm", ".pbm", ".avif", ".heic", ".heif"),
)
CLUTTER = ("saved_models", "__macosx", "@eadir", "thumbs.db", "desktop.ini", "icon\r")
BACKGROUND = 255
LUMA = (0.299, 0.587, 0.114)
MAX_PIXELS = 80_000_000
MAX_DEFAULT_SIDE = 64
PREPROCESSING = {
    "pixels": "float32, 0 to 255, upright by EXIF orientation",
    "resize": "the whole image, stretched to input_shape, bilinear with antialiasing",
    "transparent_background": "white",
}
# What Pillow raises for a file that is damaged, too large or no image.
READ_ERRORS = (
    OSError,
    ValueError,
    TypeError,
    SyntaxError,
    RuntimeError,
    struct.error,
    Image.DecompressionBombError,
)

Size = tuple[int, int]

log = logging.getLogger(__name__)


def is_visible(name: str) -> bool:
    return not name.startswith(".") and name.lower() not in CLUTTER


def find_images(folder: Path, ancestors: tuple[Path, ...] = ()) -> list[Path]:
    """The image files at any depth below `folder`, in an order that every system agrees on."""
    real = folder.resolve()
    if real in ancestors:  # a link back to a folder above
        return []
    found = []
    for entry in sorted(os.scandir(folder), key=lambda entry: entry.name):
        if not is_visible(entry.name):
            continue
        if entry.is_dir():
            found += find_images(folder / entry.name, (*ancestors, real))
        elif os.path.splitext(entry.name)[1].lower() in SUFFIXES:
            found.append(folder / entry.name)
    return found


def _upright(path: Path, least_side: int) -> Image.Image:
    with Image.open(path, formats=FORMATS) as image:
        if image.width * image.height > MAX_PIXELS:
            raise ValueError(f"{image.width}x{image.height} is over {MAX_PIXELS:,} pixels")
        # A large JPEG decodes several times faster at a fraction of its size.
        image.draft(None, (4 * least_side, 4 * least_side))
        return ImageOps.exif_transpose(image)


def read_image(path: Path, height: int, width: int) -> np.ndarray:
    """The file's picture as (height, width, 3) bytes."""
    image = _upright(path, max(height, width))
    if image.mode in ("I", "F"):
        raise ValueError("its pixels have no fixed range; save it as an 8- or 16-bit PNG")
    if image.mode.startswith("I;16"):  # Pillow's conversion would clip 16-bit grey, not scale it
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    if image.has_transparency_data:
        background = Image.new("RGBA", image.size, (BACKGROUND,) * 4)
        image = Image.alpha_composite(background, image.convert("RGBA"))
    return np.asarray(image.convert("RGB").resize((width, height), Image.Resampling.BILINEAR))


def try_read_images(
    paths: Sequence[Path], size: Sequence[int]
) -> tuple[np.ndarray, dict[int, str]]:
    """The readable files' pixels, and a description of each other file by its position."""
    pixels = np.empty((len(paths), *size, 3), np.uint8)
    failures = {}

    def read(indices: np.ndarray) -> None:
        for index in indices:
            try:
                pixels[index] = read_image(paths[index], *size)
            except Image.UnidentifiedImageError:
                failures[index] = f"{paths[index]} (not an image in a known format)"
            except READ_ERRORS as error:
                failures[index] = f"{paths[index]} ({error})"

    # Decoding large files frees the interpreter's lock; on small ones, threads only fight over it.
    large = paths and paths[0].exists() and paths[0].stat().st_size > 20_000
    workers = (os.cpu_count() or 1) if large else 1
    with ThreadPoolExecutor(workers) as pool:
        list(pool.map(read, np.array_split(np.arange(len(paths)), len(paths) // 16 + 1)))
    kept = np.delete(pixels, list(failures), axis=0) if failures else pixels
    return kept, dict(sorted(failures.items()))


def report_unreadable(failures: Sequence[str], skip: bool) -> None:
    if not failures:
        return
    message = f"Cannot read {len(failures)} of the files: {'; '.join(failures)}"
    if not skip:
        raise InputError(f"{message}\nRemove them, or pass --skip_unreadable.")
    log.warning(message)


def default_size(paths: Sequence[Path]) -> Size:
    """The median height and width of a sample, scaled down to at most `MAX_DEFAULT_SIDE`."""
    sizes = []
    for path in paths[:: len(paths) // 100 + 1]:
        try:
            sizes.append(_upright(path, MAX_DEFAULT_SIDE).size)
        except READ_ERRORS:
            continue  # reported with all the others when the files are read
    median = np.median(sizes or [(1, 1)], axis=0)
    width, height = np.maximum(np.rint(median * min(1, MAX_DEFAULT_SIDE / median.max())), 1)
    return int(height), int(width)


def is_grey(pixels: np.ndarray) -> bool:
    return all((image == image[..., :1]).all() for image in pixels)


def with_channels(pixels: np.ndarray, channels: int) -> np.ndarray:
    """Grey or RGB bytes as RGB for 3 channels, or as their brightness for 1."""
    if channels == pixels.shape[-1]:
        return pixels
    if channels == 3:
        return pixels.repeat(3, axis=-1)
    grey = np.empty((*pixels.shape[:-1], 1), np.uint8)
    for index, image in enumerate(pixels):
        grey[index, ..., 0] = np.rint(image @ np.array(LUMA, np.float32))
    return grey
