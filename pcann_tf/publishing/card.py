"""`card.json`: what a model is, how well it does, and how to make it again."""

import json
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import Any

from pcann_tf.errors import InputError
from pcann_tf.files import to_json

FORMAT_VERSION = 1
FILE_NAME = "card.json"


@dataclass(frozen=True, kw_only=True)
class Card:
    """The fields are described in docs/formats.md."""

    format_version: int = FORMAT_VERSION
    name: str
    kind: str = "classifier"
    classes: list[str]
    groups: list[list[str]]
    input_shape: list[int]
    params: int
    multiply_adds: int
    metrics: dict[str, float]
    train_seconds: float
    hardware: dict[str, Any]
    libraries: dict[str, str]
    preprocessing: dict[str, str]
    image_counts: dict[str, int]
    split: dict[str, dict[str, str]]
    settings: dict[str, Any]
    recipe: dict[str, Any]
    # Set on publishing.
    version: int | None = None
    sha256: str | None = None
    notes: str | None = None

    def to_json(self) -> bytes:
        return to_json(asdict(self))

    def write(self, folder: Path) -> None:
        (folder / FILE_NAME).write_bytes(self.to_json())

    @classmethod
    def read(cls, folder: Path) -> "Card":
        path = folder / FILE_NAME
        if not path.is_file():
            raise InputError(f"{folder} has no {FILE_NAME}; expected a folder from pcann train.")
        return cls.parse(path.read_bytes(), path)

    @classmethod
    def parse(cls, text: bytes, path: Path) -> "Card":
        try:
            content = json.loads(text)
            version = content["format_version"]
            if version <= FORMAT_VERSION:
                known = {field.name for field in fields(cls)}
                return cls(**{key: content[key] for key in known & set(content)})
        except (ValueError, TypeError, KeyError) as error:
            raise InputError(f"{path} is damaged: {error!r}") from error
        raise InputError(
            f"{path} has format version {version}, and this release reads up to "
            f"{FORMAT_VERSION}. Upgrade pcann_tf."
        )
