"""`pcann export`: a stored model as TF Serving or LiteRT wants it."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from pcann_tf import zoo as zoos
from pcann_tf.data import loading
from pcann_tf.errors import InputError, require_choice
from pcann_tf.files import (
    SAVED_MODELS,
    PathLike,
    move_to_next_version,
    safe_name,
    scratch_folder,
    versions,
)
from pcann_tf.inference import Classifier
from pcann_tf.publishing import fingerprints, litert
from pcann_tf.publishing.card import FILE_NAME, Card
from pcann_tf.publishing.stored import StoredModel

FORMATS = ("serving", "litert")
CONFIG_FILE = "models.config"
CALIBRATION_IMAGES = 200


@dataclass(frozen=True)
class Export:
    """`path` is the new version's folder, or the LiteRT file.

    If that file was scored on some data, the card's metrics hold its `accuracy` and, as
    `keras_accuracy`, the original's on the same images.
    """

    path: Path
    card: Card


def _server_config(name: str, base: Path) -> str:
    from google.protobuf import text_format
    from tensorflow_serving.config import model_server_config_pb2

    config = model_server_config_pb2.ModelServerConfig()
    config.model_config_list.config.add(name=name, base_path=str(base), model_platform="tensorflow")
    return text_format.MessageToString(config, as_utf8=True)


def _would_hide_a_trained_model(base: Path, source: Path) -> bool:
    folders = [base / str(number) for number in versions(base)]
    trained = [folder for folder in folders if (folder / "report.html").exists()]
    return bool(trained) and not any(map(source.samefile, (trained[-1], folders[-1])))


def _for_serving(source: StoredModel[Card], out: Path | None) -> Export:
    base = out or SAVED_MODELS / safe_name(source.card.name)
    if base.is_file() or any((base / name).exists() for name in (FILE_NAME, "saved_model.pb")):
        raise InputError(f"{base} must be a folder of numbered versions, or a new folder.")
    if out is None and _would_hide_a_trained_model(base, source.folder):
        raise InputError(
            f"A copy of {source.folder} would become the latest version in {base}, in place of "
            "the one trained there. Name a folder with --out."
        )
    model, card = source.load(), replace(source.card, version=None, sha256=None)
    from pcann_tf.publishing.saving import save_model  # after `load` has started TensorFlow

    with scratch_folder(base) as scratch:
        save_model(model, card.classes, scratch)
        card.write(scratch)
        fingerprints.copy(source.folder, scratch)
        path = move_to_next_version(scratch, base)
    if not (base / CONFIG_FILE).exists():  # it may hold the user's own settings by now
        with scratch_folder(base) as scratch:
            text = _server_config(card.name, base.resolve())
            (scratch / CONFIG_FILE).write_text(text, encoding="utf-8")
            (scratch / CONFIG_FILE).rename(base / CONFIG_FILE)
    return Export(path, card)


def _for_litert(
    source: StoredModel[Card],
    out: Path | None,
    int8: bool,
    data: Any,
    choices: dict[str, str | None],
) -> Export:
    card = source.card
    file_name = safe_name(card.name) + ("-int8" if int8 else "") + litert.SUFFIX
    path = (out or SAVED_MODELS) / file_name if out is None or out.is_dir() else out
    if path.exists():
        raise InputError(f"{path} exists, and an export never replaces anything; choose another.")
    dataset = None
    if data is not None:
        dataset = loading.in_classes_of(card, loading.load_as_trained(card, data, **choices))
    model, calibration = source.load(), None
    if int8 and dataset:
        rows = np.random.default_rng(0).permutation(len(dataset.train))[:CALIBRATION_IMAGES]
        calibration = dataset.train.images[rows]
    with scratch_folder(path.parent) as scratch:
        flatbuffer = litert.convert(model, calibration)
        if dataset:
            card = replace(
                card,
                metrics={
                    "accuracy": litert.LiteClassifier(flatbuffer).accuracy(dataset.test),
                    "keras_accuracy": Classifier(model).accuracy(dataset.test),
                },
                image_counts=card.image_counts | {"test": len(dataset.test)},
                split=card.split | {"test": dataset.identity("test")},
            )
        litert.write(scratch / file_name, flatbuffer, card)
        (scratch / file_name).rename(path)
    return Export(path, card)


def export(
    model: PathLike,
    format: str = "serving",
    out: PathLike | None = None,
    *,
    int8: bool = False,
    data: PathLike | None = None,
    domain: str | None = None,
    label: str | None = None,
    zoo: zoos.Folder = None,
) -> Export:
    """Write a model for TF Serving or for LiteRT. Nothing is ever replaced.

    Args:
        model: the path of a saved model, or a zoo name.
        format: "serving" or "litert".
        out: for serving, the folder of versions, by default saved_models/NAME. For LiteRT, the
            file or a folder to put it in, by default saved_models.
        int8: quantize a LiteRT file, calibrating on the training images of `data`.
        data: its test images score the LiteRT file and the original.
        domain, label: as for training.
    """
    require_choice("format", format, FORMATS)
    if format == "serving" and (int8 or data is not None):
        raise InputError("int8 and data are for --format=litert.")
    if int8 and data is None:
        raise InputError("int8 needs --data, to calibrate on and to measure the accuracy lost.")
    source, place = zoos.find(model, zoo), None if out is None else Path(out).expanduser()
    if format == "serving":
        return _for_serving(source, place)
    return _for_litert(source, place, int8, data, {"domain": domain, "label": label})
