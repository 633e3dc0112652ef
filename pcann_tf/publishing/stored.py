"""Opening a stored model: a folder from `pcann train`, or a zoo entry."""

import hashlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pcann_tf.errors import InputError
from pcann_tf.publishing.card import Card
from pcann_tf.runtime import start_tensorflow

MODEL_FILE = "model.keras"


def checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@dataclass(frozen=True)
class StoredModel:
    """`path` is what `keras.models.load_model` opens."""

    path: Path
    card: Card

    @classmethod
    def in_folder(cls, folder: Path) -> "StoredModel":
        card = Card.read(folder)
        return cls(folder / MODEL_FILE if (folder / MODEL_FILE).exists() else folder, card)

    def load(self) -> Any:
        """The Keras model, once it is known to be the one that the card describes."""
        if self.card.sha256 and not (
            self.path.is_file() and checksum(self.path) == self.card.sha256
        ):
            raise InputError(f"{self.path} is damaged: its checksum differs from its card's.")
        start_tensorflow()
        import keras

        try:
            model = keras.models.load_model(self.path, compile=False)
        except Exception as error:  # each layer of the file format has errors of its own
            cause = str(error).strip().partition("\n")[0][:200]
            raise InputError(f"{self.path} is damaged, or no Keras model: {cause}") from error
        found = (list(model.input_shape[1:]), model.output_shape[-1], model.count_params())
        stated = (self.card.input_shape, len(self.card.classes), self.card.params)
        if found != stated:
            raise InputError(
                f"{self.path} does not match its card: its input shape, class count and weight "
                f"count are {found}, and the card says {stated}."
            )
        return model
