"""Opening a stored model: a folder from `pcann train`, a zoo entry, or a LiteRT file."""

import hashlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pcann_tf.errors import InputError, first_line
from pcann_tf.inference import BatchedClassifier, Classifier
from pcann_tf.publishing import litert
from pcann_tf.publishing.card import FILE_NAME, AnyCard
from pcann_tf.runtime import start_tensorflow

MODEL_FILE = "model.keras"


def checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def has_no_card(path: Path) -> bool:
    """Whether `path` is a user's own .keras file."""
    has_card = path.name == MODEL_FILE and (path.parent / FILE_NAME).exists()
    return path.suffix.lower() == ".keras" and not has_card


def load_keras(path: Path) -> Any:
    start_tensorflow()
    import keras

    try:
        return keras.models.load_model(path, compile=False)
    except Exception as error:  # each layer of the file format has errors of its own
        raise InputError(
            f"{path} is damaged, or no Keras model of stock layers: {first_line(error)}"
        ) from error


@dataclass(frozen=True)
class StoredModel[Kind: AnyCard]:
    """`path` is what `keras.models.load_model` opens, or a LiteRT file."""

    path: Path
    card: Kind

    @property
    def folder(self) -> Path:
        return self.path if self.path.is_dir() else self.path.parent

    def classifier(self) -> BatchedClassifier:
        if litert.is_litert(self.path):
            return litert.LiteClassifier(litert.read(self.path)[0])
        return Classifier(self.load())

    def load(self) -> Any:
        """The Keras model, once it is known to be the one that the card describes."""
        if litert.is_litert(self.path):
            raise InputError(
                f"{self.path} is a LiteRT file; this needs the model it was made from."
            )
        if self.card.sha256 and not (
            self.path.is_file() and checksum(self.path) == self.card.sha256
        ):
            raise InputError(f"{self.path} is damaged: its checksum differs from its card's.")
        model = load_keras(self.path)
        found = (list(model.input_shape[1:]), model.output_shape[-1], model.count_params())
        stated = (self.card.input_shape, self.card.outputs, self.card.params)
        if found != stated:
            raise InputError(
                f"{self.path} does not match its card: its input shape, output count and weight "
                f"count are {found}, and the card says {stated}."
            )
        return model


def stored_at[Kind: AnyCard](path: Path, kind: type[Kind]) -> StoredModel[Kind]:
    if path.is_dir():
        file = path / MODEL_FILE
        return StoredModel(file if file.exists() else path, kind.read(path))
    if litert.is_litert(path):
        return StoredModel(path, kind.parse(litert.read(path)[1].to_json(), path))
    return StoredModel(path, kind.read(path.parent))
