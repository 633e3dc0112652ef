"""Ready models by name. A zoo is a folder of `NAME/VERSION/{model.keras, card.json, README.md}`.

Each function takes a `zoo` folder of your own. Without one, it looks in `$PCANN_ZOO` and then in
the zoo that comes with the package. A name is `NAME` for the latest version, or `NAME/VERSION`.
"""

import difflib
import os
from pathlib import Path
from typing import Any

from pcann_tf.errors import InputError
from pcann_tf.files import SAVED_MODELS, PathLike, versions
from pcann_tf.publishing.card import FILE_NAME, AnyCard, Card
from pcann_tf.publishing.stored import MODEL_FILE, StoredModel, has_no_card, stored_at

Folder = PathLike | None
NO_CARD = (
    "A model of your own gets its class names from "
    "`pcann train --arch=FILE.keras --preprocessing=... --data=...`."
)

_PACKAGE = Path(__file__).resolve().parent
# A wheel carries the repository's zoo folder inside the package.
_IS_WHEEL = (_PACKAGE / "bundled_zoo").is_dir()
BUNDLED = _PACKAGE / "bundled_zoo" if _IS_WHEEL else _PACKAGE.parent / "zoo"


def _own(zoo: Folder) -> list[Path]:
    folder = zoo or os.environ.get("PCANN_ZOO")
    return [Path(folder).expanduser()] if folder else []


def folder_to_publish_in(zoo: Folder) -> Path:
    if _IS_WHEEL and not _own(zoo):
        raise InputError("Say which zoo folder to publish in, with --zoo or $PCANN_ZOO.")
    return [*_own(zoo), BUNDLED][0]


def _entries(zoo: Folder) -> dict[str, Path]:
    if zoo and not _own(zoo)[0].is_dir():
        raise InputError(f"The zoo folder {zoo} does not exist.")
    roots = _own(zoo) if zoo else [BUNDLED, *_own(None)]
    cards = (card for root in roots for card in root.glob(f"[!.]*/[0-9]*/{FILE_NAME}"))
    return {card.parents[1].name: card.parents[1] for card in cards}


def names(zoo: Folder = None) -> list[str]:
    """The entries, in alphabetical order."""
    return sorted(_entries(zoo))


def _entry[Kind: AnyCard](name: str, zoo: Folder, kind: type[Kind]) -> StoredModel[Kind]:
    entries = _entries(zoo)
    base, _, version = name.partition("/")
    if base not in entries:
        close = difflib.get_close_matches(base, entries, n=1)
        close = [str(SAVED_MODELS / name)] if (SAVED_MODELS / name).is_dir() else close
        hint = f"Did you mean {close[0]!r}?" if close else "`pcann zoo` lists the names."
        raise InputError(f"{name!r} is not an existing path or a model in the zoo. {hint}")
    known = [str(number) for number in versions(entries[base])]
    if version and version not in known:
        raise InputError(f"{base} has no version {version!r}; it has {', '.join(known)}.")
    folder = entries[base] / (version or known[-1])
    return StoredModel(folder / MODEL_FILE, kind.read(folder))


def path(name: str, zoo: Folder = None) -> Path:
    """The entry's `model.keras` file."""
    return _entry(name, zoo, AnyCard).path


def card(name: str, zoo: Folder = None) -> Any:
    """A `Card` for a classifier, or a `DecoderCard`."""
    return _entry(name, zoo, AnyCard).card


def load(name: str, zoo: Folder = None) -> Any:
    """The entry's Keras model, after a check of its checksum."""
    return _entry(name, zoo, AnyCard).load()


def find_kind[Kind: AnyCard](
    kind: type[Kind], model: PathLike, zoo: Folder = None
) -> StoredModel[Kind]:
    """The model at a path (its file, its folder, or a folder of versions), or else with a name."""
    if not isinstance(model, str | os.PathLike):
        raise InputError(
            f"model must be a path or a zoo name; got a {type(model).__name__}. {NO_CARD}"
        )
    location = Path(model).expanduser()
    if not location.exists():
        return _entry(os.fspath(model), zoo, kind)
    if has_no_card(location):
        raise InputError(f"{model} has no card. {NO_CARD}")
    if not (location / FILE_NAME).exists() and versions(location):
        location /= str(versions(location)[-1])
    return stored_at(location, kind)


def find(model: PathLike, zoo: Folder = None) -> StoredModel[Card]:
    return find_kind(Card, model, zoo)
