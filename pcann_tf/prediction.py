"""`pcann predict`: image files in, labels out."""

import csv
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TextIO

import numpy as np

from pcann_tf import zoo as zoos
from pcann_tf.data import images, loading
from pcann_tf.errors import InputError
from pcann_tf.escaping import for_spreadsheets
from pcann_tf.files import PathLike, require_writable, scratch_folder
from pcann_tf.publishing.card import Card
from pcann_tf.publishing.stored import StoredModel

COLUMNS = ("path", "label", "probability")


@dataclass(frozen=True)
class Prediction:
    path: str
    label: str
    probability: float


def _predictions(card: Card, names: Iterable[str], logits: np.ndarray) -> list[Prediction]:
    best = 1 / np.exp(logits - logits.max(axis=1, keepdims=True)).sum(axis=1)
    return [
        Prediction(name, card.classes[number], float(probability))
        for name, number, probability in zip(names, logits.argmax(axis=1), best, strict=True)
    ]


def _classify_files(stored: StoredModel[Card], files: list[str], skip: bool) -> list[Prediction]:
    classifier, (*size, channels) = stored.classifier(), stored.card.input_shape
    predictions, unreadable, start = list[Prediction](), dict[int, str](), 0
    for pixels, failures in images.read_in_chunks(files, size):
        rows = range(start, start := start + len(pixels) + len(failures))
        unreadable |= failures
        if len(pixels) and (skip or not unreadable):  # else read on, to name every bad file at once
            logits = classifier.logits(images.with_channels(pixels, channels))
            names = (files[row] for row in rows if row not in failures)
            predictions += _predictions(stored.card, names, logits)
    images.report_unreadable(list(unreadable.values()), skip)
    return predictions


def write_csv(predictions: Iterable[Prediction], file: TextIO) -> None:
    writer = csv.writer(file)
    writer.writerow(COLUMNS)
    for item in predictions:
        writer.writerow(
            (
                for_spreadsheets(item.path, "./"),
                for_spreadsheets(item.label),
                f"{item.probability:.6f}",
            )
        )


def _holds_only_predictions(path: Path) -> bool:
    with path.open("rb") as file:
        first = file.readline(100)
    return not first or first.strip() == ",".join(COLUMNS).encode()


def _target(out: PathLike, data: Any) -> Path:
    target = Path(out).expanduser().resolve()
    require_writable(target.parent)
    if not target.exists():
        return target
    if target.is_relative_to(Path(loading.describe(data)[0]).expanduser().resolve()):
        raise InputError(f"{out} is part of the data; choose another place to write.")
    if not target.is_file() or not _holds_only_predictions(target):
        raise InputError(f"{out} exists and holds no predictions; choose another place to write.")
    return target


def predict(
    model: PathLike,
    inputs: PathLike | Iterable[PathLike] | None = None,
    out: PathLike | None = None,
    *,
    data: Any = None,
    domain: str | None = None,
    label: str | None = None,
    zoo: PathLike | None = None,
    skip_unreadable: bool = False,
) -> list[Prediction]:
    """The likeliest class of each image in `inputs`, which are files or folders.

    Args:
        model: a zoo name, or the path of a saved model or a LiteRT file.
        out: a CSV file to write the predictions to as well. It may replace earlier predictions.
        data, domain, label: as for training. Its test images take the place of `inputs`.
    """
    target = None if out is None else _target(out, data)
    stored = zoos.find(model, zoo)
    if data is None:
        files = images.named_files(inputs or [])
        predictions = _classify_files(stored, files, skip_unreadable)
    elif inputs is None:
        choices = {"domain": domain, "label": label, "skip_unreadable": skip_unreadable or None}
        test = loading.load_as_trained(stored.card, data, **choices).test
        predictions = _predictions(stored.card, test.names, stored.classifier().logits(test.images))
    else:
        raise InputError("Give either files and folders or --data, not both.")
    if target:
        with scratch_folder(target.parent) as scratch:
            draft = scratch / target.name
            with draft.open("w", encoding="utf-8", errors="surrogateescape", newline="") as file:
                write_csv(predictions, file)
            draft.replace(target)
    return predictions
