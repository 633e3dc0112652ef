"""From the user's settings to the examples that a run trains on and is scored on."""

import difflib
import inspect
import os
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from pcann_tf.data import cues, subsets
from pcann_tf.data.assembly import assemble
from pcann_tf.data.dataset import Dataset
from pcann_tf.data.images import Size, is_visible
from pcann_tf.data.layouts import archives, arrays, benchmarks, folders, tables, tfds
from pcann_tf.data.listing import Files, Listing
from pcann_tf.errors import InputError
from pcann_tf.publishing.card import Card
from pcann_tf.settings import CELEBA_SKEWED, DataSettings, Settings

TEST_SHARE = 0.2
IN_MEMORY = "arrays"


def _lone_table(folder: Path) -> Path | None:
    """A folder's one table, where it has too few subfolders for them to be classes."""
    names = filter(is_visible, os.listdir(folder))
    found = [name for name in names if name.lower().endswith(tables.SUFFIXES)]
    subfolders = folders.subfolders(folder)
    holds_classes = len(subfolders) > 1 or any(map(folders.subfolders, subfolders))
    return folder / found[0] if len(found) == 1 and not holds_classes else None


def _read_lone_table(folder: Path, label: str | None = None) -> Listing:
    return tables.read_table(_lone_table(folder) or folder, label)


Layout = tuple[Callable[[Path], object], Callable[..., Listing]]
# How each layout is recognised, and its reader. The first that fits is used.
FILE_LAYOUTS: list[Layout] = [
    (lambda path: path.suffix.lower() == ".npz", archives.read_npz),
    (archives.idx_files, archives.read_idx),
    (lambda path: path.suffix.lower() in (*tables.SUFFIXES, ".txt"), tables.read_table),
]
FOLDER_LAYOUTS: list[Layout] = [
    (benchmarks.is_tiny_imagenet, benchmarks.read_tiny_imagenet),
    (benchmarks.listed_domains, benchmarks.read_domainnet),
    (benchmarks.is_celeba, benchmarks.read_celeba),
    (benchmarks.omniglot_characters, benchmarks.read_omniglot),
    (archives.idx_files, archives.read_idx),
    (_lone_table, _read_lone_table),
    (Path.is_dir, folders.read_folders),
]


def _layout(path: Path) -> Callable[..., Listing] | None:
    """The reader of a file or a folder."""
    layouts = FOLDER_LAYOUTS if path.is_dir() else FILE_LAYOUTS if path.exists() else []
    return next((read for fits, read in layouts if fits(path)), None)


def _reader(data: Any) -> tuple[str, Callable[..., Listing]]:
    """The data's name, which has no path in it, and its reader."""
    if not isinstance(data, str):
        return IN_MEMORY, partial(arrays.read_python, data)
    path = Path(data).expanduser()
    if path.exists():
        name = path.absolute().name if path.name not in ("", "..") else path.resolve().name
        if read := _layout(path):
            return name, partial(read, path)
        raise InputError(
            f"{data} is not a .csv, .npz or IDX file. Unpack an archive, or save a "
            "spreadsheet as CSV."
        )
    if data == "digits":
        return data, arrays.read_digits
    if tfds_name := tfds.tfds_name(data):
        return data, partial(tfds.read_tfds, tfds_name)
    siblings = (item.name for item in path.parent.glob("[!.]*"))
    close = difflib.get_close_matches(path.name, siblings, n=1, cutoff=0.8)
    hint = f" Did you mean {str(path.with_name(close[0]))!r}?" if close else ""
    raise InputError(
        f"data must be an existing path, or a name: digits, {tfds.PREFIX}NAME or one such as "
        f"cifar100; {data!r} is neither.{hint}"
    )


def domains_of(data: str) -> list[str]:
    """What `--domain` can choose from, in a folder."""
    path = Path(data).expanduser()
    if _layout(path) is folders.read_folders:
        return folders.domain_folders(path)
    return benchmarks.listed_domains(path) if path.is_dir() else []


def is_omniglot(data: str) -> bool:
    return _layout(Path(data).expanduser()) is benchmarks.read_omniglot


def table_of(data: str) -> Path | None:
    """The table that lists the data's files, if there is one."""
    path = Path(data).expanduser()
    reader = _layout(path)
    if reader is _read_lone_table:
        return _lone_table(path)
    return path if reader is tables.read_table else None


def _list(
    settings: DataSettings, in_memory: Any, classes: Sequence[str] | None
) -> tuple[str, Listing, str]:
    """The data's name, its listing, and the choices that made it, as text."""
    name, reader = _reader(settings.data if in_memory is None else in_memory)
    options = {"domain": settings.domain, "label": settings.label, "classes": classes}
    options["shortcut"] = settings.shortcut if settings.shortcut == CELEBA_SKEWED else None
    options = {key: value for key, value in options.items() if value is not None}
    if unused := sorted(set(options) - set(inspect.signature(reader).parameters)):
        what = f"shortcut={CELEBA_SKEWED}" if unused[0] == "shortcut" else unused[0]
        raise InputError(f"{what} has no meaning for the layout of {name}; leave it out.")
    return name, reader(**options), str(options)


