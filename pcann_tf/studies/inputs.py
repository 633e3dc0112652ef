"""The files behind a path in a study's settings."""

import hashlib
import os
from pathlib import Path

from pcann_tf.data import loading
from pcann_tf.data.images import find_images
from pcann_tf.data.layouts import archives, tables


def files_of(path: str) -> dict[str, str]:
    """Each file that a run may read, by its name below the folder that holds them all.

    The first entry is `path` itself, which may be a folder.
    """
    if os.path.isdir(path):
        files = find_images(path, is_wanted=lambda _: True)
    else:
        files = list(map(str, archives.idx_files(Path(path)).values()))
    if table := loading.table_of(path):
        files += tables.files_named(table)
    files = [path, *sorted({os.path.abspath(file) for file in files if os.path.isfile(file)})]
    root = os.path.commonpath([os.path.dirname(file) for file in files])
    return {os.path.relpath(file, root): file for file in files}


def digest(path: str) -> str:
    """Identifies the files by their names and content. Text that is no path stands for itself."""
    if not os.path.isabs(path):
        return path
    state = hashlib.sha256()
    for name, file in files_of(path).items():
        state.update(os.fsencode(name) + b"\0")
        if not os.path.isdir(file):
            with open(file, "rb") as content:
                state.update(hashlib.file_digest(content, "sha256").digest())
    return state.hexdigest()
