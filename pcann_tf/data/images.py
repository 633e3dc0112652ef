"""Image files to pixels, in the one way that training and prediction share."""

import logging
import os
import struct
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import joblib
import numpy as np
from PIL import ExifTags, Image, ImageOps

from pcann_tf.errors import InputError
from pcann_tf.files import PathLike

FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "GIF", "TIFF", "PPM", "AVIF")
# Listed, so that such photos are reported instead of passed over.
UNSUPPORTED = (".heic", ".heif")
SUFFIXES = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".webp", ".bmp", ".gif", ".tif", ".tiff"),
    *(".ppm", ".pgm", ".pbm", ".avif", *UNSUPPORTED),
)
CLUTTER = ("saved_models", "__macosx", "@eadir", "thumbs.db", "desktop.ini", "icon\r")
BACKGROUND = 255
LUMA = (0.299, 0.587, 0.114)
MAX_PIXELS = 80_000_000
MAX_DEFAULT_SIDE = 64
MIN_FILES_FOR_PROCESSES = 5000
CHUNK_BYTES = 1 << 22
CHUNKS_PER_ROUND = 32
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


def has_image_suffix(name: str) -> bool:
    return name.lower().endswith(SUFFIXES)


def _may_be_image(name: str) -> bool:
    return has_image_suffix(name) or "." not in name


def find_images(
    folder: PathLike,
    ancestors: tuple[str, ...] = (),
    is_wanted: Callable[[str], bool] = _may_be_image,
) -> list[str]:
    """The image files at any depth below `folder`, in an order that every system agrees on."""
    real = os.path.realpath(folder)
    if real in ancestors:  # a link back to a folder above
        return []
    found = []
    for entry in sorted(os.scandir(folder), key=lambda entry: entry.name):
        if not is_visible(entry.name):
            continue
        if entry.is_dir():
            found += find_images(entry.path, (*ancestors, real), is_wanted)
        elif is_wanted(entry.name):
            found.append(entry.path)
    return found


def named_files(inputs: PathLike | Iterable[PathLike]) -> list[str]:
    """The files that a user means by one or more files and folders."""
    files = []
    for item in [inputs] if isinstance(inputs, str | os.PathLike) else inputs:
        path = Path(item).expanduser()
        if not path.exists():
            raise InputError(f"{path} does not exist.")
        found = find_images(path) if path.is_dir() else [str(path)]
        if not found:
            raise InputError(f"{path} has no images in it.")
        files += [file.removeprefix(f".{os.sep}") for file in found]
    if not files:
        raise InputError("Name at least one image or folder.")
    return files


@contextmanager
def _opened(path: PathLike) -> Iterator[Image.Image]:
    # Given a path, Pillow maps the file, and then scrambles an uncompressed TIFF that is sideways.
    with open(path, "rb") as file, Image.open(file, formats=FORMATS) as image:
        if image.width * image.height > MAX_PIXELS:
            raise ValueError(f"{image.width}x{image.height} is over {MAX_PIXELS:,} pixels")
        yield image


def _pixels(image: Image.Image, height: int, width: int) -> np.ndarray:
    if image.mode in ("I", "F"):
        raise ValueError("its pixels have no fixed range; save it as an 8- or 16-bit PNG")
    if image.mode.startswith("I;16"):  # Pillow's conversion would clip 16-bit grey, not scale it
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    if image.has_transparency_data:
        background = Image.new("RGBA", image.size, (BACKGROUND,) * 4)
        image = Image.alpha_composite(background, image.convert("RGBA"))
    if image.mode != "RGB":
        image = image.convert("RGB")
    if image.size != (width, height):
        image = image.resize((width, height), Image.Resampling.BILINEAR)
    return np.frombuffer(image.tobytes(), np.uint8).reshape(height, width, 3)


def read_image(path: PathLike, height: int, width: int) -> np.ndarray:
    """The file's picture as (height, width, 3) bytes."""
    with _opened(path) as image:
        # A large JPEG decodes several times faster at a fraction of its size.
        image.draft(None, (4 * max(height, width),) * 2)
        ImageOps.exif_transpose(image, in_place=True)
        return _pixels(image, height, width)