def _decode(
    settings: DataSettings, name: str, listing: Listing, purpose: str, size: Size | None = None
) -> Dataset:
    root, side = str(Path(settings.data).expanduser()), settings.image_size
    size = size or ((side, side) if side else None)
    return assemble(listing, name, root, purpose, size, settings.skip_unreadable)


def read(
    settings: DataSettings,
    size: Size | None = None,
    in_memory: Any = None,
    classes: Sequence[str] | None = None,
    *,
    only_to_score: bool = False,
) -> Dataset:
    """The parts that the data comes in. `only_to_score` reads one, the last, as "train"."""
    name, listing, purpose = _list(settings, in_memory, classes)
    if only_to_score and (part := scored_part(listing.parts)) != "train":
        only: Any = {"train": listing.parts[part]}
        listing, purpose = replace(listing, parts=only), f"{purpose} {part}"
    return _decode(settings, name, listing, purpose, size)


def read_classes(
    settings: DataSettings, in_memory: Any = None, classes: Sequence[str] | None = None
) -> tuple[Dataset, dict[str, str]]:
    """All the files as "train" and, where the parts share no class, the part of each class."""
    name, listing, purpose = _list(settings, in_memory, classes)
    parts = {part: item for part, item in listing.parts.items() if isinstance(item, Files)}
    homes = [(label, part) for part, files in parts.items() for label in set(files.labels)]
    if len(parts) > 1:
        paths = [path for files in parts.values() for path in files.paths]
        labels = [label for files in parts.values() for label in files.labels]
        listing = replace(listing, parts={"train": Files("all the parts", paths, labels)})
        purpose += " pooled"
    dataset = _decode(settings, name, listing, purpose)
    return dataset, dict(homes) if len(dict(homes)) == len(homes) else {}


def scored_part(parts: Collection[str]) -> str:
    return next((part for part in ("test", "validation") if part in parts), "train")


def describe(data: Any) -> tuple[str, Any]:
    """What `Settings.data` says about `data`, and the data itself if it is held in memory."""
    return (os.fspath(data), None) if isinstance(data, str | os.PathLike) else (IN_MEMORY, data)


def divide(dataset: Dataset, settings: DataSettings) -> Dataset:
    """Set the test and validation examples aside, then thin the rest."""
    parts, origins = dict(dataset.parts), dict(dataset.origins)

    def set_aside(part: str, share: float) -> None:
        parts["train"], parts[part] = subsets.hold_out(parts["train"], share, settings.seed)
        origins[part] = f"a hold-out of {share:.0%} of each class, with seed {settings.seed}"

    if "test" not in parts and "validation" in parts:
        parts["test"], origins["test"] = parts.pop("validation"), origins.pop("validation")
    elif "test" not in parts:
        set_aside("test", TEST_SHARE)
    if settings.validation:
        set_aside("validation", settings.validation)
    available = np.bincount(parts["train"].labels)
    sizes = subsets.class_sizes(available, settings.fraction, settings.imbalance)
    parts["train"] = subsets.subset(parts["train"], sizes, settings.seed)
    return replace(dataset, parts=parts, origins=origins)


def prepare(dataset: Dataset, settings: DataSettings) -> Dataset:
    """`divide`, and then plant any cue."""
    dataset, cue = divide(dataset, settings), settings.shortcut or ""
    return cues.plant_in_training(cue, dataset) if cue in cues.CUES else dataset


def load(
    settings: DataSettings,
    size: Size | None = None,
    in_memory: Any = None,
    classes: Sequence[str] | None = None,
) -> Dataset:
    return prepare(read(settings, size, in_memory, classes), settings)


def load_data(
    data: Any = Settings.data, *, classes: Sequence[str] | None = None, **options: Any
) -> Dataset:
    """The data set that `pcann_tf.train` would use, given the same arguments."""
    name, in_memory = describe(data)
    return load(Settings(data=name, **options), None, in_memory, classes)


def settings_for(card: Card | None, data: Any, **choices: Any) -> Settings:
    """How to read `data` for a model.

    `choices` are settings, such as `domain`. The card's hold only for data of its name.
    """
    text, in_memory = describe(data)
    settings = Settings(**card.settings) if card else Settings()
    if _reader(text if in_memory is None else in_memory)[0] != settings.data:
        settings = Settings(seed=settings.seed)
    given = {key: value for key, value in choices.items() if value is not None}
    return replace(settings, data=text, **given)


def load_as_trained(card: Card, data: Any, **choices: Any) -> Dataset:
    """The data at a model's size and colour, with hold-outs drawn as in its run."""
    height, width, channels = card.input_shape
    settings = settings_for(card, data, **choices)
    return load(settings, (height, width), describe(data)[1]).with_channels(channels)


def in_classes_of(card: Card, dataset: Dataset) -> Dataset:
    """Labels numbered as the model's logits are."""
    if unknown := sorted(set(dataset.classes) - set(card.classes)):
        raise InputError(f"{dataset.name} has classes that the model {card.name} lacks: {unknown}.")
    numbers = np.array([card.classes.index(name) for name in dataset.classes])
    parts = {
        part: replace(examples, labels=numbers[examples.labels])
        for part, examples in dataset.parts.items()
    }
    return replace(dataset, classes=tuple(card.classes), parts=parts)
