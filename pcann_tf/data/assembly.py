"""From any reader's `Listing` to a `Dataset`: decoded, at one size, with its classes checked."""

import itertools
import logging
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from pcann_tf.data import cache, images
from pcann_tf.data.dataset import Dataset, Examples
from pcann_tf.data.listing import Files, Listing, Stream
from pcann_tf.data.stored import StoredImages
from pcann_tf.errors import InputError

log = logging.getLogger(__name__)


def _classes(labels: Mapping[str, Collection[str]], order: Sequence[str], name: str) -> list[str]:
    found = set(labels.get("train", ()))
    if len(found) < 2:
        what = f"one class, {min(found)!r}" if found else "no training images"
        raise InputError(f"{name} has {what}; two classes are needed.")
    for part, names in labels.items():
        if unknown := sorted(set(names) - found):
            raise InputError(
                f"The {part} images of {name} have classes that training lacks: {unknown}."
            )
    if found <= set(order):
        return [label for label in dict.fromkeys(order) if label in found]
    are_numbers = all(label.removeprefix("-").isdecimal() for label in found)
    return sorted(sorted(found), key=int) if are_numbers else sorted(found)


def _pixel_scale(streams: Iterable[Stream]) -> float:
    """What brings arrays that are not bytes to the 0-255 scale."""
    lowest = highest = 0.0
    kinds = set()
    for stream in streams:
        for batch, _ in stream.batches():
            if batch.dtype == np.uint8:
                break
            if batch.dtype.kind not in "biuf" or not np.isfinite(batch).all():
                raise InputError("The images hold values that are not finite numbers.")
            lowest, highest = min(lowest, float(batch.min())), max(highest, float(batch.max()))
            kinds.add(batch.dtype.name)
    if kinds == {"uint16"} and highest > 255:
        return 1 / 257
    # Resampling overshoots a little.
    if lowest < -0.01 or highest > 255.5:
        raise InputError(
            f"The images' values run from {lowest:.4g} to {highest:.4g}. Give raw pixels, from 0 "
            "to 255; the model does its own normalising."
        )
    if kinds and highest <= 1.01:
        log.warning("The images run from 0 to 1, and are scaled up: the model takes 0 to 255.")
        return 255.0
    return 1.0


def _decode_stream(
    stream: Stream, size: images.Size, scale: float
) -> tuple[cache.Decoded, list[str]]:
    file, labels, is_grey = cache.temporary_file(), list[str](), True
    for batch, names in stream.batches():
        if batch.dtype != np.uint8:
            batch = np.rint(batch * np.float32(scale)).clip(0, 255).astype(np.uint8)
        pixels = images.from_array(batch, size)
        file.write(pixels.data)
        labels += names
        is_grey = is_grey and images.is_grey(pixels)
    file.flush()
    return cache.Decoded(StoredImages(file, size, np.arange(len(labels))), {}, is_grey), labels


def _stream_size(stream: Stream) -> images.Size:
    sizes = (image.shape[:2] for batch, _ in stream.batches() for image in batch)
    # All of a shuffled stream, or the size would change from run to run.
    return images.typical_size(list(itertools.islice(sizes, 100 if stream.is_ordered else None)))


def assemble(
    listing: Listing, name: str, root: str, purpose: str, size: images.Size | None, skip: bool
) -> Dataset:
    """`root` and `purpose` name the cache's entry; `skip` leaves out unreadable files."""
    sources: dict[str, Any] = listing.parts
    train = sources.get("train", Files(""))
    decoded, labels, names = {}, {}, {}
    if isinstance(train, Files):
        labels = {part: files.labels for part, files in sources.items()}
        classes = _classes(labels, listing.order, name)  # before the slow work
        size = size or images.default_size(train.paths)
        for part, files in sources.items():
            decoded[part] = cache.decode_files(files.paths, size, root, f"{purpose} {part}")
            names[part] = files.paths
    else:
        size, scale = size or _stream_size(train), _pixel_scale(sources.values())
        for part, stream in sources.items():
            decoded[part], labels[part] = _decode_stream(stream, size, scale)
            names[part] = [f"{part}[{index}]" for index in range(len(labels[part]))]
        classes = _classes(labels, listing.order, name)
    images.report_unreadable([t for item in decoded.values() for t in item.failures.values()], skip)

    numbers = {label: number for number, label in enumerate(classes)}
    channels, parts = 1 if decoded["train"].is_grey else 3, {}
    for part, item in decoded.items():
        examples = Examples(
            replace(item.images, channels=channels),
            np.delete(
                np.array([numbers[label] for label in labels[part]], int), list(item.failures)
            ),
            np.delete(np.array(names[part], object), list(item.failures)),
        )
        if not getattr(sources[part], "is_ordered", True):
            # So that a shuffled data set is the same data set in every run.
            examples = examples.take(np.lexsort((examples.picture_hashes(), examples.labels)))
        parts[part] = examples
    counts = np.bincount(parts["train"].labels, minlength=len(classes))
    if empty := [label for label, count in zip(classes, counts, strict=True) if not count]:
        raise InputError(f"These classes in {name} have no readable images: {empty}.")
    kept = {part: examples for part, examples in parts.items() if len(examples)}
    return Dataset(name, tuple(classes), kept, {part: sources[part].origin for part in kept})