def from_array(batch: np.ndarray, size: Size) -> np.ndarray:
    """Grey, RGB or RGBA bytes, treated as the same pictures in files would be."""
    if batch.shape[1:3] == size and batch.shape[-1] != 4:
        return np.ascontiguousarray(with_channels(batch, 3))
    planes = batch[..., 0] if batch.shape[-1] == 1 else batch
    return np.stack([_pixels(Image.fromarray(image), *size) for image in planes])


def try_read_images(
    paths: Sequence[PathLike], size: Sequence[int], first: int = 0
) -> tuple[np.ndarray, dict[int, str]]:
    """The readable files' pixels, and why each other failed, by its place from `first`."""
    pixels, failures = np.empty((len(paths), *size, 3), np.uint8), dict[int, str]()
    for index, path in enumerate(paths):
        try:
            pixels[index - len(failures)] = read_image(path, *size)
        except Image.UnidentifiedImageError:
            is_heic = os.fspath(path).lower().endswith(UNSUPPORTED)
            reason = "convert HEIC to JPEG first" if is_heic else "not an image in a known format"
            failures[first + index] = f"{path} ({reason})"
        except READ_ERRORS as error:
            failures[first + index] = f"{path} ({getattr(error, 'strerror', None) or error})"
    return pixels[: len(paths) - len(failures)], failures


def read_in_chunks(
    paths: Sequence[str], size: Sequence[int]
) -> Iterator[tuple[np.ndarray, dict[int, str]]]:
    """`try_read_images` on one stretch of the files after another, using every core."""
    # Small files keep the interpreter's lock busy, so many of them are worth starting processes.
    is_many = len(paths) >= MIN_FILES_FOR_PROCESSES
    step = min(max(CHUNK_BYTES // (3 * size[0] * size[1]), 1), 500 if is_many else 16)
    options = {"backend": "loky", "idle_worker_timeout": 2} if is_many else {"backend": "threading"}
    starts, read = range(0, len(paths), step), joblib.delayed(try_read_images)
    with joblib.Parallel(n_jobs=-1, batch_size=1, **options) as parallel:
        # In rounds, so that workers cannot pile up results for a slow consumer.
        for round_ in range(0, len(starts), CHUNKS_PER_ROUND):
            chosen = starts[round_ : round_ + CHUNKS_PER_ROUND]
            yield from parallel(read(paths[start : start + step], size, start) for start in chosen)


def report_unreadable(failures: Sequence[str], skip: bool) -> None:
    if not failures:
        return
    message = f"Cannot read {len(failures)} of the files: {'; '.join(failures)}"
    if not skip:
        raise InputError(f"{message}\nRemove them, or pass --skip_unreadable.")
    log.warning(message)


def read_all(paths: Sequence[PathLike], size: Sequence[int]) -> np.ndarray:
    """A few files, which must all be readable."""
    pixels, failures = try_read_images(paths, size)
    if failures:
        raise InputError(f"Cannot read {'; '.join(failures.values())}")
    return pixels


def typical_size(sizes: Sequence[Sequence[int]]) -> Size:
    """The median height and width, scaled down to at most `MAX_DEFAULT_SIDE`."""
    median = np.median(sizes or [(1, 1)], axis=0)
    height, width = np.maximum(np.rint(median * min(1, MAX_DEFAULT_SIDE / median.max())), 1)
    return int(height), int(width)


def default_size(paths: Sequence[PathLike]) -> Size:
    sizes = []
    for path in paths[:: len(paths) // 100 + 1]:
        # An unreadable file is reported with all the others when the files are read.
        with suppress(*READ_ERRORS), _opened(path) as image:
            is_sideways = image.getexif().get(ExifTags.Base.Orientation) in (5, 6, 7, 8)
            # Pillow turns a TIFF's size itself.
            sizes.append(image.size if is_sideways and image.format != "TIFF" else image.size[::-1])
    return typical_size(sizes)


def is_grey(pixels: np.ndarray) -> bool:
    return bool((pixels == pixels[..., :1]).all())


def with_channels(pixels: np.ndarray, channels: int) -> np.ndarray:
    """Grey or RGB bytes as RGB for 3 channels, or as their brightness for 1."""
    if channels == pixels.shape[-1]:
        return pixels
    if channels == 3:
        return pixels.repeat(3, axis=-1)
    return np.rint(pixels @ np.array(LUMA, np.float32)).astype(np.uint8)[..., None]
