"""Writing files and folders so that a reader sees all of one or none of it."""

import errno
import itertools
import json
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from pcann_tf.errors import InputError

PathLike = str | os.PathLike[str]
SAVED_MODELS = Path("saved_models")
REPORTS = Path("reports")
SCRATCH_PREFIX = ".incomplete-"
MAX_NAME_LENGTH = 80
RESERVED = '/\\:*?"<>|,'


def safe_name(text: str) -> str:
    """The nearest name that can be a folder's on any system."""
    name = "".join("_" if c in RESERVED or not c.isprintable() else c for c in text)
    return name[-MAX_NAME_LENGTH:].lstrip(".")


def check_name(name: str) -> str:
    if not name or name != safe_name(name):
        raise InputError(
            f"A name has 1 to {MAX_NAME_LENGTH} characters, no dot at its start, and none of "
            f"{RESERVED} in it; got {name!r}."
        )
    return name


def to_json(content: Any) -> bytes:
    return (json.dumps(content, indent=2, ensure_ascii=False) + "\n").encode()


@contextmanager
def scratch_folder(parent: Path) -> Iterator[Path]:
    """A hidden folder to build in, removed unless it has been renamed.

    Unlike `tempfile`'s, it has the usual permissions, so that a server can read the result.
    """
    folder = parent / f"{SCRATCH_PREFIX}{uuid.uuid4().hex}"
    folder.mkdir(parents=True)
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def replace_file(path: Path, content: bytes) -> None:
    with scratch_folder(path.parent) as scratch:
        (scratch / path.name).write_bytes(content)
        (scratch / path.name).replace(path)


def flush_to_disk(folder: Path) -> None:
    """So that a power cut cannot leave the folder renamed, but its files empty."""
    for path in folder.rglob("*"):
        if path.is_file():
            with path.open("r+b") as file:
                os.fsync(file.fileno())


def require_writable(folder: Path) -> None:
    existing = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    if not existing.is_dir() or not os.access(existing, os.W_OK):
        raise InputError(f"Cannot write in {folder}: {existing} is a file, or is read-only.")


def require_empty(folder: Path) -> None:
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{folder} is not empty, and nothing is ever replaced; choose another.")


def versions(folder: Path) -> list[int]:
    """The numbered subfolders, lowest first."""
    names = [item.name for item in folder.iterdir() if item.is_dir()] if folder.is_dir() else []
    return sorted(int(name) for name in names if name.isascii() and name.isdigit())


def next_version(folder: Path) -> int:
    return max(versions(folder), default=0) + 1


def claim_next_version(home: Path) -> Path:
    """Make the next numbered folder, even if other processes are doing the same."""
    for number in itertools.count(next_version(home)):
        with suppress(FileExistsError):
            (home / str(number)).mkdir(parents=True)
            break
    return home / str(number)


def move_if_free(source: Path, target: Path) -> bool:
    """Rename a folder into place, unless something other than an empty folder is there."""
    try:
        if target.is_dir():
            target.rmdir()
        source.rename(target)
    except OSError as error:
        if error.errno in (errno.ENOTEMPTY, errno.EEXIST, errno.ENOTDIR):
            return False
        raise
    return True


def move_to_next_version(source: Path, home: Path) -> Path:
    while True:
        place = home / str(next_version(home))
        if move_if_free(source, place):
            return place
        if not place.is_dir():  # otherwise another process has just taken that version
            raise InputError(f"{place} is a file, where a version's folder should go. Move it.")
