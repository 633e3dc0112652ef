"""Class folders: `CLASS/*`, with or without `train`, `val` and `test` above them."""

import logging
import re
import unicodedata
from pathlib import Path

import numpy as np

from pcann_tf.data import images
from pcann_tf.data.dataset import Dataset, Examples
from pcann_tf.errors import InputError

PART_NAMES = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation"), "validation"),
    **dict.fromkeys(("test", "testing"), "test"),
}

log = logging.getLogger(__name__)


def _subfolders(folder: Path) -> list[Path]:
    return sorted(
        item for item in folder.iterdir() if images.is_visible(item.name) and item.is_dir()
    )


def _loose_images(folder: Path) -> list[Path]:
    return [
        item
        for item in sorted(folder.iterdir())
        if item.suffix and item.suffix.lower() in images.SUFFIXES and images.is_visible(item.name)
    ]


def _holds_classes(folder: Path) -> bool:
    return bool(_subfolders(folder)) and not _loose_images(folder)


def _part_of(folder: Path) -> str | None:
    """The part that a folder's name stands for: `train`, but also `seg_train` or `Test set`."""
    name = folder.name.lower()
    words = re.findall("[a-z]+", name) if _holds_classes(folder) else [name]
    return next((PART_NAMES[word] for word in words if word in PART_NAMES), None)


def _part_folders(root: Path) -> dict[str, Path]:
    folders = _subfolders(root)
    named = {folder: part for folder in folders if (part := _part_of(folder))}
    parts = {part: folder for folder, part in named.items()}
    others = [folder.name for folder in folders if folder not in named]
    # "train" is also the name of a class, in CIFAR-100 among others.
    if others and not any(map(_holds_classes, named)):
        return {"train": root}
    if len(parts) < len(named):
        raise InputError(f"{root} has two folders for one part: {[f.name for f in named]}.")
    if named and ("train" not in parts or (others and len(parts) == 1)):
        raise InputError(
            f"Cannot tell whether {min(named)} is a class or a part of the data. Give --data a "
            "folder that holds only class folders, or one that holds train with val or test."
        )
    if others:
        log.warning("Not using %s in %s: only train, val and test are read.", others, root)
    return parts or {"train": root}


def _class_files(folder: Path) -> dict[str, list[Path]]:
    classes: dict[str, list[Path]] = {}
    for subfolder in _subfolders(folder):
        # macOS and other systems spell accents with different code points.
        name = unicodedata.normalize("NFC", subfolder.name)
        if any(unicodedata.category(c) == "Cs" for c in name):
            raise InputError(f"The name of the class folder {str(subfolder)!r} is not UTF-8.")
        classes.setdefault(name, []).extend(images.find_images(subfolder))
    if not any(classes.values()):
        raise InputError(f"{folder} has no class folders with images; expected CLASS/image.jpg.")
    if loose := _loose_images(folder):
        log.warning("Not using %d images outside class folders, such as %s.", len(loose), loose[0])
    return classes


def _require_examples(counts: dict[str, int], folder: Path) -> None:
    if empty := [name for name, count in counts.items() if not count]:
        raise InputError(f"These classes in {folder} have no readable images: {empty}.")


def read_folders(root: Path, size: images.Size | None, skip_unreadable: bool) -> Dataset:
    folders = _part_folders(root)
    files = {part: _class_files(folder) for part, folder in folders.items()}
    classes = tuple(sorted(files["train"]))
    _require_examples({name: len(files["train"][name]) for name in classes}, folders["train"])
    if len(classes) < 2:
        raise InputError(f"{folders['train']} has one class, {classes[0]!r}; two are needed.")
    for part, found in files.items():
        if unknown := [name for name in found if found[name] and name not in classes]:
            raise InputError(f"{folders[part]} has classes that training lacks: {unknown}.")

    paths = {
        part: [path for name in classes for path in found.get(name, [])]
        for part, found in files.items()
    }
    size = size or images.default_size(paths["train"])
    parts, unreadable = {}, []
    for part, found in files.items():
        pixels, failures = images.try_read_images(paths[part], size)
        labels = np.repeat(np.arange(len(classes)), [len(found.get(name, [])) for name in classes])
        parts[part] = Examples(pixels, np.delete(labels, list(failures)))
        unreadable += list(failures.values())
    images.report_unreadable(unreadable, skip_unreadable)
    counts = np.bincount(parts["train"].labels, minlength=len(classes))
    _require_examples(dict(zip(classes, counts, strict=True)), folders["train"])

    channels = 1 if images.is_grey(parts["train"].images) else 3
    return Dataset(
        name=root.absolute().name if root.name not in ("", "..") else root.resolve().name,
        classes=classes,
        parts={
            part: Examples(images.with_channels(examples.images, channels), examples.labels)
            for part, examples in parts.items()
            if len(examples)
        },
        origins={
            part: "class folders" if folders[part] == root else f"the {folders[part].name} folder"
            for part in parts
        },
    )
