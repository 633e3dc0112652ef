"""Class folders, `CLASS/*`, with or without folders for parts and for domains around them."""

import logging
import os
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from pcann_tf.data import images
from pcann_tf.data.listing import (
    NO_DOMAINS,
    PART_NAMES,
    Files,
    Listing,
    canonical,
    choose_domains,
    part_among,
)
from pcann_tf.errors import InputError

log = logging.getLogger(__name__)


def subfolders(folder: Path) -> list[Path]:
    with os.scandir(folder) as entries:
        names = [item.name for item in entries if item.is_dir() and images.is_visible(item.name)]
    return [folder / name for name in sorted(names)]


def _loose_images(folder: Path) -> list[str]:
    return sorted(filter(images.has_image_suffix, filter(images.is_visible, os.listdir(folder))))


def _holds_folders(folder: Path) -> bool:
    return bool(subfolders(folder)) and not _loose_images(folder)


def _part_of(folder: Path) -> str | None:
    """The part that a folder's name stands for: `train`, but also `seg_train` or `Test set`."""
    name = folder.name.lower()
    part = part_among(re.findall("[a-z]+", name))
    return part if part and (name in PART_NAMES or _holds_folders(folder)) else None


def _part_folders(root: Path) -> dict[str, Path]:
    folders = subfolders(root)
    named = {folder: part for folder in folders if (part := _part_of(folder))}
    parts = {part: folder for folder, part in named.items()}
    others = [folder.name for folder in folders if folder not in named]
    # "train" is also the name of a class, in CIFAR-100 among others.
    if others and not any(map(_holds_folders, named)):
        return {}
    if len(parts) < len(named):
        raise InputError(f"{root} has two folders for one part: {[f.name for f in named]}.")
    if named and ("train" not in parts or (others and len(parts) == 1)):
        raise InputError(
            f"Cannot tell whether {min(named)} is a class or a part of the data. Give --data a "
            "folder that holds only class folders, or one that holds train with val or test."
        )
    if others:
        log.warning("Not using %s in %s: only train, val and test are read.", others, root)
    return parts


def _repeated_subfolders(folders: list[Path]) -> list[Path]:
    """The folders' subfolders, if they hold nothing else and mostly use the same names."""
    if not all(map(_holds_folders, folders)):
        return []
    inner = [subfolder for folder in folders for subfolder in subfolders(folder)]
    counts = Counter(canonical(subfolder.name) for subfolder in inner)
    repeated = sum(count > 1 for count in counts.values())
    return inner if repeated > max(len(counts) / 2, 1) else []


def domain_folders(root: Path) -> list[str]:
    """The names of the domains that `root` holds; none if it holds classes."""
    parts = _part_folders(root)
    folders = subfolders(parts.get("train", root))
    inner = _repeated_subfolders(folders)
    are_parts = all(_part_of(item) and not _holds_folders(item) for item in inner)
    return [] if are_parts else [folder.name for folder in folders]


# The folder of a part, if there is one; a class's own folder; and the folder with its images.
Found = tuple[Path | None, Path, Path]


def _walk(folder: Path, part: Path | None, domain: str | None) -> Iterator[Found]:
    parts = {} if part else _part_folders(folder)
    for inner in parts.values():
        yield from _walk(inner, inner, domain)
    if parts:
        return
    folders = subfolders(folder)
    if domain not in (None, NO_DOMAINS):
        for name in choose_domains(domain, [item.name for item in folders]):
            yield from _walk(folder / name, part, NO_DOMAINS)
        return
    if not folders:
        raise InputError(f"{folder} has no class folders with images; expected CLASS/image.jpg.")
    if loose := _loose_images(folder):
        example = folder / loose[0]
        log.warning("Not using %d images outside class folders, such as %s.", len(loose), example)
    inner_folders = _repeated_subfolders(folders)
    are_parts = all(_part_of(item) and not _holds_folders(item) for item in inner_folders)
    if inner_folders and are_parts and not part:
        yield from ((item, item.parent, item) for item in inner_folders)
    elif inner_folders and domain is None:
        raise InputError(
            f"The folders in {folder} have the same subfolders, so they look like domains. Choose "
            f"with --domain: {', '.join(item.name for item in folders)}, or all. If they are the "
            f"classes, pass --domain={NO_DOMAINS}."
        )
    else:
        yield from ((part, item, item) for item in folders)


def class_name(folder: Path) -> str:
    if any(unicodedata.category(character) == "Cs" for character in folder.name):
        raise InputError(f"The name of the class folder {str(folder)!r} is not UTF-8.")
    return canonical(folder.name)


def read_folders(root: Path, domain: str | None = None) -> Listing:
    parts: dict[str, Files] = {}
    classes = set()
    found = sorted(_walk(root, None, domain), key=lambda item: class_name(item[1]))
    for part_folder, class_folder, folder in found:
        part = (part_folder and _part_of(part_folder)) or "train"
        origin = f"the {part_folder.name} folder" if part_folder else "class folders"
        name = class_name(class_folder)
        parts.setdefault(part, Files(origin)).add(images.find_images(folder), name)
        classes.update([name] if part == "train" else [])
    if empty := sorted(classes - set(parts["train"].labels if classes else [])):
        raise InputError(f"These classes in {root} have no readable images: {empty}.")
    return Listing(parts, sorted(classes))
