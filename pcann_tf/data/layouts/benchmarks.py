"""The public data sets that come in layouts of their own."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from pcann_tf.data import images
from pcann_tf.data.layouts.folders import class_name, read_folders, subfolders
from pcann_tf.data.layouts.tables import read_text
from pcann_tf.data.listing import Files, Listing, canonical, choose_domains
from pcann_tf.errors import InputError

TINY_IMAGENET_LABELS = Path("val", "val_annotations.txt")
CELEBA_PARTS = {"0": "train", "1": "validation", "2": "test"}
SKEWED_PER_CLASS = 500


def _rows(path: Path, pattern: str) -> Iterator[tuple[str, ...]]:
    for number, line in enumerate(read_text(path).splitlines(), start=1):
        if match := re.fullmatch(pattern, line.strip()):
            yield match.groups()
        elif line.strip():
            raise InputError(f"Cannot make sense of line {number} of {path}: {line[:80]!r}.")


def is_tiny_imagenet(root: Path) -> bool:
    return (root / TINY_IMAGENET_LABELS).is_file() and (root / "train").is_dir()


def read_tiny_imagenet(root: Path) -> Listing:
    """Its test images have no labels, so they are left out."""
    training = read_folders(root / "train")
    # By name, because many copies have had these files sorted into class folders.
    paths = {os.path.basename(path): path for path in images.find_images(root / "val")}
    validation = Files("the val folder")
    for name, label in _rows(root / TINY_IMAGENET_LABELS, r"(\S+)\s+(\S+).*"):
        validation.add([paths.get(name, str(root / "val" / "images" / name))], label)
    train = training.parts["train"]
    assert isinstance(train, Files)
    train = Files("the train folder", train.paths, train.labels)
    return Listing({"train": train, "validation": validation}, training.order)


def listed_domains(root: Path) -> list[str]:
    names = (path.name.removesuffix("_train.txt") for path in root.glob("[!.]*_train.txt"))
    return sorted(name for name in names if (root / name).is_dir())


def read_domainnet(root: Path, domain: str | None = None) -> Listing:
    """A class is named by its folder; the lists' numbers are not needed."""
    domains, parts = choose_domains(domain, listed_domains(root)), {}
    for part in ("train", "test"):
        lists = [path for name in domains if (path := root / f"{name}_{part}.txt").exists()]
        files = parts[part] = Files(", ".join(path.name for path in lists))
        for listing in lists:
            for file, label in _rows(listing, r"(.*/([^/]+)/[^/]+?)\s+\d+"):
                files.add([os.path.join(root, file)], canonical(label))
    return Listing(parts)


def _celeba_file(root: Path, stem: str) -> Path | None:
    """The official download keeps its lists one folder down."""
    patterns = (f"{folder}{stem}.{kind}" for folder in ("", "*/") for kind in ("txt", "csv"))
    return next((path for pattern in patterns for path in sorted(root.glob(pattern))), None)


def is_celeba(root: Path) -> bool:
    return any(root.glob("list_attr_celeba.*")) or any(root.glob("Anno/list_attr_celeba.*"))


def _cells(path: Path) -> list[list[str]]:
    lines = (re.findall(r'[^\s,;"]+', line) for line in read_text(path).splitlines())
    return [cells for cells in lines if len(cells) > 1]  # which drops the count line


def _read_celeba(root: Path, label: str) -> tuple[dict[str, Files], list[str]]:
    patterns = ("img_align_celeba/img_align_celeba", "img_align_celeba", "*/img_align_celeba")
    folder = next((path for pattern in patterns for path in root.glob(pattern)), None)
    attributes = _celeba_file(root, "list_attr_celeba")
    if folder is None or attributes is None:
        raise InputError(f"{root} looks like CelebA, but has no img_align_celeba folder.")
    names, *rows = _cells(attributes) or [[]]
    names = [name for name in names if name != "image_id"]
    if label not in names:
        raise InputError(f"--label must be one of {', '.join(names)}; got {label!r}.")
    partition = _celeba_file(root, "list_eval_partition")
    numbers = {cells[0]: cells[1] for cells in _cells(partition)} if partition else {}
    classes, column = {"-1": f"not {label}", "1": label}, names.index(label) + 1
    parts: dict[str, Files] = {}
    for cells in rows:
        number = numbers.get(cells[0]) if partition else "0"
        if len(cells) != len(names) + 1 or cells[column] not in classes:
            raise InputError(f"The row of {cells[0]} in {attributes} is damaged.")
        if number is None or number not in CELEBA_PARTS:
            raise InputError(f"{partition} does not put {cells[0]} in partition 0, 1 or 2.")
        files = parts.setdefault(CELEBA_PARTS[number], Files(f"CelebA's partition {number}"))
        files.add([os.path.join(folder, cells[0])], classes[cells[column]])
    return parts, list(classes.values())


def celeba_blond(root: Path) -> set[str]:
    """The paths of the images with blond hair."""
    parts, (_, blond) = _read_celeba(root, "Blond_Hair")
    pairs = (pair for part in parts.values() for pair in zip(part.paths, part.labels, strict=True))
    return {path for path, label in pairs if label == blond}


def read_celeba(root: Path, label: str = "Male", shortcut: str | None = None) -> Listing:
    """`label` is the attribute that tells the two classes apart.

    With a `shortcut` it is CelebA-Skewed (Jain et al. 2021), in whose training images only the
    women are blond.
    """
    parts, classes = _read_celeba(root, label)
    if not shortcut:
        return Listing(parts, classes)
    if label != "Male" or not {"train", "test"} <= set(parts):
        raise InputError("CelebA-Skewed needs the label Male, and CelebA's list_eval_partition.")
    blond, skewed = celeba_blond(root), Files("CelebA's first blond women and other men")
    for name, is_blond in zip(classes, (True, False), strict=True):
        pairs = zip(parts["train"].paths, parts["train"].labels, strict=True)
        paths = [path for path, found in pairs if (found, path in blond) == (name, is_blond)]
        skewed.add(paths[:SKEWED_PER_CLASS], name)
    return Listing({"train": skewed, "test": parts["test"]}, classes)


def omniglot_characters(root: Path) -> list[Path]:
    sets = [folder for folder in subfolders(root) if folder.name.startswith("images_")] or [root]
    first = [folder for top in sets[:1] for folder in subfolders(top)[:1]]
    if not any((folder / "character01").is_dir() for folder in first):
        return []
    return [inner for top in sets for alphabet in subfolders(top) for inner in subfolders(alphabet)]


def read_omniglot(root: Path) -> Listing:
    """The two sets share no class, so neither can test the other, and they are pooled."""
    files = Files("Omniglot's character folders")
    for folder in omniglot_characters(root):
        files.add(images.find_images(folder), f"{class_name(folder.parent)}/{class_name(folder)}")
    return Listing({"train": files})
