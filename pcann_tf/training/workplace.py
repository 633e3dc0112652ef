"""The hidden folder in which an unfinished run waits for the same command."""

import hashlib
import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import filelock

from pcann_tf.data.dataset import Dataset
from pcann_tf.errors import InputError
from pcann_tf.files import (
    SCRATCH_PREFIX,
    PathLike,
    move_if_free,
    move_to_next_version,
    require_empty,
    versions,
)


def free_target(out: PathLike | None) -> Path | None:
    """The folder that a user has asked for, if a finished run can be renamed to it."""
    if out is None:
        return None
    target = Path(out).expanduser().resolve()
    require_empty(target)
    if target == Path.cwd() or target.is_mount():
        raise InputError(f"A finished run cannot be renamed to {out}; name a folder inside it.")
    return target


@contextmanager
def unfinished(home: Path, identity: list[Any], dataset: Dataset) -> Iterator[Path]:
    """Own the folder of the run with this identity and data.

    It outlives a failure only if it holds a checkpoint.
    """
    digests = {part: examples.digest for part, examples in dataset.parts.items()}
    facts = json.dumps([*identity, dataset.classes, digests])
    folder = home / f".unfinished-{hashlib.sha256(facts.encode()).hexdigest()[:16]}"
    folder.mkdir(parents=True, exist_ok=True)
    lock = filelock.FileLock(folder / "lock", blocking=False)
    try:
        lock.acquire()
    except filelock.Timeout:
        raise InputError(f"The same run is in progress in another process, in {folder}.") from None
    keep = False
    try:
        for leftover in folder.glob(f"{SCRATCH_PREFIX}*"):  # of a run that was killed as it saved
            shutil.rmtree(leftover)
        yield folder
    except BaseException as error:
        keep = bool(versions(folder))
        if not isinstance(error, InputError):  # which says itself what to do
            how = (
                "go on from the last checkpoint"
                if keep
                else "start again; it had no checkpoint yet"
            )
            error.add_note(f"Run the same command again to {how}.")
        raise
    finally:
        lock.release()
        if not keep:
            shutil.rmtree(folder, ignore_errors=True)


def place(finished: Path, home: Path, target: Path | None) -> Path:
    if target is None:
        return move_to_next_version(finished, home)
    if not move_if_free(finished, target):
        raise InputError(f"{target} was filled during training. Move it, and run this again.")
    return target
