"""`pcann predict`: image files in, labels out."""

import csv
import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TextIO

import numpy as np

from pcann_tf import zoo as zoos
from pcann_tf.data import images
from pcann_tf.errors import InputError
from pcann_tf.files import PathLike, scratch_folder
from pcann_tf.publishing.stored import StoredModel

BATCHES_PER_READ = 8
# What a spreadsheet would run as a formula. A signed number is harmless.
FORMULA = re.compile(r"(?![+-]\d+(\.\d+)?\Z)\s*[=+\-@]|[\t\r]")


@dataclass(frozen=True)
class Prediction:
    path: str
    label: str
    probability: float


def _files(inputs: Iterable[PathLike]) -> list[Path]:
    files = []
    for path in (Path(item).expanduser() for item in inputs):
        if not path.exists():
            raise InputError(f"{path} does not exist.")
        found = images.find_images(path) if path.is_dir() else [path]
        if not found:
            raise InputError(f"{path} has no images in it.")
        files += found
    if not files:
        raise InputError("Name at least one image or folder to predict on.")
    return files


def _classify(stored: StoredModel, files: list[Path], skip: bool) -> Iterator[Prediction]:
    classifier, unreadable = stored.classifier(), []
    *size, channels = stored.card.input_shape
    count = BATCHES_PER_READ * classifier.batch_size
    for start in range(0, len(files), count):
        chunk = files[start : start + count]
        pixels, failures = images.try_read_images(chunk, size)
        unreadable += list(failures.values())
        if not len(pixels) or (unreadable and not skip):
            continue  # read on, to report every bad file at once
        logits = classifier.logits(images.with_channels(pixels, channels))
        best = 1 / np.exp(logits - logits.max(axis=1, keepdims=True)).sum(axis=1)
        readable = (path for index, path in enumerate(chunk) if index not in failures)
        for path, number, probability in zip(readable, logits.argmax(axis=1), best, strict=True):
            yield Prediction(str(path), stored.card.classes[number], float(probability))
    images.report_unreadable(unreadable, skip)


def write_csv(predictions: Iterable[Prediction], file: TextIO) -> None:
    writer = csv.writer(file)
    writer.writerow(("path", "label", "probability"))
    for item in predictions:
        path = f"./{item.path}" if FORMULA.match(item.path) else item.path
        label = f"'{item.label}" if FORMULA.match(item.label) else item.label
        writer.writerow((path, label, f"{item.probability:.6f}"))


def predict(
    model: PathLike,
    inputs: PathLike | Iterable[PathLike],
    out: PathLike | None = None,
    *,
    zoo: PathLike | None = None,
    skip_unreadable: bool = False,
) -> list[Prediction]:
    """The likeliest class of each image in `inputs`, which are files or folders.

    Args:
        model: a zoo name, or the path of a saved model or a LiteRT file.
        out: a CSV file to write the predictions to as well.
    """
    target = None if out is None else Path(out).expanduser().resolve()
    if target and target.exists() and (not target.is_file() or target.suffix.lower() != ".csv"):
        raise InputError(f"{out} exists and is not a .csv file; choose another place to write.")
    stored = zoos.find(model, zoo)
    files = _files([inputs] if isinstance(inputs, str | os.PathLike) else inputs)
    if target is None:
        return list(_classify(stored, files, skip_unreadable))
    with scratch_folder(target.parent) as scratch:
        predictions = list(_classify(stored, files, skip_unreadable))
        draft = scratch / target.name
        with draft.open("w", encoding="utf-8", errors="surrogateescape", newline="") as file:
            write_csv(predictions, file)
        draft.replace(target)
    return predictions
