"""`card.json`: what a model is, how well it does, and how to make it again."""

import json
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import Any, Self

from pcann_tf.errors import InputError
from pcann_tf.files import to_json

FORMAT_VERSION = 1
FILE_NAME = "card.json"


@dataclass(frozen=True, kw_only=True)
class AnyCard:
    """What the cards of all kinds of model hold. The fields are described in docs/formats.md."""

    format_version: int = FORMAT_VERSION
    name: str
    kind: str = "model"
    input_shape: list[Any]
    params: int
    metrics: dict[str, float]
    train_seconds: float
    hardware: dict[str, Any]
    libraries: dict[str, str]
    settings: dict[str, Any]
    # Set on publishing.
    version: int | None = None
    sha256: str | None = None
    notes: str | None = None

    @property
    def outputs(self) -> int:
        raise NotImplementedError

    def to_json(self) -> bytes:
        return to_json(asdict(self))

    def write(self, folder: Path) -> None:
        (folder / FILE_NAME).write_bytes(self.to_json())

    @classmethod
    def read(cls, folder: Path) -> Self:
        path = folder / FILE_NAME
        if not path.is_file():
            raise InputError(f"{folder} has no {FILE_NAME}; expected a folder from pcann train.")
        return cls.parse(path.read_bytes(), path)

    @classmethod
    def parse(cls, text: bytes, path: Path) -> Self:
        try:
            content = json.loads(text)
            version, card = content["format_version"], None
            if version <= FORMAT_VERSION:
                kind = KINDS[content["kind"]]
                known = {field.name for field in fields(kind)}
                card = kind(**{key: content[key] for key in known & set(content)})
        except (ValueError, TypeError, KeyError) as error:
            raise InputError(f"{path} is damaged: {error!r}") from error
        if card is None:
            raise InputError(
                f"{path} has format version {version}, and this release reads up to "
                f"{FORMAT_VERSION}. Upgrade pcann_tf."
            )
        if not isinstance(card, cls):
            raise InputError(f"{card.name} is a {card.kind}, and this needs a {cls.kind}.")
        return card


@dataclass(frozen=True, kw_only=True)
class Card(AnyCard):
    kind: str = "classifier"
    classes: list[str]
    groups: list[list[str]]
    multiply_adds: int
    preprocessing: dict[str, str]
    image_counts: dict[str, int]
    split: dict[str, dict[str, str]]
    recipe: dict[str, Any]
    class_counts: list[int] | None = None

    @property
    def outputs(self) -> int:
        return len(self.classes)


@dataclass(frozen=True, kw_only=True)
class DecoderCard(AnyCard):
    """For a network that turns an encoder's features back into an RGB image."""

    kind: str = "decoder"
    encoder: dict[str, str]

    @property
    def outputs(self) -> int:
        return 3


KINDS: dict[str, type[AnyCard]] = {kind.kind: kind for kind in (Card, DecoderCard)}
