"""Files as pieces of bounded size, for machines that share no disk."""

from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from pathlib import Path

from pcann_tf.files import flush_to_disk, move_if_free, scratch_folder

PARCEL_BYTES = 1 << 25

# Each piece is a file's relative name, and its next bytes.
Parcel = list[tuple[str, bytes]]


def pack(files: Mapping[str, str | Path]) -> Iterator[Parcel]:
    parcel, size = Parcel(), 0
    for name, path in files.items():
        if Path(path).is_dir():
            continue
        parcel.append((name, b""))
        with open(path, "rb") as file:
            for piece in iter(partial(file.read, PARCEL_BYTES), b""):
                parcel.append((name, piece))
                if (size := size + len(piece)) >= PARCEL_BYTES:
                    yield parcel
                    parcel, size = [], 0
    yield parcel


def pack_folders(home: Path, names: Iterable[str]) -> list[Parcel]:
    paths = (path for name in names for path in (home / name).rglob("*"))
    return list(pack({path.relative_to(home).as_posix(): path for path in paths}))


def unpack(parcels: Iterable[Parcel], home: Path, inside: str = "") -> None:
    """Add the folders that `home` lacks. Each appears whole, or not at all."""
    with scratch_folder(home) as scratch:
        for name, piece in (item for parcel in parcels for item in parcel):
            path = scratch / inside / name
            path.parent.mkdir(parents=True, exist_ok=True)
            with path.open("ab") as file:
                file.write(piece)
        flush_to_disk(scratch)
        for folder in list(scratch.iterdir()):
            move_if_free(folder, home / folder.name)
