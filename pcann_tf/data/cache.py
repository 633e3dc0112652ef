"""Decoded image files, kept between runs for as long as the files do not change."""

import hashlib
import json
import math
import os
import shutil
import tempfile
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO

import numpy as np
import PIL
import platformdirs

from pcann_tf.data import images
from pcann_tf.data.stored import StoredImages
from pcann_tf.errors import InputError
from pcann_tf.files import flush_to_disk, move_if_free, scratch_folder, to_json

# Raise this whenever decoding gives other pixels. Older entries are then never found.
FORMAT_VERSION = 1
UNUSED_SECONDS = 30 * 24 * 3600


@dataclass(frozen=True)
class Decoded:
    """The readable images, a description of each other file by its position, and their colour."""

    images: StoredImages
    failures: dict[int, str]
    is_grey: bool


def folder(name: str = "decoded-images") -> Path | None:
    """None if it cannot be written in; temporary files then serve."""
    root = os.environ.get("PCANN_CACHE") or platformdirs.user_cache_dir("pcann_tf")
    path = Path(root).expanduser() / name
    with suppress(OSError):
        path.mkdir(0o700, parents=True, exist_ok=True)  # users' images may be private
    return path if os.access(path, os.W_OK) else None


def temporary_file() -> IO[bytes]:
    """Beside the cache, because the system's temporary folder may be held in memory."""
    return tempfile.TemporaryFile(dir=folder())


def _fingerprint(paths: Sequence[str], root: str) -> str:
    def describe(path: str) -> str:
        try:
            stat = os.stat(path)
        except OSError, ValueError:
            return "missing"
        # No program can set back the change time, as it can the modification time.
        facts = f"{stat.st_ino} {stat.st_size} {stat.st_mtime_ns} {stat.st_ctime_ns}"
        return f"{path.removeprefix(root)} {facts}"

    lines = [f"{FORMAT_VERSION} {PIL.__version__}", *map(describe, paths)]
    return _short_hash("\0".join(lines))


def _short_hash(text: str) -> str:
    return hashlib.sha256(os.fsencode(text)).hexdigest()[:24]


def _decode(
    paths: Sequence[str], size: images.Size, file: IO[bytes]
) -> tuple[dict[int, str], bool]:
    failures: dict[int, str] = {}
    is_grey = True
    for pixels, failed in images.read_in_chunks(paths, size):
        file.write(pixels.data)
        failures |= failed
        is_grey = is_grey and images.is_grey(pixels)
    file.flush()
    return failures, is_grey


def _open(entry: Path, paths: Sequence[str], size: images.Size) -> Decoded | None:
    """None unless the entry is whole, and the files that it lacks still cannot be read."""
    try:
        facts = json.loads((entry / "facts.json").read_bytes())
        skipped, is_grey = facts["unreadable"], facts["is_grey"]
        os.utime(entry)
        expected = (len(paths) - len(skipped)) * math.prod(size) * 3
        if (entry / "pixels").stat().st_size != expected:
            return None
        file = (entry / "pixels").open("rb")
    except OSError, ValueError, KeyError:
        return None
    _, failures = images.try_read_images([paths[index] for index in skipped], size)
    if len(failures) < len(skipped):
        file.close()
        return None
    rows = np.arange(len(paths) - len(skipped))
    described = dict(zip(skipped, failures.values(), strict=True))
    return Decoded(StoredImages(file, size, rows), described, is_grey)


def _prune(home: Path, place: str) -> None:
    """Remove what these files looked like before, and whatever has long been unused."""
    for entry in home.iterdir():
        with suppress(OSError):
            if entry.name.startswith(place) or time.time() - entry.stat().st_mtime > UNUSED_SECONDS:
                shutil.rmtree(entry)


def _require_room(home: Path | None, count: int, size: images.Size) -> None:
    needed, place = count * math.prod(size) * 3, home or tempfile.gettempdir()
    if needed > (free := shutil.disk_usage(place).free):
        raise InputError(
            f"The resized images need {needed / 1e9:.1f} GB in {place}, which has {free / 1e9:.1f} "
            "free. Set PCANN_CACHE to a folder on a larger disk, or lower --image_size."
        )


def decode_files(paths: Sequence[str], size: images.Size, root: str, purpose: str) -> Decoded:
    """The cache holds one entry for each `root`, `purpose` and size."""
    home = folder()
    if home is None:
        _require_room(home, len(paths), size)
        file = temporary_file()
        failures, is_grey = _decode(paths, size, file)
    else:
        place = _short_hash(f"{os.path.realpath(root)} {purpose} {size}")
        entry = home / f"{place}-{_fingerprint(paths, root)}"
        if found := _open(entry, paths, size):
            return found
        _prune(home, place)
        _require_room(home, len(paths), size)
        with scratch_folder(home) as scratch:
            file = (scratch / "pixels").open("w+b")
            failures, is_grey = _decode(paths, size, file)
            facts = {"unreadable": list(failures), "is_grey": is_grey}
            (scratch / "facts.json").write_bytes(to_json(facts))
            flush_to_disk(scratch)
            move_if_free(scratch, entry)  # another run may have been quicker
    rows = np.arange(len(paths) - len(failures))
    return Decoded(StoredImages(file, size, rows), failures, is_grey)
