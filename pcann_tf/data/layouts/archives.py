"""Arrays in files, `.npz` and IDX. Both are read a chunk at a time."""

import gzip
import math
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from pathlib import Path
from typing import IO, Any

import numpy as np

from pcann_tf.data.layouts.arrays import label_names, labelled_stream, rows_per_batch
from pcann_tf.data.listing import Listing, Stream, part_among
from pcann_tf.errors import InputError, first_line

IDX_NAME = re.compile(r"(?P<prefix>[^.].*?)[-_.](?P<role>images|labels)[-_.]idx\d-ubyte(\.gz)?")
IDX_TYPES = {8: "u1", 9: "i1", 11: ">i2", 12: ">i4", 13: ">f4", 14: ">f8"}
IMAGE_WORDS = {"x", "image", "images", "img", "imgs", "data"}
LABEL_WORDS = {"y", "label", "labels", "target", "targets"}
NAME_KEYS = ("classes", "class_names", "label_names", "target_names")

# An open file, placed at its first value, with the array's shape and type.
Opened = tuple[IO[bytes], tuple[int, ...], np.dtype]
Opener = Callable[[], AbstractContextManager[Opened]]


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except (ValueError, EOFError, zlib.error, zipfile.BadZipFile, gzip.BadGzipFile) as error:
        raise InputError(f"{path} is damaged or cut short: {first_line(error)}") from error


def _chunks(opener: Opener) -> Iterator[np.ndarray]:
    with opener() as (file, shape, dtype):
        step = rows_per_batch(shape)
        for start in range(0, shape[0], step):
            rows = (min(step, shape[0] - start), *shape[1:])
            yield np.frombuffer(file.read(math.prod(rows) * dtype.itemsize), dtype).reshape(rows)


def _guarded(path: Path, opener: Opener) -> Iterator[np.ndarray]:
    with _reading(path):
        yield from _chunks(opener)


@contextmanager
def _open_idx(path: Path) -> Iterator[Opened]:
    with path.open("rb") as raw:
        # By its content, because browsers unpack these files and keep the name.
        file: Any = gzip.GzipFile(fileobj=raw) if raw.peek(2)[:2] == b"\x1f\x8b" else raw
        *zeros, kind, rank = file.read(4).rjust(4, b"?")
        if any(zeros) or kind not in IDX_TYPES or not rank:
            raise InputError(f"{path} is not an IDX file.")
        shape = np.frombuffer(file.read(4 * rank), ">u4", rank)
        yield file, tuple(shape.tolist()), np.dtype(IDX_TYPES[kind])


def idx_files(path: Path) -> dict[tuple[str, str], Path]:
    """The IDX files in a folder, or those of one file's set, by their prefix and role."""
    folder = path if path.is_dir() else path.parent
    matches = (
        (IDX_NAME.fullmatch(item.name), item) for item in sorted(folder.glob("*idx?-ubyte*"))
    )
    found = {
        (match["prefix"], match["role"]): item
        for match, item in matches
        if match and item.is_file()
    }
    if path.is_dir():
        return found
    own = IDX_NAME.fullmatch(path.name)
    family = own and own["prefix"].rpartition("-")[0]
    return {key: item for key, item in found.items() if key[0].rpartition("-")[0] == family}


def read_idx(path: Path) -> Listing:
    files, parts = idx_files(path), dict[str, Stream]()
    for prefix in sorted({prefix for prefix, _ in files}):
        part = part_among(re.findall(r"[a-z0-9]+", prefix.replace("t10k", "test"))) or "train"
        if part in parts:
            raise InputError(f"{path} holds several data sets; give --data one's images file.")
        for role in ("images", "labels"):
            if (prefix, role) not in files:
                raise InputError(f"The {role} file of {prefix} is missing from {path}.")
        images, labels = files[prefix, "images"], files[prefix, "labels"]
        with _reading(images), _open_idx(images) as (_, shape, _):
            count = shape[0]
        numbers = np.concatenate([np.zeros(0), *_guarded(labels, partial(_open_idx, labels))])
        chunks = partial(_guarded, images, partial(_open_idx, images))
        parts[part] = labelled_stream(images.name, count, chunks, numbers)
    return Listing(parts)


def _npy_header(file: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype]:
    major, _ = np.lib.format.read_magic(file)
    formats = np.lib.format
    return (formats.read_array_header_1_0 if major == 1 else formats.read_array_header_2_0)(file)


@contextmanager
def _open_member(path: Path, key: str) -> Iterator[Opened]:
    with zipfile.ZipFile(path) as archive, archive.open(f"{key}.npy") as file:
        shape, _, dtype = _npy_header(file)
        yield file, shape, dtype


def _whole_member(path: Path, key: str) -> list[np.ndarray]:
    with _reading(path), np.load(path) as archive:
        return [archive[key]]


def read_npz(path: Path) -> Listing:
    """Arrays are known by the words in their names, as in `x_train` or `test_labels`."""
    headers = {}
    with _reading(path), zipfile.ZipFile(path) as archive:
        for name in archive.namelist():
            with archive.open(name) as file:
                headers[name.removesuffix(".npy")] = _npy_header(file)
    keys: dict[tuple[str, str], list[str]] = {}
    for key in sorted(set(headers) - set(NAME_KEYS)):
        words = re.findall("[a-z]+", {"arr_0": "x", "arr_1": "y"}.get(key, key).lower())
        role = (
            "labels" if LABEL_WORDS & set(words) else "images" if IMAGE_WORDS & set(words) else ""
        )
        keys.setdefault((part_among(words) or "train", role), []).append(key)

    def only(part: str, role: str) -> str:
        found = keys.get((part, role), [])
        if len(found) != 1 or not headers[found[0]][0]:
            raise InputError(
                f"Cannot tell which array of {path} holds the {part} {role}; it has "
                f"{list(headers)}. Name them x_train, y_train, x_test and y_test, or x and y."
            )
        if headers[found[0]][2].hasobject:
            raise InputError(f"{found[0]} in {path} is pickled; save it as numbers or strings.")
        return found[0]

    names = next((_whole_member(path, key)[0] for key in NAME_KEYS if key in headers), None)
    classes, parts = [] if names is None else label_names(names), {}
    for part in sorted({"train", *(part for part, role in keys if role)}):
        images, labels = only(part, "images"), _whole_member(path, only(part, "labels"))[0]
        shape, is_by_columns, _ = headers[images]
        chunks: Callable[[], Any] = partial(_guarded, path, partial(_open_member, path, images))
        if is_by_columns:  # an image's values are then spread over the whole file
            chunks = partial(_whole_member, path, images)
        parts[part] = labelled_stream(f"{images} in {path.name}", shape[0], chunks, labels, classes)
    return Listing(parts, classes)
